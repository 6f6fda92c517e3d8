//! Carries the agent through `fork`.
//!
//! The child keeps what is known of handles, which it may go on using. It gives up the parent's
//! regions and pending commands, so that nothing is recorded twice.

use crate::guard::{contain, lock};
use std::any::Any;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Mutex;

/// The locks held across a fork, so that the child finds no table half changed. No other code
/// holds two of them at once, or one while it calls a driver, so any order is free of deadlock.
pub(crate) struct Held(Vec<Box<dyn Any>>);

impl Held {
    pub(crate) fn lock<T>(&mut self, mutex: &'static Mutex<T>) {
        self.0.push(Box::new(lock(mutex)));
    }
}

thread_local! {
    // Without a destructor it can be used while the thread exits. It is empty between forks.
    static HELD: ManuallyDrop<RefCell<Held>> = const { ManuallyDrop::new(RefCell::new(Held(Vec::new()))) };
}

pub(crate) fn watch() {
    // SAFETY: the handlers stay valid, since the agent is never unloaded.
    unsafe { libc::pthread_atfork(Some(prepare), Some(unlock), Some(start_child)) };
}

extern "C" fn prepare() {
    contain(|| {
        HELD.with(|held| {
            crate::opencl::lock_for_fork(&mut held.borrow_mut());
            crate::recorder::lock_for_fork(&mut held.borrow_mut());
        });
    });
}

extern "C" fn unlock() {
    contain(|| HELD.with(|held| held.borrow_mut().0 = Vec::new()));
}

extern "C" fn start_child() {
    unlock();
    contain(|| {
        crate::recorder::start_child();
        crate::cuda::start_child();
        // SAFETY: the child of a fork has one thread.
        unsafe { crate::opencl::start_child() };
    });
}

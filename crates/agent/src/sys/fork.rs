//! Keeps the agent's state consistent across `fork`.
//!
//! The child keeps the tables of handles, since it may go on using the handles. The child drops the parent's regions
//! and pending commands, so that nothing is recorded twice.

use crate::sys::guard::{contain, lock};
use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, PoisonError, RwLock};

/// The locks held across a fork, so that the child finds no table half changed. No other code holds two of these locks
/// at once, or holds any of them while calling a driver, so every locking order is free of deadlock.
pub(crate) struct Held(Vec<Box<dyn Any>>);

impl Held {
    pub(crate) fn lock<T>(&mut self, mutex: &'static Mutex<T>) {
        self.0.push(Box::new(lock(mutex)));
    }
}

thread_local! {
    // Has no destructor, so the variable stays usable while the thread exits. The list is empty between forks.
    static HELD: ManuallyDrop<RefCell<Held>> = const { ManuallyDrop::new(RefCell::new(Held(Vec::new()))) };
}

/// A part of the agent that has state to carry through a fork.
pub(crate) trait ForkAware: 'static {
    /// Takes the locks of the tables that the child goes on using.
    fn lock_for_fork(held: &mut Held);

    /// Makes the child drop the state that belongs to its parent.
    ///
    /// # Safety
    /// The process must have one thread.
    unsafe fn start_child();
}

static FORKS: RwLock<()> = RwLock::new(());

/// Runs `work` while no thread forks. The work must take no lock that is [`Held`], but the caller may hold one.
#[inline]
pub(crate) fn postponed<T>(work: impl FnOnce() -> T) -> T {
    let _forks = FORKS.read().unwrap_or_else(PoisonError::into_inner);
    work()
}

struct Postponed;

impl ForkAware for Postponed {
    fn lock_for_fork(held: &mut Held) {
        held.0.push(Box::new(FORKS.write().unwrap_or_else(PoisonError::into_inner)));
    }

    unsafe fn start_child() {}
}

/// In the child, parts start in the order in which they were first watched.
pub(crate) fn watch<Part: ForkAware>() {
    // The part that is registered first is locked last.
    register::<Postponed>();
    register::<Part>();
}

fn register<Part: ForkAware>() {
    static WATCHED: Mutex<Vec<TypeId>> = Mutex::new(Vec::new());
    let mut watched = lock(&WATCHED);
    if watched.contains(&TypeId::of::<Part>()) {
        return;
    }
    watched.push(TypeId::of::<Part>());
    // SAFETY: the handlers stay valid, since the agent is never unloaded.
    unsafe { libc::pthread_atfork(Some(prepare::<Part>), Some(unlock), Some(start_child::<Part>)) };
}

extern "C" fn prepare<Part: ForkAware>() {
    contain(|| HELD.with(|held| Part::lock_for_fork(&mut held.borrow_mut())));
}

extern "C" fn unlock() {
    contain(|| HELD.with(|held| held.borrow_mut().0 = Vec::new()));
}

extern "C" fn start_child<Part: ForkAware>() {
    unlock();
    // SAFETY: the child of a fork has one thread.
    contain(|| unsafe { Part::start_child() });
}

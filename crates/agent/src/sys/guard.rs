//! Keeps the agent's own failures and side effects away from the program.

use crate::sys::checkers::races::Ignored;
use std::cell::Cell;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}
const PTHREAD_CANCEL_DISABLE: c_int = 1;

/// Makes a panic give its message to `report`, and print nothing.
pub(crate) fn silence_panics(report: fn(&str)) {
    std::panic::set_hook(Box::new(move |panic| {
        report(&format!("kernelscope's agent {panic}").replace('\n', " "));
    }));
}

/// Runs the agent's own logic, and catches any panic. The call that the program asked for always
/// stays outside.
#[inline(always)]
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    let _ignored = Ignored::begin();
    catch_unwind(AssertUnwindSafe(work)).ok()
}

thread_local! {
    static IS_QUIET: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside [`quietly`].
pub(crate) fn is_quiet() -> bool {
    IS_QUIET.get()
}

/// Runs work that makes system calls, without changing `errno` or acting on `pthread_cancel`.
pub(crate) fn quietly<T>(work: impl FnOnce() -> T) -> T {
    struct Previous {
        cancel_state: c_int,
        is_quiet: bool,
    }
    impl Drop for Previous {
        fn drop(&mut self) {
            IS_QUIET.set(self.is_quiet);
            // SAFETY: this is the calling thread's own state.
            unsafe { pthread_setcancelstate(self.cancel_state, &mut self.cancel_state) };
        }
    }
    keeping_errno(|| {
        let mut previous = Previous { cancel_state: 0, is_quiet: IS_QUIET.replace(true) };
        // SAFETY: as above.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous.cancel_state) };
        work()
    })
}

/// Runs work that may lock or allocate, but has no cancellation point, without changing `errno`.
#[inline(always)]
pub(crate) fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    struct Errno(*mut c_int, c_int);
    impl Drop for Errno {
        #[inline(always)]
        fn drop(&mut self) {
            // SAFETY: this is the calling thread's own variable.
            unsafe { *self.0 = self.1 };
        }
    }
    // SAFETY: as above.
    let _previous = unsafe { Errno(libc::__errno_location(), *libc::__errno_location()) };
    work()
}

/// Locks even after a panic: recording is off by then, but the agent must go on hiding itself.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

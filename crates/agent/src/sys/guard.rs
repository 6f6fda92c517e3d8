//! Keeps the agent's own failures and side effects away from the program.

use crate::sys::checkers::races::Ignored;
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

/// Runs work that makes system calls, without changing `errno` or acting on `pthread_cancel`.
pub(crate) fn quietly<T>(work: impl FnOnce() -> T) -> T {
    struct Restore {
        errno: c_int,
        cancel_state: c_int,
    }
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: both are the calling thread's own state.
            unsafe {
                pthread_setcancelstate(self.cancel_state, &mut self.cancel_state);
                *libc::__errno_location() = self.errno;
            }
        }
    }
    // SAFETY: as above.
    let mut restore = Restore { errno: unsafe { *libc::__errno_location() }, cancel_state: 0 };
    // SAFETY: as above.
    unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut restore.cancel_state) };
    work()
}

/// Locks even after a panic: recording is off by then, but the agent must go on hiding itself.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

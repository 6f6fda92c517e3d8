//! Starts the agent's own threads.

use crate::sys::checkers::races::Ignored;
use crate::sys::guard::quietly;
use std::thread::JoinHandle;

/// Starts a thread, and returns whether that worked.
pub(crate) fn spawn(work: fn()) -> bool {
    start(work).is_some()
}

/// Starts a thread that can be joined.
pub(crate) fn start(work: fn()) -> Option<JoinHandle<()>> {
    let _ignored = Ignored::begin();
    let start = || std::thread::Builder::new().name("kernelscope".into()).spawn(work).ok();
    quietly(|| without_signals(start))
}

/// A thread that `work` starts inherits a full signal mask, and so receives none of the program's signals.
pub(crate) fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are initialised before they are read, and the mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

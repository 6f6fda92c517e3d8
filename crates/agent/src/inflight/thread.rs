//! Whether the calling thread may query the driver about commands.

use std::cell::Cell;

pub(super) struct Thread {
    /// Whether the thread is in one of the program's callbacks, where the driver may hold locks.
    pub(super) in_callback: Cell<bool>,
    /// Whether the thread is polling already. Some drivers run callbacks from inside a query.
    pub(super) is_polling: Cell<bool>,
}

thread_local! {
    // Has no destructor, so the variable stays usable in the program's thread-exit and process-exit code.
    static THREAD: Thread = const { Thread { in_callback: Cell::new(false), is_polling: Cell::new(false) } };
}

impl Thread {
    #[inline(always)]
    pub(super) fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        THREAD.with(work)
    }
}

/// Whether the driver is sure to hold no command's lock on this thread.
pub(crate) fn may_ask_for_status() -> bool {
    Thread::with(|thread| !thread.in_callback.get() && !thread.is_polling.get())
}

/// Runs `work` as part of one of the program's callbacks.
pub(crate) fn in_callback<T>(work: impl FnOnce() -> T) -> T {
    Thread::with(|thread| {
        let _raised = FlagGuard::new(&thread.in_callback);
        work()
    })
}

/// Sets a flag until dropped.
pub(crate) struct FlagGuard<'a>(&'a Cell<bool>, bool);

impl<'a> FlagGuard<'a> {
    #[inline]
    pub(crate) fn new(flag: &'a Cell<bool>) -> Self {
        Self(flag, flag.replace(true))
    }
}

impl Drop for FlagGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

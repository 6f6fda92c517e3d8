//! Starts the agent's own threads, and runs the agent's code at the end of the program's threads.

use crate::sys::checkers::races::Ignored;
use crate::sys::guard::quietly;
use std::ffi::c_void;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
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
    with_only_signals([], work)
}

/// Runs `work` with all signals blocked but `spared`.
pub(crate) fn with_only_signals<T>(
    spared: impl IntoIterator<Item = libc::c_int>,
    work: impl FnOnce() -> T,
) -> T {
    // SAFETY: both sets are initialised before they are read, and the mask is put back.
    unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        spared.into_iter().for_each(|signal| _ = libc::sigdelset(&mut blocked, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
    }
}

/// Whether the calling thread is known to be the only one.
pub(crate) fn is_alone() -> bool {
    // A folder has two links of its own, and one for each subfolder.
    quietly(|| std::fs::metadata("/proc/self/task").is_ok_and(|it| it.nlink() == 3))
}

/// A function to run when a thread ends.
///
/// It is a pthread key's destructor, which runs after those of thread-local variables, and again if the thread
/// registers it again.
pub(crate) struct AtThreadExit {
    function: unsafe extern "C" fn(*mut c_void),
    key: OnceLock<Option<libc::pthread_key_t>>,
}

impl AtThreadExit {
    pub(crate) const fn new(function: extern "C" fn(*mut c_void)) -> Self {
        Self { function, key: OnceLock::new() }
    }

    /// Has the function run when this thread ends.
    pub(crate) fn register(&self) {
        let key = self.key.get_or_init(|| {
            let mut key = 0;
            // SAFETY: `key` is valid for the write, and the agent is never unloaded.
            (unsafe { libc::pthread_key_create(&mut key, Some(self.function)) } == 0).then_some(key)
        });
        if let Some(key) = *key {
            // SAFETY: the key is live. The value only has to be other than null.
            unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        }
    }
}

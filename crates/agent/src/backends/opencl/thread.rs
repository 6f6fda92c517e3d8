//! What the OpenCL hooks keep for each thread.

use super::queue::Queue;
use crate::sys::registry::Cache;
use kernelscope_record::{BufferId, NameId};
use std::cell::Cell;

pub(super) struct Thread {
    /// Whether the thread is in a hook. A signal handler can call `exit` from there.
    pub(super) in_hook: Cell<bool>,
    pub(super) queues: [Cell<Option<&'static Queue>>; 16],
    pub(super) kernels: Cache<NameId, 256>,
    pub(super) buffers: Cache<BufferId, 64>,
}

thread_local! {
    // Has no destructor, so the variable stays usable in the program's thread-exit and process-exit code.
    static THREAD: Thread = const {
        Thread {
            in_hook: Cell::new(false),
            queues: [const { Cell::new(None) }; 16],
            kernels: Cache::new(),
            buffers: Cache::new(),
        }
    };
}

impl Thread {
    #[inline(always)]
    pub(super) fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        // SAFETY: the variable has no destructor, so it lasts as long as the thread. Leaving `with`
        // first lets the compiler inline the work.
        work(unsafe { &*THREAD.with(std::ptr::from_ref) })
    }
}

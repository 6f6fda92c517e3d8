//! What the agent needs from the code that records one GPU API.
//!
//! A backend is loaded into the program in its API's own way, calls [`attach`], and writes records through the
//! [`recorder`]. The backend gets the device's times through [`inflight`](crate::inflight) if the API must be polled
//! for each command, or through [`correlate`](crate::correlate) if the API delivers batches of records.

use crate::recorder;
use crate::sys::fork::{self, ForkAware};
use crate::sys::guard::contain;

pub(crate) trait Backend: ForkAware {
    /// Records the times that are still missing when the process exits. Returns false if that has been done before, or
    /// cannot be done.
    fn finish() -> bool;
}

/// Connects to the launcher, and returns whether a launcher exists.
pub(crate) fn attach<B: Backend>() -> bool {
    let has_launcher = recorder::attach();
    if has_launcher {
        fork::watch::<B>();
    }
    has_launcher
}

/// Has [`Backend::finish`] run at exit, before the exit handlers that the driver has registered so far.
pub(crate) fn finish_at_exit<B: Backend>() {
    extern "C" fn at_exit<B: Backend>() {
        contain(|| B::finish().then(recorder::note_exit));
    }
    // SAFETY: the agent is never unloaded.
    unsafe { libc::atexit(at_exit::<B>) };
}

//! Records OpenCL by hooking each driver's dispatch table in place.
//!
//! Every loader reaches a driver through the table that its handles point to, so one set of hooks
//! serves any loader, and several at once, and sits below the user's own layers.

mod attach;
mod background;
mod backlog;
mod call;
mod command;
mod devices;
mod driver;
mod errors;
mod hooks;
mod overtaken;
mod queue;
mod reaper;
mod settle;
mod sync;
mod thread;
mod watcher;

use crate::fork::Held;

pub(crate) fn lock_for_fork(held: &mut Held) {
    queue::lock_for_fork(held);
    devices::lock_for_fork(held);
    hooks::lock_for_fork(held);
}

/// # Safety
/// The process must have one thread.
pub(crate) unsafe fn start_child() {
    background::start_child();
    reaper::start_child();
    watcher::start_child();
    for queue in queue::all() {
        // SAFETY: as this function's.
        unsafe { queue.backlog.abandon() };
    }
}

//! Polls for the last time when the process exits, before the driver shuts down.

use super::OpenCl;
use super::polling::Poll;
use super::thread::Thread;
use crate::backend;
use crate::inflight::{background, poll};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Moments by which a driver may have registered exit handlers of its own.
#[derive(Clone, Copy)]
pub(super) enum Stage {
    Allocated,
    Enqueued,
    Released,
}

/// Exit handlers run newest first, so registering anew at each stage puts the last poll ahead of the driver's handlers.
#[inline]
pub(super) fn watch(stage: Stage) {
    static WATCHING: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
    let watching = &WATCHING[stage as usize];
    if !watching.load(Relaxed) && !watching.swap(true, Relaxed) {
        backend::finish_at_exit::<OpenCl>();
    }
}

pub(super) fn last_poll() -> bool {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    background::stop_for_exit();
    // Inside a hook, the driver may hold locks on this very thread.
    let may_poll = !IS_DONE.swap(true, Relaxed) && !Thread::with(|thread| thread.in_hook.get());
    if may_poll {
        poll::with_awaited(None, Poll::THOROUGH);
    }
    may_poll
}

//! OpenCL's part of `run --sync`: which commands are safe to wait for.

use super::call::Call;
use super::driver::invoke;
use super::hooks::events;
use super::queue::Queue;
use crate::backends::opencl::polling::Poll;
use crate::inflight::{self, poll};
use crate::recorder;
use kernelscope_record::Kind;
use opencl_sys::cl_command_queue;
use std::sync::atomic::Ordering::Relaxed;

/// Waits for a queue on which a command of `kind` has just been enqueued. Transfers are waited for too, since a
/// transfer that is still pending would be a suspect beside the next kernel.
///
/// # Safety
/// `handle` must be the live handle of `queue`.
#[cold]
pub(super) unsafe fn wait(call: &Call<'_>, handle: cl_command_queue, queue: &Queue, kind: Kind) {
    // In a callback, the command may need this same driver thread in order to finish.
    if !inflight::thread::may_ask_for_status() {
        return;
    }
    // Even with no wait here, a later wait on another queue may depend on this command.
    queue.backlog.note_flush();
    // SAFETY: the caller guarantees this.
    unsafe { invoke!(call.driver, clFlush(handle)) };
    if kind == Kind::Queue || events::has_awaited_user_event() {
        return;
    }
    if queue.api.is_overdue.load(Relaxed) {
        poll::queue(queue, Poll::ROUTINE);
        if queue.backlog.held() > 1 {
            return;
        }
    }
    let has_ended = recorder::sync::wait(queue.device(), queue.id(), || {
        poll::queue(queue, Poll::ROUTINE);
        // Another thread may have added a command that waits for a user event.
        queue.backlog.is_idle() || events::has_awaited_user_event()
    });
    queue.api.is_overdue.store(!has_ended, Relaxed);
    // The commands on other queues that this command waited for have ended too.
    poll::with_awaited(Some(queue), Poll::ROUTINE);
}

//! The wait after each launch that `run --sync` asks for.
//!
//! A correct program can enqueue a command that ends only through something that the thread does
//! later. So the agent polls for a bounded time, where `clFinish` could block for ever.

use super::call::Call;
use super::driver::invoke;
use super::hooks::events;
use super::queue::Queue;
use super::settle::{self, Look};
use crate::guard::quietly;
use crate::recorder;
use kernelscope_record::{Event, Flags, Kind, Record, State, Status};
use opencl_sys::cl_command_queue;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// What reports call the wait.
const NAME: &str = "kernelscope --sync";
/// A kernel that takes longer may be waiting for the host, or for a kernel that is yet to be launched.
const PATIENCE_NS: u64 = 10_000_000_000;
/// A wait spins for this long, and then sleeps between polls.
const SPIN_NS: u64 = 200_000;
const LONGEST_NAP_NS: u64 = 2_000_000;

/// Waits for a queue on which a command of `kind` has just been enqueued. Transfers are waited for
/// too, since one that was not seen to end would be a suspect beside the next kernel.
///
/// # Safety
/// `handle` must be the live handle of `queue`.
#[cold]
pub(super) unsafe fn wait(call: &Call<'_>, handle: cl_command_queue, queue: &Queue, kind: Kind) {
    // In a callback, the command may need this very thread of the driver's.
    if !call.thread.may_ask_for_status() {
        return;
    }
    // Even with no wait here, a later wait on another queue may depend on this command.
    queue.backlog.note_flush();
    // SAFETY: as this function's.
    unsafe { invoke!(call.driver, clFlush(handle)) };
    if kind == Kind::Queue || events::has_awaited_user_event() {
        return;
    }
    if queue.is_overdue.load(Relaxed) {
        settle::one(call.thread, queue, Look::ROUTINE);
        if queue.backlog.held() > 1 {
            return;
        }
    }
    let name = recorder::intern_name(recorder::named(NAME));
    let event = Event::new(Kind::Wait, Flags::BLOCKING, name, 0)
        .with_queue(queue.id())
        .with_device(queue.device());
    let open = call.recorder.open(Record::plain(&event));
    queue.is_overdue.store(!poll(call, queue), Relaxed);
    if let Some(slot) = open.and_then(|open| open.returned(call.recorder.now_ns())) {
        slot.close(Status::new(State::Done));
    }
    // The commands that this one waited for on other queues have ended too.
    settle::seen(call.thread, Some(queue), Look::ROUTINE);
}

/// Polls until the queue's commands have ended, and gives false if that takes too long.
fn poll(call: &Call<'_>, queue: &Queue) -> bool {
    let begin_ns = call.recorder.now_ns();
    loop {
        settle::one(call.thread, queue, Look::ROUTINE);
        // Another thread may have added a command that waits for a user event.
        if queue.backlog.is_idle() || events::has_awaited_user_event() {
            return true;
        }
        match call.recorder.now_ns().saturating_sub(begin_ns) {
            ..SPIN_NS => std::thread::yield_now(),
            waited_ns @ SPIN_NS..PATIENCE_NS => {
                let nap = Duration::from_nanos((waited_ns / 16).min(LONGEST_NAP_NS));
                quietly(|| std::thread::sleep(nap));
            }
            _ => return false,
        }
    }
}

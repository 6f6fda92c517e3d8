//! The events that the program holds: what their queries return, and what their completion tells the agent.

use super::callbacks::{boxed, unbox};
use crate::backends::opencl::OpenCl;
use crate::backends::opencl::call::{ErrorDetails, write};
use crate::backends::opencl::driver::{Driver, asking, query};
use crate::backends::opencl::polling::Poll;
use crate::backends::opencl::queue::Queue;
use crate::backends::opencl::thread::Thread;
use crate::inflight::overtaken::{Dependencies, Dependency};
use crate::inflight::poll;
use crate::inflight::thread::{FlagGuard, in_callback};
use crate::recorder;
use crate::sys::guard::contain;
use crate::sys::registry::Registry;
use kernelscope_record::{EventId, Kind, Record, State, Status};
use opencl_sys::*;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering};

/// The longest wait list that is recorded whole. A record with such a list still fits a region.
const MAX_WAITS: usize = 8192;
const WAITS_ON_STACK: usize = 32;

#[derive(Clone, Copy, Eq, PartialEq)]
enum Hold {
    /// The agent has a reference of its own.
    Held,
    /// The agent has released its reference, and the command's end is recorded.
    Released,
    Never,
}

/// The state of a user event. Only `--sync` tracks this state.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Gate {
    Unused,
    /// The event is in a command's wait list, and is not complete.
    Awaited,
    Completed,
}

/// The user events that are [`Gate::Awaited`].
static AWAITED: AtomicU64 = AtomicU64::new(0);

/// Whether a command waits for a user event, so that any later command may do so too.
pub(in crate::backends::opencl) fn has_awaited_user_event() -> bool {
    AWAITED.load(Ordering::SeqCst) != 0
}

#[cold]
fn advance_gate(user_event: cl_event, to: Gate) {
    EVENTS.with(user_event, |tracked| {
        match (tracked.gate, to) {
            (Gate::Unused, Gate::Awaited) => _ = AWAITED.fetch_add(1, Ordering::SeqCst),
            (Gate::Awaited, Gate::Completed) => _ = AWAITED.fetch_sub(1, Ordering::SeqCst),
            (Gate::Unused, Gate::Completed) => {}
            _ => return,
        }
        tracked.gate = to;
    });
}

#[derive(Clone, Copy)]
pub(super) struct Tracked {
    id: Option<EventId>,
    /// `None` for a user event.
    pub(super) queue: Option<&'static Queue>,
    enqueued_ns: u64,
    hides_profiling: bool,
    hold: Hold,
    gate: Gate,
}

pub(super) static EVENTS: Registry<Tracked> = Registry::new();

/// Notes an event that the program is about to get.
#[inline]
pub(in crate::backends::opencl) fn track(
    handle: cl_event,
    id: Option<EventId>,
    enqueued_ns: u64,
    queue: Option<&'static Queue>,
    held: bool,
) {
    let hides_profiling = queue.is_some_and(Queue::hides_profiling);
    let hold = if held { Hold::Held } else { Hold::Never };
    EVENTS.insert(
        handle,
        Tracked { id, queue, enqueued_ns, hides_profiling, hold, gate: Gate::Unused },
    );
}

/// Notes that the agent is about to release its own reference.
#[inline]
pub(in crate::backends::opencl) fn note_released(handle: cl_event) {
    EVENTS.with(handle, |tracked| tracked.hold = Hold::Released);
}

/// The command that a wait list is for.
pub(in crate::backends::opencl) struct Waiter<'a> {
    pub(in crate::backends::opencl) queue: &'a Queue,
    pub(in crate::backends::opencl) dependencies: &'a mut Dependencies<OpenCl>,
}

/// Passes the stored ids of a wait list to `work`, and notes the dependencies of `waiter`.
#[inline(always)]
pub(in crate::backends::opencl) fn with_ids<T>(
    waits: &[cl_event],
    mut waiter: Option<Waiter<'_>>,
    work: impl FnOnce(&[u64]) -> T,
) -> T {
    let (mut on_stack, on_heap): ([u64; WAITS_ON_STACK], Vec<u64>);
    let ids: &[u64] = match waits.len() {
        0 => &[],
        count @ ..=WAITS_ON_STACK => {
            on_stack = [0; WAITS_ON_STACK];
            on_stack
                .iter_mut()
                .zip(waits)
                .for_each(|(id, &wait)| *id = id_of(wait, waiter.as_mut()));
            &on_stack[..count]
        }
        count => {
            on_heap = waits.iter().map(|&wait| id_of(wait, waiter.as_mut())).collect();
            &on_heap[..count.min(MAX_WAITS)]
        }
    };
    work(ids)
}

fn id_of(wait: cl_event, waiter: Option<&mut Waiter<'_>>) -> u64 {
    let tracked = EVENTS.get(wait);
    match (waiter, tracked) {
        (Some(waiter), Some(Tracked { queue: Some(queue), enqueued_ns, hold, .. })) => {
            if !std::ptr::eq(queue, waiter.queue) {
                waiter.queue.note_wait_for_other();
            }
            if hold != Hold::Released && Dependency::is_needed(waiter.queue, queue) {
                waiter.dependencies.push(Dependency { queue, enqueued_ns });
            }
        }
        (Some(waiter), None) => waiter.queue.note_wait_for_other(),
        (Some(_), Some(_)) if recorder::syncs_each_launch() => advance_gate(wait, Gate::Awaited),
        _ => {}
    }
    EventId::stored(tracked.and_then(|tracked| tracked.id))
}

/// The program is about to learn that an event has ended.
pub(super) fn seen(tracked: Option<Tracked>, adjust: impl FnOnce(Poll) -> Poll) {
    match tracked {
        None => poll::with_awaited(None, adjust(Poll::SOME_ENDED)),
        Some(Tracked { queue: None, .. }) => {}
        Some(Tracked { queue: Some(queue), hold: Hold::Released, .. })
            if queue.is_in_order() && !queue.waits_for_others() => {}
        Some(Tracked { queue, enqueued_ns, .. }) => {
            poll::with_awaited(queue, adjust(Poll::upto(enqueued_ns)))
        }
    }
}

/// Whether an event that an extension created belongs to a queue whose profiling is hidden.
unsafe fn is_of_hidden_queue(driver: &Driver, thread: &Thread, event: cl_event) -> bool {
    // SAFETY: the loader reached this driver through the event.
    let queue = unsafe { query(asking!(driver, clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE))) };
    queue.and_then(|queue| Queue::find(thread, queue)).is_some_and(Queue::hides_profiling)
}

type Callback = unsafe extern "C" fn(cl_event, cl_int, *mut c_void);

struct Subscription {
    callback: Callback,
    data: *mut c_void,
    /// Whether the subscription holds a reference in [`EVENTS`]. The program may release the event and still use it in
    /// the callback.
    retained: bool,
}

unsafe extern "C-unwind" fn deliver(event: cl_event, status: cl_int, subscription: *mut c_void) {
    type Unwinding = unsafe extern "C-unwind" fn(cl_event, cl_int, *mut c_void);
    // SAFETY: the box was made for this one call.
    let subscription = unsafe { unbox::<Subscription>(subscription) };
    let run = |thread: &Thread| {
        let _in_hook = FlagGuard::new(&thread.in_hook);
        if status <= CL_COMPLETE {
            contain(|| seen(EVENTS.get(event), |poll| poll.with_notice((event, status))));
        }
        // SAFETY: this is the call that the driver would have made.
        unsafe {
            std::mem::transmute::<Callback, Unwinding>(subscription.callback)(
                event,
                status,
                subscription.data,
            )
        };
        contain(|| subscription.retained.then(|| EVENTS.release(event)));
    };
    in_callback(|| Thread::with(run));
}

hooks! { |call, real|
    fn clRetainEvent(event: cl_event) -> cl_int => {
        contain(|| EVENTS.retain(event));
        call.forward(real, ErrorDetails::default)
    }

    fn clReleaseEvent(event: cl_event) -> cl_int => {
        contain(|| EVENTS.release(event));
        call.forward(real, ErrorDetails::default)
    }

    fn clGetEventInfo(event: cl_event, what: cl_event_info, room: usize, to: *mut c_void, size: *mut usize) -> cl_int => {
        let code = call.record_if_long(real);
        if code == CL_SUCCESS && !to.is_null() {
            let answer = to.cast::<cl_int>();
            // SAFETY: for the queries that use this, the driver has just written a 32-bit answer.
            let read_answer = || unsafe { answer.read_unaligned() };
            contain(|| match what {
                CL_EVENT_COMMAND_EXECUTION_STATUS if read_answer() <= CL_COMPLETE => {
                    seen(EVENTS.get(event), |poll| poll);
                }
                // A program that polls can hang outside any blocking call.
                CL_EVENT_COMMAND_EXECUTION_STATUS => {
                    let queue = EVENTS.get(event).and_then(|it| it.queue);
                    if queue.is_some_and(|it| it.backlog.is_due_a_status_poll(call.recorder.now_ns())) {
                        poll::status_of_stale::<OpenCl>();
                    }
                }
                CL_EVENT_REFERENCE_COUNT if EVENTS.get(event).is_some_and(|it| it.hold == Hold::Held) => {
                    let count = (read_answer() - 1).max(1);
                    // SAFETY: this overwrites the driver's answer.
                    unsafe { answer.write_unaligned(count) };
                }
                _ => {}
            });
        }
        code
    }

    fn clGetEventProfilingInfo(
        event: cl_event, what: cl_profiling_info, room: usize, to: *mut c_void, size: *mut usize,
    ) -> cl_int => {
        let tracked = contain(|| EVENTS.get(event)).flatten();
        let hidden = match tracked {
            Some(tracked) => tracked.hides_profiling,
            // SAFETY: the loader reached this driver through the event.
            None => contain(|| unsafe { is_of_hidden_queue(call.driver, call.thread, event) }) == Some(true),
        };
        if hidden {
            return CL_PROFILING_INFO_NOT_AVAILABLE;
        }
        let code = call.record_if_long(real);
        if code == CL_SUCCESS {
            contain(|| seen(tracked, |poll| poll));
        }
        code
    }

    fn clSetEventCallback(event: cl_event, trigger: cl_int, callback: Option<Callback>, optional_data: *mut c_void) -> cl_int as Raw => {
        type Deliver = unsafe extern "C-unwind" fn(cl_event, cl_int, *mut c_void);
        let Some(own) = callback else {
            // SAFETY: the arguments are the program's.
            return call.forward(|| unsafe { real(event, trigger, callback, optional_data) }, ErrorDetails::default);
        };
        let retained = contain(|| EVENTS.retain(event)) == Some(true);
        let subscription = boxed(Subscription { callback: own, data: optional_data, retained });
        // SAFETY: the two types differ only in whether the function may unwind.
        let deliver = unsafe { std::mem::transmute::<Deliver, Callback>(deliver) };
        // SAFETY: `deliver` expects a boxed `Subscription`.
        let code = call.record_if_long(|| unsafe { real(event, trigger, Some(deliver), subscription) });
        // SAFETY: a driver that rejects the callback never uses the box.
        if code != CL_SUCCESS && unsafe { unbox::<Subscription>(subscription) }.retained {
            contain(|| EVENTS.release(event));
        }
        call.check(code, ErrorDetails::default)
    }

    fn clCreateUserEvent(context: cl_context, optional_status: *mut cl_int) -> cl_event as Create => {
        call.create(Kind::UserEvent, real, ErrorDetails::default, |handle, event| {
            let event = event.with_id(call.recorder.new_id());
            track(handle, event.id(), event.host_last_ns(), None, false);
            write(Record::plain(&event));
        })
    }

    /// The record names the user event in its wait list, and has the status that was set as its code.
    fn clSetUserEventStatus(event: cl_event, status: cl_int) -> cl_int => {
        let id = contain(|| id_of(event, None)).unwrap_or(0);
        // Once the event is complete, another thread may release it.
        if status <= CL_COMPLETE && recorder::syncs_each_launch() {
            contain(|| advance_gate(event, Gate::Completed));
        }
        let (code, span) = call.time(Kind::UserEvent, real);
        if code == CL_SUCCESS {
            let event = &call.event(Kind::UserEvent, span).with_status(Status::new(State::Done).with_code(status));
            contain(|| write(Record { event, waits: &[id], attributes: &[] }));
        }
        call.check(code, ErrorDetails::default)
    }
}

//! Markers, barriers, the acquisition and release of shared objects, and the host's waits.

use super::events::{self, EVENTS};
use crate::backends::opencl::arguments::{Enqueue, Links};
use crate::backends::opencl::call::{Call, ErrorDetails, slice, write};
use crate::backends::opencl::command::Command;
use crate::backends::opencl::polling::Poll;
use crate::backends::opencl::queue::Queue;
use crate::inflight::poll;
use crate::inflight::watcher::Watched;
use crate::sys::guard::contain;
use kernelscope_record::{Detail, Event, Flags, Kind, NameId, Record, State, Status};
use opencl_sys::*;
use std::ptr::{null, null_mut};

hooks! { |call, real|
    /// A short flush has no record, since a program may flush after every launch.
    fn clFlush(queue: cl_command_queue) -> cl_int => {
        let known = contain(|| Queue::find(call.thread, queue)).flatten();
        let is_noted = contain(|| known.is_none_or(|it| it.backlog.note_flush())) == Some(true);
        let (code, span) = call.time(Kind::Other, real);
        if code == CL_SUCCESS && (!is_noted || span.is_long()) {
            let event = call.event(Kind::Other, span).with_queue(known.and_then(Queue::id));
            contain(|| write(Record::plain(&event.with_device(known.and_then(Queue::device)))));
        }
        call.check(code, ErrorDetails::default)
    }

    fn clFinish(queue: cl_command_queue) -> cl_int => {
        let known = contain(|| Queue::find(call.thread, queue)).flatten();
        let (code, begin_ns) = wait(&call, known, &[], real);
        let poll = Poll::upto(begin_ns);
        if let Some(known) = known.filter(|_| code == CL_SUCCESS) {
            contain(|| poll::queue(known, poll.all_ended()));
        }
        contain(|| poll::with_awaited(known, poll));
        code
    }

    fn clWaitForEvents(count: cl_uint, events: *const cl_event) -> cl_int,
        // SAFETY: OpenCL requires the list to have `count` events.
        via unsafe { slice(events, count) }.first().copied().unwrap_or_default() => {
        // SAFETY: as above.
        let list = unsafe { slice(events, count) };
        let queue = contain(|| EVENTS.get(*list.first()?)?.queue).flatten();
        let (code, _) = wait(&call, queue, list, real);
        if matches!(code, CL_SUCCESS | CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) {
            // The last event in the list is usually the latest, and polling up to that event covers the others.
            contain(|| list.iter().rev().for_each(|&event| events::seen(EVENTS.get(event), |poll| poll)));
        }
        code
    }

    fn clEnqueueMarkerWithWaitList(
        queue: cl_command_queue, wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        order(&call, real)
    }

    fn clEnqueueBarrierWithWaitList(
        queue: cl_command_queue, wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        order(&call, real)
    }

    fn clEnqueueMarker(queue: cl_command_queue, event: *mut cl_event) -> cl_int as Raw => {
        let links = Links::new(queue, 0, null(), event).without_added_event();
        // SAFETY: the links and the driver's arguments are the program's.
        order(&call, unsafe { Enqueue::new(links, |event| real(queue, event)) })
    }

    fn clEnqueueBarrier(queue: cl_command_queue) -> cl_int as Raw => {
        let links = Links::new(queue, 0, null(), null_mut()).without_added_event();
        // SAFETY: the links and the driver's arguments are the program's.
        order(&call, unsafe { Enqueue::new(links, |_| real(queue)) })
    }

    fn clEnqueueWaitForEvents(queue: cl_command_queue, count: cl_uint, events: *const cl_event) -> cl_int as Raw => {
        let links = Links::new(queue, count, events, null_mut()).without_added_event();
        // SAFETY: the links and the driver's arguments are the program's.
        order(&call, unsafe { Enqueue::new(links, |_| real(queue, count, events)) })
    }

    fn clEnqueueAcquireGLObjects(
        queue: cl_command_queue, count: cl_uint, objects: *const cl_mem,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        order(&call, real)
    }

    fn clEnqueueReleaseGLObjects(
        queue: cl_command_queue, count: cl_uint, objects: *const cl_mem,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        order(&call, real)
    }

    fn clEnqueueAcquireEGLObjectsKHR(
        queue: cl_command_queue, count: cl_uint, objects: *const cl_mem,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        order(&call, real)
    }

    fn clEnqueueReleaseEGLObjectsKHR(
        queue: cl_command_queue, count: cl_uint, objects: *const cl_mem,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        order(&call, real)
    }
}

/// Whether `call` is `clEnqueueBarrierWithWaitList`.
pub(in crate::backends::opencl) fn is_barrier(call: Option<NameId>) -> bool {
    call == NameId::new(entry!(clEnqueueBarrierWithWaitList) as u32 + 1)
}

fn order(call: &Call<'_>, real: Enqueue<impl FnOnce(*mut cl_event) -> cl_int>) -> cl_int {
    call.enqueue(real, || Command::new(Kind::Queue, Detail::None), ErrorDetails::default).code
}

/// Records a wait from its start, so that a hang can be located. Returns the wait's code and its start time.
fn wait(
    call: &Call<'_>,
    queue: Option<&'static Queue>,
    list: &[cl_event],
    real: impl FnOnce() -> cl_int,
) -> (cl_int, u64) {
    let _watched = Watched::begin(queue.filter(|_| list.len() <= 1));
    let event = Event::new(Kind::Wait, Flags::BLOCKING, call.name_with_stack(), 0)
        .with_queue(queue.and_then(Queue::id))
        .with_device(queue.and_then(Queue::device));
    let open = |waits: &[u64]| call.recorder.open(Record { event: &event, waits, attributes: &[] });
    let open = contain(|| events::with_ids(list, None, open)).flatten();
    let begin_ns = open.as_ref().map_or_else(|| call.recorder.now_ns(), |open| open.begin_ns);
    let code = real();
    match open.and_then(|open| open.returned(call.recorder.now_ns())) {
        Some(slot) if code == CL_SUCCESS => slot.close(Status::new(State::Done)),
        slot => call.refuse_open(slot, code, ErrorDetails::default),
    }
    contain(|| call.recorder.account_if_due(begin_ns));
    (code, begin_ns)
}

//! Command buffers (`cl_khr_command_buffer`). Each replay is one command, on the buffer's first queue.
//!
//! The extension's revisions changed the signatures of the `clCommand*` calls, which fill a buffer, so those calls are
//! not hooked. The calls here are the same in every revision.

use super::replay_start::{self, Marker};
use crate::backends::opencl::arguments::{Create, Enqueue, Links};
use crate::backends::opencl::call::{Call, ErrorDetails, slice};
use crate::backends::opencl::command::Command;
use crate::backends::opencl::queue::Queue;
use crate::sys::guard::contain;
use crate::sys::registry::Registry;
use kernelscope_record::{Detail, Kind};
use opencl_sys::*;
use std::cell::Cell;
use std::ffi::c_void;

/// The queues that a replay runs on.
#[derive(Clone, Copy)]
pub(super) struct Queues {
    first: cl_command_queue,
    has_others: bool,
}

// SAFETY: OpenCL objects may be used from any thread.
unsafe impl Send for Queues {}

impl Queues {
    fn of(list: &[cl_command_queue]) -> Option<Self> {
        let first = list.first().copied().filter(|first| !first.is_null())?;
        Some(Self { first, has_others: list.iter().any(|&other| other != first) })
    }
}

/// The queues that each buffer was created for. A replay that names no queues uses these.
pub(super) static QUEUES: Registry<Queues> = Registry::new();

fn create(
    call: &Call<'_>,
    queues: &[cl_command_queue],
    real: Create<impl FnOnce(*mut cl_int) -> cl_command_buffer_khr>,
) -> cl_command_buffer_khr {
    let created =
        |buffer, _| Queues::of(queues).into_iter().for_each(|it| QUEUES.insert(buffer, it));
    call.create(Kind::Other, real, ErrorDetails::default, created)
}

extension_hooks! { |call, real|
    fn clCreateCommandBufferKHR(
        count: cl_uint, queues: *const cl_command_queue, optional_properties: *const cl_properties, optional_status: *mut cl_int,
    ) -> cl_command_buffer_khr as Create => {
        // SAFETY: the extension requires the list to have `count` queues.
        create(&call, unsafe { slice(queues, count) }, real)
    }

    fn clRemapCommandBufferKHR(
        buffer: cl_command_buffer_khr, automatic: cl_bool, count: cl_uint, queues: *const cl_command_queue,
        command_count: cl_uint, optional_commands: *const c_void, optional_new_commands: *mut c_void, optional_status: *mut cl_int,
    ) -> cl_command_buffer_khr as Create => {
        // SAFETY: the extension requires the list to have `count` queues.
        create(&call, unsafe { slice(queues, count) }, real)
    }

    fn clRetainCommandBufferKHR(buffer: cl_command_buffer_khr) -> cl_int => {
        contain(|| QUEUES.retain(buffer));
        call.forward(real, ErrorDetails::default)
    }

    fn clReleaseCommandBufferKHR(buffer: cl_command_buffer_khr) -> cl_int => {
        contain(|| QUEUES.release(buffer));
        call.forward(real, ErrorDetails::default)
    }

    fn clFinalizeCommandBufferKHR(buffer: cl_command_buffer_khr) -> cl_int => {
        call.forward(real, ErrorDetails::default)
    }

    fn clEnqueueCommandBufferKHR(
        count: cl_uint, optional_queues: *mut cl_command_queue, buffer: cl_command_buffer_khr,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Raw => {
        // SAFETY: the callers below pass the program's wait list or one live marker, and a valid event pointer.
        let real = |wait_count, waits, event| unsafe { real(count, optional_queues, buffer, wait_count, waits, event) };
        // SAFETY: the extension requires the list to be null or to have `count` queues.
        let named = unsafe { slice(optional_queues, count) };
        let queues = contain(|| Queues::of(named).or_else(|| QUEUES.get(buffer))).flatten();
        // Every buffer that the driver created is known, so the driver will reject this buffer.
        let Some(Queues { first, has_others }) = queues else {
            return call.forward(|| real(wait_count, waits, optional_event), ErrorDetails::default);
        };
        let marked = Cell::new(None);
        let enqueue = |event: *mut cl_event| {
            // An invalid wait list reaches the driver unchanged, so that the driver rejects it.
            let is_wanted = !event.is_null() && waits.is_null() == (wait_count == 0);
            // SAFETY: the queue and the wait list are the program's.
            let mark = || unsafe { Marker::enqueue(call.driver, first, slice(waits, wait_count)) };
            let Some(marker) = is_wanted.then(|| contain(mark)).flatten().flatten() else {
                return real(wait_count, waits, event);
            };
            // The marker waits for the first queue, and commands on other queues must not wait for that queue.
            let code = if has_others { real(wait_count, waits, event) } else { real(1, &marker.event(), event) };
            if code == CL_SUCCESS {
                // SAFETY: the pointer is not null, and the driver has just written the replay's event.
                let replay = unsafe { *event };
                marked.set(Some(replay));
                contain(|| marker.keep_for(replay));
            }
            code
        };
        // SAFETY: the links are the program's, and the command buffer keeps its queue alive.
        let real = unsafe { Enqueue::new(Links::new(first, wait_count, waits, optional_event), enqueue) };
        let enqueued = call.enqueue(real, || Command::new(Kind::Kernel, Detail::None), ErrorDetails::default);
        contain(|| {
            marked.get().filter(|_| !enqueued.is_followed).into_iter().for_each(replay_start::forget);
            Queue::find(call.thread, first).filter(|_| has_others).inspect(|queue| queue.note_wait_for_other());
        });
        enqueued.code
    }
}

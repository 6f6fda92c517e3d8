//! Command queues: enables profiling, and hides that change from the program.

use crate::backends::opencl::arguments::Create;
use crate::backends::opencl::call::{Call, ErrorDetails, reply, write};
use crate::backends::opencl::driver::{asking, invoke, query};
use crate::backends::opencl::polling::Poll;
use crate::backends::opencl::queue::{HiddenQueueProperties, Queue};
use crate::inflight::poll;
use crate::inflight::reaper;
use crate::sys::guard::contain;
use kernelscope_record::attributes::put;
use kernelscope_record::{Kind, Record};
use opencl_sys::*;
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

hooks! { |call, real|
    fn clCreateCommandQueue(
        context: cl_context, device: cl_device_id, flags: cl_command_queue_properties, optional_status: *mut cl_int,
    ) -> cl_command_queue as Raw => {
        let hidden = (flags & CL_QUEUE_PROFILING_ENABLE == 0).then_some(HiddenQueueProperties { added_profiling: true, asked: None });
        let flags = |changed| if changed { flags | CL_QUEUE_PROFILING_ENABLE } else { flags };
        // SAFETY: the pointers are the program's, except for the valid status pointer that `create` passes.
        unsafe { create(&call, optional_status, hidden, |changed, status| real(context, device, flags(changed), status)) }
    }

    fn clCreateCommandQueueWithProperties(
        context: cl_context, device: cl_device_id, optional_properties: *const cl_queue_properties,
        optional_status: *mut cl_int,
    ) -> cl_command_queue as Raw => {
        // SAFETY: the arguments are the program's, except for the valid list and status that `create_from_list` passes.
        unsafe { create_from_list(&call, optional_properties, optional_status, |list, status| real(context, device, list, status)) }
    }

    fn clRetainCommandQueue(queue: cl_command_queue) -> cl_int => {
        contain(|| Queue::retain(queue));
        call.forward(real, ErrorDetails::default)
    }

    fn clReleaseCommandQueue(queue: cl_command_queue) -> cl_int => {
        let last = contain(|| Queue::release(queue)).flatten();
        if let Some(last) = last {
            contain(|| poll::queue(last, Poll::THOROUGH));
            // The release must flush, but a driver may put that off while the agent holds events.
            if !last.backlog.is_idle() {
                contain(|| last.backlog.note_flush());
                // SAFETY: the program still holds the queue.
                unsafe { invoke!(call.driver, clFlush(queue)) };
            }
        }
        let code = call.forward(real, ErrorDetails::default);
        if let Some(last) = last {
            contain(|| {
                poll::queue(last, Poll::THOROUGH);
                reaper::note_queue_released(last);
            });
        }
        code
    }

    fn clGetCommandQueueInfo(
        queue: cl_command_queue, what: cl_command_queue_info, room: usize, to: *mut c_void, size: *mut usize,
    ) -> cl_int as Raw => {
        let known = contain(|| Queue::find(call.thread, queue)).flatten();
        if what == CL_QUEUE_REFERENCE_COUNT && known.is_some() {
            // A driver may count a queue's events among its references.
            contain(|| poll::with_awaited(known, Poll::THOROUGH));
        }
        if what == CL_QUEUE_PROPERTIES_ARRAY
            && let Some(asked) = contain(|| Queue::asked_properties(queue)).flatten()
            // SAFETY: this asks only for the answer's size.
            && unsafe { real(queue, what, 0, null_mut(), &mut 0) } == CL_SUCCESS
        {
            // SAFETY: these are the program's output arguments.
            return unsafe { reply(&asked, room, to, size) };
        }
        // SAFETY: the arguments are the program's.
        let code = call.record_if_long(|| unsafe { real(queue, what, room, to, size) });
        if what == CL_QUEUE_PROPERTIES && code == CL_SUCCESS && known.is_some_and(Queue::hides_profiling) {
            // SAFETY: the driver has just written the properties, unless the pointer is null.
            unsafe { hide_profiling(to.cast()) };
        }
        code
    }

    fn clSetCommandQueueProperty(
        queue: cl_command_queue, flags: cl_command_queue_properties, enable: cl_bool,
        optional_before: *mut cl_command_queue_properties,
    ) -> cl_int as Raw => {
        // SAFETY: the arguments are the program's.
        let code = call.forward(|| unsafe { real(queue, flags, enable, optional_before) }, ErrorDetails::default);
        if code == CL_SUCCESS && let Some(known) = contain(|| Queue::find(call.thread, queue)).flatten() {
            if known.hides_profiling() {
                // SAFETY: the driver has just written the earlier properties, unless the pointer is null.
                unsafe { hide_profiling(optional_before) };
            }
            let hidden = match flags & CL_QUEUE_PROFILING_ENABLE {
                0 => known.hides_profiling(),
                // SAFETY: the driver has just accepted the queue.
                _ => enable == CL_FALSE && unsafe { real(queue, CL_QUEUE_PROFILING_ENABLE, CL_TRUE, null_mut()) } == CL_SUCCESS,
            };
            // SAFETY: as above.
            let now = unsafe { query(asking!(call.driver, clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES))) };
            known.set_properties(now.unwrap_or_default(), hidden);
        }
        code
    }
}

unsafe fn hide_profiling(flags: *mut cl_command_queue_properties) {
    if !flags.is_null() {
        // SAFETY: the driver has just written there.
        unsafe { flags.write_unaligned(flags.read_unaligned() & !CL_QUEUE_PROFILING_ENABLE) };
    }
}

/// Makes a queue from a list of properties, through `real`.
pub(super) unsafe fn create_from_list(
    call: &Call<'_>,
    list: *const cl_queue_properties,
    status: *mut cl_int,
    real: impl Fn(*const cl_queue_properties, *mut cl_int) -> cl_command_queue,
) -> cl_command_queue {
    // SAFETY: the list is the program's.
    let asked = contain(|| unsafe { read_list(list) });
    let changed = asked.as_deref().and_then(|asked| contain(|| with_profiling(asked)).flatten());
    let hidden =
        changed.is_some().then_some(HiddenQueueProperties { added_profiling: true, asked });
    let real = |change, status| {
        real(changed.as_deref().filter(|_| change).map_or(list, <[_]>::as_ptr), status)
    };
    // SAFETY: `status` is the program's.
    unsafe { create(call, status, hidden, real) }
}

/// Copies a property list with its terminating zero. A null list gives an empty vector.
unsafe fn read_list(list: *const cl_queue_properties) -> Vec<cl_queue_properties> {
    if list.is_null() {
        return Vec::new();
    }
    // SAFETY: a list is pairs, and then a zero.
    unsafe {
        let end = (0..).step_by(2).find(|&index| *list.add(index) == 0).unwrap_or(0);
        std::slice::from_raw_parts(list, end + 1).to_vec()
    }
}

/// The list with profiling enabled. `None` if profiling is enabled already, or if the queue is a device-side queue.
fn with_profiling(asked: &[cl_queue_properties]) -> Option<Vec<cl_queue_properties>> {
    let mut pairs = asked.as_chunks::<2>().0.to_vec();
    match pairs.iter_mut().find(|pair| pair[0] == CL_QUEUE_PROPERTIES.into()) {
        Some([_, flags]) if *flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE) != 0 => {
            return None;
        }
        Some([_, flags]) => *flags |= CL_QUEUE_PROFILING_ENABLE,
        None => pairs.push([CL_QUEUE_PROPERTIES.into(), CL_QUEUE_PROFILING_ENABLE]),
    }
    Some(pairs.into_iter().flatten().chain([0]).collect())
}

/// Creates a queue, with profiling added if `hidden` is `Some`. If the driver rejects that, creates the queue as the
/// program asked.
unsafe fn create(
    call: &Call<'_>,
    status: *mut cl_int,
    hidden: Option<HiddenQueueProperties>,
    real: impl Fn(bool, *mut cl_int) -> cl_command_queue,
) -> cl_command_queue {
    let changed = Cell::new(hidden.is_some());
    let create = |status| match real(changed.get(), status) {
        refused if refused.is_null() && changed.take() => real(false, status),
        queue => queue,
    };
    let created = |handle, event: kernelscope_record::Event| {
        // SAFETY: the driver has just made the queue.
        let queue = unsafe {
            Queue::add(call.driver, handle, hidden.filter(|_| changed.get()).unwrap_or_default())
        };
        let mut attributes = Vec::new();
        if let Some(queue) = queue {
            put(
                &mut attributes,
                "in_order",
                kernelscope_record::attributes::Value::Bool(queue.is_in_order()),
            );
        }
        let event =
            &event.with_queue(queue.and_then(Queue::id)).with_device(queue.and_then(Queue::device));
        write(Record { event, waits: &[], attributes: &attributes });
    };
    // SAFETY: `status` is the program's.
    call.create(Kind::Queue, unsafe { Create::new(status, create) }, ErrorDetails::default, created)
}

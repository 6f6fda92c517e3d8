//! Unified shared memory (`cl_intel_unified_shared_memory`), which SYCL uses for its pointers.
//!
//! USM and SVM allocations share one list, since the calls of each accept the other's pointers.

use crate::backends::opencl::OpenCl;
use crate::backends::opencl::arguments::Create;
use crate::backends::opencl::call::{Call, ErrorDetails};
use crate::backends::opencl::command::Command;
use crate::backends::opencl::devices;
use crate::backends::opencl::hooks::kernels::named;
use crate::backends::opencl::hooks::svm::{self, ALLOCATIONS, copying, place};
use crate::backends::opencl::hooks::transfers::{migrating, moving};
use crate::backends::opencl::polling::Poll;
use crate::inflight::poll;
use crate::inflight::watcher::Watched;
use crate::sys::checkers::leaks::masked;
use crate::sys::guard::{contain, lock};
use kernelscope_record::{Detail, DeviceId, Event, Flags, Kind, Segment, State, Status};
use opencl_sys::*;
use std::ffi::c_void;

fn allocate(
    call: &Call<'_>,
    (size, segment): (usize, Segment),
    device: impl FnOnce() -> Option<DeviceId>,
    real: Create<impl FnOnce(*mut cl_int) -> *mut c_void>,
) -> *mut c_void {
    let created = |pointer, event| svm::add(event, (pointer, size), device(), segment, 0);
    call.create(Kind::Allocate, real, ErrorDetails::default, created)
}

/// With `Flags::BLOCKING`, the driver first waits for the commands that may use the memory.
fn free(
    call: &Call<'_>,
    pointer: *mut c_void,
    flags: Flags,
    real: impl FnOnce() -> cl_int,
) -> cl_int {
    // Once the driver has freed the memory, another thread can be given the same address.
    let freed = contain(|| lock(&ALLOCATIONS).remove(&masked(pointer))).flatten();
    let watched = flags.has(Flags::BLOCKING).then(|| Watched::begin::<OpenCl>(None));
    let (code, span) = call.time(Kind::Free, real);
    let event = Event::new(Kind::Free, flags, call.name_with_stack(), span.begin_ns)
        .with_host_end(span.end_ns);
    if code != CL_SUCCESS {
        contain(|| lock(&ALLOCATIONS).extend(freed.map(|freed| (masked(pointer), freed))));
        call.refuse(event, code, ErrorDetails::default);
        return code;
    }
    contain(|| freed.map(|freed| freed.write(event.with_status(Status::new(State::Done)))));
    if watched.is_some() {
        drop(watched);
        contain(|| poll::with_awaited(None, Poll::upto(span.begin_ns)));
    }
    code
}

extension_hooks! { |call, real|
    /// Pinned host memory is on no device.
    fn clHostMemAllocINTEL(
        context: cl_context, optional_properties: *const cl_mem_properties_intel, size: usize, alignment: cl_uint,
        optional_status: *mut cl_int,
    ) -> *mut c_void as Create => {
        allocate(&call, (size, Segment::Pinned), || None, real)
    }

    fn clDeviceMemAllocINTEL(
        context: cl_context, device: cl_device_id, optional_properties: *const cl_mem_properties_intel, size: usize,
        alignment: cl_uint, optional_status: *mut cl_int,
    ) -> *mut c_void as Create => {
        // SAFETY: `allocate` asks for the device only after the driver has accepted it.
        allocate(&call, (size, Segment::Global), || unsafe { devices::id(call.driver, device) }, real)
    }

    fn clSharedMemAllocINTEL(
        context: cl_context, optional_device: cl_device_id, optional_properties: *const cl_mem_properties_intel,
        size: usize, alignment: cl_uint, optional_status: *mut cl_int,
    ) -> *mut c_void as Create => {
        let device = || match optional_device.is_null() {
            // SAFETY: `allocate` asks for the device only after the driver has accepted the handles.
            true => unsafe { devices::of_context(call.driver, context) },
            // SAFETY: as above.
            false => unsafe { devices::id(call.driver, optional_device) },
        };
        allocate(&call, (size, Segment::Shared), device, real)
    }

    fn clMemFreeINTEL(context: cl_context, pointer: *mut c_void) -> cl_int => {
        free(&call, pointer, Flags::NONE, real)
    }

    fn clMemBlockingFreeINTEL(context: cl_context, pointer: *mut c_void) -> cl_int => {
        free(&call, pointer, Flags::BLOCKING, real)
    }

    fn clSetKernelArgMemPointerINTEL(kernel: cl_kernel, index: cl_uint, value: *const c_void) -> cl_int => {
        call.forward(real, || named(kernel).into())
    }

    fn clEnqueueMemcpyINTEL(
        queue: cl_command_queue, blocking: cl_bool, to: *mut c_void, from: *const c_void, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || copying(size, from, to).blocking(blocking),
            ErrorDetails::default,
        ).code
    }

    fn clEnqueueMemFillINTEL(
        queue: cl_command_queue, pointer: *mut c_void, pattern: *const c_void, pattern_size: usize, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::Fill, size, None, place(pointer)),
            ErrorDetails::default,
        ).code
    }

    fn clEnqueueMemsetINTEL(
        queue: cl_command_queue, pointer: *mut c_void, value: cl_int, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::Fill, size, None, place(pointer)),
            ErrorDetails::default,
        ).code
    }

    fn clEnqueueMigrateMemINTEL(
        queue: cl_command_queue, pointer: *const c_void, size: usize, flags: cl_mem_migration_flags,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || migrating(size, place(pointer), flags),
            ErrorDetails::default,
        ).code
    }

    /// Advice moves no bytes, and like a marker it does not keep the device busy.
    fn clEnqueueMemAdviseINTEL(
        queue: cl_command_queue, pointer: *const c_void, size: usize, advice: cl_uint,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || Command::new(Kind::Queue, Detail::None),
            ErrorDetails::default,
        ).code
    }
}

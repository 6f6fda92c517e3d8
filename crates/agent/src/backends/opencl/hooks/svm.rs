//! Shared virtual memory, and the list of all allocations that the program knows by a pointer.

use super::callbacks::{SvmFree, wrap_svm_free};
use super::extensions::extension_hooks;
use super::maps::{map_shared, unmap};
use super::memory::{Allocation, new_id};
use super::transfers::moving;
use crate::backends::opencl::arguments::{Enqueue, Links};
use crate::backends::opencl::call::{ErrorDetails, Span, slice};
use crate::backends::opencl::command::Command;
use crate::backends::opencl::devices;
use crate::sys::checkers::leaks::masked;
use crate::sys::guard::{contain, lock};
use kernelscope_record::{Detail, DeviceId, Event, Kind, Place, Segment, State, Status};
use opencl_sys::*;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

/// Keyed by [masked] address, and so sorted from the highest address to the lowest.
pub(super) static ALLOCATIONS: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());

/// What a pointer points into.
struct Pointee {
    place: Place,
    /// The size of the whole allocation.
    bytes: u64,
    segment: Option<Segment>,
}

fn locate(pointer: *const c_void) -> Option<Pointee> {
    let key = masked(pointer.cast_mut());
    let (&start, &allocation) = lock(&ALLOCATIONS).range(key..).next()?;
    let Detail::Memory { bytes, buffer, segment, .. } = allocation.detail else { return None };
    let place = Place { buffer: buffer?, offset: (start - key) as u64 };
    (place.offset < bytes).then_some(Pointee { place, bytes, segment })
}

pub(super) fn place(pointer: *const c_void) -> Option<Place> {
    locate(pointer).map(|pointee| pointee.place)
}

/// Records an allocation that the driver has just made, by the call of `event`.
pub(super) fn add(
    event: Event,
    (pointer, size): (*mut c_void, usize),
    device: Option<DeviceId>,
    segment: Segment,
    flags: u64,
) {
    let detail =
        Detail::Memory { bytes: size as u64, buffer: new_id(), segment: Some(segment), flags };
    let allocation = Allocation { device, detail };
    lock(&ALLOCATIONS).insert(masked(pointer), allocation);
    allocation.write(event);
}

/// A copy between two pointers. A pointer into any allocation but pinned host memory is on the device's side.
pub(super) fn copying(size: usize, from: *const c_void, to: *const c_void) -> Command {
    let [from, to] = [from, to].map(|pointer| {
        locate(pointer).filter(|it| it.segment != Some(Segment::Pinned)).map(|it| it.place)
    });
    let kind = match (from, to) {
        (Some(_), Some(_)) => Kind::DeviceToDevice,
        (Some(_), None) => Kind::DeviceToHost,
        (None, Some(_)) => Kind::HostToDevice,
        (None, None) => Kind::HostToHost,
    };
    moving(kind, size, from, to)
}

/// `cl_arm_shared_virtual_memory` has the same calls, under names that end in `ARM`.
macro_rules! core_and_arm_hooks {
    ($($hooks:tt)*) => {
        hooks! { $($hooks)* }
        extension_hooks! { suffix "ARM", $($hooks)* }
    };
}

core_and_arm_hooks! { |call, real|
    fn clSVMAlloc(context: cl_context, flags: cl_svm_mem_flags, size: usize, alignment: cl_uint) -> *mut c_void => {
        let (pointer, span) = call.time(Kind::Allocate, real);
        let event = call.event(Kind::Allocate, span);
        if pointer.is_null() {
            // This call returns no error code.
            call.refuse(event, CL_SUCCESS, ErrorDetails::default);
        } else {
            // SAFETY: the driver has accepted the context.
            let device = || unsafe { devices::of_context(call.driver, context) };
            contain(|| add(event, (pointer, size), device(), Segment::Shared, flags));
        }
        pointer
    }

    fn clSVMFree(context: cl_context, pointer: *mut c_void) -> () => {
        let freed = contain(|| lock(&ALLOCATIONS).remove(&masked(pointer))).flatten();
        let ((), span) = call.time(Kind::Free, real);
        contain(|| freed.map(|freed| freed.write(call.event(Kind::Free, span))));
    }

    /// With a callback, the program frees the memory itself, and that later call is recorded.
    fn clEnqueueSVMFree(
        queue: cl_command_queue, count: cl_uint, pointers: *mut *mut c_void,
        callback: Option<SvmFree>, optional_data: *mut c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Raw => {
        let take = |pointer: &*mut c_void| lock(&ALLOCATIONS).remove_entry(&masked(*pointer));
        // SAFETY: OpenCL requires the list to have `count` pointers.
        let by_driver = if callback.is_none() { unsafe { slice(pointers, count) } } else { &[] };
        let freed: Vec<(usize, Allocation)> = contain(|| by_driver.iter().filter_map(take).collect()).unwrap_or_default();
        // A record names one allocation. So a single release goes in the command's record, and several releases get a
        // record each.
        let (detail, several) = match &freed[..] {
            [(_, only)] => (only.detail, &[][..]),
            several => (Detail::None, several),
        };
        let begin_ns = call.recorder.now_ns();
        let (callback, data) = wrap_svm_free(callback, optional_data);
        let links = Links::new(queue, wait_count, waits, optional_event);
        // SAFETY: the arguments are the program's, except for the event pointer and a callback with its own data.
        let real = unsafe { Enqueue::new(links, |event| real(queue, count, pointers, callback, data, wait_count, waits, event)) };
        let code = call.enqueue(real, || Command::new(Kind::Free, detail), ErrorDetails::default).code;
        if code == CL_SUCCESS {
            let release = call.event(Kind::Free, Span { begin_ns, end_ns: begin_ns }).with_status(Status::new(State::Untimed));
            contain(|| several.iter().for_each(|(_, freed)| freed.write(release)));
        } else {
            contain(|| lock(&ALLOCATIONS).extend(freed));
        }
        code
    }

    fn clEnqueueSVMMemcpy(
        queue: cl_command_queue, blocking: cl_bool, to: *mut c_void, from: *const c_void, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        let describe = || copying(size, from, to).blocking(blocking);
        call.enqueue(real, describe, ErrorDetails::default).code
    }

    fn clEnqueueSVMMemFill(
        queue: cl_command_queue, pointer: *mut c_void, pattern: *const c_void, pattern_size: usize, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::Fill, size, None, place(pointer)),
            ErrorDetails::default,
        ).code
    }

    fn clEnqueueSVMMap(
        queue: cl_command_queue, blocking: cl_bool, flags: cl_map_flags, pointer: *mut c_void, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        map_shared(&call, real, (blocking, flags), (pointer, size))
    }

    fn clEnqueueSVMUnmap(
        queue: cl_command_queue, pointer: *mut c_void, wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        unmap(&call, real, (0, pointer.addr()))
    }

    fn clEnqueueSVMMigrateMem(
        queue: cl_command_queue, count: cl_uint, pointers: *mut *const c_void, optional_sizes: *const usize,
        flags: cl_mem_migration_flags, wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        let describe = || {
            // SAFETY: OpenCL requires `count` pointers, and as many sizes if there are any.
            let (pointers, sizes) = unsafe { (slice(pointers, count), slice(optional_sizes, count)) };
            // A size of zero, or none, means the whole allocation.
            let size = |(index, &pointer)| match sizes.get(index) {
                None | Some(0) => locate(pointer).map(|pointee| pointee.bytes as usize),
                Some(&size) => Some(size),
            };
            let mut sizes = pointers.iter().enumerate().map(size);
            let bytes = sizes.try_fold(0usize, |sum, size| sum.checked_add(size?));
            moving(Kind::Migrate, bytes.unwrap_or(0), None, None)
        };
        call.enqueue(real, describe, ErrorDetails::default).code
    }
}

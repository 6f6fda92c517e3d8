//! Commands that move or fill the bytes of buffers.

use super::extensions::extension_hooks;
use super::memory::{OBJECTS, place, sizes};
use crate::backends::opencl::arguments::Triple;
use crate::backends::opencl::call::{Call, ErrorDetails, slice};
use crate::backends::opencl::command::Command;
use kernelscope_record::attributes::put;
use kernelscope_record::{Detail, Kind, Place};
use opencl_sys::*;
use std::ffi::c_void;

#[inline]
pub(super) fn moving(kind: Kind, bytes: usize, from: Option<Place>, to: Option<Place>) -> Command {
    Command::new(kind, Detail::Move { bytes: bytes as u64, from, to })
}

/// Adds the origins and the region of a failed call to `details`.
pub(super) fn with_geometry(details: ErrorDetails, triples: &[(&str, Triple)]) -> ErrorDetails {
    let given =
        triples.iter().filter_map(|(label, triple)| Some(format!("{label}={:?}", triple.get()?)));
    details.subject.into_iter().chain(given).collect::<Vec<_>>().join(", ").into()
}

/// The device's side of a rectangular transfer.
struct Rectangle {
    buffer: cl_mem,
    origin: Triple,
    row_pitch: usize,
    slice_pitch: usize,
}

/// The arithmetic wraps, since it runs before the driver has checked the numbers.
fn rectangular(
    call: &Call<'_>,
    kind: Kind,
    region: Triple,
    sides: [Option<Rectangle>; 2],
) -> Command {
    let region @ [width, height, depth] = region.or_zeros();
    let mut attributes = Vec::new();
    put(&mut attributes, "region", &region[..]);
    let mut locate = |side: &Option<Rectangle>, key| {
        let side = side.as_ref()?;
        let row = if side.row_pitch == 0 { width } else { side.row_pitch as u64 };
        let slice =
            if side.slice_pitch == 0 { row.wrapping_mul(height) } else { side.slice_pitch as u64 };
        put(&mut attributes, key, &[row, slice][..]);
        let [x, y, z] = side.origin.or_zeros();
        place(
            call,
            side.buffer,
            x.wrapping_add(y.wrapping_mul(row)).wrapping_add(z.wrapping_mul(slice)) as usize,
        )
    };
    let (from, to) = (locate(&sides[0], "from_pitches"), locate(&sides[1], "to_pitches"));
    Command {
        attributes,
        ..moving(kind, width.wrapping_mul(height).wrapping_mul(depth) as usize, from, to)
    }
}

/// A migration of `bytes`, in the direction that `flags` give.
pub(super) fn migrating(
    bytes: usize,
    place: Option<Place>,
    flags: cl_mem_migration_flags,
) -> Command {
    match flags & CL_MIGRATE_MEM_OBJECT_HOST {
        0 => moving(Kind::Migrate, bytes, None, place),
        _ => moving(Kind::Migrate, bytes, place, None),
    }
}

/// The byte count is the sum of the objects' sizes, though a driver does not move an object that is already in place.
fn migrating_objects(
    call: &Call<'_>,
    objects: &[cl_mem],
    flags: cl_mem_migration_flags,
) -> Command {
    let bytes: Option<u64> = objects.iter().map(|&object| Some(OBJECTS.get(object)?.bytes)).sum();
    let only = if let [only] = objects { place(call, *only, 0) } else { None };
    migrating(bytes.unwrap_or(0) as usize, only, flags)
}

hooks! { |call, real|
    fn clEnqueueReadBuffer(
        queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, pointer: *mut c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::DeviceToHost, size, place(&call, buffer, offset), None).blocking(blocking),
            || sizes(&[("buffer", buffer)]),
        ).code
    }

    fn clEnqueueWriteBuffer(
        queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, pointer: *const c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::HostToDevice, size, None, place(&call, buffer, offset)).blocking(blocking),
            || sizes(&[("buffer", buffer)]),
        ).code
    }

    fn clEnqueueCopyBuffer(
        queue: cl_command_queue, from: cl_mem, to: cl_mem, from_offset: usize, to_offset: usize, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::DeviceToDevice, size, place(&call, from, from_offset), place(&call, to, to_offset)),
            || sizes(&[("source", from), ("destination", to)]),
        ).code
    }

    fn clEnqueueFillBuffer(
        queue: cl_command_queue, buffer: cl_mem, pattern: *const c_void, pattern_size: usize, offset: usize, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || moving(Kind::Fill, size, None, place(&call, buffer, offset)),
            || sizes(&[("buffer", buffer)]),
        ).code
    }

    fn clEnqueueReadBufferRect(
        queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool,
        origin: *const usize as Triple, host_origin: *const usize, region: *const usize as Triple,
        row_pitch: usize, slice_pitch: usize, host_row_pitch: usize, host_slice_pitch: usize, pointer: *mut c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        let side = Rectangle { buffer, origin, row_pitch, slice_pitch };
        call.enqueue(
            real,
            || rectangular(&call, Kind::DeviceToHost, region, [Some(side), None]).blocking(blocking),
            || with_geometry(sizes(&[("buffer", buffer)]), &[("origin", origin), ("region", region)]),
        ).code
    }

    fn clEnqueueWriteBufferRect(
        queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool,
        origin: *const usize as Triple, host_origin: *const usize, region: *const usize as Triple,
        row_pitch: usize, slice_pitch: usize, host_row_pitch: usize, host_slice_pitch: usize, pointer: *const c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        let side = Rectangle { buffer, origin, row_pitch, slice_pitch };
        call.enqueue(
            real,
            || rectangular(&call, Kind::HostToDevice, region, [None, Some(side)]).blocking(blocking),
            || with_geometry(sizes(&[("buffer", buffer)]), &[("origin", origin), ("region", region)]),
        ).code
    }

    fn clEnqueueCopyBufferRect(
        queue: cl_command_queue, from: cl_mem, to: cl_mem,
        from_origin: *const usize as Triple, to_origin: *const usize as Triple, region: *const usize as Triple,
        from_row_pitch: usize, from_slice_pitch: usize, to_row_pitch: usize, to_slice_pitch: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        let sides = [
            Some(Rectangle { buffer: from, origin: from_origin, row_pitch: from_row_pitch, slice_pitch: from_slice_pitch }),
            Some(Rectangle { buffer: to, origin: to_origin, row_pitch: to_row_pitch, slice_pitch: to_slice_pitch }),
        ];
        let geometry = [("from_origin", from_origin), ("to_origin", to_origin), ("region", region)];
        call.enqueue(
            real,
            || rectangular(&call, Kind::DeviceToDevice, region, sides),
            || with_geometry(sizes(&[("source", from), ("destination", to)]), &geometry),
        ).code
    }

    fn clEnqueueMigrateMemObjects(
        queue: cl_command_queue, count: cl_uint, objects: *const cl_mem, flags: cl_mem_migration_flags,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        // SAFETY: OpenCL requires the list to have `count` objects.
        let describe = || migrating_objects(&call, unsafe { slice(objects, count) }, flags);
        call.enqueue(real, describe, ErrorDetails::default).code
    }
}

extension_hooks! { |call, real|
    fn clEnqueueMigrateMemObjectEXT(
        queue: cl_command_queue, count: cl_uint, objects: *const cl_mem, flags: cl_mem_migration_flags,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        // SAFETY: OpenCL requires the list to have `count` objects.
        let describe = || migrating_objects(&call, unsafe { slice(objects, count) }, flags);
        call.enqueue(real, describe, ErrorDetails::default).code
    }
}

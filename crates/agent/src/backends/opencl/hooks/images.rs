//! Commands that move or fill the pixels of images.

use super::memory::{OBJECTS, place, sizes};
use super::transfers::{moving, triple, with_geometry};
use crate::backends::opencl::command::{Command, Links};
use kernelscope_record::attributes::put;
use kernelscope_record::{Kind, Place};
use opencl_sys::*;
use std::ffi::c_void;

/// The part of an image that a command works on.
pub(super) struct Area {
    /// Zero for an image that the agent did not see being made.
    pub(super) bytes: usize,
    pub(super) place: Option<Place>,
    region: [u64; 3],
}

impl Area {
    /// The arithmetic wraps, since it runs before the driver has checked the numbers.
    pub(super) unsafe fn new(image: cl_mem, origin: *const usize, region: *const usize) -> Self {
        // SAFETY: both are the program's.
        let ([x, y, z], region) = unsafe { (triple(origin), triple(region)) };
        let Some((buffer, pixels)) = OBJECTS.get(image).and_then(|it| it.id.zip(it.pixels)) else {
            return Self { bytes: 0, place: None, region };
        };
        let first =
            z.wrapping_mul(pixels.rows).wrapping_add(y).wrapping_mul(pixels.in_row).wrapping_add(x);
        let bytes =
            region.iter().fold(pixels.bytes_each, |product, &extent| product.wrapping_mul(extent));
        Self {
            bytes: bytes as usize,
            place: Some(Place { buffer, offset: first.wrapping_mul(pixels.bytes_each) }),
            region,
        }
    }

    fn command(&self, kind: Kind, from: Option<Place>, to: Option<Place>) -> Command {
        let mut attributes = Vec::new();
        put(&mut attributes, "region", &self.region[..]);
        Command { attributes, ..moving(kind, self.bytes, from, to) }
    }

    fn read(&self, kind: Kind, to: Option<Place>) -> Command {
        self.command(kind, self.place, to)
    }

    fn written(&self, kind: Kind, from: Option<Place>) -> Command {
        self.command(kind, from, self.place)
    }
}

hooks! { |call, real|
    fn clEnqueueReadImage(
        queue: cl_command_queue, image: cl_mem, blocking: cl_bool, origin: *const usize, region: *const usize,
        row_pitch: usize, slice_pitch: usize, pointer: *mut c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int => {
        call.enqueue(
            Links::new(queue, wait_count, waits, optional_event),
            || Area::new(image, origin, region).read(Kind::DeviceToHost, None).blocking(blocking),
            || with_geometry(sizes(&[("image", image)]), &[("origin", origin), ("region", region)]),
            |event| real(queue, image, blocking, origin, region, row_pitch, slice_pitch, pointer, wait_count, waits, event),
        ).code
    }

    fn clEnqueueWriteImage(
        queue: cl_command_queue, image: cl_mem, blocking: cl_bool, origin: *const usize, region: *const usize,
        row_pitch: usize, slice_pitch: usize, pointer: *const c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int => {
        call.enqueue(
            Links::new(queue, wait_count, waits, optional_event),
            || Area::new(image, origin, region).written(Kind::HostToDevice, None).blocking(blocking),
            || with_geometry(sizes(&[("image", image)]), &[("origin", origin), ("region", region)]),
            |event| real(queue, image, blocking, origin, region, row_pitch, slice_pitch, pointer, wait_count, waits, event),
        ).code
    }

    fn clEnqueueCopyImage(
        queue: cl_command_queue, from: cl_mem, to: cl_mem,
        from_origin: *const usize, to_origin: *const usize, region: *const usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int => {
        let geometry = [("from_origin", from_origin), ("to_origin", to_origin), ("region", region)];
        call.enqueue(
            Links::new(queue, wait_count, waits, optional_event),
            || Area::new(from, from_origin, region).read(Kind::DeviceToDevice, Area::new(to, to_origin, region).place),
            || with_geometry(sizes(&[("source", from), ("destination", to)]), &geometry),
            |event| real(queue, from, to, from_origin, to_origin, region, wait_count, waits, event),
        ).code
    }

    fn clEnqueueCopyImageToBuffer(
        queue: cl_command_queue, image: cl_mem, buffer: cl_mem, origin: *const usize, region: *const usize, offset: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int => {
        call.enqueue(
            Links::new(queue, wait_count, waits, optional_event),
            || Area::new(image, origin, region).read(Kind::DeviceToDevice, place(&call, buffer, offset)),
            || with_geometry(sizes(&[("image", image), ("buffer", buffer)]), &[("origin", origin), ("region", region)]),
            |event| real(queue, image, buffer, origin, region, offset, wait_count, waits, event),
        ).code
    }

    fn clEnqueueCopyBufferToImage(
        queue: cl_command_queue, buffer: cl_mem, image: cl_mem, offset: usize, origin: *const usize, region: *const usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int => {
        call.enqueue(
            Links::new(queue, wait_count, waits, optional_event),
            || Area::new(image, origin, region).written(Kind::DeviceToDevice, place(&call, buffer, offset)),
            || with_geometry(sizes(&[("buffer", buffer), ("image", image)]), &[("origin", origin), ("region", region)]),
            |event| real(queue, buffer, image, offset, origin, region, wait_count, waits, event),
        ).code
    }

    fn clEnqueueFillImage(
        queue: cl_command_queue, image: cl_mem, colour: *const c_void, origin: *const usize, region: *const usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int => {
        call.enqueue(
            Links::new(queue, wait_count, waits, optional_event),
            || Area::new(image, origin, region).written(Kind::Fill, None),
            || with_geometry(sizes(&[("image", image)]), &[("origin", origin), ("region", region)]),
            |event| real(queue, image, colour, origin, region, wait_count, waits, event),
        ).code
    }
}

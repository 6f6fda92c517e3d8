//! Commands that move or fill the pixels of images.

use super::memory::{OBJECTS, place, sizes};
use super::transfers::{moving, with_geometry};
use crate::backends::opencl::arguments::Triple;
use crate::backends::opencl::command::Command;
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
    pub(super) fn new(image: cl_mem, origin: Triple, region: Triple) -> Self {
        let ([x, y, z], region) = (origin.or_zeros(), region.or_zeros());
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
        queue: cl_command_queue, image: cl_mem, blocking: cl_bool, origin: *const usize as Triple, region: *const usize as Triple,
        row_pitch: usize, slice_pitch: usize, pointer: *mut c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || Area::new(image, origin, region).read(Kind::DeviceToHost, None).blocking(blocking),
            || with_geometry(sizes(&[("image", image)]), &[("origin", origin), ("region", region)]),
        ).code
    }

    fn clEnqueueWriteImage(
        queue: cl_command_queue, image: cl_mem, blocking: cl_bool, origin: *const usize as Triple, region: *const usize as Triple,
        row_pitch: usize, slice_pitch: usize, pointer: *const c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || Area::new(image, origin, region).written(Kind::HostToDevice, None).blocking(blocking),
            || with_geometry(sizes(&[("image", image)]), &[("origin", origin), ("region", region)]),
        ).code
    }

    fn clEnqueueCopyImage(
        queue: cl_command_queue, from: cl_mem, to: cl_mem,
        from_origin: *const usize as Triple, to_origin: *const usize as Triple, region: *const usize as Triple,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        let geometry = [("from_origin", from_origin), ("to_origin", to_origin), ("region", region)];
        call.enqueue(
            real,
            || Area::new(from, from_origin, region).read(Kind::DeviceToDevice, Area::new(to, to_origin, region).place),
            || with_geometry(sizes(&[("source", from), ("destination", to)]), &geometry),
        ).code
    }

    fn clEnqueueCopyImageToBuffer(
        queue: cl_command_queue, image: cl_mem, buffer: cl_mem, origin: *const usize as Triple, region: *const usize as Triple, offset: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || Area::new(image, origin, region).read(Kind::DeviceToDevice, place(&call, buffer, offset)),
            || with_geometry(sizes(&[("image", image), ("buffer", buffer)]), &[("origin", origin), ("region", region)]),
        ).code
    }

    fn clEnqueueCopyBufferToImage(
        queue: cl_command_queue, buffer: cl_mem, image: cl_mem, offset: usize, origin: *const usize as Triple, region: *const usize as Triple,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || Area::new(image, origin, region).written(Kind::DeviceToDevice, place(&call, buffer, offset)),
            || with_geometry(sizes(&[("buffer", buffer), ("image", image)]), &[("origin", origin), ("region", region)]),
        ).code
    }

    fn clEnqueueFillImage(
        queue: cl_command_queue, image: cl_mem, colour: *const c_void, origin: *const usize as Triple, region: *const usize as Triple,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || Area::new(image, origin, region).written(Kind::Fill, None),
            || with_geometry(sizes(&[("image", image)]), &[("origin", origin), ("region", region)]),
        ).code
    }
}

//! Memory objects: their allocation and release.

use super::extensions::extension_hooks;
use crate::backends::opencl::arguments::Create;
use crate::backends::opencl::call::{Call, ErrorDetails, Span, write};
use crate::backends::opencl::devices;
use crate::backends::opencl::driver::{asking, query};
use crate::backends::opencl::exit::{self, Stage};
use crate::sys::guard::contain;
use crate::sys::registry::Registry;
use kernelscope_record::{BufferId, Detail, DeviceId, Event, Kind, Place, Record, Segment};
use opencl_sys::*;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};

/// Memory that an object or a pointer owns.
#[derive(Clone, Copy)]
pub(super) struct Allocation {
    pub(super) device: Option<DeviceId>,
    pub(super) detail: Detail,
}

impl Allocation {
    /// Records the allocation or its release, by the kind of `event`.
    pub(super) fn write(&self, event: Event) {
        exit::watch(Stage::Allocated);
        write(Record::plain(&event.with_device(self.device).with_detail(self.detail)));
    }
}

/// An image's shape. Rows and slices count array layers as the image's type does.
#[derive(Clone, Copy)]
pub(super) struct Pixels {
    pub(super) bytes_each: u64,
    pub(super) in_row: u64,
    pub(super) rows: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Object {
    pub(super) id: Option<BufferId>,
    pub(super) bytes: u64,
    pub(super) pixels: Option<Pixels>,
    /// `None` for a view of another object, or of OpenGL's memory.
    allocation: Option<Allocation>,
    /// The address of the parent object, which this view keeps alive.
    parent: Option<usize>,
}

pub(super) static OBJECTS: Registry<Object> = Registry::new();

pub(super) fn new_id() -> Option<BufferId> {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    BufferId::new(NEXT.fetch_add(1, Ordering::Relaxed))
}

#[inline]
pub(super) fn place(call: &Call<'_>, object: cl_mem, offset: usize) -> Option<Place> {
    let buffer = call.thread.buffers.get(&OBJECTS, object, |object| object.id)?;
    Some(Place { buffer, offset: offset as u64 })
}

/// Lists the sizes of the objects in a failed call. The sizes often explain the failure.
pub(super) fn sizes(objects: &[(&str, cl_mem)]) -> ErrorDetails {
    let size = |&(label, object): &(&str, cl_mem)| {
        Some(format!("{label} of {} bytes", OBJECTS.get(object)?.bytes))
    };
    let sizes: Vec<String> = objects.iter().filter_map(size).collect();
    ErrorDetails { subject: (!sizes.is_empty()).then(|| sizes.join(", ")), log: None }
}

/// Where a new object's memory comes from.
#[derive(Clone, Copy)]
enum Backing {
    Own(cl_context, cl_mem_flags),
    /// The object's own memory, in a segment that an extension chose and that the flags do not show.
    Placed(cl_context, cl_mem_flags, Segment),
    View(cl_mem),
    OpenGl,
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum ObjectType {
    Buffer,
    Image,
}

fn create(
    call: &Call<'_>,
    (sort, backing): (ObjectType, Backing),
    real: Create<impl FnOnce(*mut cl_int) -> cl_mem>,
) -> cl_mem {
    // SAFETY: the driver has just created the object.
    let created = |handle, event| unsafe { add(call, handle, sort, backing, event) };
    call.create(Kind::Allocate, real, ErrorDetails::default, created)
}

unsafe fn add(call: &Call<'_>, handle: cl_mem, sort: ObjectType, backing: Backing, event: Event) {
    // SAFETY: the object is the driver's.
    let bytes =
        unsafe { query::<usize>(asking!(call.driver, clGetMemObjectInfo(handle, CL_MEM_SIZE))) };
    // SAFETY: as above, and it is an image when this is called.
    let of_image =
        |what| unsafe { query::<usize>(asking!(call.driver, clGetImageInfo(handle, what))) };
    let count = |what| of_image(what).unwrap_or(0).max(1) as u64;
    let pixels = (sort == ObjectType::Image)
        .then(|| of_image(CL_IMAGE_ELEMENT_SIZE))
        .flatten()
        .map(|each| Pixels {
            bytes_each: each as u64,
            in_row: count(CL_IMAGE_WIDTH),
            rows: count(CL_IMAGE_HEIGHT),
        });
    let (id, bytes) = (new_id(), bytes.unwrap_or(0) as u64);
    let mut object = Object { id, bytes, pixels, allocation: None, parent: None };
    match backing {
        Backing::Own(context, flags) | Backing::Placed(context, flags, _) => {
            let segment = Some(match backing {
                Backing::Placed(.., segment) => segment,
                _ => segment(sort, flags),
            });
            let detail = Detail::Memory { bytes, buffer: id, segment, flags };
            // SAFETY: the driver has accepted the context.
            let device = unsafe { devices::of_context(call.driver, context) };
            object.allocation.insert(Allocation { device, detail }).write(event);
        }
        Backing::View(parent) => object.parent = OBJECTS.retain(parent).then(|| parent.addr()),
        Backing::OpenGl => {}
    }
    if object.allocation.is_none() {
        call.keep_if_long(Span::of(&event));
    }
    OBJECTS.insert_cached(handle, object);
}

fn segment(sort: ObjectType, flags: cl_mem_flags) -> Segment {
    match sort {
        _ if flags & CL_MEM_USE_HOST_PTR != 0 => Segment::Host,
        _ if flags & CL_MEM_ALLOC_HOST_PTR != 0 => Segment::Pinned,
        ObjectType::Image => Segment::Image,
        ObjectType::Buffer if flags & CL_MEM_READ_ONLY != 0 => Segment::Constant,
        ObjectType::Buffer => Segment::Global,
    }
}

/// Drops a reference, and returns the allocation that this frees, if any.
fn release(handle: cl_mem) -> Option<Allocation> {
    let object = OBJECTS.release_cached(handle)?;
    object.allocation.or_else(|| release(null_mut::<c_void>().with_addr(object.parent?)))
}

fn image(
    context: cl_context,
    flags: cl_mem_flags,
    shape: Option<&cl_image_desc>,
) -> (ObjectType, Backing) {
    let parent = shape.map(|shape| shape.buffer).filter(|parent| !parent.is_null());
    (ObjectType::Image, parent.map_or(Backing::Own(context, flags), Backing::View))
}

hooks! { |call, real|
    fn clCreateBuffer(
        context: cl_context, flags: cl_mem_flags, size: usize, host_pointer: *mut c_void, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        create(&call, (ObjectType::Buffer, Backing::Own(context, flags)), real)
    }

    fn clCreateBufferWithProperties(
        context: cl_context, optional_properties: *const cl_mem_properties, flags: cl_mem_flags, size: usize,
        host_pointer: *mut c_void, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        create(&call, (ObjectType::Buffer, Backing::Own(context, flags)), real)
    }

    fn clCreateSubBuffer(
        buffer: cl_mem, flags: cl_mem_flags, sort: cl_buffer_create_type, region: *const c_void, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        let details = || {
            // SAFETY: with this type, OpenCL requires the pointer to be to a `cl_buffer_region`.
            let read = || unsafe { region.cast::<cl_buffer_region>().as_ref() };
            let region = (sort == CL_BUFFER_CREATE_TYPE_REGION).then(read).flatten();
            let region = region.map(|region| format!("origin={}, size={}", region.origin, region.size));
            sizes(&[("buffer", buffer)]).subject.into_iter().chain(region).collect::<Vec<_>>().join(", ").into()
        };
        call.create(Kind::Other, real, details, |view, event| {
            // SAFETY: the driver has just created the sub-buffer.
            unsafe { add(&call, view, ObjectType::Buffer, Backing::View(buffer), event) };
        })
    }

    fn clCreateImage(
        context: cl_context, flags: cl_mem_flags, format: *const cl_image_format, shape: *const cl_image_desc,
        host_pointer: *mut c_void, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        // SAFETY: OpenCL requires `shape` to be null or an image description.
        create(&call, image(context, flags, unsafe { shape.as_ref() }), real)
    }

    fn clCreateImageWithProperties(
        context: cl_context, optional_properties: *const cl_mem_properties, flags: cl_mem_flags,
        format: *const cl_image_format, shape: *const cl_image_desc, host_pointer: *mut c_void, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        // SAFETY: OpenCL requires `shape` to be null or an image description.
        create(&call, image(context, flags, unsafe { shape.as_ref() }), real)
    }

    fn clCreateImage2D(
        context: cl_context, flags: cl_mem_flags, format: *const cl_image_format, width: usize, height: usize,
        row_pitch: usize, host_pointer: *mut c_void, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        create(&call, (ObjectType::Image, Backing::Own(context, flags)), real)
    }

    fn clCreateImage3D(
        context: cl_context, flags: cl_mem_flags, format: *const cl_image_format, width: usize, height: usize, depth: usize,
        row_pitch: usize, slice_pitch: usize, host_pointer: *mut c_void, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        create(&call, (ObjectType::Image, Backing::Own(context, flags)), real)
    }

    fn clCreatePipe(
        context: cl_context, flags: cl_mem_flags, packet_size: cl_uint, packets: cl_uint,
        optional_properties: *const cl_pipe_properties, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        create(&call, (ObjectType::Buffer, Backing::Own(context, flags)), real)
    }

    fn clCreateFromGLBuffer(context: cl_context, flags: cl_mem_flags, buffer: cl_uint, optional_status: *mut cl_int) -> cl_mem as Create => {
        create(&call, (ObjectType::Buffer, Backing::OpenGl), real)
    }

    fn clCreateFromGLTexture(
        context: cl_context, flags: cl_mem_flags, target: cl_uint, level: cl_int, texture: cl_uint, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        create(&call, (ObjectType::Image, Backing::OpenGl), real)
    }

    fn clRetainMemObject(object: cl_mem) -> cl_int => {
        contain(|| OBJECTS.retain(object));
        call.forward(real, ErrorDetails::default)
    }

    fn clReleaseMemObject(object: cl_mem) -> cl_int => {
        let Some(freed) = contain(|| release(object)).flatten() else {
            return call.forward(real, ErrorDetails::default);
        };
        let (code, span) = call.time(Kind::Free, real);
        contain(|| freed.write(call.event(Kind::Free, span)));
        call.check(code, ErrorDetails::default)
    }
}

/// From `cl_nv_create_buffer`, which Khronos's headers lack.
const CL_MEM_LOCATION_HOST_NV: cl_bitfield = 1;

extension_hooks! { |call, real|
    fn clCreateBufferWithPropertiesINTEL(
        context: cl_context, optional_properties: *const cl_mem_properties, flags: cl_mem_flags, size: usize,
        host_pointer: *mut c_void, optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        create(&call, (ObjectType::Buffer, Backing::Own(context, flags)), real)
    }

    fn clCreateBufferNV(
        context: cl_context, flags: cl_mem_flags, nv_flags: cl_bitfield, size: usize, host_pointer: *mut c_void,
        optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        let backing = match nv_flags & CL_MEM_LOCATION_HOST_NV {
            0 => Backing::Own(context, flags),
            _ => Backing::Placed(context, flags, Segment::Pinned),
        };
        create(&call, (ObjectType::Buffer, backing), real)
    }

    fn clImportMemoryARM(
        context: cl_context, flags: cl_mem_flags, optional_properties: *const isize, memory: *mut c_void, size: usize,
        optional_status: *mut cl_int,
    ) -> cl_mem as Create => {
        create(&call, (ObjectType::Buffer, Backing::Placed(context, flags, Segment::Host)), real)
    }
}

//! Maps of buffers, images and shared memory, each paired with its unmap.

use super::images::Area;
use super::memory::{place, sizes};
use super::svm;
use super::transfers::with_geometry;
use crate::backends::opencl::arguments::{Create, Enqueue, Links, Triple};
use crate::backends::opencl::call::{Call, ErrorDetails};
use crate::backends::opencl::command::Command;
use crate::sys::guard::{contain, lock};
use kernelscope_record::{Detail, Kind, Place};
use opencl_sys::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;

/// The details for the unmaps that are still to come, by object and pointer. One pointer can be mapped many times.
pub(super) static MAPS: Mutex<FxHashMap<(usize, usize), Vec<Detail>>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

struct Request {
    /// Null for shared memory.
    object: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
}

/// Records a map around `real`, which gives its code and the mapped pointer.
fn map(
    call: &Call<'_>,
    real: Enqueue<impl FnOnce(*mut cl_event) -> (cl_int, *mut c_void)>,
    Request { object, blocking, flags }: Request,
    extent: impl FnOnce() -> (usize, Option<Place>),
    details: impl FnOnce() -> ErrorDetails,
) -> (cl_int, *mut c_void) {
    let (bytes, place) = contain(extent).map_or((0, None), |(bytes, place)| (bytes as u64, place));
    let describe =
        || Command::new(Kind::Map, Detail::Map { bytes, place, flags }).blocking(blocking);
    let pointer = Cell::new(null_mut());
    let real = real.map(|(code, mapped)| {
        pointer.set(mapped);
        code
    });
    let enqueued = call.enqueue(real, describe, details);
    if enqueued.code == CL_SUCCESS {
        let unmap = Detail::Unmap { bytes, place, map: enqueued.id };
        contain(|| {
            lock(&MAPS).entry((object.addr(), pointer.get().addr())).or_default().push(unmap)
        });
    }
    (enqueued.code, pointer.get())
}

pub(super) fn map_shared(
    call: &Call<'_>,
    real: Enqueue<impl FnOnce(*mut cl_event) -> cl_int>,
    (blocking, flags): (cl_bool, cl_map_flags),
    (pointer, size): (*mut c_void, usize),
) -> cl_int {
    let request = Request { object: null_mut(), blocking, flags };
    let extent = || (size, svm::place(pointer));
    map(call, real.map(|code| (code, pointer)), request, extent, ErrorDetails::default).0
}

pub(super) fn unmap(
    call: &Call<'_>,
    real: Enqueue<impl FnOnce(*mut cl_event) -> cl_int>,
    key: (usize, usize),
) -> cl_int {
    let take = || {
        let mut maps = lock(&MAPS);
        let detail = maps.get_mut(&key)?.pop();
        if maps.get(&key).is_some_and(Vec::is_empty) {
            maps.remove(&key);
        }
        detail
    };
    let detail = contain(take).flatten();
    let describe = || Command::new(Kind::Unmap, detail.unwrap_or(Detail::None));
    let details = || ErrorDetails {
        subject: detail.is_none().then(|| "the pointer is not mapped".into()),
        log: None,
    };
    let code = call.enqueue(real, describe, details).code;
    if let Some(detail) = detail.filter(|_| code != CL_SUCCESS) {
        contain(|| lock(&MAPS).entry(key).or_default().push(detail));
    }
    code
}

hooks! { |call, real|
    fn clEnqueueMapBuffer(
        queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool, flags: cl_map_flags, offset: usize, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event, optional_status: *mut cl_int,
    ) -> *mut c_void as Raw => {
        let links = Links::new(queue, wait_count, waits, optional_event);
        // SAFETY: the arguments are the program's, except for the pointers that `Enqueue` and `Create` pass.
        let real = unsafe {
            Enqueue::new(links, |event| Create::new(optional_status, |status| {
                real(queue, buffer, blocking, flags, offset, size, wait_count, waits, event, status)
            }).run())
        };
        let request = Request { object: buffer, blocking, flags };
        map(&call, real, request, || (size, place(&call, buffer, offset)), || sizes(&[("buffer", buffer)])).1
    }

    fn clEnqueueMapImage(
        queue: cl_command_queue, image: cl_mem, blocking: cl_bool, flags: cl_map_flags,
        origin: *const usize, region: *const usize, row_pitch: *mut usize, slice_pitch: *mut usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event, optional_status: *mut cl_int,
    ) -> *mut c_void as Raw => {
        let links = Links::new(queue, wait_count, waits, optional_event);
        // SAFETY: the arguments are the program's, except for the pointers that `Enqueue` and `Create` pass.
        let real = unsafe {
            Enqueue::new(links, |event| Create::new(optional_status, |status| {
                real(queue, image, blocking, flags, origin, region, row_pitch, slice_pitch, wait_count, waits, event, status)
            }).run())
        };
        // SAFETY: OpenCL requires an origin or a region to have three numbers.
        let (origin, region) = unsafe { (Triple::new(origin), Triple::new(region)) };
        let extent = || {
            let area = Area::new(image, origin, region);
            (area.bytes, area.place)
        };
        let details = || with_geometry(sizes(&[("image", image)]), &[("origin", origin), ("region", region)]);
        map(&call, real, Request { object: image, blocking, flags }, extent, details).1
    }

    fn clEnqueueUnmapMemObject(
        queue: cl_command_queue, object: cl_mem, pointer: *mut c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        unmap(&call, real, (object.addr(), pointer.addr()))
    }
}

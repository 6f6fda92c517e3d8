//! Maps of buffers, images and shared memory, each paired with its unmap.

use super::images::Area;
use super::memory::{place, sizes};
use super::svm;
use super::transfers::with_geometry;
use crate::backends::opencl::call::{Call, Fault};
use crate::backends::opencl::command::{Command, Links};
use crate::sys::guard::{contain, lock};
use kernelscope_record::{Detail, Kind, Place};
use opencl_sys::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;

/// The detail of the unmaps to come, by object and pointer. One pointer can be mapped many times.
pub(super) static MAPS: Mutex<FxHashMap<(usize, usize), Vec<Detail>>> =
    Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

struct Request {
    /// Null for shared memory.
    object: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
}

/// Records a map around `real`, which gives its code and the mapped pointer.
unsafe fn map(
    call: &Call<'_>,
    links: Links,
    Request { object, blocking, flags }: Request,
    extent: impl FnOnce() -> (usize, Option<Place>),
    fault: impl FnOnce() -> Fault,
    real: impl FnOnce(*mut cl_event) -> (cl_int, *mut c_void),
) -> (cl_int, *mut c_void) {
    let (bytes, place) = contain(extent).map_or((0, None), |(bytes, place)| (bytes as u64, place));
    let describe =
        || Command::new(Kind::Map, Detail::Map { bytes, place, flags }).blocking(blocking);
    let pointer = Cell::new(null_mut());
    let real = |event| {
        let (code, mapped) = real(event);
        pointer.set(mapped);
        code
    };
    // SAFETY: the links are the program's.
    let enqueued = unsafe { call.enqueue(links, describe, fault, real) };
    if enqueued.code == CL_SUCCESS {
        let unmap = Detail::Unmap { bytes, place, map: enqueued.id };
        contain(|| {
            lock(&MAPS).entry((object.addr(), pointer.get().addr())).or_default().push(unmap)
        });
    }
    (enqueued.code, pointer.get())
}

pub(super) unsafe fn map_shared(
    call: &Call<'_>,
    links: Links,
    (blocking, flags): (cl_bool, cl_map_flags),
    (pointer, size): (*mut c_void, usize),
    real: impl FnOnce(*mut cl_event) -> cl_int,
) -> cl_int {
    let request = Request { object: null_mut(), blocking, flags };
    let extent = || (size, svm::place(pointer));
    // SAFETY: the links are the program's.
    unsafe { map(call, links, request, extent, Fault::default, |event| (real(event), pointer)) }.0
}

/// Runs a call that gives a pointer, and reports through a status that the program may not want.
unsafe fn with_status(
    status: *mut cl_int,
    real: impl FnOnce(*mut cl_int) -> *mut c_void,
) -> (cl_int, *mut c_void) {
    let mut own = CL_SUCCESS;
    let status = if status.is_null() { &raw mut own } else { status };
    let pointer = real(status);
    // SAFETY: a driver that maps nothing says why.
    (if pointer.is_null() { unsafe { *status } } else { CL_SUCCESS }, pointer)
}

pub(super) unsafe fn unmap(
    call: &Call<'_>,
    links: Links,
    key: (usize, usize),
    real: impl FnOnce(*mut cl_event) -> cl_int,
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
    let fault = || Fault {
        subject: detail.is_none().then(|| "the pointer is not mapped".into()),
        log: None,
    };
    // SAFETY: the links are the program's.
    let code = unsafe { call.enqueue(links, describe, fault, real) }.code;
    if let Some(detail) = detail.filter(|_| code != CL_SUCCESS) {
        contain(|| lock(&MAPS).entry(key).or_default().push(detail));
    }
    code
}

hooks! { |call, real|
    fn clEnqueueMapBuffer(
        queue: cl_command_queue, buffer: cl_mem, blocking: cl_bool, flags: cl_map_flags, offset: usize, size: usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event, optional_status: *mut cl_int,
    ) -> *mut c_void => {
        map(
            &call,
            Links::new(queue, wait_count, waits, optional_event),
            Request { object: buffer, blocking, flags },
            || (size, place(&call, buffer, offset)),
            || sizes(&[("buffer", buffer)]),
            |event| with_status(optional_status, |status| real(queue, buffer, blocking, flags, offset, size, wait_count, waits, event, status)),
        ).1
    }

    fn clEnqueueMapImage(
        queue: cl_command_queue, image: cl_mem, blocking: cl_bool, flags: cl_map_flags,
        origin: *const usize, region: *const usize, row_pitch: *mut usize, slice_pitch: *mut usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event, optional_status: *mut cl_int,
    ) -> *mut c_void => {
        map(
            &call,
            Links::new(queue, wait_count, waits, optional_event),
            Request { object: image, blocking, flags },
            || {
                let area = Area::new(image, origin, region);
                (area.bytes, area.place)
            },
            || with_geometry(sizes(&[("image", image)]), &[("origin", origin), ("region", region)]),
            |event| with_status(optional_status, |status| {
                real(queue, image, blocking, flags, origin, region, row_pitch, slice_pitch, wait_count, waits, event, status)
            }),
        ).1
    }

    fn clEnqueueUnmapMemObject(
        queue: cl_command_queue, object: cl_mem, pointer: *mut c_void,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int => {
        let links = Links::new(queue, wait_count, waits, optional_event);
        unmap(&call, links, (object.addr(), pointer.addr()), |event| real(queue, object, pointer, wait_count, waits, event))
    }
}

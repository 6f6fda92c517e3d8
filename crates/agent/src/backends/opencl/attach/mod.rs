//! The two doors through which a loader lets the agent in, to find the platforms.
//!
//! A loader with layers loads the agent from its list of layers, and keeps it for one entry. One
//! without loads it as a driver from `OCL_ICD_FILENAMES`, which the agent then declines to be.

mod layer;
mod lists;
mod patch;
mod vendors;

pub(super) use patch::{Hook, hook_for};

use crate::backend;
use crate::sys::guard::{contain, quietly};
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::cl_layer::{CL_LAYER_API_VERSION, CL_LAYER_API_VERSION_100};
use opencl_sys::*;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

type ListPlatforms = unsafe extern "C" fn(cl_uint, *mut cl_platform_id, *mut cl_uint) -> cl_int;

/// Every platform that `list` gives.
unsafe fn platforms(list: ListPlatforms) -> Vec<cl_platform_id> {
    let mut count = 0;
    // SAFETY: this is the first half of the usual two-step query.
    if unsafe { list(0, null_mut(), &mut count) } != CL_SUCCESS || count == 0 {
        return Vec::new();
    }
    let mut platforms = vec![null_mut(); count as usize];
    // SAFETY: there is room for `count` platforms.
    let listed = unsafe { list(count, platforms.as_mut_ptr(), null_mut()) } == CL_SUCCESS;
    platforms.retain(|platform| listed && !platform.is_null());
    platforms
}

unsafe fn hook_platforms(list: ListPlatforms) {
    // SAFETY: each platform has just come from its driver.
    unsafe { platforms(list).into_iter().for_each(|platform| patch::hook(platform)) }
}

/// Comes in through the list in one of `variables`. `attach` gets their entries, if there is a launcher.
fn enter<T>(variables: &[&CStr], attach: impl FnOnce(Vec<Vec<u8>>) -> T) -> Option<T> {
    contain(|| {
        quietly(|| {
            let entries = variables.iter().copied().flat_map(lists::mend).collect();
            backend::attach::<super::OpenCl>().then(|| attach(entries))
        })
    })?
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetLayerInfo(
    what: cl_uint,
    room: usize,
    to: *mut c_void,
    size: *mut usize,
) -> cl_int {
    match what {
        // SAFETY: the loader's pointers are valid as for any query.
        CL_LAYER_API_VERSION => unsafe {
            super::call::reply(&[CL_LAYER_API_VERSION_100], room, to, size)
        },
        _ => CL_INVALID_VALUE,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    entries: cl_uint,
    below: *const cl_icd_dispatch,
    entries_out: *mut cl_uint,
    table_out: *mut *const cl_icd_dispatch,
) -> cl_int {
    // The second is ocl-icd 2.2.14's name for the first.
    let variables = [c"OPENCL_LAYERS", c"OCL_ICD_LAYERS"];
    // SAFETY: loaders load layers after drivers. They pass a table of `entries` that starts with
    // `clGetPlatformIDs`, and two places for the answer.
    let stay = |_| unsafe {
        let list = (*below).clGetPlatformIDs?;
        hook_platforms(list);
        let lookup =
            (entries >= layer::ENTRIES).then(|| (*below).clGetExtensionFunctionAddress)??;
        table_out.write(layer::above(list, lookup)?);
        entries_out.write(layer::ENTRIES);
        Some(CL_SUCCESS)
    };
    enter(&variables, stay).flatten().unwrap_or(CL_INVALID_OPERATION)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayerWithProperties(
    entries: cl_uint,
    below: *const cl_icd_dispatch,
    entries_out: *mut cl_uint,
    table_out: *mut *const cl_icd_dispatch,
    _properties: *const c_void,
) -> cl_int {
    // SAFETY: the arguments mean the same.
    unsafe { clInitLayer(entries, below, entries_out, table_out) }
}

thread_local! {
    static ASKED_BY_OCL_ICD: Cell<bool> = const { Cell::new(false) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    // SAFETY: the loader passes a C string.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"clIcdGetPlatformIDsKHR" => {
            ASKED_BY_OCL_ICD.set(false);
            return offer_no_platform as *mut c_void;
        }
        // Only ocl-icd asks this. It looks for drivers in other places than `vendors` does, and
        // every version of it that reads `OCL_ICD_FILENAMES` has layers.
        b"clGetPlatformInfo" => ASKED_BY_OCL_ICD.set(true),
        _ => {}
    }
    null_mut()
}

unsafe extern "C" fn offer_no_platform(
    _: cl_uint,
    _: *mut cl_platform_id,
    count: *mut cl_uint,
) -> cl_int {
    if !ASKED_BY_OCL_ICD.get() {
        enter(&[c"OCL_ICD_FILENAMES"], |listed| {
            // SAFETY: each function is a driver's own `clIcdGetPlatformIDsKHR`.
            vendors::load(listed).for_each(|list| unsafe { hook_platforms(list) })
        });
    }
    // SAFETY: the loader's pointer is null or valid.
    unsafe { count.as_mut() }.into_iter().for_each(|count| *count = 0);
    CL_PLATFORM_NOT_FOUND_KHR
}

//! Stays in a loader as a layer for one entry, `clGetExtensionFunctionAddress`.
//!
//! That call has no handle. A loader picks a platform by the end of the name and calls the symbol
//! that its driver exports, so no hook in a dispatch table sees it.

use super::{ListPlatforms, platforms};
use crate::backends::opencl::call::c_text;
use crate::backends::opencl::driver::{Driver, asking, query_text};
use crate::backends::opencl::hooks::{copies, stand_in};
use crate::sys::guard::contain;
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::{CL_PLATFORM_ICD_SUFFIX_KHR, cl_uint};
use std::ffi::{c_char, c_void};
use std::sync::OnceLock;

type Lookup = unsafe extern "C" fn(*const c_char) -> *mut c_void;

/// The length of the layer's table, which ends with its one entry.
pub(super) const ENTRIES: cl_uint = LOOKUP_ENTRY as cl_uint + 1;
const LOOKUP_ENTRY: usize =
    std::mem::offset_of!(cl_icd_dispatch, clGetExtensionFunctionAddress) / size_of::<usize>();

/// The agent's place in one loader. A process can hold several.
struct Layer {
    list_below: ListPlatforms,
    lookup_below: Lookup,
    /// The loader fills each zero from the table below.
    table: [usize; ENTRIES as usize],
}

static LAYERS: [OnceLock<Layer>; 16] = [const { OnceLock::new() }; 16];

/// The table to put above these two functions, unless there are too many loaders.
pub(super) fn above(
    list_below: ListPlatforms,
    lookup_below: Lookup,
) -> Option<*const cl_icd_dispatch> {
    let addresses = |list: ListPlatforms, lookup: Lookup| (list as usize, lookup as usize);
    LAYERS.iter().zip(copies!(look_up, 0)).find_map(|(layer, function)| {
        let layer = layer.get_or_init(|| {
            let mut table = [0; ENTRIES as usize];
            table[LOOKUP_ENTRY] = function as usize;
            Layer { list_below, lookup_below, table }
        });
        (addresses(layer.list_below, layer.lookup_below) == addresses(list_below, lookup_below))
            .then_some(layer.table.as_ptr().cast())
    })
}

unsafe extern "C" fn look_up<const INDEX: usize>(name: *const c_char) -> *mut c_void {
    let layer = LAYERS[INDEX].wait();
    // SAFETY: the name is the program's own, and the loader that calls this is still loaded.
    unsafe {
        let function = (layer.lookup_below)(name);
        if function.is_null() {
            return function;
        }
        let replace = || {
            let name = c_text(name)?;
            stand_in(owner(layer.list_below, &name)?, &name, function)
        };
        contain(replace).flatten().unwrap_or(function)
    }
}

/// The driver that a loader asks for `name`. The loader's own functions have none: they call
/// through the dispatch table, and are recorded there.
unsafe fn owner(list: ListPlatforms, name: &str) -> Option<&'static Driver> {
    // SAFETY: `list` gives live platforms, and each begins with the address of its table.
    unsafe {
        platforms(list).into_iter().find_map(|platform| {
            let driver = Driver::with_table(*platform.cast::<usize>())?;
            let suffix = query_text(asking!(
                driver,
                clGetPlatformInfo(platform, CL_PLATFORM_ICD_SUFFIX_KHR)
            ))?;
            (!suffix.is_empty() && name.ends_with(&suffix)).then_some(driver)
        })
    }
}

//! Loads the drivers that a loader of the Khronos family, such as the CUDA toolkit's, is about to.

use super::ListPlatforms;
use super::lists::is_agent;
use std::env::var_os;
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;

/// Each driver's function that lists its platforms, in the loader's order: `libraries`, and
/// then those that the vendors' folder names.
pub(super) fn load(mut libraries: Vec<Vec<u8>>) -> impl Iterator<Item = ListPlatforms> {
    let folder = var_os("OCL_ICD_VENDORS").unwrap_or_else(|| "/etc/OpenCL/vendors".into());
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_bytes().ends_with(b".icd")
            && let Ok(text) = std::fs::read(entry.path())
        {
            libraries.push(text.strip_suffix(b"\n").unwrap_or(&text).to_vec());
        }
    }
    let libraries = libraries.into_iter().filter(|it| !it.is_empty() && !is_agent(it));
    libraries.filter_map(|library| open(&CString::new(library).ok()?))
}

fn open(library: &CStr) -> Option<ListPlatforms> {
    type Lookup = unsafe extern "C" fn(*const c_char) -> Option<ListPlatforms>;
    // SAFETY: the loader is about to do the same. The symbol has this type in every driver.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        if handle.is_null() {
            return None;
        }
        let lookup = libc::dlsym(handle, c"clGetExtensionFunctionAddress".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Lookup>>(lookup)?(
            c"clIcdGetPlatformIDsKHR".as_ptr(),
        )
    }
}

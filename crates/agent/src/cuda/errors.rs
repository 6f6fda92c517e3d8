//! The names of CUDA's error codes.

use super::api::Library;
use super::calls::Domain;
use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

type Namer = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;

/// The runtime's codes are the driver's, but for these. A program can have it linked in, with no
/// function to ask.
const OF_THE_RUNTIME: [(i32, &str); 8] = [
    (2, "cudaErrorMemoryAllocation"),
    (9, "cudaErrorInvalidConfiguration"),
    (12, "cudaErrorInvalidPitchValue"),
    (13, "cudaErrorInvalidSymbol"),
    (21, "cudaErrorInvalidMemcpyDirection"),
    (35, "cudaErrorInsufficientDriver"),
    (98, "cudaErrorInvalidDeviceFunction"),
    (209, "cudaErrorNoKernelImageForDevice"),
];

static NAMER: OnceLock<Option<Namer>> = OnceLock::new();

/// Finds the driver's function now, since `dlsym` can wait for a lock that a thread in CUDA holds.
pub(super) fn prepare() {
    // SAFETY: the type is that of cuda.h.
    NAMER.get_or_init(|| unsafe { Library::driver()?.function(c"cuGetErrorName") });
}

pub(super) fn name(domain: Domain, code: i32) -> String {
    let own = OF_THE_RUNTIME.iter().find(|it| it.0 == code && domain == Domain::Runtime);
    let drivers = || {
        let mut name = std::ptr::null();
        // SAFETY: on success the driver gives a string constant.
        unsafe { ((*NAMER.get()?)?(code, &mut name) == 0).then(|| CStr::from_ptr(name)) }?
            .to_str()
            .ok()
    };
    own.map(|it| it.1).or_else(drivers).map_or_else(|| format!("CUDA error {code}"), String::from)
}

//! Starts recording when the program itself first uses CUDA.
//!
//! NVIDIA's OpenCL driver has the agent let in too. CUPTI sees none of its work, so an OpenCL program
//! would pay for CUPTI, or be told to install it, for nothing.

use super::api::Library;
use super::objects::{self, Function, Object};
use crate::guard::{contain, quietly};
use crate::recorder;
use std::ffi::{CStr, c_int};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// A user of the driver calls one of these first.
const FIRST_CALLS: [(&CStr, Function); 3] = [
    (c"cuInit", before_first_call::<0>),
    (c"cuGetProcAddress", before_first_call::<1>),
    (c"cuGetProcAddress_v2", before_first_call::<2>),
];

static ORIGINALS: [AtomicUsize; FIRST_CALLS.len()] =
    [const { AtomicUsize::new(0) }; FIRST_CALLS.len()];

/// The entry that the driver seeks in the library that `CUDA_INJECTION64_PATH` names.
#[unsafe(export_name = "InitializeInjection")]
extern "C" fn enter() -> c_int {
    static ENTERED: AtomicBool = AtomicBool::new(false);
    contain(|| {
        quietly(|| {
            if ENTERED.load(Ordering::Relaxed) {
                return;
            }
            if objects::caller(is_opencl).is_some() && !has_own_driver() {
                return await_first_call();
            }
            if !ENTERED.swap(true, Ordering::Relaxed)
                && let Some(Err(why)) = recorder::attach().then(super::start)
            {
                recorder::report(&format!("its CUDA work is missing, because {why}."));
            }
        });
    });
    1
}

fn is_opencl(object: &Object<'_>) -> bool {
    object.file_name().starts_with(b"libnvidia-opencl.so")
}

/// Whether CUDA's driver was loaded before OpenCL's. The program may then have its functions already.
fn has_own_driver() -> bool {
    let mut first = None;
    objects::for_each(|object| {
        let is_cuda = object.file_name().starts_with(b"libcuda.so");
        first = first.or((is_cuda || is_opencl(object)).then_some(is_cuda));
    });
    first == Some(true)
}

/// The driver lets the agent in only once, so its next user has to.
fn await_first_call() {
    static HOOKED: Once = Once::new();
    let Some(driver) = Library::driver() else { return };
    HOOKED.call_once(|| {
        let calls = FIRST_CALLS.iter().zip(&ORIGINALS);
        let words = calls.filter_map(|(&call, original)| driver.redirection(call, original));
        // SAFETY: a hook does what its function does.
        words.for_each(|word| drop(unsafe { objects::store(word) }));
    });
}

unsafe extern "C" fn before_first_call<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_int {
    enter();
    // SAFETY: this stands in for that function.
    unsafe { objects::forward(&ORIGINALS[INDEX], [a, b, c, d, e]) }
}

//! Programs, each identified by a hash of its source or binary.

use crate::backends::opencl::arguments::Create;
use crate::backends::opencl::call::{Call, ErrorDetails, slice};
use crate::backends::opencl::devices;
use crate::sys::guard::contain;
use crate::sys::registry::Registry;
use kernelscope_record::DeviceId;
use opencl_sys::*;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;
use xxhash_rust::xxh64::Xxh64;

#[derive(Clone, Default)]
pub(super) struct Program {
    pub(super) hash: Option<u64>,
    /// The options of the program's latest build.
    pub(super) options: Option<Arc<str>>,
    pub(super) device: Option<DeviceId>,
}

pub(super) static PROGRAMS: Registry<Program> = Registry::new();

hooks! { |call, real|
    fn clCreateProgramWithSource(
        context: cl_context, count: cl_uint, strings: *mut *const c_char, optional_lengths: *const usize,
        optional_status: *mut cl_int,
    ) -> cl_program as Create => {
        create(&call, context, real, |hash| {
            // SAFETY: the driver has accepted `count` strings, and as many lengths if there are any.
            let (strings, lengths) = unsafe { (slice(strings, count), slice(optional_lengths, count)) };
            for (index, &string) in strings.iter().enumerate() {
                hash.update(match lengths.get(index) {
                    // SAFETY: a string without a length is a C string.
                    None | Some(0) => unsafe { CStr::from_ptr(string) }.to_bytes(),
                    // SAFETY: the driver has just read this many bytes.
                    Some(&length) => unsafe { std::slice::from_raw_parts(string.cast(), length) },
                });
            }
        })
    }

    fn clCreateProgramWithBinary(
        context: cl_context, count: cl_uint, devices: *const cl_device_id, lengths: *const usize,
        binaries: *mut *const u8, optional_statuses: *mut cl_int, optional_status: *mut cl_int,
    ) -> cl_program as Create => {
        create(&call, context, real, |hash| {
            // SAFETY: the driver has accepted `count` binaries and as many lengths.
            let (binaries, lengths) = unsafe { (slice(binaries, count), slice(lengths, count)) };
            for (&binary, &length) in binaries.iter().zip(lengths) {
                if !binary.is_null() {
                    // SAFETY: the driver has just read this many bytes.
                    hash.update(unsafe { std::slice::from_raw_parts(binary, length) });
                }
            }
        })
    }

    fn clCreateProgramWithIL(context: cl_context, il: *const c_void, length: usize, optional_status: *mut cl_int) -> cl_program as Create => {
        // SAFETY: the driver has accepted this many bytes.
        create(&call, context, real, |hash| hash.update(unsafe { std::slice::from_raw_parts(il.cast(), length) }))
    }

    fn clCreateProgramWithBuiltInKernels(
        context: cl_context, count: cl_uint, devices: *const cl_device_id, names: *const c_char,
        optional_status: *mut cl_int,
    ) -> cl_program as Create => {
        // SAFETY: the driver has accepted the names as a C string.
        create(&call, context, real, |hash| hash.update(unsafe { CStr::from_ptr(names) }.to_bytes()))
    }

    /// A constant changes the code as much as the source does.
    fn clSetProgramSpecializationConstant(program: cl_program, id: cl_uint, size: usize, value: *const c_void) -> cl_int => {
        let code = call.forward(real, ErrorDetails::default);
        if code == CL_SUCCESS {
            // SAFETY: the driver has just read this many bytes.
            let value = unsafe { std::slice::from_raw_parts(value.cast::<u8>(), size) };
            let mix = |hash: u64| xxhash_rust::xxh64::xxh64(value, hash ^ u64::from(id));
            contain(|| PROGRAMS.with(program, |program| program.hash = program.hash.map(mix)));
        }
        code
    }

    fn clRetainProgram(program: cl_program) -> cl_int => {
        contain(|| PROGRAMS.retain(program));
        call.forward(real, ErrorDetails::default)
    }

    fn clReleaseProgram(program: cl_program) -> cl_int => {
        contain(|| PROGRAMS.release(program));
        call.forward(real, ErrorDetails::default)
    }
}

/// `content` runs only once the driver has accepted the arguments that it reads.
fn create(
    call: &Call<'_>,
    context: cl_context,
    real: Create<impl FnOnce(*mut cl_int) -> cl_program>,
    content: impl FnOnce(&mut Xxh64),
) -> cl_program {
    call.forward_create(real, ErrorDetails::default, |program| {
        let mut hash = Xxh64::new(0);
        content(&mut hash);
        // SAFETY: the driver has accepted the context.
        let device = unsafe { devices::of_context(call.driver, context) };
        PROGRAMS.insert(program, Program { hash: Some(hash.digest()), options: None, device });
    })
}

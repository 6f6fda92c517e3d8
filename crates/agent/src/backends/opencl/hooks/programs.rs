//! Programs, each known by a hash of what it was made from.

use crate::backends::opencl::call::{Call, Fault, slice};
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
    /// Those of its latest build.
    pub(super) options: Option<Arc<str>>,
    pub(super) device: Option<DeviceId>,
}

pub(super) static PROGRAMS: Registry<Program> = Registry::new();

hooks! { |call, real|
    fn clCreateProgramWithSource(
        context: cl_context, count: cl_uint, strings: *mut *const c_char, optional_lengths: *const usize,
        optional_status: *mut cl_int,
    ) -> cl_program => {
        let real = |status| real(context, count, strings, optional_lengths, status);
        create(&call, context, optional_status, real, |hash| {
            for (index, &string) in slice(strings, count).iter().enumerate() {
                hash.update(match slice(optional_lengths, count).get(index) {
                    None | Some(0) => CStr::from_ptr(string).to_bytes(),
                    Some(&length) => std::slice::from_raw_parts(string.cast(), length),
                });
            }
        })
    }

    fn clCreateProgramWithBinary(
        context: cl_context, count: cl_uint, devices: *const cl_device_id, lengths: *const usize,
        binaries: *mut *const u8, optional_statuses: *mut cl_int, optional_status: *mut cl_int,
    ) -> cl_program => {
        let real = |status| real(context, count, devices, lengths, binaries, optional_statuses, status);
        create(&call, context, optional_status, real, |hash| {
            for (&binary, &length) in slice(binaries, count).iter().zip(slice(lengths, count)) {
                if !binary.is_null() {
                    hash.update(std::slice::from_raw_parts(binary, length));
                }
            }
        })
    }

    fn clCreateProgramWithIL(context: cl_context, il: *const c_void, length: usize, optional_status: *mut cl_int) -> cl_program => {
        let real = |status| real(context, il, length, status);
        create(&call, context, optional_status, real, |hash| hash.update(std::slice::from_raw_parts(il.cast(), length)))
    }

    fn clCreateProgramWithBuiltInKernels(
        context: cl_context, count: cl_uint, devices: *const cl_device_id, names: *const c_char,
        optional_status: *mut cl_int,
    ) -> cl_program => {
        let real = |status| real(context, count, devices, names, status);
        create(&call, context, optional_status, real, |hash| hash.update(CStr::from_ptr(names).to_bytes()))
    }

    /// A constant changes the code as much as the source does.
    fn clSetProgramSpecializationConstant(program: cl_program, id: cl_uint, size: usize, value: *const c_void) -> cl_int => {
        let code = call.forward(|| real(program, id, size, value), Fault::default);
        if code == CL_SUCCESS {
            let value = std::slice::from_raw_parts(value.cast::<u8>(), size);
            let mix = |hash: u64| xxhash_rust::xxh64::xxh64(value, hash ^ u64::from(id));
            contain(|| PROGRAMS.with(program, |program| program.hash = program.hash.map(mix)));
        }
        code
    }

    fn clRetainProgram(program: cl_program) -> cl_int => {
        contain(|| PROGRAMS.retain(program));
        call.forward(|| real(program), Fault::default)
    }

    fn clReleaseProgram(program: cl_program) -> cl_int => {
        contain(|| PROGRAMS.release(program));
        call.forward(|| real(program), Fault::default)
    }
}

/// `content` runs only once the driver has accepted the arguments that it reads.
unsafe fn create(
    call: &Call<'_>,
    context: cl_context,
    status: *mut cl_int,
    real: impl FnOnce(*mut cl_int) -> cl_program,
    content: impl FnOnce(&mut Xxh64),
) -> cl_program {
    // SAFETY: `context` and `status` are the program's.
    unsafe {
        call.forward_create(status, real, Fault::default, |program| {
            let mut hash = Xxh64::new(0);
            content(&mut hash);
            let device = devices::of_context(call.driver, context);
            PROGRAMS.insert(program, Program { hash: Some(hash.digest()), options: None, device });
        })
    }
}

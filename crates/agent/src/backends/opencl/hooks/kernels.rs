//! Kernels and their launches.

use super::programs::PROGRAMS;
use crate::backends::opencl::call::{Call, ErrorDetails, c_text, slice};
use crate::backends::opencl::command::Command;
use crate::backends::opencl::driver::{asking, query_text};
use crate::recorder;
use crate::sys::guard::contain;
use crate::sys::registry::Registry;
use kernelscope_record::attributes::{key, put, put_some};
use kernelscope_record::{Detail, Kind, NameId, WorkSize};
use opencl_sys::*;
use std::ffi::{c_char, c_void};

#[derive(Clone)]
pub(super) struct Kernel {
    /// The interned name, program and options.
    name: Option<NameId>,
    text: String,
}

pub(super) static KERNELS: Registry<Kernel> = Registry::new();

fn add(handle: cl_kernel, program: cl_program, text: String) {
    let program = PROGRAMS.get(program).unwrap_or_default();
    let text = crate::sys::demangle::demangled(text.as_bytes()).unwrap_or(text);
    let mut attributes = Vec::new();
    put(&mut attributes, key::NAME, text.as_str());
    put_some(&mut attributes, key::PROGRAM_HASH, program.hash);
    put_some(&mut attributes, key::OPTIONS, program.options.as_deref());
    KERNELS
        .insert_cached(handle, Kernel { name: recorder::intern_kernel(&text, attributes), text });
}

#[inline(always)]
fn launch(call: &Call<'_>, kernel: cl_kernel, size: impl FnOnce() -> WorkSize) -> Command {
    let name = call.thread.kernels.get(&KERNELS, kernel, |kernel| kernel.name);
    // A size that was made before the look-up would be stored in words and loaded in pairs, which stalls.
    Command { name, ..Command::new(Kind::Kernel, Detail::Launch(size())) }
}

pub(super) fn named(kernel: cl_kernel) -> String {
    format!("kernel={}", KERNELS.get(kernel).map_or("(unknown)".into(), |kernel| kernel.text))
}

fn sizes(label: &str, sizes: &[usize]) -> String {
    let sizes: Vec<String> = sizes.iter().map(usize::to_string).collect();
    if sizes.is_empty() { String::new() } else { format!(", {label}={}", sizes.join("x")) }
}

hooks! { |call, real|
    fn clCreateKernel(program: cl_program, name: *const c_char, optional_status: *mut cl_int) -> cl_kernel as Create => {
        // SAFETY: OpenCL requires the name to be a C string.
        let name = || unsafe { c_text(name) };
        let details = || ErrorDetails { subject: name().map(|name| format!("name=\"{name}\"")), log: None };
        call.forward_create(real, details, |kernel| {
            add(kernel, program, name().unwrap_or_default());
        })
    }

    fn clCreateKernelsInProgram(
        program: cl_program, room: cl_uint, optional_kernels: *mut cl_kernel, optional_count: *mut cl_uint,
    ) -> cl_int as Raw => {
        let mut own = 0;
        let count = if optional_count.is_null() && !optional_kernels.is_null() { &raw mut own } else { optional_count };
        // SAFETY: the arguments are the program's, except that `count` may point to `own`.
        let code = call.forward(|| unsafe { real(program, room, optional_kernels, count) }, ErrorDetails::default);
        if code == CL_SUCCESS && !optional_kernels.is_null() {
            // SAFETY: the driver has just written the count and that many kernels.
            let kernels = unsafe { slice(optional_kernels, room.min(*count)) };
            contain(|| for &kernel in kernels {
                // SAFETY: the driver has just created the kernel.
                let name = unsafe { query_text(asking!(call.driver, clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME))) };
                add(kernel, program, name.unwrap_or_default());
            });
        }
        code
    }

    fn clCloneKernel(kernel: cl_kernel, optional_status: *mut cl_int) -> cl_kernel as Create => {
        call.forward_create(real, || named(kernel).into(), |clone| {
            KERNELS.get(kernel).into_iter().for_each(|kernel| KERNELS.insert_cached(clone, kernel));
        })
    }

    fn clRetainKernel(kernel: cl_kernel) -> cl_int => {
        contain(|| KERNELS.retain(kernel));
        call.forward(real, ErrorDetails::default)
    }

    fn clReleaseKernel(kernel: cl_kernel) -> cl_int => {
        contain(|| KERNELS.release_cached(kernel));
        call.forward(real, ErrorDetails::default)
    }

    fn clSetKernelArg(kernel: cl_kernel, index: cl_uint, size: usize, value: *const c_void) -> cl_int => {
        call.forward(real, || named(kernel).into())
    }

    fn clSetKernelArgSVMPointer(kernel: cl_kernel, index: cl_uint, value: *const c_void) -> cl_int => {
        call.forward(real, || named(kernel).into())
    }

    fn clSetKernelExecInfo(kernel: cl_kernel, what: cl_kernel_exec_info, size: usize, value: *const c_void) -> cl_int => {
        call.forward(real, || named(kernel).into())
    }

    fn clEnqueueNDRangeKernel(
        queue: cl_command_queue, kernel: cl_kernel, dimensions: cl_uint,
        optional_offset: *const usize, global: *const usize, optional_local: *const usize,
        wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        // With too many dimensions the arrays may be shorter, and the driver will not read them.
        // SAFETY: otherwise the offset and both sizes have one number for each dimension.
        let read = |sizes| unsafe { slice(sizes, if dimensions <= 3 { dimensions } else { 0 }) };
        call.enqueue(
            real,
            #[inline(always)]
            || launch(&call, kernel, #[inline(always)] || WorkSize::new(read(global), Some(read(optional_local)))),
            || {
                let shape = [("global", global), ("local", optional_local), ("offset", optional_offset)];
                shape.iter().fold(named(kernel), |text, &(label, list)| text + &sizes(label, read(list))).into()
            },
        ).code
    }

    fn clEnqueueTask(
        queue: cl_command_queue, kernel: cl_kernel, wait_count: cl_uint, waits: *const cl_event, optional_event: *mut cl_event,
    ) -> cl_int as Enqueue => {
        call.enqueue(
            real,
            || launch(&call, kernel, #[inline(always)] || WorkSize::new(&[1], Some(&[1]))),
            || named(kernel).into(),
        ).code
    }
}

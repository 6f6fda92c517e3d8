//! Builds programs, and queries their kernels' parameters.

use super::Context;
use super::arguments::BoundKernel;
use super::objects::{Handle, refused};
use crate::backend::{Compiled, Object, Parameter, Result, Signature, own, permanent};
use crate::numeric::Numeric;
use crate::{DriverError, Source};
use cl3::kernel::*;
use cl3::program::*;
use spin::mutex::SpinMutex;
use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

struct Program(Handle);

/// The lock keeps another thread from intervening between setting the arguments and enqueueing.
/// Commands are submitted under the engine's lock, so this lock is never contended, and a spin lock
/// is the cheapest to take.
pub(super) struct Kernel(pub(super) SpinMutex<BoundKernel>);

fn terminated(text: &str, what: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| permanent("compilation", format!("{what} has a zero byte; remove it")))
}

pub(super) fn compile(context: &Context, source: &Source) -> Result<Compiled> {
    let Some(text) = source.opencl.as_deref().filter(|it| !it.is_empty()) else {
        return Err(permanent(
            "compilation",
            "the source has no OpenCL C; add it with Source::opencl",
        ));
    };
    terminated(text, "the source")?;
    // Without the kinds of the parameters, a constant could be passed for a buffer, and be
    // dereferenced.
    let options = source.opencl_options.as_deref().unwrap_or_default();
    let options = terminated(format!("-cl-kernel-arg-info {options}").trim_end(), "an option")?;
    let program = create_program_with_source(context.context.raw(), &[text]);
    let program = Handle::program(program.map_err(refused("clCreateProgramWithSource"))?);
    build_program(program.raw(), &[context.device()], &options, None, ptr::null_mut()).map_err(
        |code| {
            let error = refused("clBuildProgram")(code);
            let log = get_program_build_data(program.raw(), context.device(), CL_PROGRAM_BUILD_LOG)
                .unwrap_or_default();
            let text = format!(
                "{}\n{}",
                error.text(),
                String::from_utf8_lossy(&log).trim_end_matches('\0')
            );
            DriverError::new(error.class(), "clBuildProgram", Some(code), text.trim_end())
        },
    )?;
    Ok(Compiled {
        library: Arc::new(Program(program)),
        source: Some((text.len() as u64, xxhash_rust::xxh64::xxh64(text.as_bytes(), 0))),
        options: source.opencl_options.clone(),
    })
}

fn parameter(kernel: &Handle, index: u32) -> Result<Parameter> {
    let ask = |what| get_kernel_arg_info(kernel.raw(), index, what);
    let (Ok(space), Ok(sort)) =
        (ask(CL_KERNEL_ARG_ADDRESS_QUALIFIER), ask(CL_KERNEL_ARG_TYPE_NAME))
    else {
        return Ok(Parameter::Any);
    };
    // `to_string` would keep the trailing NUL.
    let sort = String::from(sort);
    let is_pointer = sort.contains('*');
    Ok(match space.to_uint() {
        _ if !is_pointer && sort.ends_with("image2d_t") => Parameter::Texture,
        CL_KERNEL_ARG_ADDRESS_LOCAL => Parameter::Threadgroup,
        CL_KERNEL_ARG_ADDRESS_PRIVATE if !["sampler_t", "queue_t"].contains(&sort.as_str()) => {
            // Only the driver can check the size of a struct or a typedef, at submission. PoCL does
            // not. `bfloat` is built into MSL only.
            Parameter::Constant(Numeric::named(&sort).filter(|_| !sort.starts_with("bfloat")))
        }
        CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT
            if is_pointer || !(sort.starts_with("image") && sort.ends_with("_t")) =>
        {
            Parameter::Buffer
        }
        _ => {
            let text = format!(
                "parameter {index} is a {sort}, which cannot be bound; declare a sampler in the source"
            );
            return Err(permanent("pipeline creation", text));
        }
    })
}

pub(super) fn pipeline(
    context: &Context,
    library: &Object,
    name: &str,
) -> Result<(Object, Signature)> {
    let kernel = create_kernel(own::<Program>(&**library)?.0.raw(), &terminated(name, "the name")?);
    let kernel = Handle::kernel(kernel.map_err(|code| {
        let error = refused("clCreateKernel")(code);
        DriverError::new(
            error.class(),
            "clCreateKernel",
            Some(code),
            format!("{} for {name:?}", error.text()),
        )
    })?);
    let count = get_kernel_info(kernel.raw(), CL_KERNEL_NUM_ARGS)
        .map_err(refused("clGetKernelInfo"))?
        .to_uint();
    let ask = |what| {
        get_kernel_work_group_info(kernel.raw(), context.device(), what)
            .map_err(refused("clGetKernelWorkGroupInfo"))
    };
    let required = ask(CL_KERNEL_COMPILE_WORK_GROUP_SIZE)?.to_vec_size().try_into().ok();
    let signature = Signature {
        parameters: (0..count).map(|index| parameter(&kernel, index)).collect::<Result<_>>()?,
        max_threads: ask(CL_KERNEL_WORK_GROUP_SIZE)?.to_size(),
        required_threadgroup: required.filter(|sizes| *sizes != [0; 3]),
        threadgroup_bytes: ask(CL_KERNEL_LOCAL_MEM_SIZE)?.to_ulong() as usize,
    };
    Ok((Arc::new(Kernel(SpinMutex::new(BoundKernel::new(kernel, count as usize)))), signature))
}

//! Reference counts and settings that the agent need not track. These calls are recorded only if they fail or take
//! long.

use crate::backends::opencl::call::ErrorDetails;
use opencl_sys::*;
use std::ffi::c_void;

type Notify<Handle> = Option<unsafe extern "C" fn(Handle, *mut c_void)>;

macro_rules! forwarded {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        hooks! { |call, real| $(
            fn $name($($argument: $type),*) -> cl_int => {
                call.forward(real, ErrorDetails::default)
            }
        )*}
    };
}

forwarded! {
    clRetainContext(context: cl_context);
    clRetainDevice(device: cl_device_id);
    clReleaseDevice(device: cl_device_id);
    clRetainSampler(sampler: cl_sampler);
    clReleaseSampler(sampler: cl_sampler);
    clUnloadPlatformCompiler(platform: cl_platform_id);
    clSetDefaultDeviceCommandQueue(context: cl_context, device: cl_device_id, queue: cl_command_queue);
    clSetProgramReleaseCallback(program: cl_program, callback: Notify<cl_program>, optional_data: *mut c_void);
    clSetContextDestructorCallback(context: cl_context, callback: Notify<cl_context>, optional_data: *mut c_void);
}

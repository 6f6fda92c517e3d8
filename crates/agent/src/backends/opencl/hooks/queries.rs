//! Queries, and rare calls that the agent need not follow. They are recorded only if they take long.

use crate::backends::opencl::attach::Hook;
use crate::backends::opencl::call::Call;
use crate::backends::opencl::driver::{Driver, MAX_DRIVERS, invoke};
use kernelscope_record::{Kind, NameId};
use opencl_sys::cl_egl::cl_egl_image_properties_khr;
use opencl_sys::*;
use std::ffi::c_void;

/// Defines hooks that only time the driver. The four arguments that every query ends with are left out.
macro_rules! timed {
    (
        queries { $($query:ident($($subject:ident: $subject_type:ty),*);)* }
        others { $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)* }
    ) => {
        hooks! { |call, real|
            $(fn $query($($subject: $subject_type,)* what: cl_uint, room: usize, to: *mut c_void, size: *mut usize) -> cl_int => {
                call.record_if_long(real)
            })*

            $(fn $name($($argument: $type),*) -> $result => {
                call.record_if_long(real)
            })*

            /// A driver may compile the program here. So the call is visible from its start, as a build is.
            fn clGetProgramInfo(program: cl_program, what: cl_uint, room: usize, to: *mut c_void, size: *mut usize) -> cl_int => {
                let (code, span) = call.time(Kind::Other, real);
                call.keep_if_long(span);
                code
            }
        }
    };
}

timed! {
    queries {
        clGetDeviceInfo(device: cl_device_id);
        clGetMemObjectInfo(object: cl_mem);
        clGetImageInfo(image: cl_mem);
        clGetPipeInfo(pipe: cl_mem);
        clGetGLTextureInfo(texture: cl_mem);
        clGetSamplerInfo(sampler: cl_sampler);
        clGetProgramBuildInfo(program: cl_program, device: cl_device_id);
        clGetKernelInfo(kernel: cl_kernel);
        clGetKernelArgInfo(kernel: cl_kernel, index: cl_uint);
        clGetKernelWorkGroupInfo(kernel: cl_kernel, device: cl_device_id);
    }
    others {
        clGetKernelSubGroupInfo(
            kernel: cl_kernel, device: cl_device_id, what: cl_uint, input_size: usize, input: *const c_void,
            room: usize, to: *mut c_void, size: *mut usize
        ) -> cl_int;
        clGetKernelSubGroupInfoKHR(
            kernel: cl_kernel, device: cl_device_id, what: cl_uint, input_size: usize, input: *const c_void,
            room: usize, to: *mut c_void, size: *mut usize
        ) -> cl_int;
        clGetSupportedImageFormats(
            context: cl_context, flags: cl_mem_flags, sort: cl_mem_object_type, room: cl_uint,
            formats: *mut cl_image_format, count: *mut cl_uint
        ) -> cl_int;
        clGetDeviceAndHostTimer(device: cl_device_id, device_time: *mut cl_ulong, host_time: *mut cl_ulong) -> cl_int;
        clGetHostTimer(device: cl_device_id, host_time: *mut cl_ulong) -> cl_int;
        clGetGLObjectInfo(object: cl_mem, sort: *mut cl_uint, name: *mut cl_uint) -> cl_int;
        clCreateSubDevicesEXT(
            device: cl_device_id, properties: *const cl_device_partition_property_ext, room: cl_uint,
            devices: *mut cl_device_id, count: *mut cl_uint
        ) -> cl_int;
        clRetainDeviceEXT(device: cl_device_id) -> cl_int;
        clReleaseDeviceEXT(device: cl_device_id) -> cl_int;
        clCreateFromGLTexture2D(
            context: cl_context, flags: cl_mem_flags, target: cl_uint, level: cl_int, texture: cl_uint, status: *mut cl_int
        ) -> cl_mem;
        clCreateFromGLTexture3D(
            context: cl_context, flags: cl_mem_flags, target: cl_uint, level: cl_int, texture: cl_uint, status: *mut cl_int
        ) -> cl_mem;
        clCreateFromGLRenderbuffer(context: cl_context, flags: cl_mem_flags, buffer: cl_uint, status: *mut cl_int) -> cl_mem;
        clCreateFromEGLImageKHR(
            context: cl_context, display: *mut c_void, image: *mut c_void, flags: cl_mem_flags,
            properties: *const cl_egl_image_properties_khr, status: *mut cl_int
        ) -> cl_mem;
        clCreateEventFromGLsyncKHR(context: cl_context, sync: cl_GLsync, status: *mut cl_int) -> cl_event;
        clCreateEventFromEGLSyncKHR(context: cl_context, sync: *mut c_void, display: *mut c_void, status: *mut cl_int) -> cl_event;
    }
}

/// Defines the hooks of calls that may reach a driver with none of its handles, and `list_for`, which gives them.
macro_rules! timed_without_handle {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        $(
            #[allow(non_snake_case)]
            unsafe extern "C-unwind" fn $name<const DRIVER: usize>($($argument: $type),*) -> cl_int {
                let driver = Driver::at(DRIVER);
                // SAFETY: the arguments are the program's own.
                timed(driver, entry!($name), &|| unsafe { invoke!(driver, $name($($argument),*)) })
            }
        )*

        pub(super) fn list_for(driver: usize) -> Vec<Hook> {
            vec![$({
                let copies: [*const c_void; MAX_DRIVERS] = copies!($name, 0);
                Hook { name: stringify!($name), entry: entry!($name), function: copies[driver] }
            }),*]
        }
    };
}

timed_without_handle! {
    clGetPlatformInfo(platform: cl_platform_id, what: cl_uint, room: usize, to: *mut c_void, size: *mut usize);
    clGetDeviceIDs(platform: cl_platform_id, sort: cl_device_type, room: cl_uint, devices: *mut cl_device_id, count: *mut cl_uint);
    clGetGLContextInfoKHR(properties: *const cl_context_properties, what: cl_uint, room: usize, to: *mut c_void, size: *mut usize);
}

#[inline(never)]
fn timed(driver: &'static Driver, entry: usize, real: &dyn Fn() -> cl_int) -> cl_int {
    Call::enter(driver, NameId::new(entry as u32 + 1), &Vec::new, |call| call.record_if_long(real))
}

/// The hook of `clGetPlatformInfo` for the driver with this index. Each driver has a hook of its own.
pub(in crate::backends::opencl) fn platform_info_hook(driver: usize) -> usize {
    copies!(clGetPlatformInfo, 0)[driver].addr()
}

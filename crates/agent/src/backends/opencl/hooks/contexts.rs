//! Contexts, which can take long to create and to release, and the errors in creating sub-devices and samplers.

use crate::backends::opencl::OpenCl;
use crate::backends::opencl::arguments::Create;
use crate::backends::opencl::attach::Hook;
use crate::backends::opencl::call::{Call, ErrorDetails, Shown, write};
use crate::backends::opencl::driver::{Driver, MAX_DRIVERS};
use crate::backends::opencl::polling::Poll;
use crate::inflight::poll;
use crate::inflight::reaper;
use crate::sys::guard::contain;
use kernelscope_record::{Kind, NameId, Record};
use opencl_sys::*;
use std::ffi::{c_char, c_void};

type Notify = Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, *mut c_void)>;

hooks! { |call, real|
    fn clReleaseContext(context: cl_context) -> cl_int => {
        contain(|| poll::with_awaited(None, Poll::ROUTINE.budgeted()));
        let (code, span) = call.time(Kind::Other, real);
        if code == CL_SUCCESS {
            contain(|| write(Record::plain(&call.event(Kind::Other, span))));
        }
        contain(reaper::note_context_released::<OpenCl>);
        call.check(code, ErrorDetails::default)
    }

    fn clGetContextInfo(context: cl_context, what: cl_context_info, room: usize, to: *mut c_void, size: *mut usize) -> cl_int => {
        if what == CL_CONTEXT_REFERENCE_COUNT {
            contain(|| poll::with_awaited(None, Poll::THOROUGH));
        }
        call.record_if_long(real)
    }

    fn clCreateSubDevices(
        device: cl_device_id, properties: *const cl_device_partition_property, room: cl_uint,
        optional_devices: *mut cl_device_id, optional_count: *mut cl_uint,
    ) -> cl_int => {
        call.forward(real, ErrorDetails::default)
    }

    fn clCreateSampler(
        context: cl_context, normalized: cl_bool, addressing: cl_addressing_mode, filter: cl_filter_mode,
        optional_status: *mut cl_int,
    ) -> cl_sampler as Create => {
        call.forward_create(real, ErrorDetails::default, |_| ())
    }

    fn clCreateSamplerWithProperties(
        context: cl_context, properties: *const cl_sampler_properties, optional_status: *mut cl_int,
    ) -> cl_sampler as Create => {
        call.forward_create(real, ErrorDetails::default, |_| ())
    }
}

/// The two calls that may reach a driver with none of its handles.
pub(super) fn list_for(driver: usize) -> Vec<Hook> {
    let hook = |name, entry, copies: [*const c_void; MAX_DRIVERS]| Hook {
        name,
        entry,
        function: copies[driver],
    };
    vec![
        hook("clCreateContext", entry!(clCreateContext), copies!(from_devices, 0)),
        hook("clCreateContextFromType", entry!(clCreateContextFromType), copies!(from_type, 0)),
    ]
}

unsafe fn create(
    (driver, entry): (&'static Driver, usize),
    (label, value): (&'static str, u64),
    status: *mut cl_int,
    real: &dyn Fn(*mut cl_int) -> Option<cl_context>,
) -> cl_context {
    Call::enter(driver, NameId::new(entry as u32 + 1), &|| vec![(label, value.shown())], |call| {
        let create = |status| real(status).unwrap_or_default();
        let created = |_, event| write(Record::plain(&event));
        // SAFETY: `status` is the program's.
        call.create(
            Kind::Other,
            unsafe { Create::new(status, create) },
            ErrorDetails::default,
            created,
        )
    })
}

unsafe extern "C" fn from_devices<const DRIVER: usize>(
    properties: *const cl_context_properties,
    count: cl_uint,
    devices: *const cl_device_id,
    notify: Notify,
    data: *mut c_void,
    status: *mut cl_int,
) -> cl_context {
    let driver = Driver::at(DRIVER);
    // SAFETY: the arguments are the program's own.
    unsafe {
        let real = |status| {
            Some(driver.real.clCreateContext?(properties, count, devices, notify, data, status))
        };
        create((driver, entry!(clCreateContext)), ("device_count", count.into()), status, &real)
    }
}

unsafe extern "C" fn from_type<const DRIVER: usize>(
    properties: *const cl_context_properties,
    sort: cl_device_type,
    notify: Notify,
    data: *mut c_void,
    status: *mut cl_int,
) -> cl_context {
    let driver = Driver::at(DRIVER);
    // SAFETY: the arguments are the program's own.
    unsafe {
        let real = |status| {
            Some(driver.real.clCreateContextFromType?(properties, sort, notify, data, status))
        };
        create(
            (driver, entry!(clCreateContextFromType)),
            ("device_type_flags", sort),
            status,
            &real,
        )
    }
}

//! Tells which device a handle is, in terms that hold across processes.

use super::driver::{Driver, asking, invoke, query, query_list, query_text};
use crate::recorder;
use crate::sys::fork::Held;
use crate::sys::registry::Registry;
use kernelscope_record::DeviceId;
use kernelscope_record::attributes::{key, put, put_some};
use opencl_sys::*;
use std::ptr::null_mut;

/// Root devices only: they last as long as the process, so their addresses are never reused.
static ROOTS: Registry<Option<DeviceId>> = Registry::new();

pub(super) fn lock_for_fork(held: &mut Held) {
    ROOTS.lock_for_fork(held);
}

/// The id of a device. A sub-device counts as the device that it is part of.
///
/// # Safety
/// `device` must be a device of `driver`.
pub(super) unsafe fn id(driver: &Driver, mut device: cl_device_id) -> Option<DeviceId> {
    loop {
        if let Some(id) = ROOTS.get(device) {
            return id;
        }
        // SAFETY: as this function's, and a parent is a device too.
        match unsafe {
            query::<cl_device_id>(asking!(driver, clGetDeviceInfo(device, CL_DEVICE_PARENT_DEVICE)))
        } {
            Some(parent) if !parent.is_null() && parent != device => device = parent,
            // SAFETY: as above.
            _ => ROOTS.insert(device, recorder::intern_device(unsafe { describe(driver, device) })),
        }
    }
}

/// The device that a context's objects are on, unless it has several.
///
/// # Safety
/// `context` must be a context of `driver`.
pub(super) unsafe fn of_context(driver: &Driver, context: cl_context) -> Option<DeviceId> {
    // SAFETY: as this function's.
    unsafe {
        the_only(
            driver,
            &query_list(asking!(driver, clGetContextInfo(context, CL_CONTEXT_DEVICES)))?,
        )
    }
}

unsafe fn the_only(driver: &Driver, devices: &[cl_device_id]) -> Option<DeviceId> {
    // SAFETY: the driver gave these.
    let mut ids = devices.iter().map(|&device| unsafe { id(driver, device) });
    let first = ids.next()?;
    first.filter(|_| ids.all(|other| other == first))
}

unsafe fn describe(driver: &Driver, device: cl_device_id) -> Vec<u8> {
    // SAFETY: `device` is the driver's.
    let text = |what| unsafe { query_text(asking!(driver, clGetDeviceInfo(device, what))) };
    let has_uuid = text(CL_DEVICE_EXTENSIONS).is_some_and(|it| it.contains("cl_khr_device_uuid"));
    // SAFETY: as above.
    let uuid = has_uuid
        .then(|| unsafe { query(asking!(driver, clGetDeviceInfo(device, CL_DEVICE_UUID_KHR))) });
    let uuid = uuid.flatten().map(u128::from_be_bytes).filter(|&uuid| uuid != 0);
    // SAFETY: as above.
    let identity =
        uuid.map(|uuid| format!("{uuid:032x}")).or_else(|| unsafe { position(driver, device) });

    let mut out = Vec::new();
    put(&mut out, key::NAME, text(CL_DEVICE_NAME).as_deref().map_or("unnamed device", str::trim));
    put(&mut out, key::API, "opencl");
    super::meaning::abilities(text(CL_DEVICE_VENDOR).as_deref()).put(&mut out);
    put_some(&mut out, key::VENDOR, text(CL_DEVICE_VENDOR).as_deref().map(str::trim));
    put_some(&mut out, key::DRIVER, text(CL_DRIVER_VERSION).as_deref().map(str::trim));
    put_some(&mut out, key::IDENTITY, identity.as_deref());
    out
}

/// The platform's name, and the device's place in its list.
unsafe fn position(driver: &Driver, device: cl_device_id) -> Option<String> {
    // SAFETY: `device` is the driver's, and the list has the room that is stated.
    unsafe {
        let platform: cl_platform_id =
            query(asking!(driver, clGetDeviceInfo(device, CL_DEVICE_PLATFORM)))?;
        let name = query_text(asking!(driver, clGetPlatformInfo(platform, CL_PLATFORM_NAME)))?;
        let mut devices = [null_mut(); 256];
        invoke!(
            driver,
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 256, devices.as_mut_ptr(), null_mut())
        );
        Some(format!("{name}/{:03}", devices.iter().position(|&other| other == device)?))
    }
}

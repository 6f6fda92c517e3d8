//! Lists the OpenCL devices.

use super::clock::{self, ClockFault};
use super::handles::Root;
use cl3::command_queue::CL_QUEUE_PROFILING_ENABLE;
use cl3::device::*;
use cl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, error_text};
use cl3::platform::{CL_PLATFORM_NAME, get_platform_data, get_platform_ids};
use cl3::types::{cl_device_id, cl_device_info};
use std::sync::{Mutex, PoisonError};

/// Why there are no OpenCL devices to list.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Unavailable {
    /// `libOpenCL` could not be loaded.
    #[error(
        "no OpenCL loader is installed; on Debian or Ubuntu, install ocl-icd-libopencl1 and a driver"
    )]
    NoLoader,
    /// The loader found no driver, or the drivers found no device.
    #[error(
        "the OpenCL loader found no device; install your GPU's OpenCL driver, or pocl-opencl-icd to run on the \
         CPU, and check that /etc/OpenCL/vendors lists it"
    )]
    NoDevice,
    /// The loader refused to list platforms.
    #[error("clGetPlatformIDs gave {}; reinstall the OpenCL loader or driver", error_text(*.0))]
    Refused(i32),
}

/// A device, as far as its driver describes it.
#[derive(Clone, Debug, Eq, PartialEq)]
#[allow(missing_docs, reason = "each is the OpenCL query of that name")]
pub struct Device {
    pub name: Option<String>,
    pub platform: Option<String>,
    pub vendor: Option<String>,
    pub driver: Option<String>,
    pub version: Option<String>,
    /// `gpu`, `cpu`, `accelerator` or `custom`.
    pub sort: Option<&'static str>,
    pub memory_bytes: Option<u64>,
    pub timer_resolution_ns: Option<u64>,
    /// Whether the device's queues can be profiled. OpenCL requires profiling, so a failed query
    /// counts as yes.
    pub has_profiling: bool,
    /// The id that distinguishes the device from others of its model. Only [`devices`] fills it in.
    pub identity: Option<String>,
}

/// Every device of every platform. The list is never empty.
pub fn devices() -> Result<Vec<Device>, Unavailable> {
    let identified = |(id, device)| Device { identity: Root::of(id).identity(), ..device };
    Ok(all()?.into_iter().map(identified).collect())
}

/// As [`devices`], with any fault in each device's timestamps. The check runs a few tiny commands
/// on each device.
pub fn devices_with_clock_faults() -> Result<Vec<(Device, Option<ClockFault>)>, Unavailable> {
    let check = |(id, device)| {
        let root = Root::of(id);
        (Device { identity: root.identity(), ..device }, clock::check(root))
    };
    Ok(all()?.into_iter().map(check).collect())
}

/// The first GPU, or else the first device of any type.
pub fn preferred_device() -> Result<cl_device_id, Unavailable> {
    let best = all()?.into_iter().min_by_key(|(_, device)| device.sort != Some("gpu"));
    best.map(|(id, _)| id).ok_or(Unavailable::NoDevice)
}

fn all() -> Result<Vec<(cl_device_id, Device)>, Unavailable> {
    // A driver initialises at its first listing. Meanwhile PoCL gives other threads no device, or a
    // device that is half initialised and crashes when it is described.
    static LISTING: Mutex<()> = Mutex::new(());
    let _alone = LISTING.lock().unwrap_or_else(PoisonError::into_inner);
    if !cl3::is_opencl_runtime_available() {
        return Err(Unavailable::NoLoader);
    }
    let platforms = get_platform_ids().map_err(|code| match code {
        CL_PLATFORM_NOT_FOUND_KHR => Unavailable::NoDevice,
        code => Unavailable::Refused(code),
    })?;
    let mut devices = Vec::new();
    for platform in platforms {
        let name = get_platform_data(platform, CL_PLATFORM_NAME).ok().map(text);
        let ids = get_device_ids(platform, CL_DEVICE_TYPE_ALL).unwrap_or_default();
        devices.extend(ids.into_iter().map(|id| (id, describe(id, name.clone()))));
    }
    if devices.is_empty() { Err(Unavailable::NoDevice) } else { Ok(devices) }
}

pub(super) fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).trim().into()
}

pub(super) fn describe(id: cl_device_id, platform: Option<String>) -> Device {
    let text = |what: cl_device_info| get_device_data(id, what).ok().map(text);
    let number = |what: cl_device_info| {
        Some(u64::from_ne_bytes(get_device_data(id, what).ok()?.try_into().ok()?))
    };
    let sorts = [
        (CL_DEVICE_TYPE_GPU, "gpu"),
        (CL_DEVICE_TYPE_CPU, "cpu"),
        (CL_DEVICE_TYPE_ACCELERATOR, "accelerator"),
        (CL_DEVICE_TYPE_CUSTOM, "custom"),
    ];
    Device {
        name: text(CL_DEVICE_NAME),
        platform,
        vendor: text(CL_DEVICE_VENDOR),
        driver: text(CL_DRIVER_VERSION),
        version: text(CL_DEVICE_VERSION),
        sort: number(CL_DEVICE_TYPE)
            .and_then(|bits| sorts.iter().find(|sort| bits & sort.0 != 0))
            .map(|sort| sort.1),
        memory_bytes: number(CL_DEVICE_GLOBAL_MEM_SIZE),
        timer_resolution_ns: number(CL_DEVICE_PROFILING_TIMER_RESOLUTION),
        has_profiling: number(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES)
            .is_none_or(|bits| bits & CL_QUEUE_PROFILING_ENABLE != 0),
        identity: None,
    }
}

//! What can be measured on an OpenCL device.

use super::{Ability, Device};
use kernelscope_counters::{Gpu, Sampler};
use kernelscope_driver::opencl::{self, ClockFault, Loader};

fn why_no_recording(loader: Option<&Loader>) -> Option<&'static str> {
    if !cfg!(target_os = "linux") {
        return Some("`run` works on Linux only");
    }
    loader.is_some_and(|loader| !loader.admits_agent).then_some(
        "the OpenCL loader has no layers and ignores OCL_ICD_FILENAMES; install ocl-icd 2.2.14 or later, or put \
         the CUDA toolkit's or Khronos's libOpenCL.so.1 first in LD_LIBRARY_PATH",
    )
}

fn why_no_timing(device: &opencl::Device, fault: Option<ClockFault>) -> Option<String> {
    let reason = match fault {
        _ if !device.has_profiling => {
            "the driver cannot profile queues, so commands are only counted".into()
        }
        None => return None,
        Some(ClockFault::NoTimes) => {
            "the driver gives no timestamps, so commands are only counted".into()
        }
        Some(ClockFault::Rate(..=0.0)) => {
            "the device's clock does not advance, so commands are only counted".into()
        }
        Some(ClockFault::Rate(rate)) => {
            format!(
                "the device's clock runs at {rate:.3} times the host's rate, so durations are wrong"
            )
        }
    };
    Some(reason + "; try a newer driver")
}

pub(super) fn describe(
    device: opencl::Device,
    fault: Option<ClockFault>,
    loader: Option<&Loader>,
) -> Device {
    let timing = Ability::unless(why_no_timing(&device, fault));
    let opencl::Device {
        name,
        platform,
        vendor,
        driver,
        version,
        sort,
        memory_bytes,
        timer_resolution_ns,
        ..
    } = device;
    let gpu = Gpu::find(device.identity.as_deref().unwrap_or_default());
    let counters = gpu.and_then(|gpu| Sampler::check(&gpu));
    Device {
        name,
        api: "opencl",
        sort,
        platform,
        vendor,
        driver,
        version,
        memory_bytes,
        timer_resolution_ns,
        recording: Ability::unless(why_no_recording(loader)),
        timing,
        counters: Ability::unless(counters.err()),
        metal: None,
    }
}

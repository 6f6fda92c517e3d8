//! What can be measured on an OpenCL device.

use super::{Ability, Device};
use kernelscope_counters::{Gpu, Sampler};
use kernelscope_driver::opencl::{self, Loader};

fn why_no_recording(loader: Option<&Loader>) -> Option<&'static str> {
    if !cfg!(target_os = "linux") {
        return Some("`run` works on Linux only");
    }
    loader.is_some_and(|loader| !loader.admits_agent).then_some(
        "the OpenCL loader has no layers and ignores OCL_ICD_FILENAMES; install ocl-icd 2.2.14 or later, or put \
         the CUDA toolkit's or Khronos's libOpenCL.so.1 first in LD_LIBRARY_PATH",
    )
}

pub(super) fn describe(device: opencl::Device, loader: Option<&Loader>) -> Device {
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
    let no_timing =
        "the driver cannot profile queues, so commands are only counted; try a newer driver";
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
        timing: Ability::unless((!device.has_profiling).then_some(no_timing)),
        counters: Ability::unless(counters.err()),
        metal: None,
    }
}

//! Profiles a caller's own OpenCL commands.
//!
//! The safe calls take [`opencl3`]'s types. With another binding, use [`Command`]'s `raw` calls.

/// The hidden setup of a doc example. It defines `queue`, a `buffer` of 1,024 floats, and a
/// `kernel` named `scale`.
macro_rules! setting {
    () => {
        r#"```
# use kernelscope::opencl::opencl3::{command_queue::*, context::*, kernel::*, memory::*, program::*};
# let device = kernelscope::opencl::default_device()?;
# let context = Context::from_device(&device)?;
# let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
# let source = "kernel void scale(global float *x) { x[get_global_id(0)] *= 2; }";
# let kernel = Kernel::create(&Program::create_and_build_from_source(&context, source, "")?, "scale")?;
# let mut buffer = unsafe { Buffer::<f32>::create(&context, CL_MEM_READ_WRITE, 1024, std::ptr::null_mut())? };"#
    };
}

mod command;
mod counters;
mod objects;
mod raw;

pub use command::Command;
pub use counters::{hardware_counters, sample_counters};
pub(crate) use objects::described;
pub use opencl3;

use crate::{Error, Result};
use opencl3::device::Device;

/// The first GPU, or else the first device of any sort.
///
/// ```
/// println!("profiling on {}", kernelscope::opencl::default_device()?.name()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// [`Error::NoDriver`], which says what to install.
pub fn default_device() -> Result<Device> {
    let found = kernelscope_driver::opencl::preferred_device();
    found.map(Device::new).map_err(|reason| Error::NoDriver(reason.to_string()))
}

/// The [id](crate::ProfiledEvent::device_id) that a device has in events and statistics. A
/// sub-device has its parent's id.
///
/// ```
/// use kernelscope::opencl::{default_device, device_id};
///
/// assert!(device_id(&default_device()?)?.is_some());
/// # Ok::<(), kernelscope::Error>(())
/// ```
///
/// # Errors
/// [`Error::NullHandle`] or [`Error::Driver`].
pub fn device_id(device: &Device) -> Result<Option<String>> {
    Ok(counters::identified(device)?.identity.clone())
}

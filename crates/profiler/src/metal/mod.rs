//! Profiles a caller's own Metal command buffers, and the compute encoders in them.
//!
//! The safe calls take [`objc2_metal`]'s types. With another binding, use [`Command`]'s `raw`
//! calls. This has been run against a mock of Metal, and not on Apple's hardware.

mod buffer;
mod command;
mod passes;
mod sampler;
mod timing;

pub use command::Command;
pub use objc2_metal;

use crate::{Error, Result};
use objc2::rc::Retained;
use objc2::runtime::ProtocolObject;
use objc2_metal::MTLDevice;
use std::collections::BTreeMap;

/// The system's default device.
///
/// # Errors
/// [`Error::NoDriver`], if Metal finds no device.
pub fn default_device() -> Result<Retained<ProtocolObject<dyn MTLDevice>>> {
    kernelscope_driver::metal::preferred_device().map_err(|why| Error::NoDriver(why.to_string()))
}

/// The counter sets that a device offers, each with the names of its counters.
///
/// A Metal counter has a value only where an encoder samples it. The library samples only the
/// timestamp.
///
/// ```
/// use kernelscope::metal::{default_device, hardware_counters};
///
/// match hardware_counters(&*default_device()?) {
///     Ok(sets) => println!("{sets:?}"),
///     Err(reason) => println!("{reason}"),
/// }
/// # Ok::<(), kernelscope::Error>(())
/// ```
///
/// # Errors
/// [`Error::NoCounters`], if the device offers no counter sets.
pub fn hardware_counters(
    device: &ProtocolObject<dyn MTLDevice>,
) -> Result<BTreeMap<String, Vec<String>>> {
    let described = kernelscope_driver::metal::describe(device);
    if described.counter_sets.is_empty() {
        let reason = "Metal lists no counter set for it; its command buffers can still be timed";
        return Err(Error::NoCounters { device: described.name, reason: reason.into() });
    }
    Ok(described.counter_sets)
}

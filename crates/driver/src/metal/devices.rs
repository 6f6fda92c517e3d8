//! Lists the Metal devices, and describes each.
#![allow(unsafe_code)]

use super::{Architecture, Device, NoDevice};
use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::{NSObjectProtocol, ProtocolObject};
use objc2::sel;
use objc2_metal::{
    MTLCommonCounterSetTimestamp, MTLCommonCounterTimestamp, MTLCopyAllDevices, MTLCounter,
    MTLCounterSamplingPoint, MTLCounterSet, MTLCreateSystemDefaultDevice, MTLDevice, MTLGPUFamily,
};

// Without this framework, `MTLCreateSystemDefaultDevice` finds nothing in a program that has no
// windows.
#[cfg(target_os = "macos")]
#[link(name = "CoreGraphics", kind = "framework")]
unsafe extern "C" {}

/// A reference to a device.
pub type Handle = Retained<ProtocolObject<dyn MTLDevice>>;

/// Every device. Listing does not wake a laptop's second GPU.
pub fn all() -> Vec<Handle> {
    autoreleasepool(|_| MTLCopyAllDevices().to_vec())
}

/// The system's default device, or else the first device.
pub fn preferred_device() -> Result<Handle, NoDevice> {
    let default = autoreleasepool(|_| MTLCreateSystemDefaultDevice());
    default.or_else(|| all().into_iter().next()).ok_or(NoDevice)
}

/// Describes `device`.
pub fn describe(device: &ProtocolObject<dyn MTLDevice>) -> Device {
    autoreleasepool(|_| {
        let sets = device.counterSets().map(|sets| sets.to_vec()).unwrap_or_default();
        let names = |set: &Retained<ProtocolObject<dyn MTLCounterSet>>| {
            let counters = set.counters().to_vec();
            (set.name().to_string(), counters.iter().map(|it| it.name().to_string()).collect())
        };
        Device {
            name: device.name().to_string(),
            registry_id: device.registryID(),
            // Each Apple family includes those before it.
            architecture: Architecture::of(
                device.supportsFamily(MTLGPUFamily::Apple1),
                cfg!(all(target_os = "macos", target_arch = "aarch64")),
            ),
            has_unified_memory: device.hasUnifiedMemory(),
            is_removable: device.isRemovable(),
            memory_bytes: Some(device.recommendedMaxWorkingSetSize()).filter(|&bytes| bytes != 0),
            // This query was added in macOS 11.
            samples_at_stage_boundaries: device.respondsToSelector(sel!(supportsCounterSampling:))
                && device.supportsCounterSampling(MTLCounterSamplingPoint::AtStageBoundary),
            has_timestamp_counter: timestamp_counters(device).is_some(),
            counter_sets: sets.iter().map(names).collect(),
        }
    })
}

/// The device's counter set that holds a timestamp. A set may lack the counter that it is named for.
pub fn timestamp_counters(
    device: &ProtocolObject<dyn MTLDevice>,
) -> Option<Retained<ProtocolObject<dyn MTLCounterSet>>> {
    // SAFETY: Metal defines both as constant strings.
    let (set_name, name) = unsafe { (MTLCommonCounterSetTimestamp, MTLCommonCounterTimestamp) };
    autoreleasepool(|_| {
        let mut sets = device.counterSets()?.to_vec().into_iter();
        let set = sets.find(|set| set.name().isEqualToString(set_name))?;
        set.counters().to_vec().iter().any(|it| it.name().isEqualToString(name)).then_some(set)
    })
}

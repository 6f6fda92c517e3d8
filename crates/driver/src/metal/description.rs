//! What is known of a Metal device, and the names of Metal's error codes.

use std::collections::BTreeMap;

/// Metal lists no device.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error(
    "Metal found no device; use a Mac whose GPU supports Metal, or give this virtual machine a graphics \
     device"
)]
pub struct NoDevice;

/// The family of a Mac's GPU.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Architecture {
    /// Apple's own GPU.
    AppleSilicon,
    /// An Intel Mac's GPU, made by Intel, AMD or NVIDIA.
    IntelMac,
}

impl Architecture {
    /// Derives the architecture from whether the device is in an Apple GPU family and whether this
    /// program is built for Arm.
    ///
    /// Neither is enough alone: a virtual machine's GPU may claim no Apple family, and under Rosetta an
    /// Intel program runs on Apple's GPU.
    pub fn of(is_apple_family: bool, is_arm_program: bool) -> Self {
        if is_apple_family || is_arm_program { Self::AppleSilicon } else { Self::IntelMac }
    }

    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::AppleSilicon => "apple_silicon",
            Self::IntelMac => "intel_mac",
        }
    }
}

/// A device, as Metal describes it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Device {
    /// The device's model name.
    pub name: String,
    /// The device's id in the I/O Registry, which is the same in every process.
    pub registry_id: u64,
    /// The GPU's family.
    pub architecture: Architecture,
    /// Whether the device shares the host's memory.
    pub has_unified_memory: bool,
    /// Whether the device can be unplugged.
    pub is_removable: bool,
    /// How much memory the device can use without slowing down. Metal gives no other size.
    pub memory_bytes: Option<u64>,
    /// Whether the device can sample counters where an encoder begins and ends.
    pub samples_at_stage_boundaries: bool,
    /// Whether a timestamp is among the device's counters.
    pub has_timestamp_counter: bool,
    /// The names of the counters in each of the device's counter sets.
    pub counter_sets: BTreeMap<String, Vec<String>>,
}

impl Device {
    /// The id that distinguishes the device from others of its model in a trace.
    pub fn identity(&self) -> String {
        format!("{:#x}", self.registry_id)
    }

    /// The device's vendor, if its name shows that. Metal has no query for the vendor.
    pub fn vendor(&self) -> Option<&'static str> {
        ["Apple", "AMD", "Intel", "NVIDIA"].into_iter().find(|maker| self.name.starts_with(maker))
    }

    /// Whether each encoder of a command buffer can be timed.
    pub fn times_encoders(&self) -> bool {
        self.samples_at_stage_boundaries && self.has_timestamp_counter
    }
}

/// The name of a code in `MTLCommandBufferErrorDomain`.
pub fn error_name(code: i64) -> Option<&'static str> {
    Some(match code {
        1 => "MTLCommandBufferErrorInternal",
        2 => "MTLCommandBufferErrorTimeout",
        3 => "MTLCommandBufferErrorPageFault",
        4 => "MTLCommandBufferErrorAccessRevoked",
        7 => "MTLCommandBufferErrorNotPermitted",
        8 => "MTLCommandBufferErrorOutOfMemory",
        9 => "MTLCommandBufferErrorInvalidResource",
        10 => "MTLCommandBufferErrorMemoryless",
        11 => "MTLCommandBufferErrorDeviceRemoved",
        12 => "MTLCommandBufferErrorStackOverflow",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rosetta_and_virtual_machines_are_on_apple_silicon() {
        assert_eq!(Architecture::of(true, false), Architecture::AppleSilicon);
        assert_eq!(Architecture::of(false, true), Architecture::AppleSilicon);
        assert_eq!(Architecture::of(false, false), Architecture::IntelMac);
    }
}

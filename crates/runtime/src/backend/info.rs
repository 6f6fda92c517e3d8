//! What a device is, and its limits.

use serde::Serialize;

/// A type of device.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Architecture {
    /// The host's processor.
    Cpu,
    /// A GPU that shares the host's memory.
    Integrated,
    /// A GPU or accelerator with memory of its own.
    Discrete,
    /// Apple's GPU, which shares the host's memory.
    AppleSilicon,
}

impl Architecture {
    /// The name used in logs and reports.
    pub fn name(self) -> &'static str {
        ["cpu", "integrated", "discrete", "apple_silicon"][self as usize]
    }

    /// Whether the device's memory is the host's.
    pub fn has_unified_memory(self) -> bool {
        self != Self::Discrete
    }

    pub(crate) fn optimal_streams(self) -> usize {
        if self == Self::AppleSilicon { 6 } else { 4 }
    }
}

/// The device limits that an [`Encoder`](crate::Encoder) and allocations must respect.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Limits {
    /// The maximum size of one buffer.
    pub max_buffer_bytes: u64,
    /// The maximum width and height of a texture. Zero if the device has no textures.
    pub max_texture_side: usize,
    /// The number of argument indices.
    pub max_arguments: usize,
    /// The maximum size of one constant.
    pub max_constant_bytes: usize,
    /// The maximum threads of a threadgroup along each axis. A [pipeline](crate::Pipeline) limits
    /// their product.
    pub max_threadgroup: [usize; 3],
    /// The maximum threadgroup memory.
    pub max_threadgroup_bytes: usize,
    /// What a binding's offset in bytes must be a multiple of.
    pub offset_alignment: usize,
}

/// A runtime's device.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The device's model name.
    pub name: String,
    /// The backend's name: `metal`, `opencl` or `cpu`.
    pub backend: &'static str,
    /// The device's vendor.
    pub vendor: Option<String>,
    /// The driver's version.
    pub driver: Option<String>,
    /// The device's type.
    pub architecture: Architecture,
    /// Whether the driver accepts a stream's priority as a hint.
    pub has_priority_hints: bool,
    /// The default number of streams in a group: 6 on Apple Silicon, and 4 elsewhere.
    pub optimal_streams: usize,
    /// The device's limits.
    pub limits: Limits,
    /// The id that distinguishes the device from others of its model in a trace.
    #[serde(skip)]
    pub(crate) identity: Option<String>,
}

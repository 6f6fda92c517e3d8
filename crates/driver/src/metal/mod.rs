//! Metal: its devices, its clock, and what its codes mean.
//!
//! The descriptions are plain data on every system. The code that calls Metal needs macOS and the
//! `metal` feature.

#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
mod clock;
mod description;
#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
mod devices;

#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
pub use clock::uptime_ns;
pub use description::{Architecture, Device, NoDevice, error_name};
#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
pub use devices::{Handle, all, describe, preferred_device, timestamp_counters};

//! OpenCL: its loader, its devices, and references to a caller's objects.

mod clock;
mod devices;
pub mod handles;
mod loader;

pub use clock::{ClockFault, Probed, probe_with_markers};
pub use devices::{Device, Unavailable, devices, devices_with_clock_faults, preferred_device};
pub use loader::{Loader, loader};

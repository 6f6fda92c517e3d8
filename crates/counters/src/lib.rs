//! Samples a GPU's hardware counters and sensors, whichever process and API is using it.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.

mod cupti;
mod error;
mod gpu;
mod sampler;
mod sensors;

pub use cupti::installed_cuptis;
pub use error::Unavailable;
pub use gpu::Gpu;
pub use sampler::{Clock, DEFAULT_INTERVAL, INTERVALS, Sampler};

//! kernelscope's outputs, one module for each.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.
#![forbid(unsafe_code)]

pub mod diff;
pub mod events;
pub mod file;
mod frames;
pub mod html;
pub mod json;
pub mod markdown;
pub mod profiles;
pub mod table;
pub mod telemetry;
pub mod text;

//! Uses the library as a program would, on real drivers, and checks it against outside tools.
#![cfg(all(target_os = "linux", feature = "opencl"))]
#![allow(unsafe_code, reason = "opencl3 enqueues through unsafe calls")]

mod commands;
mod counters;
mod faults;
mod files;
mod gpu;
mod leaks;
mod memory;
mod metrics;
mod sessions;
mod statistics;
mod support;
#[cfg(not(metal_stand_in))]
mod telemetry;

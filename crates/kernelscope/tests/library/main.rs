//! Uses the library as a program would, on real drivers, and checks it against outside tools.
#![cfg(all(target_os = "linux", feature = "opencl"))]
#![allow(unsafe_code, reason = "opencl3 enqueues through unsafe calls")]

mod awaiting;
mod clocks;
mod commands;
mod counters;
mod faults;
mod files;
mod gpu;
mod leaks;
#[path = "../runtime/support/log.rs"]
#[allow(dead_code, reason = "the runtime's tests use the rest")]
mod log;
mod log_events;
#[cfg(not(metal_stand_in))]
mod manual;
mod memory;
mod metrics;
#[cfg(not(metal_stand_in))]
mod project;
mod sessions;
mod statistics;
mod streaming;
mod support;
#[cfg(not(metal_stand_in))]
mod telemetry;

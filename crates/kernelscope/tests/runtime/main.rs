//! Uses the runtime as a program would, on every backend, and makes each of its mechanisms act.
#![cfg(all(unix, feature = "opencl", feature = "runtime"))]
// The tests' OpenCL drivers are Linux's, and some tests expect OpenCL to be the default.
#![cfg_attr(any(not(target_os = "linux"), metal_stand_in), allow(dead_code, unused_imports))]
#![allow(unsafe_code, reason = "a caller vouches for the kernels that it compiles")]

mod arguments;
mod breaker;
mod conformance;
#[cfg(any(target_os = "linux", feature = "metal"))]
mod constants;
mod context;
mod device_loss;
#[cfg(all(target_os = "linux", not(metal_stand_in)))]
mod drivers;
mod events;
mod fallback;
mod fast_path;
mod faults;
mod graphs;
mod health;
#[cfg(all(target_os = "linux", not(metal_stand_in)))]
mod log_events;
mod log_levels;
mod memory;
#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
mod metal;
mod profiles;
mod retries;
mod streams;
mod support;
mod telemetry;

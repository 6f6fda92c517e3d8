//! The library that `kernelscope run` injects into a program.
//!
//! It runs inside somebody else's process, so it keeps no descriptor open, prints nothing, and installs no
//! signal handler but the brief one of `backends::cuda::sudden_exit`. It waits for the launcher only for a file that it cannot open itself, and then
//! for a bounded time. Its threads take no signals.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.
#![cfg(target_os = "linux")]
#![allow(unsafe_code, reason = "the agent is FFI throughout")]

mod backend;
mod backends;
mod correlate;
mod inflight;
mod recorder;
mod stacks;
mod sys;

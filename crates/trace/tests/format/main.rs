//! The trace format, from outside: what is written is read back, and damage costs only what it touches.

mod apis;
mod builder;
mod damage;
#[cfg(target_os = "linux")]
mod regions;
#[cfg(target_os = "linux")]
mod ring;
mod round_trip;
mod samples;
mod support;

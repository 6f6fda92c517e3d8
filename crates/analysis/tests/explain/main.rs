//! The wall time, launch costs, findings and memory section of made-up traces, whose truth is known by construction.

mod cuda;
mod findings;
mod host_copies;
mod memory;
mod pace;
mod support;
mod wall;

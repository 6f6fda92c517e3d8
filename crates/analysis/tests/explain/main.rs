//! The wall time, launch costs, findings and memory section of made-up traces, whose truth is known by construction.

mod apis;
mod batches;
mod cuda;
mod findings;
mod host_copies;
mod memory;
mod pace;
mod page_faults;
mod pools;
mod ranges;
mod ranks;
mod rows;
mod support;
mod wall;

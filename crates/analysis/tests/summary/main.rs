//! The summary of made-up traces, whose truth is known by construction.

mod clocks;
mod estimates;
mod many_processes;
mod stalls;
mod support;
mod timelines;

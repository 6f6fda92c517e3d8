//! Counters and sensors of a made-up GPU, whose true work for each kernel is known by construction.

mod attribution;
mod findings;
mod formulas;
mod placement;
mod properties;
mod sensors;
mod solving;
mod support;

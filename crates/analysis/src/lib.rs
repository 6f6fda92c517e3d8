//! Turns kernelscope's events into figures: statistics, clock alignment and timestamp checks.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.
#![forbid(unsafe_code)]

mod bandwidth;
mod busy;
pub mod clock;
pub mod compare;
mod counters;
mod diagnosis;
mod distribution;
mod estimate;
mod explain;
mod findings;
mod killed;
pub mod live;
mod memory;
mod moments;
mod names;
mod outcome;
pub mod picture;
pub mod reader;
pub mod report;
mod rotation;
mod rules;
mod span;
mod summary;
pub mod timeline;
mod traffic;
pub mod units;
mod warnings;
pub mod window;

pub use bandwidth::gb_per_s;
use busy::Busy;
pub use distribution::{Distribution, Statistics};
pub use killed::describe_killed;
pub use moments::Moments;
pub use outcome::{Outcome, Timing, judge};
pub use rules::{DriverActivity, row_name};
pub use span::{ImpossibleSpan, device_span};
pub use summary::{By, summarize, summarize_part};

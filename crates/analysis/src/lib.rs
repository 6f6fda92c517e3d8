//! Turns kernelscope's events into figures: statistics, clock alignment and timestamp checks.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.
#![forbid(unsafe_code)]

mod base;
pub mod clock;
pub mod compare;
mod diagnosis;
mod findings;
mod main_loop;
mod names;
mod outcome;
mod outputs;
mod passes;
pub mod reader;
pub mod report;
mod resolve;
mod rotation;
mod row_index;
mod rules;
pub mod sites;
mod span;
pub mod units;
mod warnings;
pub mod window;

pub use base::{Distribution, Moments, Statistics, gb_per_s};
pub use outcome::{Outcome, Timing, judge};
pub use outputs::summary::{summarize, summarize_part};
pub use outputs::{html_timeline, live, timeline};
pub use row_index::{By, RowIndex};
pub use rules::{DriverActivity, row_name};
pub use span::{ImpossibleSpan, device_span};
pub use warnings::killed::describe_killed;

//! Profiling sessions, their statistics and their files.
//!
//! Use these through the `kernelscope` crate, which is the stable interface.
// Without a GPU API nothing creates device work, so the code that tracks device work is unused.
#![cfg_attr(not(feature = "opencl"), allow(dead_code))]

mod background;
mod counters;
mod error;
mod event;
mod kinds;
mod log;
mod memory;
mod metadata;
#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
pub mod metal;
#[cfg(all(test, not(all(feature = "metal", any(target_os = "macos", metal_stand_in)))))]
#[allow(dead_code, reason = "only its tests use it here")]
mod metal {
    mod timing;
}
mod metrics;
#[cfg(feature = "opencl")]
pub mod opencl;
mod operation;
mod profile;
mod profiler;
mod range;
mod reader;
mod session;
mod stack;
mod striped;
mod telemetry;

pub use counters::KernelCounters;
pub use error::{Error, Result};
pub use event::{Call, ProfiledEvent, RawTimestamps};
pub use kinds::{AccessPattern, Bound, Kind, Outcome, Segment};
pub use memory::{MemoryAccess, MemoryOperation};
pub use metadata::{Metadata, Value};
pub use metrics::{MetricsRegistry, MetricsSnapshot, OperationMetrics};
pub use operation::Operation;
pub use profile::{DeviceUse, Durations, Export, Format, Profile, Statistics, Summary};
pub use profiler::{Profiler, ProfilerStatistics};
pub use range::Range;
pub use reader::{
    By, Change, Comparison, Diagnosis, Diff, Edge, Events, Finding, OperationChange, Reader,
    Recording, Report, ReportRow, SiteTotals, Suspect, Verdict, Warning, Window,
};
#[doc(hidden)]
pub use session::feed;
pub use session::{DeviceWork, Profiling, Scope, Session, SessionId};
pub use stack::{Frame, Site, Stack};
pub use telemetry::Telemetry;

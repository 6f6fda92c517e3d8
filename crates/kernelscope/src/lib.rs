//! Device timings, statistics and files for a Rust program's own GPU work.
//!
//! Hand a [`Session`] the events that your queue already gives you. The session reads them later, so
//! the queue never stalls. Ending the session gives a [`Profile`].
//!
//! ```
//! # #[cfg(feature = "opencl")] {
//! # use kernelscope::opencl::opencl3::{command_queue::*, context::*, kernel::*, program::*};
//! # let context = Context::from_device(&kernelscope::opencl::default_device()?)?;
//! # let program = Program::create_and_build_from_source(&context, "kernel void tick() {}", "")?;
//! # let kernel = Kernel::create(&program, "tick")?;
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("demo.kscope");
//! use kernelscope::{Format, Session, opencl::Command};
//!
//! let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
//! let session = Session::begin("demo")?;
//! for _ in 0..100 {
//!     let event = unsafe { ExecuteKernel::new(&kernel).set_global_work_size(64).enqueue_nd_range(&queue)? };
//!     session.track(Command::kernel(&kernel, &event))?;
//! }
//! let profile = session.end()?;
//! println!("{profile}");
//! profile.export(path, Format::Trace)?;
//! # assert_eq!(profile.statistics().by_name[0].timed, 100);
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | to | use |
//! | --- | --- |
//! | profile a kernel or a transfer | [`Session::track`], [`Session::wait`], [`Session::profile`] |
//! | time a compilation or an allocation | [`Session::scope`], [`Session::record`] |
//! | name a stretch of the program, to report on it alone | [`Session::range`], [`Range`] |
//! | record measurements of your own | [`Session::record_event`], [`Session::record_memory`] |
//! | get each kernel's hardware counters | `opencl::sample_counters`, [`KernelCounters`] |
//! | read the results | [`Profile::statistics`], [`Profile::events`], [`Profile::memory_operations`] |
//! | write or read files | [`Profile::export`], [`Profile::open`], [`Profile::open_json`] |
//! | read any traces: their report, findings, diagnoses and windows | [`Reader`], [`Report`], [`Window`] |
//! | see which line of a recorded program launched what | [`Report::sites`], [`ProfiledEvent::stack`] |
//! | compare runs from before and after a change | [`Diff`] |
//! | write a trace as the program runs, in flat memory | [`Session::stream_to`] |
//! | end, close or export without blocking an executor | [`Session::end_async`], [`Profiler::close_async`], [`Profile::export_async`] |
//! | manage many sessions | [`Profiler`] |
//! | summarise a service's operations in constant memory | [`OperationMetrics`], [`MetricsRegistry`] |
//! | publish live metrics to Prometheus or by OTLP | [`Telemetry`] |
//! | run kernels, with recovery and a log | the `runtime` module |
//!
//! A value that was not measured is `None`, never zero. No call panics on its input. Sessions log
//! `tracing` events with the target `kernelscope::session`.
//!
//! # Features
//!
//! `opencl` adds the `opencl` module and the runtime's backend for it, and links to no driver.
//! `metal` does the same for Metal, on macOS only. `runtime` adds the `runtime` module. These three
//! are on by default. `counters` lets `opencl::sample_counters` and `opencl::hardware_counters`
//! sample an NVIDIA GPU. `parquet`, `perfetto` and `pprof` add those export [`Format`]s. `prometheus`
//! and `otlp` add [`Telemetry`]'s exporters. Only `otlp` compiles any C, for TLS.
#![forbid(unsafe_code)]

#[cfg(feature = "runtime")]
pub mod runtime;

#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
#[doc(inline)]
pub use kernelscope_profiler::metal;
#[cfg(feature = "opencl")]
#[doc(inline)]
pub use kernelscope_profiler::opencl;
#[doc(inline)]
pub use kernelscope_profiler::{
    AccessPattern, Bound, By, Call, Change, Comparison, DeviceUse, DeviceWork, Diagnosis, Diff,
    Durations, Edge, Error, Events, Export, Finding, Format, Frame, KernelCounters, Kind,
    MemoryAccess, MemoryOperation, Metadata, MetricsRegistry, MetricsSnapshot, Operation,
    OperationChange, OperationMetrics, Outcome, Profile, ProfiledEvent, Profiler,
    ProfilerStatistics, Profiling, Range, RawTimestamps, Reader, Recording, Report, ReportRow,
    Result, Scope, Segment, Session, SessionId, Site, SiteTotals, Stack, Statistics, Summary,
    Suspect, Telemetry, Value, Verdict, Warning, Window,
};

//! OpenCL programs and drivers with known behaviour, for tests and benchmarks.
//!
//! The C sources in `workloads/` are embedded and compiled at first use, so a test binary needs only
//! a C compiler where it runs.
//!
//! ```no_run
//! use kernelscope_testkit::{Driver, Loader, program};
//!
//! let mut storm = std::process::Command::new(program("clwork"));
//! Driver::Null.select(&mut storm);
//! Loader::Toolkit.select(&mut storm);
//! assert!(storm.args(["storm", "1000"]).status()?.success());
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Every function panics, naming the remedy, when something it needs is missing.

mod compile;
mod driver;
mod folders;
mod isolation;
mod kineto;
mod loader;
#[cfg(metal_stand_in)]
pub mod metal;
mod metrics;
mod pytorch;
mod sources;
mod stand_in;

pub use compile::{
    cuda_program, has_cuda_12, layer, nvtx_program, program, program_as_library,
    program_with_lines, sanitized_program, script, toolkit,
};
pub use driver::Driver;
pub use folders::{cpython, nvidia, pprof, python};
pub use isolation::{in_child, isolated};
pub use kineto::TrainingJob;
pub use loader::Loader;
pub use metrics::metric;
pub use pytorch::{pytorch, torch_launcher};
pub use stand_in::{StandIn, collector, replay};

//! Exports single events, for the command line and the library alike. docs/export.md has the formats.

mod columns;
mod csv;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "perfetto")]
mod perfetto;
mod relay;
mod rows;

#[cfg(feature = "parquet")]
pub use self::parquet::write_parquet;
pub use csv::write_csv;
pub use json::{FORMAT_VERSION, write_json};
#[cfg(feature = "perfetto")]
pub use perfetto::write_perfetto;

use kernelscope_analysis::timeline::Timeline;
use kernelscope_trace::Trace;
use std::io;
use std::sync::atomic::AtomicBool;

/// Why an export stopped early.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    /// A trace could not be read.
    #[error(transparent)]
    Read(#[from] kernelscope_trace::Error),
    /// The output could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
    /// The caller asked.
    #[error("the export was cancelled")]
    Cancelled,
}

/// What an export reads.
#[derive(Debug)]
pub struct Input<'a> {
    /// The traces.
    pub traces: &'a mut [Trace],
    /// Where in them to start.
    pub timeline: Timeline,
    /// Stops the export once it is true.
    pub cancel: &'a AtomicBool,
}

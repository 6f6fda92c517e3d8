//! Exports single events, for the command line and the library alike. docs/export.md has the formats.

mod columns;
mod csv;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "perfetto")]
mod perfetto;
mod pipeline;
mod rows;
mod shape_cache;
mod stacks;
mod trace;

#[cfg(feature = "parquet")]
pub use self::parquet::write_parquet;
pub use csv::write_csv;
pub use json::{FORMAT_VERSION, write_json};
#[cfg(feature = "perfetto")]
pub use perfetto::write_perfetto;
pub use trace::write_trace;

use kernelscope_analysis::reader::{Events, Reader};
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
    /// The caller cancelled the export.
    #[error("the export was cancelled")]
    Cancelled,
}

/// Writes one format.
pub type Exporter = fn(&mut dyn io::Write, Input<'_>) -> Result<(), Stopped>;

/// What an exporter reads.
#[derive(Debug)]
pub struct Input<'a> {
    /// The run, for its report or its statistics.
    pub reader: &'a Reader,
    /// The run's events.
    pub events: Events,
    /// Stops the export when set to true.
    pub cancel: &'a AtomicBool,
}

//! Converts a trace of PyTorch's profiler to kernelscope's format, so that everything that reads a trace reads it too.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.
//!
//! The file lists operators, calls, kernels and Python frames apart, in any order. So it is read once, into records that
//! are sorted on disk, and memory does not grow with the file:
//!
//! ```text
//! JSON ─► document ─► profile ─┬─ host spans, by time ─► sweep ─► calls, by correlation ─┬─► join ─► trace
//!                              └─ the device's records, by correlation ──────────────────┘
//! ```
#![forbid(unsafe_code)]

mod calls;
mod collectives;
mod contexts;
mod convert;
mod document;
mod error;
mod event;
mod join;
mod json;
mod operators;
mod output;
mod profile;
mod python;
mod records;
mod samples;
mod scalars;
mod sort;
mod sweep;
mod tables;

use error::Failure;
use kernelscope_trace::{Error, Problem, Trace};
use std::fs::File;
use std::io::{BufWriter, Seek};
use std::path::Path;

/// Opens a trace of kernelscope or of PyTorch's profiler, which are told apart by their content.
pub fn open(path: &Path) -> Result<Trace, Error> {
    match Trace::open(path) {
        Err(Error { problem: Problem::Foreign, .. }) => {
            let converted =
                convert(path).map_err(|it| Error { path: path.into(), problem: it.into() });
            Trace::from_stream(path, converted?)
        }
        opened => opened,
    }
}

/// A temporary file that holds the converted trace.
fn convert(path: &Path) -> Result<File, Failure> {
    let profile = document::read(json::Json::open(path)?)?;
    let out = convert::write(profile, BufWriter::new(tempfile::tempfile()?))?;
    let mut file = out.into_inner().map_err(|error| error.into_error())?;
    file.rewind()?;
    Ok(file)
}

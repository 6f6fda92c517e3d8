//! A trace that a comparison opens several times.

use kernelscope_trace::{Error, Trace};
use std::path::PathBuf;

/// A file of kernelscope's own is opened again for each read, so that memory does not grow with the runs. A converted trace
/// stays open, since converting takes far longer than reading.
#[derive(Clone)]
pub(super) struct Input {
    pub(super) path: PathBuf,
    converted: Option<Trace>,
}

impl Input {
    pub(super) fn new(trace: Trace) -> Self {
        Self {
            path: trace.path().into(),
            converted: trace.ending().import.is_some().then_some(trace),
        }
    }

    pub(super) fn open(&self) -> Result<Trace, Error> {
        self.converted.clone().map_or_else(|| Trace::open(&self.path), Ok)
    }
}

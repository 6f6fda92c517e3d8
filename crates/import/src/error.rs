//! Why a file could not be converted.

use kernelscope_trace::Problem;
use std::io;

/// The largest event, and the largest other value of the file's outer object.
pub(crate) const MOST_VALUE_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The file could not be read, or is no JSON at all.
    #[error(transparent)]
    Input(Problem),
    #[error(
        "cannot convert it in {}: {source}; set TMPDIR to a folder with room",
        std::env::temp_dir().display()
    )]
    Scratch {
        #[from]
        source: io::Error,
    },
    #[error("it is JSON, but not a trace of PyTorch's profiler: {0}")]
    OtherJson(&'static str),
    #[error("it is not valid JSON: {reason} at byte {offset}")]
    Malformed { reason: String, offset: u64 },
    #[error(
        "it has a JSON value of more than {} MiB at byte {offset}, which is past the limit for a PyTorch trace",
        MOST_VALUE_BYTES >> 20
    )]
    LargeValue { offset: u64 },
    #[error("it has {0}, which is past the limit for a PyTorch trace")]
    Limit(String),
    #[error(
        "this PyTorch trace has no kernel, copy or memset of a GPU; run the model on a GPU, and record with \
         ProfilerActivity.CUDA in the profiler's `activities`"
    )]
    NoGpuWork,
    #[error(
        "the JSON is cut short before the first kernel, copy or memset; copy or export the trace again"
    )]
    CutBeforeGpuWork,
    #[error("it merges the PyTorch traces of several processes; give one file for each rank")]
    SeveralProcesses,
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Input(problem) => problem,
            Failure::Scratch { ref source } => {
                Self::Io(io::Error::new(source.kind(), failure.to_string()))
            }
            _ => Self::NotImportable(failure.to_string()),
        }
    }
}

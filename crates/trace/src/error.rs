//! Why a trace could not be read.

use std::path::PathBuf;

/// A trace that could not be read at all. Damage is no error: see [`Condition`](crate::Condition).
#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {problem}", path.display())]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with the file.
    pub problem: Problem,
}

/// What is wrong with a file that was given as a trace.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// The operating system could not open or read the file.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The path is a folder, a pipe or a device.
    #[error("it is not a regular file; give the path of a .kscope trace")]
    NotAFile,
    /// The file is empty.
    #[error("the file is empty")]
    Empty,
    /// The file ends within its header.
    #[error("the trace ends within its header, so it holds no events")]
    TooShort,
    /// The file is not a trace.
    #[error("it is not a kernelscope trace")]
    Foreign,
    /// The file may be another profiler's, and cannot be converted. The message says why.
    #[error("{0}")]
    NotImportable(String),
    /// This release does not know the trace's format version.
    #[error(
        "it has trace format version {0}, and this kernelscope reads up to version {current}; \
         upgrade kernelscope",
        current = crate::VERSION
    )]
    NewerVersion(u32),
    /// The trace needs a feature that a later release added.
    #[error("it needs features of a newer trace format; upgrade kernelscope")]
    NewerFeature,
}

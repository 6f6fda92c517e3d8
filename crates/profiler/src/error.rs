//! What can go wrong, and what to do about it.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// The result of a call to this library.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message says what to do.
///
/// ```
/// use kernelscope::{Error, Session};
///
/// assert!(matches!(Session::begin("  "), Err(Error::BlankName)));
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A session or an operation was given no name.
    #[error("the name is blank; give one that will identify this in the statistics")]
    BlankName,
    /// A transfer was given a size of 0.
    #[error("a transfer cannot be of 0 bytes; give the size that was enqueued")]
    EmptyTransfer,
    /// A transfer was given a [`Kind`](crate::Kind) that is not a transfer.
    #[error("{0} is not a transfer; use Kind::HostToDevice, DeviceToHost or DeviceToDevice")]
    NotATransfer(crate::Kind),
    /// Some other argument is not valid.
    #[error("{0}")]
    InvalidArgument(String),
    /// The session has ended.
    #[error(
        "the session has ended, or its Profiler was dropped; begin another, and keep its Profiler \
         for as long as it records"
    )]
    Ended,
    /// A handle was null. The field names the handle's type.
    #[error("the {0} handle is null; check that the call that should have made it succeeded")]
    NullHandle(&'static str),
    /// The event's queue was created without profiling, so it takes no timestamps.
    #[error("the event's queue is not profiled; create it with CL_QUEUE_PROFILING_ENABLE")]
    ProfilingDisabled,
    /// The command ended in an error. The session counts it as failed.
    #[error(
        "{name} failed on the device with {code_name} ({code}); check its arguments and the \
         commands that it waited for"
    )]
    #[non_exhaustive]
    CommandFailed {
        /// The command's name.
        name: String,
        /// The driver's code.
        code: i32,
        /// That code's name.
        code_name: String,
    },
    /// The command ended, but has no usable times. The session counts it as invalid.
    #[error(
        "the driver gave missing or impossible timestamps for {0}; update the driver, or time the \
         command on the host with Session::scope"
    )]
    InvalidTimestamps(String),
    /// The command had not ended in the time allowed. Nothing was recorded.
    #[error("the command had not ended after {0:?}; allow longer, or hand it to Session::track")]
    TimedOut(Duration),
    /// A Metal command buffer was waited for, but no thread committed it within 2 seconds. Nothing
    /// was recorded.
    #[error(
        "the command buffer has not been committed, so it cannot end; commit it before waiting, or \
         hand it to Session::track"
    )]
    NotCommitted,
    /// There is no driver or no device.
    #[error("{0}")]
    NoDriver(String),
    /// The driver refused a query.
    #[error(
        "the driver refused {call} with {code_name} ({code}); check that the handle is still valid"
    )]
    #[non_exhaustive]
    Driver {
        /// The API call.
        call: &'static str,
        /// The driver's code.
        code: i32,
        /// That code's name.
        code_name: String,
    },
    /// The device's hardware counters cannot be read.
    #[error("there are no hardware counters for {device}: {reason}")]
    #[non_exhaustive]
    NoCounters {
        /// The device's name.
        device: String,
        /// Why the counters cannot be read.
        reason: String,
    },
    /// A trace or a JSON export could not be read.
    #[error("cannot read {}: {reason}", place(path, "the input"))]
    #[non_exhaustive]
    Read {
        /// The file's path, if the input was a file.
        path: Option<PathBuf>,
        /// What is wrong with the input. Bad content is [`io::ErrorKind::InvalidData`].
        reason: io::Error,
    },
    /// A [`Window`](crate::Window) cannot be placed in the run, for example because no range has its name.
    #[error("{0}")]
    Window(String),
    /// The traces of a [`Diff`](crate::Diff) cannot be compared, for example because one is on both sides.
    #[error("{0}")]
    Comparison(String),
    /// An export or a streamed trace could not be written. A failed export leaves an existing file
    /// unchanged.
    #[error("cannot write {}: {reason}", place(path, "the export"))]
    #[non_exhaustive]
    Write {
        /// The file's path, if the output was a file.
        path: Option<PathBuf>,
        /// What went wrong.
        reason: io::Error,
    },
    /// An export would have replaced the file that its profile came from.
    #[error("{} is the profile's own input, and would be overwritten; choose another path", .0.display())]
    OverwritesInput(PathBuf),
    /// An export was cancelled. An existing file is unchanged.
    #[error("the export was cancelled")]
    Cancelled,
    /// The system could not start a thread that the call needs. Nothing has changed.
    #[error("cannot start a thread: {0}; raise the limit on processes or on memory")]
    Thread(io::Error),
    /// Live metrics cannot be served or sent.
    #[error("{0}")]
    Telemetry(io::Error),
}

fn place(path: &Option<PathBuf>, otherwise: &str) -> String {
    path.as_ref().map_or_else(|| otherwise.into(), |path| path.display().to_string())
}

impl Error {
    pub(crate) fn unreadable(error: kernelscope_trace::Error) -> Self {
        let path = Some(error.path).filter(|path| !path.as_os_str().is_empty());
        let reason = match error.problem {
            kernelscope_trace::Problem::Io(error) => error,
            other => io::Error::new(io::ErrorKind::InvalidData, other.to_string()),
        };
        Self::Read { path, reason }
    }
}

/// Returns [`Error::InvalidArgument`] with `message` if `holds` is false.
pub(crate) fn require(holds: bool, message: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::InvalidArgument(message.into())) }
}

pub(crate) fn require_name(name: &str) -> Result<()> {
    if name.trim().is_empty() { Err(Error::BlankName) } else { Ok(()) }
}

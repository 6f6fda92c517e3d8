//! What can go wrong, and which class of recovery applies.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// The result of a call to the runtime.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the runtime does about a driver's error.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorClass {
    /// The runtime retries after a delay, unless Metal stopped the command for running too long.
    Transient,
    /// The runtime frees what memory it can, and retries.
    OutOfMemory,
    /// The runtime reopens the device.
    DeviceLost,
    /// The runtime does not retry: the source or an argument is wrong.
    Permanent,
}

#[derive(Debug)]
struct Details {
    class: ErrorClass,
    call: &'static str,
    code: Option<i32>,
    text: String,
    /// Whether running the command again would do harm.
    forbids_retry: bool,
}

/// A driver's refusal of a call, or a command's failure on the device.
#[derive(Clone, Debug)]
pub struct DriverError(Arc<Details>);

impl DriverError {
    #[cold]
    pub(crate) fn new(
        class: ErrorClass,
        call: &'static str,
        code: Option<i32>,
        text: impl Into<String>,
    ) -> Self {
        Self(Arc::new(Details { class, call, code, text: text.into(), forbids_retry: false }))
    }

    /// Marks this error as one whose command must not be sent to the device again.
    #[allow(dead_code, reason = "only Metal has such")]
    pub(crate) fn forbidding_retry(&self) -> Self {
        Self(Arc::new(Details { text: self.0.text.clone(), forbids_retry: true, ..*self.0 }))
    }

    pub(crate) fn is_worth_a_retry(&self) -> bool {
        self.class() == ErrorClass::Transient && !self.0.forbids_retry
    }

    pub(crate) fn no_thread(error: std::io::Error) -> Self {
        Self::new(
            ErrorClass::Transient,
            "starting a thread",
            error.raw_os_error(),
            error.to_string(),
        )
    }

    /// A copy of this error with another class.
    pub(crate) fn as_class(&self, class: ErrorClass) -> Self {
        Self::new(class, self.0.call, self.code(), self.text())
    }

    /// The error's class.
    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// The call or step that failed, such as `clBuildProgram`.
    pub fn call(&self) -> &str {
        self.0.call
    }

    /// The driver's own code, where it gave one.
    pub fn code(&self) -> Option<i32> {
        self.0.code
    }

    /// The driver's text: the code's name, and a compiler's messages on the lines after it.
    pub fn text(&self) -> &str {
        &self.0.text
    }
}

impl fmt::Display for DriverError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} failed", self.call())?;
        if let Some(code) = self.code() {
            write!(f, " with code {code}")?;
        }
        write!(f, ": {}", self.text())
    }
}

impl std::error::Error for DriverError {}

/// Why a call or an operation failed.
///
#[doc = setting!()]
/// let error = stream.submit(x.upload(&[0.0; 3])).unwrap_err();
/// assert!(matches!(error, Error::InvalidArgument(_)));
/// assert_eq!(error.class(), Some(ErrorClass::Permanent));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The driver or the device failed, and recovery did not help.
    #[error(transparent)]
    Driver(#[from] DriverError),
    /// An argument is wrong, or beyond the device's limits. The driver never saw it.
    #[error("{0}")]
    InvalidArgument(String),
    /// An encoder was asked to dispatch before it had a pipeline.
    #[error("the encoder has no pipeline; set one before dispatching")]
    MissingPipeline,
    /// An encoder was asked to dispatch with one of the kernel's arguments not set.
    #[error("argument {index} of {kernel:?} is not set; bind it before dispatching")]
    #[non_exhaustive]
    MissingArgument {
        /// The kernel's name.
        kernel: String,
        /// The argument's index.
        index: usize,
    },
    /// These nodes of a graph depend on one another.
    #[error("the nodes {0:?} depend on one another in a cycle; remove one of those dependencies")]
    Cycle(Vec<String>),
    /// A graph's node depends on a name that no node has.
    #[error("the node {node:?} depends on {dependency:?}, which is not in the graph; add it")]
    #[non_exhaustive]
    UnknownDependency {
        /// The node's name.
        node: String,
        /// The name that it depends on.
        dependency: String,
    },
    /// A graph's node did not run, because the node of this name did not succeed.
    #[error("cancelled, because the node {0:?} did not succeed; see that node's error")]
    Cancelled(String),
    /// A buffer's or texture's contents were needed, and are gone.
    #[error("the contents of {name:?} were lost ({cause}); write all of it again")]
    #[non_exhaustive]
    ContentsLost {
        /// The buffer's or texture's name.
        name: String,
        /// The failure that lost the contents.
        cause: Box<Error>,
    },
    /// The operation was on the device behind an operation that failed, and could not be run again.
    #[error(
        "an earlier operation failed while this one was on the device; submit it again, or mark it \
         repeatable if that is safe"
    )]
    Disrupted,
    /// The circuit breaker is open, and will let a probe through after this long.
    #[error("the device has failed repeatedly, and is rested for another {0:.1?}; try again then")]
    BreakerOpen(Duration),
    /// The wait timed out after this long. The work may still finish.
    #[error("it had not finished after {0:?}; allow longer, or check the runtime's health")]
    TimedOut(Duration),
    /// All streams stayed in use until the timeout. The field is the limit on streams.
    #[error("all {0} streams are in use; drop one, or raise Options::max_streams")]
    TooManyStreams(usize),
    /// The limit on live events has been reached. The field is that limit.
    #[error("{0} events are alive; drop some, or raise Options::max_events")]
    TooManyEvents(usize),
    /// A device time was requested, but no trustworthy time is available.
    #[error(
        "there is no device time: the work ran on the CPU fallback or was disrupted, or the driver \
         gave impossible timestamps; measure again"
    )]
    NotTimed,
    /// The runtime is paused.
    #[error("the runtime is paused; resume it first")]
    Paused,
    /// The runtime has been closed.
    #[error("the runtime has been closed or dropped; keep it for as long as its work runs")]
    Closed,
    /// The profiler could not begin or end a session.
    #[error("the profiler failed: {0}")]
    Profiler(Arc<kernelscope_profiler::Error>),
}

impl Error {
    /// The class of a driver's error, or `Permanent` for a mistake that the runtime caught itself.
    /// The other errors describe a consequence or a state, and have no class.
    pub fn class(&self) -> Option<ErrorClass> {
        match self {
            Self::Driver(error) => Some(error.class()),
            Self::InvalidArgument(_)
            | Self::MissingPipeline
            | Self::MissingArgument { .. }
            | Self::Cycle(_)
            | Self::UnknownDependency { .. } => Some(ErrorClass::Permanent),
            _ => None,
        }
    }

    /// Lost contents spread from buffer to buffer, so only the original cause is kept.
    pub(crate) fn contents_lost(name: &str, cause: &Self) -> Self {
        let cause = match cause {
            Self::ContentsLost { cause, .. } => cause.clone(),
            other => Box::new(other.clone()),
        };
        Self::ContentsLost { name: name.into(), cause }
    }

    pub(crate) fn profiler(error: kernelscope_profiler::Error) -> Self {
        Self::Profiler(Arc::new(error))
    }
}

/// Leaves the function with [`Error::InvalidArgument`] and a formatted message, unless a condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::Error::InvalidArgument(format!($($message)+)));
        }
    };
}
pub(crate) use require;

/// Refuses a name that would identify nothing in a log or a profile.
pub(crate) fn require_name(name: &str) -> Result<()> {
    require!(!name.trim().is_empty(), "the name is blank; give one that identifies this");
    require!(name.len() <= 4096, "the name is longer than 4,096 bytes; shorten it");
    Ok(())
}

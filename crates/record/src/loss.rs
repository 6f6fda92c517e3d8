//! Why an event was dropped, or a command has no times. A trace stores these, and warnings name them.

use std::io;

macro_rules! causes {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $cause:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum $name {
            $($(#[$each])* $cause = $code,)*
        }

        impl $name {
            /// Every cause, in the order of the stored codes.
            pub const ALL: &[Self] = &[$(Self::$cause),*];

            /// The cause with this stored code, unless a later release added it.
            pub fn from_code(code: u64) -> Option<Self> {
                Self::ALL.iter().copied().find(|&cause| cause as u64 == code)
            }
        }
    };
}

causes! {
    /// Why an event was dropped.
    Loss {
        /// The disk had no more room than the reserve that is left to the program.
        DiskFull = 1,
        /// The user's disk quota was used up.
        Quota = 2,
        /// The regions reached their cap while the launcher was not emptying them.
        LauncherBehind = 3,
        /// The regions reached their cap because the trace could not be written.
        TraceUnwritable = 4,
        /// The regions reached their cap because open records held them.
        OpenRecords = 5,
        /// The regions reached their cap because live threads and processes held them.
        LiveThreads = 6,
        /// `RLIMIT_FSIZE` was below a region's size.
        FileSizeLimit = 7,
        /// No file descriptor was free.
        Descriptors = 8,
        /// A region could not be mapped.
        Memory = 9,
        /// The process could not reach the spool, and the launcher did not answer.
        Unreachable = 10,
        /// The file system gave another error.
        FileSystem = 11,
        /// A signal handler made the call while its thread was appending a record.
        SignalHandler = 12,
        /// CUPTI had no buffer for the record.
        CuptiBuffers = 13,
    }
}

causes! {
    /// Why a command that the driver accepted has no times.
    UntimedCause {
        /// The driver would not turn profiling on for the queue.
        QueueNotProfiled = 1,
        /// The queue had as many unfinished commands as the agent tracks.
        PendingLimit = 2,
        /// The thread was cancelled in the call.
        Cancelled = 3,
        /// The command was still running when the agent had to take CUPTI's buffers back.
        OutlastedCuptiBuffers = 4,
        /// CUPTI gave no times for the command.
        NoCuptiRecord = 5,
    }
}

impl From<io::Error> for Loss {
    /// The cause, where making or mapping a region's file failed.
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            StorageFull => Self::DiskFull,
            QuotaExceeded => Self::Quota,
            FileTooLarge => Self::FileSizeLimit,
            OutOfMemory => Self::Memory,
            NotFound | NotADirectory | PermissionDenied | ReadOnlyFilesystem => Self::Unreachable,
            _ if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                Self::Descriptors
            }
            _ => Self::FileSystem,
        }
    }
}

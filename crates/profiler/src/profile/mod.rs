//! A finished session, or one opened trace: a [`Reader`] whose statistics have been computed.

mod export;
mod import;
mod statistics;

pub use export::{Export, Format};
pub use statistics::{DeviceUse, Durations, Statistics, Summary};

use crate::memory::time_after;
use crate::reader::plain_text;
use crate::session::Catalog;
use crate::{Error, Events, MemoryOperation, Reader, Result, SessionId, Warning};
use kernelscope_analysis::reader as analysis;
use kernelscope_analysis::timeline::Overview;
use kernelscope_export::table::{self, Length};
use kernelscope_trace::{Builder, Ending, Event, Measurement, Process, Recording, Trace};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, io};

/// The parts from which a trace is built in memory.
pub(crate) struct Parts<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) ending: Ending,
    pub(crate) catalog: Catalog,
    pub(crate) processes: Vec<ProcessEvents<'a>>,
    pub(crate) measurements: &'a [Measurement],
}

/// One process's events, each with its attributes.
pub(crate) struct ProcessEvents<'a> {
    pub(crate) pid: Option<u32>,
    pub(crate) events: Vec<(Event, &'a [u8])>,
}

impl Parts<'_> {
    fn build(self) -> io::Result<Trace> {
        let mut builder = Builder::new(Vec::new(), self.recording)?;
        for (frames, labels) in &self.catalog.imported_stacks {
            builder.stack(frames, labels);
        }
        self.catalog.define_all(builder.dictionary_mut());
        for ProcessEvents { pid, mut events } in self.processes {
            let name = self.recording.name.clone();
            let process =
                builder.add_process(pid.map(|pid| Process { pid, name, ..Process::default() }));
            builder.write(process, &mut events)?;
        }
        self.measurements.iter().try_for_each(|measurement| builder.measurement(measurement))?;
        Trace::from_bytes(builder.finish(&self.ending)?).map_err(io::Error::other)
    }
}

/// What a JSON export says besides its events.
pub(crate) struct Imported {
    path: Option<PathBuf>,
    /// The ids and messages of the export's warnings. The exported events alone may not show their
    /// causes.
    warnings: Vec<(String, String)>,
}

#[derive(Debug)]
struct Contents {
    reader: Reader,
    statistics: Statistics,
    warnings: Vec<Warning>,
}

/// A session that has ended, or any trace: its events, its statistics and its files.
///
/// A profile prints as the table of `kernelscope report`, and its [`reader`](Self::reader) has the findings
/// and windows. A clone is cheap. Two profiles are equal if their identity, statistics and events are.
///
/// ```
/// use kernelscope::{Format, Kind, Operation, Profile, Session};
/// use std::time::Duration;
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("start-up.kscope");
///
/// let session = Session::begin("start-up")?;
/// session.record(Operation::new(Kind::Compile, "filters.cl"), Duration::from_millis(120))?;
/// let profile = session.end()?;
/// assert!(profile.to_string().contains("filters.cl"));
///
/// profile.export(&path, Format::Trace)?;
/// assert_eq!(Profile::open(&path)?, profile);
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Clone)]
pub struct Profile(Arc<Contents>);

impl Profile {
    /// Opens a `.kscope` trace, of a session or of `kernelscope run`. It may be live, cut short or
    /// damaged. Its events stay in the file, so memory use does not grow with the trace.
    ///
    /// # Errors
    /// [`Error::Read`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Reader::open(path)?)
    }

    fn new(reader: Reader) -> Result<Self> {
        let overview = reader.inner.overview().map_err(Error::unreadable)?;
        let warnings =
            overview.warnings.iter().cloned().map(|(id, message)| Warning { id, message });
        let (warnings, statistics) = (warnings.collect(), Statistics::of(overview));
        Ok(Self(Arc::new(Contents { reader, statistics, warnings })))
    }

    /// The profile of events that are in memory.
    pub(crate) fn assemble(parts: Parts<'_>, imported: Option<Imported>) -> Result<Self> {
        let trace = parts.build().map_err(|reason| Error::Write { path: None, reason })?;
        let (mut reader, mut input) = (analysis::Reader::new([trace]), None);
        if let Some(Imported { path, warnings }) = imported {
            reader.replace_warnings(warnings).map_err(Error::unreadable)?;
            input = path;
        }
        Self::new(Reader::new(reader, input))
    }

    /// The reader of the profile's trace, for the report, the findings and windows.
    pub fn reader(&self) -> &Reader {
        &self.0.reader
    }

    fn overview(&self) -> &Overview {
        self.reader()
            .inner
            .overview()
            .expect("a profile's overview is computed when the profile is made")
    }

    fn recording(&self) -> Option<&Recording> {
        self.overview().recordings.first()?.0.as_ref()
    }

    /// The recording's id. The id, the name and the times are absent only if the trace's start is damaged.
    pub fn id(&self) -> Option<SessionId> {
        self.recording().map(|it| SessionId(it.id))
    }

    /// The session's name, or the recorded program's.
    pub fn name(&self) -> Option<&str> {
        self.recording().map(|it| it.name.as_str())
    }

    /// When the recording began. The events' times count from here.
    pub fn start_time(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(Duration::from_nanos(self.recording()?.start_unix_ns))
    }

    /// When the recording ended, or when its last event ended if that is later.
    pub fn end_time(&self) -> Option<SystemTime> {
        time_after(self.start_time()?, self.overview().recordings.first()?.1.end_ns)
    }

    /// Whether the profile holds the whole recording: nothing was killed, dropped, cut short or damaged.
    pub fn is_complete(&self) -> bool {
        self.overview().report.complete
    }

    /// Warnings to read before trusting the figures.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.warnings
    }

    /// The statistics by kind and by name.
    pub fn statistics(&self) -> &Statistics {
        &self.0.statistics
    }

    /// The events, in the order in which they were enqueued or called.
    pub fn events(&self) -> Events {
        self.reader().events()
    }

    /// The profile of each transfer, fill, map, allocation and release, and of any other event that
    /// has memory figures.
    pub fn memory_operations(&self) -> impl Iterator<Item = Result<MemoryOperation>> + use<> {
        let origin = self.start_time();
        self.events()
            .filter_map(move |event| event.map(|it| MemoryOperation::of(it, origin)).transpose())
    }
}

impl PartialEq for Profile {
    fn eq(&self, other: &Self) -> bool {
        let identity = |it: &Self| (it.id(), it.start_time(), it.end_time(), it.is_complete());
        let mut theirs = other.events();
        let is_next =
            |ours: Result<_>| matches!((ours, theirs.next()), (Ok(a), Some(Ok(b))) if a == b);
        identity(self) == identity(other)
            && self.name() == other.name()
            && self.statistics() == other.statistics()
            && self.events().all(is_next)
            && theirs.next().is_none()
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Profile");
        fields.field("id", &self.id()).field("name", &self.name());
        fields.field("statistics", self.statistics()).finish_non_exhaustive()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        plain_text(|out| table::write(out, &self.overview().report, Length::Full)).fmt(f)
    }
}

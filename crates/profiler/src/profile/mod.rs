//! A finished session, or an opened trace. Either is a trace, so one reader serves both.

mod export;
mod import;
mod statistics;

pub use export::{Export, Format};
pub use statistics::{DeviceUse, Durations, Statistics, Summary};

use crate::memory::time_after;
use crate::session::Catalog;
use crate::striped::lock;
use crate::{Error, MemoryOperation, ProfiledEvent, Result, SessionId};
use kernelscope_analysis::timeline::{Overview, Timeline};
use kernelscope_analysis::window::Window;
use kernelscope_export::table::{self, Length};
use kernelscope_trace::{
    Ending, Event, Measurement, Name, NameId, Process, ProcessId, Record, Recording, Trace, Writer,
};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fmt, io};

/// Something to know about a measurement before trusting its figures.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about, as in `kernelscope report`: `invalid_timestamps`, `damaged` and so on.
    pub id: String,
    /// A sentence or two for people.
    pub message: String,
}

/// A process's id, and its events with their attributes.
type Recorded<'a> = (Option<u32>, Vec<(Event, &'a [u8])>);

/// Sorts events with their attributes, and gives their records.
pub(crate) fn in_time_order<'a>(
    events: &'a mut [(Event, &[u8])],
) -> impl Iterator<Item = Record<'a>> {
    events.sort_by_cached_key(|(event, _)| event.host_begin_ns());
    let events: &'a [(Event, &'a [u8])] = events;
    events.iter().map(|(event, attributes)| Record { event, waits: &[], attributes })
}

/// What a JSON export adds to its events.
pub(crate) struct Provenance {
    input: Option<PathBuf>,
    /// The events may no longer give cause for these.
    warnings: Vec<(String, String)>,
    /// The names of CUDA kernels, with their registers and shared memory.
    kernels: FxHashMap<Name, NameId>,
}

#[derive(Debug)]
struct Contents {
    trace: Mutex<[Trace; 1]>,
    start: Timeline,
    overview: Overview,
    statistics: Statistics,
    warnings: Vec<Warning>,
    input: Option<PathBuf>,
}

/// A session that has ended, or any trace: its events, its statistics and its files.
///
/// It prints as the table of `kernelscope report`. A clone is cheap. Two are equal when their
/// identity, their statistics and all their events are.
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
    /// damaged. Its events stay in the file, so memory does not grow with it.
    ///
    /// # Errors
    /// [`Error::Read`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let trace = Trace::open(&path).map_err(Error::unreadable)?;
        Self::new(trace, path.as_ref().canonicalize().ok(), None)
    }

    fn new(
        trace: Trace,
        input: Option<PathBuf>,
        warnings: Option<Vec<(String, String)>>,
    ) -> Result<Self> {
        let mut trace = [trace];
        let start = Timeline::new(&mut trace).map_err(Error::unreadable)?;
        let start = start.within(Window::kept(&trace));
        let mut overview = Overview::new(&mut trace, &start).map_err(Error::unreadable)?;
        if let Some(warnings) = warnings {
            overview.warnings = warnings;
        }
        let warnings =
            overview.warnings.iter().cloned().map(|(id, message)| Warning { id, message });
        let (warnings, statistics) = (warnings.collect(), Statistics::of(&overview));
        let trace = Mutex::new(trace);
        Ok(Self(Arc::new(Contents { trace, start, overview, statistics, warnings, input })))
    }

    /// The profile of events that are at hand.
    pub(crate) fn assemble(
        recording: &Recording,
        ending: &Ending,
        catalog: Catalog,
        (processes, measured): (Vec<Recorded<'_>>, &[Measurement]),
        provenance: Option<Provenance>,
    ) -> Result<Self> {
        let write = || {
            let mut dictionary = catalog.into_dictionary();
            for (name, &id) in provenance.iter().flat_map(|it| &it.kernels) {
                dictionary.define_name(id, name);
            }
            let mut writer = Writer::new(Vec::new(), recording)?;
            // An unknown process comes first, while the dictionary defines none.
            for (number, (pid, mut records)) in (1..).zip(processes) {
                if let Some(pid) = pid {
                    let name = recording.name.clone();
                    dictionary.define_process(&Process { pid, name, ..Process::default() });
                }
                writer.write(ProcessId::new(number), &dictionary, in_time_order(&mut records))?;
            }
            measured.iter().try_for_each(|it| writer.measurement(it))?;
            Trace::from_bytes(writer.finish(ending)?).map_err(io::Error::other)
        };
        let trace = write().map_err(|reason| Error::Write { path: None, reason })?;
        let (input, warnings) = provenance.map(|it| (it.input, it.warnings)).unzip();
        Self::new(trace, input.flatten(), warnings)
    }

    fn recording(&self) -> Option<&Recording> {
        self.0.overview.recordings.first()?.0.as_ref()
    }

    /// Its id. This, its name and its times are absent only where a trace's beginning is damaged.
    pub fn id(&self) -> Option<SessionId> {
        self.recording().map(|it| SessionId(it.id))
    }

    /// The session's name, or the recorded program's.
    pub fn name(&self) -> Option<&str> {
        self.recording().map(|it| it.name.as_str())
    }

    /// When it began. The events' times count from here.
    pub fn start_time(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(Duration::from_nanos(self.recording()?.start_unix_ns))
    }

    /// When it ended, or when its last event did, if that is later.
    pub fn end_time(&self) -> Option<SystemTime> {
        time_after(self.start_time()?, self.0.overview.recordings.first()?.1.end_ns)
    }

    /// Whether it holds the whole recording: nothing was killed, dropped, cut short or damaged.
    pub fn is_complete(&self) -> bool {
        self.0.overview.report.complete
    }

    /// What to know before trusting the figures.
    pub fn warnings(&self) -> &[Warning] {
        &self.0.warnings
    }

    /// Its statistics.
    pub fn statistics(&self) -> &Statistics {
        &self.0.statistics
    }

    /// Its events, in the order in which they were enqueued or called.
    pub fn events(&self) -> Events {
        Events { profile: self.clone(), timeline: Some(self.0.start.clone()) }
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
        let mut styled = Vec::new();
        table::write(&mut styled, &self.0.overview.report, Length::Full).map_err(|_| fmt::Error)?;
        anstream::adapter::strip_str(String::from_utf8_lossy(&styled).trim_end()).fmt(f)
    }
}

/// The iterator of [`Profile::events`]. An item is an error only if the trace's file cannot be read.
#[derive(Debug)]
pub struct Events {
    profile: Profile,
    timeline: Option<Timeline>,
}

impl Iterator for Events {
    type Item = Result<ProfiledEvent>;

    fn next(&mut self) -> Option<Self::Item> {
        let device_ids = &self.profile.0.overview.device_ids;
        let entry = self.timeline.as_mut()?.next(&mut *lock(&self.profile.0.trace));
        let event =
            entry.map(|entry| entry.map(|it| ProfiledEvent::of(&it, device_ids))).transpose();
        if !matches!(event, Some(Ok(_))) {
            self.timeline = None;
        }
        event.map(|event| event.map_err(Error::unreadable))
    }
}

impl std::iter::FusedIterator for Events {}

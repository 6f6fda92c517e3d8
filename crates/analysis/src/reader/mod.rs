//! The one way to read traces. The command line calls it, and the library's `Reader` wraps it.

mod compared_part;
mod input;
mod runs;
mod steps;

pub use runs::{Profiler, RunsError, read_runs};

use crate::html_timeline::{HtmlTimeline, StackTimes};
use crate::report::Report;
use crate::timeline::{Entry, Overview, Timeline};
use crate::window::{self, Request, Window};
use crate::{By, summarize_part};
use kernelscope_trace::{Error, Trace};
use rustc_hash::FxHashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};

/// A trace that was left out, because it holds the same recording as an earlier one.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Duplicate {
    /// The trace that was left out.
    pub path: PathBuf,
    /// The trace that is read.
    pub original: PathBuf,
}

impl fmt::Display for Duplicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (path, original) = (self.path.display(), self.original.display());
        write!(f, "{path} is the same recording as {original}, and is counted once")
    }
}

/// The traces of one run, or a window of them.
///
/// Every pass reads its own clones of the traces. So the methods work in any order and from several
/// threads, and all see the same snapshot of a live trace.
#[derive(Debug)]
pub struct Reader {
    traces: Arc<[Trace]>,
    duplicates: Vec<Duplicate>,
    window: Option<Window>,
    report: OnceLock<Report>,
    report_thread: Mutex<Option<JoinHandle<Result<Report, Error>>>>,
    overview: OnceLock<Overview>,
    timeline_start: OnceLock<Timeline>,
}

/// The value in `cell`, which `compute` gives if there is none yet. An error is not cached.
fn cached<T>(cell: &OnceLock<T>, compute: impl FnOnce() -> Result<T, Error>) -> Result<&T, Error> {
    cell.get().map_or_else(|| compute().map(|value| cell.get_or_init(|| value)), Ok)
}

impl Reader {
    /// Opens traces as one run. A recording that is given twice is read once. Another profiler's trace is converted.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let (mut traces, mut duplicates) = (Vec::new(), Vec::new());
        let mut first_index_by_id = FxHashMap::default();
        for (index, path) in paths.iter().enumerate() {
            let trace = kernelscope_import::open(path.as_ref())?;
            let id = trace.recording().map(|recording| recording.id);
            match id.map_or(index, |id| *first_index_by_id.entry(id).or_insert(index)) {
                first if first == index => traces.push(trace),
                first => duplicates.push(Duplicate {
                    path: path.as_ref().into(),
                    original: paths[first].as_ref().into(),
                }),
            }
        }
        Ok(Self { duplicates, ..Self::new(traces) })
    }

    /// A reader of traces that are open, and that nothing has read yet.
    pub fn new(traces: impl Into<Arc<[Trace]>>) -> Self {
        let traces = traces.into();
        Self {
            // Where `--keep last` has discarded the start, only the rest of the run is whole.
            window: Window::kept(&traces),
            traces,
            duplicates: Vec::new(),
            report: OnceLock::new(),
            report_thread: Mutex::default(),
            overview: OnceLock::new(),
            timeline_start: OnceLock::new(),
        }
    }

    /// A reader of one window of the same traces. The window replaces any that this reader has.
    pub fn within(&self, request: &Request) -> Result<Self, window::Error> {
        let mut reader =
            Self { duplicates: self.duplicates.clone(), ..Self::new(self.traces.clone()) };
        if *request != Request::WHOLE {
            reader.window = Some(Window::find(&mut self.traces.to_vec(), request)?);
        }
        Ok(reader)
    }

    /// The traces that are read, in the order in which they were given.
    pub fn traces(&self) -> &[Trace] {
        &self.traces
    }

    /// The traces that were left out.
    pub fn duplicates(&self) -> &[Duplicate] {
        &self.duplicates
    }

    /// The report, with one row for each name. It is computed once.
    pub fn report(&self) -> Result<&Report, Error> {
        if let Some(overview) = self.overview.get() {
            return Ok(&overview.report);
        }
        cached(&self.report, || match self.report_thread.lock().ok().and_then(|mut it| it.take()) {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => self.report_by(By::Name),
        })
    }

    /// Starts computing [`report`](Self::report) on another thread, if the system allows one.
    /// The thread cannot be cancelled: it runs until it is done or the process exits.
    pub fn start_report(&mut self) {
        let (mut traces, window) = (self.traces.to_vec(), self.window.clone());
        let compute = move || summarize_part(&mut traces, window.as_ref(), By::Name);
        self.report_thread = thread::Builder::new().spawn(compute).ok().into();
    }

    /// Computes the report, with its rows split by `by`.
    pub fn report_by(&self, by: By) -> Result<Report, Error> {
        summarize_part(&mut self.traces.to_vec(), self.window.as_ref(), by)
    }

    /// The report, with statistics by kind and by name over all devices. They are computed once.
    pub fn overview(&self) -> Result<&Overview, Error> {
        cached(&self.overview, || Overview::new(&mut self.traces.to_vec(), self.timeline_start()?))
    }

    /// Replaces the overview's warnings, each an id and a message, with those that an imported file lists.
    pub fn replace_warnings(&mut self, warnings: Vec<(String, String)>) -> Result<(), Error> {
        self.overview()?;
        if let Some(overview) = self.overview.get_mut() {
            overview.warnings = warnings;
        }
        Ok(())
    }

    /// What the HTML page draws. `report` must come from [`report_by`](Self::report_by).
    pub fn html_timeline(&self, report: &Report) -> Result<HtmlTimeline, Error> {
        HtmlTimeline::new(&mut self.traces.to_vec(), report, self.window.as_ref())
    }

    /// What a flame graph needs besides `report`, which must come from [`report_by`](Self::report_by).
    pub fn stack_times(&self, report: &Report) -> Result<StackTimes, Error> {
        StackTimes::read(&self.traces, report, self.window.as_ref())
    }

    /// The events, from the first.
    pub fn events(&self) -> Result<Events, Error> {
        Ok(Events { timeline: self.timeline_start()?.clone(), traces: self.traces.to_vec() })
    }

    fn timeline_start(&self) -> Result<&Timeline, Error> {
        let compute = || Ok(Timeline::new(&mut self.traces.to_vec())?.within(self.window.clone()));
        cached(&self.timeline_start, compute)
    }
}

/// A cursor over a [`Reader`]'s events, in the order of their calls.
#[derive(Debug)]
pub struct Events {
    /// The cursor's own clones of the traces.
    pub traces: Vec<Trace>,
    /// The cursor's position in `traces`.
    pub timeline: Timeline,
}

impl Events {
    /// The next event, or `None` after the last.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<Entry<'_>>, Error> {
        self.timeline.next(&mut self.traces)
    }
}

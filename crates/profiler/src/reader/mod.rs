//! The library's reading interface: stable types around the reader that the command line uses.

mod comparison;
mod events;
mod report;
mod window;

pub use comparison::{Change, Comparison, Diff, OperationChange, Verdict};
pub use events::Events;
pub use report::{
    By, Diagnosis, Finding, Recording, Report, ReportRow, SiteTotals, Suspect, Warning,
};
pub use window::{Edge, Window};

use crate::error::require;
use crate::{Error, Result, Statistics};
use kernelscope_analysis::reader as analysis;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

/// The traces of one run: its report, its statistics, its events and its exports.
///
/// A trace may come from `kernelscope run` or from a session, and may be live, cut short, damaged or
/// gzipped. Opening reads only each file's index, and the events stay in the files. A trace of PyTorch's
/// profiler is converted into a temporary file as it is opened. A clone is cheap, and any number of
/// threads may read at once.
///
/// ```
/// use kernelscope::{Format, Kind, ProfiledEvent, Reader, Session, Window};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("frames.kscope");
/// # let session = Session::begin("frames")?;
/// # session.record_event(&ProfiledEvent::new(Kind::Range, "frame", 0, 500))?;
/// # session.record_event(&ProfiledEvent::new(Kind::Kernel, "blur", 100, 300))?;
/// # session.record_event(&ProfiledEvent::new(Kind::Kernel, "blur", 600, 900))?;
/// # session.end()?.export(&path, Format::Trace)?;
///
/// let frames = Reader::open(&path)?.within(&Window::range("frame"))?;
/// let report = frames.report()?;
/// for finding in report.findings() {
///     println!("{}\n{}", finding.message, finding.remedy);
/// }
/// assert_eq!(frames.statistics()?.operation(Kind::Kernel, "blur").unwrap().count, 1);
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Clone)]
pub struct Reader {
    pub(crate) inner: Arc<analysis::Reader>,
    /// The files that an export must not overwrite.
    pub(crate) inputs: Arc<[PathBuf]>,
    /// Whether the caller asked for a window.
    pub(crate) has_window: bool,
}

impl Reader {
    /// Opens one trace.
    ///
    /// # Errors
    /// [`Error::Read`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_all(&[path])
    }

    /// Opens several traces as one run, such as a job's ranks. A recording that is given twice is read once.
    ///
    /// # Errors
    /// [`Error::Read`], or [`Error::InvalidArgument`] if `paths` is empty.
    pub fn open_all(paths: &[impl AsRef<Path>]) -> Result<Self> {
        require(!paths.is_empty(), "no trace was given; give the path of at least one")?;
        let inner = analysis::Reader::open(paths).map_err(Error::unreadable)?;
        Ok(Self::new(inner, paths.iter().filter_map(|path| path.as_ref().canonicalize().ok())))
    }

    pub(crate) fn new(inner: analysis::Reader, inputs: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { inner: inner.into(), inputs: inputs.into_iter().collect(), has_window: false }
    }

    /// A reader of one window of the run. The window replaces any that this reader has. Times still
    /// count from the start of the run.
    ///
    /// # Errors
    /// [`Error::Window`] or [`Error::Read`].
    pub fn within(&self, window: &Window) -> Result<Self> {
        let inner = self.inner.within(&window.request()?).map_err(|error| match error {
            kernelscope_analysis::window::Error::Read(error) => Error::unreadable(error),
            other => Error::Window(other.to_string()),
        })?;
        Ok(Self { inner: inner.into(), inputs: self.inputs.clone(), has_window: true })
    }

    /// The paths that [`open_all`](Self::open_all) left out, because an earlier path had the same recording.
    pub fn duplicates(&self) -> impl Iterator<Item = &Path> {
        self.inner.duplicates().iter().map(|duplicate| duplicate.path.as_path())
    }

    /// What `kernelscope report` gives. Only the first call reads the events.
    ///
    /// # Errors
    /// [`Error::Read`].
    pub fn report(&self) -> Result<Report> {
        self.report_by(By::Name)
    }

    /// What `kernelscope report --by` gives.
    ///
    /// # Errors
    /// [`Error::Read`].
    pub fn report_by(&self, by: By) -> Result<Report> {
        let report = match by {
            By::Name => self.inner.report().cloned(),
            _ => self.inner.report_by(by.internal()),
        };
        Ok(Report::new(report.map_err(Error::unreadable)?, self.clone(), by))
    }

    /// The statistics by kind and by name, over all devices. Only the first call reads the events.
    ///
    /// # Errors
    /// [`Error::Read`].
    pub fn statistics(&self) -> Result<Statistics> {
        self.inner.overview().map(Statistics::of).map_err(Error::unreadable)
    }

    /// The events of all the traces, in the order in which they were enqueued or called.
    pub fn events(&self) -> Events {
        Events::new(self.clone())
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader").field("paths", &self.inputs).finish_non_exhaustive()
    }
}

/// What one of the command line's writers prints, without colours or a final line break.
pub(crate) fn plain_text(write: impl FnOnce(&mut dyn io::Write) -> io::Result<()>) -> String {
    let mut styled = Vec::new();
    write(&mut styled).expect("writing to memory cannot fail");
    anstream::adapter::strip_str(String::from_utf8_lossy(&styled).trim_end()).to_string()
}

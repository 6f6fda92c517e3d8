//! Exports a profile or a reader, with the same code as `kernelscope export`.

use super::Profile;
use crate::background::{NEVER, Task};
use crate::error::require;
use crate::event::milliseconds;
use crate::{Error, Reader, Result, log};
use kernelscope_export::events::{self, Exporter, Input, Stopped};
use kernelscope_export::file::write_whole_via;
use kernelscope_export::profiles;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

/// The format in which a [`Profile`] or a [`Reader`] is exported.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Format {
    /// The identity, the statistics and the events. [`Profile::open_json`] reads this format back.
    Json,
    /// One row for each event, following RFC 4180.
    Csv,
    /// A `.kscope` trace, which is far smaller. [`Profile::open`] and the `kernelscope` command read it.
    Trace,
    /// One row for each event, typed and compressed. Needs the feature `parquet`.
    #[cfg(feature = "parquet")]
    Parquet,
    /// A timeline for ui.perfetto.dev. Needs the feature `perfetto`.
    #[cfg(feature = "perfetto")]
    Perfetto,
    /// The device's time by call stack, as text for flame graphs.
    Folded,
    /// The device's time by call stack, for pprof. Needs the feature `pprof`.
    #[cfg(feature = "pprof")]
    Pprof,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Trace => "trace",
            #[cfg(feature = "parquet")]
            Self::Parquet => "parquet",
            #[cfg(feature = "perfetto")]
            Self::Perfetto => "perfetto",
            Self::Folded => "folded",
            #[cfg(feature = "pprof")]
            Self::Pprof => "pprof",
        }
    }
}

/// A [`Format`], with a flag that cancels a long export.
///
/// ```
/// use kernelscope::{Error, Export, Format, Session};
/// use std::sync::atomic::AtomicBool;
///
/// let profile = Session::begin("long")?.end()?;
/// let stop = AtomicBool::new(true); // Normally another thread sets this.
/// let result = profile.export_to(Vec::new(), Export::new(Format::Csv).cancelled_by(&stop));
/// assert!(matches!(result, Err(Error::Cancelled)));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Export<'a> {
    format: Format,
    cancel: &'a AtomicBool,
}

impl<'a> Export<'a> {
    /// An export that cannot be cancelled.
    pub fn new(format: Format) -> Self {
        Self { format, cancel: &NEVER }
    }

    /// Makes the export stop with [`Error::Cancelled`] once `flag` is true.
    #[must_use]
    pub fn cancelled_by(self, flag: &'a AtomicBool) -> Self {
        Self { cancel: flag, ..self }
    }
}

impl From<Format> for Export<'_> {
    fn from(format: Format) -> Self {
        Self::new(format)
    }
}

fn to_error(stopped: Stopped, path: Option<&Path>) -> Error {
    match stopped {
        Stopped::Read(error) => Error::unreadable(error),
        Stopped::Write(reason) => Error::Write { path: path.map(Into::into), reason },
        Stopped::Cancelled => Error::Cancelled,
    }
}

/// Deletes an export's temporary file when its future is dropped, so that no part of the export
/// remains even if the process exits before the exporting thread has stopped.
#[derive(Default)]
struct TemporaryGuard(OnceLock<PathBuf>);

impl TemporaryGuard {
    /// Gives the file to its guard, or deletes the file if the guard has been dropped already.
    fn register(guard: &Weak<Self>, path: &Path) {
        _ = guard.upgrade().unwrap_or_default().0.set(path.into());
    }
}

impl Drop for TemporaryGuard {
    fn drop(&mut self) {
        // A finished export has renamed or deleted the file.
        self.0.get().inspect(|path| _ = std::fs::remove_file(path));
    }
}

impl Profile {
    /// Writes a file atomically: whole or not at all.
    ///
    /// # Errors
    /// [`Error::Write`], [`Error::OverwritesInput`] or [`Error::Cancelled`]. An existing file at
    /// `path` is then unchanged.
    pub fn export<'a>(&self, path: impl AsRef<Path>, how: impl Into<Export<'a>>) -> Result<()> {
        let (path, how) = (path.as_ref(), how.into());
        self.logged(how, Some(path), || self.reader().write_file(path, how, |_| {}))
    }

    /// Writes a file on a new thread, and returns a future that works on any executor.
    ///
    /// Dropping the future cancels the export. `path` then has what it had before, or the whole
    /// export if that had just finished, and no temporary file remains.
    ///
    /// ```
    /// use kernelscope::{Format, Session};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("frame.json");
    ///
    /// # pollster::block_on(async {
    /// let profile = Session::begin("frame")?.end_async().await?;
    /// profile.export_async(&path, Format::Json).await?;
    /// # Ok::<(), kernelscope::Error>(()) }).unwrap();
    /// ```
    ///
    /// # Errors
    /// As [`export`](Self::export); [`Error::Thread`].
    pub fn export_async<P: AsRef<Path>>(
        &self,
        path: P,
        format: Format,
    ) -> impl Future<Output = Result<()>> + Send + 'static + use<P> {
        self.clone().export_on_thread(path.as_ref().into(), format)
    }

    async fn export_on_thread(self, path: PathBuf, format: Format) -> Result<()> {
        let temporary = Arc::<TemporaryGuard>::default();
        let guard = Arc::downgrade(&temporary);
        let task = Task::start(move |cancel| {
            let how = Export { format, cancel };
            let register = |temporary: &Path| TemporaryGuard::register(&guard, temporary);
            self.logged(how, Some(&path), || match self.reader().write_file(&path, how, register) {
                Err(_) if cancel.load(Ordering::Relaxed) => Err(Error::Cancelled),
                written => written,
            })
        });
        task?.await
    }

    /// Writes to a stream, in large pieces, and flushes it.
    ///
    /// ```
    /// use kernelscope::{Format, Session};
    ///
    /// let mut csv = Vec::new();
    /// Session::begin("empty")?.end()?.export_to(&mut csv, Format::Csv)?;
    /// assert!(csv.starts_with(br#""kind","name","#));
    /// # Ok::<(), kernelscope::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Write`] or [`Error::Cancelled`].
    pub fn export_to<'a>(&self, out: impl Write, how: impl Into<Export<'a>>) -> Result<()> {
        let how = how.into();
        self.logged(how, None, || self.reader().export_to(out, how))
    }

    /// Writes to a stream on a new thread. The future works on any executor, and gives the stream back.
    ///
    /// Dropping the future cancels the export, and drops the stream.
    ///
    /// # Errors
    /// [`Error::Write`] or [`Error::Thread`].
    pub fn export_to_async<W: Write + Send + 'static>(
        &self,
        mut out: W,
        format: Format,
    ) -> impl Future<Output = Result<W>> + Send + use<W> {
        let profile = self.clone();
        let export = move |cancel: &AtomicBool| {
            profile.export_to(&mut out, Export { format, cancel }).map(|()| out)
        };
        async move { Task::start(export)?.await }
    }

    fn logged(
        &self,
        how: Export<'_>,
        path: Option<&Path>,
        export: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (began, result) = (Instant::now(), export());
        let (id, format, path) = (self.id(), how.format.name(), path.map(Path::to_string_lossy));
        let path = path.as_deref();
        match &result {
            Ok(()) => log::export_completed(id, format, path, milliseconds(began.elapsed())),
            Err(Error::Cancelled) => log::export_cancelled(id, format, path),
            Err(error) => log::export_failed(id, format, path, &error.to_string()),
        }
        result
    }
}

impl Reader {
    /// Writes the events to a file, whole or not at all, as `kernelscope export` does.
    ///
    /// # Errors
    /// [`Error::Read`], [`Error::Write`], [`Error::OverwritesInput`] or [`Error::Cancelled`]. An existing
    /// file at `path` is then unchanged. [`Format::Trace`] gives [`Error::InvalidArgument`] for several
    /// traces or for a window.
    pub fn export<'a>(&self, path: impl AsRef<Path>, how: impl Into<Export<'a>>) -> Result<()> {
        self.write_file(path.as_ref(), how.into(), |_| {})
    }

    /// Writes the events to a stream, in large pieces, and flushes the stream.
    ///
    /// # Errors
    /// As for [`export`](Self::export).
    pub fn export_to<'a>(&self, mut out: impl Write, how: impl Into<Export<'a>>) -> Result<()> {
        let how = how.into();
        self.require_exportable(how.format)?;
        let written = self.write(&mut out, how).and_then(|()| Ok(out.flush()?));
        written.map_err(|stopped| to_error(stopped, None))
    }

    fn require_exportable(&self, format: Format) -> Result<()> {
        let is_one_whole_trace = self.inner.traces().len() == 1 && !self.has_window;
        let message = "a trace holds one whole recording; export several traces or a window in another format";
        require(format != Format::Trace || is_one_whole_trace, message)
    }

    fn write_file(
        &self,
        path: &Path,
        how: Export<'_>,
        on_temporary: impl FnOnce(&Path),
    ) -> Result<()> {
        self.require_exportable(how.format)?;
        // Comparing opens both files, and a pipe would treat that as its reader or writer
        // connecting.
        let is_same = |input: &PathBuf| {
            input.is_file() && same_file::is_same_file(input, path).unwrap_or(false)
        };
        if path.is_file() && self.inputs.iter().any(is_same) {
            return Err(Error::OverwritesInput(path.into()));
        }
        let written = write_whole_via(path, on_temporary, |out| self.write(out, how));
        written.map_err(|stopped| to_error(stopped, Some(path)))
    }

    fn write(
        &self,
        out: &mut dyn Write,
        Export { format, cancel }: Export<'_>,
    ) -> Result<(), Stopped> {
        let exporter: Exporter = match format {
            Format::Trace => events::write_trace,
            Format::Json => events::write_json,
            Format::Csv => events::write_csv,
            #[cfg(feature = "parquet")]
            Format::Parquet => events::write_parquet,
            #[cfg(feature = "perfetto")]
            Format::Perfetto => events::write_perfetto,
            Format::Folded => profiles::write_folded,
            #[cfg(feature = "pprof")]
            Format::Pprof => profiles::write_pprof,
        };
        exporter(out, Input { reader: &self.inner, events: self.inner.events()?, cancel })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temporary_file_that_is_made_after_the_cancellation_is_deleted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let dropped = Arc::downgrade(&Arc::<TemporaryGuard>::default());
        TemporaryGuard::register(&dropped, file.path());
        assert!(!file.path().exists());
    }
}

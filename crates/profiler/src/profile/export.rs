//! Writes a profile, with the same code as `kernelscope export`.

use super::Profile;
use crate::background::{NEVER, Task};
use crate::event::milliseconds;
use crate::striped::lock;
use crate::{Error, Result, log};
use kernelscope_export::events::{Input, Stopped, write_csv, write_json};
use kernelscope_export::file::write_whole_via;
use kernelscope_trace::{Batch, Ending, Measurement, Recording, Trace, Writer};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

/// What to write a [`Profile`] as.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Format {
    /// Its identity, statistics and events. [`Profile::open_json`] reads it back.
    Json,
    /// One event to a row, as RFC 4180 has it.
    Csv,
    /// A `.kscope` trace, which is far smaller. [`Profile::open`] and the `kernelscope` command read it.
    Trace,
}

impl Format {
    fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Trace => "trace",
        }
    }
}

/// A [`Format`], with a way to cancel a long export.
///
/// ```
/// use kernelscope::{Error, Export, Format, Session};
/// use std::sync::atomic::AtomicBool;
///
/// let profile = Session::begin("long")?.end()?;
/// let stop = AtomicBool::new(true); // As a rule another thread sets this.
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
    /// An export that runs to its end.
    pub fn new(format: Format) -> Self {
        Self { format, cancel: &NEVER }
    }

    /// This export, which stops with [`Error::Cancelled`] once `flag` is true.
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

fn explain(stopped: Stopped, path: Option<&Path>) -> Error {
    match stopped {
        Stopped::Read(error) => Error::unreadable(error),
        Stopped::Write(reason) => Error::Write { path: path.map(Into::into), reason },
        Stopped::Cancelled => Error::Cancelled,
    }
}

/// Deletes an export's temporary file when its future is dropped, so that no part of the export
/// remains even if the process exits before the exporting thread has stopped.
#[derive(Default)]
struct Temporary(OnceLock<PathBuf>);

impl Temporary {
    /// Gives the file to its guard, or deletes the file if the guard has been dropped already.
    fn note(guard: &Weak<Self>, path: &Path) {
        _ = guard.upgrade().unwrap_or_default().0.set(path.into());
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // A finished export has renamed or deleted the file.
        self.0.get().inspect(|path| _ = std::fs::remove_file(path));
    }
}

impl Profile {
    /// Writes a file, whole or not at all.
    ///
    /// # Errors
    /// [`Error::Write`], [`Error::OverwritesInput`] or [`Error::Cancelled`]. A file that was at
    /// `path` is then as it was.
    pub fn export<'a>(&self, path: impl AsRef<Path>, how: impl Into<Export<'a>>) -> Result<()> {
        let (path, how) = (path.as_ref(), how.into());
        self.logged(how, Some(path), || self.write_file(path, how, |_| {}))
    }

    /// As [`export`](Self::export), but as a future for any executor. A thread of its own does the writing.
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
        let temporary = Arc::<Temporary>::default();
        let guard = Arc::downgrade(&temporary);
        let task = Task::start(move |cancel| {
            let how = Export { format, cancel };
            let note = |temporary: &Path| Temporary::note(&guard, temporary);
            self.logged(how, Some(&path), || match self.write_file(&path, how, note) {
                Err(_) if cancel.load(Ordering::Relaxed) => Err(Error::Cancelled),
                written => written,
            })
        });
        task?.await
    }

    fn write_file(
        &self,
        path: &Path,
        how: Export<'_>,
        on_temporary: impl FnOnce(&Path),
    ) -> Result<()> {
        // Comparing opens both, which a pipe would take for its reader or its writer.
        let is_same = |input: &Path| {
            input.is_file()
                && path.is_file()
                && same_file::is_same_file(input, path).unwrap_or(false)
        };
        if self.0.input.as_deref().is_some_and(is_same) {
            return Err(Error::OverwritesInput(path.into()));
        }
        let written = write_whole_via(path, on_temporary, |out| self.write(out, how));
        written.map_err(|stopped| explain(stopped, Some(path)))
    }

    /// Writes to a stream, in large pieces, and flushes it. The stream must not itself read this profile.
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
    pub fn export_to<'a>(&self, mut out: impl Write, how: impl Into<Export<'a>>) -> Result<()> {
        let how = how.into();
        self.logged(how, None, || {
            let written = self.write(&mut out, how).and_then(|()| Ok(out.flush()?));
            written.map_err(|stopped| explain(stopped, None))
        })
    }

    /// As [`export_to`](Self::export_to), but as a future for any executor, which gives the stream back.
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

    fn write(
        &self,
        out: &mut dyn Write,
        Export { format, cancel }: Export<'_>,
    ) -> Result<(), Stopped> {
        let traces = &mut *lock(&self.0.trace);
        let timeline = self.0.start.clone();
        match format {
            Format::Json => write_json(out, &self.0.overview, Input { traces, timeline, cancel }),
            Format::Csv => write_csv(out, Input { traces, timeline, cancel }),
            Format::Trace => copy(out, &mut traces[0], cancel),
        }
    }
}

/// Writes one whole file, whatever regions the trace was read with and whatever damage it has.
fn copy(out: &mut dyn Write, trace: &mut Trace, cancel: &AtomicBool) -> Result<(), Stopped> {
    let start_ns = trace.extents().map(|it| it.first_ns).min().unwrap_or(0);
    let unknown = Recording { start_ns, ..Recording::default() };
    let mut writer = Writer::new(out, trace.recording().unwrap_or(&unknown))?;
    let counters = trace.counters().map(|table| table.map(Measurement::Counters));
    let readings = trace.readings().map(|table| table.map(Measurement::Readings));
    let missing = trace.missing().iter().map(|why| Ok(Measurement::Missing(why.clone())));
    for measurement in counters.chain(readings).chain(missing) {
        writer.measurement(&measurement?)?;
    }
    let (mut batch, mut indices) = (Batch::default(), 0..trace.extents().count());
    while !cancel.load(Ordering::Relaxed) {
        let Some(index) = indices.next() else {
            // The copy is sound, and must not pass for the whole recording where it is not.
            let condition = trace.condition();
            let is_part = condition.live || condition.cut_short || condition.is_damaged();
            let partial = is_part.then(|| "this is a copy of an incomplete trace".into());
            let ending = trace.ending().clone();
            writer.finish(&Ending { failure: ending.failure.or(partial), ..ending })?;
            return Ok(());
        };
        trace.peek(index, &mut batch)?;
        writer.copy(&batch)?;
    }
    Err(Stopped::Cancelled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temporary_file_that_is_made_after_the_cancellation_is_deleted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let dropped = Arc::downgrade(&Arc::<Temporary>::default());
        Temporary::note(&dropped, file.path());
        assert!(!file.path().exists());
    }
}

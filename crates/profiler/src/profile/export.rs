//! Writes a profile, with the same code as `kernelscope export`.

use super::Profile;
use crate::striped::lock;
use crate::{Error, Result};
use kernelscope_export::events::{Input, Stopped, write_csv, write_json};
use kernelscope_export::file::write_whole;
use kernelscope_trace::{Batch, Ending, Measurement, Recording, Trace, Writer};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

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
        static NEVER: AtomicBool = AtomicBool::new(false);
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

impl Profile {
    /// Writes a file, whole or not at all.
    ///
    /// # Errors
    /// [`Error::Write`], [`Error::OverwritesInput`] or [`Error::Cancelled`]. A file that was at
    /// `path` is then as it was.
    pub fn export<'a>(&self, path: impl AsRef<Path>, how: impl Into<Export<'a>>) -> Result<()> {
        let path = path.as_ref();
        // Comparing opens both, which a pipe would take for its reader or its writer.
        let is_same = |input: &Path| {
            input.is_file()
                && path.is_file()
                && same_file::is_same_file(input, path).unwrap_or(false)
        };
        if self.0.input.as_deref().is_some_and(is_same) {
            return Err(Error::OverwritesInput(path.into()));
        }
        write_whole(path, |out| self.write(out, how.into())).map_err(|it| explain(it, Some(path)))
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
        let written = self.write(&mut out, how.into()).and_then(|()| Ok(out.flush()?));
        written.map_err(|stopped| explain(stopped, None))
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

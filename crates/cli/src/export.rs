//! `kernelscope export`.

mod progress;

use crate::interruption::Interruption;
use crate::{arguments, formats, output, reading};
use kernelscope_analysis::reader::Events;
use kernelscope_export::events::{self, Input, Stopped};
use kernelscope_export::file::write_whole;
use kernelscope_export::profiles;
use progress::Progress;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::Ordering;

#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    /// One object with the recording's identity, statistics and events
    Json,
    /// One event to a row
    Csv,
    /// A timeline for ui.perfetto.dev
    Perfetto,
    /// One event to a row, typed and compressed, for DuckDB or Spark
    Parquet,
    /// The device's time by call stack, as text for flame graphs
    Folded,
    /// The device's time by call stack, for pprof
    Pprof,
    /// A trace, converted from a PyTorch trace or copied into one intact file
    Kscope,
}

impl Format {
    fn exporter(self) -> events::Exporter {
        match self {
            Self::Json => events::write_json,
            Self::Csv => events::write_csv,
            Self::Perfetto => events::write_perfetto,
            Self::Parquet => events::write_parquet,
            Self::Folded => profiles::write_folded,
            Self::Pprof => profiles::write_pprof,
            Self::Kscope => events::write_trace,
        }
    }
}

/// Whether writing to `path` would reach a terminal.
fn is_terminal(path: &Path) -> bool {
    // Only a character device is opened. Opening and closing a named pipe would give its reader an end of file.
    #[cfg(unix)]
    if !path
        .metadata()
        .is_ok_and(|it| std::os::unix::fs::FileTypeExt::is_char_device(&it.file_type()))
    {
        return false;
    }
    std::fs::File::options().write(true).open(path).is_ok_and(|file| file.is_terminal())
}

pub(crate) fn export(arguments: &arguments::Export) -> anyhow::Result<()> {
    let path = &arguments.output;
    let to_stdout = output::file(Some(path)).is_none();
    if !to_stdout {
        output::protect(&arguments.traces, path)?;
    }
    let format = formats::choose(arguments.format, output::file(Some(path)), None)?;
    let to_terminal = if to_stdout { io::stdout().is_terminal() } else { is_terminal(path) };
    anyhow::ensure!(
        !to_terminal || matches!(format, Format::Json | Format::Csv | Format::Folded),
        "this format is binary, and would garble the terminal; give -o a file, or use a pipe"
    );
    anyhow::ensure!(
        format != Format::Kscope
            || arguments.traces.len() == 1 && reading::request(&arguments.window).is_none(),
        "a .kscope file holds one whole recording; export each trace by itself, and with no window"
    );
    let reader = reading::open(&arguments.traces)?;
    let progress = Progress::new(!to_terminal);
    let mut reader = reading::narrow(reader, &arguments.window)?;
    // These passes come before the signal handler, so that Ctrl-C still ends them at once.
    match format {
        Format::Json => _ = reader.overview()?,
        Format::Csv | Format::Perfetto | Format::Folded | Format::Pprof | Format::Kscope => {
            _ = reader.report()?
        }
        // Only the footer needs the report, so the report is computed while the rows are written.
        Format::Parquet => reader.start_report(),
    }
    if matches!(format, Format::Folded | Format::Pprof) && reader.report()?.stacks.is_none() {
        output::complain(
            "warning: no stacks were recorded, so the profile has only the operations",
        );
    }
    let Events { traces, timeline } = reader.events()?;

    let interruption = Interruption::default();
    // A write to a pipe can block for ever, and leaves nothing to remove.
    if !to_stdout && (path.is_file() || !path.exists()) {
        interruption.listen()?;
    }
    let events_read = progress.start_writing(timeline.events_ahead(&traces));
    let events = Events { traces, timeline: timeline.counting(events_read) };
    let write = |out: &mut dyn Write| {
        format.exporter()(out, Input { reader: &reader, events, cancel: interruption.flag() })?;
        Ok(out.flush()?)
    };
    let written =
        if to_stdout { write(&mut io::stdout().lock()) } else { write_whole(path, write) };
    drop(progress);
    match written {
        // The signal came too late to stop the export, but a shell's loop must still see the
        // signal.
        Ok(()) if interruption.flag().load(Ordering::Relaxed) => interruption.obey()?,
        Ok(()) => {
            for warning in &reader.report()?.warnings {
                output::complain(&format!("warning: {}", warning.message));
            }
        }
        Err(Stopped::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(Stopped::Write(error)) => anyhow::bail!("cannot write {}: {error}", path.display()),
        Err(Stopped::Cancelled) => interruption.obey()?,
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

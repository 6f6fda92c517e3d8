//! `kernelscope export`.

mod progress;

use crate::interruption::Interruption;
use crate::report::{find_window, open_all};
use crate::{arguments, formats, output};
use kernelscope_analysis::report::Report;
use kernelscope_analysis::timeline::{Overview, Timeline};
use kernelscope_analysis::{By, summarize_part};
use kernelscope_export::events::{
    Input, Stopped, write_csv, write_json, write_parquet, write_perfetto,
};
use kernelscope_export::file::write_whole;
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
}

/// What is learnt of the traces before their events are written.
enum Summary {
    Overview(Box<Overview>),
    Report(Box<Report>),
}

impl Summary {
    fn report(&self) -> &Report {
        match self {
            Self::Overview(overview) => &overview.report,
            Self::Report(report) => report,
        }
    }
}

/// Whether writing to `path` would reach a terminal.
fn is_terminal(path: &Path) -> bool {
    // Nothing else is opened: that would end the wait of a named pipe's reader.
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
        !to_terminal || matches!(format, Format::Json | Format::Csv),
        "this format is binary, and would garble the terminal; give -o a file, or use a pipe"
    );
    let mut traces = open_all(&arguments.traces)?;
    let progress = Progress::new(!to_terminal);
    let window = find_window(&mut traces, &arguments.window)?;
    let timeline = Timeline::new(&mut traces)?.within(window.clone());
    let summary = match format {
        Format::Json => Summary::Overview(Overview::new(&mut traces, &timeline)?.into()),
        _ => Summary::Report(summarize_part(&mut traces, window.as_ref(), By::Name)?.into()),
    };

    let interruption = Interruption::default();
    // A write to a pipe can block for ever, and leaves nothing to remove.
    if !to_stdout && (path.is_file() || !path.exists()) {
        interruption.listen()?;
    }
    let events_read = progress.start_writing(timeline.events_ahead(&traces));
    let timeline = timeline.counting(events_read);
    let input = Input { traces: &mut traces, timeline, cancel: interruption.flag() };
    let write = |out: &mut dyn Write| {
        match (&summary, format) {
            (Summary::Overview(overview), _) => write_json(out, overview, input),
            (Summary::Report(report), Format::Perfetto) => write_perfetto(out, report, input),
            (Summary::Report(report), Format::Parquet) => write_parquet(out, report, input),
            (Summary::Report(_), _) => write_csv(out, input),
        }?;
        Ok(out.flush()?)
    };
    let written =
        if to_stdout { write(&mut io::stdout().lock()) } else { write_whole(path, write) };
    drop(progress);
    match written {
        // The signal came too late to stop the export, but a shell's loop must still learn of it.
        Ok(()) if interruption.flag().load(Ordering::Relaxed) => interruption.obey()?,
        Ok(()) => {
            for warning in &summary.report().warnings {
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

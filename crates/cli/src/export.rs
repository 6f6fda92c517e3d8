//! `kernelscope export`.

use crate::arguments;
use crate::interruption::Interruption;
use crate::output;
use crate::report::{find_window, open_all};
use kernelscope_analysis::timeline::{Overview, Timeline};
use kernelscope_analysis::{By, summarize_part};
use kernelscope_export::events::{Input, Stopped, write_csv, write_json};
use kernelscope_export::file::write_whole;
use std::io::{self, Write};

#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    /// One object with the recording's identity, statistics and events
    Json,
    /// One event to a row
    Csv,
}

pub(crate) fn export(arguments: &arguments::Export) -> anyhow::Result<()> {
    let path = &arguments.output;
    let to_stdout = path.as_os_str() == "-";
    if !to_stdout {
        output::protect(&arguments.traces, path)?;
    }
    let mut traces = open_all(&arguments.traces)?;
    let window = find_window(&mut traces, &arguments.window)?;
    let timeline = Timeline::new(&mut traces)?.within(window.clone());
    let (overview, warnings) = match arguments.format {
        Format::Csv => {
            (None, summarize_part(&mut traces, window.as_ref(), By::Name)?.warnings)
        }
        Format::Json => {
            let overview = Overview::new(&mut traces, &timeline)?;
            let warnings = overview.report.warnings.clone();
            (Some(overview), warnings)
        }
    };

    let interruption = Interruption::default();
    // A write to a pipe can block for ever, and leaves nothing to remove.
    if !to_stdout && (path.is_file() || !path.exists()) {
        interruption.listen()?;
    }
    let input = Input { traces: &mut traces, timeline, cancel: interruption.flag() };
    let write = |out: &mut dyn Write| match &overview {
        Some(overview) => write_json(out, overview, input),
        None => write_csv(out, input),
    };
    match if to_stdout { write(&mut io::stdout().lock()) } else { write_whole(path, write) } {
        Ok(()) => {
            warnings.iter().for_each(|it| output::complain(&format!("warning: {}", it.message)))
        }
        Err(Stopped::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(Stopped::Write(error)) => anyhow::bail!("cannot write {}: {error}", path.display()),
        Err(Stopped::Cancelled) => interruption.obey()?,
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

//! `kernelscope report`.

use crate::{arguments, formats, output};
use kernelscope_analysis::picture::Picture;
use kernelscope_analysis::window::{Request, Window};
use kernelscope_analysis::{By, summarize_part};
use kernelscope_export::table::{self, Length};
use kernelscope_export::{html, json};
use kernelscope_trace::Trace;
use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    Html,
}

pub(crate) fn report(arguments: &arguments::Report) -> anyhow::Result<()> {
    let path = output::file(arguments.output.as_deref());
    if let Some(path) = path {
        output::protect(&arguments.traces, path)?;
    }
    let format = formats::choose(arguments.format, path, Some(Format::Table))?;
    if path.is_none() && format == Format::Html && io::stdout().is_terminal() {
        anyhow::bail!(
            "a terminal cannot show HTML; add -o report.html, and open that in a browser"
        );
    }
    let by = match arguments.by {
        arguments::By::Name => By::Name,
        arguments::By::Variant => By::Variant,
        arguments::By::Queue => By::Queue,
        arguments::By::Process => By::Process,
    };
    let mut traces = open_all(&arguments.traces)?;
    let window = find_window(&mut traces, &arguments.window)?;
    let report = summarize_part(&mut traces, window.as_ref(), by)?;
    match format {
        Format::Table => output::deliver(path, |out| {
            table::write(out, &report, Length::Full)?;
            if arguments.memory { table::write_memory(out, &report) } else { Ok(()) }
        }),
        Format::Json => output::deliver(path, |out| json::write(out, &report)),
        Format::Html => {
            let picture = Picture::new(&mut traces, &report, window.as_ref(), by)?;
            output::deliver(path, |out| html::write(out, &report, picture, by))
        }
    }
}

/// The window that the options ask for, or else the part that `--keep last` has left.
pub(crate) fn find_window(
    traces: &mut [Trace],
    arguments::Window { from, to, range }: &arguments::Window,
) -> anyhow::Result<Option<Window>> {
    let request = match (range, from, to) {
        (Some(name), ..) => Request::Range(name.clone()),
        (None, None, None) => return Ok(Window::kept(traces)),
        _ => Request::Between(from.clone(), to.clone()),
    };
    Ok(Some(Window::find(traces, &request)?))
}

/// Opens the traces. One that is given twice, or with a copy of itself, is read once.
pub(crate) fn open_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Trace>> {
    #[cfg(target_os = "linux")]
    crate::run::system::allow_many_files();
    let (mut traces, mut first_of) = (Vec::new(), HashMap::new());
    for (index, path) in paths.iter().enumerate() {
        let trace = Trace::open(path)?;
        match trace
            .recording()
            .map_or(index, |recording| *first_of.entry(recording.id).or_insert(index))
        {
            first if first == index => traces.push(trace),
            first => output::complain(&format!(
                "{} is the same recording as {}, and is counted once",
                path.display(),
                paths[first].display()
            )),
        }
    }
    Ok(traces)
}

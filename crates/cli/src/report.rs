//! `kernelscope report`.

use crate::{arguments, formats, output, reading, sources};
use kernelscope_analysis::By;
use kernelscope_export::table::{self, Length};
use kernelscope_export::{html, json, markdown};

#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    Html,
    #[value(alias = "md")]
    Markdown,
}

pub(crate) fn report(arguments: &arguments::Report) -> anyhow::Result<()> {
    let path = output::file(arguments.output.as_deref());
    if let Some(path) = path {
        output::protect(&arguments.traces, path)?;
    }
    let format = formats::choose(arguments.format, path, Some(Format::Table))?;
    if format == Format::Html {
        output::refuse_html_on_terminal(path, "report.html")?;
    }
    let by = match arguments.by {
        arguments::By::Name => By::Name,
        arguments::By::Variant => By::Variant,
        arguments::By::Queue => By::Queue,
        arguments::By::Process => By::Process,
        arguments::By::Rank => By::Rank,
        arguments::By::Thread => By::Thread,
        arguments::By::Site => By::Site,
        arguments::By::Operator => By::Operator,
        arguments::By::Module => By::Module,
    };
    let reader = reading::narrow(reading::open(&arguments.traces)?, &arguments.window)?;
    let mut report = reader.report_by(by)?;
    by.lack_in(&report)
        .inspect(|lack| output::complain(&format!("warning: {lack}, so the rows are not split")));
    if arguments.embed_source || format == Format::Table && path.is_none() {
        sources::add(&mut report);
    }
    match format {
        Format::Table => output::deliver(path, |out| {
            table::write(out, &report, Length::Full)?;
            if arguments.memory { table::write_memory(out, &report) } else { Ok(()) }
        }),
        Format::Json => output::deliver(path, |out| json::write(out, &report)),
        Format::Markdown => {
            let window = reading::request(&arguments.window);
            let (traces, window) = (&arguments.traces, window.as_ref());
            let asked = markdown::Asked { traces, window, has_memory: arguments.memory };
            output::deliver(path, |out| markdown::write(out, &report, asked))
        }
        Format::Html => {
            let html_timeline = reader.html_timeline(&report)?;
            output::deliver(path, |out| html::write(out, &report, html_timeline, by))
        }
    }
}

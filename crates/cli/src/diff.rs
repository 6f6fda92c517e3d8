//! `kernelscope diff`.

use crate::{FAILED, arguments, formats, output, reading};
use kernelscope_analysis::compare::Side;
use kernelscope_analysis::html_timeline::StackTimes;
use kernelscope_analysis::report::Report;
use kernelscope_export::{diff, html, json};

/// The status after a regression.
const REGRESSED: u8 = 1;
/// The threshold for verdicts when `--fail-above` is not given.
const USUAL_THRESHOLD_PERCENT: f64 = 5.0;

#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, clap::ValueEnum)]
pub(crate) enum By {
    /// One row for each name
    #[default]
    Name,
    /// A kernel's program, build options and work sizes
    Variant,
    /// The thread that made the call
    Thread,
    /// The line of your code that made the call
    #[value(alias = "line")]
    Site,
    /// PyTorch's operator, or XLA's operation
    Operator,
    /// The path of PyTorch's nn.Module
    Module,
}

pub(crate) fn diff(arguments: &arguments::Diff) -> anyhow::Result<u8> {
    let path = output::file(arguments.output.as_deref());
    if let Some(path) = path {
        output::protect(&[&arguments.base[..], &arguments.new[..]].concat(), path)?;
    }
    let format = formats::choose(arguments.format, path, Some(Format::Table))?;
    if format == Format::Html {
        output::refuse_html_on_terminal(path, "diff.html")?;
    }
    let by = match arguments.by {
        By::Name => kernelscope_analysis::By::Name,
        By::Variant => kernelscope_analysis::By::Variant,
        By::Thread => kernelscope_analysis::By::Thread,
        By::Site => kernelscope_analysis::By::Site,
        By::Operator => kernelscope_analysis::By::Operator,
        By::Module => kernelscope_analysis::By::Module,
    };
    let mut stacks = html::Stacks::default();
    let mut profiler =
        |side: Side, report: &Report, times: &StackTimes| stacks.add(side, report, times);
    let runs =
        reading::read_runs(arguments, by, (format == Format::Html).then_some(&mut profiler))?;
    let comparison = runs.compare(arguments.fail_above.unwrap_or(USUAL_THRESHOLD_PERCENT));
    output::deliver(path, |out| match format {
        Format::Table => diff::write_table(out, &comparison),
        Format::Json => json::write(out, &comparison),
        Format::Markdown => diff::write_markdown(out, &comparison),
        Format::Html => diff::write_html(out, &comparison, &stacks),
    })?;
    let gates = [
        arguments.fail_above.map(|_| (comparison.regressions, diff::result(&comparison))),
        diff::new_syncs(&comparison)
            .map(|text| (comparison.new_syncs.as_ref().and_then(|it| it.count()), text)),
    ];
    let failed = Vec::from_iter(gates.into_iter().flatten().filter(|(found, _)| *found != Some(0)));
    // The comparison may have gone to a file, and a job's log should say why it failed.
    failed.iter().for_each(|(_, why)| output::complain(why));
    Ok(match failed.iter().map(|(found, _)| found).max() {
        None => 0,
        Some(Some(_)) => REGRESSED,
        Some(None) => FAILED,
    })
}

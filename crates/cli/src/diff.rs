//! `kernelscope diff`.

use crate::report::{find_window, open_all};
use crate::{FAILED, arguments, formats, output};
use anyhow::Context;
use kernelscope_analysis::compare::{Origin, Runs, Side, group_into_runs};
use kernelscope_analysis::report::{Discarded, Report};
use kernelscope_analysis::summarize_part;
use kernelscope_analysis::units::{counted, duration};
use kernelscope_analysis::window::Edge;
use kernelscope_export::{diff, json};
use kernelscope_trace::Trace;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The status after a regression.
const REGRESSED: u8 = 1;
/// What the verdicts go by when none of them can fail the command.
const USUAL_THRESHOLD_PERCENT: f64 = 5.0;

#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, clap::ValueEnum)]
pub(crate) enum By {
    /// One row for each name
    #[default]
    Name,
    /// A kernel's program, build options and work sizes
    Variant,
}

pub(crate) fn diff(arguments: &arguments::Diff) -> anyhow::Result<u8> {
    let path = output::file(arguments.output.as_deref());
    if let Some(path) = path {
        output::protect(&[&arguments.base[..], &arguments.new[..]].concat(), path)?;
    }
    let format = formats::choose(arguments.format, path, Some(Format::Table))?;
    let by = match arguments.by {
        By::Name => kernelscope_analysis::By::Name,
        By::Variant => kernelscope_analysis::By::Variant,
    };
    let (mut runs, listed) = (Runs::default(), list_runs(arguments)?);
    for (side, paths) in &listed {
        runs.add(*side, &summarize_run(paths, &arguments.window, by)?);
    }
    if arguments.by == By::Name && runs.needs_variants() {
        for (side, paths) in &listed {
            let report =
                summarize_run(paths, &arguments.window, kernelscope_analysis::By::Variant)?;
            runs.add_variants(*side, &report);
        }
    }
    let comparison = runs.compare(arguments.fail_above.unwrap_or(USUAL_THRESHOLD_PERCENT));
    output::deliver(path, |out| match format {
        Format::Table => diff::write_table(out, &comparison),
        Format::Json => json::write(out, &comparison),
        Format::Markdown => diff::write_markdown(out, &comparison),
    })?;
    if arguments.fail_above.is_none() || comparison.regressions == Some(0) {
        return Ok(0);
    }
    // The comparison may have gone to a file, and a job's log should say why it failed.
    output::complain(&diff::result(&comparison));
    Ok(if comparison.regressions.is_some() { REGRESSED } else { FAILED })
}

/// Only one run's traces are open at a time, so that their number costs no memory.
fn summarize_run(
    paths: &[PathBuf],
    request: &arguments::Window,
    by: kernelscope_analysis::By,
) -> anyhow::Result<Report> {
    let mut traces = open_all(paths)?;
    let window = find_window(&mut traces, request)
        .with_context(|| format!("cannot place the window in {}", paths[0].display()))?;
    let report = summarize_part(&mut traces, window.as_ref(), by)?;
    ensure_kept(&report, request, &paths[0])?;
    Ok(report)
}

/// Runs are compared by their totals, and those of a rotated trace tell only how much of it fitted.
fn ensure_kept(report: &Report, window: &arguments::Window, path: &Path) -> anyhow::Result<()> {
    let Some(Discarded { whole_from_ns, .. }) = report.discarded else { return Ok(()) };
    anyhow::ensure!(
        matches!(window.from, Some(Edge::Time { ns }) if ns >= whole_from_ns),
        "cannot compare {}: the start of its run was discarded (--keep last), and it is whole only \
         from {} on; give --from a later time",
        path.display(),
        duration(whole_from_ns as f64)
    );
    Ok(())
}

/// What tells a recording from any other.
#[derive(Eq, Hash, PartialEq)]
enum Identity {
    Recording(u64),
    /// For a trace that has lost its start.
    File(PathBuf),
}

/// The paths of each run's traces, with no recording among them twice.
fn list_runs(arguments: &arguments::Diff) -> anyhow::Result<Vec<(Side, Vec<PathBuf>)>> {
    let (mut runs, mut seen) = (Vec::new(), HashMap::new());
    let sides = [(Side::Base, "--base", &arguments.base), (Side::New, "--new", &arguments.new)];
    for (side, option, paths) in sides {
        let (mut kept, mut origins) = (Vec::new(), Vec::new());
        for path in paths {
            let (identity, origin) = identify(path)?;
            let Some(&(first_side, first)) = seen.get(&identity) else {
                seen.insert(identity, (side, path));
                kept.push(path);
                origins.push(origin);
                continue;
            };
            let same = format!("{} is the same recording as {}", path.display(), first.display());
            anyhow::ensure!(first_side == side, "{same}; give it to --base or to --new, not both");
            output::complain(&format!("{same}, and is counted once"));
        }
        let groups = group_into_runs(&origins).with_context(|| format!("in {option}"))?;
        if groups.len() < kept.len() {
            let (traces, runs) = (kept.len(), counted(groups.len() as u64, "run"));
            output::complain(&format!("the {traces} traces of {option} are the ranks of {runs}"));
        }
        runs.extend(
            groups.iter().map(|run| (side, run.iter().map(|&it| kept[it].clone()).collect())),
        );
    }
    Ok(runs)
}

fn identify(path: &Path) -> anyhow::Result<(Identity, Origin)> {
    Ok(match Trace::open(path)?.recording() {
        Some(it) => {
            (Identity::Recording(it.id), Origin { rank: it.rank, start_unix_ns: it.start_unix_ns })
        }
        None => (Identity::File(path.canonicalize()?), Origin::default()),
    })
}

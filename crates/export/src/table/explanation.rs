//! Where the wall time went, what launching cost, and the findings.

use super::grid::{Grid, widest};
use super::operations::fitted_names;
use super::{ABSENT, BOLD, COLUMNS, Length, Sink, at, write_note};
use crate::text::shortened;
use anstyle::{AnsiColor, Style};
use kernelscope_analysis::report::{Operation, Report};
use kernelscope_analysis::units::{count, counted, duration};
use std::cmp::Reverse;
use std::io::{self, Write};

const CYAN: Style = AnsiColor::Cyan.on_default().bold();

fn share(ns: u64, wall_ns: u64) -> f64 {
    100.0 * ns as f64 / wall_ns.max(1) as f64
}

/// Writes the parts of the wall time, largest first. In brief, those that round to 0% are left out.
pub(super) fn write_wall_time(
    out: &mut dyn Sink,
    report: &Report,
    length: Length,
) -> io::Result<()> {
    let Some((it, wall_ns)) = report.wall_time.zip(report.wall_ns) else { return Ok(()) };
    let mut parts = [
        (it.host_ns, "host work", (it.before_first_call_ns, "before the first call")),
        (it.driver_ns, "in the driver", (0, "")),
        (it.kernel_wait_ns, "waiting on kernels", (0, "")),
        (it.transfer_wait_ns, "waiting on transfers", (0, "")),
        (it.unknown_wait_ns, "waiting on commands that have no times", (0, "")),
        (it.compilation_ns, "compilation", (it.deferred_compilation_ns, "in first launches")),
    ];
    parts.sort_by_key(|part| Reverse(part.0));
    let least = if length == Length::Brief { 0.5 } else { 0.0 };
    let parts = parts.into_iter().filter(|part| share(part.0, wall_ns) > least);
    let parts = parts.map(|(ns, name, (within_ns, within))| {
        let within = match share(within_ns, wall_ns) >= 5.0 {
            true => format!(", {} of it {within}", duration(within_ns as f64)),
            false => String::new(),
        };
        format!("{name} {} ({:.0}%{within})", duration(ns as f64), share(ns, wall_ns))
    });
    out.labelled(BOLD, "Time", &parts.collect::<Vec<_>>().join(", "))
}

/// Writes each command's mean call and latency, and those of its first launches.
pub(super) fn write_launching(out: &mut dyn Write, rows: &[&Operation]) -> io::Result<()> {
    const TITLE: &str = "To launch";
    const HEADINGS: [&str; 5] =
        ["call", "latency", "first launches", "their call", "their latency"];
    let time = |ns: Option<f64>| ns.map_or(ABSENT.into(), duration);
    let rows = rows.iter().filter(|it| {
        it.call_mean_ns.or(it.latency_mean_ns).is_some() || it.first_launches.is_some()
    });
    let rows = Vec::from_iter(rows.copied());
    let cells = rows.iter().map(|row| {
        let first = row.first_launches.map(|it| {
            let mean = |ns: Option<u64>| time(ns.map(|ns| ns as f64 / it.count as f64));
            [count(it.count), mean(it.call_ns), mean(it.latency_ns)]
        });
        let [firsts, call, latency] = first.unwrap_or_default();
        [time(row.call_mean_ns), time(row.latency_mean_ns), firsts, call, latency]
    });
    let (names, cells) = (fitted_names(&rows, COLUMNS - 64), Vec::from_iter(cells));
    if names.is_empty() {
        return Ok(());
    }
    let name = widest(TITLE.len(), names.iter().map(|name| &name.0));
    let grid = Grid { name, cells: HEADINGS.map(|heading| heading.len().max(8) + 2) };
    writeln!(out, "\n{}", grid.heading(TITLE, &HEADINGS))?;
    let mut rows = names.iter().zip(&cells);
    rows.try_for_each(|((name, label), cells)| writeln!(out, "{}{label}", grid.line(name, cells)))
}

/// Writes the findings, or in brief the first two that differ in their topic, and the ids of the rest.
pub(super) fn write_findings(
    out: &mut dyn Sink,
    report: &Report,
    length: Length,
) -> io::Result<()> {
    let (mut shown, mut rest) = (Vec::new(), Vec::new());
    for finding in &report.findings {
        match length == Length::Full || shown.len() < 2 && !finding.is_repeat {
            true => shown.push(finding),
            false => rest.push(finding.id),
        }
    }
    if !shown.is_empty() {
        writeln!(out)?;
    }
    for finding in shown {
        let saving = match finding.saving_per_step_ns.zip(report.steps.as_ref()) {
            Some((ns, steps)) => {
                Some((ns, " a step", share(ns * steps.steady_count, steps.steady_ns)))
            }
            None => finding
                .saving_at_most_ns
                .zip(report.wall_ns)
                .map(|(ns, wall_ns)| (ns, "", share(ns, wall_ns))),
        };
        let saving = saving.map(|(ns, each, share)| {
            format!(" Up to {}{each} ({share:.0}%).", duration(ns as f64))
        });
        let site =
            finding.site.as_ref().filter(|site| !finding.message.contains(&site.described()));
        let place = site.map(|site| format!(" The largest part is{}.", at(Some(site))));
        let text = [finding.message.clone(), place.unwrap_or_default(), saving.unwrap_or_default()]
            .concat();
        out.labelled(CYAN, "Finding", &text)?;
        out.labelled(Style::new(), "  Fix", &finding.remedy)?;
    }
    if rest.is_empty() {
        return Ok(());
    }
    let line = format!("… {}: {}", counted(rest.len() as u64, "more finding"), rest.join(", "));
    write_note(out, &shortened(&line, COLUMNS))
}

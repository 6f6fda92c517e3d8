//! How much of the device the kernels of the steady steps, of each line and of each module use.

use super::grid::{Grid, widest};
use super::{ABSENT, COLUMNS, Sink, counters, write_rest};
use crate::text::{fitted_apart, listed};
use kernelscope_analysis::report::{Report, SiteUse, Use};
use kernelscope_analysis::units::{duration, percent, significant};
use std::io::{self, Write};

const MOST_ROWS: usize = 20;
const HEADINGS: [&str; 5] = ["kernel time", "DRAM GB/s", "of peak", "tensor cores", "compute"];

/// Continues the line about the steps.
pub(super) fn write_of_steps(out: &mut dyn Sink, report: &Report) -> io::Result<()> {
    let Some(steps) = report.utilisation.as_ref().and_then(|it| it.steps.as_ref()) else {
        return Ok(());
    };
    let rate =
        steps.dram_gb_per_s.map(|it| format!(" ({} GB/s)", significant(it))).unwrap_or_default();
    let parts = listed([
        steps.dram_share_of_peak.map(|it| format!("{} of DRAM's peak{rate}", percent(it))),
        steps.tensor_share_of_peak.map(|it| format!("{} of the tensor cores' peak", percent(it))),
    ]);
    if parts.is_empty() { Ok(()) } else { out.continued(&format!("The kernels reach {parts}.")) }
}

fn cells(it: &Use) -> [String; HEADINGS.len()] {
    let estimate = |text: Option<String>| text.map_or(ABSENT.into(), counters::estimate);
    [
        duration(it.kernel_ns as f64),
        estimate(it.dram_gb_per_s.map(significant)),
        estimate(it.dram_share_of_peak.map(percent)),
        estimate(it.tensor_share_of_peak.map(percent)),
        estimate(it.compute_share_of_peak.map(percent)),
    ]
}

fn write_table(out: &mut dyn Write, title: &str, rows: &[(String, &Use)]) -> io::Result<()> {
    let (shown, hidden) = rows.split_at(rows.len().min(MOST_ROWS));
    if shown.is_empty() {
        return Ok(());
    }
    let table = Vec::from_iter(shown.iter().map(|row| cells(row.1)));
    let cells: [usize; HEADINGS.len()] = std::array::from_fn(|at| {
        widest(HEADINGS[at].len(), table.iter().map(|cells| &cells[at])) + 2
    });
    let room = COLUMNS.saturating_sub(cells.iter().sum());
    let names = fitted_apart(&Vec::from_iter(shown.iter().map(|row| row.0.as_str())), room);
    let grid = Grid { name: widest(title.len(), names.iter()), cells };
    writeln!(out, "\n{}", grid.heading(title, &HEADINGS))?;
    names
        .iter()
        .zip(&table)
        .try_for_each(|(name, cells)| writeln!(out, "{}", grid.line(name, cells)))?;
    write_rest(out, hidden.len(), "more row")
}

pub(super) fn write_tables(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let Some(all) = &report.utilisation else { return Ok(()) };
    let name = |it: &SiteUse| match all.direction(it) {
        Some(direction) => format!("{} {direction}", it.site.label),
        None => it.site.label.clone(),
    };
    let sites = all.sites.iter().map(|it| (name(it), &it.figures));
    write_table(out, "Counters, by line", &Vec::from_iter(sites))?;
    write_table(
        out,
        "Counters, by module",
        &Vec::from_iter(all.modules.iter().map(|it| (it.module.clone(), &it.figures))),
    )
}

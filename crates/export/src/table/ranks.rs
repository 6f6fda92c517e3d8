//! The ranks of a distributed job, and their collectives.

use super::grid::{Grid, widest};
use super::{ABSENT, COLUMNS, Length, write_note, write_rest};
use crate::text::wrapped;
use kernelscope_analysis::report::{Collectives, Rank, Report, collective_words};
use kernelscope_analysis::units::{bytes, count, duration, significant};
use std::cmp::Reverse;
use std::io::{self, Write};

/// A summary shows this many ranks, the latest first.
const BRIEF_RANKS: usize = 3;
const MOST_ROWS: usize = 64;

fn time(ns: Option<u64>) -> String {
    ns.map_or(ABSENT.into(), |ns| duration(ns as f64))
}

/// A column in which every cell is absent is left out.
fn write_table<const N: usize>(
    out: &mut dyn Write,
    title: &str,
    headings: [&str; N],
    rows: &[(String, [String; N])],
) -> io::Result<()> {
    let cells =
        std::array::from_fn(|column| match rows.iter().all(|row| row.1[column] == ABSENT) {
            true => 0,
            false => widest(headings[column].len(), rows.iter().map(|row| &row.1[column])) + 2,
        });
    let grid = Grid { name: widest(title.len(), rows.iter().map(|row| &row.0)), cells };
    writeln!(out, "\n{}", grid.heading(title, &headings))?;
    rows.iter().try_for_each(|(name, cells)| writeln!(out, "{}", grid.line(name, cells)))
}

pub(super) fn write(out: &mut dyn Write, report: &Report, length: Length) -> io::Result<()> {
    if report.ranks.is_empty() {
        return Ok(());
    }
    let most = length
        .limit(BRIEF_RANKS + usize::from(report.ranks.len() == BRIEF_RANKS + 1))
        .min(MOST_ROWS);
    let mut ranks = Vec::from_iter(&report.ranks);
    if ranks.len() > most {
        ranks.sort_by_key(|it| Reverse((it.steady_late_ns, it.late_ns, it.compute_ns)));
    }
    let row = |it: &&Rank| {
        let each =
            it.steady_late_ns.zip(report.steps.as_ref()).map(|(ns, steps)| steps.each(ns) as u64);
        (
            it.described(),
            [
                it.compute_ns,
                it.communication_ns,
                it.exposed_communication_ns,
                it.wait_ns,
                it.late_ns,
                each,
            ]
            .map(time),
        )
    };
    let headings = ["compute", "communication", "not hidden", "waiting", "late", "late a step"];
    write_table(out, "Ranks", headings, &Vec::from_iter(ranks.iter().take(most).map(row)))?;
    write_rest(out, ranks.len().saturating_sub(most), "more rank")?;
    wrapped(report.unmatched.unwrap_or_default(), COLUMNS)
        .iter()
        .try_for_each(|line| write_note(out, line))?;
    if length == Length::Brief || report.collectives.is_empty() {
        return Ok(());
    }

    let row = |it: &Collectives| {
        let known = |text: Option<String>| text.unwrap_or(ABSENT.into());
        let cells = [
            known(it.communicator.clone()),
            known(it.ranks.map(count)),
            count(it.launches),
            known(it.bytes.map(bytes)),
            time(it.total_ns),
            time(it.wait_ns),
            time(it.transfer_ns),
            known(it.bus_gb_per_s.map(significant)),
        ];
        (collective_words(it.operation), cells)
    };
    let headings =
        ["communicator", "ranks", "launches", "bytes", "total", "waiting", "moving", "bus GB/s"];
    write_table(
        out,
        "Collectives",
        headings,
        &Vec::from_iter(report.collectives.iter().take(MOST_ROWS).map(row)),
    )?;
    write_rest(out, report.collectives.len().saturating_sub(MOST_ROWS), "more row")
}

//! One table of operations.

use super::grid::{Grid, beneath, widest};
use super::{ABSENT, COLUMNS, DIM, Length, YELLOW, tally, tilde, write_note};
use crate::text::{cut, listed, printable, shortened, told_apart};
use kernelscope_analysis::report::Operation;
use kernelscope_analysis::units::{bytes, count, counted, duration, significant};
use kernelscope_trace::Kind;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

const HEADINGS: [&str; 9] =
    ["count", "total", "share", "mean", "p50", "p95", "max", "bytes", "GB/s"];
/// Columns from here on are left out when they are empty.
const OPTIONAL: usize = 7;
const SHARE: usize = 2;
/// Page faults and waits for another rank are remarked on from this share of a kernel's time.
const NOTABLE_SHARE: f64 = 0.05;

fn cells(row: &Operation, all_ns: f64) -> [String; 9] {
    let about = tilde(row.estimated);
    let time = |ns: Option<f64>| ns.map_or(ABSENT.into(), |ns| format!("{about}{}", duration(ns)));
    let share = match row.kind {
        Kind::Range => row.device_ns.map(|ns| duration(ns as f64)),
        _ => row
            .exclusive_ns()
            .filter(|_| all_ns > 0.0)
            .map(|ns| format!("{:.1}%", 100.0 * ns as f64 / all_ns)),
    };
    [
        count(row.count),
        time(row.total_ns.map(|ns| ns as f64)),
        share.unwrap_or(ABSENT.into()),
        time(row.mean_ns),
        time(row.p50_ns),
        time(row.p95_ns),
        time(row.max_ns.map(|ns| ns as f64)),
        row.bytes.map(bytes).unwrap_or_default(),
        row.gb_per_s.map(significant).unwrap_or_default(),
    ]
}

/// A row's name with its label, and the mark of a row that mixes variants.
fn full_name(row: &Operation) -> String {
    let label = row.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
    printable(&format!("{}{label}{}", row.shown_name(), mark(row)))
}

fn mark(row: &Operation) -> &'static str {
    if row.mixes_variants && !row.remainder { " *" } else { "" }
}

/// Each row's name within `columns`, and the lines that go beneath the row if its label does not fit.
pub(super) fn fitted_names(rows: &[&Operation], columns: usize) -> Vec<(String, String)> {
    let fits = |text: &str| text.width().max(text.chars().count()) <= columns;
    // A mark does not tell two names apart, so the names are compared without room for one.
    let names = rows.iter().map(|row| (row.shown_name(), row.short_name.is_some()));
    let forms = told_apart(names, columns.saturating_sub(" *".len()));
    let fitted = |row: &&Operation| {
        let (whole, name) =
            (full_name(row), printable(&format!("{}{}", row.shown_name(), mark(row))));
        if fits(&whole) {
            return (whole, String::new());
        }
        let name = match forms.get(row.shown_name()).filter(|_| !fits(&name)) {
            Some(form) => format!("{form}{}", mark(row)),
            None => cut(&name, row.short_name.is_some(), columns),
        };
        (name, row.label.as_ref().map(|label| beneath(DIM, label)).unwrap_or_default())
    };
    rows.iter().map(fitted).collect()
}

/// Explains the mark, if any of `rows` has it.
pub(super) fn write_footnote(out: &mut dyn Write, rows: &[Operation]) -> io::Result<()> {
    let Some(row) = rows.iter().find(|row| !mark(row).is_empty()) else { return Ok(()) };
    let what =
        row.launch.map_or("program, build options or sizes", |_| "grids, blocks or shared memory");
    write_note(
        out,
        &format!("* mixes launches whose {what} differ; report --by variant splits them."),
    )
}

/// What the statistics of a row leave out.
fn remarks(row: &Operation) -> String {
    let tallies = [
        (row.failed, "failed"),
        (row.unfinished, "unfinished"),
        (row.invalid, "invalid"),
        (row.untimed, "untimed"),
    ];
    let estimate = row.total_low_ns.zip(row.total_high_ns).map(|(low, high)| {
        format!("total estimated as {} to {} (95%)", duration(low as f64), duration(high as f64))
    });
    listed(tallies.map(tally).into_iter().chain([estimate]))
}

/// What page faults have to do with a row's time.
fn fault_remark(row: &Operation) -> Option<String> {
    if row.kind == Kind::PageFault {
        return Some("no share, because the kernels' time includes page faults".into());
    }
    let (ns, total_ns) = (row.page_fault_ns? as f64, row.total_ns? as f64);
    let (time, share) = (duration(ns), ns / total_ns);
    match row.kind {
        Kind::Kernel => (share >= NOTABLE_SHARE).then(|| {
            format!(
                "page faults on managed memory were being served for {time} ({:.0}%) of this time",
                100.0 * share
            )
        }),
        _ => Some(format!(
            "{time} served page faults and has no share, because the kernels' time includes page faults"
        )),
    }
}

fn batch_remark(row: &Operation) -> Option<String> {
    (row.batches != 0).then(|| {
        let (copies, batches) = (count(row.batched), counted(row.batches, "batch"));
        format!(
            "{copies} copies were timed in {batches}; mean, p50, p95 and max count a batch as one"
        )
    })
}

fn rank_remark(row: &Operation) -> Option<String> {
    let (ns, share) =
        row.rank_wait_ns.zip(row.total_ns).map(|(ns, all)| (ns as f64, ns as f64 / all as f64))?;
    (share >= NOTABLE_SHARE).then(|| {
        format!("{} ({:.0}%) of this time is waiting for a later rank", duration(ns), 100.0 * share)
    })
}

/// Writes `rows`, which are in order of total time, under `title`. Shares are of these rows.
pub(super) fn write(
    out: &mut dyn Write,
    title: &str,
    rows: &[&Operation],
    length: Length,
    most: usize,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let total = |rows: &[&Operation]| {
        rows.iter().filter_map(|row| row.exclusive_ns()).map(|ns| ns as f64).sum::<f64>()
    };
    let (mut shown, mut hidden) = (Vec::new(), Vec::new());
    for (index, &row) in rows.iter().enumerate() {
        // A command that failed or hung has no time, and is the one that the reader is looking for.
        let wanted = index < most || (row.failed + row.unfinished != 0 && shown.len() < 2 * most);
        let is_shown = wanted || length == Length::Full || rows.len() == most + 1;
        if is_shown { shown.push(row) } else { hidden.push(row) }
    }
    let all_ns = total(rows);
    // Ranges nest, so their times do not add up. They have the device's time in place of a share.
    let (adds_up, mut headings) = (rows[0].kind != Kind::Range, HEADINGS);
    if !adds_up {
        headings[SHARE] = "on device";
    }
    let table: Vec<[String; 9]> = shown.iter().map(|row| cells(row, all_ns)).collect();
    let has_share = adds_up || shown.iter().any(|row| row.device_ns.is_some());
    let mut widths: [usize; 9] =
        std::array::from_fn(|column| match widest(0, table.iter().map(|cells| &cells[column])) {
            0 if column >= OPTIONAL => 0,
            _ if column == SHARE && !has_share => 0,
            width => width.max(headings[column].len()) + 2,
        });
    let wanted = widest(title.width(), shown.iter().map(|row| shortened(&full_name(row), COLUMNS)));
    if wanted + widths.iter().sum::<usize>() > COLUMNS {
        widths = widths.map(|width| width.saturating_sub(1));
    }
    let grid =
        Grid { name: wanted.min(COLUMNS.saturating_sub(widths.iter().sum())), cells: widths };
    writeln!(out, "\n{}", grid.heading(&shortened(title, grid.name), &headings))?;
    for ((row, cells), (name, label)) in
        shown.iter().zip(&table).zip(fitted_names(&shown, grid.name))
    {
        writeln!(out, "{}{label}", grid.line(&shortened(&name, grid.name), cells))?;
        if row.timed != row.count {
            writeln!(out, "  {YELLOW}└ {}{YELLOW:#}", shortened(&remarks(row), COLUMNS - 4))?;
        }
        let style = if row.kind == Kind::Kernel { YELLOW } else { DIM };
        for remark in fault_remark(row).into_iter().chain(batch_remark(row)).chain(rank_remark(row))
        {
            writeln!(out, "  {style}└ {}{style:#}", shortened(&remark, COLUMNS - 4))?;
        }
    }
    if !hidden.is_empty() {
        let rest =
            counted(hidden.len() as u64, if adds_up { "more operation" } else { "more range" });
        let timed = adds_up && hidden.iter().any(|row| row.exclusive_ns().is_some());
        let time =
            if timed { format!(", {} in all", duration(total(&hidden))) } else { String::new() };
        write_note(out, &format!("… {rest}{time}"))?;
    }
    Ok(())
}

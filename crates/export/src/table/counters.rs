//! Each kernel's hardware counters, and each device's sensors.

use super::grid::{Grid, beneath, widest};
use super::operations::fitted_names;
use super::{ABSENT, COLUMNS, DIM, Length, YELLOW, write_note};
use crate::text::listed;
use kernelscope_analysis::report::{Counters, Limit, Operation, Sensors};
use kernelscope_analysis::units::{bytes, counted, duration, magnitude, percent, significant};
use std::io::{self, Write};

const TITLE: &str = "Counters";
const HEADINGS: [&str; 10] = [
    "DRAM read",
    "written",
    "GB/s",
    "of peak",
    "L2 hits",
    "coalesced",
    "access",
    "occupied",
    "instr.",
    "bound by",
];

type Cells = [String; HEADINGS.len()];

/// The lines of rows and remarks that the summary has room for.
const BRIEF_LINES: usize = 8;
const REMARK_NAME_COLUMNS: usize = 60;

/// A rate that no memory has is cut short, to keep the table's width.
fn rate(gb_per_s: f64) -> String {
    match gb_per_s {
        0.0 => "0".into(),
        ..1e6 => significant(gb_per_s),
        _ => format!("{gb_per_s:.0e}"),
    }
}

/// Marks a figure as an estimate, unless the figure already says how little is known.
pub(super) fn estimate(text: String) -> String {
    if text.starts_with('<') || text == "unknown" { text } else { format!("~{text}") }
}

fn cells(it: &Counters, is_tight: bool) -> Cells {
    let marked = |text: Option<String>| if it.estimated { text.map(estimate) } else { text };
    [
        marked(it.dram_read_bytes.map(bytes)),
        marked(it.dram_write_bytes.map(bytes)),
        marked(it.dram_gb_per_s.map(rate)),
        marked(it.dram_share_of_peak.map(percent)),
        marked(it.cache_hit_rate.map(percent)),
        it.coalescing_efficiency.map(|it| estimate(percent(it))),
        it.access_pattern.map(|it| if is_tight { format!("{it:.3}") } else { it.into() }),
        marked(it.occupancy.map(percent)),
        marked(it.instructions.map(magnitude)),
        marked(it.bound_by.map(String::from)),
    ]
    .map(|cell| cell.unwrap_or(ABSENT.into()))
}

/// Such as `±70.1 GB/s, instructions ±4%`.
fn errors(it: &Counters) -> String {
    let instructions =
        it.errors.get("instructions").zip(it.instructions.filter(|&count| count != 0));
    listed([
        it.errors.get("dram_gb_per_s").map(|&error| format!("±{} GB/s", rate(error))),
        instructions
            .map(|(error, count)| format!("instructions ±{}", percent(error / count as f64))),
    ])
}

/// The note beneath a row that says why the row's figures are estimates, or absent. Most of a real model's rows are solved,
/// so only a whole report remarks on those, with more of a name than the row has room for.
fn remark(it: &Counters, name: &str, length: Length) -> String {
    if it.solved {
        let errors = Some(errors(it)).filter(|it| !it.is_empty()).map(|it| format!(": {it}"));
        let remark = format!("{name}{}", errors.unwrap_or_default());
        return if length == Length::Full { beneath(DIM, &remark) } else { String::new() };
    }
    let reasons = Vec::from_iter(it.limited_by.iter().map(|limit| limit.words())).join("; ");
    let remark = match it.coverage.values().copied().reduce(f64::min) {
        _ if it.limited_by.is_empty() => return String::new(),
        Some(_) if it.limited_by == [Limit::FaultyCounters] => reasons,
        Some(_) if !it.estimated => {
            "the other counters were not being collected while this kernel ran".into()
        }
        Some(least) => format!("measured over {} of this kernel's time: {reasons}", percent(least)),
        None => format!("not measured: {reasons}"),
    };
    beneath(YELLOW, &remark)
}

/// A summary gives up to half of its room for the `taken_lines` of the table by line.
pub(super) fn write(
    out: &mut dyn Write,
    rows: &[&Operation],
    length: Length,
    taken_lines: usize,
) -> io::Result<()> {
    let all: Vec<_> = rows.iter().filter_map(|&row| Some((row, row.counters.as_ref()?))).collect();
    let mut lines = 0;
    let shown = all.iter().copied().take_while(|(_, counters)| {
        lines += 1 + remark(counters, "", length).matches('\n').count();
        lines <= length.limit(BRIEF_LINES - taken_lines.min(BRIEF_LINES / 2))
    });
    let (rows, counters): (Vec<_>, Vec<_>) = shown.unzip();
    let intervals = || counters.iter().map(|it| it.interval_ns);
    let Some((shortest, longest)) = intervals().min().zip(intervals().max()) else { return Ok(()) };
    let lay_out = |is_tight| {
        let table: Vec<_> = counters.iter().map(|it| cells(it, is_tight)).collect();
        let widths: [usize; HEADINGS.len()] = std::array::from_fn(|at| {
            widest(HEADINGS[at].len(), table.iter().map(|cells| &cells[at])) + 1
        });
        (table, widths, COLUMNS.saturating_sub(widths.iter().sum()))
    };
    // Names come before the whole words for the pattern.
    let wanted = widest(0, fitted_names(&rows, COLUMNS).into_iter().map(|name| name.0));
    let (table, widths, room) = lay_out(wanted > lay_out(false).2);
    let names = fitted_names(&rows, room);
    let name = widest(TITLE.len(), names.iter().map(|name| &name.0));
    let spare = usize::from(name + HEADINGS.len() <= room);
    let grid = Grid { name, cells: widths.map(|width| width + spare) };
    writeln!(out, "\n{}", grid.heading(TITLE, &HEADINGS))?;
    let longer_names = fitted_names(&rows, REMARK_NAME_COLUMNS);
    for ((((name, label), cells), counters), longer) in
        names.iter().zip(&table).zip(&counters).zip(longer_names)
    {
        writeln!(out, "{}{label}{}", grid.line(name, cells), remark(counters, &longer.0, length))?;
    }
    if let more @ 1.. = all.len() - rows.len() {
        write_note(out, &format!("… {}", counted(more as u64, "more kernel")))?;
    }
    if table.iter().flatten().any(|cell| cell.starts_with('~')) {
        let [from, to] = [shortest, longest].map(|ns| duration(ns as f64));
        let interval = if from == to { from } else { format!("{from} to {to}") };
        let legend = match counters.iter().any(|it| it.solved) {
            true => "~ marks an estimate, solved from samples that several kernels share.",
            false => "~ marks an estimate. Coalescing is always an estimate.",
        };
        write_note(out, &format!("Sampled every {interval}; {legend}"))?;
    }
    Ok(())
}

/// A device's sensors, as a line.
pub(super) fn sensors(it: &Sensors) -> String {
    let throttled = it.throttled_ns.filter(|&ns| ns != 0);
    listed([
        it.power_mean_w.map(|watts| format!("{watts:.0} W")),
        it.energy_j.map(|joules| format!("{} J", significant(joules))),
        it.clock_mean_mhz.map(|mhz| format!("{mhz:.0} MHz")),
        it.temperature_max_c.map(|degrees| format!("up to {degrees} °C")),
        it.memory_used_max_bytes.map(|used| format!("{} in use by all processes", bytes(used))),
        throttled.map(|ns| format!("throttled for {}", duration(ns as f64))),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::BOLD;
    use kernelscope_analysis::report::Limit::*;
    use kernelscope_trace::*;
    use unicode_width::UnicodeWidthStr;

    fn row() -> Operation {
        let launch = Event::new(Kind::Kernel, Flags::COMMAND, None, 1);
        let mut writer = Writer::new(Vec::new(), &Recording::default()).unwrap();
        writer.write(None, &Dictionary::default(), [Record::plain(&launch)]).unwrap();
        let trace = Trace::from_bytes(writer.finish(&Ending::default()).unwrap()).unwrap();
        kernelscope_analysis::summarize(&mut [trace]).unwrap().operations.remove(0)
    }

    fn plain(rows: &[&Operation], length: Length) -> String {
        let mut out = Vec::new();
        write(&mut out, rows, length, 0).unwrap();
        let codes = [BOLD, DIM, YELLOW].map(|it| [format!("{it}"), format!("{it:#}")]);
        let text = String::from_utf8(out).unwrap();
        codes.iter().flatten().fold(text, |text, code| text.replace(code, ""))
    }

    #[test]
    fn the_pattern_gives_way_to_a_long_name() {
        let counters = Counters { access_pattern: Some("scattered"), ..Counters::default() };
        for (name, pattern) in [("gather", " scattered "), ("gather_rows_by_key", " sca ")] {
            let row =
                Operation { name: name.into(), counters: Some(counters.clone().into()), ..row() };
            let table = plain(&[&row], Length::Full);
            assert!(table.contains(name) && table.contains(pattern), "{table}");
        }
    }

    #[test]
    fn any_name_and_any_figures_fit_the_width_and_the_summary() {
        let counters = Counters {
            dram_read_bytes: Some(u64::MAX),
            dram_write_bytes: Some(u64::MAX),
            dram_gb_per_s: Some(1e25),
            instructions: Some(u64::MAX),
            access_pattern: Some("sequential"),
            bound_by: Some("compute"),
            estimated: true,
            limited_by: vec![
                ShortKernels,
                Overlap,
                SharedDevice,
                NotSampled,
                SharingUnknown,
                LooseClock,
            ],
            interval_ns: u64::MAX,
            coverage: [("dram_read_bytes", 0.5)].into(),
            ..Counters::default()
        };
        for name in ["", "k", "界", "a\u{301}", "\x1b[2J\r\n\t", "👩\u{200d}🔬", "\u{202e}"] {
            for label in [None, Some(name.repeat(300))] {
                let (name, counters) = (name.repeat(200), Some(counters.clone().into()));
                let row = Operation { name, label, counters, ..row() };
                let table = plain(&[&row], Length::Full);
                assert!(table.contains("~18.4 EB") && table.contains("~1e25"), "{table}");
                assert!(table.lines().all(|line| line.width() <= COLUMNS), "{table}");
                assert!(!table.contains(['\x1b', '\r', '\t']), "{table:?}");
            }
        }
        let row = Operation { counters: Some(counters.into()), ..row() };
        let summary = plain(&[&row; 9], Length::Brief);
        assert!(summary.lines().count() <= BRIEF_LINES + 4, "{summary}");
        assert!(summary.contains("more kernels"), "{summary}");
    }
}

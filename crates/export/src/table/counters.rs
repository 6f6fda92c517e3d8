//! Each kernel's hardware counters, and each device's sensors.

use super::operations::fitted_name;
use super::{BOLD, COLUMNS, DIM, Length, YELLOW};
use crate::text::wrapped;
use kernelscope_analysis::report::{Counters, Operation, Sensors};
use kernelscope_analysis::units::{bytes, duration, magnitude, percent, significant};
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

const TITLE: &str = "Counters";
const HEADINGS: [&str; 9] = [
    "DRAM read",
    "written",
    "GB/s",
    "of peak",
    "L2 hits",
    "coalesced",
    "occupied",
    "instr.",
    "bound by",
];

fn cells(it: &Counters) -> [String; 9] {
    let about = if it.estimated { "~" } else { "" };
    let marked = |text: Option<String>| text.map(|text| format!("{about}{text}"));
    [
        marked(it.dram_read_bytes.map(bytes)),
        marked(it.dram_write_bytes.map(bytes)),
        marked(it.dram_gb_per_s.map(significant)),
        marked(it.dram_share_of_peak.map(percent)),
        marked(it.cache_hit_rate.map(percent)),
        it.coalescing_efficiency.map(|it| format!("~{}", percent(it))),
        marked(it.occupancy.map(percent)),
        marked(it.instructions.map(magnitude)),
        it.bound_by.map(String::from),
    ]
    .map(|cell| cell.unwrap_or("-".into()))
}

/// Why a row's figures are estimates, or absent.
fn remark(it: &Counters) -> String {
    let reasons: Vec<_> = it.limited_by.iter().map(|limit| limit.words()).collect();
    match it.coverage.values().copied().reduce(f64::min) {
        Some(least) => format!("from {} of its time: {}", percent(least), reasons.join("; ")),
        None => format!("none: {}", reasons.join("; ")),
    }
}

pub(super) fn write(out: &mut dyn Write, rows: &[&Operation], length: Length) -> io::Result<()> {
    let most = if length == Length::Brief { 5 } else { usize::MAX };
    let rows = rows.iter().filter_map(|&row| Some((row, row.counters.as_ref()?))).take(most);
    let rows: Vec<_> = rows.map(|(row, counters)| (row, counters, cells(counters))).collect();
    let widths: [usize; 9] = std::array::from_fn(|column| {
        rows.iter().map(|row| row.2[column].width()).fold(HEADINGS[column].len(), usize::max) + 1
    });
    let room = COLUMNS.saturating_sub(widths.iter().sum());
    let names: Vec<_> = rows.iter().map(|row| fitted_name(row.0, room)).collect();
    let Some(width) = names.iter().map(|name| name.0.width().max(TITLE.len())).max() else {
        return Ok(());
    };
    let spare = usize::from(width + HEADINGS.len() <= room);
    let line = |name: &str, cells: [&str; 9]| {
        let cells =
            cells.iter().zip(widths).map(|(cell, width)| format!("{cell:>0$}", width + spare));
        format!("{name}{}{}", " ".repeat(width - name.width()), cells.collect::<String>())
    };
    writeln!(out, "\n{BOLD}{}{BOLD:#}", line(TITLE, HEADINGS))?;
    for ((_, counters, cells), (name, beneath)) in rows.iter().zip(names) {
        writeln!(out, "{}{beneath}", line(&name, cells.each_ref().map(String::as_str)))?;
        if !counters.limited_by.is_empty() {
            for (index, text) in wrapped(&remark(counters), COLUMNS - 4).iter().enumerate() {
                writeln!(out, "  {YELLOW}{} {text}{YELLOW:#}", if index == 0 { '└' } else { ' ' })?;
            }
        }
    }
    if rows.iter().any(|row| row.2.iter().any(|cell| cell.starts_with('~'))) {
        let interval = duration(rows[0].1.interval_ns as f64);
        writeln!(
            out,
            "{DIM}Sampled every {interval}; ~ marks an estimate, as coalescing always is.{DIM:#}"
        )?;
    }
    Ok(())
}

/// A device's sensors, as a line.
pub(super) fn sensors(it: &Sensors) -> String {
    let throttled = it.throttled_ns.filter(|&ns| ns != 0);
    let facts = [
        it.power_mean_w.map(|watts| format!("{watts:.0} W")),
        it.energy_j.map(|joules| format!("{} J", significant(joules))),
        it.clock_mean_mhz.map(|mhz| format!("{mhz:.0} MHz")),
        it.temperature_max_c.map(|degrees| format!("up to {degrees} °C")),
        it.memory_used_max_bytes.map(|used| format!("{} in use by all processes", bytes(used))),
        throttled.map(|ns| format!("throttled for {}", duration(ns as f64))),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

//! The memory section: a line in every summary, and its tables on request.

use super::grid::widest;
use super::{ABSENT, BOLD, Sink, Terminal, tally, tilde, write_note};
use crate::text::{fitted_apart, listed};
use kernelscope_analysis::report::{
    Allocated, Allocations, Memory, QueueDepth, Report, SiteMemory, Transfers,
};
use kernelscope_analysis::units::{bytes, count, counted, duration, sentence, significant};
use kernelscope_trace::{Api, Segment};
use std::cmp::Reverse;
use std::io::{self, Write};

/// The most columns for a site's label: in a sentence, and in the table.
const LABEL_COLUMNS: [usize; 2] = [28, 44];

fn or_absent<T>(figure: Option<T>, show: impl FnOnce(T) -> String) -> String {
    figure.map_or(ABSENT.into(), show)
}

fn with_bytes(text: String, size: Option<u64>) -> String {
    text + &size.map(|size| format!(" ({})", bytes(size))).unwrap_or_default()
}

/// Writes the totals of transfers and allocations.
pub(super) fn write_totals(out: &mut dyn Sink, report: &Report) -> io::Result<()> {
    let Some(Memory { transfers, allocations, .. }) = &report.memory else { return Ok(()) };
    let mut facts = Vec::new();
    if !transfers.is_empty() {
        let number = transfers.iter().map(|it| it.count).fold(0, u64::saturating_add);
        let size = transfers.iter().try_fold(0u64, |sum, it| Some(sum.saturating_add(it.bytes?)));
        facts.push(with_bytes(counted(number, "transfer"), size));
    }
    if let Some(&Allocations { all, cached_bytes, .. }) =
        allocations.as_ref().filter(|it| it.all.count != 0)
    {
        facts.push(with_bytes(counted(all.count, "allocation"), all.bytes));
        facts.extend(
            (cached_bytes != 0)
                .then(|| format!("{} kept in the framework's cache", bytes(cached_bytes))),
        );
        facts.extend(match (all.leaked_count, all.leaked_bytes) {
            (Some(0), _) if cached_bytes != 0 => None,
            (Some(0), _) => Some("all released".into()),
            (Some(number), size) => {
                Some(with_bytes(format!("{} never released", count(number)), size))
            }
            (None, size) => size.map(|size| format!("{} never released", bytes(size))),
        });
    }
    facts.extend(allocations.as_ref().and_then(pool_peaks));
    out.labelled(BOLD, "Memory", &facts.join(", "))
}

fn label(holder: &SiteMemory) -> &str {
    holder.site.as_ref().map_or("(no site)", |site| &site.label)
}

/// Says which sites' allocations took the most memory at an out-of-memory error, or else at the peak.
pub(super) fn write_largest_holders(
    out: &mut dyn Sink,
    report: &Report,
    only_errors: bool,
) -> io::Result<()> {
    let sites = report.memory.as_ref().map_or(&[][..], |memory| &memory.sites);
    let ran_out = sites.iter().any(|it| it.at_out_of_memory_bytes.is_some());
    let size = |it: &SiteMemory| if ran_out { it.at_out_of_memory_bytes } else { it.at_peak_bytes };
    let mut held = Vec::from_iter(
        sites.iter().filter_map(|it| Some((size(it).filter(|&size| size != 0)?, it))),
    );
    held.sort_by_key(|holder| Reverse(holder.0));
    let rest = held.split_off(held.len().min(if ran_out { 4 } else { 2 }));
    let labels = fitted_apart(&Vec::from_iter(held.iter().map(|it| label(it.1))), LABEL_COLUMNS[0]);
    let parts =
        held.iter().zip(labels).map(|(it, label)| Some(format!("{} from {label}", bytes(it.0))));
    let rest = rest.iter().map(|it| it.0).reduce(u64::saturating_add);
    let parts = listed(parts.chain([rest.map(|size| format!("{} from others", bytes(size)))]));
    let when = if ran_out { "when memory ran out" } else { "at the peak" };
    // The peak of a single site is the peak that the summary already gives.
    if held.len() < if ran_out { 1 } else { 2 } || only_errors && !ran_out {
        Ok(())
    } else {
        out.continued(&format!("{when}: {parts}"))
    }
}

fn write_holders(out: &mut dyn Write, sites: &[SiteMemory]) -> io::Result<()> {
    let labels = fitted_apart(&Vec::from_iter(sites.iter().map(label)), LABEL_COLUMNS[1]);
    let rows = sites.iter().zip(labels).map(|(it, label)| {
        [
            label,
            or_absent(it.at_peak_bytes, bytes),
            or_absent(it.at_out_of_memory_bytes, bytes),
            or_absent(it.leaked_count, count),
            or_absent(it.leaked_bytes, bytes),
        ]
    });
    let headings =
        ["Memory held, by line", "at the peak", "out of memory", "leaked", "leaked bytes"];
    write_table(out, headings, 1, rows.collect())
}

fn pool_peaks(allocations: &Allocations) -> Option<String> {
    let peak = |segment| allocations.of_segment(segment)?.peak_bytes.map(bytes);
    let used = peak(Segment::FromPool).map(|size| format!(" and handed out up to {size}"));
    Some(format!("pools held up to {}{}", peak(Segment::Pool)?, used.unwrap_or_default()))
}

fn segment_name(segment: Option<&'static str>, api: &Api) -> &'static str {
    match segment {
        Some(name) if name == Segment::Shared.name() => api.shared_segment,
        Some(name) if name == Segment::Pool.name() => "held by pools",
        Some(name) if name == Segment::FromPool.name() => "handed out by pools",
        name => name.unwrap_or("not known"),
    }
}

/// Writes the whole memory section.
pub fn write_memory(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    write_section(&mut Terminal(out), report)
}

pub(super) fn write_section(out: &mut dyn Sink, report: &Report) -> io::Result<()> {
    let Some(memory) = &report.memory else {
        writeln!(out)?;
        return out.labelled(BOLD, "Memory", "No memory operation was recorded.");
    };
    write_transfers(out, &memory.transfers)?;
    if memory.access_patterns.is_some() || memory.queue_depth.is_some() {
        writeln!(out)?;
    }
    if let Some(it) = memory.access_patterns {
        let tallies = [
            (it.sequential, "sequential"),
            (it.strided, "strided"),
            (it.random, "random"),
            (it.unknown, "not known"),
        ];
        out.labelled(BOLD, "Pattern", &format!("of transfers: {}", listed(tallies.map(tally))))?;
    }
    if let Some(depth) = memory.queue_depth {
        out.labelled(BOLD, &sentence(report.words(None).queue.into()), &queue_depth(depth))?;
    }
    memory.allocations.iter().try_for_each(|it| write_allocations(out, it, report.words(None)))?;
    write_holders(out, &memory.sites)
}

fn queue_depth(QueueDepth { mean, max, known, unknown }: QueueDepth) -> String {
    let measured = mean.zip(max).map(|(mean, max)| {
        let over = counted(known, "memory command");
        format!("mean {mean:.1}, max {}, over {over}", count(max))
    });
    let rest = (unknown != 0).then(|| format!("not known for {}", counted(unknown, "command")));
    format!("depth at enqueue: {}", measured.into_iter().chain(rest).collect::<Vec<_>>().join("; "))
}

/// The classes' bounds are whole numbers of these units.
fn bound(size: u64) -> String {
    if size < 1 << 20 { format!("{} KiB", size >> 10) } else { format!("{} MiB", size >> 20) }
}

fn size_class(row: &Transfers) -> String {
    match (row.size_from_bytes, row.size_below_bytes) {
        (None, _) => "not known".into(),
        (Some(0), Some(below)) => format!("under {}", bound(below)),
        (Some(from), Some(below)) => format!("{} to {}", bound(from), bound(below)),
        (Some(from), None) => format!("{} or more", bound(from)),
    }
}

fn write_transfers(out: &mut dyn Write, rows: &[Transfers]) -> io::Result<()> {
    let cells = rows.iter().map(|row| {
        [
            row.kind.name().replace('_', " "),
            size_class(row),
            count(row.count),
            count(row.timed),
            or_absent(row.bytes, bytes),
            or_absent(row.total_ns, |ns| duration(ns as f64)),
            or_absent(row.gb_per_s, |rate| {
                format!("{}{}", tilde(row.estimated), significant(rate))
            }),
        ]
    });
    let headings = ["Transfers", "size", "count", "timed", "bytes", "time", "GB/s"];
    write_table(out, headings, 2, cells.collect())?;
    if rows.iter().any(|row| row.timed != row.count) {
        write_note(out, "Time and GB/s cover only the timed transfers.")?;
    }
    Ok(())
}

fn write_allocations(out: &mut dyn Write, allocations: &Allocations, api: &Api) -> io::Result<()> {
    let Allocations { all, by_segment, .. } = allocations;
    let cells = |name: &str, it: &Allocated| {
        [
            name.into(),
            count(it.count),
            or_absent(it.bytes, bytes),
            or_absent(it.peak_bytes, bytes),
            or_absent(it.leaked_count, count),
            or_absent(it.leaked_bytes, bytes),
        ]
    };
    let rows = by_segment.iter().map(|it| cells(segment_name(it.segment, api), &it.allocated));
    let rows = rows.chain((by_segment.len() > 1).then(|| cells("all", all)));
    let headings = ["Allocations", "count", "bytes", "peak", "leaked", "leaked bytes"];
    write_table(out, headings, 1, rows.collect())?;
    if allocations.of_segment(Segment::Pool).is_some() {
        let note = "In \"all\", the peak counts what pools held; the other columns count what pools handed out.";
        write_note(out, note)?;
    }
    if all.leaked_bytes.is_none() {
        let note = "Leaks are known only where each process ended by itself and every release was recorded.";
        write_note(out, note)?;
    }
    Ok(())
}

/// The first `names` columns are set to the left, and the figures to the right.
fn write_table<const N: usize>(
    out: &mut dyn Write,
    headings: [&str; N],
    names: usize,
    rows: Vec<[String; N]>,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let line = |cells: [&str; N]| {
        let cells = cells.iter().enumerate().map(|(at, cell)| {
            let width = widest(headings[at].len(), rows.iter().map(|row| &row[at]));
            if at < names { format!("{cell:width$}") } else { format!("{cell:>width$}") }
        });
        cells.collect::<Vec<_>>().join("  ")
    };
    writeln!(out, "\n{BOLD}{}{BOLD:#}", line(headings))?;
    rows.iter().try_for_each(|row| writeln!(out, "{}", line(row.each_ref().map(String::as_str))))
}

//! The summary for a terminal. Colour codes are always written; the output stream strips them if needed.

mod counters;
mod diagnosis;
mod explanation;
pub mod live;
mod memory;
mod operations;
mod window;

pub use memory::write_memory;

use crate::text::{shortened, wrapped};
use anstyle::{AnsiColor, Style};
use kernelscope_analysis::report::{Device, Operation, Recording, Report};
use kernelscope_analysis::units::{bytes, count, counted, duration};
use kernelscope_trace::{Exit, Kind};
use std::io::{self, Write};

/// The width that every line fits.
pub const COLUMNS: usize = 100;

/// A cost above both of these is worth cutting.
const LARGE_COST_PERCENT: f64 = 10.0;
const LARGE_COST_NS: f64 = 10e6;

/// The style of headings and labels.
pub const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();

/// How much is shown.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Length {
    /// What fits a screen: the largest operations, and the start of each build log.
    Brief,
    /// Everything.
    Full,
}

/// Writes the summary.
pub fn write(out: &mut dyn Write, report: &Report, length: Length) -> io::Result<()> {
    diagnosis::write_faults(out, report, length)?;
    write_run(out, report)?;
    window::write(out, report)?;
    for device in &report.devices {
        write_device(out, report, device, length)?;
    }
    explanation::write_wall_time(out, report, length)?;
    memory::write_totals(out, report)?;
    write_overhead(out, report)?;
    let rows = |keep: &dyn Fn(&Operation) -> bool| {
        report.operations.iter().filter(|it| it.kind != Kind::Range && keep(it)).collect::<Vec<_>>()
    };
    let several = report.devices.len() > 1;
    let places = report.devices.iter().map(|device| Some(&device.name)).chain([None]);
    if several {
        for place in places {
            let (commands, calls) = [true, false]
                .map(|on| rows(&|it| it.is_device_command() == on && it.device.as_ref() == place))
                .into();
            if !commands.is_empty() || !calls.is_empty() {
                let name = shortened(place.map_or("No single device", String::as_str), COLUMNS - 4);
                writeln!(out, "\n{BOLD}── {name}{BOLD:#}")?;
                write_tables(out, report, &commands, &calls, length)?;
            }
        }
    } else {
        let [commands, calls] = [true, false].map(|on| rows(&|it| it.is_device_command() == on));
        write_tables(out, report, &commands, &calls, length)?;
    }
    let ranges: Vec<_> = report.operations.iter().filter(|it| it.kind == Kind::Range).collect();
    operations::write(out, "Ranges", &ranges, length, 3)?;
    operations::write_footnote(out, &report.operations)?;
    if report.operations.iter().any(|operation| operation.estimated) {
        writeln!(
            out,
            "{DIM}~ marks an estimate from sampling, which can miss a kernel's rare, slow launches.{DIM:#}"
        )?;
    }
    if !report.percentiles_exact {
        writeln!(
            out,
            "{DIM}With this many events, percentiles are estimates, within 0.5%.{DIM:#}"
        )?;
    }
    explanation::write_findings(out, report, length)?;
    write_refusals(out, report, length)?;
    diagnosis::write(out, report, length)?;
    if !report.warnings.is_empty() {
        writeln!(out)?;
    }
    report
        .warnings
        .iter()
        .try_for_each(|warning| labelled(out, YELLOW.bold(), "Warning", &warning.message))
}

fn write_tables(
    out: &mut dyn Write,
    report: &Report,
    commands: &[&Operation],
    calls: &[&Operation],
    length: Length,
) -> io::Result<()> {
    // Findings take some of the screen.
    let (most_commands, most_calls) = if report.findings.is_empty() { (15, 5) } else { (9, 3) };
    // So do counters.
    let has_counters = commands.iter().any(|row| row.counters.is_some());
    let most_commands = if has_counters { most_commands / 2 } else { most_commands };
    operations::write(out, "On the device", commands, length, most_commands)?;
    counters::write(out, commands, length)?;
    if length == Length::Full {
        explanation::write_launching(out, commands)?;
    }
    operations::write(out, "On the host", calls, length, most_calls)
}

/// Writes a label, and beside it text that is wrapped to fit.
pub fn labelled(out: &mut dyn Write, style: Style, label: &str, text: &str) -> io::Result<()> {
    const INDENT: usize = 9;
    let mut lines = wrapped(text, COLUMNS - INDENT).into_iter();
    let gap = INDENT.saturating_sub(label.len());
    lines
        .next()
        .map_or(Ok(()), |line| writeln!(out, "{style}{label}{style:#}{:gap$}{line}", ""))?;
    lines.try_for_each(|line| writeln!(out, "{:INDENT$}{line}", ""))
}

/// Writes text that continues the last label.
fn continued(out: &mut dyn Write, text: &str) -> io::Result<()> {
    labelled(out, Style::new(), "", text)
}

/// Says how many more of `noun` there are than were shown, if any.
fn write_more(out: &mut dyn Write, label: &str, more: u64, noun: &str) -> io::Result<()> {
    let text = format!("… {}", counted(more, noun));
    if more == 0 { Ok(()) } else { labelled(out, BOLD, label, &text) }
}

fn write_run(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let mut programs: Vec<&str> =
        report.recordings.iter().filter_map(|it| it.program.as_deref()).collect();
    programs.sort_unstable();
    programs.dedup();
    let mut facts = vec![if programs.is_empty() {
        "unknown".into()
    } else {
        shortened(&programs.join(", "), 40)
    }];
    let run_ns = report.window.as_ref().map(|it| it.run_ns).or(report.wall_ns);
    facts.extend(run_ns.map(|ns| format!("wall time {}", duration(ns as f64))));
    match report.recordings[..] {
        [Recording { exit_code, signal, .. }] => {
            let exit = exit_code.map(Exit::Code).or(signal.map(Exit::Signal));
            facts.extend(exit.map(|it| it.to_string()));
        }
        _ => facts.push(counted(report.recordings.len() as u64, "trace")),
    }
    let processes: u64 = report.recordings.iter().map(|recording| recording.processes).sum();
    facts.extend((processes > 1).then(|| counted(processes, "process")));
    // A context with several devices allocates on none in particular.
    let is_shown = report.devices.iter().any(|it| it.peak_memory_bytes == report.peak_memory_bytes);
    facts.extend(
        report
            .peak_memory_bytes
            .filter(|_| !is_shown)
            .map(|peak| format!("peak memory {}", bytes(peak))),
    );
    labelled(out, BOLD, "Program", &facts.join(", "))
}

fn write_overhead(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let Some((cost, wall_ns)) = report.overhead.zip(report.wall_ns) else { return Ok(()) };
    let [low, high] = [cost.low_ns, cost.high_ns].map(|ns| ns as f64);
    let share = |ns: f64| 100.0 * ns / wall_ns.max(1) as f64;
    let (time, part) = match high < 1.25 * low {
        true => (format!("about {}", duration(high)), format!("{:.1}%", share(high))),
        false => (
            format!("{} to {}", duration(low), duration(high)),
            format!("{:.1}% to {:.1}%", share(low), share(high)),
        ),
    };
    let part = if share(high) < 100.0 {
        format!("{part} of wall time")
    } else {
        "over all threads".into()
    };
    labelled(out, BOLD, "Profiler", &format!("estimated cost {time} ({part})"))?;
    match cost.budget_percent {
        // A budget cannot be used with --sync or counters, and does nothing where every command is timed.
        _ if report.has_sync() || report.always_timed().is_some() => Ok(()),
        _ if report.operations.iter().any(|row| row.counters.is_some()) => Ok(()),
        // The range is wide only where the agent added events, which are what a budget saves.
        None if share(high) > LARGE_COST_PERCENT && high > LARGE_COST_NS && high > 1.25 * low => {
            continued(out, "--max-overhead 5 would cut this cost, by timing only some launches")
        }
        _ => Ok(()),
    }
}

fn write_device(
    out: &mut dyn Write,
    report: &Report,
    device: &Device,
    length: Length,
) -> io::Result<()> {
    let wall_ns = report.timed_span_ns();
    let is_own_kernel =
        |it: &&Operation| it.kind == Kind::Kernel && it.device.as_ref() == Some(&device.name);
    let unfinished: u64 =
        report.operations.iter().filter(is_own_kernel).map(|it| it.unfinished).sum();
    let without = (unfinished != 0)
        .then(|| format!(", not counting {}", counted(unfinished, "unfinished kernel")));
    let driver =
        device.driver.as_ref().map(|driver| format!(" (driver {driver})")).unwrap_or_default();
    labelled(out, BOLD, "Device", &format!("{}{driver}", device.name))?;
    let busy = device.busy_ns.map(|busy| {
        let share = wall_ns.filter(|&wall| wall != 0).map(|wall| 100.0 * busy as f64 / wall as f64);
        let share = share.map(|share| format!(" ({share:.1}% of wall time)")).unwrap_or_default();
        format!(
            "busy {}{}{share}{}",
            if device.busy_estimated { "~" } else { "" },
            duration(busy as f64),
            without.unwrap_or_default()
        )
    });
    let clock = device.clock_error_ns.filter(|_| length == Length::Full);
    let clock = clock.map(|ns| format!("clock aligned to ±{}", duration(ns as f64)));
    let memory = device.peak_memory_bytes.map(|peak| format!("peak memory {}", bytes(peak)));
    continued(out, &busy.into_iter().chain(memory).chain(clock).collect::<Vec<_>>().join(", "))?;
    let mut sensors = device.sensors.iter().map(counters::sensors).filter(|line| !line.is_empty());
    sensors.try_for_each(|line| continued(out, &line))
}

fn write_refusals(out: &mut dyn Write, report: &Report, length: Length) -> io::Result<()> {
    let (most, most_lines) =
        if length == Length::Brief { (5, 8) } else { (usize::MAX, usize::MAX) };
    if !report.errors.is_empty() {
        writeln!(out)?;
    }
    for refusal in report.errors.iter().take(most) {
        let times = (refusal.count > 1).then(|| format!(", {} times", count(refusal.count)));
        let text = format!("{} gave {}{}", refusal.call, refusal.code, times.unwrap_or_default());
        labelled(out, RED.bold(), "Refused", &text)?;
        for line in refusal.detail.lines().take(most_lines) {
            continued(out, &line.replace('\t', " "))?;
        }
        let more = refusal.detail.lines().count().saturating_sub(most_lines);
        write_more(out, "", more as u64, "more line")?;
    }
    write_more(out, "Refused", report.errors.len().saturating_sub(most) as u64, "more call")
}

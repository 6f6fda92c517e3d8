//! The summary for a terminal. Colour codes are always written; the output stream strips them if needed.

mod counters;
mod devices;
mod diagnosis;
mod explanation;
pub(crate) mod grid;
pub mod live;
mod memory;
mod operations;
pub(crate) mod outline;
mod ranks;
mod sink;
mod sites;
pub(crate) mod steps;
mod utilisation;
mod window;

pub use memory::write_memory;
pub use sink::labelled;

use crate::text::{listed, shortened};
use anstyle::{AnsiColor, Style};
use kernelscope_analysis::report::{Operation, Recording, Report};
use kernelscope_analysis::sites::Site;
use kernelscope_analysis::units::{bytes, count, counted, duration};
use kernelscope_trace::{Exit, Kind};
use sink::{Sink, Terminal};
use std::io::{self, Write};

/// The width that every line fits.
pub const COLUMNS: usize = 100;

/// A screen of 40 lines, less a table's frame and the lines around the summary.
const SCREEN_LINES: usize = 32;

/// The most columns for a site within a sentence.
const SITE_COLUMNS: usize = 72;

/// A cost above both of these is worth cutting.
const LARGE_COST_PERCENT: f64 = 10.0;
const LARGE_COST_NS: f64 = 10e6;

/// The style of headings and labels.
pub const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();

/// The cell of a figure that was not measured.
pub(crate) const ABSENT: &str = "-";

/// How much is shown.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Length {
    /// What fits a screen: the largest operations, and the start of each build log.
    Brief,
    /// Everything.
    Full,
}

impl Length {
    /// The most items to show of a list that a brief summary cuts at `brief`.
    fn limit(self, brief: usize) -> usize {
        if self == Self::Brief { brief } else { usize::MAX }
    }
}

/// Writes the summary.
pub fn write(out: &mut dyn Write, report: &Report, length: Length) -> io::Result<()> {
    let (mut opening, mut by_line) = (Vec::new(), Vec::new());
    write_opening(&mut Terminal(&mut opening), report, length)?;
    ranks::write(&mut by_line, report, length)?;
    sites::write(&mut by_line, report, length, if report.findings.is_empty() { 5 } else { 3 })?;
    steps::write_idle(&mut by_line, report, length, 3)?;
    if length == Length::Full {
        utilisation::write_tables(&mut by_line, report)?;
    }
    let lines = [&opening, &by_line].map(|text| text.iter().filter(|&&byte| byte == b'\n').count());
    out.write_all(&[opening, by_line].concat())?;
    write_details(&mut Terminal(out), report, length, lines)
}

/// Writes what happened, and the findings.
fn write_opening(out: &mut dyn Sink, report: &Report, length: Length) -> io::Result<()> {
    diagnosis::write_faults(out, report, length)?;
    write_run(out, report)?;
    window::write(out, report)?;
    steps::write_steps(out, report, length)?;
    devices::write(out, report, length)?;
    // With steps, a summary is about the steady state, and leaves the whole run's figures to `report`.
    let is_of_steps = report.steps.is_some() && length == Length::Brief;
    if !is_of_steps {
        explanation::write_wall_time(out, report, length)?;
    }
    memory::write_totals(out, report)?;
    memory::write_largest_holders(out, report, is_of_steps)?;
    write_overhead(out, report)?;
    explanation::write_findings(out, report, length)
}

/// `taken_lines` are those of the opening, and of the tables by line.
fn write_details(
    out: &mut dyn Sink,
    report: &Report,
    length: Length,
    taken_lines: [usize; 2],
) -> io::Result<()> {
    let rows = || report.operations.iter().filter(|it| it.kind != Kind::Range);
    if report.devices.len() > 1 {
        let mut places = devices::places(report);
        let is_many = length == Length::Brief && places.len() > devices::BRIEF_DEVICES;
        let hidden = places.split_off(if is_many { 1 } else { places.len() });
        for place in places.into_iter().map(Some).chain((!is_many).then_some(None)) {
            let rows = Vec::from_iter(rows().filter(|it| it.device.as_deref() == place));
            if !rows.is_empty() {
                let name = shortened(place.unwrap_or("No single device"), COLUMNS - 4);
                writeln!(out, "\n{BOLD}── {name}{BOLD:#}")?;
                write_tables(out, report, rows, length, taken_lines)?;
            }
        }
        write_rest(out, hidden.len(), "more device")?;
    } else {
        write_tables(out, report, rows().collect(), length, taken_lines)?;
    }
    let ranges: Vec<_> = report.operations.iter().filter(|it| it.kind == Kind::Range).collect();
    operations::write(out, "Ranges", &ranges, length, 3)?;
    write_footnotes(out, report)?;
    write_refusals(out, report, length)?;
    diagnosis::write(out, report, length)?;
    write_warnings(out, &Vec::from_iter(report.warnings.iter().map(|it| &it.message)))
}

/// Explains the marks in the tables of operations.
fn write_footnotes(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    operations::write_footnote(out, &report.operations)?;
    if report.operations.iter().any(|operation| operation.estimated) {
        let note =
            "~ marks an estimate from sampling, which can miss a kernel's rare, slow launches.";
        write_note(out, note)?;
    }
    if !report.percentiles_exact {
        write_note(out, "With this many events, percentiles are estimates, within 0.5%.")?;
    }
    Ok(())
}

/// Notes beneath a table how many rows it leaves out, if any.
fn write_rest(out: &mut dyn Write, more: usize, noun: &str) -> io::Result<()> {
    if more == 0 { Ok(()) } else { write_note(out, &format!("… {}", counted(more as u64, noun))) }
}

fn write_warnings(out: &mut dyn Sink, warnings: &[impl AsRef<str>]) -> io::Result<()> {
    if !warnings.is_empty() {
        writeln!(out)?;
    }
    warnings.iter().try_for_each(|it| out.labelled(YELLOW.bold(), "Warning", it.as_ref()))
}

fn write_tables(
    out: &mut dyn Write,
    report: &Report,
    rows: Vec<&Operation>,
    length: Length,
    [opening_lines, taken_lines]: [usize; 2],
) -> io::Result<()> {
    let (commands, calls): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|it| it.is_device_command());
    // Findings take some of the screen.
    let (most_commands, most_calls) = if report.findings.is_empty() { (15, 5) } else { (9, 3) };
    // So do counters, and the table by line.
    let has_counters = commands.iter().any(|row| row.counters.is_some());
    let most_commands = match has_counters {
        true => most_commands / 2 - taken_lines.min(1),
        false => most_commands - taken_lines.min(most_commands / 2 + 1),
    };
    let room = report
        .steps
        .as_ref()
        .map_or(usize::MAX, |_| SCREEN_LINES.saturating_sub(opening_lines + taken_lines));
    operations::write(out, "On the device", &commands, length, most_commands.min(room.max(1)))?;
    counters::write(out, &commands, length, taken_lines)?;
    if length == Length::Full {
        explanation::write_launching(out, &commands)?;
    }
    // The idle time says where the host's calls matter.
    if length == Length::Brief && report.idle.is_some() && !commands.is_empty() {
        return Ok(());
    }
    operations::write(out, "On the host", &calls, length, most_calls)
}

/// Writes a dimmed line beneath a table.
pub(crate) fn write_note(out: &mut dyn Write, note: &str) -> io::Result<()> {
    writeln!(out, "{DIM}{note}{DIM:#}")
}

/// The mark that goes before an estimated figure.
pub(crate) fn tilde(is_estimated: bool) -> &'static str {
    if is_estimated { "~" } else { "" }
}

/// Says where something happened, if that is known, as in ` at train.py:41 in step`.
fn at(site: Option<&Site>) -> String {
    let Some(site) = site else { return String::new() };
    let is_function = site.file.is_none() && site.function.is_some();
    format!(
        " {} {}",
        if is_function { "in" } else { "at" },
        shortened(&site.described(), SITE_COLUMNS)
    )
}

/// A count and its word, such as `2 failed`, unless the count is 0.
fn tally((number, word): (u64, &str)) -> Option<String> {
    (number != 0).then(|| format!("{} {word}", count(number)))
}

/// Says how many more of `noun` there are than were shown, if any.
fn write_more(out: &mut dyn Sink, label: &str, more: u64, noun: &str) -> io::Result<()> {
    let text = format!("… {}", counted(more, noun));
    if more == 0 { Ok(()) } else { out.labelled(BOLD, label, &text) }
}

fn write_run(out: &mut dyn Sink, report: &Report) -> io::Result<()> {
    let mut programs: Vec<&str> = report
        .recordings
        .iter()
        .filter_map(|it| it.script.as_deref().or(it.program.as_deref()))
        .filter(|name| !name.is_empty())
        .collect();
    programs.sort_unstable();
    programs.dedup();
    let programs =
        if programs.is_empty() { "unknown".into() } else { shortened(&programs.join(", "), 40) };
    let run_ns = report.window.as_ref().map(|it| it.run_ns).or(report.wall_ns);
    let wall_time = run_ns.map(|ns| format!("wall time {}", duration(ns as f64)));
    let ending = match report.recordings[..] {
        [Recording { exit_code, signal, .. }] => {
            exit_code.map(Exit::Code).or(signal.map(Exit::Signal)).map(|exit| exit.to_string())
        }
        _ => Some(counted(report.recordings.len() as u64, "trace")),
    };
    let processes: u64 = report.recordings.iter().map(|recording| recording.processes).sum();
    let processes = (processes > 1).then(|| counted(processes, "process"));
    // A context with several devices allocates on none in particular.
    let is_shown = report.devices.iter().any(|it| it.peak_memory_bytes == report.peak_memory_bytes);
    let peak = report.peak_memory_bytes.filter(|_| !is_shown);
    let memory = peak.map(|peak| format!("peak memory {}", bytes(peak)));
    out.labelled(BOLD, "Program", &listed([Some(programs), wall_time, ending, processes, memory]))?;
    steps::phases(report).map_or(Ok(()), |phases| out.continued(&phases))
}

fn write_overhead(out: &mut dyn Sink, report: &Report) -> io::Result<()> {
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
    out.labelled(BOLD, "Profiler", &format!("estimated cost {time} ({part})"))?;
    // A budget cannot be used with --sync or counters, and does nothing where every command is timed.
    let has_counters = report.operations.iter().any(|row| row.counters.is_some());
    let allows_budget = !report.has_sync() && !has_counters && report.always_timed().is_none();
    // The range is wide only where the agent added events, which are what a budget saves.
    let is_large = share(high) > LARGE_COST_PERCENT && high > LARGE_COST_NS && high > 1.25 * low;
    if cost.budget_percent.is_none() && allows_budget && is_large {
        out.continued("--max-overhead 5 would cut this cost, by timing only some launches")?;
    }
    Ok(())
}

fn write_refusals(out: &mut dyn Sink, report: &Report, length: Length) -> io::Result<()> {
    let (most, most_lines) = (length.limit(5), length.limit(8));
    if !report.errors.is_empty() {
        writeln!(out)?;
    }
    for refusal in report.errors.iter().take(most) {
        let times = (refusal.count > 1).then(|| format!(", {} times", count(refusal.count)));
        let (call, place) = (&refusal.call, at(refusal.site.as_ref()));
        let text = format!("{call} gave {}{place}{}", refusal.code, times.unwrap_or_default());
        out.labelled(RED.bold(), "Refused", &text)?;
        for line in refusal.detail.lines().take(most_lines) {
            out.verbatim(&line.replace('\t', " "))?;
        }
        let more = refusal.detail.lines().count().saturating_sub(most_lines);
        write_more(out, "", more as u64, "more line")?;
    }
    write_more(out, "Refused", report.errors.len().saturating_sub(most) as u64, "more call")
}

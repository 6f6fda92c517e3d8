//! The device's time and the host's waits by line of the user's code, and what the stacks lack.

use super::grid::{Grid, widest};
use super::steps::PerStep;
use super::{ABSENT, COLUMNS, Length, tilde, write_note};
use crate::text::{fitted_apart, padded, printable, shortened, wrapped};
use kernelscope_analysis::report::{Operation, Report, SiteWork, StackCoverage, StackGap, Work};
use kernelscope_analysis::units::{count, counted, duration, percent};
use kernelscope_trace::Kind;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

const NO_SITE: &str = "(no site)";
/// The most columns for a site's label, if there is code to show beside the label.
const LABEL_COLUMNS: usize = 36;
/// The least share of the device's time or of the waiting for which a summary explains missing lines.
const NOTABLE_GAP: f64 = 0.02;

struct Line<'a> {
    label: &'a str,
    /// The source line, or else the function.
    code: &'a str,
    direction: &'static str,
    work: Work,
}

impl<'a> Line<'a> {
    fn plain(label: &'a str, work: Work) -> Self {
        Self { label, code: "", direction: "", work }
    }

    /// One line for a site, or one for each direction.
    fn of(it: &'a SiteWork) -> Vec<Self> {
        let label = it.site.label.as_str();
        let function = it.site.function.as_deref().filter(|_| it.site.described() != label);
        let code = it.source.as_deref().or(function).unwrap_or_default();
        let line = |(direction, work): (Option<_>, _)| Self {
            label,
            code,
            direction: direction.unwrap_or_default(),
            work,
        };
        it.by_direction().into_iter().map(line).collect()
    }
}

fn time(ns: Option<u64>, is_estimated: bool) -> String {
    ns.map_or(ABSENT.into(), |ns| format!("{}{}", tilde(is_estimated), duration(ns as f64)))
}

fn total(lines: &[Line<'_>], figure: impl Fn(&Work) -> Option<u64>) -> f64 {
    lines.iter().filter_map(|line| figure(&line.work)).map(|ns| ns as f64).sum()
}

fn share(ns: Option<u64>, all_ns: f64) -> String {
    ns.filter(|_| all_ns > 0.0).map_or(ABSENT.into(), |ns| percent(ns as f64 / all_ns))
}

/// Writes lines with their figures. A column is left out if all its cells are empty.
fn write_lines<const N: usize>(
    out: &mut dyn Write,
    (title, headings): (&str, [&str; N]),
    lines: &[Line<'_>],
    cells: impl Fn(&Work) -> [String; N],
) -> io::Result<()> {
    let table = Vec::from_iter(lines.iter().map(|line| cells(&line.work)));
    let widths: [usize; N] =
        std::array::from_fn(|at| match widest(0, table.iter().map(|it| &it[at])) {
            0 => 0,
            width => width.max(headings[at].len()) + 2,
        });
    let with_gap = |width| if width == 0 { 0 } else { width + 2 };
    let direction = with_gap(widest(0, lines.iter().map(|line| line.direction)));
    let room = COLUMNS.saturating_sub(widths.iter().sum::<usize>() + direction);
    let code = widest(0, lines.iter().map(|line| shortened(line.code, COLUMNS)));
    let label = widest(0, lines.iter().map(|line| shortened(line.label, COLUMNS)));
    let label = label.min(LABEL_COLUMNS.max(room.saturating_sub(with_gap(code)))).min(room);
    let code = code.min(room.saturating_sub(label + 2));
    let name = (label + with_gap(code) + direction).max(title.len());
    let grid = Grid { name, cells: widths };
    writeln!(out, "\n{}", grid.heading(title, &headings))?;
    let labels = fitted_apart(&Vec::from_iter(lines.iter().map(|line| line.label)), label);
    for ((line, shown), cells) in lines.iter().zip(labels).zip(&table) {
        let text =
            if code == 0 { String::new() } else { format!("  {}", start_of(line.code, code)) };
        let place = padded(&(padded(&shown, label) + &text), label + with_gap(code));
        writeln!(out, "{}", grid.line(format!("{place}  {}", line.direction).trim_end(), cells))?;
    }
    Ok(())
}

/// A line of code within `columns`. Its start says most.
pub(super) fn start_of(code: &str, columns: usize) -> String {
    let mut text = printable(code);
    if shortened(&text, columns) != text {
        text = crate::text::leading(text.chars(), columns - 1).into_iter().chain(['…']).collect();
    }
    text
}

fn write_busy(
    out: &mut dyn Write,
    noun: &str,
    mut lines: Vec<Line<'_>>,
    steps: Option<PerStep>,
    most: usize,
) -> io::Result<()> {
    let each = |total: f64| total / steps.as_ref().map_or(1.0, |it| it.count);
    lines.retain(|line| line.work.has_commands());
    if lines.is_empty() {
        return Ok(());
    }
    lines.sort_by_key(|line| Reverse((line.work.device_ns, line.work.launches)));
    let all_ns = total(&lines, |work| work.device_ns);
    let hidden = lines.split_off(if lines.len() - 1 <= most { lines.len() } else { most });
    let title = format!("GPU busy, by {noun}{}", steps.as_ref().map_or("", |it| &it.remark));
    let headings =
        [if steps.is_some() { "a step" } else { "total" }, "share", "launches", "copies"];
    write_lines(out, (&title, headings), &lines, |work| {
        let number = |number: u64| match each(number as f64) {
            0.0 => String::new(),
            each @ ..0.95 => format!("{:.2}", each.max(0.01)),
            each => count(each.round() as u64),
        };
        let (ns, each_ns) = (work.device_ns, work.device_ns.map(|ns| each(ns as f64) as u64));
        [
            time(each_ns, work.estimated),
            share(ns, all_ns),
            number(work.launches),
            number(work.copies),
        ]
    })?;
    if hidden.is_empty() {
        return Ok(());
    }
    let is_timed = hidden.iter().any(|line| line.work.device_ns.is_some());
    let time = is_timed
        .then(|| format!(", {} in all", duration(each(total(&hidden, |work| work.device_ns)))));
    write_note(
        out,
        &format!("… {}{}", counted(hidden.len() as u64, "more row"), time.unwrap_or_default()),
    )
}

fn write_waits(out: &mut dyn Write, mut lines: Vec<Line<'_>>) -> io::Result<()> {
    lines.retain(|line| line.work.waits != 0);
    if lines.is_empty() {
        return Ok(());
    }
    lines.sort_by_key(|line| Reverse((line.work.wait_ns, line.work.waits)));
    let all_ns = total(&lines, |work| work.wait_ns);
    write_lines(out, ("Host waiting, by line", ["total", "share", "waits"]), &lines, |work| {
        [time(work.wait_ns, false), share(work.wait_ns, all_ns), count(work.waits)]
    })
}

/// What a gap leaves unexplained, and why. `None` if that is less than the share `least`.
fn gap_note(gap: &StackGap, lines: &[Line<'_>], least: f64) -> Option<String> {
    let part = |figure: fn(&Work) -> Option<u64>, of: &'static str| {
        let ns = figure(&gap.work).filter(|&ns| ns != 0)?;
        Some((ns as f64 / total(lines, figure), of)).filter(|part| part.0 >= least)
    };
    let launches =
        || part(|it| Some(it.launches), "launches").filter(|_| gap.work.device_ns.is_none());
    let (share, of) = part(|it| it.device_ns, "GPU time")
        .or_else(launches)
        .or_else(|| part(|it| it.wait_ns, "waiting"))?;
    let lack = if gap.hides_line { "No line is known" } else { "Outer frames are missing" };
    Some(format!("{lack} for {} of the {of}: {}", percent(share), gap.message))
}

fn write_gaps(
    out: &mut dyn Write,
    gaps: &[StackGap],
    lines: &[Line<'_>],
    length: Length,
) -> io::Result<()> {
    let (is_full, least) = if length == Length::Full { (true, 0.0) } else { (false, NOTABLE_GAP) };
    let notes = gaps
        .iter()
        .filter(|gap| is_full || gap.hides_line)
        .filter_map(|gap| gap_note(gap, lines, least));
    notes
        .take(length.limit(1))
        .flat_map(|note| wrapped(&note, COLUMNS))
        .try_for_each(|it| write_note(out, &it))
}

/// Writes the totals of each operator, module or thread, if the rows are split by one of those.
fn write_split(out: &mut dyn Write, rows: &[Operation]) -> io::Result<()> {
    let noun = |row: &Operation| {
        let nouns =
            [row.operator.as_ref().map(|_| "operator"), row.module.as_ref().map(|_| "module")];
        nouns.into_iter().flatten().next().or(row.thread.map(|_| "thread"))
    };
    let Some(noun) = rows.iter().find_map(noun) else { return Ok(()) };
    let (none, mut groups) = (format!("(no {noun})"), BTreeMap::<&str, Work>::new());
    for row in rows.iter().filter(|row| row.is_device_work()) {
        groups.entry(row.label.as_ref().unwrap_or(&none)).or_default().add(&Work {
            launches: if row.kind == Kind::Kernel { row.count } else { 0 },
            copies: if row.kind.is_transfer() { row.count } else { 0 },
            device_ns: row.exclusive_ns(),
            untimed: row.count - row.timed,
            estimated: row.estimated,
            ..Work::default()
        });
    }
    let lines = groups.into_iter().map(|(label, work)| Line::plain(label, work));
    write_busy(out, noun, lines.collect(), None, usize::MAX)
}

fn lines_of(sites: &[SiteWork], without_site: Work) -> Vec<Line<'_>> {
    sites.iter().flat_map(Line::of).chain([Line::plain(NO_SITE, without_site)]).collect()
}

/// Writes the tables. A summary has only the device's time, in about `most` rows.
pub(super) fn write(
    out: &mut dyn Write,
    report: &Report,
    length: Length,
    most: usize,
) -> io::Result<()> {
    write_split(out, &report.operations)?;
    let Some(StackCoverage { without_site, gaps }) = &report.stacks else { return Ok(()) };
    let lines = || lines_of(&report.sites, *without_site);
    if let Some(steps) = report.steps.as_ref().filter(|it| !it.sites.is_empty()) {
        write_busy(
            out,
            "line",
            lines_of(&steps.sites, steps.without_site),
            PerStep::of(report),
            length.limit(most),
        )?;
    }
    if !report.sites.is_empty() && (report.steps.is_none() || length == Length::Full) {
        let noun = if report.steps.is_some() && report.window.is_none() {
            "line, in the whole run"
        } else {
            "line"
        };
        write_busy(out, noun, lines(), None, length.limit(most))?;
    }
    let mut notes = Vec::new();
    write_gaps(&mut notes, gaps, &lines(), length)?;
    if report.sites.is_empty() && !notes.is_empty() {
        writeln!(out)?;
    }
    out.write_all(&notes)?;
    if length == Length::Full && !report.sites.is_empty() {
        write_waits(out, lines())
    } else {
        Ok(())
    }
}

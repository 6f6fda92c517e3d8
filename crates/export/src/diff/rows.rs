//! The sections, rows and cells that a comparison's table, Markdown and page share.

use crate::table::{ABSENT, tilde};
use kernelscope_analysis::compare::{
    Change, Comparison, Figures, Group, Operation, RangeParts, Verdict, Where,
};
use kernelscope_analysis::units::{count, duration, significant};
use kernelscope_trace::Kind;

pub(super) const HEADINGS: [&str; 5] = ["count", "base", "new", "change", "95% interval"];

pub(super) struct Section {
    pub(super) title: &'static str,
    /// Whether the rows' names come from the profiled program, and so must be quoted.
    pub(super) is_quoted: bool,
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    pub(super) name: String,
    pub(super) is_short_name: bool,
    /// Distinguishes the row from other rows with the same name.
    pub(super) label: Option<String>,
    pub(super) cells: [String; HEADINGS.len()],
    pub(super) verdict: Option<Verdict>,
    pub(super) remarks: Vec<String>,
    /// The new time less the base's. A side that lacks the row has spent no time on it.
    pub(super) change_ns: Option<f64>,
}

impl Row {
    /// A change within the threshold gets no word, so that the other verdicts stand out.
    pub(super) fn verdict_word(&self) -> &'static str {
        match self.verdict {
            Some(Verdict::Regression) => "regression",
            Some(Verdict::Added) => "added",
            Some(Verdict::Removed) => "removed",
            Some(Verdict::Improvement) => "improvement",
            Some(Verdict::Uncertain) => "uncertain",
            Some(Verdict::WithinThreshold) | None => "",
        }
    }
}

/// The sections that have rows.
pub(super) fn sections(comparison: &Comparison) -> Vec<Section> {
    let mut devices = comparison.operations.iter().filter_map(|it| it.device.as_ref());
    let names_devices = devices.next().is_some_and(|first| devices.any(|it| it != first));
    let section = |title, keep: fn(&Operation) -> bool| {
        let operations = comparison.operations.iter().filter(|it| keep(it));
        let rows = operations.flat_map(|it| {
            let whole = operation(it, comparison, names_devices);
            match it.range.as_ref().filter(|_| it.change.base.and(it.change.new).is_some()) {
                Some(parts) => range(whole, parts, comparison.threshold_percent),
                None => vec![whole],
            }
        });
        Section { title, is_quoted: true, rows: rows.collect() }
    };
    let totals = vec![
        row("device time", &comparison.total),
        row("wall time (not judged)", &comparison.wall_time),
    ];
    let sections = [
        Section { title: "In total", is_quoted: false, rows: totals },
        groups(&comparison.groups),
        section("On the device", Operation::is_device_work),
        section("Ranges", |it| it.kind == Kind::Range),
        section("Host and queue (not judged)", |it| !it.is_judged()),
    ];
    sections.into_iter().filter(|it| !it.rows.is_empty()).collect()
}

/// The device time of each site, operator, module or thread.
fn groups(groups: &[Group]) -> Section {
    let title = match groups.first().map(|group| &group.place) {
        Some(Where { site: Some(_), .. }) => "By line",
        Some(Where { operator: Some(_), .. }) => "By operator",
        Some(Where { module: Some(_), .. }) => "By module",
        _ => "By thread",
    };
    let rows = groups.iter().map(|Group { label, place, change }| {
        let sites = place.site.as_ref().zip(place.base_site.as_ref());
        let moved = sites
            .filter(|(new, base)| new.line.is_some() && new.line != base.line)
            .and_then(|(_, base)| base.line);
        Row {
            remarks: Vec::from_iter(moved.map(|line| format!("was line {line}"))),
            ..row(label, change)
        }
    });
    Section { title, is_quoted: true, rows: rows.collect() }
}

/// Explains the figures in the tables.
pub(super) fn footnote(comparison: &Comparison) -> String {
    let sides = comparison.operations.iter().flat_map(|it| [it.change.base, it.change.new]);
    let estimates = match sides.flatten().any(|it| it.estimated) {
        true => " ~ is scaled up from the commands that were timed.",
        false => "",
    };
    let ranges = match comparison.operations.iter().any(|it| it.range.is_some()) {
        true => " A range's host time leaves out its waits for the device.",
        false => "",
    };
    format!("Counts and times are totals for a run, averaged over the runs.{estimates}{ranges}")
}

/// One row for a range's device time, and one for its host time. A range with no commands has only the host row.
fn range(
    whole: Row,
    RangeParts { device_time, host_time, is_profiler_cost }: &RangeParts,
    threshold_percent: f64,
) -> Vec<Row> {
    let part = |word: &str, change| Row {
        label: Some(Vec::from_iter(whole.label.as_deref().into_iter().chain([word])).join(", ")),
        ..row(&whole.name, change)
    };
    let sides = [device_time.base, device_time.new];
    let has_commands = sides.iter().flatten().any(|it| it.total_ns > Some(0.0));
    let mut host = part("host", host_time);
    let [_, base, new, ..] = &whole.cells;
    if [base, new] != [&host.cells[1], &host.cells[2]] {
        host.remarks.push(format!("with waits {base} → {new}"));
    }
    let is_large = host_time.change_percent.is_some_and(|it| it.abs() > threshold_percent);
    if is_large && host_time.verdict == Some(Verdict::WithinThreshold) {
        host.remarks.push(match is_profiler_cost {
            true => "a wait moved, and the profiler's work after it can explain the host's change"
                .into(),
            false => format!("the host's change is within {threshold_percent}% of that"),
        });
    }
    host.remarks.extend(whole.remarks.iter().cloned());
    has_commands.then(|| part("device", device_time)).into_iter().chain([host]).collect()
}

fn row(name: &str, change: &Change) -> Row {
    let time =
        |side: Figures| Some(format!("{}{}", tilde(side.estimated), duration(side.total_ns?)));
    let interval = change.change_low_percent.zip(change.change_high_percent);
    let cells = [
        change.new.or(change.base).and_then(|side| side.count).map(mean_count),
        change.base.and_then(time),
        change.new.and_then(time),
        change.change_percent.map(signed),
        interval.map(|(low, high)| format!("{} to {}", signed(low), signed(high))),
    ];
    let [base_ns, new_ns] =
        [change.base, change.new].map(|side| side.map_or(Some(0.0), |it| it.total_ns));
    Row {
        change_ns: new_ns.zip(base_ns).map(|(new, base)| new - base),
        name: name.into(),
        is_short_name: false,
        label: None,
        cells: cells.map(|cell| cell.unwrap_or(ABSENT.into())),
        verdict: change.verdict,
        remarks: Vec::new(),
    }
}

fn operation(operation: &Operation, comparison: &Comparison, names_devices: bool) -> Row {
    let change = &operation.change;
    let device = operation.device.as_deref().filter(|_| names_devices);
    let label = Vec::from_iter(operation.label.as_deref().into_iter().chain(device)).join(", ");
    let mut remarks = Vec::from_iter(count_change(change).filter(|_| operation.count_changed));
    remarks.extend((operation.program_changed == Some(true)).then(|| "program changed".into()));
    let sides = [("base", change.base, &comparison.base), ("new", change.new, &comparison.new)];
    for (word, figures, set) in sides {
        let Some(Figures { runs, untimed_runs, .. }) = figures else { continue };
        let of = |some: usize| format!("in {some} of {} {word} runs", set.runs);
        remarks.extend((runs < set.runs).then(|| of(runs)));
        remarks.extend((untimed_runs != 0).then(|| format!("untimed {}", of(untimed_runs))));
    }
    if [change.base, change.new].iter().flatten().any(|it| it.is_timeless) {
        remarks.push(
            "migrations that serve page faults or move nothing have no time of their own".into(),
        );
    }
    let label = Some(label).filter(|label| !label.is_empty());
    let short_name = operation.short_name.as_ref();
    let row = row(short_name.unwrap_or(&operation.name), change);
    Row { is_short_name: short_name.is_some(), label, remarks, ..row }
}

/// Describes a change in the count, with the time per operation, which the totals then hide.
fn count_change(change: &Change) -> Option<String> {
    let (base, new) = change.base.zip(change.new)?;
    let each = |side: Figures| Some(duration(side.total_ns? / side.count?));
    let each = each(base).zip(each(new)).map(|(base, new)| format!(", each {base} → {new}"));
    let [base, new] = [base.count?, new.count?].map(mean_count);
    Some(format!("count {base} → {new}{}", each.unwrap_or_default()))
}

fn mean_count(mean: f64) -> String {
    if mean.fract() == 0.0 || mean >= 100.0 {
        count(mean.round() as u64)
    } else {
        significant(mean)
    }
}

/// A change in percent, or as a factor where the factor is shorter.
pub(super) fn signed(percent: f64) -> String {
    match percent.abs() {
        0.0 => "0.0%".into(),
        ..99.95 => format!("{percent:+.1}%"),
        // What is left, however little, must not read as nothing.
        ..100.0 if percent < 0.0 => format!("{:.2}%", percent.max(-99.99)),
        ..999.5 => format!("{percent:+.0}%"),
        ..1e7 => format!("{}×", significant(1.0 + percent / 100.0)),
        _ => format!("{:.0e}×", percent / 100.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_changes_become_factors() {
        assert_eq!(
            [0.0, -0.04, 9.96, -100.0, 250.0, 1150.0, 3e11].map(signed),
            ["0.0%", "-0.0%", "+10.0%", "-100%", "+250%", "12.5×", "3e9×"]
        );
        assert_eq!([-99.96, -99.9999].map(signed), ["-99.96%", "-99.99%"]);
    }
}

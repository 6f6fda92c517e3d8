//! The page's data, as JSON of bounded size. `page/types.d.ts` declares the same data for the scripts.

use super::html_timeline::{Bandwidth, HtmlTimeline, Lane, Sort, Track};
use super::marks::{self, Indexes};
use super::values::{embedded, tidy};
use super::{Stacks, answer, operations};
use crate::text::shell_word;
use kernelscope_analysis::By;
use kernelscope_analysis::compare::Side;
use kernelscope_analysis::report::Report;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// The rows may take this many tenths of the bytes that the report's other parts leave free.
const ROWS_TENTHS: usize = 7;
/// The report's lists that can be of any length, and how many items of each list are kept.
const LISTS: [(&str, usize); 3] = [("errors", 48), ("warnings", 64), ("recordings", 1024)];
const MAX_SUSPECT_NAMES: usize = 48;
const TEXT_COLUMNS: usize = 2048;
const OTHER_NAME_COLUMNS: usize = 160;
/// A command with more paths than this is too long to copy, so the page shows a placeholder.
const MAX_PATHS: usize = 8;

pub(super) fn json(
    report: &Report,
    mut timeline: HtmlTimeline,
    by: By,
    max_bytes: usize,
) -> io::Result<String> {
    let rest = embedded(&all_but_rows_and_marks(report, &timeline, by)?);
    let mut stacks = Stacks::default();
    let stack_indexes = stacks.add_run(Side::New, report, &timeline.stack_times);
    let stacks = stacks.pack()?;
    let max_bytes = max_bytes.saturating_sub(rest.len() + stacks.len());
    let rows_bytes = max_bytes / 10 * ROWS_TENTHS;
    let mut findings = BTreeMap::<u32, Vec<usize>>::new();
    for (index, finding) in report.findings.iter().enumerate() {
        finding.focus.rows.iter().for_each(|&row| findings.entry(row).or_default().push(index));
    }
    let annotate = |at: u32, row: &mut Value| {
        row["findings"] = json!(findings.get(&at));
        row["threads"] = json!(timeline.range_threads.get(&at));
    };
    let packed = operations::pack(&report.operations, &timeline.profiles, annotate, rows_bytes)?;
    let operations::Packed { forms, rows, positions } = packed;
    let listed = positions.iter().flatten().count() as u32;
    let first_cause = listed + timeline.subjects.others.len() as u32;
    let subject = |sort, at: u32| match positions.get(at as usize) {
        _ if sort == Sort::Idle => {
            ((at as usize) < answer::MOST_CAUSES).then_some(first_cause + at)
        }
        Some(&position) => position,
        None => Some(at - positions.len() as u32 + listed),
    };
    let indexes = Indexes { subject: &subject, stack: &|it| stack_indexes[it.get() as usize - 1] };
    let max_bytes = max_bytes.saturating_sub(forms.len() + rows.len());
    let marks = marks::pack(&mut timeline.lanes, report, &indexes, max_bytes)?;
    let grain = json!(timeline.lanes.grain_ns());
    Ok(format!(
        r#"{{"page":{rest},"forms":{forms},"rows":{rows},"grain_ns":{grain},"stacks":"{stacks}","marks":{marks}}}"#
    ))
}

fn all_but_rows_and_marks(report: &Report, timeline: &HtmlTimeline, by: By) -> io::Result<Value> {
    // These lists can be of any length. The answer has what the page shows of them.
    let (operations, sites, findings, ranks, collectives) = Default::default();
    let mut shown = Report { operations, sites, findings, ranks, collectives, ..report.clone() };
    shown.steps.iter_mut().for_each(|steps| (steps.sites, steps.slow) = Default::default());
    shown.utilisation = None;
    shown.idle.iter_mut().for_each(|idle| idle.causes.clear());
    shown.memory.iter_mut().for_each(|memory| memory.sites.clear());
    let mut summary = serde_json::to_value(shown)?;
    let mut omitted = BTreeMap::new();
    for (key, max_items) in LISTS {
        if let Some(list) = summary[key].as_array_mut() {
            omitted.insert(key, list.len().saturating_sub(max_items));
            list.truncate(max_items);
        }
    }
    for diagnosis in summary["diagnoses"].as_array_mut().into_iter().flatten() {
        // The page shows suspects by name only.
        diagnosis["suspects"].take();
        if let Some(names) = diagnosis["suspect_names"].as_array_mut() {
            let more = names.len().saturating_sub(MAX_SUSPECT_NAMES);
            names.truncate(MAX_SUSPECT_NAMES);
            diagnosis["suspect_names_omitted"] = more.into();
        }
    }
    let others = timeline.subjects.others.iter();
    let mut others: Value = others
        .map(|it| json!({"kind": it.kind.name(), "name": it.name, "short_name": it.short_name, "communicates": it.communicates}))
        .collect();
    tidy(&mut others, OTHER_NAME_COLUMNS);
    let limits = report.operations.iter().flat_map(|it| &it.counters).flat_map(|it| &it.limited_by);
    let limits: BTreeSet<_> = limits.map(|it| (json!(it).to_string(), it.words())).collect();
    let limits = limits.iter().map(|(key, words)| (key.trim_matches('"'), words));
    let lanes = timeline.lanes.list().iter().map(|it| lane(it, timeline, report));
    let words = report.words(None);
    let mut page = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "command": command(report, by),
        "report": summary,
        "answer": answer::json(report)?,
        "omitted": omitted,
        "shared_segment": words.shared_segment,
        "size_words": [words.global_size, words.local_size],
        "operation_count": report.operations.len(),
        "totals": totals(report),
        "limits": limits.collect::<BTreeMap<_, _>>(),
        "span_ns": timeline.span_ns,
        "reach_ns": timeline.reach_ns,
        "gaps_ns": timeline.gaps_ns,
        "lanes": lanes.collect::<Value>(),
        "states": marks::STATES.map(|it| it.1),
        "calls": timeline.subjects.calls,
        "others": others,
        "causes": answer::gap_causes(&timeline.causes, report),
        "rank_clocks": timeline.rank_clocks,
        "first_step": timeline.first_step,
        "typical_step": timeline.typical_step,
        "bandwidths": timeline.bandwidths.iter().map(bandwidth).collect::<Value>(),
        "held": timeline.held,
        "held_until_ns": timeline.held_until_ns,
        "tracks": timeline.tracks.iter().map(track).collect::<Value>(),
    });
    tidy(&mut page, TEXT_COLUMNS);
    Ok(page)
}

/// The command that makes this page, without the options for the window and the output file.
fn command(report: &Report, by: By) -> String {
    let paths = match report.recordings.len() {
        ..=MAX_PATHS => report.recordings.iter().map(|it| shell_word(&it.path)).collect(),
        _ => vec!["TRACE...".to_owned()],
    };
    let split = match by {
        By::Name => "",
        By::Variant => " --by variant",
        By::Queue => &format!(" --by {}", report.words(None).queue),
        By::Process => " --by process",
        By::Thread => " --by thread",
        By::Site => " --by site",
        By::Operator => " --by operator",
        By::Rank => " --by rank",
        By::Module => " --by module",
    };
    format!("kernelscope report {} --format html{split}", paths.join(" "))
}

/// The count and the time of each kind on the device and on the host, including rows that the page omits.
/// No time is counted in two totals.
fn totals(report: &Report) -> Value {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for row in &report.operations {
        groups.entry((row.kind, row.on_device)).or_default().push(row);
    }
    let totals = groups.into_iter().map(|((kind, on_device), rows)| {
        json!({
            "kind": kind.name(),
            "on_device": on_device,
            "count": rows.iter().map(|row| row.count).fold(0, u64::saturating_add),
            "total_ns": rows.iter().filter_map(|row| row.exclusive_ns()).reduce(u64::saturating_add),
            "estimated": rows.iter().any(|row| row.estimated),
        })
    });
    totals.collect()
}

fn lane(lane: &Lane, timeline: &HtmlTimeline, report: &Report) -> Value {
    json!({
        "sort": match lane.sort {
            Sort::Ranges => "ranges",
            Sort::Calls => "calls",
            Sort::Queue => "queue",
            Sort::Counted => "counted",
            Sort::Idle => "idle",
            Sort::Steps => "steps",
        },
        "process": lane.process.map(|at| &timeline.processes[at]),
        "number": lane.number,
        "noun": report.words(lane.device.as_deref()).queue,
        "device": lane.device,
        "activity": lane.activity.map(|it| it.name()),
        "shared": lane.is_shared,
    })
}

fn bandwidth(it: &Bandwidth) -> Value {
    json!({
        "kind": it.kind.name(),
        "timed": it.timed,
        "mean_bytes": it.mean_bytes(),
        "sizes_bytes": it.sizes_bytes,
        "gb_per_s": it.gb_per_s(),
        "extremes_gb_per_s": it.extremes_gb_per_s,
        "estimated": it.estimated,
    })
}

/// Each sample is `[the gap since the previous sample's end, the length, the value]`.
fn track(track: &Track) -> Value {
    let mut last_ns = 0;
    let values = track.values.iter().map(|&(from_ns, to_ns, value)| {
        let after_ns = from_ns.wrapping_sub(std::mem::replace(&mut last_ns, to_ns));
        json!([after_ns, to_ns.abs_diff(from_ns), (value * 1e3).round() / 1e3])
    });
    json!({
        "device": track.device,
        "title": track.title,
        "unit": track.unit,
        "reading": track.is_reading,
        "averaged": track.is_averaged,
        "values": values.collect::<Value>(),
    })
}

//! Says which changes are regressions.

use super::FEWEST_RUNS;
use super::model::{Change, Comparison, Figures, Group, Operation, RangeParts, Verdict};
use super::statistics::{ALPHA, holm};
use crate::units::counted;
use std::cmp::Ordering;

/// A range gained or lost a wait if it waits this many times as long on one side as on the other.
const MOVED_WAIT_FACTOR: f64 = 10.0;

/// `costs_ns` is the profiler's own cost in a run of each side.
pub(super) fn judge(comparison: &mut Comparison, costs_ns: [f64; 2]) {
    let mut family = vec![&mut comparison.total];
    for operation in &mut comparison.operations {
        let is_judged = operation.is_judged();
        let change = &mut operation.change;
        // Work that is new has no percentage, and may only have been renamed or fused. The total
        // tells whether it costs more than what it replaced.
        match (change.base, change.new, &mut operation.range) {
            (None, ..) => change.verdict = Some(Verdict::Added),
            (_, None, _) => change.verdict = Some(Verdict::Removed),
            (.., Some(parts)) => family.extend([&mut parts.device_time, &mut parts.host_time]),
            _ if is_judged => family.push(change),
            _ => {}
        }
    }
    for Group { change, .. } in &mut comparison.groups {
        match (change.base, change.new) {
            (None, _) => change.verdict = Some(Verdict::Added),
            (_, None) => change.verdict = Some(Verdict::Removed),
            _ => family.push(change),
        }
    }
    family.retain(|change| change.p_value.is_some());
    if family.is_empty() {
        comparison.obstacle = Some(why_nothing_is_judged(comparison));
        return;
    }
    holm(
        family
            .iter_mut()
            .filter_map(|change| change.p_value.map(|p| change.adjusted_p_value.insert(p)))
            .collect(),
    );
    for change in family {
        change.verdict = verdict(change, comparison.threshold_percent);
    }
    for operation in &mut comparison.operations {
        if let Some(parts) = &mut operation.range {
            parts.is_profiler_cost =
                is_profiler_cost(&operation.change, &parts.host_time, costs_ns) == Some(true);
            judge_range(&mut operation.change, parts, comparison.threshold_percent);
        }
    }
    comparison.regressions = Some(comparison.count_of(Verdict::Regression));
}

fn why_nothing_is_judged(Comparison { base, new, .. }: &Comparison) -> String {
    match base.runs.min(new.runs) {
        ..FEWEST_RUNS => format!(
            "too few runs to judge: {} and {}; give at least {FEWEST_RUNS} a side, and better 5",
            counted(base.runs as u64, "base run"),
            counted(new.runs as u64, "new run"),
        ),
        _ => format!(
            "nothing to judge: no command or range was timed in {FEWEST_RUNS} runs of each side"
        ),
    }
}

fn verdict(change: &Change, threshold_percent: f64) -> Option<Verdict> {
    let percent = change.change_percent?;
    Some(match change.adjusted_p_value? {
        _ if percent.abs() <= threshold_percent => Verdict::WithinThreshold,
        ALPHA.. => Verdict::Uncertain,
        _ if percent > 0.0 => Verdict::Regression,
        _ => Verdict::Improvement,
    })
}

/// Gives a range the worse verdict of its two parts.
fn judge_range(whole: &mut Change, parts: &mut RangeParts, threshold_percent: f64) {
    let RangeParts { device_time, host_time, is_profiler_cost } = parts;
    // A range that mostly waits has microseconds of its own, which waking up alone can double.
    let is_small =
        host_percent_of_whole(whole, host_time).is_some_and(|it| it.abs() <= threshold_percent);
    // A small change needs no other explanation.
    *is_profiler_cost &= !is_small;
    if is_small || *is_profiler_cost {
        host_time.verdict = host_time.verdict.and(Some(Verdict::WithinThreshold));
    }
    let worst_first =
        [Verdict::Regression, Verdict::Uncertain, Verdict::Improvement, Verdict::WithinThreshold];
    let with =
        |verdict| [&*device_time, &*host_time].into_iter().find(|it| it.verdict == Some(verdict));
    if let Some(part) = worst_first.into_iter().find_map(with) {
        (whole.verdict, whole.adjusted_p_value) = (part.verdict, part.adjusted_p_value);
    }
}

/// The change in a range's host time, as a percentage of its base host time plus the longer side's waits.
fn host_percent_of_whole(whole: &Change, host: &Change) -> Option<f64> {
    let ns = |side: Option<Figures>| side?.total_ns;
    let (base_ns, new_ns) = (ns(host.base)?, ns(host.new)?);
    let waits_ns = (ns(whole.base)? - base_ns).max(ns(whole.new)? - new_ns).max(0.0);
    Some(100.0 * (new_ns - base_ns) / (base_ns + waits_ns))
}

/// The profiler reads the commands' timestamps after a wait returns, so that work moves with the wait.
/// Says whether one side has a wait that the other lacks, and more host time by no more than the profiler's cost.
fn is_profiler_cost(whole: &Change, host: &Change, costs_ns: [f64; 2]) -> Option<bool> {
    let ns = |side: Option<Figures>| side?.total_ns;
    let host_ns = [ns(host.base)?, ns(host.new)?];
    let waits_ns = [ns(whole.base)? - host_ns[0], ns(whole.new)? - host_ns[1]];
    let (longer, shorter) = if host_ns[1] > host_ns[0] { (1, 0) } else { (0, 1) };
    Some(
        waits_ns[longer] > MOVED_WAIT_FACTOR * waits_ns[shorter].max(0.0)
            && host_ns[longer] - host_ns[shorter] <= costs_ns[longer],
    )
}

/// Device work, ranges, then the rest; each by verdict, and then by time.
pub(super) fn most_notable_first(a: &Operation, b: &Operation) -> Ordering {
    let class = |it: &Operation| (!it.is_judged(), !it.is_device_work());
    class(a).cmp(&class(b)).then_with(|| by_verdict_and_time(&a.change, &b.change))
}

pub(super) fn by_verdict_and_time(a: &Change, b: &Change) -> Ordering {
    let verdict = |it: &Change| it.verdict.unwrap_or(Verdict::WithinThreshold);
    let time = |it: &Change| {
        [it.base, it.new].into_iter().filter_map(|side| side?.total_ns).fold(0.0, f64::max)
    };
    verdict(a).cmp(&verdict(b)).then(time(b).total_cmp(&time(a)))
}

//! Says which changes are regressions.

use super::model::{Change, Comparison, Operation, Verdict};
use super::statistics::{ALPHA, holm};
use std::cmp::Ordering;

pub(super) fn judge(comparison: &mut Comparison) {
    let mut family = vec![&mut comparison.total];
    for operation in &mut comparison.operations {
        let is_judged = operation.is_judged();
        let change = &mut operation.change;
        // Work that is new has no percentage, and may only have been renamed or fused. The total
        // tells whether it costs more than what it replaced.
        match (change.base, change.new) {
            (None, _) => change.verdict = Some(Verdict::Added),
            (_, None) => change.verdict = Some(Verdict::Removed),
            _ if is_judged => family.push(change),
            _ => {}
        }
    }
    family.retain(|change| change.p_value.is_some());
    if family.is_empty() {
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
    comparison.regressions = Some(comparison.count_of(Verdict::Regression));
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

/// Device work, ranges, then the rest; each by verdict, and then by time.
pub(super) fn most_notable_first(a: &Operation, b: &Operation) -> Ordering {
    let class = |it: &Operation| {
        (
            !it.is_judged(),
            !it.is_device_work(),
            it.change.verdict.unwrap_or(Verdict::WithinThreshold),
        )
    };
    let time = |it: &Operation| {
        let sides = [it.change.base, it.change.new];
        sides.into_iter().filter_map(|side| side?.total_ns).fold(0.0, f64::max)
    };
    class(a).cmp(&class(b)).then(time(b).total_cmp(&time(a)))
}

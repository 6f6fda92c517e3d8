//! Warns of kernels whose total hides that each launch got slower, because there were fewer launches.
//!
//! Batching work into longer launches does that, and so does a run that stopped early with status 0.
//! A trace cannot tell the two apart, so this is a warning and no verdict.

use super::model::{Comparison, Operation, Verdict};
use crate::report::Note;
use crate::units::{count, counted, duration};
use kernelscope_trace::Kind;

pub(super) fn warning(comparison: &Comparison) -> Option<Note> {
    let describe = |operation| describe(operation, comparison.threshold_percent);
    let mut kernels = comparison.operations.iter().filter_map(describe);
    let first = kernels.next()?;
    let others = match kernels.count() {
        0 => String::new(),
        others => format!(" The same is true of {}.", counted(others as u64, "other kernel")),
    };
    Some(Note {
        id: "fewer_launches",
        message: format!(
            "{first}{others} Verdicts go by total time, so check that the new runs did all of their work."
        ),
    })
}

/// `None` unless even the low end of the interval has each launch slower by more than the threshold.
fn describe(operation: &Operation, threshold_percent: f64) -> Option<String> {
    let change = &operation.change;
    let (base, new) = (change.base?, change.new?);
    let (base_count, new_count) = (base.count?, new.count?);
    let lowest_percent = (100.0 + change.change_low_percent?) * base_count / new_count - 100.0;
    let is_hidden = operation.kind == Kind::Kernel
        && change.verdict? != Verdict::Regression
        && operation.count_changed
        && new_count < base_count
        && lowest_percent > threshold_percent;
    let (base_ns, new_ns) = (base.total_ns? / base_count, new.total_ns? / new_count);
    is_hidden.then(|| {
        format!(
            "Launches of {} fell from {} to {} in a run, and the time of each rose from {} to {}.",
            operation.short_name.as_ref().unwrap_or(&operation.name),
            count(base_count.round() as u64),
            count(new_count.round() as u64),
            duration(base_ns),
            duration(new_ns)
        )
    })
}

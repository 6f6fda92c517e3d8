//! Chooses the part of the runs that a comparison covers: by default the steady steps, unless those would hide a change.

use super::input::Input;
use super::runs::{RunsError, report_on_run};
use crate::By;
use crate::compare::Side;
use crate::report::{Note, Operation, Report};
use crate::units::{count, duration};
use crate::window::{Request, StepChoice};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

/// The share of the device time that is outside the steady steps must grow by this much to matter.
const LEAST_GROWTH: f64 = 0.01;

/// The part of each run that is compared.
pub(super) enum Part {
    Asked(Option<Request>),
    /// These steps, and all of each operation that does not occur in them, so that a change to the set-up is judged too.
    SteadySteps(Request),
}

impl Part {
    pub(super) fn choose(
        runs: &[(Side, Vec<Input>)],
        window: Option<&Request>,
        notes: &mut Vec<Note>,
    ) -> Result<Self, RunsError> {
        if window.is_some_and(|it| *it != Request::Steps(StepChoice::Steady)) {
            return Ok(Self::Asked(window.cloned()));
        }
        let (mut first, mut last, mut counts) = (1, u64::MAX, BTreeSet::new());
        let mut times = [Vec::new(), Vec::new()];
        for (side, inputs) in runs {
            let report = report_on_run(inputs, None, By::Name)?;
            times[*side as usize].push(device_times(&report));
            let Some(steps) = report.steps else {
                return Ok(Self::Asked(window.cloned()));
            };
            (first, last) = (first.max(steps.first_steady), last.min(steps.last_steady()));
            counts.insert(steps.count);
        }
        let shared = (first <= last).then_some(Request::Steps(StepChoice::Numbers(first, last)));
        if window.is_some() {
            let none = || {
                RunsError::Unsuitable(
                    "no step is steady in every run; give the steps' numbers".into(),
                )
            };
            return Ok(Self::Asked(Some(shared.ok_or_else(none)?)));
        }
        // More steps are more work, and fewer steps can be fused work, so neither is left out unasked.
        if let Some((fewest, most)) = counts.first().zip(counts.last()).filter(|_| counts.len() > 1)
        {
            let message = format!(
                "The runs have from {} to {} steps, so whole runs are compared. --steps steady compares only the steps that \
                 all runs have.",
                count(*fewest),
                count(*most)
            );
            notes.push(Note { id: "steps_differ", message });
            return Ok(Self::Asked(None));
        }
        if let Some(note) = growth_outside_steps(&times) {
            notes.push(note);
            return Ok(Self::Asked(None));
        }
        Ok(shared.map_or(Self::Asked(None), Self::SteadySteps))
    }

    pub(super) fn report(&self, inputs: &[Input], by: By) -> Result<Report, RunsError> {
        let steps = match self {
            Self::Asked(window) => return report_on_run(inputs, window.as_ref(), by),
            Self::SteadySteps(steps) => steps,
        };
        let (whole, steady) =
            (report_on_run(inputs, None, by)?, report_on_run(inputs, Some(steps), by)?);
        let key = |row: &Operation| {
            let split = (
                row.variant.clone(),
                row.site.clone(),
                row.operator.clone(),
                row.module.clone(),
                row.thread,
            );
            (row.kind, row.name.clone(), row.device.clone(), split)
        };
        let in_steps = FxHashSet::from_iter(steady.operations.iter().map(key));
        let others = whole.operations.into_iter().filter(|row| !in_steps.contains(&key(row)));
        let operations = steady.operations.into_iter().chain(others).collect();
        Ok(Report { operations, window: steady.window, wall_ns: steady.wall_ns, ..whole })
    }
}

/// The device time of the steps' operations: in the whole run, and outside the steady steps.
fn device_times(report: &Report) -> [f64; 2] {
    let rows = report.operations.iter().filter_map(|it| it.total_ns.zip(it.steady_ns));
    rows.filter(|it| it.1 != 0).fold([0.0; 2], |[all, outside], (total_ns, steady_ns)| {
        [all + total_ns as f64, outside + total_ns.saturating_sub(steady_ns) as f64]
    })
}

/// A slowdown of the first steps looks like warm-up, and one after the loop is in no step.
fn growth_outside_steps([base, new]: &[Vec<[f64; 2]>; 2]) -> Option<Note> {
    let share = |[all_ns, outside_ns]: &[f64; 2]| outside_ns / all_ns.max(1.0);
    let before = base.iter().max_by(|a, b| share(a).total_cmp(&share(b)))?;
    let after = new.iter().min_by(|a, b| share(a).total_cmp(&share(b)))?;
    let message = format!(
        "The device time outside the steady steps grew from about {} to {}, so whole runs are compared. --steps steady \
         compares only the steady steps.",
        duration(before[1]),
        duration(after[1])
    );
    let has_grown = after[1] > before[1] && share(after) - share(before) > LEAST_GROWTH;
    has_grown.then_some(Note { id: "outside_steps", message })
}

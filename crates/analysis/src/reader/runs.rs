//! Reads the two sides of a comparison, one run at a time, so that memory does not grow with the runs.

use super::{Duplicate, Reader};
use crate::By;
use crate::compare::{Origin, Runs, Side, group_into_runs};
use crate::report::{Discarded, Note, Operation, Report};
use crate::units::{count, counted, duration};
use crate::window::{Edge, Request, StepChoice};
use kernelscope_trace::{Error, Trace};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Why the runs cannot be compared.
#[derive(Debug, thiserror::Error)]
pub enum RunsError {
    /// A trace could not be read.
    #[error(transparent)]
    Read(#[from] Error),
    /// The traces or the window do not suit a comparison. The message says what to do.
    #[error("{0}")]
    Unsuitable(String),
}

/// Reads the traces of both sides. `notify` is told of each duplicate, and of ranks that form one run.
pub fn read_runs(
    [base, new]: [&[PathBuf]; 2],
    window: Option<&Request>,
    by: By,
    mut notify: impl FnMut(String),
) -> Result<Runs, RunsError> {
    let (mut runs, listed) = (Runs::default(), list_runs(base, new, &mut notify)?);
    let part = Part::choose(&listed, window, &mut runs.notes)?;
    for (side, paths) in &listed {
        let report = part.report(paths, by)?;
        // All of the other side's rows would look new or gone, and so could be no regression.
        if let Some(lack) = by.lack_in(&report) {
            return Err(RunsError::Unsuitable(format!(
                "cannot split {}: {lack}; compare by name",
                paths[0].display()
            )));
        }
        runs.add(*side, &report);
    }
    if by != By::Variant && runs.needs_variants() {
        for (side, paths) in &listed {
            runs.add_variants(*side, &part.report(paths, By::Variant)?);
        }
    }
    Ok(runs)
}

/// Reads the traces again, so that the comparison lists the sites that have come to wait in every step.
pub fn add_waits(
    runs: &mut Runs,
    [base, new]: [&[PathBuf]; 2],
    window: Option<&Request>,
) -> Result<(), RunsError> {
    let steps = window.filter(|it| matches!(it, Request::Steps(_)));
    for (side, paths) in list_runs(base, new, &mut drop)? {
        runs.add_waits(side, &report_on_run(&paths, steps, By::Site)?);
    }
    Ok(())
}

/// The part of each run that is compared.
enum Part {
    Asked(Option<Request>),
    /// These steps, and all of each operation that does not occur in them, so that a change to the set-up is judged too.
    SteadySteps(Request),
}

impl Part {
    fn choose(
        runs: &[(Side, Vec<PathBuf>)],
        window: Option<&Request>,
        notes: &mut Vec<Note>,
    ) -> Result<Self, RunsError> {
        if window.is_some_and(|it| *it != Request::Steps(StepChoice::Steady)) {
            return Ok(Self::Asked(window.cloned().filter(|it| *it != Request::WHOLE)));
        }
        let (mut first, mut last, mut counts) = (1, u64::MAX, BTreeSet::new());
        for (_, paths) in runs {
            let Some(steps) = report_on_run(paths, None, By::Name)?.steps else {
                return Ok(Self::Asked(window.cloned()));
            };
            (first, last) = (
                first.max(steps.first_steady),
                last.min(steps.first_steady + steps.steady_count - 1),
            );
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
        Ok(shared.map_or(Self::Asked(None), Self::SteadySteps))
    }

    fn report(&self, paths: &[PathBuf], by: By) -> Result<Report, RunsError> {
        let steps = match self {
            Self::Asked(window) => return report_on_run(paths, window.as_ref(), by),
            Self::SteadySteps(steps) => steps,
        };
        let (whole, steady) =
            (report_on_run(paths, None, by)?, report_on_run(paths, Some(steps), by)?);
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

fn report_on_run(paths: &[PathBuf], window: Option<&Request>, by: By) -> Result<Report, RunsError> {
    let mut reader = Reader::open(paths)?;
    if let Some(request) = window {
        reader = reader.within(request).map_err(|error| {
            let path = paths[0].display();
            RunsError::Unsuitable(format!("cannot place the window in {path}: {error}"))
        })?;
    }
    let report = reader.report_by(by)?;
    require_whole(&report, window, &paths[0])?;
    Ok(report)
}

/// Runs are compared by their totals, and the totals of a rotated trace show only how much fitted in the file.
fn require_whole(report: &Report, window: Option<&Request>, path: &Path) -> Result<(), RunsError> {
    let Some(Discarded { whole_from_ns, .. }) = report.discarded else { return Ok(()) };
    match window {
        Some(Request::Between(Some(Edge::Time { ns }), _)) if *ns >= whole_from_ns => Ok(()),
        _ => Err(RunsError::Unsuitable(format!(
            "cannot compare {}: the start of its run was discarded (--keep last), and it is whole only \
             from {} on; give --from a later time",
            path.display(),
            duration(whole_from_ns as f64)
        ))),
    }
}

/// What distinguishes a recording from any other.
#[derive(Eq, Hash, PartialEq)]
enum Identity {
    Recording(u64),
    /// For a trace that has lost its start.
    File(PathBuf),
}

fn identify(path: &Path) -> Result<(Identity, Origin), Error> {
    let trace = Trace::open(path)?;
    let Some(recording) = trace.recording() else {
        let file = path.canonicalize().unwrap_or_else(|_| path.into());
        return Ok((Identity::File(file), Origin::default()));
    };
    let origin = Origin { rank: recording.rank, start_unix_ns: recording.start_unix_ns };
    Ok((Identity::Recording(recording.id), origin))
}

/// The paths of each run's traces, with no recording among them twice.
fn list_runs(
    base: &[PathBuf],
    new: &[PathBuf],
    notify: &mut impl FnMut(String),
) -> Result<Vec<(Side, Vec<PathBuf>)>, RunsError> {
    let (mut runs, mut seen) = (Vec::new(), FxHashMap::<Identity, (Side, &PathBuf)>::default());
    for (side, option, paths) in [(Side::Base, "--base", base), (Side::New, "--new", new)] {
        let (mut kept, mut origins) = (Vec::new(), Vec::new());
        for path in paths {
            let (identity, origin) = identify(path)?;
            match seen.get(&identity) {
                None => {
                    seen.insert(identity, (side, path));
                    kept.push(path);
                    origins.push(origin);
                }
                Some(&(first_side, original)) if first_side == side => {
                    notify(Duplicate { path: path.clone(), original: original.clone() }.to_string())
                }
                Some((_, original)) => {
                    return Err(RunsError::Unsuitable(format!(
                        "{} is the same recording as {}; give it to --base or to --new, not both",
                        path.display(),
                        original.display()
                    )));
                }
            }
        }
        let groups = group_into_runs(&origins)
            .map_err(|error| RunsError::Unsuitable(format!("in {option}: {error}")))?;
        if groups.len() < kept.len() {
            let (traces, runs) = (kept.len(), counted(groups.len() as u64, "run"));
            notify(format!("the {traces} traces of {option} are the ranks of {runs}"));
        }
        let paths_of = |run: &[usize]| run.iter().map(|&index| kept[index].clone()).collect();
        runs.extend(groups.iter().map(|run| (side, paths_of(run))));
    }
    Ok(runs)
}

//! Reads the two sides of a comparison, one run at a time, so that memory does not grow with the runs.

use super::compared_part::Part;
use super::input::Input;
use super::{Duplicate, Reader};
use crate::By;
use crate::compare::{Origin, Runs, Side, group_into_runs};
use crate::html_timeline::StackTimes;
use crate::report::{Discarded, Report};
use crate::units::{counted, duration};
use crate::window::{Edge, Request};
use kernelscope_trace::{Error, Trace};
use rustc_hash::FxHashMap;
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

/// Takes each run's times by stack, for a flame graph. They cover the window that was asked for, or else the whole run.
pub type Profiler<'a> = &'a mut dyn FnMut(Side, &Report, &StackTimes);

/// Reads the traces of both sides. `notify` is told of each duplicate, and of ranks that form one run.
/// `with_waits` reads the traces again, so that the comparison lists the sites that have come to wait in every step.
pub fn read_runs(
    [base, new]: [&[PathBuf]; 2],
    window: Option<&Request>,
    by: By,
    with_waits: bool,
    profiler: Option<Profiler<'_>>,
    mut notify: impl FnMut(String),
) -> Result<Runs, RunsError> {
    let (mut runs, listed) = (Runs::default(), list_runs(base, new, &mut notify)?);
    let part = Part::choose(&listed, window, &mut runs.notes)?;
    runs.with_others = matches!(part, Part::SteadySteps(_));
    for (side, inputs) in &listed {
        let report = part.report(inputs, by)?;
        // All of the other side's rows would look new or gone, and so could be no regression.
        if let Some(lack) = by.lack_in(&report) {
            return Err(RunsError::Unsuitable(format!(
                "cannot split {}: {lack}; compare by name",
                inputs[0].path.display()
            )));
        }
        runs.add(*side, &report);
    }
    if by != By::Variant && runs.needs_variants() {
        for (side, inputs) in &listed {
            runs.add_variants(*side, &part.report(inputs, By::Variant)?);
        }
    }
    if with_waits {
        let steps = window.filter(|it| matches!(it, Request::Steps(_)));
        for (side, inputs) in &listed {
            runs.add_waits(*side, &report_on_run(inputs, steps, By::Site)?);
        }
    }
    if let Some(profiler) = profiler {
        for (side, inputs) in &listed {
            let reader = open_run(
                inputs,
                if let Part::Asked(window) = &part { window.as_ref() } else { None },
            )?;
            let report = reader.report_by(By::Name)?;
            profiler(*side, &report, &reader.stack_times(&report)?);
        }
    }
    Ok(runs)
}

fn open_run(inputs: &[Input], window: Option<&Request>) -> Result<Reader, RunsError> {
    let mut reader = Reader::new(inputs.iter().map(Input::open).collect::<Result<Vec<_>, _>>()?);
    if let Some(request) = window {
        reader = reader.within(request).map_err(|error| {
            let path = inputs[0].path.display();
            RunsError::Unsuitable(format!("cannot place the window in {path}: {error}"))
        })?;
    }
    Ok(reader)
}

pub(super) fn report_on_run(
    inputs: &[Input],
    window: Option<&Request>,
    by: By,
) -> Result<Report, RunsError> {
    let report = open_run(inputs, window)?.report_by(by)?;
    require_whole(&report, window, &inputs[0].path)?;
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

fn identify(trace: &Trace) -> (Identity, Origin) {
    let path = trace.path();
    let Some(recording) = trace.recording() else {
        let file = path.canonicalize().unwrap_or_else(|_| path.into());
        return (Identity::File(file), Origin::default());
    };
    let origin = Origin { rank: recording.rank, start_unix_ns: recording.start_unix_ns };
    (Identity::Recording(recording.id), origin)
}

/// Each run's traces, with no recording among them twice.
fn list_runs(
    base: &[PathBuf],
    new: &[PathBuf],
    notify: &mut impl FnMut(String),
) -> Result<Vec<(Side, Vec<Input>)>, RunsError> {
    let (mut runs, mut seen) = (Vec::new(), FxHashMap::<Identity, (Side, &PathBuf)>::default());
    for (side, option, paths) in [(Side::Base, "--base", base), (Side::New, "--new", new)] {
        let (mut kept, mut origins) = (Vec::new(), Vec::new());
        for path in paths {
            let trace = kernelscope_import::open(path)?;
            let (identity, origin) = identify(&trace);
            match seen.get(&identity) {
                None => {
                    seen.insert(identity, (side, path));
                    kept.push(Input::new(trace));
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
        let inputs_of = |run: &[usize]| run.iter().map(|&index| kept[index].clone()).collect();
        runs.extend(groups.iter().map(|run| (side, inputs_of(run))));
    }
    Ok(runs)
}

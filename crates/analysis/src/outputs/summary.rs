//! Makes the report of one or more traces, in one reading and in memory that does not grow with them.

use crate::main_loop::MainLoop;
use crate::passes::idle::detail::{IdleObserver, SharedObserver};
use crate::passes::rows::{By, Rows, labels};
use crate::passes::{self, Draft, Scope, WindowEdges};
use crate::report::{self, FORMAT_VERSION, Report};
use crate::resolve::Resolver;
use crate::resolve::recording::{has_lost_events, is_complete, recorded};
use crate::window::{Intervals, Window};
use crate::{RowIndex, rotation, warnings};
use kernelscope_trace::{Error, Exit, Trace};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::sync::{Arc, Mutex, PoisonError};

/// Reads the traces to their ends, and reports on them as one run.
pub fn summarize(traces: &mut [Trace]) -> Result<Report, Error> {
    summarize_part(traces, None, By::Name)
}

/// As [`summarize`], for a window that was found in these traces, and with rows split further.
pub fn summarize_part(
    traces: &mut [Trace],
    window: Option<&Window>,
    by: By,
) -> Result<Report, Error> {
    let main_loop = main_loop_of(traces, window)?;
    summarize_loop(traces, window, by, main_loop)
}

fn main_loop_of(traces: &mut [Trace], window: Option<&Window>) -> Result<Option<MainLoop>, Error> {
    match window.filter(|it| it.is_chosen) {
        Some(window) => Ok(window.main_loop.clone()),
        None => MainLoop::find(traces),
    }
}

/// Shows `observer` the steps and the idle time that [`summarize_part`] adds up.
pub(crate) fn observe_idle<T: IdleObserver + Default + 'static>(
    traces: &[Trace],
    window: Option<&Window>,
    by: By,
    observer: T,
) -> Result<T, Error> {
    let (mut traces, observer) = (traces.to_vec(), Arc::new(Mutex::new(observer)));
    let main_loop = main_loop_of(&mut traces, window)?;
    run_passes(&mut traces, window, by, main_loop, Some(SharedObserver(observer.clone())))?;
    let mut observer = observer.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(std::mem::take(&mut observer))
}

/// As [`summarize_part`], with the main loop given.
pub(crate) fn summarize_loop(
    traces: &mut [Trace],
    window: Option<&Window>,
    by: By,
    main_loop: Option<MainLoop>,
) -> Result<Report, Error> {
    run_passes(traces, window, by, main_loop, None)
}

fn run_passes(
    traces: &mut [Trace],
    window: Option<&Window>,
    by: By,
    main_loop: Option<MainLoop>,
    idle_observer: Option<SharedObserver>,
) -> Result<Report, Error> {
    let chosen = window;
    let window = window.cloned().or_else(|| Window::kept(traces));
    let time = window.as_ref().map(|it| it.time.clone()).or(recorded(traces).map(Intervals::of));
    let wall_ns = time.as_ref().map(Intervals::total_ns);
    let lacks_start = lacks_start(traces);
    let mut edges = window.clone().map(WindowEdges::new);
    let scope =
        Scope { window, time: time.unwrap_or_default(), lacks_start, main_loop, idle_observer };

    let mut resolver = Resolver::new(traces, None)?;
    let mut rows = Rows::new(RowIndex::new(by, resolver.stacks.clone(), traces));
    let mut passes = passes::all(traces, &resolver, &scope);
    let has_counts =
        passes::run(traces, &mut resolver, &scope, edges.as_mut(), &mut rows, &mut passes)?;

    let report = Report {
        window: scope.window.map(|window| window.description),
        wall_ns,
        ..outline(traces, &resolver, edges.as_ref())
    };
    let mut draft = Draft {
        has_gaps: has_counts || traces.iter().any(has_lost_events),
        skipped: vec![Default::default(); report.devices.len()],
        traces,
        resolver: &resolver,
        report,
        anomalies: Default::default(),
        page_fault_ns: 0,
    };
    rows.finish(&mut draft);
    let mut passes = Vec::from_iter(passes.observers.into_iter().chain(passes.readers));
    passes.iter_mut().try_for_each(|pass| pass.finish(&mut draft))?;
    labels::add(&mut draft.report, by);
    explain_straggler(&mut draft, chosen)?;
    passes.into_iter().try_for_each(|pass| pass.conclude(&mut draft))?;
    Ok(publish(draft, edges))
}

/// Reads a late rank and a usual rank again, each by itself, unless the lateness is too small for a finding.
fn explain_straggler(draft: &mut Draft<'_>, window: Option<&Window>) -> Result<(), Error> {
    let Draft {
        traces,
        resolver,
        report: Report { straggler: Some(straggler), ranks, steps, wall_ns, .. },
        ..
    } = draft
    else {
        return Ok(());
    };
    if straggler.excess_ns < steps.as_ref().map(|it| it.steady_ns).or(*wall_ns).unwrap_or(0) / 100 {
        return Ok(());
    }
    let is_aligned =
        [straggler.late, straggler.usual].iter().all(|&rank| ranks[rank].compute_ns.is_some());
    let alone = |rank: usize| {
        let process = &resolver.processes[ranks[rank].position as usize];
        let trace = traces[process.trace].of_process(process.id, ranks[rank].rank.unwrap_or(0));
        match window.filter(|it| it.is_chosen && is_aligned) {
            Some(window) => summarize_loop(&mut [trace], Some(window), By::Name, None),
            None => summarize(&mut [trace]),
        }
    };
    let (late, usual, steps) =
        (alone(straggler.late)?, alone(straggler.usual)?, steps.as_ref().map(|it| it.steady_count));
    straggler.difference = super::late_rank::difference(&late, &usual, straggler.excess_ns, steps);
    Ok(())
}

/// Whether the program had been running before a trace's first event. Another profiler is usually started in mid-run.
fn lacks_start(traces: &[Trace]) -> bool {
    traces.iter().any(|it| rotation::is_rotated(it) || it.ending().import.is_some())
}

/// The part of a report that needs no pass.
fn outline(traces: &[Trace], resolver: &Resolver, edges: Option<&WindowEdges>) -> Report {
    let in_window = |cost| edges.map_or(cost, |it| it.share_of(rotation::share_of(traces, cost)));
    Report {
        format_version: FORMAT_VERSION,
        complete: traces.iter().all(is_complete),
        dropped: traces.iter().map(|trace| trace.ending().dropped).fold(0, u64::saturating_add),
        discarded: rotation::describe(traces, edges.map_or(0, |edges| edges.lost)),
        percentiles_exact: true,
        overhead: overhead(traces).map(in_window),
        recordings: traces.iter().map(describe).collect(),
        devices: devices(resolver),
        stack_table: resolver.stacks.clone(),
        ..Report::default()
    }
}

/// Sorts the report, adds its warnings, and takes out what a part of a run cannot tell.
fn publish(
    Draft { traces, mut report, anomalies, .. }: Draft<'_>,
    edges: Option<WindowEdges>,
) -> Report {
    if lacks_start(traces) {
        rotation::withhold(&mut report);
    }
    report.devices.sort_by_cached_key(|device| (Reverse(device.busy_ns), device.name.clone()));
    let key = |it: &report::Operation| {
        (!it.is_device_command(), Reverse(it.total_ns), it.kind, it.name.clone(), it.device.clone())
    };
    // The operations are large, and so are sorted in place. Both sorts are stable.
    let mut rows = Vec::from_iter(0..report.operations.len());
    rows.sort_by_cached_key(|&row| key(&report.operations[row]));
    report.row_index.operations = vec![0; rows.len()];
    (0..).zip(rows).for_each(|(position, row)| report.row_index.operations[row] = position);
    report.operations.sort_by_cached_key(key);
    for row in report.findings.iter_mut().flat_map(|it| &mut it.focus.rows) {
        *row = report.row_index.operations[*row as usize];
    }
    report.warnings = warnings::all(traces, &report, &anomalies);
    edges.inspect(|edges| edges.revise(&mut report));
    report
}

fn overhead(traces: &[Trace]) -> Option<report::Overhead> {
    let costs = || traces.iter().filter_map(|trace| trace.ending().cost);
    let budget_ppm = traces.iter().filter_map(|trace| trace.recording()?.max_overhead_ppm).max();
    Some(report::Overhead {
        low_ns: costs().map(|cost| cost.low_ns).reduce(u64::saturating_add)?,
        high_ns: costs().map(|cost| cost.high_ns).reduce(u64::saturating_add)?,
        budget_percent: budget_ppm.map(|ppm| ppm as f64 / 1e4),
    })
}

fn describe(trace: &Trace) -> report::Recording {
    let kept = trace.extents().filter(|it| it.last_ns >= rotation::whole_from_ns(trace));
    let processes: FxHashSet<_> = kept.map(|it| it.process).collect();
    let (recording, exit) = (trace.recording(), trace.ending().exit);
    report::Recording {
        path: trace.path().display().to_string(),
        program: recording.map(|it| it.name.clone()),
        script: recording.and_then(|it| it.script.clone()),
        host: recording.map(|it| it.host.clone()).filter(|host| !host.is_empty()),
        rank: recording.and_then(|it| it.rank),
        exit_code: exit.and_then(Exit::code),
        signal: exit.and_then(Exit::signal),
        processes: processes.iter().flatten().count().max(processes.len().min(1)) as u64,
        sync: recording.is_some_and(|it| it.syncs_each_launch),
        children: trace.ending().children.clone(),
        cost_ns: trace.ending().cost.map(|cost| cost.low_ns),
    }
}

fn devices(resolver: &Resolver) -> Vec<report::Device> {
    let labelled = resolver.devices.list.iter().cloned().zip(resolver.devices.labels());
    let devices = labelled.enumerate().map(|(position, (used, name))| {
        let rates = resolver.clocks(position).filter_map(|clock| clock.fit().rate);
        let rates = rates.chain(used.stated_rate);
        let rate = rates.max_by(|a, b| (a - 1.0).abs().total_cmp(&(b - 1.0).abs()));
        report::Device {
            name,
            abilities: used.device.abilities(),
            model: used.device.name,
            api: used.device.api,
            vendor: used.device.vendor,
            driver: used.device.driver,
            clock_drift_ppm: rate.map(|rate| (rate - 1.0) * 1e6),
            clock_error_ns: resolver.clock_error_ns(position),
            ..report::Device::default()
        }
    });
    devices.collect()
}

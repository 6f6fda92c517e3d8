//! Makes the report of one or more traces, in one pass and in memory that does not grow with them.

pub(crate) mod calibrate;
pub(crate) mod devices;
pub(crate) mod labels;
pub(crate) mod merged;
mod narrowing;
mod refusals;
pub(crate) mod row;
mod rows;
mod stalls;
pub(crate) mod stream;
pub(crate) mod tally;

pub use rows::By;

use crate::clock::Clock;
use crate::counters::{Attribution, sensors};
use crate::diagnosis::Examiner;
use crate::explain::{Explainer, Spans};
use crate::memory::{Change, Memory};
use crate::report::{self, FORMAT_VERSION, Report};
use crate::rules::is_device_work;
use crate::traffic::Traffic;
use crate::window::{Intervals, Window};
use crate::{Busy, rotation, warnings};
use kernelscope_trace::{Error, Exit, Trace};
use narrowing::Narrowing;
use rows::Rows;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use tally::{Process, Source, Tally};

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
    let (kept, is_rotated) = (Window::kept(traces), traces.iter().any(rotation::is_rotated));
    let window = window.or(kept.as_ref());
    let mut tally = Tally::default();
    (tally.rows, tally.narrowing) = (Rows::new(by), window.cloned().map(Narrowing::new));
    tally.memory = Memory::within(window.map(|it| it.time.clone()));
    tally.traffic = Traffic::new(traces, window);
    let scope = window.map(|it| it.time.clone()).or_else(|| recorded(traces).map(Intervals::of));
    let wall_ns = scope.as_ref().map(Intervals::total_ns);
    let scope = scope.unwrap_or_default();
    (tally.explainer, tally.attribution) =
        (Explainer::new(scope.clone(), is_rotated), Attribution::new(traces));
    window.inspect(|it| tally.explainer.end_host_time_at(it.calls.end()));
    let sources = traces.iter_mut().enumerate().map(|(at, trace)| prepare(at, trace, &mut tally));
    let mut sources = sources.collect::<Result<Vec<_>, _>>()?;
    let mut examiner = Examiner::new(traces);
    stream::for_each_batch(traces, |index, batch, unread_from_ns| {
        examiner.add(index, batch);
        tally.add(&mut sources[index], batch, unread_from_ns);
        tally.advance(unread_from_ns);
    })?;
    tally.advance(u64::MAX);

    let (attribution, clocks) =
        (tally.attribution.take(), clocks(&tally.processes, tally.devices.list.len()));
    let counters = attribution.map(|it| it.finish(&tally.devices, |at| error_ns(&clocks[at])));
    let counters = counters.transpose()?;
    let sensors = sensors::summarize(traces, &tally.devices, &scope)?;
    let labels = tally.devices.labels();
    let mut report = Report {
        format_version: FORMAT_VERSION,
        complete: traces.iter().all(is_complete),
        dropped: traces.iter().map(|trace| trace.ending().dropped).fold(0, u64::saturating_add),
        discarded: rotation::describe(traces, tally.narrowing.as_ref().map_or(0, |it| it.lost)),
        window: window.map(|it| it.description.clone()),
        wall_ns,
        peak_memory_bytes: tally.memory.peak(),
        percentiles_exact: true,
        overhead: overhead(traces),
        recordings: traces.iter().map(describe).collect(),
        devices: devices(&mut tally, &labels, sensors),
        memory: std::mem::take(&mut tally.traffic).finish(traces, tally.memory.peak()),
        errors: tally.refusals.into_list(),
        ..Report::default()
    };
    let mut room_ns = vec![0u64; labels.len()];
    let processes: Vec<_> = tally.processes.iter().map(|it| it.identity.clone()).collect();
    let operations = tally.rows.finish(&labels, &processes, |operation, row, on, exact| {
        if let Some(on) = on {
            room_ns[on] = room_ns[on].saturating_add(row.room_ns(operation));
        }
        let device =
            report.devices.iter_mut().find(|it| Some(&it.name) == operation.device.as_ref());
        if let Some(device) = device
            .filter(|_| operation.estimated && is_device_work(operation.kind, operation.on_device))
        {
            // Whether the skipped commands overlapped others is not known.
            let with_skipped = |busy: u64| busy.saturating_add(row.skipped_ns(operation));
            device.busy_ns = device
                .busy_ns
                .map(|busy| with_skipped(busy).min(report.wall_ns.unwrap_or(u64::MAX)));
            device.busy_estimated = true;
        }
        report.percentiles_exact &= exact;
    });
    report.operations = operations;
    labels::add(&mut report, by);
    let counted = report.operations.iter_mut().zip(counters.into_iter().flatten());
    counted.for_each(|(operation, counters)| operation.counters = counters);
    if let Some(narrowing) = &tally.narrowing {
        narrowing.add_room(&mut room_ns);
        report.overhead =
            report.overhead.map(|cost| narrowing.share_of(rotation::share_of(traces, cost)));
    }
    if traces.iter().any(|trace| trace.condition().is_damaged()) {
        tally.explainer.note_gap();
    }
    tally.explainer.finish(&mut report);
    if is_rotated {
        rotation::withhold(&mut report);
    }
    report.operations.sort_by_cached_key(|it| {
        (!it.is_device_command(), Reverse(it.total_ns), it.kind, it.name.clone(), it.device.clone())
    });
    for (device, (label, room_ns)) in labels.into_iter().zip(room_ns).enumerate() {
        let unaccounted_ns = tally.stalls.unaccounted_ns(device, room_ns);
        tally.anomalies.unaccounted_ns.extend(unaccounted_ns.map(|ns| (label, ns)));
    }
    examiner.finish(traces, &mut report)?;
    report.warnings = warnings::all(traces, &report, &tally.anomalies);
    if let Some(narrowing) = &tally.narrowing {
        narrowing.finish(&mut report);
    }
    Ok(report)
}

fn prepare(position: usize, trace: &mut Trace, tally: &mut Tally) -> Result<Source, Error> {
    let to_wall_clock = stream::to_wall_clock(trace);
    let mut ends = std::collections::BTreeMap::new();
    for extent in trace.extents() {
        let end = ends.entry(extent.process).or_insert(0);
        *end = extent.last_ns.max(*end);
    }
    let mut processes = FxHashMap::default();
    for (process, end) in ends {
        processes.insert(process, tally.processes.len());
        tally.memory.add(
            end.wrapping_add(to_wall_clock),
            tally.processes.len(),
            Change::ProcessEnds,
        );
        tally.processes.push(Process::default());
    }
    let host = trace.recording().map(|it| it.host.clone()).unwrap_or_default();
    let span_ns = stream::span_ns(trace);
    let seeks_stalls = trace.recording().is_some_and(|it| it.max_overhead_ppm.is_some())
        && trace.ending().dropped == 0
        && !trace.condition().is_damaged()
        && !rotation::is_rotated(trace);
    let clocks = calibrate::calibrate(trace)?;
    Ok(Source { position, host, to_wall_clock, span_ns, seeks_stalls, clocks, processes })
}

pub(crate) fn is_complete(trace: &Trace) -> bool {
    let (condition, ending) = (trace.condition(), trace.ending());
    !(condition.live || condition.cut_short || condition.is_damaged())
        && ending.exit.and_then(Exit::signal).is_none()
        && ending.failure.is_none()
        && ending.dropped == 0
        && ending.unflushed == 0
        && ending.children.killed == 0
}

/// The time during which any of the recordings ran. A live one runs until now, and one that was
/// cut short to its last event.
pub(crate) fn recorded(traces: &[Trace]) -> Option<Spans> {
    let mut spans = Vec::new();
    for trace in traces {
        let recording = trace.recording()?;
        let ends = trace.extents().map(|extent| extent.last_ns).chain(trace.ending().end_ns);
        let end = ends.chain(trace.opened_ns()).max()?;
        let start = recording.start_unix_ns;
        spans.push((start, start.saturating_add(end.saturating_sub(recording.start_ns))));
    }
    Some(Spans::new(spans))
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
        host: recording.map(|it| it.host.clone()),
        rank: recording.and_then(|it| it.rank),
        exit_code: exit.and_then(Exit::code),
        signal: exit.and_then(Exit::signal),
        processes: processes.iter().flatten().count().max(processes.len().min(1)) as u64,
        sync: recording.is_some_and(|it| it.syncs_each_launch),
        children: trace.ending().children.clone(),
        cost_ns: trace.ending().cost.map(|cost| cost.low_ns),
    }
}

/// Each device's clock, as each process sees it.
fn clocks(processes: &[tally::Process], devices: usize) -> Vec<Vec<&Clock>> {
    let mut clocks = vec![Vec::new(); devices];
    for link in processes.iter().flat_map(|process| process.links.values()) {
        if let Some((position, clock)) = link.position.zip(link.clock.as_ref()) {
            clocks[position].push(clock);
        }
    }
    clocks
}

fn error_ns(clocks: &[&Clock]) -> Option<u64> {
    clocks.iter().filter(|it| !it.fit().is_stopped()).map(|clock| clock.error_ns()).max()
}

fn devices(
    tally: &mut Tally,
    labels: &[String],
    mut sensors: Vec<Option<report::Sensors>>,
) -> Vec<report::Device> {
    let (clocks, mut devices) = (clocks(&tally.processes, labels.len()), Vec::new());
    for (position, (used, clocks)) in tally.devices.list.drain(..).zip(clocks).enumerate() {
        let rates = clocks.iter().filter_map(|clock| clock.fit().rate).chain(used.stated_rate);
        let rate = rates.max_by(|a, b| (a - 1.0).abs().total_cmp(&(b - 1.0).abs()));
        devices.push(report::Device {
            name: labels[position].clone(),
            abilities: used.device.abilities(),
            api: used.device.api,
            vendor: used.device.vendor,
            driver: used.device.driver,
            busy_ns: used.busy.map(Busy::total),
            busy_estimated: false,
            peak_memory_bytes: tally.memory.peak_of(position),
            clock_drift_ppm: rate.map(|rate| (rate - 1.0) * 1e6),
            clock_error_ns: error_ns(&clocks),
            sensors: sensors[position].take(),
        });
    }
    devices.sort_by_cached_key(|device| (Reverse(device.busy_ns), device.name.clone()));
    devices
}

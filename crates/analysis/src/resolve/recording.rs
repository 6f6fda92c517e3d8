//! When a recording ran and how complete it is, from the trace's headers alone.

use crate::base::{HostNs, IntervalSet, ToWallClock, WallNs};
use kernelscope_trace::{Exit, Trace};

/// What to add to a trace's host times to put them on the wall clock, which traces share.
pub(crate) fn to_wall_clock(trace: &Trace) -> ToWallClock {
    ToWallClock(trace.recording().map_or(0, |it| it.start_unix_ns.wrapping_sub(it.start_ns)))
}

/// One of a trace's host times on the wall clock.
pub(crate) fn on_wall_clock(trace: &Trace, host_ns: u64) -> WallNs {
    to_wall_clock(trace).convert(HostNs(host_ns))
}

/// The start of the earliest recording, from which the times that users see count.
pub(crate) fn origin(traces: &[Trace]) -> Option<WallNs> {
    traces.iter().filter_map(|trace| Some(WallNs(trace.recording()?.start_unix_ns))).min()
}

/// The host times of a recording's start and end. If either is lost, the events give it.
pub(crate) fn span_ns(trace: &Trace) -> (u64, u64) {
    let first = trace.extents().filter(|it| it.events != 0).map(|it| it.first_ns).min();
    let start = trace.recording().map(|it| it.start_ns).or(first).unwrap_or(0);
    (start, last_ns(trace).unwrap_or(0).max(start))
}

/// A live recording runs until now, and a recording that was cut short runs until its last event.
fn last_ns(trace: &Trace) -> Option<u64> {
    let ends = trace.extents().map(|extent| extent.last_ns).chain(trace.ending().end_ns);
    ends.chain(trace.opened_ns()).max()
}

/// The time during which any of the recordings ran.
pub(crate) fn recorded(traces: &[Trace]) -> Option<IntervalSet> {
    let span = |trace: &Trace| {
        let recording = trace.recording()?;
        let start = WallNs(recording.start_unix_ns);
        Some((start, start.plus(last_ns(trace)?.saturating_sub(recording.start_ns))))
    };
    traces.iter().map(span).collect::<Option<_>>().map(IntervalSet::new)
}

pub(crate) fn has_lost_events(trace: &Trace) -> bool {
    let is_partial = trace.ending().import.as_ref().is_some_and(|it| it.is_partial());
    trace.ending().dropped != 0 || trace.condition().is_damaged() || is_partial
}

/// Whether the trace has all that its processes have done so far.
pub(crate) fn is_intact(trace: &Trace) -> bool {
    let ending = trace.ending();
    !(trace.condition().cut_short || has_lost_events(trace))
        && ending.failure.is_none()
        && ending.unflushed == 0
        && ending.children.killed == 0
}

pub(crate) fn is_complete(trace: &Trace) -> bool {
    is_intact(trace)
        && !trace.condition().live
        && trace.ending().exit.and_then(Exit::signal).is_none()
}

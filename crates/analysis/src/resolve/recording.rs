//! When a recording ran and how complete it is, from the trace's headers alone.

use crate::base::IntervalSet;
use kernelscope_trace::{Exit, Trace};

/// What to add to a trace's host times to put them on the wall clock, which traces share.
pub(crate) fn to_wall_clock(trace: &Trace) -> u64 {
    trace.recording().map_or(0, |it| it.start_unix_ns.wrapping_sub(it.start_ns))
}

/// The host times of a recording's start and end. If either is lost, the events give it.
pub(crate) fn span_ns(trace: &Trace) -> (u64, u64) {
    let first = trace.extents().filter(|it| it.events != 0).map(|it| it.first_ns).min();
    let start = trace.recording().map(|it| it.start_ns).or(first).unwrap_or(0);
    let ends = trace.extents().map(|it| it.last_ns).chain(trace.ending().end_ns);
    (start, ends.chain(trace.opened_ns()).fold(start, u64::max))
}

/// The wall-clock time during which any of the recordings ran. A live recording runs until now, and
/// a recording that was cut short runs until its last event.
pub(crate) fn recorded(traces: &[Trace]) -> Option<IntervalSet<u64>> {
    let mut spans = Vec::new();
    for trace in traces {
        let recording = trace.recording()?;
        let ends = trace.extents().map(|extent| extent.last_ns).chain(trace.ending().end_ns);
        let end = ends.chain(trace.opened_ns()).max()?;
        let start = recording.start_unix_ns;
        spans.push((start, start.saturating_add(end.saturating_sub(recording.start_ns))));
    }
    Some(IntervalSet::new(spans))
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

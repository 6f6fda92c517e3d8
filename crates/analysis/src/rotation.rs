//! What follows when a trace has discarded its start, under `--keep last`.
//!
//! Such a trace's report is that of a [window](crate::window::Window::kept), less the figures which need the
//! events before the window.

use crate::base::IntervalSet;
use crate::report::{Discarded, Overhead, Report};
use crate::resolve::recording::{on_wall_clock, span_ns};
use kernelscope_trace::Trace;

pub(crate) fn is_rotated(trace: &Trace) -> bool {
    trace.ending().discarded.is_some()
}

/// The host time from which a trace has every event.
pub(crate) fn whole_from_ns(trace: &Trace) -> u64 {
    trace.ending().discarded.map_or(0, |it| it.whole_from_ns)
}

/// The wall-clock time of which some trace has lost events. The others' events of that time would
/// pass for all that happened, so no figure covers it.
pub(crate) fn lost(traces: &[Trace]) -> IntervalSet {
    let span = |trace: &Trace| {
        [span_ns(trace).0, whole_from_ns(trace)].map(|ns| on_wall_clock(trace, ns)).into()
    };
    IntervalSet::new(traces.iter().filter(|it| is_rotated(it)).map(span).collect())
}

/// `left_out` events are still in the traces, but began in the time that is lost.
pub(crate) fn describe(traces: &[Trace], left_out: u64) -> Option<Discarded> {
    let rotated = traces.iter().filter(|it| is_rotated(it));
    let whole_from = rotated.map(|it| on_wall_clock(it, whole_from_ns(it))).max()?;
    let origin = traces.iter().map(|it| on_wall_clock(it, span_ns(it).0)).min()?;
    Some(Discarded {
        events: discarded_events(traces).saturating_add(left_out),
        whole_from_ns: whole_from.saturating_sub(origin),
    })
}

fn discarded_events(traces: &[Trace]) -> u64 {
    let discarded = traces.iter().filter_map(|trace| trace.ending().discarded);
    discarded.map(|it| it.events).fold(0, u64::saturating_add)
}

/// The share of the profiler's cost that is for the events which are left, for the rules to discount.
pub(crate) fn share_of(traces: &[Trace], cost: Overhead) -> Overhead {
    let left = traces.iter().map(Trace::events).sum::<u64>().max(1) as f64;
    cost.share(left / (left + discarded_events(traces) as f64))
}

/// Takes out what depends on the start: what was held then, and what had been launched.
pub(crate) fn withhold(report: &mut Report) {
    report.peak_memory_bytes = None;
    report.devices.iter_mut().for_each(|device| device.peak_memory_bytes = None);
    report.operations.iter_mut().for_each(|operation| operation.first_launches = None);
    report.wall_time.iter_mut().for_each(|parts| parts.before_first_call_ns = 0);
    report.findings.retain(|finding| finding.id != "memory_leak");
    let Some(memory) = &mut report.memory else { return };
    memory.sites.clear();
    memory.allocations.take_if(|it| it.all.count == 0);
    if let Some(allocations) = &mut memory.allocations {
        allocations.by_segment.retain(|it| it.allocated.count != 0);
        let segments = allocations.by_segment.iter_mut().map(|it| &mut it.allocated);
        for it in segments.chain([&mut allocations.all]) {
            (it.peak_bytes, it.leaked_count, it.leaked_bytes) = (None, None, None);
        }
    }
}

//! How long a command waited before it started.

use crate::clock::TOLERANCE_NS;
use crate::outcome::Timing;
use crate::rules::has_device_clock;
use kernelscope_trace::{Event, TimeBase};

/// From a command's queueing to its start. If the API gives no queued time but has the call on the
/// command's clock, the latency counts from the start of the call.
#[inline(always)]
pub(super) fn latency_ns(command: &Event, timing: Timing, time_base: TimeBase) -> Option<u64> {
    let shares_clock = time_base == TimeBase::Host && !has_device_clock(command);
    match command.times().queued {
        None if shares_clock && command.call().is_some() => {
            Some(timing.start_ns.saturating_sub(command.host_begin_ns()))
        }
        queued => wait_ns(command, timing, queued),
    }
}

/// From an `earlier` device time of a command to its start, if the driver's figure is plausible.
#[inline(always)]
pub(crate) fn wait_ns(command: &Event, timing: Timing, earlier: Option<u64>) -> Option<u64> {
    let earlier = earlier.filter(|&time| time != 0 && !timing.out_of_order)?;
    let wait_ns = command.times().start?.checked_sub(earlier)?;
    // Some drivers take the earlier times from another clock, which would make a wait of years.
    let fits_before = |seen_ns: u64| {
        let span_ns = seen_ns.saturating_sub(command.host_begin_ns());
        wait_ns <= span_ns || wait_ns - span_ns <= span_ns / 1000 + TOLERANCE_NS as u64
    };
    command.seen_ns().is_none_or(fits_before).then_some(wait_ns)
}

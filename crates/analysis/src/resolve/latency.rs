//! How long a command waited before it started.

use super::time_base::{has_device_clock, starts_latency};
use crate::clock::TOLERANCE_NS;
use crate::outcome::Timing;
use kernelscope_trace::{Dictionary, Event, NameId};
use std::cell::Cell;

/// Whether the latest call that was looked up [starts its commands' latency](starts_latency).
#[derive(Debug, Default)]
pub(crate) struct CallCache(Cell<Option<(NameId, bool)>>);

impl CallCache {
    #[inline]
    fn starts_latency(&self, call: NameId, dictionary: &Dictionary) -> bool {
        let known = self.0.get().filter(|&(latest, _)| latest == call);
        let answer = known.map_or_else(
            || dictionary.text_of(call).is_some_and(|it| starts_latency(&it)),
            |it| it.1,
        );
        self.0.set(Some((call, answer)));
        answer
    }
}

/// From a command's queueing to its start. If the API gives no queued time but has the call on the
/// command's clock, the latency counts from the start of the call.
#[inline(always)]
pub(super) fn latency_ns(
    command: &Event,
    timing: Timing,
    calls: &CallCache,
    dictionary: &Dictionary,
) -> Option<u64> {
    let is_from_call = |call| !has_device_clock(command) && calls.starts_latency(call, dictionary);
    match command.times().queued {
        None if command.call().is_some_and(is_from_call) => {
            Some(timing.start_ns.saturating_sub(command.host_begin_ns()))
        }
        queued => wait_ns(command, timing, queued),
    }
}

/// From an `earlier` device time of a command to its start, if the driver's figure is plausible.
#[inline(always)]
pub(crate) fn wait_ns(command: &Event, timing: Timing, earlier: Option<u64>) -> Option<u64> {
    // Some drivers take the earlier times from another clock, which would make a wait of years.
    let longest_wait = command.seen_ns().map_or(u64::MAX, |seen| {
        let span = seen.saturating_sub(command.host_begin_ns());
        span.saturating_add(span / 1000).saturating_add(TOLERANCE_NS as u64)
    });
    let earlier = earlier.filter(|&time| time != 0 && !timing.out_of_order)?;
    command.times().start?.checked_sub(earlier).filter(|&wait| wait <= longest_wait)
}

//! Checks one event's timestamps, and gives a trusted duration or the reason why there is none.

use crate::clock::{Clock, DeviceNs, TOLERANCE_NS};
use crate::span::device_span;
use kernelscope_trace::{Dictionary, Event, Flags, Kind, State};

/// A duration that passed its checks.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Timing {
    /// The duration, as the driver or the host's clock gave it.
    pub duration_ns: u64,
    /// The start on the host's clock. The clock's error can put the start before the call.
    pub start_ns: u64,
    /// Whether the device timed it.
    pub on_device: bool,
    /// Whether the driver put the command's queueing or submission after its start.
    pub out_of_order: bool,
}

/// What became of a call or command.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Outcome {
    /// The event gave a trusted duration.
    Timed(Timing),
    /// The event was only counted.
    Untimed,
    /// The event ended in an error.
    Failed,
    /// The event had not ended when the recording ended.
    Unfinished,
    /// The event's timestamps are missing or impossible.
    Invalid,
    /// The driver refused the call.
    Refused,
}

/// The outcome of the first of `events`. The later events can confirm that the device's clock has jumped.
///
/// The format says that a command without a time at which it was seen has its times on the host's clock.
#[inline(always)]
pub fn judge(events: &[Event], clock: Option<&mut Clock>, dictionary: &Dictionary) -> Outcome {
    let Some((event, later)) = events.split_first() else { return Outcome::Invalid };
    match event.status().state() {
        // A count stays open while it grows.
        _ if event.flags().has(Flags::SKIPPED.with(Flags::COUNT_ONLY, true)) => {
            return Outcome::Untimed;
        }
        Some(State::Done) => {}
        Some(State::Untimed) => return Outcome::Untimed,
        Some(State::Failed) => return Outcome::Failed,
        Some(State::Refused) => return Outcome::Refused,
        Some(State::Queued) if !event.is_outstanding() => return Outcome::Untimed,
        _ => return Outcome::Unfinished,
    }
    if !event.flags().has(Flags::COMMAND) {
        let (start_ns, duration_ns) =
            (event.host_begin_ns(), event.host_last_ns() - event.host_begin_ns());
        return Outcome::Timed(Timing {
            duration_ns,
            start_ns,
            on_device: false,
            out_of_order: false,
        });
    }
    let times = event.times();
    if matches!(event.kind(), Some(Kind::Queue | Kind::Migrate))
        && has_stale_times(event, clock.as_deref(), dictionary)
    {
        return Outcome::Untimed;
    }
    // The clock bounds the duration below.
    let Ok((start, end)) = device_span(&times, u64::MAX) else {
        return Outcome::Invalid;
    };
    let start_ns = match clock {
        _ if event.seen_ns().is_none() => {
            let earliest_ns = event.host_begin_ns().saturating_sub(TOLERANCE_NS as u64);
            if event.call().is_some() && start < earliest_ns {
                return Outcome::Invalid;
            }
            start
        }
        Some(clock) => {
            let is_peer = |it: &&Event| it.device() == event.device() && it.times().end.is_some();
            let span = (DeviceNs(start), DeviceNs(end));
            if !clock.accepts(event, span, || later.iter().take(64).find(is_peer)) {
                return Outcome::Invalid;
            }
            clock.to_host(span.0).0
        }
        None => return Outcome::Invalid,
    };
    let out_of_order = times.queued > Some(start) || times.submitted > Some(start);
    Outcome::Timed(Timing { duration_ns: end - start, start_ns, on_device: true, out_of_order })
}

/// Whether a barrier or a migration had nothing to do, on a device that then gives zeros or an earlier
/// command's times. A library session, whose commands have no call, leaves only such commands unaligned.
#[cold]
fn has_stale_times(event: &Event, clock: Option<&Clock>, dictionary: &Dictionary) -> bool {
    let span = device_span(&event.times(), u64::MAX).ok();
    let span = span.map(|(start, end)| (DeviceNs(start), DeviceNs(end)));
    let device = || dictionary.device(event.device()?);
    event.seen_ns().is_some()
        && !span.zip(clock).is_some_and(|(span, clock)| clock.encloses(event, span))
        && (event.call().is_none() || device().is_some_and(|it| it.abilities().stale_times))
}

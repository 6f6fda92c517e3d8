//! Decides whether a command's timestamps can be used, given what is known of its device's clock.

use super::ORIGIN_NS;
use kernelscope_analysis::{ImpossibleSpan, device_span};
use kernelscope_trace::{DeviceId, Dictionary, Event, Flags, Kind};

/// How long before its session a command can have been queued. Garbage is off by far more.
const HEAD_START_NS: u64 = 24 * 3600 * 1_000_000_000;
/// The maximum that a healthy clock can be ahead of a marker's reading: this tolerance, plus one
/// part in [`MAX_WANDER`] of the time since the reading. `kernelscope run` uses the same limits.
const TOLERANCE_NS: i128 = 1_000_000;
const MAX_WANDER: i128 = 1000;

/// The result of probing a device's clock. A `Moment` is a time on the host's clock.
#[derive(Clone, Copy, Debug)]
#[allow(unreachable_pub, reason = "a sealed trait names it, and it is not exported")]
pub enum Verdict<Moment = i128> {
    /// The clock counts nanoseconds, and read at most `device_ns` at `moment`.
    Sound { moment: Moment, device_ns: u64 },
    /// Device nanoseconds per host nanosecond, where drift cannot explain the ratio.
    WrongRate(f64),
}

impl<Moment> Verdict<Moment> {
    pub(super) fn wrong_rate(&self) -> Option<f64> {
        if let Self::WrongRate(rate) = *self { Some(rate) } else { None }
    }

    /// Whether the clock stands still or runs backwards.
    pub(super) fn is_stopped(&self) -> bool {
        self.wrong_rate().is_some_and(|rate| rate <= 0.0)
    }
}

/// The verdicts on those of a session's devices that have been probed.
#[derive(Debug, Default)]
pub(super) struct Verdicts(pub(super) Vec<(DeviceId, Verdict)>);

impl Verdicts {
    pub(super) fn of(&self, event: &Event) -> Option<Verdict> {
        self.0
            .iter()
            .find(|(device, _)| Some(*device) == event.device())
            .map(|&(_, verdict)| verdict)
    }

    pub(super) fn wrong_rates(&self) -> impl Iterator<Item = (DeviceId, f64)> {
        self.0.iter().filter_map(|(device, verdict)| Some((*device, verdict.wrong_rate()?)))
    }

    /// Adds each wrong rate to its device's definition, from which a reader makes the warning.
    pub(super) fn define_in(&self, dictionary: &mut Dictionary) {
        self.wrong_rates().for_each(|(device, rate)| dictionary.define_clock_rate(device, rate));
    }
}

/// An upper bound on any duration that this event can report.
pub(super) fn longest(event: &Event) -> u64 {
    event.host_last_ns() - ORIGIN_NS + HEAD_START_NS
}

/// Whether the command had no work to do, so that zero timestamps are not an error. The event keeps
/// the zeros, so that every reader judges it the same way.
pub(super) fn had_nothing_to_do(event: &Event) -> bool {
    matches!(event.kind(), Some(Kind::Queue | Kind::Migrate))
        && event.times().start.unwrap_or(0) == 0
}

/// Whether `event` is a command whose times are still on its device's clock.
pub(super) fn needs_placing(event: &Event) -> bool {
    event.flags().has(Flags::COMMAND) && event.seen_ns().is_some() && !had_nothing_to_do(event)
}

/// A command's start and end on its device's clock, or the reason to log if the times are
/// impossible on any clock.
pub(super) fn span(event: &Event) -> Result<(u64, u64), &'static str> {
    device_span(&event.times(), longest(event)).map_err(|reason| match reason {
        ImpossibleSpan::Missing => "missing",
        ImpossibleSpan::EndBeforeStart => "end_before_start",
        ImpossibleSpan::TooLong => "too_long",
    })
}

/// The reason to log if the device's measured clock rules out the command's [`span`].
pub(super) fn rejection(
    event: &Event,
    (start, end): (u64, u64),
    verdict: Verdict,
) -> Option<&'static str> {
    let Verdict::Sound { moment, device_ns } = verdict else {
        return verdict.is_stopped().then_some("clock_stopped");
    };
    let (seen, start, end) = (i128::from(event.host_last_ns()), i128::from(start), i128::from(end));
    let latest =
        i128::from(device_ns) + (seen - moment) + (seen - moment).abs() / MAX_WANDER + TOLERANCE_NS;
    // If the clock was set forward after the probe, ends also fall after `latest`. But then the
    // starts usually do too. If not, only a small part of the command falls after `latest`, and the
    // session held the command for as long as it ran.
    let held = seen - i128::from(event.host_begin_ns());
    let is_impossible =
        start <= latest && start.midpoint(end) > latest && end - start > held + TOLERANCE_NS;
    is_impossible.then_some("too_long")
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn an_end_in_the_future_is_refused_and_a_clock_that_was_set_is_not() {
        let verdict = Verdict::Sound { moment: ORIGIN_NS.into(), device_ns: 5000 * MS };
        let seen_ns = ORIGIN_NS + 100 * MS;
        let event = Event::new(Kind::Kernel, Flags::COMMAND, None, seen_ns).with_seen(seen_ns);
        let judge = |start, end| rejection(&event, (start * MS, end * MS), verdict);
        assert_eq!(judge(5090, 9000), Some("too_long"));
        for (start, end) in [(5090, 5100), (1000, 5100), (9000, 9050), (5040, 5130)] {
            assert_eq!(judge(start, end), None, "{start} to {end}");
        }
    }
}

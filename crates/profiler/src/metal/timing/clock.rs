//! Turns Metal's seconds and a device's ticks into nanoseconds on the host's clock.

use kernelscope_trace::DeviceTimes;

/// How long a clock reading may be reused as the start of a fit. A longer baseline gives a better
/// rate, but is more likely to span a change in the device's clock.
const FRESH_NS: u64 = 1_000_000_000;

/// Converts a command buffer's times from seconds. Metal gives zero for a time that it did not
/// take.
pub(crate) fn buffer_times([scheduled, start, end]: [f64; 3]) -> DeviceTimes {
    let ns = |seconds: f64| {
        Some((seconds * 1e9).round()).filter(|&ns| ns > 0.0 && ns < 1e19).map(|ns| ns as u64)
    };
    // Metal does not tell when a buffer was committed, so there is no queued time.
    DeviceTimes { queued: None, submitted: ns(scheduled), start: ns(start), end: ns(end) }
}

/// Both clocks at one moment, from `sampleTimestamps`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Reading {
    pub(crate) host_ns: u64,
    pub(crate) ticks: u64,
}

/// A device's latest clock reading. Taking a reading can trap into the OS kernel, so command
/// buffers share readings.
#[derive(Debug, Default)]
pub(crate) struct Readings(Option<Reading>);

impl Readings {
    /// A reading that precedes whatever is committed after `now_ns`.
    pub(crate) fn before(&mut self, now_ns: u64, take: impl FnOnce() -> Reading) -> Reading {
        self.latest_if(|it| it.host_ns.abs_diff(now_ns) < FRESH_NS, take)
    }

    /// A reading that follows `end_ns`, which has passed.
    pub(crate) fn after(&mut self, end_ns: u64, take: impl FnOnce() -> Reading) -> Reading {
        self.latest_if(|it| it.host_ns >= end_ns, take)
    }

    fn latest_if(
        &mut self,
        serves: impl FnOnce(&Reading) -> bool,
        take: impl FnOnce() -> Reading,
    ) -> Reading {
        let reading = self.0.filter(serves).unwrap_or_else(take);
        *self.0.insert(reading)
    }
}

/// The line through two readings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fit {
    from: Reading,
    length: Reading,
}

impl Fit {
    /// Returns `None` unless both clocks advanced. Some devices always read zero.
    pub(crate) fn new(from: Reading, to: Reading) -> Option<Self> {
        let advance = |from: u64, to: u64| to.checked_sub(from).filter(|&it| it != 0);
        let (host_ns, ticks) = (advance(from.host_ns, to.host_ns)?, advance(from.ticks, to.ticks)?);
        Some(Self { from, length: Reading { host_ns, ticks } })
    }

    /// The host time of `ticks`, if they lie between the readings.
    pub(crate) fn host_ns(&self, ticks: u64) -> Option<u64> {
        let since = ticks.checked_sub(self.from.ticks).filter(|&it| it <= self.length.ticks)?;
        let ns =
            u128::from(since) * u128::from(self.length.host_ns) / u128::from(self.length.ticks);
        Some(self.from.host_ns + ns as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(host_ns: u64, ticks: u64) -> Reading {
        Reading { host_ns, ticks }
    }

    #[test]
    fn seconds_that_are_no_time_are_absent() {
        let times = buffer_times([0.0, 86_400.000_001_5, 86_400.002]);
        assert_eq!(times.words(), [0, 0, 86_400_000_001_500, 86_400_002_000_000]);
        assert_eq!((times.queued, times.submitted), (None, None));
        assert_eq!(buffer_times([-1.0, f64::NAN, f64::INFINITY]), DeviceTimes::default());
    }

    #[test]
    fn ticks_of_any_length_and_epoch_become_nanoseconds() {
        let (host, epoch) = (1 << 60, u64::MAX - 24_000_000);
        let fit = Fit::new(reading(host, epoch), reading(host + 1_000_000_000, u64::MAX)).unwrap();
        assert_eq!(fit.host_ns(epoch + 3), Some(host + 125));
        assert_eq!(fit.host_ns(u64::MAX), Some(host + 1_000_000_000));
    }

    #[test]
    fn nothing_is_fitted_to_a_stopped_clock_or_beyond_the_readings() {
        for to in [reading(900, 50), reading(100, 70), reading(900, 40), reading(0, 0)] {
            assert!(Fit::new(reading(100, 50), to).is_none(), "{to:?}");
        }
        let fit = Fit::new(reading(100, 50), reading(900, 70)).unwrap();
        assert_eq!([49, 50, 71].map(|ticks| fit.host_ns(ticks)), [None, Some(100), None]);
    }

    #[test]
    fn a_reading_is_taken_only_when_the_last_will_not_do() {
        let (mut readings, never) = (Readings::default(), || panic!("a needless reading"));
        let [first, second, third] = [10, 500, 500 + FRESH_NS].map(|ns| reading(ns, ns));
        assert_eq!(readings.before(10, || first), first);
        assert_eq!(readings.before(20, never), first);
        assert_eq!(readings.after(300, || second), second);
        assert_eq!(readings.after(400, never), second);
        assert_eq!(readings.before(third.host_ns, || third), third);
    }
}

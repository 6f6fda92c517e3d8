//! Converts CUPTI's times, which count from the Unix epoch, to a recording's clock.

use crate::Clock;
use std::time::SystemTime;

/// Time services slew both clocks alike, and step the system clock only when it is off by more than
/// this.
const STEP_NS: u64 = 10_000_000;

/// What to add to a time since the epoch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shift {
    pub(super) ns: u64,
    error_ns: u64,
}

impl Shift {
    /// Uses the tightest of a few readings, since the thread can be preempted between reading the
    /// two clocks.
    pub(super) fn to(clock: &Clock) -> Self {
        let read = |_| {
            let (before, unix) = (clock(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
            let after = clock();
            (after - before, before.midpoint(after).wrapping_sub(unix.as_nanos() as u64))
        };
        let (error_ns, ns) = (0..5).map(read).min().unwrap_or_default();
        Self { ns, error_ns }
    }

    /// Whether the system's clock has not been set since this shift was measured.
    pub(super) fn holds(self, clock: &Clock) -> bool {
        let now = Self::to(clock);
        let moved_ns = (now.ns.wrapping_sub(self.ns) as i64).unsigned_abs();
        moved_ns <= STEP_NS + self.error_ns + now.error_ns
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;
    use std::time::Instant;

    #[test]
    fn a_step_either_way_is_noticed() {
        let began = Instant::now();
        let at =
            |ms: u64| Arc::new(move || ms * 1_000_000 + began.elapsed().as_nanos() as u64) as _;
        let shift = Shift::to(&at(500));
        assert_eq!([372, 500, 628].map(|ms| shift.holds(&at(ms))), [false, true, false]);
    }
}

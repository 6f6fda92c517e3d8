//! The time that at least one of many intervals covers, in memory that does not grow with them.

use super::{IntervalStream, WallNs};

#[derive(Clone, Debug, Default)]
pub(crate) struct Busy {
    uncounted: IntervalStream,
    /// Of an interval that arrives late, only the part after this time is counted.
    counted_until: WallNs,
    total_ns: u64,
}

impl Busy {
    #[inline]
    pub(crate) fn add(&mut self, start: WallNs, end: WallNs) {
        self.uncounted.add(start, end);
    }

    /// Promises that no interval still to come starts before the watermark.
    #[inline]
    pub(crate) fn advance(&mut self, watermark: WallNs) {
        if self.uncounted.has_doubled() {
            self.count_until(watermark);
        }
    }

    /// For a stream without watermarks: counts all but about the `latest` intervals.
    #[inline]
    pub(crate) fn keep_latest(&mut self, latest: usize) {
        if self.uncounted.len() > 2 * latest {
            let time = self.uncounted.start_of_latest(latest);
            self.count_until(time);
        }
    }

    fn count_until(&mut self, time: WallNs) {
        let covered = self.uncounted.take_until(time);
        self.total_ns += covered.total_within(self.counted_until, WallNs::MAX);
        self.counted_until = self.counted_until.max(covered.end().unwrap_or_default());
    }

    /// The length of the union of the intervals so far.
    pub(crate) fn total_ns(&mut self) -> u64 {
        self.total_ns + self.uncounted.covered().total_within(self.counted_until, WallNs::MAX)
    }
}

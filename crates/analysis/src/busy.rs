//! The length of a union of intervals that arrive roughly in order, in memory that does not grow.

/// Adds up the time that at least one interval covers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Busy {
    waiting: Vec<(u64, u64)>,
    left_waiting: usize,
    covered_until: u64,
    total: u64,
}

impl Busy {
    /// Adds an interval.
    #[inline]
    pub(crate) fn add(&mut self, start: u64, end: u64) {
        self.waiting.push((start, end));
    }

    /// Promises that no interval still to come starts before `time`.
    pub(crate) fn advance(&mut self, time: u64) {
        // Waiting for the list to double keeps a long backlog from being sorted again and again.
        if self.waiting.len() > 2 * self.left_waiting {
            self.count_until(time);
        }
    }

    /// For intervals of which nothing can be promised: keeps about the `latest` to start. Of one that
    /// then comes and is older, only what lies after the rest is counted.
    #[inline]
    pub(crate) fn keep_open(&mut self, latest: usize) {
        if self.waiting.len() > 2 * latest {
            self.sort();
            self.count_until(self.waiting[self.waiting.len() - latest].0);
        }
    }

    /// The length of the union of the intervals that have come.
    pub(crate) fn so_far(&mut self) -> u64 {
        self.sort();
        self.clone().total()
    }

    fn sort(&mut self) {
        if !self.waiting.is_sorted_by_key(|&(start, _)| start) {
            self.waiting.sort_by_key(|&(start, _)| start);
        }
    }

    fn count_until(&mut self, time: u64) {
        self.sort();
        let ready = self.waiting.partition_point(|&(start, _)| start <= time);
        for (start, end) in self.waiting.drain(..ready) {
            self.total += end.saturating_sub(start.max(self.covered_until));
            self.covered_until = self.covered_until.max(end);
        }
        self.left_waiting = self.waiting.len();
    }

    /// The length of the union.
    pub(crate) fn total(mut self) -> u64 {
        self.count_until(u64::MAX);
        self.total
    }
}

//! Sets of time, and their sums, overlaps and differences.

use super::WallNs;
use std::ops::Sub;

/// Intervals that are in order, apart from one another, and not empty.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(crate) struct IntervalSet<T = WallNs>(Vec<(T, T)>);

impl<T: Copy + Ord + Sub<Output = u64>> IntervalSet<T> {
    /// The time that any of `intervals` covers.
    pub(crate) fn new(mut intervals: Vec<(T, T)>) -> Self {
        intervals.retain(|(start, end)| start < end);
        intervals.sort_by_key(|&(start, _)| start);
        intervals.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        Self(intervals)
    }

    pub(crate) fn into_intervals(self) -> Vec<(T, T)> {
        self.0
    }

    pub(crate) fn end(&self) -> Option<T> {
        self.0.last().map(|&(_, end)| end)
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.iter().map(|&(start, end)| end - start).sum()
    }

    /// How much of the time from `start` to `end` the set covers.
    pub(crate) fn total_within(&self, start: T, end: T) -> u64 {
        let later = &self.0[self.0.partition_point(|&(_, to)| to <= start)..];
        let overlapping = later.iter().take_while(|&&(from, _)| from < end && start < end);
        overlapping.map(|&(from, to)| to.min(end) - from.max(start)).sum()
    }

    /// How much time is in both sets.
    pub(crate) fn total_shared(&self, other: &Self) -> u64 {
        self.0.iter().map(|&(start, end)| other.total_within(start, end)).sum()
    }

    /// The part that is in `other`, and the rest.
    pub(crate) fn split(&self, other: &Self) -> (Self, Self) {
        let (mut inside, mut outside, mut theirs) = (Vec::new(), Vec::new(), other.0.as_slice());
        for &(mut start, end) in &self.0 {
            while let Some(&(from, to)) = theirs.first().filter(|&&(from, _)| from < end) {
                if to > start {
                    outside.extend((start < from).then_some((start, from)));
                    inside.push((start.max(from), end.min(to)));
                    start = to;
                }
                if to > end {
                    break;
                }
                theirs = &theirs[1..];
            }
            outside.extend((start < end).then_some((start, end)));
        }
        (Self(inside), Self(outside))
    }
}

/// Builds an [`IntervalSet`] a stretch at a time, from intervals that arrive nearly in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct IntervalStream<T = WallNs> {
    /// A valid set, unless `is_unsorted`.
    set: IntervalSet<T>,
    is_unsorted: bool,
    /// No interval so far ends after this time.
    latest_end: T,
    /// How many intervals the last take left.
    backlog: usize,
}

impl<T: Copy + Ord + Sub<Output = u64>> IntervalStream<T> {
    #[inline(always)]
    pub(crate) fn add(&mut self, start: T, end: T) {
        if self.latest_end < start && start < end {
            self.latest_end = end;
            return self.set.0.push((start, end));
        }
        self.latest_end = self.latest_end.max(end);
        match self.set.0.last_mut() {
            _ if start >= end => {}
            Some(last) if start <= last.1 && start >= last.0 => last.1 = last.1.max(end),
            last => {
                self.is_unsorted |= last.is_some_and(|last| start < last.0);
                self.set.0.push((start, end));
            }
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.set.0.len()
    }

    /// Whether a take is worth its cost. Waiting for this keeps a long backlog from being sorted often.
    pub(crate) fn has_doubled(&self) -> bool {
        self.len() > 2 * self.backlog
    }

    /// The time that has not been taken yet.
    pub(crate) fn covered(&mut self) -> &IntervalSet<T> {
        if std::mem::take(&mut self.is_unsorted) {
            self.set = IntervalSet::new(std::mem::take(&mut self.set.0));
        }
        &self.set
    }

    /// When the first of the `latest` intervals starts. The stream must not be empty.
    pub(crate) fn start_of_latest(&mut self, latest: usize) -> T {
        let intervals = &self.covered().0;
        intervals[intervals.len().saturating_sub(latest)].0
    }

    /// Takes the covered time before `time`.
    pub(crate) fn take_until(&mut self, time: T) -> IntervalSet<T> {
        let ended = self.covered().0.partition_point(|&(_, end)| end <= time);
        let mut later = Vec::with_capacity(2 * (self.len() - ended).max(ended));
        later.extend_from_slice(&self.set.0[ended..]);
        let mut earlier = std::mem::replace(&mut self.set.0, later);
        earlier.truncate(ended);
        if let Some((start, _)) = self.set.0.first_mut().filter(|(start, _)| *start < time) {
            earlier.push((std::mem::replace(start, time), time));
        }
        self.backlog = self.len();
        IntervalSet(earlier)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn bits(intervals: &[(u64, u64)]) -> u64 {
        intervals.iter().flat_map(|&(start, end)| start..end).fold(0, |bits, at| bits | 1 << at)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(2000)
        })]

        #[test]
        fn intervals_behave_as_sets_of_moments(
            [a, b] in prop::array::uniform2(prop::collection::vec((0..56_u64, 0..9_u64), 0..8)),
            time in 0..64_u64,
        ) {
            let [a, b] = [a, b].map(|it| it.iter().map(|&(at, length)| (at, at + length)).collect::<Vec<_>>());
            let (inside, outside) = IntervalSet::new(a.clone()).split(&IntervalSet::new(b.clone()));
            let mut stream = IntervalStream::default();
            a.iter().for_each(|&(start, end)| stream.add(start, end));
            prop_assert_eq!(IntervalSet::new(a.clone()).total_shared(&IntervalSet::new(b.clone())), inside.total());
            let within = IntervalSet::new(a.clone()).total_within(time / 2, time);
            prop_assert_eq!(within, u64::from((bits(&a) & bits(&[(time / 2, time)])).count_ones()));
            let (earlier, later) = (stream.take_until(time), stream.take_until(u64::MAX));
            let (a, b, before) = (bits(&a), bits(&b), (1 << time) - 1);
            for (found, expected) in [(inside, a & b), (outside, a & !b), (earlier, a & before), (later, a & !before)] {
                prop_assert_eq!((bits(&found.0), found.total()), (expected, expected.count_ones().into()));
                prop_assert_eq!(IntervalSet::new(found.0.clone()), found);
            }
        }
    }
}

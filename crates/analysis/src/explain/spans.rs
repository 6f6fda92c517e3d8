//! Sets of time, and their sums, overlaps and differences.

/// Intervals that are in order, apart from one another, and not empty.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(crate) struct Spans(Vec<(u64, u64)>);

impl Spans {
    /// The time that any of `intervals` covers.
    pub(crate) fn new(mut intervals: Vec<(u64, u64)>) -> Self {
        intervals.retain(|(start, end)| start < end);
        if !intervals.is_sorted_by_key(|&(start, _)| start) {
            intervals.sort_by_key(|&(start, _)| start);
        }
        intervals.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        Self(intervals)
    }

    pub(crate) fn into_intervals(self) -> Vec<(u64, u64)> {
        self.0
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.iter().map(|(start, end)| end - start).sum()
    }

    /// How much of the time from `start` to `end` they cover.
    pub(crate) fn total_within(&self, start: u64, end: u64) -> u64 {
        let later = &self.0[self.0.partition_point(|it| it.1 <= start)..];
        let overlapping = later.iter().take_while(|it| it.0 < end);
        overlapping.map(|it| it.1.min(end).saturating_sub(it.0.max(start))).sum()
    }

    /// The part that is in `other`, and the rest.
    pub(crate) fn split(&self, other: &Self) -> (Self, Self) {
        let (mut inside, mut outside, mut theirs) = (Vec::new(), Vec::new(), other.0.as_slice());
        for &(mut start, end) in &self.0 {
            while let Some(&(from, to)) = theirs.first().filter(|it| it.0 < end) {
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

    /// Takes the part before `time`.
    fn take_until(&mut self, time: u64) -> Self {
        let mut later = self.0.split_off(self.0.partition_point(|&(_, end)| end <= time));
        if let Some(across) = later.first_mut().filter(|it| it.0 < time) {
            self.0.push((std::mem::replace(&mut across.0, time), time));
        }
        Self(std::mem::replace(&mut self.0, later))
    }
}

/// Intervals that arrive roughly in order.
#[derive(Debug, Default)]
pub(crate) struct Stream(Vec<(u64, u64)>);

impl Stream {
    #[inline]
    pub(crate) fn add(&mut self, start: u64, end: u64) {
        self.0.push((start, end));
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Takes the time that they cover before `time`.
    pub(crate) fn take_until(&mut self, time: u64) -> Spans {
        let mut all = Spans::new(std::mem::take(&mut self.0));
        let earlier = all.take_until(time);
        self.0 = all.0;
        earlier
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
        fn spans_behave_as_sets_of_moments(
            [a, b] in prop::array::uniform2(prop::collection::vec((0..56_u64, 0..9_u64), 0..8)),
            time in 0..64_u64,
        ) {
            let [a, b] = [a, b].map(|it| it.iter().map(|&(at, length)| (at, at + length)).collect::<Vec<_>>());
            let (inside, outside) = Spans::new(a.clone()).split(&Spans::new(b.clone()));
            let mut stream = Stream(a.clone());
            let within = Spans::new(a.clone()).total_within(time / 2, time);
            prop_assert_eq!(within, u64::from((bits(&a) & bits(&[(time / 2, time)])).count_ones()));
            let (earlier, later) = (stream.take_until(time), stream.take_until(u64::MAX));
            let (a, b, before) = (bits(&a), bits(&b), (1 << time) - 1);
            for (found, expected) in [(inside, a & b), (outside, a & !b), (earlier, a & before), (later, a & !before)] {
                prop_assert_eq!((bits(&found.0), found.total()), (expected, expected.count_ones().into()));
                prop_assert_eq!(Spans::new(found.0.clone()), found);
            }
        }
    }
}

//! Assigns slices to tracks, because Perfetto drops or stretches slices that partly overlap on one track.

use super::packets::Span;
use std::collections::BTreeSet;

/// Perfetto limits how deep slices nest.
const MAX_DEPTH: usize = 128;

fn end_of(span: Span) -> i64 {
    span.end_ns.unwrap_or(i64::MAX)
}

/// A thread's track, on which a slice may lie wholly within another.
#[derive(Debug, Default)]
pub(super) struct SliceStack {
    /// The ends of the latest slice and of those around it, the outermost first.
    ends: Vec<i64>,
    latest_start_ns: Option<i64>,
}

impl SliceStack {
    /// Adds the slice if it nests in the open slices or follows them, and tells whether it was added.
    #[inline]
    pub(super) fn try_push(&mut self, span: Span) -> bool {
        let depth = self.ends.iter().take_while(|&&end| end > span.start_ns).count();
        let fits = self.latest_start_ns <= Some(span.start_ns)
            && depth < MAX_DEPTH
            && self.ends[..depth].last().is_none_or(|&around| end_of(span) <= around);
        if fits {
            self.ends.truncate(depth);
            self.ends.push(end_of(span));
            self.latest_start_ns = Some(span.start_ns);
        }
        fits
    }
}

/// Tracks of one name, which Perfetto shows as one. On each, a slice begins after the last has ended.
///
/// Only each lane's last end is kept, so memory grows with the work in flight and not with the run.
#[derive(Debug, Default)]
pub(super) struct Lanes {
    /// When each lane becomes free, with the lane's track. The latest lane is kept apart, as a fast path.
    latest: Option<(i64, u64)>,
    others: BTreeSet<(i64, u64)>,
}

impl Lanes {
    /// The track for a slice. If no lane is free, `add` makes a new track.
    #[inline]
    pub(super) fn place(&mut self, span: Span, add: impl FnOnce() -> u64) -> u64 {
        let track = match self.latest {
            Some((free_ns, track)) if free_ns <= span.start_ns && self.others.is_empty() => track,
            latest => {
                self.others.extend(latest);
                // The closest fit leaves the longer gaps to commands that overtook this one.
                let free = self.others.range(..=(span.start_ns, u64::MAX)).next_back().copied();
                free.and_then(|lane| self.others.take(&lane)).map_or_else(add, |lane| lane.1)
            }
        };
        self.latest = Some((end_of(span), track));
        track
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn span((start_ns, end_ns): (i64, i64)) -> Span {
        Span { start_ns, end_ns: Some(end_ns) }
    }

    fn tracks(spans: impl IntoIterator<Item = (i64, i64)>) -> Vec<u64> {
        let (mut lanes, mut made) = (Lanes::default(), 1..);
        spans.into_iter().map(|it| lanes.place(span(it), || made.next().unwrap())).collect()
    }

    #[test]
    fn a_lane_is_added_only_for_an_overlap_or_an_overtaking() {
        assert_eq!(tracks([(0, 5), (5, 5), (5, 9)]), [1, 1, 1]);
        assert_eq!(tracks([(0, 9), (2, 4), (3, 12), (4, 6), (9, 10)]), [1, 2, 3, 2, 1]);
        assert_eq!(tracks([(90, 99), (1, 2), (3, 4), (100, 101)]), [1, 2, 2, 1]);
    }

    #[test]
    fn lanes_do_not_grow_with_the_run() {
        let staggered = (0..100_000).map(|step| (10 * step, 10 * step + 35));
        assert_eq!(tracks(staggered).into_iter().max(), Some(4));
    }

    #[test]
    fn a_stack_takes_what_lies_within_or_after() {
        let mut stack = SliceStack::default();
        let spans = [(0, 10), (0, 4), (3, 5), (4, 10), (9, 11), (10, 20), (8, 9)];
        assert_eq!(
            spans.map(|it| stack.try_push(span(it))),
            [1, 1, 0, 1, 0, 1, 0].map(|it| it == 1)
        );
        let open = |start_ns| Span { start_ns, end_ns: None };
        assert!(!stack.try_push(open(15)));
        assert_eq!((20..1000).filter(|&start| stack.try_push(open(start))).count(), MAX_DEPTH);
    }
}

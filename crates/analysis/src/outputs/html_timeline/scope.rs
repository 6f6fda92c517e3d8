//! The time that an HTML timeline covers, on a timeline's clock.

use crate::base::WallNs;
use crate::window::Window;
use std::cmp::Reverse;

/// A range can occur millions of times, and most gaps between its occurrences are then too fine to see.
const MOST_GAPS: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub(super) struct Scope<'a> {
    window: Option<&'a Window>,
    pub(super) span_ns: (i64, i64),
}

impl<'a> Scope<'a> {
    pub(super) fn new(window: Option<&'a Window>, end_ns: i64) -> Self {
        let edges = window.map(|it| (it.description.from_ns as i64, it.description.to_ns as i64));
        Self { window, span_ns: edges.unwrap_or((0, end_ns)) }
    }

    /// The length of each of `cells` equal parts of the span.
    pub(super) fn cell_ns(&self, cells: usize) -> i64 {
        self.span_ns.1.saturating_sub(self.span_ns.0) / cells as i64 + 1
    }

    /// Whether the report counts a call that began then.
    #[inline]
    pub(super) fn has_call(&self, ns: i64) -> bool {
        self.window.is_none_or(|it| it.calls.contains(it.on_wall_clock(ns)))
    }

    #[inline]
    pub(super) fn is_past(&self, ns: i64) -> bool {
        self.window.is_some_and(|it| it.on_wall_clock(ns) >= it.calls.end().max(it.time.end()))
    }

    #[inline]
    pub(super) fn overlaps(&self, (start_ns, end_ns): (i64, i64)) -> bool {
        self.next_moment(start_ns).is_some_and(|ns| ns < end_ns)
    }

    /// The first moment from `ns` on that is covered.
    #[inline]
    pub(super) fn next_moment(&self, ns: i64) -> Option<i64> {
        self.window.map_or(Some(ns), |window| parts_from(window, ns).next().map(|part| part.0))
    }

    pub(super) fn gaps_ns(&self) -> Vec<(i64, i64)> {
        let Some(window) = self.window else { return Vec::new() };
        let neighbours = parts_from(window, 0).zip(parts_from(window, 0).skip(1));
        let mut unread = neighbours.map(|(before, after)| (before.1, after.0)).peekable();
        let mut gaps = Vec::new();
        while unread.peek().is_some() {
            gaps.extend(unread.by_ref().take(8 * MOST_GAPS));
            gaps.sort_unstable_by_key(|&(from, to)| (Reverse(to.abs_diff(from)), from));
            gaps.truncate(MOST_GAPS);
        }
        gaps.sort_unstable();
        gaps
    }
}

fn parts_from(window: &Window, ns: i64) -> impl Iterator<Item = (i64, i64)> {
    let since_start = |time: WallNs| time.wrapping_sub(window.on_wall_clock(0)) as i64;
    let parts = window.time.clip(window.on_wall_clock(ns), WallNs::MAX);
    parts.map(move |(from, to)| (since_start(from), since_start(to)))
}

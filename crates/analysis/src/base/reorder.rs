//! Sorts items that arrive nearly in time order, in memory that does not grow with their number.
//!
//! A *watermark* is a time before which no more items will arrive.
//! Items are kept in sorted runs, which are merged as the watermark passes them.

use super::{WallNs, slot};
use kernelscope_trace::prefetch_for_writing;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::{replace, take};
use std::ops::Range;

pub(crate) trait Ordered {
    /// Orders the items of one time. Items of equal rank keep their arrival order.
    type Rank: Copy + std::fmt::Debug + Default + Ord;

    fn time(&self) -> WallNs;

    fn rank(&self) -> Self::Rank {
        Self::Rank::default()
    }
}

type Key<T> = (WallNs, <T as Ordered>::Rank);

#[inline]
fn key<T: Ordered>(item: &T) -> Key<T> {
    (item.time(), item.rank())
}

#[derive(Clone, Debug)]
pub(crate) struct Reorder<T: Ordered> {
    /// What has been pushed since the last release.
    newest: Vec<T>,
    /// Each run's unreleased items begin at its position. A run that is spent keeps its memory, to be used again.
    runs: Vec<(Vec<T>, usize)>,
    spent: Vec<usize>,
    /// For each run but the current one: its next item's key, how many runs were made before it, and its place in `runs`.
    next: BinaryHeap<Reverse<(Key<T>, u64, usize)>>,
    runs_made: u64,
    /// The last two of those for the run that is being released, and the positions of its ready items.
    current: Option<(u64, usize)>,
    ready: Range<usize>,
}

impl<T: Ordered> Default for Reorder<T> {
    fn default() -> Self {
        let (newest, runs, spent, next) = Default::default();
        Self { newest, runs, spent, next, runs_made: 0, current: None, ready: 0..0 }
    }
}

impl<T: Ordered> Reorder<T> {
    #[inline]
    pub(crate) fn push(&mut self, item: T) {
        self.newest.push(item);
    }

    #[inline]
    pub(crate) fn sort(items: &mut [T]) {
        if !items.is_sorted_by(|a, b| a.time() < b.time() || key(a) <= key(b)) {
            items.sort_by_key(key);
        }
    }

    /// Adds `items`, which [`sort`](Self::sort) has sorted, without copying them. In their place it leaves released items, to be
    /// overwritten.
    pub(crate) fn exchange(&mut self, items: &mut Vec<T>) {
        let Some(first) = items.first().map(key) else { return };
        items.shrink_to_fit();
        let place = self.spent.pop().unwrap_or(self.runs.len());
        let run = slot(&mut self.runs, place as u32);
        (*items, run.1) = (replace(&mut run.0, take(items)), 0);
        self.runs_made += 1;
        self.next.push(Reverse((first, self.runs_made, place)));
    }

    /// The earliest item, if it is before the watermark.
    #[inline]
    pub(crate) fn peek(&mut self, watermark: WallNs) -> Option<&T> {
        if self.ready.is_empty() {
            self.find_ready(watermark);
        }
        self.runs[self.current?.1].0[self.ready.clone()].first()
    }

    /// Takes the item that [`peek`](Self::peek) has found.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<&T> {
        self.runs[self.current?.1].0.get(self.ready.next()?)
    }

    /// Gives `visit` every item that is before the watermark, in order and a slice at a time.
    pub(crate) fn release(&mut self, watermark: WallNs, mut visit: impl FnMut(&mut [T])) {
        while let (true, Some((_, place))) = (self.peek(watermark).is_some(), self.current) {
            visit(&mut self.runs[place].0[self.ready.clone()]);
            self.ready.start = self.ready.end;
        }
    }

    /// Finds the run that has the earliest item, and how many of the run's items come before all others.
    fn find_ready(&mut self, watermark: WallNs) {
        let released = take(&mut self.ready).end;
        if let Some((number, place)) = self.current.take() {
            let (items, start) = &mut self.runs[place];
            *start = released;
            match items.get(released) {
                Some(item) => self.next.push(Reverse((key(item), number, place))),
                None => self.spent.push(place),
            }
        }
        if !self.newest.is_empty() {
            let mut newest = take(&mut self.newest);
            Self::sort(&mut newest);
            self.exchange(&mut newest);
            newest.clear();
            self.newest = newest;
        }

        let is_ready = |time| time < watermark || watermark == WallNs::MAX;
        let Some(&Reverse((_, number, place))) = self.next.peek().filter(|run| is_ready(run.0.0.0))
        else {
            return;
        };
        self.next.pop();
        let (&(ref items, start), rival) = (&self.runs[place], self.next.peek().map(|it| it.0));
        // With many runs, each has left the processor's cache by its turn.
        if let Some((_, _, place)) = rival {
            let (items, start) = &self.runs[place];
            items[*start..].iter().take(2).for_each(|item| prefetch_for_writing(item));
        }
        let is_next = |item: &T| {
            is_ready(item.time()) && rival.is_none_or(|it| (key(item), number) < (it.0, it.1))
        };
        // Where runs take turns, only one item is ready, and a search would read many.
        let later = &items[start + 1..];
        let more =
            if later.first().is_some_and(is_next) { later.partition_point(is_next) } else { 0 };
        (self.current, self.ready) = (Some((number, place)), start..start + 1 + more);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    impl Ordered for (u64, usize) {
        type Rank = ();

        fn time(&self) -> WallNs {
            WallNs(self.0)
        }
    }

    proptest! {
           #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

           #[test]
           fn items_leave_as_a_stable_sort_would_order_them(delays in prop::collection::vec(0..12_u64, 0..90)) {
               let mut items = Vec::from_iter(delays.iter().enumerate().map(|(at, delay)| (at as u64 / 3 + delay, at)));
               let (mut reorder, mut found) = (Reorder::default(), Vec::<(u64, usize)>::new());
               for (block, passed) in items.chunks(6).zip(1..) {
                   match passed % 2 {
                       0 => {
    let mut block = block.to_vec(); Reorder::sort(&mut block); reorder.exchange(&mut block); }
                       _ => block.iter().for_each(|&item| reorder.push(item)),
                   }
                   if reorder.peek(WallNs(2 * passed)).is_some() {
                       found.extend(reorder.pop());
                   }
                   reorder.release(WallNs(2 * passed), |ready| found.extend_from_slice(ready));
               }
               reorder.release(WallNs::MAX, |ready| found.extend_from_slice(ready));
               items.sort_unstable();
               prop_assert_eq!(found, items);
           }
       }
}

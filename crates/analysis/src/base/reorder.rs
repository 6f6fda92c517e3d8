//! Sorts items that arrive nearly in time order, in memory that does not grow with their number.
//!
//! A *watermark* is a time before which no more items will arrive.
//! Items are kept in sorted runs, which are merged as the watermark passes them.

use super::WallNs;
use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::ops::Range;

pub(crate) trait Ordered {
    fn time(&self) -> WallNs;

    /// Orders the items of one time. Items of equal rank keep their arrival order.
    fn rank(&self) -> u128 {
        0
    }
}

type Key = (WallNs, u128);

#[inline]
fn key(item: &impl Ordered) -> Key {
    (item.time(), item.rank())
}

#[derive(Clone, Debug)]
pub(crate) struct Reorder<T> {
    /// What has been pushed since the last release.
    newest: Vec<T>,
    /// Each run's items and the position of its next item, by that item's key and the run's number.
    runs: BTreeMap<(Key, u64), (Vec<T>, usize)>,
    runs_made: u64,
    /// The number and the items of the run that is being released, and the positions of its ready items.
    current: (u64, Vec<T>),
    ready: Range<usize>,
    /// Runs that have been released, whose memory is used again.
    spent: Vec<Vec<T>>,
}

impl<T> Default for Reorder<T> {
    fn default() -> Self {
        let (newest, runs, current, spent) = Default::default();
        Self { newest, runs, runs_made: 0, current, ready: 0..0, spent }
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
        self.runs_made += 1;
        let run = replace(items, self.spent.pop().unwrap_or_default());
        self.runs.insert((first, self.runs_made), (run, 0));
    }

    /// The earliest item, if it is before the watermark.
    #[inline]
    pub(crate) fn peek(&mut self, watermark: WallNs) -> Option<&T> {
        if self.ready.is_empty() {
            self.find_ready(watermark);
        }
        self.current.1[self.ready.clone()].first()
    }

    /// Takes the item that [`peek`](Self::peek) has found.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<&T> {
        self.current.1.get(self.ready.next()?)
    }

    /// Gives `visit` every item that is before the watermark, in order and a slice at a time.
    pub(crate) fn release(&mut self, watermark: WallNs, mut visit: impl FnMut(&mut [T])) {
        while self.peek(watermark).is_some() {
            visit(&mut self.current.1[self.ready.clone()]);
            self.ready.start = self.ready.end;
        }
    }

    /// Finds the run that has the earliest item, and how many of the run's items come before all others.
    fn find_ready(&mut self, watermark: WallNs) {
        let ((number, items), released) = (take(&mut self.current), take(&mut self.ready).end);
        match items.get(released).map(key) {
            Some(next) => drop(self.runs.insert((next, number), (items, released))),
            None => self.spent.extend((released != 0).then_some(items)),
        }
        let mut newest = take(&mut self.newest);
        Self::sort(&mut newest);
        self.exchange(&mut newest);
        newest.clear();
        self.newest = newest;

        let is_ready = |time| time < watermark || watermark == WallNs::MAX;
        let Some(run) = self.runs.first_entry().filter(|run| is_ready(run.key().0.0)) else {
            return;
        };
        let (((_, number), (items, start)), next_run) =
            (run.remove_entry(), self.runs.keys().next());
        let is_next =
            |item: &T| is_ready(item.time()) && next_run.is_none_or(|&it| (key(item), number) < it);
        self.ready = start..start + items[start..].partition_point(is_next);
        self.current = (number, items);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    impl Ordered for (u64, usize) {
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

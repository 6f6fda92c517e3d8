//! Sorts items that arrive nearly in time order, in memory that does not grow with their number.
//!
//! A *watermark* is a time before which no more items will arrive.
//! Items are kept in sorted runs, which are merged as the watermark passes them.

use super::WallNs;
use std::collections::BTreeMap;

pub(crate) trait Ordered {
    fn time(&self) -> WallNs;

    /// Whether the item comes after all others of the same time. Other ties keep their arrival order.
    fn is_last_of_its_time(&self) -> bool {
        false
    }
}

type Key = (WallNs, bool);

#[inline]
fn key(item: &impl Ordered) -> Key {
    (item.time(), item.is_last_of_its_time())
}

#[inline]
fn is_ready(time: WallNs, watermark: WallNs) -> bool {
    time < watermark || watermark == WallNs::MAX
}

fn sort<T: Ordered>(items: &mut [T]) {
    if !items.is_sorted_by(|a, b| a.time() < b.time() || key(a) <= key(b)) {
        items.sort_by_key(key);
    }
}

#[derive(Debug)]
pub(crate) struct Reorder<T> {
    /// What has been pushed since the last release.
    newest: Vec<T>,
    /// Each run's items and the position of its next item, by that item's key and the run's number.
    runs: BTreeMap<(Key, u64), (Vec<T>, usize)>,
    runs_made: u64,
}

impl<T> Default for Reorder<T> {
    fn default() -> Self {
        Self { newest: Vec::new(), runs: BTreeMap::new(), runs_made: 0 }
    }
}

impl<T: Ordered> Reorder<T> {
    #[inline]
    pub(crate) fn push(&mut self, item: T) {
        self.newest.push(item);
    }

    /// Gives `visit` every item that is before the watermark, in order and a slice at a time.
    pub(crate) fn release(&mut self, watermark: WallNs, mut visit: impl FnMut(&mut [T])) {
        sort(&mut self.newest);
        if let Some(first) = self.newest.first().map(key) {
            self.runs_made += 1;
            self.runs.insert((first, self.runs_made), (std::mem::take(&mut self.newest), 0));
        }
        while let Some(run) =
            self.runs.first_entry().filter(|run| is_ready(run.key().0.0, watermark))
        {
            let ((_, number), (mut items, start)) = run.remove_entry();
            let next_run = self.runs.keys().next();
            let is_next = |item: &&T| {
                is_ready(item.time(), watermark)
                    && next_run.is_none_or(|&it| (key(*item), number) < it)
            };
            let end = start + items[start..].iter().take_while(is_next).count();
            visit(&mut items[start..end]);
            if let Some(next) = items.get(end).map(key) {
                self.runs.insert((next, number), (items, end));
            }
        }
    }

    /// Adds `items` and releases. Items that are in order and ready, as most are, are not copied.
    pub(crate) fn pass_through(
        &mut self,
        items: &mut [T],
        watermark: WallNs,
        mut visit: impl FnMut(&mut [T]),
    ) where
        T: Copy,
    {
        sort(items);
        let held_from = self.runs.keys().next().map_or(watermark, |run| run.0.0.min(watermark));
        let ready = if self.newest.is_empty() {
            items.partition_point(|it| it.time() < held_from)
        } else {
            0
        };
        visit(&mut items[..ready]);
        self.newest.extend_from_slice(&items[ready..]);
        self.release(watermark, visit);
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
            let (mut reorder, mut found) = (Reorder::default(), Vec::new());
            for (block, passed) in items.clone().chunks_mut(6).zip(1..) {
                reorder.pass_through(block, WallNs(2 * passed), |ready| found.extend_from_slice(ready));
            }
            reorder.release(WallNs::MAX, |ready| found.extend_from_slice(ready));
            items.sort_unstable();
            prop_assert_eq!(found, items);
        }
    }
}

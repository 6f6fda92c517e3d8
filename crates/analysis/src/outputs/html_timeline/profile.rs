//! Each row's durations: how they are distributed, and how they change over the run.

use crate::report::Operation;
use std::cmp::Reverse;

/// Up to which rank rows get how many bins and slices. Rows past the last get no profile.
const TIERS: [(usize, u64, u64); 3] = [(128, 48, 160), (1024, 24, 24), (20_000, 12, 6)];
/// The rows whose longest events are kept. No page has room for more rows.
const MOST_LONGEST: usize = 60_000;

/// Successive events of one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slice {
    /// When the first of them started.
    pub start_ns: i64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    weight: f64,
    total_ns: f64,
}

impl Slice {
    /// Their mean, with each counted by its weight.
    pub fn mean_ns(&self) -> f64 {
        self.total_ns / self.weight
    }
}

/// The shape of one row's timed events.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The weights in bins that divide ln(1 + duration) evenly, from the row's minimum to its maximum.
    pub bins: Vec<u64>,
    /// The events in the order of their calls, in slices of equal number.
    pub slices: Vec<Slice>,
    lowest: f64,
    bins_per_unit: f64,
    most_slices: u64,
    seen: u64,
    timed: u64,
}

/// The positions of the rows, those with the most time first.
pub fn ranked(operations: &[Operation]) -> Vec<usize> {
    let mut order: Vec<_> = (0..operations.len()).collect();
    order.sort_by_key(|&at| Reverse(operations[at].total_ns));
    order
}

impl Profile {
    fn new(row: &Operation, bins: u64, slices: u64) -> Option<Self> {
        let (min_ns, max_ns) = row.min_ns.zip(row.max_ns)?;
        let bins = bins.min((max_ns - min_ns).saturating_add(1));
        let [lowest, highest] = [min_ns, max_ns].map(|ns| (ns as f64).ln_1p());
        Some(Self {
            bins: vec![0; bins as usize],
            slices: Vec::new(),
            lowest,
            bins_per_unit: if highest > lowest { bins as f64 / (highest - lowest) } else { 0.0 },
            most_slices: slices.min(row.durations()),
            seen: 0,
            timed: row.durations(),
        })
    }

    #[inline]
    fn add(&mut self, start_ns: i64, ns: u64, weight: u32) {
        let bin = (((ns as f64).ln_1p() - self.lowest) * self.bins_per_unit) as usize;
        let last = self.bins.len() - 1;
        self.bins[bin.min(last)] += u64::from(weight);
        let begun = self.slices.len() as u64;
        if begun < self.most_slices && self.seen * self.most_slices >= begun * self.timed {
            self.slices.push(Slice {
                start_ns,
                min_ns: ns,
                max_ns: ns,
                weight: 0.0,
                total_ns: 0.0,
            });
        }
        self.seen += 1;
        let Some(slice) = self.slices.last_mut() else { return };
        (slice.min_ns, slice.max_ns) = (slice.min_ns.min(ns), slice.max_ns.max(ns));
        slice.weight += f64::from(weight);
        slice.total_ns += f64::from(weight) * ns as f64;
    }
}

#[derive(Debug)]
pub(super) struct Profiles {
    pub(super) list: Vec<Option<Profile>>,
    /// For each row, the duration of its longest event, until that event has been seen.
    awaited_ns: Vec<Option<u64>>,
}

impl Profiles {
    pub(super) fn new(operations: &[Operation]) -> Self {
        let (mut list, mut awaited_ns) =
            (vec![None; operations.len()], vec![None; operations.len()]);
        for (rank, at) in ranked(operations).into_iter().enumerate().take(MOST_LONGEST) {
            let tier = TIERS.iter().find(|it| rank < it.0);
            list[at] =
                tier.and_then(|&(_, bins, slices)| Profile::new(&operations[at], bins, slices));
            awaited_ns[at] = operations[at].max_ns;
        }
        Self { list, awaited_ns }
    }

    /// Gives whether the event is its row's longest.
    #[inline]
    pub(super) fn add(
        &mut self,
        subject: Option<u32>,
        start_ns: i64,
        ns: u64,
        weight: u32,
    ) -> bool {
        let Some(row) = subject.map(|at| at as usize).filter(|&at| at < self.list.len()) else {
            return false;
        };
        if let Some(profile) = &mut self.list[row] {
            profile.add(start_ns, ns, weight);
        }
        self.awaited_ns[row].take_if(|longest_ns| *longest_ns == ns).is_some()
    }
}

//! Finds the part of each kernel's and each migration's time in which page faults were being served.
//!
//! The driver does not say which kernel faulted. So every kernel that the process had running on the
//! device at that moment is given the time.

use super::Fact;
use super::spans::{Spans, Stream};
use crate::report::Operation;
use kernelscope_trace::Kind;
use rustc_hash::FxHashMap;

/// A process, and a device.
type Owner = (u32, Option<u16>);

/// A launch that page faults still to come may overlap.
struct Launch {
    owner: Owner,
    row: u32,
    start_ns: u64,
    end_ns: u64,
}

#[derive(Default)]
struct Serving {
    intervals: Stream,
    /// When the last of the page faults so far was served.
    until_ns: u64,
}

#[derive(Default)]
pub(super) struct Faults {
    launches: Vec<Launch>,
    serving: FxHashMap<Owner, Serving>,
    /// The launches and page faults that were left at the last close, and all there are now.
    left: usize,
    pending: usize,
    /// By row.
    totals_ns: FxHashMap<u32, u64>,
    /// The time in which page faults were served during any kernel. Kernels that overlap share it.
    pub(super) in_kernels_ns: u64,
}

impl Faults {
    /// Takes in any fact. Gives true for a page fault or a migration that serves one: a kernel's time
    /// includes these, so nothing else may count them.
    #[inline]
    pub(super) fn absorb(&mut self, fact: &Fact) -> bool {
        let owner = (fact.process, fact.device);
        match (fact.kind, fact.row, fact.ran_ns) {
            (Kind::Kernel, Some(row), Some((start_ns, end_ns))) => {
                self.launches.push(Launch { owner, row, start_ns, end_ns });
                self.pending += 1;
                false
            }
            (Kind::PageFault, _, ran_ns) => {
                if let Some((start_ns, end_ns)) = ran_ns {
                    let serving = self.serving.entry(owner).or_default();
                    serving.intervals.add(start_ns, end_ns);
                    serving.until_ns = serving.until_ns.max(end_ns);
                    self.pending += 1;
                }
                true
            }
            // A migration with a call was queued by the program, and does not come in the order of its start.
            (Kind::Migrate, row, Some((start_ns, end_ns))) if fact.returned_ns.is_none() => {
                let serves = self.serving.get(&owner).is_some_and(|it| start_ns < it.until_ns);
                if let Some(row) = row.filter(|_| serves) {
                    add(&mut self.totals_ns, row, end_ns.saturating_sub(start_ns));
                }
                serves
            }
            _ => false,
        }
    }

    /// Accounts for the time before `time`, unless too little has come since it last did.
    pub(super) fn close(&mut self, time: u64) {
        if self.pending <= 2 * self.left && time != u64::MAX {
            return;
        }
        for (&owner, serving) in &mut self.serving {
            let (served, mut running) = (serving.intervals.take_until(time), Vec::new());
            for it in self.launches.iter().filter(|it| it.owner == owner) {
                add(&mut self.totals_ns, it.row, served.total_within(it.start_ns, it.end_ns));
                running.push((it.start_ns, it.end_ns));
            }
            let ns = served.split(&Spans::new(running)).0.total();
            self.in_kernels_ns = self.in_kernels_ns.saturating_add(ns);
        }
        self.serving.retain(|_, it| it.until_ns > time);
        self.launches.retain(|it| it.end_ns > time);
        let intervals: usize = self.serving.values().map(|it| it.intervals.len()).sum();
        self.left = self.launches.len() + intervals;
        self.pending = self.left;
    }

    /// `operations` are in the order of their rows.
    pub(super) fn describe(&self, operations: &mut [Operation]) {
        for (&row, &ns) in &self.totals_ns {
            operations[row as usize].page_fault_ns = Some(ns);
        }
    }
}

fn add(totals_ns: &mut FxHashMap<u32, u64>, row: u32, ns: u64) {
    if ns != 0 {
        let total_ns = totals_ns.entry(row).or_default();
        *total_ns = total_ns.saturating_add(ns);
    }
}

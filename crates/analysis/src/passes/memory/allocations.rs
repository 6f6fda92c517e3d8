//! Adds up allocations by segment: how many, the most held at once, and what was never released.

use super::holders::Holders;
use super::leaks::{Buffer, Held, Leaked};
use super::peaks::Peaks;
use super::{Item, sum};
use crate::report::{Allocated, Allocations, SegmentAllocations};
use crate::resolve::MemoryChange;
use crate::rules::is_requested;
use crate::sites::StackTable;
use crate::window::Window;
use kernelscope_trace::{Detail, Flags, Kind, Segment};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Stands for an unknown segment, and sorts last.
const UNKNOWN: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Totals {
    count: u64,
    bytes: Option<u64>,
    leaked: Leaked,
}

impl Totals {
    const NOTHING: Self = Self { count: 0, bytes: Some(0), leaked: Leaked::NOTHING };

    fn and(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            bytes: sum(self.bytes, other.bytes),
            leaked: self.leaked.and(other.leaked),
        }
    }
}

/// Segments are known by their stored numbers.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    segments: BTreeMap<u32, Totals>,
    /// By process, until it ends, and then by segment.
    held: FxHashMap<u32, BTreeMap<u32, Held>>,
    /// The processes that ended inside a call, and so before they could release what they held.
    cut_off: FxHashSet<u32>,
    /// The peak of each segment.
    pub(super) peaks: Peaks,
    pub(super) holders: Holders,
    stacks: Arc<StackTable>,
    cached_bytes: u64,
    /// Whether allocations or releases were only counted: before the window's end, and at all.
    lacks_levels: bool,
    lacks_releases: bool,
    /// Whether a release did not say from which segment, as a library's caller need not.
    has_unplaced_release: bool,
}

impl Ledger {
    pub(super) fn new(window: Option<&Window>, stacks: Arc<StackTable>) -> Self {
        Self { stacks, peaks: Peaks::new(window), ..Self::default() }
    }

    /// Takes in an allocation or a release. `is_reached` says whether it came before the window's end.
    pub(super) fn add(&mut self, item: &Item, segment: Option<Segment>, is_reached: bool) {
        let (event, number) = (&item.stored, segment.map_or(UNKNOWN, |it| it as u32));
        let (bytes, is_allocation) = (event.detail().bytes(), item.event.kind == Kind::Allocate);
        if is_allocation {
            let totals = self.segments.entry(number).or_insert(Totals::NOTHING);
            if item.event.is_in_window {
                *totals = totals.and(Totals { count: event.count(), bytes, ..Totals::NOTHING });
            }
        }
        if event.flags().has(Flags::COUNT_ONLY) {
            self.lacks_levels |= is_reached;
            self.lacks_releases = true;
            return;
        }
        let id = if let Detail::Memory { buffer, .. } = event.detail() { buffer } else { None };
        if is_requested(segment) {
            let held = self.held.entry(item.event.process).or_default().entry(number).or_default();
            let (is_inside, site) = (item.event.is_in_window, item.event.callers.site);
            if is_allocation {
                let framework =
                    item.event.callers.stack.and_then(|it| self.stacks.stack(it).framework);
                let is_cached = framework.is_some_and(|it| it.caches_memory);
                held.allocate(id, Buffer { bytes, is_inside, is_cached, site }, &mut self.holders);
            }
            if is_inside {
                self.holders.offer_peak();
            }
            if !is_allocation {
                held.release(id, bytes, &mut self.holders);
            }
        }
        let Some(bytes) = bytes.filter(|_| is_reached) else { return };
        self.has_unplaced_release |= !is_allocation && segment.is_none();
        self.peaks.add(MemoryChange::new(&item.event, event, Some(number), bytes));
    }

    #[cold]
    pub(super) fn cut_off(&mut self, process: u32) {
        self.cut_off.insert(process);
    }

    /// Counts what a process still holds at its end as leaked.
    pub(super) fn end(&mut self, end @ MemoryChange { process, .. }: MemoryChange) {
        self.peaks.add(end);
        for (number, held) in self.held.remove(&process).unwrap_or_default() {
            self.cached_bytes = self.cached_bytes.saturating_add(held.end(&mut self.holders));
            if let Some(totals) = self.segments.get_mut(&number) {
                let left = held.leaked();
                let is_known = left.count == Some(0) || !self.cut_off.contains(&process);
                totals.leaked = totals.leaked.and(if is_known { left } else { Leaked::UNKNOWN });
            }
        }
    }

    pub(super) fn finish(&self, peak_bytes: Option<u64>, is_whole: bool) -> Option<Allocations> {
        let describe = |Totals { count, bytes, leaked }, peak_bytes: Option<u64>| {
            let leaked = if is_whole && !self.lacks_releases { leaked } else { Leaked::UNKNOWN };
            let peak_bytes = peak_bytes.filter(|_| !self.lacks_levels);
            Allocated {
                count,
                bytes,
                peak_bytes,
                leaked_count: leaked.count,
                leaked_bytes: leaked.bytes,
            }
        };
        let mut by_segment = Vec::new();
        for (&number, &totals) in &self.segments {
            let (segment, peak) =
                (Segment::from_number(number as u64), self.peaks.of_place(number));
            // All of a segment can have come and gone before the window.
            if totals.count != 0 || peak > Some(0) {
                let peak = peak.filter(|_| segment.is_none() || !self.has_unplaced_release);
                let (segment, allocated) = (segment.map(Segment::name), describe(totals, peak));
                by_segment.push(SegmentAllocations { segment, allocated });
            }
        }
        let requested =
            self.segments.iter().filter(|it| is_requested(Segment::from_number(*it.0 as u64)));
        let all = requested.map(|it| *it.1).fold(Totals::NOTHING, Totals::and);
        (!by_segment.is_empty()).then(|| Allocations {
            all: describe(all, peak_bytes),
            cached_bytes: self.cached_bytes,
            by_segment,
        })
    }
}

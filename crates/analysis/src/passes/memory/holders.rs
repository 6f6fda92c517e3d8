//! Which sites' allocations were held at the peak, at the last out-of-memory error, and at the end.

use crate::report::SiteMemory;
use crate::sites::{SiteNumber, StackTable};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Positions in the arrays below.
const PEAK: usize = 0;
const OUT_OF_MEMORY: usize = 1;

#[derive(Debug, Default)]
struct Holder {
    bytes: u128,
    /// For each kind of moment, the moment's number when `bytes` last changed, and what was held at that moment.
    /// So a new peak need not visit every site.
    saved: [(u64, u128); 2],
    left_count: u64,
    left_bytes: u64,
}

impl Holder {
    fn held_at(&self, kind: usize, moments: [u64; 2]) -> u128 {
        let (moment, bytes) = self.saved[kind];
        if moment == moments[kind] { bytes } else { self.bytes }
    }
}

#[derive(Debug, Default)]
pub(super) struct Holders {
    sites: BTreeMap<Option<SiteNumber>, Holder>,
    bytes: u128,
    peak_bytes: u128,
    /// How many peaks and errors there have been.
    moments: [u64; 2],
    /// Whether some release could not be matched with its allocation.
    pub(super) is_unsure: bool,
}

impl Holders {
    fn holder(&mut self, site: Option<SiteNumber>) -> &mut Holder {
        let (holder, moments) = (self.sites.entry(site).or_default(), self.moments);
        holder.saved =
            [PEAK, OUT_OF_MEMORY].map(|kind| (moments[kind], holder.held_at(kind, moments)));
        holder
    }

    pub(super) fn allocate(&mut self, site: Option<SiteNumber>, bytes: u64) {
        self.holder(site).bytes += u128::from(bytes);
        self.bytes += u128::from(bytes);
    }

    pub(super) fn release(&mut self, site: Option<SiteNumber>, bytes: u64) {
        self.holder(site).bytes -= u128::from(bytes);
        self.bytes -= u128::from(bytes);
    }

    /// Counts an allocation that its process still held at its end.
    pub(super) fn leave(&mut self, site: Option<SiteNumber>, bytes: u64) {
        let holder = self.holder(site);
        holder.left_count += 1;
        holder.left_bytes = holder.left_bytes.saturating_add(bytes);
    }

    /// Takes this moment for the peak, if more is held than at any moment that was offered before.
    pub(super) fn offer_peak(&mut self) {
        if self.bytes > self.peak_bytes {
            self.peak_bytes = self.bytes;
            self.moments[PEAK] += 1;
        }
    }

    pub(super) fn run_out_of_memory(&mut self) {
        self.moments[OUT_OF_MEMORY] += 1;
    }

    /// The sites that held anything at one of the moments, the largest first.
    pub(super) fn finish(
        &self,
        table: &StackTable,
        has_levels: bool,
        has_leaks: bool,
    ) -> Vec<SiteMemory> {
        if self.is_unsure || self.sites.keys().all(Option::is_none) {
            return Vec::new();
        }
        let sites = self.sites.iter().map(|(&site, holder)| {
            let held_at = |kind: usize| {
                let bytes = holder.held_at(kind, self.moments).try_into().unwrap_or(u64::MAX);
                (has_levels && self.moments[kind] != 0).then_some(bytes)
            };
            SiteMemory {
                site: table.site(site).cloned(),
                at_peak_bytes: held_at(PEAK),
                at_out_of_memory_bytes: held_at(OUT_OF_MEMORY),
                leaked_count: has_leaks.then_some(holder.left_count),
                leaked_bytes: has_leaks.then_some(holder.left_bytes),
                at_end_bytes: holder.left_bytes,
                site_number: site,
            }
        });
        let sizes =
            |it: &SiteMemory| [it.at_peak_bytes, it.at_out_of_memory_bytes, it.leaked_bytes];
        let mut sites =
            Vec::from_iter(sites.filter(|it| sizes(it).iter().any(|&size| size > Some(0))));
        sites.sort_by_key(|it| Reverse(sizes(it)));
        sites
    }
}

//! How each kernel reached memory, by its hardware counters.
//!
//! One launch has too few samples to judge by, so each launch gets the figures of all launches of its variant.

use super::{Access, Entry, Pattern, Timeline};
use crate::base::WallNs;
use crate::passes::counters::{Attribution, most_warps};
use crate::resolve::ResolvedEvent;
use kernelscope_trace::{Error, Kind, Name, Segment, Trace, WorkSize};
use rustc_hash::FxHashMap;

/// A program can give each launch a size of its own. Past this many variants, launches get no figures.
const MOST_VARIANTS: u32 = 1 << 14;
const SHARE_EVERY_NS: u64 = 10_000_000;

/// A kernel's variants, by device and size.
type Variants = FxHashMap<(u32, Option<WorkSize>), u32>;

#[derive(Debug, Default)]
pub(super) struct Kernels {
    rows: FxHashMap<Name, Variants>,
    accesses: Vec<Option<Access>>,
}

impl Kernels {
    /// Reads all of `timeline`, if its traces have counters.
    pub(super) fn new(traces: &mut [Trace], mut timeline: Timeline) -> Result<Self, Error> {
        let (mut this, mut count) = (Self::default(), 0);
        let Some(mut attribution) =
            timeline.origin_unix_ns.and_then(|_| Attribution::new(traces, None))
        else {
            return Ok(this);
        };
        let (devices, mut shared_until) = (timeline.resolver.devices.clone(), WallNs(0));
        let stacks = timeline.resolver.stacks.clone();
        while let Some(entry) = timeline.next(traces)? {
            let row = entry.times.and_then(|_| this.row(&entry, &mut count));
            attribution.add(&ResolvedEvent { row, ..*entry.resolved }, &stacks, || {
                most_warps(entry.name, entry.work_size())
            });
            if entry.resolved.at_ns > shared_until.plus(SHARE_EVERY_NS) {
                shared_until = entry.resolved.at_ns;
                attribution.share_samples(shared_until, &devices);
            }
        }
        let figures = attribution.figures(&timeline.resolver)?.into_iter();
        let access = |it: crate::report::Counters| {
            (!it.coverage.is_empty()).then(|| Access {
                segment: Some(Segment::Global),
                queue_depth: None,
                pattern: it.access_pattern.and_then(Pattern::named),
                coalescing_efficiency: it.coalescing_efficiency,
                cache_hit_rate: it.cache_hit_rate,
            })
        };
        this.accesses = figures.map(|it| it.and_then(access)).collect();
        Ok(this)
    }

    fn find(&self, entry: &Entry<'_>) -> Option<u32> {
        let device = entry.resolved.device.filter(|_| entry.kind == Kind::Kernel)?;
        self.rows.get(entry.name)?.get(&(device, entry.work_size())).copied()
    }

    fn row(&mut self, entry: &Entry<'_>, count: &mut u32) -> Option<u32> {
        self.find(entry).or_else(|| {
            let is_new = entry.kind == Kind::Kernel && *count < MOST_VARIANTS;
            let key = (entry.resolved.device.filter(|_| is_new)?, entry.work_size());
            self.rows.entry(entry.name.clone()).or_default().insert(key, *count);
            Some(std::mem::replace(count, *count + 1))
        })
    }

    #[inline]
    pub(super) fn access(&self, entry: &Entry<'_>) -> Option<Access> {
        entry.times.filter(|_| !self.accesses.is_empty())?;
        *self.accesses.get(self.find(entry)? as usize)?
    }
}

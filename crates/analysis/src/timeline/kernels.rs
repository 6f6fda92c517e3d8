//! How each kernel reached memory, by its hardware counters.
//!
//! One launch has too few samples to judge by, so it gets the figures of all launches of its variant.

use super::{Access, Entry, Pattern, Timeline};
use crate::Outcome;
use crate::counters::Attribution;
use crate::rules::is_device_work;
use kernelscope_trace::{Error, Kind, Name, Segment, Trace, WorkSize};
use rustc_hash::FxHashMap;

/// A program can give each launch a size of its own. Past this many variants, launches get no figures.
const MOST_VARIANTS: usize = 1 << 14;

/// A kernel's variants, by device and size.
type Variants = FxHashMap<(usize, Option<WorkSize>), usize>;

#[derive(Debug, Default)]
pub(super) struct Kernels {
    rows: FxHashMap<Name, Variants>,
    accesses: Vec<Option<Access>>,
}

impl Kernels {
    /// Reads all of `timeline`, if its traces have counters.
    pub(super) fn new(traces: &mut [Trace], timeline: &Timeline) -> Result<Self, Error> {
        let (mut this, mut count) = (Self::default(), 0);
        let Some((mut attribution, origin)) = Attribution::new(traces).zip(timeline.origin_unix_ns)
        else {
            return Ok(this);
        };
        let (mut rest, mut settled) = (timeline.clone(), 0);
        let wall = |ns: i64| origin.saturating_add_signed(ns);
        while let Some(entry) = rest.next(traces)? {
            let is_work = is_device_work(entry.kind, entry.on_device());
            let Some(device) = entry.device_position.filter(|_| is_work) else { continue };
            let place = |host_ns| wall(entry.source.place(host_ns));
            let called = place(entry.event.host_begin_ns());
            let (row, span) = match (entry.times, entry.outcome) {
                (Some(it), _) => {
                    (this.row(&entry, &mut count), (wall(it.start_ns), wall(it.end_ns)))
                }
                (_, Outcome::Refused) => continue,
                (_, Outcome::Unfinished) => (None, (called, wall(entry.source.end_ns))),
                _ => (None, (called, place(entry.event.host_last_ns()))),
            };
            attribution.add(device, row, span);
            if called.saturating_sub(settled) > 10_000_000 {
                settled = called;
                attribution.advance(settled, &timeline.devices);
            }
        }
        let clock_error_ns =
            |device| rest.sources.iter().filter_map(|it| it.clock_error_ns(device)).max();
        let figures = attribution.finish(&timeline.devices, clock_error_ns)?.into_iter();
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

    fn find(&self, entry: &Entry<'_>) -> Option<usize> {
        let device = entry.device_position.filter(|_| entry.kind == Kind::Kernel)?;
        self.rows.get(entry.name)?.get(&(device, entry.work_size())).copied()
    }

    fn row(&mut self, entry: &Entry<'_>, count: &mut usize) -> Option<usize> {
        self.find(entry).or_else(|| {
            let is_new = entry.kind == Kind::Kernel && *count < MOST_VARIANTS;
            let key = (entry.device_position.filter(|_| is_new)?, entry.work_size());
            self.rows.entry(entry.name.clone()).or_default().insert(key, *count);
            Some(std::mem::replace(count, *count + 1))
        })
    }

    #[inline]
    pub(super) fn access(&self, entry: &Entry<'_>) -> Option<Access> {
        entry.times.filter(|_| !self.accesses.is_empty())?;
        *self.accesses.get(self.find(entry)?)?
    }
}

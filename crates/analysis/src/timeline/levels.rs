//! How much device memory each process holds over time, by the rules of the report's peak.

use super::{Origin, Owner, Timeline};
use crate::rotation::is_rotated;
use crate::rules::held_bytes;
use kernelscope_trace::{Batch, Error, Flags, Kind, Process, State, Trace};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// What one process holds on one device from a moment on.
#[derive(Clone, Copy, Debug)]
pub struct Level<'a> {
    /// The process.
    pub origin: Origin<'a>,
    /// The device's name in the report. Memory of a context with several devices has none.
    pub device: Option<&'a str>,
    /// The moment.
    pub from_ns: i64,
    /// What it has allocated and not released.
    pub bytes: u64,
}

/// A process, and a device by its position.
type Holder = (Owner, Option<usize>);

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Effect {
    Allocate(u64),
    Release(u64),
    /// All that the process still held goes with it.
    ProcessEnds,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
struct Change {
    ns: i64,
    /// Keeps changes of one moment in the order in which they were recorded.
    serial: u64,
    holder: Holder,
    effect: Effect,
}

/// Changes in the order of their times. Only those of batches that overlap are held.
struct Changes<'a> {
    timeline: &'a Timeline,
    unread: &'a [(i64, usize, usize)],
    waiting: BinaryHeap<Reverse<Change>>,
    serial: u64,
    processes: FxHashMap<Owner, Option<Process>>,
    batch: Batch,
}

impl Changes<'_> {
    fn next(&mut self, traces: &mut [Trace]) -> Result<Option<Change>, Error> {
        while let Some((&(first_ns, number, index), rest)) = self.unread.split_first()
            && self.waiting.peek().is_none_or(|Reverse(front)| first_ns <= front.ns)
        {
            self.unread = rest;
            traces[number].peek(index, &mut self.batch)?;
            self.take_batch(number);
        }
        Ok(self.waiting.pop().map(|front| front.0))
    }

    fn take_batch(&mut self, number: usize) {
        let (batch, source) = (&self.batch, &self.timeline.sources[number]);
        let owner = (number, batch.process);
        self.processes.entry(owner).or_insert_with(|| batch.dictionary.process());
        for event in batch.events() {
            let (host_ns, effect): (_, fn(u64) -> Effect) = match event.kind() {
                Some(Kind::Allocate) => (event.host_last_ns(), Effect::Allocate),
                Some(Kind::Free) => (event.host_begin_ns(), Effect::Release),
                _ => continue,
            };
            let counts = !event.flags().has(Flags::COUNT_ONLY)
                && event.status().state() != Some(State::Refused);
            let Some(bytes) = held_bytes(event).filter(|_| counts) else { continue };
            let device = event.device().and_then(|id| source.devices.get(&(batch.process, id)));
            let (ns, holder) = (source.place(host_ns), (owner, device.copied()));
            self.serial += 1;
            let (serial, effect) = (self.serial, effect(bytes));
            self.waiting.push(Reverse(Change { ns, serial, holder, effect }));
        }
    }

    fn level(&self, (key, device): Holder, from_ns: i64, bytes: u64) -> Level<'_> {
        let Timeline { sources, labels, .. } = self.timeline;
        let origin =
            Origin { key, process: self.processes[&key].as_ref(), source: &sources[key.0] };
        Level { origin, device: device.map(|position| labels[position].as_str()), from_ns, bytes }
    }
}

/// Each process's end, which is taken to be its last event's.
fn endings(timeline: &Timeline, traces: &[Trace]) -> BinaryHeap<Reverse<Change>> {
    let mut ends = FxHashMap::<Owner, i64>::default();
    for (number, (trace, source)) in traces.iter().zip(&timeline.sources).enumerate() {
        for extent in trace.extents() {
            let end = ends.entry((number, extent.process)).or_insert(i64::MIN);
            *end = source.place(extent.last_ns).max(*end);
        }
    }
    let (serial, effect) = (u64::MAX, Effect::ProcessEnds);
    let ending = |(owner, ns)| Reverse(Change { ns, serial, holder: (owner, None), effect });
    ends.into_iter().map(ending).collect()
}

/// Applies a change, and leaves in `changed` each holder that it fell to, with its new level.
fn apply(held: &mut BTreeMap<Holder, u64>, change: Change, changed: &mut Vec<(Holder, u64)>) {
    let Change { holder, effect, .. } = change;
    let level = |holder| held.get(&holder).copied().unwrap_or(0);
    changed.clear();
    match effect {
        Effect::Allocate(bytes) => changed.push((holder, level(holder).saturating_add(bytes))),
        Effect::Release(bytes) => {
            // A queue frees on its own device what a context with several allocated on none, and
            // the child of a fork can release what its parent allocated.
            let holder = if level(holder) >= bytes { holder } else { (holder.0, None) };
            changed.extend(held.get(&holder).map(|level| (holder, level.saturating_sub(bytes))));
        }
        Effect::ProcessEnds => {
            let own = held.range(holder..=(holder.0, Some(usize::MAX)));
            changed.extend(own.map(|(&holder, _)| (holder, 0)));
        }
    }
    held.extend(changed.iter().copied());
}

impl Timeline {
    /// Gives `visit` each new level in the order of time. A window begins with what was held before it.
    ///
    /// There are none if a trace has discarded its start.
    pub fn for_each_level<E: From<Error>>(
        &self,
        traces: &mut [Trace],
        mut visit: impl FnMut(Level<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if traces.iter().any(is_rotated) {
            return Ok(());
        }
        let (waiting, (serial, processes, batch)) = (endings(self, traces), Default::default());
        let mut changes =
            Changes { timeline: self, unread: &self.allocating, waiting, serial, processes, batch };
        let (from_ns, to_ns) =
            if self.window.is_some() { self.span_ns() } else { (i64::MIN, i64::MAX) };
        let (mut held, mut changed, mut next) =
            (BTreeMap::new(), Vec::new(), changes.next(traces)?);
        while let Some(change) = next.filter(|it| it.ns < from_ns) {
            apply(&mut held, change, &mut changed);
            next = changes.next(traces)?;
        }
        for (&holder, &bytes) in held.iter().filter(|it| *it.1 != 0) {
            visit(changes.level(holder, from_ns, bytes))?;
        }
        while let Some(change) = next.filter(|it| it.ns <= to_ns) {
            apply(&mut held, change, &mut changed);
            for &(holder, bytes) in &changed {
                visit(changes.level(holder, change.ns, bytes))?;
            }
            next = changes.next(traces)?;
        }
        Ok(())
    }
}

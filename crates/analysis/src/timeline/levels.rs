//! How much device memory each process holds over time, by the rules of the report's peak.

use super::{Origin, Owner, Timeline};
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
struct Change {
    ns: i64,
    /// Keeps changes of one moment in the order in which they were recorded.
    serial: u64,
    holder: Holder,
    is_release: bool,
    bytes: u64,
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
            let (host_ns, is_release) = match event.kind() {
                Some(Kind::Allocate) => (event.host_last_ns(), false),
                Some(Kind::Free) => (event.host_begin_ns(), true),
                _ => continue,
            };
            let counts = !event.flags().has(Flags::COUNT_ONLY)
                && event.status().state() != Some(State::Refused);
            let Some(bytes) = event.detail().bytes().filter(|_| counts) else { continue };
            let device = event.device().and_then(|id| source.devices.get(&(batch.process, id)));
            let (ns, holder) = (source.place(host_ns), (owner, device.copied()));
            self.serial += 1;
            self.waiting.push(Reverse(Change {
                ns,
                serial: self.serial,
                holder,
                is_release,
                bytes,
            }));
        }
    }

    fn level(&self, (key, device): Holder, from_ns: i64, bytes: u64) -> Level<'_> {
        let Timeline { sources, labels, .. } = self.timeline;
        let origin =
            Origin { key, process: self.processes[&key].as_ref(), source: &sources[key.0] };
        Level { origin, device: device.map(|position| labels[position].as_str()), from_ns, bytes }
    }
}

/// Applies a change, and gives the holder that it fell to.
fn apply(held: &mut BTreeMap<Holder, u64>, change: Change) -> Holder {
    let Change { mut holder, is_release, bytes, .. } = change;
    // A queue frees on its own device what a context with several allocated on none.
    if is_release && held.get(&holder) < Some(&bytes) {
        holder.1 = None;
    }
    let level = held.entry(holder).or_default();
    // The child of a fork can release what its parent allocated.
    *level = if is_release { level.saturating_sub(bytes) } else { level.saturating_add(bytes) };
    holder
}

impl Timeline {
    /// Gives `visit` each new level in the order of time. A window begins with what was held before it.
    pub fn for_each_level<E: From<Error>>(
        &self,
        traces: &mut [Trace],
        mut visit: impl FnMut(Level<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (waiting, serial, processes, batch) = Default::default();
        let mut changes =
            Changes { timeline: self, unread: &self.allocating, waiting, serial, processes, batch };
        let (from_ns, to_ns) =
            if self.window.is_some() { self.span_ns() } else { (i64::MIN, i64::MAX) };
        let (mut held, mut next) = (BTreeMap::new(), changes.next(traces)?);
        while let Some(change) = next.filter(|it| it.ns < from_ns) {
            apply(&mut held, change);
            next = changes.next(traces)?;
        }
        for (&holder @ ((number, process), _), &bytes) in held.iter().filter(|it| *it.1 != 0) {
            let mut own = traces[number].extents().filter(|it| it.process == process);
            if own.any(|it| self.sources[number].place(it.last_ns) >= from_ns) {
                visit(changes.level(holder, from_ns, bytes))?;
            }
        }
        while let Some(change) = next.filter(|it| it.ns <= to_ns) {
            let holder = apply(&mut held, change);
            visit(changes.level(holder, change.ns, held[&holder]))?;
            next = changes.next(traces)?;
        }
        Ok(())
    }
}

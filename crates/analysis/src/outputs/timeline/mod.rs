//! The events of one or more traces as one stream: named, checked, aligned and in time order.
//!
//! Every export of single events reads this, so all of them agree with each other and the report.

mod entry;
mod item;
mod kernels;
mod levels;
mod overview;
mod raw;
mod tracks;

pub use crate::resolve::access::{Access, Pattern, keys};
pub use entry::{Call, CallKey, Entry, Origin, Shape, Times};
pub use levels::Level;
pub use overview::{DeviceUse, Overview, Totals};
pub use raw::put_raw_times;
pub use tracks::Point;

use crate::base::{HostNs, NameMap, Reorder, ToWallClock, WallNs};
use crate::resolve::access::AccessHistory;
use crate::resolve::{BatchReader, Resolver, for_each_block, name_of, recording};
use crate::window::Window;
use item::Item;
use kernels::Kernels;
use kernelscope_trace::{Batch, Error, Name, NameId, Trace};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// One trace. Like all times of a timeline, its times count from the start of the earliest recording.
#[derive(Clone, Debug)]
pub struct Source {
    /// The machine's name.
    pub host: Option<String>,
    /// The rank of the whole recording.
    pub rank: Option<u64>,
    /// When the recording began.
    pub start_ns: i64,
    /// When the recording ended, or else its last event.
    pub end_ns: i64,
    to_wall_clock: ToWallClock,
    origin: WallNs,
}

impl Source {
    /// A wall-clock time on the timeline.
    #[inline]
    pub(super) fn place(&self, time: WallNs) -> i64 {
        time.wrapping_sub(self.origin) as i64
    }

    /// One of the trace's host times on the timeline.
    #[inline]
    pub(super) fn place_host(&self, host_ns: u64) -> i64 {
        self.place(self.to_wall_clock.convert(HostNs(host_ns)))
    }
}

/// The most names of a process that are kept from one batch to the next.
const MOST_NAMES: usize = 1 << 14;

/// A position in the stream. A clone goes on from the same place, so one trace can be read twice.
///
/// A timeline holds only the batches that overlap in time, so its memory does not grow with the traces.
#[derive(Clone, Debug)]
pub struct Timeline {
    origin_unix_ns: Option<u64>,
    sources: Vec<Source>,
    pub(super) resolver: Resolver,
    /// The devices' names in the report.
    labels: Vec<String>,
    kernels: Arc<Kernels>,
    reader: BatchReader,
    /// For each process that has unread events. An id keeps its meaning within a process.
    names: FxHashMap<u32, NameMap<Arc<Name>>>,
    items: Reorder<Item>,
    history: AccessHistory,
    window: Option<Window>,
    events_read: Option<Arc<AtomicU64>>,
}

impl Timeline {
    /// The start of the stream. A timeline neither needs nor moves the traces' own reading positions.
    pub fn new(traces: &mut [Trace]) -> Result<Self, Error> {
        let origin_unix_ns = recording::origin(traces).map(|origin| origin.0);
        let origin = WallNs(origin_unix_ns.unwrap_or(0));
        let (mut resolver, mut sources) = (Resolver::new(traces, Some(origin))?, Vec::new());
        for (position, trace) in traces.iter().enumerate() {
            // A device's name depends on which other devices there are, so all are found beforehand.
            let mut batch = Batch::default();
            for chunk in 0..trace.extents().count() {
                let chunk = trace.open_chunk(chunk, &mut batch)?;
                if let Some(process) = resolver.begin_batch(position, &batch) {
                    chunk.devices().iter().for_each(|&id| _ = resolver.link(process, id, &batch));
                }
            }
            let (source, recording) = (&resolver.sources[position], trace.recording());
            let [start_ns, end_ns] =
                <[_; 2]>::from(source.span()).map(|it| it.wrapping_sub(origin) as i64);
            let (host, rank) = (
                recording.map(|it| it.host.clone()).filter(|it| !it.is_empty()),
                recording.and_then(|it| it.rank),
            );
            sources.push(Source {
                host,
                rank,
                start_ns,
                end_ns,
                to_wall_clock: source.to_wall_clock,
                origin,
            });
        }
        let start = Self {
            origin_unix_ns,
            sources,
            labels: resolver.devices.labels(),
            kernels: Arc::default(),
            reader: BatchReader::new(traces, &resolver),
            resolver,
            names: FxHashMap::default(),
            items: Reorder::default(),
            history: AccessHistory::default(),
            window: None,
            events_read: None,
        };
        let whole = start.clone().within(Window::kept(traces));
        Ok(Self { kernels: Kernels::new(traces, whole)?.into(), ..start })
    }

    /// This timeline with only the events of a window that was found in the same traces.
    pub fn within(self, window: Option<Window>) -> Self {
        Self { window, ..self }
    }

    /// This timeline, which adds to `events_read` as it goes, up to [`events_ahead`](Self::events_ahead).
    pub fn counting(self, events_read: Arc<AtomicU64>) -> Self {
        Self { events_read: Some(events_read), ..self }
    }

    /// At most how many events are still to be read, with those that come before the window.
    pub fn events_ahead(&self, traces: &[Trace]) -> u64 {
        let events: Vec<Vec<u32>> =
            traces.iter().map(|trace| trace.extents().map(|it| it.events).collect()).collect();
        let until = self.window.as_ref().map_or(WallNs::MAX, |window| window.calls.end());
        let reached = self.reader.unread().filter(|next| next.first_ns < until);
        reached.map(|next| u64::from(events[next.trace][next.chunk])).sum()
    }

    /// The start of the earliest recording, from which all times count.
    pub fn origin_unix_ns(&self) -> Option<u64> {
        self.origin_unix_ns
    }

    /// Each trace, in the order in which they were given.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The identity of each device that has one, by the device's name in the report.
    pub fn device_ids(&self) -> std::collections::BTreeMap<String, String> {
        let used = self.labels.iter().zip(&self.resolver.devices.list);
        used.filter_map(|(label, it)| Some((label.clone(), it.device.identity.clone()?))).collect()
    }

    /// The first and the last moment of the window, or else of the recordings.
    pub fn span_ns(&self) -> (i64, i64) {
        let spans = self.sources.iter().map(|it| (it.start_ns, it.end_ns));
        match &self.window {
            Some(it) => (it.description.from_ns as i64, it.description.to_ns as i64),
            None => spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default(),
        }
    }

    /// A time before which none of the unread batches has an event.
    pub fn unread_from_ns(&self) -> Option<i64> {
        Some(self.sources.first()?.place(self.reader.watermark()?))
    }

    /// The next event. `traces` must be those that the timeline was made from.
    pub fn next(&mut self, traces: &mut [Trace]) -> Result<Option<Entry<'_>>, Error> {
        loop {
            let watermark = self.reader.watermark();
            match (self.items.peek(watermark.unwrap_or(WallNs::MAX)), &self.window) {
                (None, _) if watermark.is_none() => return Ok(None),
                (None, _) => self.load_batch(traces)?,
                (Some(item), Some(it)) if item.resolved.at_ns >= it.calls.end() => return Ok(None),
                // A buffer's segment and a queue's depth can come from before the window.
                (Some(item), Some(window)) if !window.calls.contains(item.resolved.at_ns) => {
                    self.history.observe(&item.observed());
                    self.items.pop();
                }
                _ => break,
            }
        }
        let Some(item) = self.items.pop() else { return Ok(None) };
        let mut entry = item.entry(&self.resolver, &self.sources, &self.labels);
        entry.access = self.history.observe(&item.observed()).or_else(|| {
            let access = self.kernels.access(&entry)?;
            Some(Access { queue_depth: self.history.depth_before(&item.observed()), ..access })
        });
        Ok(Some(entry))
    }

    #[inline(never)]
    fn load_batch(&mut self, traces: &mut [Trace]) -> Result<(), Error> {
        let Some(next) = self.reader.read(traces)? else { return Ok(()) };
        let (batch, resolver) = (&self.reader.batch, &mut self.resolver);
        let Some(process) = resolver.begin_batch(next.trace, batch) else { return Ok(()) };
        if let Some(read) = &self.events_read {
            read.fetch_add(batch.events().len() as u64, Ordering::Relaxed);
        }
        if !self.names.contains_key(&process) {
            self.names.retain(|&it, _| resolver.processes[it as usize].last_ns >= next.first_ns);
        }
        let names = self.names.entry(process).or_default();
        if batch.process.is_none() || names.len() > MOST_NAMES {
            *names = NameMap::default();
        }
        let pid = resolver.processes[process as usize].definition.as_ref().map(|it| it.pid);
        let (mut events, mut items, blank) = (Vec::new(), Vec::new(), Item::blank());
        for_each_block(batch, |first, records| {
            resolver.resolve(process, batch, first, records, &mut events);
            // Released items are overwritten in place, and often have the right names already.
            items.resize_with(records.len(), || blank.clone());
            for ((item, resolved), record) in items.iter_mut().zip(&events).zip(records) {
                item.resolved = *resolved;
                item.stored = *record.event;
                item.place = (next.trace as u32, pid, next.chunk as u32);
                record.attributes.clone_into(&mut item.attributes);
                let ids = [record.event.name(), record.event.call()];
                for (own, id) in item.names.iter_mut().zip(ids) {
                    let name = names.get(id, NameId::stored(id), || name_of(batch, id).into());
                    if !Arc::ptr_eq(own, name) {
                        own.clone_from(name);
                    }
                }
            }
            Reorder::sort(&mut items);
            self.items.exchange(&mut items);
        });
        Ok(())
    }
}

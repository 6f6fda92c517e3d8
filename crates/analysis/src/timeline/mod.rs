//! The events of one or more traces as one stream: named, checked, aligned and in time order.
//!
//! Every export of single events reads this, so all of them agree with each other and the report.

mod access;
mod buffers;
mod entry;
mod kernels;
pub mod keys;
mod levels;
mod overview;
mod raw;
mod run;
mod tracks;

pub use access::{Access, Pattern};
pub(crate) use access::{History, Observed, Owner, is_memory, is_memory_command};
pub use entry::{Call, CallKey, Entry, Origin, Shape, Times, starts_latency};
pub use levels::Level;
pub use overview::{DeviceUse, Overview, Totals};
pub use raw::put_raw_times;
pub use tracks::Point;

use crate::summary::calibrate::{Clocks, calibrate};
use crate::summary::devices::Devices;
use crate::summary::stream::{span_ns, to_wall_clock};
use crate::window::Window;
use kernels::Kernels;
use kernelscope_trace::{Batch, DeviceId, Error, Kind, ProcessId, Trace};
use run::Run;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// One trace. Like every time here, its own count from the start of the earliest recording.
#[derive(Clone, Debug)]
pub struct Source {
    /// The machine's name.
    pub host: Option<String>,
    /// The MPI or Slurm rank.
    pub rank: Option<u64>,
    /// When its recording began.
    pub start_ns: i64,
    /// When its recording ended, or else its last event.
    pub end_ns: i64,
    /// What to add to its host times.
    shift: u64,
    clocks: Clocks,
    devices: FxHashMap<(Option<ProcessId>, DeviceId), usize>,
}

impl Source {
    fn new(trace: &mut Trace, origin_unix_ns: Option<u64>) -> Result<Self, Error> {
        let (recording, (start, end)) = (trace.recording(), span_ns(trace));
        let shift = match recording.and(origin_unix_ns) {
            Some(origin) => to_wall_clock(trace).wrapping_sub(origin),
            None => start.wrapping_neg(),
        };
        Ok(Self {
            host: recording.map(|it| it.host.clone()),
            rank: recording.and_then(|it| it.rank),
            start_ns: start.wrapping_add(shift) as i64,
            end_ns: end.wrapping_add(shift) as i64,
            shift,
            clocks: calibrate(trace)?,
            devices: FxHashMap::default(),
        })
    }

    fn clock_error_ns(&self, device: usize) -> Option<u64> {
        let clocks = self.clocks.iter().filter(|it| self.devices.get(it.0) == Some(&device));
        clocks.map(|it| it.1.error_ns()).max()
    }

    #[inline]
    fn place(&self, host_ns: u64) -> i64 {
        host_ns.wrapping_add(self.shift) as i64
    }
}

/// An event's place in the stream: its time, then its trace, its process and its batch.
type Order = (i64, usize, Option<u32>, usize);

/// A position in the stream. A clone goes on from the same place, so one trace can be read twice.
///
/// It holds only the batches that overlap in time, so its memory does not grow with the traces.
#[derive(Clone, Debug)]
pub struct Timeline {
    origin_unix_ns: Option<u64>,
    sources: Vec<Source>,
    devices: Devices,
    labels: Vec<String>,
    kernels: Arc<Kernels>,
    /// The first time, the trace and the position of each batch not yet read, the earliest last.
    unread: Vec<(i64, usize, usize)>,
    /// The same of every batch that allocates or releases memory, the earliest first.
    allocating: Arc<[(i64, usize, usize)]>,
    runs: Vec<Run>,
    spent: Vec<usize>,
    fronts: BinaryHeap<Reverse<(Order, usize)>>,
    history: access::History,
    batch: Batch,
    window: Option<Window>,
    events_read: Option<Arc<AtomicU64>>,
}

impl Timeline {
    /// The start of the stream. It neither needs nor moves the traces' own reading positions.
    pub fn new(traces: &mut [Trace]) -> Result<Self, Error> {
        let origin_unix_ns =
            traces.iter().filter_map(|it| Some(it.recording()?.start_unix_ns)).min();
        let (mut sources, mut unread, mut allocating) = (Vec::new(), Vec::new(), Vec::new());
        let (mut devices, mut batch) = (Devices::default(), Batch::default());
        for (number, trace) in traces.iter_mut().enumerate() {
            let mut source = Source::new(trace, origin_unix_ns)?;
            // A device's label depends on which others there are, so all are found beforehand.
            for (index, extent) in trace.extents().enumerate().collect::<Vec<_>>() {
                let place = (source.place(extent.first_ns), number, index);
                unread.push(place);
                trace.peek(index, &mut batch)?;
                let mut kinds = batch.events().iter().map(|event| event.kind());
                if kinds.any(|kind| matches!(kind, Some(Kind::Allocate | Kind::Free))) {
                    allocating.push(place);
                }
                for same in batch.events().chunk_by(|a, b| a.device() == b.device()) {
                    if let Some(id) = same[0].device()
                        && !source.devices.contains_key(&(batch.process, id))
                        && let Some(device) = batch.dictionary.device(id)
                    {
                        let host = source.host.as_deref().unwrap_or_default();
                        source.devices.insert((batch.process, id), devices.position(host, device));
                    }
                }
            }
            sources.push(source);
        }
        unread.sort_unstable_by_key(|&place| Reverse(place));
        allocating.sort_unstable();
        let (runs, spent, fronts, history, batch, kernels) = Default::default();
        let labels = devices.labels();
        let start = Self {
            origin_unix_ns,
            sources,
            devices,
            labels,
            kernels,
            unread,
            allocating: allocating.into(),
            runs,
            spent,
            fronts,
            history,
            batch,
            window: None,
            events_read: None,
        };
        let whole = start.clone().within(Window::kept(traces));
        Ok(Self { kernels: Kernels::new(traces, &whole)?.into(), ..start })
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
        let is_reached =
            |ns| self.window.as_ref().is_none_or(|it| it.on_wall_clock(ns) < it.calls.end());
        let reached = self.unread.iter().filter(|place| is_reached(place.0));
        reached.map(|&(_, number, index)| u64::from(events[number][index])).sum()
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
        let used = self.labels.iter().zip(&self.devices.list);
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
        self.unread.last().map(|place| place.0)
    }

    /// The next event. `traces` must be those that the timeline was made from.
    pub fn next(&mut self, traces: &mut [Trace]) -> Result<Option<Entry<'_>>, Error> {
        let (number, slot, position) = loop {
            let Some(((time, number, ..), slot)) = self.take_front(traces)? else {
                return Ok(None);
            };
            let position = self.runs[slot].advance();
            self.queue(slot);
            match &self.window {
                Some(it) if it.on_wall_clock(time) >= it.calls.end() => return Ok(None),
                // A buffer's segment and a queue's depth can come from before the window.
                Some(it) if !it.calls.contains(it.on_wall_clock(time)) => {
                    let run = &self.runs[slot];
                    let entry = run.entry(position, &self.sources[number], &self.labels);
                    self.history.observe((number, run.process.0), &entry);
                }
                _ => break (number, slot, position),
            }
        };
        let run = &self.runs[slot];
        let mut entry = run.entry(position, &self.sources[number], &self.labels);
        let owner = (number, run.process.0);
        entry.access = self.history.observe(owner, &entry).or_else(|| {
            let access = self.kernels.access(&entry)?;
            Some(Access { queue_depth: self.history.depth_before(owner, &entry), ..access })
        });
        Ok(Some(entry))
    }

    /// The place of the earliest event that is left, and the slot of its run.
    #[inline]
    fn take_front(&mut self, traces: &mut [Trace]) -> Result<Option<(Order, usize)>, Error> {
        while let Some(&(first_ns, number, index)) = self.unread.last()
            && self.fronts.peek().is_none_or(|Reverse((front, _))| first_ns <= front.0)
        {
            self.unread.pop();
            traces[number].peek(index, &mut self.batch)?;
            if let Some(read) = &self.events_read {
                read.fetch_add(self.batch.events().len() as u64, Ordering::Relaxed);
            }
            let slot = self.spent.pop().unwrap_or_else(|| {
                self.runs.push(Run::default());
                self.runs.len() - 1
            });
            self.runs[slot].load(&self.batch, &mut self.sources[number], (number, index));
            self.queue(slot);
        }
        Ok(self.fronts.pop().map(|front| front.0))
    }

    fn queue(&mut self, slot: usize) {
        match self.runs[slot].front() {
            Some(order) => self.fronts.push(Reverse((order, slot))),
            None => self.spent.push(slot),
        }
    }
}

//! The events of one or more traces as one stream: named, checked, aligned and in time order.
//!
//! Every export of single events reads this, so all of them agree with each other and the report.

mod entry;
mod kernels;
mod levels;
mod overview;
mod raw;
mod run;
mod tracks;

pub use crate::resolve::access::{Access, Pattern, keys};
pub use crate::resolve::time_base::starts_latency;
pub use entry::{Call, CallKey, Entry, Origin, Shape, Times};
pub use levels::Level;
pub use overview::{DeviceUse, Overview, Totals};
pub use raw::put_raw_times;
pub use tracks::Point;

use crate::base::{HostNs, ToWallClock, WallNs};
use crate::resolve::access::AccessHistory;
use crate::resolve::{BatchReader, Resolver, recording};
use crate::window::Window;
use kernels::Kernels;
use kernelscope_trace::{Batch, Error, Trace};
use run::Run;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// One trace. Like all times of a timeline, its times count from the start of the earliest recording.
#[derive(Clone, Debug)]
pub struct Source {
    /// The machine's name.
    pub host: Option<String>,
    /// The MPI or Slurm rank.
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

/// An event's place in the stream: its time, then its trace, its pid, its chunk and its batch's number.
type Order = (WallNs, usize, Option<u32>, usize, u64);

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
    batches: u64,
    runs: Vec<Run>,
    /// The positions of the runs that have no event left.
    spent: Vec<usize>,
    /// The next event of each other run.
    fronts: BinaryHeap<Reverse<(Order, usize)>>,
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
            let (host, rank) =
                (recording.map(|it| it.host.clone()), recording.and_then(|it| it.rank));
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
            batches: 0,
            runs: Vec::new(),
            spent: Vec::new(),
            fronts: BinaryHeap::new(),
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
        let (run, position) = loop {
            let Some((time, run, position)) = self.take_front(traces)? else { return Ok(None) };
            match &self.window {
                Some(window) if time >= window.calls.end() => return Ok(None),
                // A buffer's segment and a queue's depth can come from before the window.
                Some(window) if !window.calls.contains(time) => {
                    self.history.observe(&self.runs[run].observed(position));
                }
                _ => break (run, position),
            }
        };
        let (run, history) = (&self.runs[run], &mut self.history);
        let mut entry = run.entry(position, &self.resolver, &self.sources, &self.labels);
        let observed = run.observed(position);
        entry.access = history.observe(&observed).or_else(|| {
            let access = self.kernels.access(&entry)?;
            Some(Access { queue_depth: history.depth_before(&observed), ..access })
        });
        Ok(Some(entry))
    }

    /// Takes the earliest event that is left. Gives its time, its run, and its position in the run.
    #[inline]
    fn take_front(
        &mut self,
        traces: &mut [Trace],
    ) -> Result<Option<(WallNs, usize, usize)>, Error> {
        while let Some(unread) = self.reader.watermark()
            && self.fronts.peek().is_none_or(|Reverse((front, _))| unread <= front.0)
        {
            self.load_batch(traces)?;
        }
        let Some(mut front) = self.fronts.peek_mut() else { return Ok(None) };
        let Reverse(((time, ..), run)) = *front;
        let position = self.runs[run].take();
        match self.runs[run].next_time() {
            Some(next) => front.0.0.0 = next,
            None => self.spent.push(PeekMut::pop(front).0.1),
        }
        Ok(Some((time, run, position)))
    }

    fn load_batch(&mut self, traces: &mut [Trace]) -> Result<(), Error> {
        let Some(next) = self.reader.read(traces)? else { return Ok(()) };
        let batch = &self.reader.batch;
        let Some(process) = self.resolver.begin_batch(next.trace, batch) else { return Ok(()) };
        if let Some(read) = &self.events_read {
            read.fetch_add(batch.events().len() as u64, Ordering::Relaxed);
        }
        // A run that held the same process still has its names.
        let same = self.spent.iter().position(|&run| self.runs[run].process == process);
        let run = same.map(|at| self.spent.swap_remove(at)).or_else(|| self.spent.pop());
        let run = run.unwrap_or_else(|| {
            self.runs.push(Run::default());
            self.runs.len() - 1
        });
        self.runs[run].load(batch, next.chunk, process, &mut self.resolver);
        self.batches += 1;
        let pid = self.resolver.processes[process as usize].definition.as_ref().map(|it| it.pid);
        match self.runs[run].next_time() {
            Some(time) => {
                self.fronts.push(Reverse(((time, next.trace, pid, next.chunk, self.batches), run)))
            }
            None => self.spent.push(run),
        }
        Ok(())
    }
}

//! Knows the traces' processes, devices and clocks, and resolves each batch's events with them.

use super::calibrate::{Clocks, calibrate};
use super::recording::{span_ns, to_wall_clock};
use super::{Devices, Provenance, ResolvedEvent};
use crate::base::{HostNs, NameMap, ToWallClock, WallNs};
use crate::clock::{self, Clock, Fit};
use crate::report;
use crate::sites::{Callers, StackTable};
use kernelscope_trace::{
    Batch, DeviceId, Error, NameId, Process, ProcessId, Record, TimeBase, Trace,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

/// One trace.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) host: String,
    rank: Option<u64>,
    pub(crate) to_wall_clock: ToWallClock,
    start: HostNs,
    pub(crate) end: HostNs,
    /// The calibrated clocks of devices that no event has used yet.
    clocks: Clocks,
    /// Each process's position in the resolver's list.
    processes: FxHashMap<Option<ProcessId>, u32>,
}

impl Source {
    /// When the recording began and ended.
    #[inline]
    pub(crate) fn span(&self) -> (WallNs, WallNs) {
        (self.to_wall_clock.convert(self.start), self.to_wall_clock.convert(self.end))
    }
}

/// A device as one process sees it.
#[derive(Clone, Debug, Default)]
struct Link {
    position: Option<u32>,
    time_base: TimeBase,
    clock: Option<Clock>,
    /// The number of the last batch that was searched for the device's definition and clock.
    searched_batch: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct RecordedProcess {
    pub(crate) trace: usize,
    pub(crate) id: Option<ProcessId>,
    /// The pid and the name, once a batch has given them.
    pub(crate) definition: Option<Process>,
    /// The first and the last time in the process's events. Nothing else says when a process ended.
    pub(crate) first_ns: WallNs,
    pub(crate) last_ns: WallNs,
    links: FxHashMap<DeviceId, Link>,
    /// By the name of the call.
    callers: NameMap<Callers>,
}

impl RecordedProcess {
    pub(crate) fn identity(&self) -> Option<report::Process> {
        let Process { pid, name, .. } = self.definition.clone()?;
        Some(report::Process { pid, name, recording: self.trace })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Resolver {
    pub(crate) sources: Vec<Source>,
    /// By trace, and then by id.
    pub(crate) processes: Vec<RecordedProcess>,
    /// The devices of the batches so far.
    pub(crate) devices: Devices,
    pub(crate) stacks: Arc<StackTable>,
    batches: u64,
}

impl Resolver {
    /// Calibrates the traces' clocks. A trace that has lost its start time is taken to start at
    /// `fallback_start`, or else keeps its host times.
    pub(crate) fn new(traces: &mut [Trace], fallback_start: Option<WallNs>) -> Result<Self, Error> {
        let mut resolver = Self { stacks: StackTable::new(traces).into(), ..Self::default() };
        for (position, trace) in traces.iter_mut().enumerate() {
            let (start, end) = span_ns(trace);
            let to_wall_clock = match (trace.recording(), fallback_start) {
                (None, Some(fallback)) => ToWallClock(fallback.0.wrapping_sub(start)),
                _ => to_wall_clock(trace),
            };
            let (mut spans, mut processes) = (BTreeMap::new(), FxHashMap::default());
            for extent in trace.extents() {
                let span = spans.entry(extent.process).or_insert([u64::MAX, 0]);
                *span = [span[0].min(extent.first_ns), span[1].max(extent.last_ns)];
            }
            for (id, span) in spans {
                let [first_ns, last_ns] = span.map(|ns| to_wall_clock.convert(HostNs(ns)));
                let (trace, (definition, links, callers)) = (position, Default::default());
                processes.insert(id, resolver.processes.len() as u32);
                let process =
                    RecordedProcess { trace, id, definition, first_ns, last_ns, links, callers };
                resolver.processes.push(process);
            }
            let host = trace.recording().map(|it| it.host.clone()).unwrap_or_default();
            let (start, end, clocks) = (HostNs(start), HostNs(end), calibrate(trace)?);
            let rank = trace.recording().and_then(|it| it.rank);
            resolver.sources.push(Source {
                host,
                rank,
                to_wall_clock,
                start,
                end,
                clocks,
                processes,
            });
        }
        Ok(resolver)
    }

    /// Gives the position of a batch's process. A damaged batch has none.
    pub(crate) fn begin_batch(&mut self, trace: usize, batch: &Batch) -> Option<u32> {
        let position = *self.sources[trace].processes.get(&batch.process)?;
        let definition = &mut self.processes[position as usize].definition;
        if definition.is_none() {
            *definition = batch.dictionary.process();
        }
        self.batches += 1;
        Some(position)
    }

    /// A device's position, and its time base and clock as the process sees them.
    #[inline]
    pub(crate) fn link(
        &mut self,
        process: u32,
        device: DeviceId,
        batch: &Batch,
    ) -> (Option<u32>, TimeBase, Option<&mut Clock>) {
        let RecordedProcess { trace, id, links, .. } = &mut self.processes[process as usize];
        let link = links.entry(device).or_default();
        if (link.position.is_none() || link.clock.is_none())
            && std::mem::replace(&mut link.searched_batch, self.batches) != self.batches
        {
            let source = &mut self.sources[*trace];
            link.clock = link.clock.take().or_else(|| source.clocks.remove(&(*id, device)));
            link.search(device, batch, &source.host, &mut self.devices);
        }
        (link.position, link.time_base, link.clock.as_mut())
    }

    /// Overwrites `resolved` with `records`, which begin at position `first` of the current batch.
    pub(crate) fn resolve(
        &mut self,
        process: u32,
        batch: &Batch,
        first: usize,
        records: &[Record<'_>],
        resolved: &mut Vec<ResolvedEvent>,
    ) {
        let &Source { to_wall_clock, end: recording_end, .. } = self.source_of(process);
        resolved.resize(records.len(), ResolvedEvent::BLANK);
        let (stored, mut at) = (&batch.events()[first..], 0);
        // Commands come in runs on one device, so the device is looked up once for each run.
        while let Some(id) = records.get(at).map(|record| record.event.device()) {
            let link = id.map(|id| self.link(process, id, batch));
            let (device, time_base, mut clock) = link.unwrap_or_default();
            let dictionary = &batch.dictionary;
            let from =
                Provenance { dictionary, process, device, time_base, to_wall_clock, recording_end };
            while let Some(record) = records.get(at).filter(|it| it.event.device() == id) {
                resolved[at].prefetch_later();
                resolved[at].resolve(record, &stored[at..], clock.as_deref_mut(), &from);
                at += 1;
            }
        }
        if !self.stacks.is_empty() {
            let RecordedProcess { trace, id, callers, .. } = &mut self.processes[process as usize];
            for (record, event) in records.iter().zip(resolved) {
                let call = record.event.call();
                let known = callers.latest(call, NameId::stored(call)).copied();
                event.callers = known.unwrap_or_else(|| {
                    let stacks = || call.map(|call| batch.dictionary.stacks_of(call));
                    let find = || self.stacks.callers(*trace, *id, stacks().unwrap_or_default());
                    *callers.get(call, NameId::stored(call), find)
                });
            }
        }
    }

    #[inline]
    pub(crate) fn source_of(&self, process: u32) -> &Source {
        &self.sources[self.processes[process as usize].trace]
    }

    /// The rank that a job's launcher gave to a process, or else to the process's whole recording.
    pub(crate) fn stated_rank(&self, process: u32) -> Option<u64> {
        let own = self.processes[process as usize].definition.as_ref().and_then(|it| it.rank);
        own.or(self.source_of(process).rank)
    }

    /// A device's clock, once for each process that used the device.
    pub(crate) fn clocks(&self, device: usize) -> impl Iterator<Item = &Clock> {
        let links = self.processes.iter().flat_map(|process| process.links.values());
        links.filter(move |link| link.position == Some(device as u32)).flat_map(|link| &link.clock)
    }

    /// How far from the truth a device's aligned times can be.
    pub(crate) fn clock_error_ns(&self, device: usize) -> Option<u64> {
        self.clocks(device).filter(|clock| !clock.fit().is_stopped()).map(Clock::error_ns).max()
    }
}

impl Link {
    #[cold]
    fn search(&mut self, id: DeviceId, batch: &Batch, host: &str, devices: &mut Devices) {
        if self.position.is_none()
            && let Some(device) = batch.dictionary.device(id)
        {
            self.time_base = device.abilities().clock;
            self.position = Some(devices.position(host, device) as u32);
        }
        // The calibration reads only some batches, and can miss a device that is seldom used.
        if self.clock.is_none() {
            let anchors = clock::anchors(batch.events()).remove(&id);
            self.clock = anchors.and_then(Fit::new).map(Clock::new);
            if let Some((position, rate)) = self.position.zip(batch.dictionary.clock_rate(id)) {
                devices.list[position as usize].stated_rate = Some(rate);
            }
        }
    }
}

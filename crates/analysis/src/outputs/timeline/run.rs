//! One batch of a timeline, resolved in stored order and then sorted by time.

use super::{Call, Entry, Source, Times};
use crate::base::{NameMap, WallNs};
use crate::resolve::access::Observed;
use crate::resolve::{ResolvedEvent, Resolver, name_of};
use crate::rules::returned_ns;
use kernelscope_trace::{Batch, Event, Name, NameId};
use std::ops::Range;

/// The most names that are kept from one batch to the next.
const MOST_NAMES: usize = 1 << 14;

#[derive(Clone, Debug)]
struct Item {
    stored: Event,
    /// Positions in the run's names.
    name: u32,
    call: u32,
    attributes: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Run {
    pub(super) process: u32,
    chunk: usize,
    /// These two are in stored order.
    events: Vec<ResolvedEvent>,
    items: Vec<Item>,
    attributes: Vec<u8>,
    names: Vec<Name>,
    name_positions: NameMap<u32>,
    /// The time and the position of each event not yet taken, the earliest last.
    waiting: Vec<(WallNs, usize)>,
}

impl Run {
    pub(super) fn load(
        &mut self,
        batch: &Batch,
        chunk: usize,
        process: u32,
        resolver: &mut Resolver,
    ) {
        // An id keeps its meaning within a process, so the last batch's names serve this one too.
        if self.process != process || batch.process.is_none() || self.names.len() > MOST_NAMES {
            (self.names, self.name_positions) = Default::default();
        }
        (self.process, self.chunk) = (process, chunk);
        self.events.clear();
        self.items.clear();
        self.attributes.clear();
        let records = Vec::from_iter(batch.records());
        resolver.resolve(process, batch, 0, &records, &mut self.events);
        self.items.extend(records.iter().map(|record| {
            let [name, call] = [record.event.name(), record.event.call()].map(|id| {
                *self.name_positions.get(id, NameId::stored(id), || {
                    self.names.push(name_of(batch, id));
                    self.names.len() as u32 - 1
                })
            });
            let start = self.attributes.len();
            if !record.attributes.is_empty() {
                self.attributes.extend_from_slice(record.attributes);
            }
            Item { stored: *record.event, name, call, attributes: start..self.attributes.len() }
        }));
        self.waiting.extend(self.events.iter().enumerate().map(|(at, it)| (it.at_ns, at)).rev());
        self.waiting.sort_unstable_by(|a, b| b.cmp(a));
    }

    #[inline]
    pub(super) fn next_time(&self) -> Option<WallNs> {
        self.waiting.last().map(|&(time, _)| time)
    }

    /// Takes the earliest event, and gives its position. The run must have one left.
    #[inline]
    pub(super) fn take(&mut self) -> usize {
        self.waiting.pop().map_or(0, |(_, position)| position)
    }

    #[inline]
    pub(super) fn observed(&self, position: usize) -> Observed<'_> {
        let Item { stored: event, attributes, .. } = &self.items[position];
        let attributes = &self.attributes[attributes.clone()];
        Observed { resolved: &self.events[position], event, attributes }
    }

    #[inline(always)]
    pub(super) fn entry<'a>(
        &'a self,
        position: usize,
        resolver: &'a Resolver,
        sources: &'a [Source],
        labels: &'a [String],
    ) -> Entry<'a> {
        let (resolved, item) = (&self.events[position], &self.items[position]);
        let (event, process) = (&item.stored, &resolver.processes[self.process as usize]);
        let source = &sources[process.trace];
        Entry {
            kind: resolved.kind,
            name: &self.names[item.name as usize],
            outcome: resolved.outcome,
            times: Times::of(resolved, event, source),
            call: event.call().map(|_| Call {
                name: &self.names[item.call as usize].text,
                begin_ns: source.place(resolved.at_ns),
                end_ns: returned_ns(event).map(|ns| source.place_host(ns)),
            }),
            device: resolved.device.map(|position| labels[position as usize].as_str()),
            source,
            pid: process.definition.as_ref().map(|it| it.pid),
            access: None,
            event,
            stacks: &resolver.stacks,
            resolved,
            attributes: &self.attributes[item.attributes.clone()],
            chunk: self.chunk,
            process,
        }
    }
}

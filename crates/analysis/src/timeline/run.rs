//! One batch, judged in the order in which it was recorded and then sorted by time.

use super::{Entry, Order, Source};
use crate::clock::{self, Clock, Fit};
use crate::summary::tally::name_of;
use crate::{Outcome, judge};
use kernelscope_trace::{Batch, Event, Kind, Name, NameId, Process, ProcessId};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The most names that are kept from one batch to the next.
const MOST_NAMES: usize = 1 << 14;

#[derive(Clone, Debug)]
struct Item {
    event: Event,
    kind: Kind,
    outcome: Outcome,
    device: Option<usize>,
    attributes: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Run {
    pub(super) process: (Option<ProcessId>, Option<Process>),
    pid: Option<u32>,
    /// Its trace, and its position there.
    origin: (usize, usize),
    items: Vec<Item>,
    attributes: Vec<u8>,
    names: FxHashMap<Option<NameId>, Name>,
    /// The time and the position of each item not yet given out, the earliest last.
    waiting: Vec<(i64, usize)>,
}

impl Run {
    pub(super) fn load(&mut self, batch: &Batch, source: &mut Source, origin: (usize, usize)) {
        // An id keeps its meaning within a process, so the last batch's names serve this one too.
        let is_same_process = (self.origin.0, self.process.0) == (origin.0, batch.process);
        if !is_same_process || batch.process.is_none() || self.names.len() > MOST_NAMES {
            self.names.clear();
        }
        (self.process, self.origin) = ((batch.process, batch.dictionary.process()), origin);
        self.pid = self.process.1.as_ref().map(|it| it.pid);
        self.items.clear();
        self.attributes.clear();
        let mut anchors = None;
        for (index, record) in batch.records().enumerate() {
            let event = *record.event;
            let Some(kind) = event.kind() else { continue };
            let link = event.device().map(|device| (batch.process, device));
            // The calibration reads only some batches, and can miss a device that is seldom used.
            if let Some(link) = link.filter(|link| !source.clocks.contains_key(link))
                && let Some(found) =
                    anchors.get_or_insert_with(|| clock::anchors(batch.events())).remove(&link.1)
            {
                source.clocks.extend(Fit::new(found).map(|fit| (link, Clock::new(fit))));
            }
            let clock = link.and_then(|link| source.clocks.get_mut(&link));
            let outcome = judge(&batch.events()[index..], clock, &batch.dictionary);
            for id in [event.name(), event.call()] {
                self.names.entry(id).or_insert_with(|| name_of(batch, id));
            }
            let start = self.attributes.len();
            self.attributes.extend_from_slice(record.attributes);
            let device = link.and_then(|link| source.devices.get(&link).copied());
            self.waiting.push((source.place(event.host_begin_ns()), self.items.len()));
            let attributes = start..self.attributes.len();
            self.items.push(Item { event, kind, outcome, device, attributes });
        }
        self.waiting.sort_unstable_by(|a, b| b.cmp(a));
    }

    /// Where the next item belongs in the stream.
    #[inline]
    pub(super) fn front(&self) -> Option<Order> {
        self.waiting.last().map(|&(time, _)| (time, self.origin.0, self.pid, self.origin.1))
    }

    /// Gives the position of the item at the front, which there must be, and moves past it.
    #[inline]
    pub(super) fn advance(&mut self) -> usize {
        self.waiting.pop().map_or(0, |(_, position)| position)
    }

    #[inline]
    pub(super) fn entry<'a>(
        &'a self,
        position: usize,
        source: &'a Source,
        labels: &'a [String],
    ) -> Entry<'a> {
        let Item { ref event, kind, outcome, device, ref attributes } = self.items[position];
        Entry {
            kind,
            name: &self.names[&event.name()],
            outcome,
            times: super::Times::of(event, outcome, source),
            call: event.call().map(|id| super::Call {
                name: &self.names[&Some(id)].text,
                begin_ns: source.place(event.host_begin_ns()),
                // A count that was still growing has no end yet.
                end_ns: event
                    .host_end_ns()
                    .filter(|&ns| ns >= event.host_begin_ns())
                    .map(|ns| source.place(ns)),
            }),
            device: device.map(|position| labels[position].as_str()),
            source,
            pid: self.pid,
            access: None,
            event,
            attributes: &self.attributes[attributes.clone()],
            device_position: device,
            batch: self.origin,
            process: &self.process,
        }
    }
}

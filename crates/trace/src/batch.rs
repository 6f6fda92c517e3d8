//! A sequence of one process's events, with the definitions that they use.

use crate::Dictionary;
use kernelscope_record::{Event, ProcessId, Record};

/// The unit in which a trace is read. One value can be reused for each read.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The process that the events are from.
    pub process: Option<ProcessId>,
    /// What the events' ids stand for.
    pub dictionary: Dictionary,
    pub(crate) events: Vec<Event>,
    pub(crate) waits: Vec<u64>,
    pub(crate) attributes: Vec<u8>,
}

impl Batch {
    /// Adds a record.
    #[inline]
    pub fn push(&mut self, record: Record<'_>) {
        self.events.push(record.event.with_tail(record.waits.len(), record.attributes.len()));
        if !record.waits.is_empty() || !record.attributes.is_empty() {
            self.waits.extend_from_slice(record.waits);
            self.attributes.extend_from_slice(record.attributes);
        }
    }

    /// The events, without their wait lists and attributes.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Takes ownership of the events.
    pub fn into_events(self) -> Vec<Event> {
        self.events
    }

    /// The events, with their wait lists and attributes.
    #[inline]
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        let (mut waits, mut attributes) = (self.waits.as_slice(), self.attributes.as_slice());
        self.events.iter().map(move |event| Record {
            event,
            waits: waits.split_off(..event.wait_count()).unwrap_or_default(),
            attributes: attributes.split_off(..event.attribute_bytes()).unwrap_or_default(),
        })
    }

    /// Whether any event has a wait list or attributes.
    pub fn has_tails(&self) -> bool {
        !self.waits.is_empty() || !self.attributes.is_empty()
    }

    /// Empties the batch, and keeps its memory.
    pub fn clear(&mut self) {
        self.process = None;
        self.dictionary.clear();
        self.clear_records();
    }

    pub(crate) fn clear_records(&mut self) {
        self.events.clear();
        self.waits.clear();
        self.attributes.clear();
    }

    /// Keeps the records that `keep` accepts, given each one's position.
    pub(crate) fn retain(&mut self, keep: impl Fn(usize, &Event) -> bool) {
        if self.events.iter().enumerate().all(|(index, event)| keep(index, event)) {
            return;
        }
        let mut kept = Self::default();
        let records = self.records().enumerate().filter(|(index, it)| keep(*index, it.event));
        records.for_each(|(_, record)| kept.push(record));
        (self.events, self.waits, self.attributes) = (kept.events, kept.waits, kept.attributes);
    }
}

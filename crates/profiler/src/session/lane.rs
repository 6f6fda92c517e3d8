//! A lane is one shard of a session's events. Usually only one thread adds to a lane.

use super::State;
use super::packed_spans::{self, PackedSpans};
use super::pending::Pending;
use super::publisher::Unpublished;
use crate::Result;
use crate::error::require_name;
use crate::striped::thread_number;
use kernelscope_trace::{Batch, Event, Kind, Name, NameId, Record};
use rustc_hash::FxHashMap;
use std::mem::take;

/// How many commands may be pending before the first poll. Polling the driver costs more than
/// holding the commands.
const FIRST_SWEEP: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Lane {
    /// The number of events that the lane has ever accepted.
    pub(super) accepted: u64,
    packed_spans: PackedSpans,
    /// A cache in front of the catalog, which all threads share.
    names: FxHashMap<Box<str>, NameId>,
    full: Batch,
    /// A runtime's events, which reach the live metrics by a separate path.
    fed: Batch,
    /// How many of the packed spans and of the full events have been sent to the live metrics.
    published: (usize, usize),
    pending: Vec<Pending>,
    /// The total weight of the pending commands, now and after the last sweep. A command's parts
    /// count too, because they hold scarce counter samples.
    weight: usize,
    weight_left: usize,
}

impl Lane {
    #[inline]
    pub(super) fn record(
        &mut self,
        state: &State,
        kind: Kind,
        name: &str,
        span: (u64, u64),
    ) -> Result<()> {
        let name = match self.names.get(name) {
            Some(&id) => id,
            None => self.learn(state, name)?,
        };
        let thread = thread_number();
        if !self.packed_spans.push(kind, name, thread, span) {
            self.full.push(Record::plain(&packed_spans::event(kind, Some(name), thread, span)));
        }
        Ok(())
    }

    #[cold]
    fn learn(&mut self, state: &State, text: &str) -> Result<NameId> {
        require_name(text)?;
        let id = state.with_catalog(|it| it.name(Name { text: text.into(), ..Name::default() }))?;
        self.names.insert(text.into(), id);
        Ok(id)
    }

    #[inline]
    pub(super) fn add(&mut self, record: Record<'_>) {
        self.full.push(record);
    }

    #[inline]
    pub(super) fn feed(&mut self, record: Record<'_>) {
        self.fed.push(record);
    }

    /// Returns the events added since the last call. The lane forgets them unless `keeps` is set.
    pub(super) fn unpublished(&mut self, keeps: bool) -> Unpublished {
        if !keeps {
            let full = take(&mut self.full).into_events();
            return Unpublished { packed_spans: take(&mut self.packed_spans), full };
        }
        let now = (self.packed_spans.len(), self.full.events().len());
        let (packed_spans, full) = std::mem::replace(&mut self.published, now);
        Unpublished {
            packed_spans: self.packed_spans.after(packed_spans),
            full: self.full.events()[full..].to_vec(),
        }
    }

    /// Returns the unpublished events, plus the pending commands, whose ends will now never be
    /// seen.
    pub(super) fn final_unpublished(&mut self, keeps: bool) -> Unpublished {
        let mut unpublished = self.unpublished(keeps);
        unpublished.full.extend(self.pending.iter().flat_map(Pending::records).map(|it| *it.event));
        unpublished
    }

    pub(super) fn track(&mut self, pending: Pending, state: &State) {
        self.weight += pending.weight();
        self.pending.push(pending);
        // Waiting for the list to double avoids polling a stalled queue repeatedly.
        if self.weight >= FIRST_SWEEP.max(2 * self.weight_left) {
            self.sweep(state);
        }
    }

    /// Stores and releases the commands that have ended, and gives the number that have not.
    pub(super) fn sweep(&mut self, state: &State) -> usize {
        self.pending.retain_mut(|pending| {
            let Some(ending) = pending.running.poll() else { return true };
            pending.settle(&ending, state);
            pending.records().for_each(|record| self.full.push(record));
            self.weight -= pending.weight();
            false
        });
        self.weight_left = self.weight;
        self.pending.len()
    }

    pub(super) fn flush(&self) {
        for same in self.pending.chunk_by(|a, b| a.draft.event.queue() == b.draft.event.queue()) {
            same[0].running.flush();
        }
    }

    /// How many ended events the lane holds.
    pub(super) fn held(&self) -> usize {
        self.packed_spans.len() + self.full.events().len() + self.fed.events().len()
    }

    /// Takes the ended events.
    pub(super) fn take_held(&mut self) -> Self {
        let published = take(&mut self.published);
        let (packed_spans, full, fed) =
            (take(&mut self.packed_spans), take(&mut self.full), take(&mut self.fed));
        Self { packed_spans, full, fed, published, ..Self::default() }
    }

    /// Takes everything except the count of accepted events.
    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self { accepted: self.accepted, ..Self::default() })
    }

    /// Every event with its attributes, including pending commands.
    pub(super) fn records(&self) -> impl Iterator<Item = (Event, &[u8])> {
        let packed_spans = self.packed_spans.events().map(|event| (event, &[][..]));
        let others = self
            .full
            .records()
            .chain(self.fed.records())
            .chain(self.pending.iter().flat_map(Pending::records));
        packed_spans.chain(others.map(|Record { event, attributes, .. }| (*event, attributes)))
    }
}

//! Reads one chunk of events, whole or a part at a time.

use crate::Batch;
use crate::format::{PackedEvents, is_unknown};
use kernelscope_record::{DeviceId, State};

/// A chunk whose events stay packed until they are read. Packed events take a few bytes each.
#[derive(Clone, Debug)]
pub struct ChunkReader {
    /// The chunk's position in the trace's extents.
    pub(super) index: usize,
    /// `None` if the chunk is damaged.
    pub(super) packed: Option<PackedEvents>,
    /// For a chunk copied from a region: how many of the next records the trace's file already holds.
    pub(super) duplicates: Option<u64>,
    pub(super) unknown_events: u64,
}

impl ChunkReader {
    /// The devices that the chunk's events use, in the order of their first use.
    pub fn devices(&self) -> &[DeviceId] {
        self.packed.as_ref().map_or(&[], |packed| &packed.devices)
    }

    /// Whether no event is left to read.
    pub fn is_finished(&self) -> bool {
        self.packed.as_ref().is_none_or(|packed| packed.unread == 0)
    }

    /// For each part of `part_events` unread events, the host time at which its earliest call began.
    pub fn part_starts_ns(&self, part_events: usize) -> Vec<u64> {
        self.packed.as_ref().map(|packed| packed.part_starts_ns(part_events)).unwrap_or_default()
    }

    /// Replaces the records of `batch` with the next part, and leaves the batch's definitions alone.
    /// If the chunk turns out to be damaged, the batch is cleared.
    pub fn read(&mut self, part_events: usize, batch: &mut Batch) {
        batch.clear_records();
        if self.packed.as_mut().and_then(|packed| packed.unpack(part_events, batch)).is_none() {
            self.packed = None;
            return batch.clear();
        }
        if self.duplicates.is_some() || self.packed.as_ref().is_some_and(|it| it.has_unknown) {
            self.unknown_events += batch.events().iter().filter(|it| is_unknown(it)).count() as u64;
            let duplicates = self.duplicates.unwrap_or(0);
            self.duplicates =
                self.duplicates.map(|left| left.saturating_sub(batch.events().len() as u64));
            batch.retain(|index, event| {
                let is_withdrawn = event.status().state() == Some(State::Withdrawn);
                index as u64 >= duplicates && !is_unknown(event) && !is_withdrawn
            });
        }
    }
}

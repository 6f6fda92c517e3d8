//! Reads one process's regions, and encodes their records as chunks.

use super::observe::{Observer, Shown};
use super::output::Output;
use crate::catalog::Catalog;
use crate::format::{Encoder, Progress};
use crate::{Batch, Dictionary, Event};
use kernelscope_record::region::{self, Cursor, RegionReader, Upto};
use kernelscope_record::{ProcessId, StackId, State};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::io;

#[derive(Debug)]
struct Region {
    reader: RegionReader,
    cursor: Cursor,
    shown: Shown,
}

#[derive(Debug)]
pub(super) struct Source {
    process: ProcessId,
    regions: Vec<Region>,
    encoder: Encoder,
    /// The stacks that have been given to the output.
    stored_stacks: FxHashSet<StackId>,
    /// The output's [`stack_losses`](Output::stack_losses) when `stored_stacks` was last emptied.
    stack_losses: u64,
    /// What the chunk being encoded will have stored, by region.
    progress: BTreeMap<u64, Progress>,
}

/// What all sources share.
#[derive(Debug)]
pub(super) struct Shared {
    pub(super) catalog: Catalog,
    pub(super) output: Output,
    pub(super) scratch: Batch,
    /// Whether there is a trace to encode the records for.
    pub(super) stores: bool,
    pub(super) observer: Option<Box<dyn Observer>>,
    pub(super) unseen: Vec<Event>,
}

impl Shared {
    /// Shows the observer what is new in the scratch batch, which ends at `cursor` in `region`.
    fn show(&mut self, process: ProcessId, region: &mut Region, cursor: Cursor, is_last: bool) {
        let Some(observer) = &mut self.observer else { return };
        let events = self.scratch.events();
        let start = (cursor.lease, cursor.records - events.len() as u64);
        let unseen = region.shown.filter_unseen(start, events, is_last, &mut self.unseen);
        let dictionary = self.catalog.dictionary(process);
        observer.observe(process, unseen, dictionary);
        if !is_last {
            observer.peek_open(process, events, dictionary);
        }
    }

    fn free(&mut self, region: &Region) {
        self.output.forget(region.reader.number());
        self.catalog.free(&region.reader);
    }
}

impl Source {
    pub(super) fn new(process: ProcessId) -> Self {
        let encoder = Encoder::new(Some(process));
        Self {
            process,
            regions: Vec::new(),
            encoder,
            stored_stacks: FxHashSet::default(),
            stack_losses: 0,
            progress: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, reader: RegionReader) {
        let (cursor, shown) = Default::default();
        self.regions.push(Region { reader, cursor, shown });
    }

    /// Encodes the new records, and returns their number. `evict` bounds resident memory.
    pub(super) fn read(&mut self, upto: Upto, evict: bool, shared: &mut Shared) -> io::Result<u64> {
        let (mut total, mut index) = (0, 0);
        while let Some(region) = self.regions.get_mut(index) {
            index += 1;
            if !region.reader.has_unread(&region.cursor) {
                continue;
            }
            let mut cursor = region.cursor;
            shared.scratch.clear_records();
            region.reader.read(&mut cursor, upto, |record| shared.scratch.push(record));
            let count = shared.scratch.events().len() as u64;
            if count == 0 {
                continue;
            }
            if evict {
                region.reader.evict();
            }
            // For a process that has ended, all regions were already discovered.
            if upto == Upto::FirstOpen {
                shared.catalog.discover_definitions()?;
            }
            region.cursor = cursor;
            shared.show(self.process, region, cursor, true);
            let (region, records) = (region.reader.number(), cursor.records - count);
            let has_chunk = shared.stores
                && self.encode(Progress { region, lease: cursor.lease, records }, shared);
            total += count;
            // Releasing regions as soon as a chunk is written keeps the program from creating more.
            let before = self.regions.len();
            if has_chunk && shared.output.flush_if_due()? {
                self.release(shared);
            }
            index = index.saturating_sub(before - self.regions.len());
        }
        if shared.output.flush_if_due()? {
            self.release(shared);
        }
        Ok(total)
    }

    /// Shows the observer the records after the open record at which [`read`](Self::read) stopped.
    pub(super) fn peek_ahead(&mut self, evict: bool, shared: &mut Shared) -> io::Result<()> {
        for region in self.regions.iter_mut().filter(|it| it.reader.has_unread(&it.cursor)) {
            let mut cursor = region.cursor;
            shared.scratch.clear_records();
            region.reader.read(&mut cursor, Upto::End, |record| shared.scratch.push(record));
            if evict {
                region.reader.evict();
            }
            shared.catalog.discover_definitions()?;
            shared.show(self.process, region, cursor, false);
        }
        Ok(())
    }

    /// Encodes the scratch batch, which follows `at` in its region. Returns whether that finished a
    /// chunk.
    fn encode(&mut self, mut at: Progress, shared: &mut Shared) -> bool {
        let Shared { catalog, output, scratch, .. } = shared;
        let dictionary = catalog.dictionary(self.process);
        self.encoder.limit(output.chunk_bytes());
        let mut has_chunk = false;
        for record in scratch.records() {
            if self.encoder.is_full() {
                self.progress.insert(at.region, at);
                self.finish_chunk(dictionary, output);
                has_chunk = true;
            }
            match record.event.status().state() {
                Some(State::Withdrawn) => self.encoder.cover(record.event),
                _ => self.encoder.push(record, dictionary),
            }
            at.records += 1;
        }
        self.progress.insert(at.region, at);
        has_chunk
    }

    fn finish_chunk(&mut self, dictionary: &Dictionary, output: &mut Output) {
        let progress = Vec::from_iter(std::mem::take(&mut self.progress).into_values());
        if std::mem::replace(&mut self.stack_losses, output.stack_losses()) != self.stack_losses {
            self.stored_stacks.clear();
        }
        let mut stacks = Vec::from_iter(
            self.encoder.stacks(dictionary).filter(|&id| self.stored_stacks.insert(id)),
        );
        stacks.sort_unstable();
        output.queue_stacks(self.process, dictionary, stacks);
        output.queue(self.encoder.finish(&progress, dictionary));
    }

    /// Whether the program would get a region back if the chunk being encoded were finished now.
    pub(super) fn holds_awaited(&self) -> bool {
        let mut regions =
            self.regions.iter().filter(|it| self.progress.contains_key(&it.reader.number()));
        regions.any(|it| it.reader.is_awaited() && !it.reader.has_unread(&it.cursor))
    }

    /// Writes all that has been read, even if the chunk is small.
    pub(super) fn flush(&mut self, shared: &mut Shared) -> io::Result<()> {
        if !self.progress.is_empty() {
            let dictionary = shared.catalog.dictionary(self.process);
            self.finish_chunk(dictionary, &mut shared.output);
        }
        shared.output.flush()?;
        self.release(shared);
        Ok(())
    }

    /// Releases or frees the regions that are wholly in the trace. The output must be flushed.
    fn release(&mut self, shared: &mut Shared) {
        self.regions.retain(|region| {
            if self.progress.contains_key(&region.reader.number()) {
                return true;
            }
            // Checked before the release, so that the release is known to cover the region's last
            // lease.
            let retired = region.reader.is_retired();
            let spent = region.reader.release(&region.cursor) && retired;
            if spent {
                shared.free(region);
            }
            !spent
        });
    }

    /// Frees every region, after the last [`flush`](Self::flush).
    pub(super) fn free(self, shared: &mut Shared) {
        self.regions.iter().for_each(|region| shared.free(region));
    }

    /// The bytes that the regions count against the cap: all regions, or only those that an open
    /// record holds back.
    pub(super) fn charge(&self, only_held: bool) -> u64 {
        let regions =
            self.regions.iter().filter(|it| !only_held || it.reader.has_unread(&it.cursor));
        regions.map(|it| region::charge(it.reader.bytes()) as u64).sum()
    }

    pub(super) fn mapped(&self) -> usize {
        self.regions.len()
    }
}

//! Reads several traces as one stream of batches, in the order of the batches' first events.
//!
//! Whoever sorts the events must hold all batches that overlap in time. So when there are many
//! processes, a batch is only a small part of a chunk, and the rest of the chunk stays packed.

use super::Resolver;
use crate::base::{HostNs, ToWallClock, WallNs};
use kernelscope_trace::{Batch, ChunkReader, Dictionary, Error, ProcessId, Record, Trace};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Up to this many processes, a batch is a whole chunk.
const FEW_PROCESSES: usize = 8;
const PART_EVENTS: usize = 128;
/// Events are resolved in blocks that are small enough to stay in the processor's cache.
pub(crate) const BLOCK_EVENTS: usize = 128;

/// Gives `visit` each block of a batch's records, with the position of the block's first record.
#[inline]
pub(crate) fn for_each_block(batch: &Batch, mut visit: impl FnMut(usize, &[Record<'_>])) {
    let (mut unread, mut records) = (batch.records(), Vec::with_capacity(BLOCK_EVENTS));
    for (index, block) in batch.events().chunks(BLOCK_EVENTS).enumerate() {
        records.clear();
        match batch.has_tails() {
            true => records.extend(unread.by_ref().take(BLOCK_EVENTS)),
            false => records.extend(block.iter().map(Record::plain)),
        }
        visit(index * BLOCK_EVENTS, &records);
    }
}

/// A chunk that has unread events.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct NextBatch {
    /// No unread event of the chunk begins before this time.
    pub(crate) first_ns: WallNs,
    pub(crate) trace: usize,
    /// The chunk's position in the trace's extents.
    pub(crate) chunk: usize,
}

#[derive(Clone, Debug)]
struct OpenChunk {
    reader: ChunkReader,
    process: Option<ProcessId>,
    dictionary: Dictionary,
    /// For each unread part, when its first call began. The next part is last.
    part_starts_ns: Vec<u64>,
}

#[derive(Clone, Debug)]
pub(crate) struct BatchReader {
    unread: BinaryHeap<Reverse<NextBatch>>,
    /// By trace and chunk.
    open: FxHashMap<(usize, usize), OpenChunk>,
    /// The chunk whose dictionary the batch has borrowed.
    lender: Option<(usize, usize)>,
    to_wall_clock: Vec<ToWallClock>,
    reads_parts: bool,
    /// The batch that was read last.
    pub(crate) batch: Batch,
}

impl BatchReader {
    pub(crate) fn new(traces: &[Trace], resolver: &Resolver) -> Self {
        let to_wall_clock = Vec::from_iter(resolver.sources.iter().map(|it| it.to_wall_clock));
        let mut unread = BinaryHeap::new();
        for (trace, to_wall_clock) in to_wall_clock.iter().enumerate() {
            unread.extend(traces[trace].extents().enumerate().map(|(chunk, extent)| {
                let first_ns = to_wall_clock.convert(HostNs(extent.first_ns));
                Reverse(NextBatch { first_ns, trace, chunk })
            }));
        }
        let (open, lender, batch) = Default::default();
        let reads_parts = resolver.processes.len() > FEW_PROCESSES;
        Self { unread, open, lender, to_wall_clock, reads_parts, batch }
    }

    /// The chunks that have unread events, in no order.
    pub(crate) fn unread(&self) -> impl Iterator<Item = NextBatch> {
        self.unread.iter().map(|next| next.0)
    }

    /// A time before which no unread event begins, unless all events have been read.
    #[inline]
    pub(crate) fn watermark(&self) -> Option<WallNs> {
        self.unread.peek().map(|next| next.0.first_ns)
    }

    /// Reads the next batch, and says where it is from. A damaged batch comes empty.
    pub(crate) fn read(&mut self, traces: &mut [Trace]) -> Result<Option<NextBatch>, Error> {
        if let Some(lender) = self.lender.take().and_then(|key| self.open.get_mut(&key)) {
            std::mem::swap(&mut lender.dictionary, &mut self.batch.dictionary);
        }
        let Some(Reverse(next)) = self.unread.pop() else { return Ok(None) };
        let (key, trace, batch) =
            ((next.trace, next.chunk), &mut traces[next.trace], &mut self.batch);
        let (mut reader, mut part_starts_ns) = match self.open.remove(&key) {
            Some(open) => {
                (batch.process, batch.dictionary) = (open.process, open.dictionary);
                (open.reader, open.part_starts_ns)
            }
            None => (trace.open_chunk(next.chunk, batch)?, Vec::new()),
        };
        reader.read(if self.reads_parts { PART_EVENTS } else { usize::MAX }, batch);
        if reader.is_finished() {
            trace.note_losses(&reader);
            return Ok(Some(next));
        }
        if part_starts_ns.pop().is_none() {
            part_starts_ns.extend(reader.part_starts_ns(PART_EVENTS).into_iter().rev());
        }
        // A later part can hold an earlier call, such as a long range that was stored when it ended.
        let first = part_starts_ns.iter().map(|&ns| HostNs(ns));
        let first = first.map(|time| self.to_wall_clock[next.trace].convert(time)).min();
        self.unread.push(Reverse(NextBatch { first_ns: first.unwrap_or(next.first_ns), ..next }));
        let (process, dictionary) = (batch.process, Dictionary::default());
        self.open.insert(key, OpenChunk { reader, process, dictionary, part_starts_ns });
        self.lender = Some(key);
        Ok(Some(next))
    }
}

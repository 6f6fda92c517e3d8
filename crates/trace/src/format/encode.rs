//! Turns records into a chunk of events.
//!
//! An event's first ten words are its shape. They mostly repeat the previous event's, so only the
//! changed words are stored, and LZ4 compresses repeating cycles. An event's times are noisy, and
//! are bit-packed by column.

use super::bitpack::{self, BLOCK};
use super::chunk::{self, Header};
use super::times::{COLUMNS, Predictor};
use super::{MAX_BODY_BYTES, MAX_WAITS, Progress};
use crate::Dictionary;
use kernelscope_record::region::Definition;
use kernelscope_record::{Event, NameId, ProcessId, Record, varint, word};
use rustc_hash::FxHashSet;

pub(super) const SHAPE_WORDS: usize = word::HOST_BEGIN;

/// Chunks start small and double, so that damage destroys only a part of a short trace.
const FIRST_CHUNK_EVENTS: u32 = 256;
const FULL_CHUNK_EVENTS: u32 = 8192;
const FULL_CHUNK_BYTES: usize = MAX_BODY_BYTES / 4;

#[derive(Debug)]
pub(crate) struct Encoder {
    process: Option<ProcessId>,
    target_events: u32,
    target_bytes: usize,
    chunk: Chunk,
}

#[derive(Debug, Default)]
struct Chunk {
    events: u32,
    waits: usize,
    range_ns: Option<(u64, u64)>,
    defined: FxHashSet<Definition>,
    calls: Vec<NameId>,
    definitions: Vec<u8>,
    shapes: Vec<u8>,
    tails: Vec<u8>,
    times: Vec<u8>,
    shape: [u64; SHAPE_WORDS],
    predictor: Predictor,
    differences: [u64; COLUMNS],
    block: [[u64; BLOCK]; COLUMNS],
}

impl Encoder {
    pub(crate) fn new(process: Option<ProcessId>) -> Self {
        let (target_events, target_bytes) = (FIRST_CHUNK_EVENTS, FULL_CHUNK_BYTES);
        Self { process, target_events, target_bytes, chunk: Chunk::default() }
    }

    /// Sets the approximate size at which a chunk is full, before compression.
    #[cfg(target_os = "linux")]
    pub(crate) fn limit(&mut self, bytes: usize) {
        self.target_bytes = bytes.min(FULL_CHUNK_BYTES);
    }

    pub(crate) fn events(&self) -> u32 {
        self.chunk.events
    }

    /// Whether the chunk must be finished before another record is added. The margins leave room
    /// for the largest record with the largest definitions.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        let chunk = &self.chunk;
        let sections = [&chunk.definitions, &chunk.shapes, &chunk.tails, &chunk.times];
        chunk.events >= self.target_events
            || sections.map(Vec::len).iter().sum::<usize>() >= self.target_bytes
            || chunk.waits >= MAX_WAITS / 2
    }

    #[inline]
    pub(crate) fn push(&mut self, record: Record<'_>, dictionary: &Dictionary) {
        let chunk = &mut self.chunk;
        let event = &record.event.with_tail(record.waits.len(), record.attributes.len());
        chunk.push_shape(event, dictionary);
        chunk.push_times(event);
        for &wait in record.waits {
            varint::put(&mut chunk.tails, varint::zigzag(event.0[word::ID].wrapping_sub(wait)));
        }
        chunk.waits += record.waits.len();
        if !record.attributes.is_empty() {
            chunk.tails.extend_from_slice(record.attributes);
        }
        self.cover(event);
    }

    /// Extends the chunk's time range to include an event.
    #[inline]
    pub(crate) fn cover(&mut self, event: &Event) {
        let chunk = &mut self.chunk;
        let (first, last) = chunk.range_ns.unwrap_or((u64::MAX, 0));
        chunk.range_ns = Some((first.min(event.host_begin_ns()), last.max(event.host_last_ns())));
    }

    /// The stacks that the chunk's calls were made from.
    #[cfg(target_os = "linux")]
    pub(crate) fn stacks(&self, dictionary: &Dictionary) -> impl Iterator<Item = crate::StackId> {
        self.chunk.calls.iter().flat_map(|&call| dictionary.stacks_of(call).ids())
    }

    /// The whole chunk, header and all. The encoder is then ready for the next.
    pub(crate) fn finish(&mut self, progress: &[Progress], dictionary: &Dictionary) -> Vec<u8> {
        self.finish_as(chunk::EVENTS, progress, dictionary)
    }

    pub(crate) fn finish_as(
        &mut self,
        kind: u16,
        progress: &[Progress],
        dictionary: &Dictionary,
    ) -> Vec<u8> {
        let mut chunk = std::mem::take(&mut self.chunk);
        if chunk.events >= self.target_events {
            self.target_events = (2 * self.target_events).min(FULL_CHUNK_EVENTS);
        }
        chunk.define(Definition::Process, dictionary);
        if !(chunk.events as usize).is_multiple_of(BLOCK) {
            chunk.pack_block();
        }
        let mut expanded = Vec::new();
        for section in [&chunk.definitions, &chunk.shapes, &chunk.tails] {
            varint::put_bytes(&mut expanded, section);
        }

        let mut body = Vec::new();
        varint::put(&mut body, progress.len() as u64);
        for number in progress.iter().flat_map(|it| [it.region, it.lease, it.records]) {
            varint::put(&mut body, number);
        }
        varint::put(&mut body, expanded.len() as u64);
        varint::put_bytes(&mut body, &lz4_flex::block::compress(&expanded));
        varint::put_bytes(&mut body, &chunk.times);

        let (first_ns, last_ns) = chunk.range_ns.unwrap_or_default();
        let (events, process) = (chunk.events, self.process);
        Header { events, process, first_ns, last_ns, ..Header::of_kind(kind) }.frame(&body)
    }
}

impl Chunk {
    #[inline]
    fn push_shape(&mut self, event: &Event, dictionary: &Dictionary) {
        self.shape[word::ID] = self.shape[word::ID].wrapping_add(1);
        let differs = |index: usize| u32::from(event.0[index] != self.shape[index]) << index;
        let mut changed = (0..SHAPE_WORDS).map(differs).fold(0, |mask, bit| mask | bit);
        varint::put(&mut self.shapes, changed.into());
        if changed & (1 << word::HEAD | 1 << word::NAME) != 0 {
            if let Some(call) =
                event.call().filter(|&it| self.define(Definition::Name(it), dictionary))
            {
                self.calls.push(call);
            }
            let name = event.name().map(Definition::Name);
            for what in name.into_iter().chain(event.device().map(Definition::Device)) {
                self.define(what, dictionary);
            }
        }
        while changed != 0 {
            let index = changed.trailing_zeros() as usize;
            let difference = event.0[index].wrapping_sub(self.shape[index]);
            varint::put(&mut self.shapes, varint::zigzag(difference));
            self.shape[index] = event.0[index];
            changed &= changed - 1;
        }
    }

    /// Returns whether `what` is new to the chunk.
    fn define(&mut self, what: Definition, dictionary: &Dictionary) -> bool {
        let is_new = self.defined.insert(what);
        if is_new && let Some(attributes) = dictionary.get(what) {
            varint::put(&mut self.definitions, what.stored());
            varint::put_bytes(&mut self.definitions, attributes);
        }
        is_new
    }

    #[inline]
    fn push_times(&mut self, event: &Event) {
        self.predictor.subtract(event, &mut self.differences);
        let row = self.events as usize % BLOCK;
        for (column, difference) in self.block.iter_mut().zip(self.differences) {
            column[row] = difference;
        }
        self.events += 1;
        if row == BLOCK - 1 {
            self.pack_block();
        }
    }

    fn pack_block(&mut self) {
        for column in &self.block {
            bitpack::put(&mut self.times, column);
        }
    }
}

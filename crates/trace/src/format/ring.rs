//! The layout of a trace that keeps only its last part: which stretches of the file hold chunks.
//!
//! The layout is stored twice, right after the file header, and the two copies are written
//! alternately. So one copy is valid whenever the writer is killed, and whenever a reader reads.

use super::FILE_HEADER_BYTES;
use super::chunk::{self, HEADER_BYTES, Header};
use crate::Discarded;
use std::ops::Range;

pub(crate) const MAX_STRETCHES: usize = 40;
/// Four words, and three for each stretch.
const BODY_BYTES: usize = 8 * (4 + 3 * MAX_STRETCHES);
const CHUNK_BYTES: usize = HEADER_BYTES + BODY_BYTES;
/// Where the two copies are.
pub(crate) const PLACES: Range<u64> =
    FILE_HEADER_BYTES as u64..(FILE_HEADER_BYTES + 2 * CHUNK_BYTES) as u64;

/// Whole chunks, one after another. A stretch can grow, but what it holds never changes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stretch {
    /// Distinguishes the stretch from an earlier stretch at the same offset. It is never zero.
    pub(crate) serial: u64,
    pub(crate) offset: u64,
    pub(crate) bytes: u64,
}

impl Stretch {
    pub(crate) fn range(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.bytes)
    }
}

#[derive(Debug)]
pub(crate) struct Layout {
    /// How many layouts were written before this one.
    pub(crate) sequence: u64,
    pub(crate) limit_bytes: u64,
    pub(crate) discarded: Option<Discarded>,
    /// In the order in which they were written.
    pub(crate) stretches: Vec<Stretch>,
}

impl Layout {
    /// The layout's chunk, and the file offset at which to write it.
    #[cfg(target_os = "linux")]
    pub(crate) fn encode(&self) -> (Vec<u8>, u64) {
        let Discarded { events, whole_from_ns } = self.discarded.unwrap_or_default();
        let stretches = self.stretches.iter().flat_map(|it| [it.serial, it.offset, it.bytes]);
        let words = [self.sequence, self.limit_bytes, events, whole_from_ns].into_iter();
        let mut body: Vec<u8> = words.chain(stretches).flat_map(u64::to_le_bytes).collect();
        body.resize(BODY_BYTES, 0);
        let chunk = Header { required: true, ..Header::of_kind(chunk::LAYOUT) }.frame(&body);
        (chunk, PLACES.start + self.sequence % 2 * CHUNK_BYTES as u64)
    }

    /// The newer of the valid copies in the bytes of [`PLACES`].
    pub(crate) fn latest(places: &[u8]) -> Option<Self> {
        places.chunks_exact(CHUNK_BYTES).filter_map(Self::decode).max_by_key(|it| it.sequence)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let body = &bytes[HEADER_BYTES..];
        Header::parse(bytes)
            .filter(|it| it.kind == chunk::LAYOUT && it.body_crc == chunk::checksum(body))?;
        let words: Vec<u64> = body.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let (&[sequence, limit_bytes, events, whole_from_ns], rest) = words.split_first_chunk()?;
        let stretches = rest.as_chunks().0.iter();
        let stretches = stretches.map(|&[serial, offset, bytes]| Stretch { serial, offset, bytes });
        Some(Self {
            sequence,
            limit_bytes,
            discarded: (whole_from_ns != 0).then_some(Discarded { events, whole_from_ns }),
            stretches: stretches.take_while(|it| it.serial != 0).collect(),
        })
    }

    pub(crate) fn has(&self, stretch: &Stretch) -> bool {
        self.stretches.iter().any(|it| it.serial == stretch.serial)
    }
}

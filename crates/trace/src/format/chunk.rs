//! A chunk's header. All numbers are little-endian.
//!
//! ```text
//! byte  0  sync marker          16  events             32  last host time
//!       8  kind                 20  process            40  CRC-32 of the body
//!      10  flags                24  first host time    44  CRC-32 of bytes 0 to 43
//!      12  bytes in the body
//! ```

use kernelscope_record::ProcessId;

pub(crate) const SYNC: [u8; 8] = *b"\xf5KSCHNK\xa7";
pub(crate) const HEADER_BYTES: usize = 48;

pub(crate) const START: u16 = 1;
pub(crate) const EVENTS: u16 = 2;
pub(crate) const END: u16 = 3;
/// Laid out as `EVENTS`, with the count-only records of what a size limit left out.
pub(crate) const COUNTS: u16 = 4;
pub(crate) const COUNTERS: u16 = 5;
pub(crate) const READINGS: u16 = 6;
/// Why counters or readings are missing.
pub(crate) const MISSING: u16 = 7;
/// Where the chunks are, in a trace that keeps its last part.
pub(crate) const LAYOUT: u16 = 8;
/// Call stacks with their symbols.
pub(crate) const STACKS: u16 = 9;
/// What the threads that feed a device were doing.
pub(crate) const HOST_SAMPLES: u16 = 10;
pub(crate) const KINDS: [u16; 10] =
    [START, EVENTS, END, COUNTS, COUNTERS, READINGS, MISSING, LAYOUT, STACKS, HOST_SAMPLES];

/// A reader that does not know the chunk's kind must refuse the trace, and not skip the chunk.
const REQUIRED: u16 = 1;

/// CRC-32. A fuzzer could never produce a valid checksum, so under fuzzing every checksum is zero.
pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    if cfg!(fuzzing) { 0 } else { crc32fast::hash(bytes) }
}

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub(crate) struct Header {
    pub(crate) kind: u16,
    pub(crate) required: bool,
    pub(crate) body_bytes: u32,
    pub(crate) events: u32,
    pub(crate) process: Option<ProcessId>,
    pub(crate) first_ns: u64,
    pub(crate) last_ns: u64,
    pub(crate) body_crc: u32,
}

impl Header {
    pub(crate) fn of_kind(kind: u16) -> Self {
        Self { kind, ..Self::default() }
    }

    /// A whole chunk: this header, with the size and checksum of `body`, and then `body`.
    pub(crate) fn frame(&self, body: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(HEADER_BYTES + body.len());
        out.extend(SYNC);
        out.extend(self.kind.to_le_bytes());
        out.extend(if self.required { REQUIRED } else { 0 }.to_le_bytes());
        out.extend((body.len() as u32).to_le_bytes());
        out.extend(self.events.to_le_bytes());
        out.extend(self.process.map_or(0, ProcessId::get).to_le_bytes());
        out.extend(self.first_ns.to_le_bytes());
        out.extend(self.last_ns.to_le_bytes());
        out.extend(checksum(body).to_le_bytes());
        out.extend(checksum(&out).to_le_bytes());
        out.extend(body);
        out
    }

    /// The header at the start of `bytes`, if it is whole and its checksum matches.
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes: &[u8; HEADER_BYTES] = bytes.first_chunk()?;
        fn at<const N: usize>(bytes: &[u8; HEADER_BYTES], offset: usize) -> [u8; N] {
            std::array::from_fn(|index| bytes[offset + index])
        }
        let intact =
            bytes.starts_with(&SYNC) && checksum(&bytes[..44]) == u32::from_le_bytes(at(bytes, 44));
        intact.then(|| Self {
            kind: u16::from_le_bytes(at(bytes, 8)),
            required: u16::from_le_bytes(at(bytes, 10)) & REQUIRED != 0,
            body_bytes: u32::from_le_bytes(at(bytes, 12)),
            events: u32::from_le_bytes(at(bytes, 16)),
            process: ProcessId::new(u32::from_le_bytes(at(bytes, 20))),
            first_ns: u64::from_le_bytes(at(bytes, 24)),
            last_ns: u64::from_le_bytes(at(bytes, 32)),
            body_crc: u32::from_le_bytes(at(bytes, 40)),
        })
    }

    pub(crate) fn is_within_limits(&self) -> bool {
        self.body_bytes as usize <= super::MAX_BODY_BYTES
            && self.events as usize <= super::MAX_EVENTS
    }
}

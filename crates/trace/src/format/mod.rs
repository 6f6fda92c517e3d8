//! The bytes of a trace: a file header, then checksummed chunks. docs/trace-format.md has the full
//! specification.

mod bitpack;
pub(crate) mod chunk;
mod decode;
mod encode;
pub(crate) mod ring;
mod samples;
mod times;

pub(crate) use decode::{Decoder, PackedEvents, is_unknown, take_progress};
pub(crate) use encode::Encoder;
pub(crate) use samples::{decode_missing, decode_samples};

use crate::Problem;

/// The format version that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// The high bit and the newline reveal a file that was sent as text.
const MAGIC: [u8; 8] = *b"\x89KSCOPE\n";
pub(crate) const FILE_HEADER_BYTES: usize = 16;

/// The most bytes in a chunk's body, stored or expanded.
pub(crate) const MAX_BODY_BYTES: usize = 16 << 20;
/// The most events in a chunk.
pub(crate) const MAX_EVENTS: usize = 1 << 16;
/// The most wait list entries in a chunk.
pub(crate) const MAX_WAITS: usize = 1 << 20;
/// The most definitions in a chunk: a call, a name and a device for each event, and the process.
pub(crate) const MAX_DEFINITIONS: usize = 3 * MAX_EVENTS + 1;

/// How much of a region is in the trace, once the chunk that holds this entry has been written.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Progress {
    pub(crate) region: u64,
    pub(crate) lease: u64,
    pub(crate) records: u64,
}

/// Whether a file that begins with these bytes is a trace, of any version.
pub fn is_trace(start: &[u8]) -> bool {
    start.starts_with(&MAGIC)
}

/// The magic number, the version, and a mask of required features, of which there are none yet.
pub(crate) fn file_header() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes(), &0u32.to_le_bytes()].concat()
}

pub(crate) fn check_file_header(start: &[u8]) -> Result<(), Problem> {
    let number = |at: usize| start.get(at..)?.first_chunk().copied().map(u32::from_le_bytes);
    match (number(8), number(12)) {
        _ if start.is_empty() => Err(Problem::Empty),
        _ if MAGIC.starts_with(start) => Err(Problem::TooShort),
        _ if !is_trace(start) => Err(Problem::Foreign),
        (Some(0), _) => Err(Problem::Foreign),
        (Some(version), _) if version > VERSION => Err(Problem::NewerVersion(version)),
        (_, None) => Err(Problem::TooShort),
        (_, Some(0)) => Ok(()),
        (_, Some(_)) => Err(Problem::NewerFeature),
    }
}

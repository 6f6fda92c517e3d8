//! Finds the chunks of a file by their headers, stepping over damage.

use crate::Problem;
use crate::format::chunk::{self, HEADER_BYTES, Header};
use crate::format::ring::Layout;
use crate::format::{FILE_HEADER_BYTES, check_file_header};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

/// A cap on the missing bytes of one stretch. A layout can claim any size, and the total damage
/// must not overflow.
const MOST_LACKING: u64 = 1 << 48;

/// What a trace is read from.
pub(super) trait Source: Read + Seek + Send {
    /// Replaces `out` with up to `bytes` from `offset`.
    fn read_range(&mut self, offset: u64, bytes: usize, out: &mut Vec<u8>) -> io::Result<()> {
        out.clear();
        out.reserve(bytes);
        self.seek(SeekFrom::Start(offset))?;
        Read::take(self, bytes as u64).read_to_end(out).map(drop)
    }
}

impl<T: Read + Seek + Send> Source for T {}

/// A source that several readers share, under a lock.
#[derive(Clone)]
pub(super) struct SharedSource(Arc<Mutex<Box<dyn Source>>>);

impl SharedSource {
    pub(super) fn new(source: Box<dyn Source>) -> Self {
        Self(Arc::new(Mutex::new(source)))
    }

    pub(super) fn read_range(
        &self,
        offset: u64,
        bytes: usize,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).read_range(offset, bytes, out)
    }
}

#[derive(Debug, Default)]
pub(super) struct Index {
    /// Each chunk's header, and the offset of its body.
    pub(super) chunks: Vec<(Header, u64)>,
    /// Bytes between chunks that belong to no chunk, or to a chunk that exceeds the limits.
    pub(super) skipped_bytes: u64,
    /// Bytes after the last whole chunk.
    pub(super) torn_bytes: u64,
}

pub(super) fn check_header(source: &mut dyn Source) -> Result<(), Problem> {
    let mut bytes = Vec::new();
    source.read_range(0, FILE_HEADER_BYTES, &mut bytes)?;
    check_file_header(&bytes)
}

pub(super) fn scan(source: &mut dyn Source, layout: Option<&Layout>) -> Result<Index, Problem> {
    let (length, mut index) = (source.seek(SeekFrom::End(0))?, Index::default());
    let Some(layout) = layout else {
        scan_range(source, FILE_HEADER_BYTES as u64..length, &mut index)?;
        return Ok(index);
    };
    for stretch in &layout.stretches {
        let Range { start, end } = stretch.range();
        scan_range(source, start..end.min(length), &mut index)?;
        // A layout lists whole chunks only, so whatever else is there is damage.
        let lacking = std::mem::take(&mut index.torn_bytes) + (end - length.clamp(start, end));
        index.skipped_bytes += lacking.min(MOST_LACKING);
    }
    Ok(index)
}

fn scan_range(
    source: &mut dyn Source,
    Range { start: mut at, end: length }: Range<u64>,
    index: &mut Index,
) -> Result<(), Problem> {
    let mut bytes = Vec::new();
    // If bytes are missing from a chunk, the next begins within what its header claims.
    let (mut search_from, mut whole_until) = (at, at);
    while whole_until < length {
        source.read_range(at, HEADER_BYTES, &mut bytes)?;
        let body = at + HEADER_BYTES as u64;
        let header = Header::parse(&bytes).filter(Header::is_within_limits);
        if let Some(header) = header.filter(|it| body + u64::from(it.body_bytes) <= length) {
            if header.required && !chunk::KINDS.contains(&header.kind) {
                return Err(Problem::NewerFeature);
            }
            index.chunks.push((header, body));
            index.skipped_bytes += at.saturating_sub(whole_until);
            at = body + u64::from(header.body_bytes);
            (search_from, whole_until) = (body, at);
        } else if let Some(next) = find_header(source, search_from, length)? {
            (at, search_from) = (next, next + 1);
        } else {
            index.torn_bytes = length - whole_until;
            break;
        }
    }
    Ok(())
}

/// The offset of the first intact chunk header from `at` on.
fn find_header(source: &mut dyn Source, mut at: u64, length: u64) -> io::Result<Option<u64>> {
    const WINDOW: usize = 4096;
    let mut bytes = Vec::new();
    while at < length {
        source.read_range(at, WINDOW + HEADER_BYTES, &mut bytes)?;
        let mut markers = memchr::memmem::find_iter(&bytes, &chunk::SYNC);
        if let Some(found) = markers.find(|&found| Header::parse(&bytes[found..]).is_some()) {
            return Ok(Some(at + found as u64).filter(|&it| it < length));
        }
        at += WINDOW as u64;
    }
    Ok(None)
}

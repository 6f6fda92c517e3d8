//! Reads a trace's samples, apart from its events.

use super::index::SharedSource;
use crate::format::chunk::{self, Header};
use crate::format::decode_samples;
use crate::{Error, Samples};
use std::path::PathBuf;
use std::sync::Arc;

/// A reader of a trace's counter tables or sensor tables, in the order of their first times.
#[derive(Clone)]
pub struct SampleReader {
    pub(super) path: PathBuf,
    pub(super) source: SharedSource,
    /// Each chunk's header, and the offset of its body.
    pub(super) chunks: Arc<[(Header, u64)]>,
    pub(super) next: usize,
}

impl std::fmt::Debug for SampleReader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SampleReader").field("path", &self.path).finish_non_exhaustive()
    }
}

impl SampleReader {
    /// A host time before which no unread sample begins, or `None` when all have been read.
    pub fn unread_from_ns(&self) -> Option<u64> {
        self.chunks.get(self.next).map(|(header, _)| header.first_ns)
    }
}

impl Iterator for SampleReader {
    type Item = Result<Samples, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let &(header, offset) = self.chunks.get(self.next)?;
        self.next += 1;
        let mut bytes = Vec::new();
        Some(match self.source.read_range(offset, header.body_bytes as usize, &mut bytes) {
            Err(error) => Err(Error { path: self.path.clone(), problem: error.into() }),
            // The chunk was intact when the trace was opened, so the file has been replaced since.
            Ok(()) if chunk::checksum(&bytes) != header.body_crc => Ok(Samples::default()),
            Ok(()) => Ok(decode_samples(&bytes).unwrap_or_default()),
        })
    }
}

//! Reads a trace's samples, apart from its events.

use super::index::SharedSource;
use crate::format::chunk::{self, Header};
use crate::format::decode_samples;
use crate::{Error, Extent, HostSamples, Samples};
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

    /// `None` if the chunk is damaged, or the file has been replaced.
    fn body(&self, index: usize) -> Result<Option<Vec<u8>>, Error> {
        let ((header, offset), mut bytes) = (self.chunks[index], Vec::new());
        let read = self.source.read_range(offset, header.body_bytes as usize, &mut bytes);
        read.map_err(|error| Error { path: self.path.clone(), problem: error.into() })?;
        Ok(Some(bytes).filter(|bytes| chunk::checksum(bytes) == header.body_crc))
    }
}

impl Iterator for SampleReader {
    type Item = Result<Samples, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let body = (self.next < self.chunks.len()).then(|| self.body(self.next))?;
        self.next += 1;
        Some(body.map(|body| body.and_then(|body| decode_samples(&body)).unwrap_or_default()))
    }
}

/// A reader of a trace's chunks of host samples.
#[derive(Clone, Debug)]
pub struct HostSampleReader(pub(super) SampleReader);

impl HostSampleReader {
    /// What each chunk covers, in the order of their first times.
    pub fn extents(&self) -> impl Iterator<Item = Extent> {
        self.0.chunks.iter().map(|(header, _)| Extent::of(header))
    }

    /// The chunk at `index` of [`extents`](Self::extents). A damaged chunk has no samples.
    pub fn read(&self, index: usize) -> Result<HostSamples, Error> {
        Ok(self.0.body(index)?.and_then(|body| HostSamples::decode(&body)).unwrap_or_default())
    }
}

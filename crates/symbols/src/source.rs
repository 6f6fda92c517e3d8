//! Identifies a source file by its contents.

use rustc_hash::FxHashMap;
use std::path::Path;
use std::time::SystemTime;

/// A larger file is not a source file that anyone reads.
const MOST_BYTES: u64 = 16 << 20;

/// The XXH64 of a source file, if it is a regular file that can be read.
pub fn source_hash(path: &Path) -> Option<u64> {
    // Checked first, since opening a pipe would block.
    path.metadata().ok().filter(|it| it.is_file() && it.len() <= MOST_BYTES)?;
    Some(xxhash_rust::xxh64::xxh64(&std::fs::read(path).ok()?, 0))
}

/// The hashes of the source files of one object file.
pub(crate) struct SourceHashes {
    built: Option<SystemTime>,
    hashes: FxHashMap<String, Option<u64>>,
}

impl SourceHashes {
    pub(crate) fn as_built_at(built: Option<SystemTime>) -> Self {
        Self { built, hashes: FxHashMap::default() }
    }

    /// A file that was edited after the build has no hash, since its lines may have moved.
    pub(crate) fn get(&mut self, file: &str) -> Option<u64> {
        *self.hashes.entry(file.into()).or_insert_with(|| hash_as_of(file, self.built?))
    }
}

/// The hash of a file that has not changed since `time`.
pub(crate) fn hash_as_of(file: &str, time: SystemTime) -> Option<u64> {
    // A relative path is relative to a folder that is not known.
    let path = Some(Path::new(file)).filter(|it| it.is_absolute())?;
    source_hash(path)
        .filter(|_| path.metadata().and_then(|it| it.modified()).is_ok_and(|it| it <= time))
}

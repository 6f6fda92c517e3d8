//! Identifies a source file by its contents.

use std::path::Path;

/// A larger file is not a source file that anyone reads.
const MOST_BYTES: u64 = 16 << 20;

/// The XXH64 of a source file, if it is a regular file that can be read.
pub fn source_hash(path: &Path) -> Option<u64> {
    // Checked first, since opening a pipe would block.
    path.metadata().ok().filter(|it| it.is_file() && it.len() <= MOST_BYTES)?;
    Some(xxhash_rust::xxh64::xxh64(&std::fs::read(path).ok()?, 0))
}

//! Identifies the files that a process has mapped.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// A file's line in `/proc/PID/maps`.
#[derive(Debug, Eq, PartialEq)]
pub struct FileMapping {
    /// Where the file is mapped.
    pub addresses: Range<u64>,
    /// The file's inode.
    pub inode: u64,
    /// The file's absolute path, or its last path if the file has been deleted.
    pub path: PathBuf,
    /// Whether the file has been deleted or replaced.
    pub is_deleted: bool,
}

impl FileMapping {
    /// `None` for memory that is not a file's.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
        let mut fields = str::from_utf8(fields).ok()?.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let deleted = path.strip_suffix(b" (deleted)");
        Some(Self {
            addresses: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            inode: fields.nth(3)?.parse().ok().filter(|&inode| inode != 0)?,
            path: OsStr::from_bytes(deleted.unwrap_or(path)).into(),
            is_deleted: deleted.is_some(),
        })
    }
}

/// A file's inode, mixed with its modification time, since a file that replaces another often gets the same inode.
pub fn file_stamp(file: &Metadata) -> u64 {
    let modified_ns = file.mtime().wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec());
    file.ino() ^ (modified_ns as u64).reverse_bits()
}

//! A second copy of the trace's start, for a job that truncates the trace.

use kernelscope_record::disk::FreeSpace;
use rustix::fs::{Mode, OFlags};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Enough for some seven million launches. A copy of any longer trace would double its cost in disk space.
const MOST_BYTES: u64 = 64 << 20;
/// The copy takes at most 1/`DISK_SHARE` of the space that is free at the start.
const DISK_SHARE: u64 = 64;

/// The backup is an unnamed file, so that no folder changes and nothing is left behind.
#[derive(Debug)]
pub(super) struct Backup {
    file: File,
    limit_bytes: u64,
}

impl Backup {
    /// Makes the file on the disk of `folder`, or else in the temporary folder.
    pub(super) fn create(folder: &Path) -> io::Result<Self> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let opened = rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR);
        let file = opened.map(File::from).or_else(|_| tempfile::tempfile())?;
        let limit_bytes = (FreeSpace::of(&file)?.bytes() / DISK_SHARE).min(MOST_BYTES);
        Ok(Self { file, limit_bytes })
    }

    /// Copies a write that was made to the trace. After an error, the copy ends where that write
    /// began.
    pub(super) fn write_at(&mut self, bytes: &[u8], offset: u64) {
        let length = self.limit_bytes.saturating_sub(offset).min(bytes.len() as u64);
        if self.file.write_all_at(&bytes[..length as usize], offset).is_err() {
            self.limit_bytes = offset;
        }
    }

    /// Writes the saved part of a trace of `trace_bytes` to an empty file.
    pub(super) fn restore(&mut self, trace_bytes: u64, to: &mut File) -> io::Result<()> {
        self.file.rewind()?;
        io::copy(&mut (&self.file).take(self.limit_bytes.min(trace_bytes)), to).map(drop)
    }
}

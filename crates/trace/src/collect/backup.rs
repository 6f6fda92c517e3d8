//! A second copy of the trace, in the spool, for a job that truncates or deletes the trace.
//!
//! The trace itself stays whole, so that it needs no other file once the launcher has stored an
//! event. The copy gives way to the job and to the recording when disk space runs low.

use kernelscope_record::disk::FreeSpace;
use kernelscope_record::spool::Spool;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// The copy takes at most 1/`DISK_SHARE` of the space that would otherwise be free beyond the
/// reserve.
const DISK_SHARE: u64 = 4;
/// However little is free, the copy may keep 1/`LEAST_SHARE` of the space that was free at the
/// start, up to [`MOST_KEPT_BYTES`].
const LEAST_SHARE: u64 = 64;
const MOST_KEPT_BYTES: u64 = 64 << 20;
/// A copy that is behind the trace catches up in parts of this size.
const CATCH_UP_BYTES: u64 = 256 << 10;

#[derive(Debug)]
pub(super) struct Backup {
    /// Locked, as the trace is, which tells readers that the recording is live.
    pub(super) file: File,
    /// The copy is the same as the trace up to here.
    pub(super) bytes: u64,
    reserve_bytes: u64,
    /// The part of the copy that does not give way.
    kept_bytes: u64,
    /// Whether the copy was behind the trace, with room to grow, when that was last checked.
    pub(super) is_catching_up: bool,
}

impl Backup {
    pub(super) fn open(spool: &Spool) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(spool.backup())?;
        drop(file.try_lock());
        let free = FreeSpace::of(&file)?;
        let (reserve_bytes, kept_bytes) =
            (free.reserve_bytes(), (free.bytes() / LEAST_SHARE).min(MOST_KEPT_BYTES));
        Ok(Self { file, bytes: 0, reserve_bytes, kept_bytes, is_catching_up: true })
    }

    /// Shortens the copy to at most `bytes`.
    pub(super) fn cut(&mut self, bytes: u64) {
        if bytes < self.bytes {
            self.bytes = bytes;
            drop(self.file.set_len(bytes));
        }
    }

    /// Shortens the copy to its share of the disk, and returns that share.
    fn give_way(&mut self) -> u64 {
        let free_bytes = FreeSpace::of(&self.file).map_or(0, |free| free.bytes());
        let spare_bytes = (free_bytes + self.bytes).saturating_sub(self.reserve_bytes);
        let share_bytes = (spare_bytes / DISK_SHARE).max(self.kept_bytes);
        self.cut(share_bytes);
        share_bytes
    }

    /// Gives the copy's space back after a write to either file has failed. A quota does not show
    /// in the free space, so the copy then stays at its least.
    pub(super) fn note_failure(&mut self, error: &io::Error) {
        if error.kind() == io::ErrorKind::QuotaExceeded {
            self.reserve_bytes = u64::MAX;
        }
        self.give_way();
    }

    /// Copies a write that was made to the trace.
    pub(super) fn write_at(&mut self, bytes: &[u8], offset: u64) {
        let length = self.give_way().saturating_sub(offset).min(bytes.len() as u64);
        if offset <= self.bytes {
            match self.file.write_all_at(&bytes[..length as usize], offset) {
                Ok(()) => self.bytes = self.bytes.max(offset + length),
                Err(error) => {
                    self.cut(offset);
                    self.note_failure(&error);
                }
            }
        }
    }

    /// Copies the next part of a trace of `trace_bytes`, as far as the disk allows.
    pub(super) fn catch_up(&mut self, trace: &File, trace_bytes: u64) {
        let (wanted_bytes, before) = (self.give_way().min(trace_bytes), self.bytes);
        let mut part = vec![0; wanted_bytes.saturating_sub(before).min(CATCH_UP_BYTES) as usize];
        if !part.is_empty() && trace.read_exact_at(&mut part, before).is_ok() {
            self.write_at(&part, before);
        }
        self.is_catching_up = (before + 1..wanted_bytes).contains(&self.bytes);
    }
}

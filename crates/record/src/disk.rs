//! The reserve of disk space that a recording leaves to the program.

use rustix::fs::StatVfs;
use std::fs::File;
use std::io;
use std::path::Path;

const MOST_RESERVE_BYTES: u64 = 256 << 20;
const MOST_RESERVE_INODES: u64 = 1024;

/// What a file system has left.
pub struct FreeSpace(StatVfs);

impl FreeSpace {
    /// That of the file system which holds `path`.
    pub fn at(path: &Path) -> io::Result<Self> {
        Ok(Self(rustix::fs::statvfs(path)?))
    }

    /// That of the file system which holds `file`.
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self(rustix::fs::fstatvfs(file)?))
    }

    fn bytes(&self) -> u64 {
        self.0.f_bavail.saturating_mul(self.0.f_frsize)
    }

    /// The reserve for a recording that begins now: half of the free space, up to a limit.
    pub fn reserve_bytes(&self) -> u64 {
        (self.bytes() / 2).min(MOST_RESERVE_BYTES)
    }

    /// Gives `StorageFull` if taking `bytes` would leave less than the reserve.
    pub fn check_bytes(&self, bytes: u64, reserve_bytes: u64) -> io::Result<()> {
        // A file system that states no size has a reserve of zero.
        match reserve_bytes == 0 || self.bytes() >= bytes.saturating_add(reserve_bytes) {
            true => Ok(()),
            false => Err(io::ErrorKind::StorageFull.into()),
        }
    }

    /// Gives `StorageFull` if one more file would be among the last that the file system can hold.
    pub fn check_inodes(&self) -> io::Result<()> {
        match self.0.f_favail >= (self.0.f_files / 4).min(MOST_RESERVE_INODES) {
            true => Ok(()),
            false => Err(io::ErrorKind::StorageFull.into()),
        }
    }
}

//! Allocates and releases disk space, and keeps the reserve that a recording leaves free for the
//! program.

use rustix::fs::{FallocateFlags, StatVfs};
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

const MOST_RESERVE_BYTES: u64 = 256 << 20;

/// A file system's free space.
pub struct FreeSpace(StatVfs);

impl FreeSpace {
    /// The free space of the file system that holds `file`.
    pub fn of(file: &File) -> io::Result<Self> {
        Ok(Self(rustix::fs::fstatvfs(file)?))
    }

    /// The bytes that the user may still allocate.
    pub fn bytes(&self) -> u64 {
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
}

/// Makes a zeroed file that only the user can open.
pub fn create(path: &Path, bytes: usize) -> io::Result<File> {
    check_size_limit(bytes as u64)?;
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    if bytes != 0 {
        fill(&file, 0..bytes as u64).inspect_err(|_| drop(std::fs::remove_file(path)))?;
    }
    Ok(file)
}

/// Refuses a file size that would raise SIGXFSZ, which ends the program.
pub(crate) fn check_size_limit(bytes: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if limit < bytes => Err(io::ErrorKind::FileTooLarge.into()),
        _ => Ok(()),
    }
}

/// Allocates all the blocks of a range, since writing to a mapped hole on a full disk raises
/// SIGBUS. If the file system lacks `fallocate`, this writes to the range, so nothing else may be
/// using the range.
#[allow(unsafe_code)]
pub(crate) fn fill(file: &File, range: Range<u64>) -> io::Result<()> {
    let (offset, bytes) = (range.start as libc::off_t, (range.end - range.start) as libc::off_t);
    loop {
        // SAFETY: the descriptor is open.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), offset, bytes) } {
            0 => return Ok(()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}

/// [`fill`], for a range that others are using. A file system without `fallocate` gives
/// `Unsupported`.
pub(crate) fn fill_shared(file: &File, range: Range<u64>) -> io::Result<()> {
    fallocate(file, FallocateFlags::empty(), range)
}

pub(crate) fn punch_hole(file: &File, range: Range<u64>) -> io::Result<()> {
    fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, range)
}

fn fallocate(file: &File, flags: FallocateFlags, range: Range<u64>) -> io::Result<()> {
    let call = || rustix::fs::fallocate(file, flags, range.start, range.end - range.start);
    rustix::io::retry_on_intr(call).map_err(|error| match error {
        rustix::io::Errno::OPNOTSUPP | rustix::io::Errno::NOSYS => {
            io::ErrorKind::Unsupported.into()
        }
        _ => error.into(),
    })
}

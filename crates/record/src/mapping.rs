//! A file mapped as atomic words, which is the only sound view of memory that others write.
#![allow(unsafe_code)]

use memmap2::{MmapOptions, MmapRaw};
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering, fence};

/// Whether a mapping may be written.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Access {
    /// For readers of a trace.
    Read,
    /// For the program and its launcher.
    Write,
}

impl Access {
    pub(crate) fn open(self, path: &Path) -> io::Result<File> {
        File::options().read(true).write(self == Self::Write).open(path)
    }
}

/// The size of a page of memory, to which a mapping's offset is aligned.
#[cfg(target_os = "linux")]
pub(crate) fn page_bytes() -> usize {
    // SAFETY: this takes only a number.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[derive(Debug)]
pub(crate) struct Mapping(MmapRaw);

impl Mapping {
    /// Maps the whole file at `path`, which must hold at least `min_words`.
    pub(crate) fn open(path: &Path, access: Access, min_words: usize) -> io::Result<Self> {
        Self::of(&access.open(path)?, access, min_words)
    }

    /// Maps the whole of an open file, which must hold at least `min_words`.
    pub(crate) fn of(file: &File, access: Access, min_words: usize) -> io::Result<Self> {
        if file.metadata()?.len() < 8 * min_words as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match access {
            Access::Read => MmapOptions::new().map_raw_read_only(file),
            Access::Write => MmapOptions::new().map_raw(file),
        }
        .map(Self)
    }

    /// Maps `bytes` of a file from `offset`, which is a multiple of 8.
    pub(crate) fn part_of(
        file: &File,
        access: Access,
        offset: u64,
        bytes: usize,
    ) -> io::Result<Self> {
        if file.metadata()?.len() < offset + bytes as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut options = MmapOptions::new();
        match access {
            Access::Read => options.offset(offset).len(bytes).map_raw_read_only(file),
            Access::Write => options.offset(offset).len(bytes).map_raw(file),
        }
        .map(Self)
    }

    /// Zeroed memory with no file behind it.
    pub(crate) fn vacant(bytes: usize) -> io::Result<Self> {
        MmapOptions::new().len(bytes).map_anon().map(|memory| Self(memory.into()))
    }

    /// Maps a part of a file over these addresses.
    #[cfg(target_os = "linux")]
    pub(crate) fn occupy(&self, file: &File, offset: u64) -> io::Result<()> {
        self.replace(libc::MAP_SHARED, std::os::fd::AsRawFd::as_raw_fd(file), offset)
    }

    /// Unmaps the file, and leaves zeroed memory at its addresses.
    #[cfg(target_os = "linux")]
    pub(crate) fn vacate(&self) {
        drop(self.replace(libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, -1, 0));
    }

    #[cfg(target_os = "linux")]
    fn replace(&self, flags: libc::c_int, descriptor: libc::c_int, offset: u64) -> io::Result<()> {
        let (start, access) = (self.0.as_mut_ptr().cast(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the addresses are this mapping's own, and stay readable and writable. Their
        // contents are accessed only through atomics, which another process could change just as
        // well.
        match unsafe {
            libc::mmap(
                start,
                self.0.len(),
                access,
                flags | libc::MAP_FIXED,
                descriptor,
                offset as _,
            )
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    #[inline]
    pub(crate) fn words(&self) -> &[AtomicU64] {
        // SAFETY: a mapping is aligned to a word and lives as long as `self`, any bits are a valid
        // `AtomicU64`, and every process accesses these bytes only through atomics.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }

    /// An acquiring load, in the form that is allowed on read-only memory.
    #[inline]
    pub(crate) fn load(&self, index: usize) -> u64 {
        let value = self.words()[index].load(Ordering::Relaxed);
        fence(Ordering::Acquire);
        value
    }

    #[inline]
    pub(crate) fn store(&self, index: usize, value: u64) {
        self.words()[index].store(value, Ordering::Release);
    }

    /// Maps all pages for writing at once, which costs far less than a fault for each.
    #[cfg(target_os = "linux")]
    pub(crate) fn populate(&self) {
        // Linux before 5.14 refuses, and the pages are then faulted in one by one.
        drop(self.0.advise(memmap2::Advice::PopulateWrite));
    }

    /// Takes the pages out of this process's resident memory. The file keeps their contents.
    #[cfg(target_os = "linux")]
    pub(crate) fn evict(&self) {
        // SAFETY: on a shared file mapping this changes no byte; a later access maps it back.
        drop(unsafe { self.0.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) });
    }
}

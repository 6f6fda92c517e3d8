//! File systems and descriptors.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Whether code can be loaded from a folder.
pub(crate) fn allows_programs(folder: &Path) -> bool {
    // SAFETY: the descriptor is open, and the structure is plain numbers.
    File::open(folder).is_ok_and(|folder| unsafe {
        let mut system: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(folder.as_raw_fd(), &mut system) != 0 || system.f_flag & libc::ST_NOEXEC == 0
    })
}

/// Asks that files made in a folder be overwritten in place. On Btrfs, writing to a mapping would
/// otherwise take new blocks, and raise SIGBUS in the program once there are none.
pub(crate) fn overwrite_in_place(folder: &Path) {
    const FS_NOCOW_FL: libc::c_int = 0x0080_0000;
    let Ok(folder) = File::open(folder) else { return };
    let mut flags: libc::c_int = 0;
    // SAFETY: both requests take a pointer to an `int`. Other file systems refuse or ignore this.
    unsafe {
        if libc::ioctl(folder.as_raw_fd(), libc::FS_IOC_GETFLAGS, &mut flags) == 0 {
            libc::ioctl(folder.as_raw_fd(), libc::FS_IOC_SETFLAGS, &(flags | FS_NOCOW_FL));
        }
    }
}

/// Frees the disk space of a large file that has one name, and that nobody else has open or mapped.
pub(crate) fn empty_if_unused(file: &File) {
    const LARGE_BYTES: u64 = 1 << 20;
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: these take only numbers.
    let set =
        |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) == 0 };
    // Linux gives a write lease only on a file that is open once. Another open would then raise a
    // signal, and SIGURG, unlike the usual SIGIO, is ignored.
    if file.metadata().is_ok_and(|it| it.len() > LARGE_BYTES && it.nlink() == 1)
        && set(F_SETSIG, libc::SIGURG)
        && set(libc::F_SETLEASE, libc::F_WRLCK)
    {
        set(libc::F_SETLEASE, libc::F_UNLCK);
        drop(file.set_len(0));
    }
}

/// A file in memory, which shows by its name among this process's descriptors in `/proc`.
pub(crate) fn memory_file(name: &std::ffi::CStr, contents: &[u8]) -> io::Result<File> {
    // SAFETY: the name ends in a zero, and nothing else owns the new descriptor.
    let mut file = unsafe {
        match libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) {
            ..0 => return Err(io::Error::last_os_error()),
            descriptor => File::from_raw_fd(descriptor),
        }
    };
    file.write_all(contents).map(|()| file)
}

/// Raises the limit on open files as far as it goes, for a cluster's worth of traces.
pub(crate) fn allow_many_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for both calls.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            libc::setrlimit(
                libc::RLIMIT_NOFILE,
                &libc::rlimit { rlim_cur: limit.rlim_max, ..limit },
            );
        }
    }
}

/// Closes the descriptors that came from the launcher's parent, and points the standard streams at
/// `/dev/null`, so that nobody who reads a pipe waits for this process.
pub(crate) fn close_inherited_files() {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<libc::c_int> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    let Ok(nothing) = File::options().read(true).write(true).open("/dev/null") else { return };
    for descriptor in open {
        // SAFETY: all that this program opens is close-on-exec, so no Rust value owns the others.
        unsafe {
            match libc::fcntl(descriptor, libc::F_GETFD) {
                _ if descriptor <= 2 => libc::dup2(nothing.as_raw_fd(), descriptor),
                0 => libc::close(descriptor),
                _ => 0,
            };
        }
    }
}

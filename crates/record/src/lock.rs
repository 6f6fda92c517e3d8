//! A lock on one byte of a file, which lasts while the file stays open or mapped.
//!
//! The kernel releases it at exit and at `exec`. Unlike a process id, the lock means the same in
//! every PID namespace.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;

/// The type of lock that the call leaves in its argument, if it succeeds.
fn request(file: &File, command: libc::c_int, kind: libc::c_int, offset: u64) -> Option<i32> {
    // SAFETY: the structure is plain numbers, and valid for the call.
    unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        (lock.l_type, lock.l_start, lock.l_len) = (kind as _, offset as _, 1);
        (libc::fcntl(file.as_raw_fd(), command, &mut lock) == 0).then_some(lock.l_type.into())
    }
}

/// Takes a shared lock, and returns whether that worked.
pub(crate) fn take(file: &File, offset: u64) -> bool {
    request(file, libc::F_OFD_SETLK, libc::F_RDLCK, offset).is_some()
}

/// Whether another open file description holds the lock, or `None` if the file system cannot say.
pub(crate) fn is_held(file: &File, offset: u64) -> Option<bool> {
    request(file, libc::F_OFD_GETLK, libc::F_WRLCK, offset).map(|kind| kind != libc::F_UNLCK)
}

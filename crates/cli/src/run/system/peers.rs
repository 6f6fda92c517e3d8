//! The process at the other end of a Unix socket.

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// `T` must be plain numbers.
unsafe fn option<T>(socket: &UnixStream, name: libc::c_int) -> Option<T> {
    let mut length = size_of::<T>() as libc::socklen_t;
    // SAFETY: the value has the room that is stated, and any bits are a valid `T`.
    unsafe {
        let mut value: T = std::mem::zeroed();
        let place = (&raw mut value).cast();
        (libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, name, place, &mut length) == 0)
            .then_some(value)
    }
}

/// The id, in this PID namespace, of the process that connected.
pub(crate) fn peer_pid(socket: &UnixStream) -> Option<u32> {
    // SAFETY: the credentials are plain numbers.
    let pid = unsafe { option::<libc::ucred>(socket, libc::SO_PEERCRED) }?.pid as u32;
    // gVisor answers with the caller's own id.
    Some(pid).filter(|&pid| pid != 0 && pid != std::process::id())
}

#[derive(Debug)]
pub(crate) struct Pidfd(OwnedFd);

impl Pidfd {
    /// The pidfd of the process that connected. From Linux 6.16, that process may already have been
    /// reaped.
    pub(crate) fn of_peer(socket: &UnixStream) -> Option<Self> {
        // SAFETY: this option gives a new descriptor, which nothing else owns.
        unsafe { option(socket, libc::SO_PEERPIDFD).map(|it| Self(OwnedFd::from_raw_fd(it))) }
    }

    /// The wait status, once the process has been reaped. Linux before 6.15 gives an error instead.
    pub(crate) fn wait_status(&self) -> io::Result<Option<i32>> {
        let wanted = u64::from(libc::PIDFD_INFO_EXIT);
        // SAFETY: the structure is plain numbers, and the request holds its size.
        unsafe {
            let mut info: libc::pidfd_info = std::mem::zeroed();
            info.mask = wanted;
            match libc::ioctl(self.0.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) {
                0 => Ok((info.mask & wanted != 0).then_some(info.exit_code)),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }
}

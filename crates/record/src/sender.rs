//! The user who sent a datagram, as the kernel states it.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;

/// The user id of the next datagram's sender. The datagram stays in the socket, which must have `SO_PASSCRED`.
///
/// rustix's credentials cannot hold the process id zero, which a sender in another PID namespace has.
pub(crate) fn peek_user(socket: &UnixDatagram) -> Option<u32> {
    #[repr(C)]
    struct Ancillary {
        header: libc::cmsghdr,
        credentials: libc::ucred,
    }
    // SAFETY: both structures are plain numbers and pointers, and the buffer has the length that is stated.
    unsafe {
        let (mut ancillary, mut message): (Ancillary, libc::msghdr) = std::mem::zeroed();
        message.msg_control = (&raw mut ancillary).cast();
        message.msg_controllen = size_of::<Ancillary>() as _;
        let is_received = libc::recvmsg(socket.as_raw_fd(), &mut message, libc::MSG_PEEK) >= 0;
        let has_credentials = is_received && ancillary.header.cmsg_type == libc::SCM_CREDENTIALS;
        has_credentials.then_some(ancillary.credentials.uid)
    }
}

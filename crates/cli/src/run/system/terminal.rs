//! The controlling terminal.

use std::fs::File;
use std::os::fd::AsRawFd;

#[derive(Debug)]
pub(crate) struct Terminal(File);

impl Terminal {
    pub(crate) fn open() -> Option<Self> {
        File::open("/dev/tty").ok().map(Self)
    }

    /// The process group that is in the foreground.
    pub(crate) fn foreground(&self) -> Option<u32> {
        // SAFETY: the descriptor is open.
        unsafe { libc::tcgetpgrp(self.0.as_raw_fd()) }.try_into().ok()
    }

    pub(crate) fn give_to(&self, group: u32) {
        // SAFETY: the descriptor is open.
        unsafe { libc::tcsetpgrp(self.0.as_raw_fd(), group as libc::pid_t) };
    }
}

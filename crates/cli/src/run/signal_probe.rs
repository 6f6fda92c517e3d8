//! Distinguishes a signal that was sent to the whole process group from one sent to the launcher
//! alone.
//!
//! The program has already received a signal to the group, and must not get it twice. A signal to the launcher alone
//! must be passed on.
//! A signal does not say where it was sent. So a small process, the probe, waits in the same group with its signals
//! blocked, and the launcher asks whether the probe received the signal too.
//!
//! The probe also continues the launcher, if the launcher has stopped with the program and the program alone is
//! continued or killed.

use super::procfs::is_stopped;
use super::system::{self, Signals};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub(crate) const COMMAND: &str = "signal-probe";

/// How long the kernel may take to deliver a signal to the rest of a group.
const DELIVERY_TIME: Duration = Duration::from_millis(20);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// In place of a signal's number, this asks for a wake-up. The program's id follows.
const WAKE_WITH: u8 = 0;
const WAKE_CHECK_EVERY: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(super) struct SignalProbe {
    child: Option<Child>,
    socket: UnixStream,
}

impl SignalProbe {
    /// Starts the probe. The signals must be blocked already, so that the probe inherits the mask. Without a probe,
    /// every signal is passed on.
    pub(super) fn start() -> Option<Self> {
        let (socket, other_end) = UnixStream::pair().ok()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT)).ok()?;
        // The probe has a different name, so that `pkill kernelscope` does not look like a signal
        // to the group.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("kscope").arg(COMMAND);
        command.stdin(OwnedFd::from(other_end)).stdout(Stdio::null()).stderr(Stdio::null());
        Some(Self { child: Some(command.spawn().ok()?), socket })
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.as_ref().map_or(0, Child::id)
    }

    /// Forgets a probe that has been reaped, whose id may be another process's by now.
    pub(super) fn forget(mut self) {
        self.child = None;
    }

    /// Asks the probe to continue the launcher once `program` is no longer stopped. The next
    /// request cancels the wake-up.
    pub(super) fn wake_with(&mut self, program: u32) -> bool {
        self.socket.write_all(&[&[WAKE_WITH][..], &program.to_le_bytes()].concat()).is_ok()
    }

    pub(super) fn has_received(&mut self, signal: i32) -> bool {
        let mut answer = [0];
        let asked = self
            .socket
            .write_all(&[signal as u8])
            .and_then(|()| self.socket.read_exact(&mut answer));
        asked.is_ok() && answer == [signal as u8]
    }
}

impl Drop for SignalProbe {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            drop(child.kill().and_then(|()| child.wait()));
        }
    }
}

/// The probe's main loop, which ends when the launcher does.
pub(crate) fn serve() -> u8 {
    let answer_all = || -> io::Result<()> {
        let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        system::close_inherited_files();
        let mut asked = [0];
        let (launcher, mut stopped_program) = (std::os::unix::process::parent_id(), None);
        loop {
            socket.set_read_timeout(stopped_program.map(|_| WAKE_CHECK_EVERY))?;
            match socket.read_exact(&mut asked) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    if stopped_program.is_some_and(|it| !is_stopped(it)) && is_stopped(launcher) {
                        system::send(launcher, libc::SIGCONT);
                    }
                    continue;
                }
                other => other?,
            }
            stopped_program = None;
            if asked == [WAKE_WITH] {
                let mut program = [0; 4];
                socket.read_exact(&mut program)?;
                stopped_program = Some(u32::from_le_bytes(program));
                continue;
            }
            socket.write_all(&[if Signals::take_one(asked[0].into(), DELIVERY_TIME) {
                asked[0]
            } else {
                0
            }])?;
        }
    };
    drop(answer_all());
    0
}

//! Finds out how each process that has the agent ends, at any depth below the program.
//!
//! From Linux 6.15 a pidfd gives the wait status. Before that, the status is known only if the
//! launcher reaps the process or sees it exiting in `/proc`. An unknown end is never reported as a
//! crash.

use crate::run::procfs::Stat;
use crate::run::system::{self, Pidfd};
use kernelscope_record::announcement::Announcement;
use kernelscope_trace::{Children, Exit, KilledChild, ProcessId};
use std::collections::BTreeMap;
use std::os::unix::net::UnixStream;

/// Half of the usual limit on open files. Further processes are watched in `/proc`.
const MOST_PIDFDS: usize = 512;

#[derive(Debug)]
struct Watched {
    latest: Announcement,
    /// How many ids the process has had in the recording: one for each executable that recorded.
    images: u64,
    pidfd: Option<Pidfd>,
    end: Option<End>,
}

#[derive(Clone, Copy, Debug)]
enum End {
    Known(Exit),
    Unknown,
}

impl End {
    fn of(wait_status: i32) -> Self {
        Self::Known(Exit::from_wait_status(wait_status as u64))
    }
}

impl Watched {
    fn poll_pidfd(&mut self) {
        match self.pidfd.as_ref().filter(|_| self.end.is_none()).map(Pidfd::wait_status) {
            Some(Ok(status)) => self.end = status.map(End::of),
            Some(Err(_)) => self.pidfd = None,
            None => {}
        }
    }

    fn poll_proc(&mut self, pid: u32) {
        self.end = self.end.or_else(|| match Stat::of(pid) {
            Some(stat) => stat.killed_status().map(End::of),
            None => (!system::exists(pid)).then_some(End::Unknown),
        });
    }
}

#[derive(Debug, Default)]
pub(super) struct Endings {
    /// By pid in this PID namespace.
    watched: BTreeMap<u32, Watched>,
    children: Children,
    /// The processes that SIGTERM ended. A worker pool also ends its workers that way after their
    /// work is done.
    terminated: Vec<KilledChild>,
    /// How many of the recording's ids belong to processes that ended by themselves, or whose
    /// signal is reported.
    accounted_for: u64,
}

impl Endings {
    pub(super) fn announced(&mut self, pid: u32, new: Announcement, connection: &UnixStream) {
        let has_room = self.watched.len() < MOST_PIDFDS;
        let watched = self.watched.entry(pid).or_insert_with(|| Watched {
            latest: new.clone(),
            images: 0,
            pidfd: has_room.then(|| Pidfd::of_peer(connection)).flatten(),
            end: None,
        });
        watched.images += u64::from(new.process.is_some());
        watched.latest = Announcement { process: new.process.or(watched.latest.process), ..new };
    }

    pub(super) fn program_ended(&mut self, pid: u32) {
        self.accounted_for += self.watched.remove(&pid).map_or(0, |program| program.images);
    }

    pub(super) fn reaped(&mut self, pid: u32, status: i32) {
        if let Some(watched) = self.watched.get_mut(&pid) {
            watched.end = Some(End::of(status));
        }
    }

    pub(super) fn poll_pidfds(&mut self) {
        self.watched.values_mut().for_each(Watched::poll_pidfd);
    }

    pub(super) fn poll_proc(&mut self) {
        let without_pidfd = self.watched.iter_mut().filter(|(_, it)| it.pidfd.is_none());
        without_pidfd.for_each(|(&pid, watched)| watched.poll_proc(pid));
    }

    /// Polls one last time, and treats the result as final.
    pub(super) fn end_all(&mut self) {
        for (&pid, watched) in &mut self.watched {
            // In this order, a process that is reaped between the two checks is not missed.
            let killed_status = Stat::of(pid).and_then(|stat| stat.killed_status());
            watched.poll_pidfd();
            watched.end = watched.end.or(killed_status.map(End::of)).or(Some(End::Unknown));
        }
    }

    /// Counts the processes that have ended, and stops watching them.
    pub(super) fn settle(&mut self) {
        self.watched.retain(|_, watched| {
            let Announcement { process, pid, exit_code, ref name } = watched.latest;
            match watched.end {
                None => return true,
                Some(End::Unknown) => {
                    if let Some(code) = exit_code {
                        self.accounted_for += watched.images;
                        self.children.add_exit(code);
                    }
                }
                Some(End::Known(Exit::Code(code))) => {
                    self.accounted_for += watched.images;
                    self.children.add_exit(code);
                }
                Some(End::Known(Exit::Signal(signal))) => {
                    let child = KilledChild { process, pid, name: name.clone(), signal };
                    if i32::from(signal) != libc::SIGTERM {
                        self.accounted_for += watched.images;
                        self.children.add(child);
                    } else if process.is_some() {
                        self.terminated.push(child);
                    }
                }
            }
            false
        });
    }

    /// `recorded` is the number of ids that the recording gave out.
    pub(super) fn conclude(
        &mut self,
        recorded: u64,
        left_commands: impl Fn(ProcessId) -> bool,
    ) -> Children {
        for child in self.terminated.drain(..).filter(|it| it.process.is_some_and(&left_commands)) {
            self.accounted_for += 1;
            self.children.add(child);
        }
        Children { cut_off: recorded.saturating_sub(self.accounted_for), ..self.children.clone() }
    }
}

//! Watches the program's processes for what their records cannot show: how each process ends, and
//! which have no agent.

mod announcements;
mod drivers;
mod endings;
mod tree;
mod unrecorded;

use super::system;
use announcements::Listener;
use endings::Endings;
use kernelscope_record::announcement::SPOOL_FILE;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::spool::{Access, Spool};
use kernelscope_trace::{Children, Exit, ProcessId};
use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};
use unrecorded::Unrecorded;

/// Reading `/proc` takes at most 1/N of one core.
const SCAN_SHARE: u32 = 50;
/// Scanning may exceed that share for this long, as when the program starts many processes at once.
const SCAN_BURST: Duration = Duration::from_secs(1);
const SHORTEST_SCAN_INTERVAL: Duration = Duration::from_millis(1);
/// Until then the program is still being loaded, and a scan would only compete with that.
const FIRST_SCAN_DELAY: Duration = Duration::from_millis(2);
const MOST_NEWLY_RECORDING: usize = 256;

#[derive(Debug)]
pub(super) struct Descendants {
    control: Control,
    listener: Option<Listener>,
    endings: Endings,
    unrecorded: Unrecorded,
    /// The pids and the ids of the latest processes that have begun to record.
    newly_recording: Vec<(u32, ProcessId)>,
    program_exit: Option<Exit>,
    next_scan: Instant,
    /// The time at which the scans so far will be back within their CPU share.
    repaid_at: Instant,
    /// An agent that has lost the spool's variables reads their values from this file.
    _spool_file: Option<File>,
}

impl Descendants {
    /// Call this after the launcher's own helper processes have started, and before the program
    /// starts.
    pub(super) fn expect(spool: &Spool, agent: &Path) -> io::Result<Self> {
        let control = Control::open(spool, Access::Write)?;
        let values = spool.variables().map(|(_, value)| [value.as_encoded_bytes(), b"\0"].concat());
        Ok(Self {
            listener: Listener::bind(&control).ok(),
            control,
            endings: Endings::default(),
            unrecorded: Unrecorded::new(agent),
            newly_recording: Vec::new(),
            program_exit: None,
            next_scan: Instant::now() + FIRST_SCAN_DELAY,
            repaid_at: Instant::now(),
            _spool_file: system::memory_file(SPOOL_FILE, &values.concat()).ok(),
        })
    }

    /// Whether any process has recorded anything.
    pub(super) fn have_recorded(&self) -> bool {
        self.control.get(Field::Processes) != 0
    }

    pub(super) fn take_newly_recording(&mut self) -> Vec<(u32, ProcessId)> {
        std::mem::take(&mut self.newly_recording)
    }

    /// The pids of the processes that the last scan found.
    pub(super) fn running(&self) -> Vec<u32> {
        self.unrecorded.pids().collect()
    }

    /// Records the wait status of the program, whose end is not listed among its children's.
    pub(super) fn program_ended(&mut self, pid: u32, status: i32) {
        self.program_exit = Some(Exit::from_wait_status(status as u64));
        self.hear();
        self.endings.program_ended(pid);
    }

    /// Records the wait status of an orphan.
    pub(super) fn reaped(&mut self, pid: u32, status: i32) {
        self.hear();
        self.endings.reaped(pid, status);
    }

    /// Notes that the agent's file was missing since the last poll.
    pub(super) fn agent_was_missing(&mut self) {
        self.unrecorded.was_agent_missing = true;
    }

    pub(super) fn poll(&mut self) {
        self.settle();
        self.endings.poll_pidfds();
        if Instant::now() >= self.next_scan {
            let before = system::thread_cpu_time();
            self.endings.poll_proc();
            self.unrecorded.scan();
            let (now, took) = (Instant::now(), system::thread_cpu_time().saturating_sub(before));
            self.repaid_at = self.repaid_at.max(now) + SCAN_SHARE * took;
            let debt = self.repaid_at - now;
            self.next_scan = now + debt.saturating_sub(SCAN_BURST).max(SHORTEST_SCAN_INTERVAL);
        }
    }

    /// Judges the processes that the last poll found ended. All that they announced has arrived by now.
    fn settle(&mut self) {
        self.hear();
        self.endings.settle();
        let is_killed = self.program_exit.and_then(Exit::signal).is_some();
        self.unrecorded.settle(is_killed, &self.control);
    }

    fn hear(&mut self) {
        let Some(listener) = &mut self.listener else { return };
        listener.receive(&self.control, |pid, announcement, connection| {
            self.unrecorded.has_agent(pid);
            let has_room = self.newly_recording.len() < MOST_NEWLY_RECORDING;
            self.newly_recording
                .extend(announcement.process.filter(|_| has_room).map(|id| (pid, id)));
            self.endings.announced(pid, announcement, connection);
        });
    }

    /// Scans one last time. `left_commands` tells whether a process ended with commands unfinished.
    pub(super) fn finish(&mut self, left_commands: impl Fn(ProcessId) -> bool) -> Children {
        self.settle();
        self.endings.end_all();
        self.unrecorded.end_all();
        self.settle();
        self.unrecorded.report_rest(&self.control);
        self.endings.conclude(self.control.get(Field::Processes), left_commands)
    }
}

//! The launcher's loop: collects records, passes signals on, and waits for the program.

use super::agent::Agent;
use super::counters::Counters;
use super::descendants::Descendants;
use super::destination::Destination;
use super::live::Live;
use super::sampling::Sampling;
use super::signal_probe::SignalProbe;
use super::system::{self, EndTime, Reaped, Signals};
use super::{job_control, stuck, survivors};
use kernelscope_trace::{Children, Collector, Exit};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// The shortest and the longest sleep between polls of the regions. A program that launches as
/// fast as it can fills its reusable regions in about the longest sleep.
const SHORTEST_SLEEP: Duration = Duration::from_micros(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(8);
/// A pass that finds this many records is followed by another pass at once.
const BUSY_RECORDS: u64 = 4096;
const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);
/// How long descendants get to end after the program, as helpers that watch a pipe do.
const GRACE: Duration = Duration::from_millis(250);

/// What is at the trace's path when `run` returns.
#[derive(Debug)]
pub(super) enum Kept {
    Trace(PathBuf),
    /// The program failed and recorded nothing, so this earlier trace was not replaced.
    Earlier(PathBuf),
    /// No trace was asked for.
    Nothing,
    /// The program removed the trace, and there was no place to write it again.
    Lost(anyhow::Error),
}

#[derive(Debug)]
pub(super) struct Finished {
    pub(super) kept: Kept,
    pub(super) closed: io::Result<()>,
    pub(super) children: Children,
}

#[derive(Debug)]
pub(super) struct Supervisor {
    collector: Collector,
    signals: Signals,
    counters: Option<Counters>,
    pub(super) sampling: Option<Sampling>,
    live: Live,
    descendants: Descendants,
    destination: Option<Destination>,
    agent: Agent,
    sleep: Duration,
    next_checkpoint: Instant,
}

impl Supervisor {
    pub(super) fn new(
        collector: Collector,
        signals: Signals,
        counters: Option<Counters>,
        live: Live,
        descendants: Descendants,
        destination: Option<Destination>,
        agent: Agent,
    ) -> Self {
        Self {
            collector,
            signals,
            counters,
            sampling: None,
            live,
            descendants,
            destination,
            agent,
            sleep: SHORTEST_SLEEP,
            next_checkpoint: Instant::now() + CHECKPOINT_EVERY,
        }
    }

    /// Collects once, and sleeps until a signal arrives or the next poll is due. An error, such as a full
    /// disk, leaves the records in their regions for the next try.
    fn step(&mut self) -> Option<i32> {
        if !self.agent.keep_in_place() {
            self.descendants.agent_was_missing();
        }
        self.descendants.poll();
        if self.descendants.have_recorded() {
            self.destination.iter_mut().for_each(Destination::take_path);
        }
        self.sleep = match self.collector.collect() {
            Ok(BUSY_RECORDS..) => Duration::ZERO,
            Ok(256..) => SHORTEST_SLEEP,
            _ => (2 * self.sleep).clamp(SHORTEST_SLEEP, LONGEST_SLEEP),
        };
        if let Some(counters) = &mut self.counters {
            counters.exchange(&mut self.collector);
        }
        if let Some(sampling) = &mut self.sampling {
            sampling.exchange(&mut self.descendants, &self.live.totals(), &mut self.collector);
        }
        self.live.serve(&mut self.collector);
        if Instant::now() >= self.next_checkpoint {
            drop(self.collector.checkpoint(survivors::has_ended));
            self.next_checkpoint = Instant::now() + CHECKPOINT_EVERY;
        }
        self.signals.wait(self.sleep)
    }

    /// Runs until the program has ended, and returns its exit status and the host time of its end.
    pub(super) fn follow(&mut self, program: u32, mut probe: Option<SignalProbe>) -> (Exit, u64) {
        let (mut explain_at, mut end_time) = (None, EndTime::watch(program));
        loop {
            match self.step() {
                Some(libc::SIGCHLD) => {
                    if let Some(status) = self.reap(program, &mut probe) {
                        let ended_ns = end_time.take_ns();
                        return (self.note_end(program, status, ended_ns), ended_ns);
                    }
                }
                Some(signal) => {
                    let went_to_group =
                        probe.as_mut().is_some_and(|probe| probe.has_received(signal));
                    match signal {
                        _ if went_to_group && system::shares_group(program) => {}
                        libc::SIGCONT => job_control::resume(program),
                        _ if system::is_stop(signal) => {
                            system::send_with_own_group(program, signal)
                        }
                        _ => system::send(program, signal),
                    }
                    if signal == libc::SIGINT {
                        explain_at.get_or_insert(Instant::now() + stuck::GRACE_PERIOD);
                    }
                }
                None if explain_at.take_if(|at| Instant::now() >= *at).is_some() => {
                    self.destination.iter().for_each(|it| stuck::explain(it.path(), program));
                }
                None => {}
            }
        }
    }

    /// Reaps every child that has ended or stopped. Returns the program's wait status if the program has ended.
    fn reap(&mut self, program: u32, probe: &mut Option<SignalProbe>) -> Option<i32> {
        loop {
            match system::reap() {
                Reaped::Child { pid, status } if pid == program => return Some(status),
                Reaped::Child { pid, status } => match probe.take_if(|it| it.pid() == pid) {
                    Some(probe) => probe.forget(),
                    None => self.descendants.reaped(pid, status),
                },
                Reaped::Stopped { pid, signal } if pid == program => {
                    job_control::stop_with(program, signal, probe.as_mut());
                }
                Reaped::Stopped { .. } => {}
                Reaped::AllRunning | Reaped::NoChildren => return None,
            }
        }
    }

    fn note_end(&mut self, program: u32, status: i32, ended_ns: u64) -> Exit {
        self.collector.program_ended(status, ended_ns);
        self.descendants.program_ended(program, status);
        let exit = Exit::from_wait_status(status as u64);
        if exit == Exit::Code(0) {
            self.destination.iter_mut().for_each(Destination::replace_earlier);
        }
        exit
    }

    fn has_survivors(&mut self) -> bool {
        let has_descendants = loop {
            match system::reap() {
                Reaped::Child { pid, status } => self.descendants.reaped(pid, status),
                Reaped::Stopped { .. } => {}
                other => break other == Reaped::AllRunning,
            }
        };
        (has_descendants && survivors::any_carries(self.collector.spool())) || self.is_recording()
    }

    fn is_recording(&mut self) -> bool {
        self.collector.processes().iter().any(survivors::is_running)
    }

    /// Ends the trace. If the program has left processes running that do or may record, a detached
    /// copy of the launcher goes on collecting and ends the trace after those processes. The launcher itself returns at once.
    pub(super) fn finish(mut self) -> Finished {
        if let Some(counters) = self.counters.take() {
            counters.finish(&mut self.collector);
        }
        if let Some(sampling) = self.sampling.take() {
            sampling.finish(&mut self.collector);
        }
        let deadline = Instant::now() + GRACE;
        while self.has_survivors() {
            if Instant::now() >= deadline {
                self.live.close_exporters();
                let kept = self.secure_trace();
                // Once `run` has named the trace, moving or deleting it is the user's choice.
                self.destination.take_if(|_| !matches!(kept, Kept::Earlier(_)));
                self.collector.prepare_fork();
                let closed = system::in_background(|| {
                    drop(self.live.open_exporters());
                    self.collect_from_survivors();
                    self.live.close_exporters();
                });
                return Finished { kept, closed, children: Children::default() };
            }
            self.step();
        }
        let finished = self.close();
        self.live.close_exporters();
        finished
    }

    /// Makes sure that the new trace has a path, unless an earlier one is to stay.
    fn secure_trace(&mut self) -> Kept {
        let Some(destination) = &mut self.destination else { return Kept::Nothing };
        if destination.has_earlier() && !self.descendants.have_recorded() {
            return Kept::Earlier(destination.path().into());
        }
        destination.replace_earlier();
        match destination.recover(self.collector.file()) {
            Ok(()) => Kept::Trace(destination.path().into()),
            Err(error) => Kept::Lost(error),
        }
    }

    /// Ends the trace. No process may be recording.
    fn close(&mut self) -> Finished {
        // This passes each process's unfinished commands to the totals. Any error is repeated by
        // `finish`.
        drop(self.collector.last_checkpoint());
        let totals = self.live.totals();
        let children = self.descendants.finish(|process| totals.has_left_commands(process));
        self.collector.children = children.clone();
        let (kept, closed) = (self.secure_trace(), self.collector.finish());
        if matches!(kept, Kept::Earlier(_)) {
            self.destination.iter_mut().for_each(Destination::abandon);
        }
        Finished { kept, closed, children }
    }

    fn collect_from_survivors(&mut self) {
        let mut next_poll = Instant::now();
        // The user cancels the recording by deleting the regions.
        while self.collector.held_spool().control().exists() {
            if self.step() == Some(libc::SIGTERM) {
                return;
            }
            if Instant::now() >= next_poll {
                if !self.is_recording() && !survivors::any_carries(self.collector.spool()) {
                    return drop(self.close());
                }
                next_poll = Instant::now() + GRACE;
            }
        }
    }
}

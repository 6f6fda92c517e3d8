//! The launcher's loop: collects records, passes signals on, and waits for the program.

use super::counters::Counters;
use super::live::Live;
use super::system::{self, Reaped, Signals};
use super::witness::Witness;
use super::{stuck, survivors};
use kernelscope_record::clock::now_ns;
use kernelscope_trace::{Collector, Exit};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

/// The shortest and the longest sleep between looks at the regions. A program that launches as
/// fast as it can fills those that it keeps for reuse in about the longest.
const SHORTEST_NAP: Duration = Duration::from_micros(500);
const LONGEST_NAP: Duration = Duration::from_millis(8);
/// A pass that finds this many records is followed by another at once.
const BUSY_RECORDS: u64 = 4096;
const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);
/// How long descendants get to end after the program, as helpers that watch a pipe do.
const GRACE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(super) struct Supervisor {
    collector: Collector,
    signals: Signals,
    counters: Option<Counters>,
    live: Live,
    nap: Duration,
    next_checkpoint: Instant,
}

impl Supervisor {
    pub(super) fn new(
        collector: Collector,
        signals: Signals,
        counters: Option<Counters>,
        live: Live,
    ) -> Self {
        Self {
            collector,
            signals,
            counters,
            live,
            nap: SHORTEST_NAP,
            next_checkpoint: Instant::now() + CHECKPOINT_EVERY,
        }
    }

    /// Collects once, and sleeps until a signal comes or it is time again. An error, such as a full
    /// disk, leaves the records in their regions for the next try.
    fn step(&mut self) -> Option<i32> {
        self.nap = match self.collector.collect() {
            Ok(BUSY_RECORDS..) => Duration::ZERO,
            Ok(256..) => SHORTEST_NAP,
            _ => (2 * self.nap).clamp(SHORTEST_NAP, LONGEST_NAP),
        };
        if let Some(counters) = &mut self.counters {
            counters.exchange(&mut self.collector);
        }
        self.live.serve(&mut self.collector);
        if Instant::now() >= self.next_checkpoint {
            drop(self.collector.checkpoint(survivors::has_ended));
            self.next_checkpoint = Instant::now() + CHECKPOINT_EVERY;
        }
        self.signals.wait(self.nap)
    }

    /// Runs until the program has ended.
    pub(super) fn follow(
        &mut self,
        program: u32,
        mut witness: Option<Witness>,
        trace: Option<&Path>,
    ) -> Exit {
        let mut explain_at = None;
        loop {
            match self.step() {
                Some(libc::SIGCHLD) => {
                    while let Reaped::Child { pid, status } = system::reap() {
                        if pid == program {
                            self.collector.program_ended(status, now_ns());
                            return Exit::from_wait_status(status as u64);
                        }
                        if let Some(witness) = witness.take_if(|witness| witness.pid() == pid) {
                            witness.forget();
                        }
                    }
                }
                Some(signal) => {
                    let went_to_group = witness.as_mut().is_some_and(|witness| witness.got(signal));
                    if !(went_to_group && system::shares_group(program)) {
                        system::send(program, signal);
                    }
                    if signal == libc::SIGINT {
                        explain_at.get_or_insert(Instant::now() + stuck::PATIENCE);
                    }
                }
                None if explain_at.take_if(|at| Instant::now() >= *at).is_some() => {
                    trace.inspect(|trace| stuck::explain(trace, program));
                }
                None => {}
            }
        }
    }

    fn has_survivors(&mut self) -> bool {
        let has_descendants = loop {
            match system::reap() {
                Reaped::Child { .. } => {}
                other => break other == Reaped::AllRunning,
            }
        };
        (has_descendants && survivors::any_carries(self.collector.spool())) || self.is_recording()
    }

    fn is_recording(&mut self) -> bool {
        self.collector.processes().iter().any(survivors::is_running)
    }

    /// Ends the trace. If the program has left processes running that do or may record, a detached
    /// copy of the launcher goes on collecting and ends it after them, and this one returns at once.
    pub(super) fn finish(mut self) -> io::Result<()> {
        if let Some(counters) = self.counters.take() {
            counters.finish(&mut self.collector);
        }
        let deadline = Instant::now() + GRACE;
        while self.has_survivors() {
            if Instant::now() >= deadline {
                self.live.close_outlets();
                return system::in_background(|| {
                    drop(self.live.open_outlets());
                    self.outlast();
                    self.live.close_outlets();
                });
            }
            self.step();
        }
        let finished = self.collector.finish();
        self.live.close_outlets();
        finished
    }

    fn outlast(&mut self) {
        let mut next_look = Instant::now();
        // Deleting the regions is the way to call it off.
        while self.collector.spool().control().exists() {
            if self.step() == Some(libc::SIGTERM) {
                return;
            }
            if Instant::now() >= next_look {
                if !self.is_recording() && !survivors::any_carries(self.collector.spool()) {
                    return drop(self.collector.finish());
                }
                next_look = Instant::now() + GRACE;
            }
        }
    }
}

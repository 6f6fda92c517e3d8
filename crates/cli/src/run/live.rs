//! The running totals of a recording, which `top`, the exporters and a run without a trace show.

use super::exporters::Exporters;
use crate::top::exchange::{self, Answer};
use kernelscope_analysis::live::{Meter, Origin, Snapshot};
use kernelscope_export::telemetry::{Figures, Source};
use kernelscope_record::clock::now_ns;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::spool::Access;
use kernelscope_trace::{Collector, Dictionary, Event, Flags, Observer, ProcessId, Recording};
use std::collections::BTreeSet;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How far the exporters may lag, when records that are still open hold later records back.
const PEEK_EVERY: Duration = Duration::from_millis(250);
/// The launcher spends at most 1/N of its time peeking past open records.
const PEEK_SHARE: u32 = 20;
const MOST_FEEDERS: usize = 256;

#[derive(Debug)]
struct Shared {
    meter: Mutex<Meter>,
    control: Control,
    is_sampled: bool,
    /// The processes that have ended with commands unfinished.
    left_commands: Mutex<BTreeSet<ProcessId>>,
    /// Threads that have lately queued commands.
    feeders: Mutex<BTreeSet<(ProcessId, u32)>>,
}

/// The totals, for any thread.
#[derive(Clone, Debug)]
pub(super) struct Totals(Arc<Shared>);

impl Totals {
    fn meter(&self) -> MutexGuard<'_, Meter> {
        self.0.meter.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let Shared { control, is_sampled, .. } = &*self.0;
        let totals = Snapshot { estimated: *is_sampled, ..self.meter().snapshot() };
        totals.with_losses(control.get(Field::Dropped), control.failure())
    }

    fn left_commands(&self) -> MutexGuard<'_, BTreeSet<ProcessId>> {
        self.0.left_commands.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a process whose events have all been collected left any command unfinished.
    pub(super) fn has_left_commands(&self, process: ProcessId) -> bool {
        self.left_commands().contains(&process)
    }

    fn feeders(&self) -> MutexGuard<'_, BTreeSet<(ProcessId, u32)>> {
        self.0.feeders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn take_feeders(&self) -> BTreeSet<(ProcessId, u32)> {
        std::mem::take(&mut self.feeders())
    }

    fn source(&self) -> Source {
        let this = self.clone();
        Arc::new(move || Figures { totals: this.snapshot(), runtimes: Vec::new() })
    }
}

fn origin(process: ProcessId, dictionary: &Dictionary) -> Origin<'_> {
    Origin { source: process.get().into(), dictionary, to_common_ns: 0 }
}

impl Observer for Totals {
    fn observe(&mut self, process: ProcessId, events: &[Event], dictionary: &Dictionary) {
        self.meter().add(origin(process, dictionary), events);
        // The events come from one region, which one thread has written.
        if let Some(event) =
            events.iter().find(|it| it.flags().has(Flags::COMMAND) && it.thread() != 0)
        {
            let mut feeders = self.feeders();
            if feeders.len() < MOST_FEEDERS {
                feeders.insert((process, event.thread()));
            }
        }
        let is_unfinished = |event: &Event| {
            let flags = event.flags();
            // A count stays open while it grows.
            event.is_outstanding()
                && flags.has(Flags::COMMAND)
                && !(flags.has(Flags::COUNT_ONLY) || flags.has(Flags::SKIPPED))
        };
        if events.iter().any(is_unfinished) {
            self.left_commands().insert(process);
        }
    }

    fn peek_open(&mut self, process: ProcessId, events: &[Event], dictionary: &Dictionary) {
        self.meter().add_open(origin(process, dictionary), events, now_ns());
    }

    fn retire(&mut self, process: ProcessId) {
        self.meter().end(process.get().into());
    }
}

#[derive(Debug)]
pub(super) struct Live {
    totals: Totals,
    exporters: Exporters,
    program: String,
    start_ns: u64,
    answered: u64,
    last_peek: Instant,
    peek_duration: Duration,
}

impl Live {
    pub(super) fn begin(
        collector: &mut Collector,
        recording: &Recording,
        exporters: Exporters,
    ) -> io::Result<Self> {
        let totals = Totals(Arc::new(Shared {
            meter: Mutex::default(),
            control: Control::open(collector.spool(), Access::Read)?,
            is_sampled: recording.max_overhead_ppm.is_some(),
            left_commands: Mutex::default(),
            feeders: Mutex::default(),
        }));
        collector.show_to(totals.clone());
        Ok(Self {
            totals,
            exporters,
            program: recording.name.clone(),
            start_ns: recording.start_ns,
            answered: 0,
            last_peek: Instant::now(),
            peek_duration: Duration::ZERO,
        })
    }

    pub(super) fn totals(&self) -> Totals {
        self.totals.clone()
    }

    pub(super) fn open_exporters(&mut self) -> io::Result<()> {
        self.exporters.open(&self.totals.source())
    }

    /// Sends the last figures, and ends the exporters' threads.
    pub(super) fn close_exporters(&mut self) {
        self.exporters.close();
    }

    /// Brings the totals up to date if anybody is watching, and answers `top`.
    pub(super) fn serve(&mut self, collector: &mut Collector) {
        let question = exchange::question(&self.totals.0.control);
        let pause = match question != self.answered {
            true => Duration::ZERO,
            false if self.exporters.is_any_wanted() => PEEK_EVERY,
            false => return,
        };
        if self.last_peek.elapsed() >= pause.max(PEEK_SHARE * self.peek_duration) {
            self.last_peek = Instant::now();
            self.totals.meter().forget_open();
            drop(collector.peek_ahead());
            self.peek_duration = self.last_peek.elapsed();
        }
        if std::mem::replace(&mut self.answered, question) != question {
            let (program, elapsed_ns) = (self.program.clone(), now_ns() - self.start_ns);
            let answer = Answer { question, program, elapsed_ns, totals: self.totals.snapshot() };
            // On a full disk, `top` says that it has had no answer.
            drop(answer.give(collector.held_spool()));
        }
    }
}

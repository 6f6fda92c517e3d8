//! Decides which processes are sampled, and when.

use crate::Note;
use crate::process::{Process, Tools};
use crate::system;
use kernelscope_record::clock::now_ns;
use kernelscope_symbols::Symbolizer;
use kernelscope_trace::Recording;
use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, UNIX_EPOCH};

/// The mean time between two rounds. Each pause is random, so that sampling cannot keep step with a program's loop.
const PERIOD_NS: u64 = 1_000_000;
/// The pause when there is no process to sample.
const IDLE_PERIOD_NS: u64 = 1_000_000_000;
/// With many processes or deep stacks, rounds become rarer, so that sampling takes at most 1/N of a processor.
const PROCESSOR_SHARE: u64 = 16;
const STORE_EVERY_NS: u64 = 1_000_000_000;
/// The most processes that are sampled before they have used a device, and after.
const MOST_CANDIDATES: usize = 16;
const MOST_RECORDING: usize = 64;

struct Schedule {
    processes: BTreeMap<u32, Process>,
    tools: Tools,
}

impl Schedule {
    fn take(&mut self, note: Note, store: &mut dyn FnMut(Vec<u8>)) {
        let Self { processes, tools } = self;
        let count = |processes: &BTreeMap<_, Process>, is_recording| {
            processes.values().filter(|it| it.id.is_some() == is_recording).count()
        };
        match note {
            Note::Descendants(pids) => {
                let room = MOST_CANDIDATES.saturating_sub(count(processes, false));
                let new = Vec::from_iter(
                    pids.into_iter().filter(|it| !processes.contains_key(it)).take(room),
                );
                processes.extend(new.into_iter().map(|pid| (pid, Process::new(pid))));
            }
            Note::Recording(pid, id) => {
                // A process that has recorded before has called `exec`.
                if processes.get(&pid).is_some_and(|it| it.id.is_some()) {
                    processes
                        .remove(&pid)
                        .into_iter()
                        .for_each(|mut it| it.store(tools, u64::MAX, store));
                }
                if count(processes, true) < MOST_RECORDING {
                    processes.entry(pid).or_insert_with(|| Process::new(pid)).begin_recording(id);
                }
            }
            Note::Feeder(id, thread) => {
                processes
                    .values_mut()
                    .filter(|it| it.id == Some(id))
                    .for_each(|it| it.add_feeder(thread));
            }
        }
    }
}

/// Samples until the sender of the notes is dropped.
pub(crate) fn run(recording: &Recording, notes: &Receiver<Note>, store: &mut dyn FnMut(Vec<u8>)) {
    let symbolizer = Symbolizer::since(UNIX_EPOCH + Duration::from_nanos(recording.start_unix_ns));
    let tools = Tools { symbolizer, stacks: recording.stacks, perf_events: Default::default() };
    let mut schedule = Schedule { processes: BTreeMap::new(), tools };
    let (mut round_at_ns, mut store_at_ns, mut cost_ns) = (0_u64, now_ns() + STORE_EVERY_NS, 0);
    loop {
        let pause_ns = match schedule.processes.is_empty() {
            true => IDLE_PERIOD_NS,
            false => round_at_ns.saturating_sub(now_ns()),
        };
        match notes.recv_timeout(Duration::from_nanos(pause_ns)) {
            Ok(note) => schedule.take(note, store),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if now_ns() < round_at_ns {
            continue;
        }
        let (Schedule { processes, tools }, began_ns) =
            (&mut schedule, system::processor_time_ns());
        processes.retain(|_, process| {
            let is_alive = process.sample(tools);
            if !is_alive {
                process.store(tools, u64::MAX, store);
            }
            is_alive
        });
        cost_ns = (7 * cost_ns
            + (system::processor_time_ns() - began_ns).min(8 * cost_ns + PERIOD_NS / 8))
            / 8;
        if now_ns() >= store_at_ns {
            let began_ns = now_ns();
            processes.values_mut().for_each(|process| process.store(tools, began_ns, store));
            // Looking up symbols can take long, and nothing is sampled meanwhile.
            store_at_ns = now_ns()
                + STORE_EVERY_NS
                    .max((2 * PROCESSOR_SHARE * (now_ns() - began_ns)).min(10 * STORE_EVERY_NS));
        }
        let period_ns = PERIOD_NS.max(PROCESSOR_SHARE * cost_ns);
        round_at_ns = now_ns() + fastrand::u64(period_ns / 2..3 * period_ns / 2);
    }
    schedule
        .processes
        .values_mut()
        .for_each(|process| process.store(&mut schedule.tools, u64::MAX, store));
}

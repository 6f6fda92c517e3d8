//! Says why a program hangs or crashed, from the calls and commands that it left unfinished.

mod graph;
pub(crate) mod model;
mod remains;
mod verdict;

use crate::report::Report;
use crate::rotation::is_rotated;
use crate::summary::stream;
use graph::Graph;
use kernelscope_trace::{Batch, Error, Exit, Kind, ProcessId, QueueId, State, Trace};
use model::{Cause, Diagnosis, OpenCall};
use remains::{ROOM_BYTES, Remains};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use verdict::Fate;

const MOST_DIAGNOSES: usize = 16;
const MOST_CALLS: usize = 32;

type Processes = BTreeMap<Option<ProcessId>, Remains>;

/// Reads along with the summary where a trace is live or ended badly, and otherwise not at all.
pub(crate) struct Examiner {
    /// One for each trace.
    traces: Vec<Option<Processes>>,
    room_bytes: usize,
}

impl Examiner {
    pub(crate) fn new(traces: &[Trace]) -> Self {
        let traces = traces.iter().map(|trace| is_suspect(trace).then(Processes::new));
        Self { traces: traces.collect(), room_bytes: ROOM_BYTES }
    }

    /// Takes in a batch of the trace at `index`.
    pub(crate) fn add(&mut self, index: usize, batch: &Batch) {
        if let Some(processes) = &mut self.traces[index] {
            processes.entry(batch.process).or_default().add(batch, &mut self.room_bytes);
        }
    }

    /// Adds the diagnoses to a report that has its operations.
    pub(crate) fn finish(mut self, traces: &mut [Trace], report: &mut Report) -> Result<(), Error> {
        let has_unfinished = report.operations.iter().any(|it| it.unfinished != 0);
        let mut found = Vec::new();
        for (index, trace) in traces.iter_mut().enumerate() {
            // That a program which ended by itself left work behind shows only once it is read.
            if has_unfinished && has_calls(trace) && self.traces[index].is_none() {
                self.traces[index] = Some(Processes::new());
                let mut batch = Batch::default();
                for position in 0..trace.extents().count() {
                    trace.peek(position, &mut batch)?;
                    self.add(index, &batch);
                }
            }
            // CUPTI tells nothing of a call or a command until it has ended.
            let is_founded = |it: &Diagnosis| {
                trace.ending().unflushed == 0
                    || !matches!(it.cause, Cause::CrashInProgram | Cause::NothingOutstanding)
            };
            let examined = self.traces[index].take().into_iter().flat_map(|it| examine(trace, it));
            found.extend(examined.filter(is_founded));
        }
        found.sort_by_key(|it| Reverse(it.cause));
        report.diagnoses_omitted = found.len().saturating_sub(MOST_DIAGNOSES) as u64;
        found.truncate(MOST_DIAGNOSES);
        report.diagnoses = found;
        Ok(())
    }
}

/// Whether an agent recorded a driver's calls. A library session holds no calls, and no states.
fn has_calls(trace: &Trace) -> bool {
    trace.ending().drivers_hooked.is_some_and(|drivers| drivers != 0)
}

fn is_suspect(trace: &Trace) -> bool {
    let (condition, signal) = (trace.condition(), trace.ending().exit.and_then(Exit::signal));
    has_calls(trace) && (condition.live || condition.cut_short || signal.is_some())
}

fn examine(trace: &Trace, mut processes: Processes) -> Vec<Diagnosis> {
    let (condition, ending) = (trace.condition(), trace.ending());
    let is_whole = ending.dropped == 0 && ending.failure.is_none() && !condition.is_damaged();
    let signalled = ending.exit.and_then(Exit::signal).map_or(Fate::Ended, Fate::of_signal);
    let is_alone = processes.keys().flatten().count() <= 1;
    let running: BTreeSet<_> = trace.processes_in_regions().filter(|_| condition.live).collect();
    let has_gaps = processes.values().any(|it| it.has_gaps);
    processes.retain(|_, remains| remains.is_outstanding());
    let checks = processes.values().flat_map(|it| &it.items).filter_map(|it| it.checked_ns());
    let until_ns = checks.fold(stream::span_ns(trace).1, u64::max);

    let mut found = Vec::new();
    for (process, remains) in &mut processes {
        remains.close();
        let fate = if running.contains(process) { Fate::Live } else { signalled };
        let mut diagnosis = diagnose(trace, &Graph::new(remains, until_ns), fate);
        if matches!(fate, Fate::Crashed(_)) && !is_alone {
            diagnosis.message += " The signal was the first process's, which this one may not be.";
        }
        if is_rotated(trace) && remains.unfinished_commands != 0 {
            diagnosis.message +=
                " Queues and user events from the discarded start are not followed.";
        }
        found.push(qualified(diagnosis, is_whole, remains.has_gaps));
    }
    // Where records are missing, silence shows nothing.
    if found.is_empty() && is_suspect(trace) && is_whole {
        let fate = if condition.live && ending.exit.is_none() { Fate::Live } else { signalled };
        found.push(qualified(blank(trace, fate, verdict::of_nothing(fate)), true, has_gaps));
    }
    found
}

fn qualified(mut diagnosis: Diagnosis, is_whole: bool, has_gaps: bool) -> Diagnosis {
    let is_certain = matches!(
        diagnosis.cause,
        Cause::UserEvent
            | Cause::Running
            | Cause::Building
            | Cause::CrashInBuild
            | Cause::CrashInCall
    );
    if !is_whole {
        diagnosis.message += " Records are missing, and could tell otherwise.";
    } else if has_gaps && !is_certain {
        diagnosis.message += " Some commands were not followed, and one of them may be the cause.";
    }
    diagnosis
}

fn blank(trace: &Trace, fate: Fate, (cause, message): (Cause, String)) -> Diagnosis {
    Diagnosis {
        path: trace.path().display().to_string(),
        pid: None,
        live: fate == Fate::Live,
        cause,
        message,
        open_calls: Vec::new(),
        open_calls_omitted: 0,
        unfinished_commands: 0,
        oldest_command: None,
    }
}

fn diagnose(trace: &Trace, graph: &Graph<'_>, fate: Fate) -> Diagnosis {
    let remains = graph.remains;
    let items = &remains.items;
    let mut calls: Vec<_> = (0..items.len()).filter(|&it| items[it].is_in(State::InCall)).collect();
    calls.sort_by_key(|&index| Reverse(graph.blame(index)));
    if matches!(fate, Fate::Crashed(_)) {
        calls.sort_by_key(|&index| graph::is_open_wait(&items[index]));
    }
    let describe = |&index: &usize| {
        let item = &items[index];
        OpenCall {
            thread: item.thread,
            call: remains.name(item.call).into(),
            kernel: (item.kind == Kind::Kernel).then(|| remains.name(item.name).into()),
            queue: item.queue.map(QueueId::get),
            open_ns: graph.age_ns(item),
            waits_for: graph.chain(index, false),
        }
    };
    let oldest = items.iter().position(|it| it.is_pending() && it.kind != Kind::Compile);
    Diagnosis {
        pid: remains.pid,
        open_calls: calls.iter().take(MOST_CALLS).map(describe).collect(),
        open_calls_omitted: calls.len().saturating_sub(MOST_CALLS) as u64,
        unfinished_commands: remains.unfinished_commands,
        oldest_command: oldest.map(|index| graph.chain(index, true)),
        ..blank(trace, fate, verdict::of(graph, &calls, fate))
    }
}

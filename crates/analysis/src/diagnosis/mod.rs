//! Says why a program hangs, crashed or faulted, from the calls and commands that it left unfinished.

mod fault;
mod graph;
mod outstanding;
mod suspects;
mod verdict;

use crate::report::{Cause, Diagnosis, OpenCall, Queue, Report};
use crate::resolve::recording;
use crate::rotation::is_rotated;
use graph::Graph;
use kernelscope_trace::attributes::{self, key};
use kernelscope_trace::{Api, Batch, Error, Exit, Kind, ProcessId, QueueId, Record, State, Trace};
use outstanding::{Item, MAX_BYTES, Outstanding, ShortNames, Tracking};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use verdict::{Fate, Verdict};

const MOST_DIAGNOSES: usize = 16;
const MOST_CALLS: usize = 32;
const MOST_QUEUES: usize = 32;

type Processes = BTreeMap<Option<ProcessId>, Outstanding>;

/// Collects unfinished work during the summary's pass, but only from traces that are live or ended badly.
pub(crate) struct Examiner {
    /// One for each trace.
    traces: Vec<Option<Processes>>,
    /// The positions of the traces in which a fault was found.
    with_faults: BTreeSet<usize>,
    free_bytes: usize,
}

impl Examiner {
    pub(crate) fn new(traces: &[Trace]) -> Self {
        let traces = traces.iter().map(|trace| needs_diagnosis(trace).then(Processes::new));
        Self { traces: traces.collect(), with_faults: BTreeSet::new(), free_bytes: MAX_BYTES }
    }

    /// Takes in a batch of the trace at `index`.
    pub(crate) fn add(&mut self, index: usize, batch: &Batch) {
        if let Some(processes) = &mut self.traces[index] {
            processes.entry(batch.process).or_default().add(batch, &mut self.free_bytes);
        }
    }

    /// Takes in a refused call of the trace at `index`, which may report a fault.
    pub(crate) fn note_refusal(&mut self, index: usize, record: &Record<'_>) {
        if attributes::get(record.attributes, key::FAULT).is_some() {
            self.with_faults.insert(index);
        }
    }

    /// Adds the diagnoses to a report that has its operations.
    pub(crate) fn finish(mut self, traces: &mut [Trace], report: &mut Report) -> Result<(), Error> {
        let has_unfinished = report.operations.iter().any(|it| it.unfinished != 0);
        let operations = report.operations.iter();
        let short_names: ShortNames<'_> = operations
            .filter_map(|it| Some((it.name.as_str(), it.short_name.as_deref()?)))
            .collect();
        let mut found = std::mem::take(&mut report.diagnoses);
        for (index, trace) in traces.iter_mut().enumerate() {
            // A program that exited normally is known to have left work only after the first pass.
            let is_due = has_unfinished || self.with_faults.contains(&index);
            if is_due && has_calls(trace) && self.traces[index].is_none() {
                self.traces[index] = Some(Processes::new());
                let mut batch = Batch::default();
                for position in 0..trace.extents().count() {
                    trace.peek(position, &mut batch)?;
                    self.add(index, &batch);
                }
            }
            if let Some(mut processes) = self.traces[index].take() {
                for (&process, work) in &mut processes {
                    work.find_sites(|stacks| report.stack_table.sites_of(index, process, stacks));
                }
                found.extend(examine(trace, processes, &short_names));
            }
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

fn needs_diagnosis(trace: &Trace) -> bool {
    let (condition, signal) = (trace.condition(), trace.ending().exit.and_then(Exit::signal));
    let is_killed = signal.is_some() || trace.ending().children.killed != 0;
    has_calls(trace) && (condition.live || condition.cut_short || is_killed)
}

fn is_synced(trace: &Trace) -> bool {
    trace.recording().is_some_and(|it| it.syncs_each_launch)
}

fn examine(
    trace: &Trace,
    mut processes: Processes,
    short_names: &ShortNames<'_>,
) -> Vec<Diagnosis> {
    let (condition, ending) = (trace.condition(), trace.ending());
    let is_whole = !recording::has_lost_events(trace) && ending.failure.is_none();
    let signalled = ending.exit.and_then(Exit::signal).map_or(Fate::Ended, Fate::of_signal);
    let is_alone = processes.keys().flatten().count() <= 1;
    let running: BTreeSet<_> = trace.processes_in_regions().filter(|_| condition.live).collect();
    let has_gaps = processes.values().any(|it| it.has_gaps);
    let has = |tracking| processes.values().any(|it| it.has(tracking));
    let api = Api::common(processes.values().flat_map(Outstanding::queue_apis));
    let has_queues = has(Tracking::Queues);
    let shows_open_calls =
        !has(Tracking::EndsOnly) && (ending.unflushed == 0 || has(Tracking::Streams));
    let checks = processes.values().flat_map(|it| &it.items).filter_map(|it| it.checked_ns());
    let until_ns = checks.fold(recording::span_ns(trace).1, u64::max);
    processes.retain(|_, work| work.is_outstanding() || !work.faults.is_empty());

    let mut found = Vec::new();
    for (process, work) in &mut processes {
        work.close(short_names);
        let own = ending.children.signal_of(*process).map(Fate::of_signal);
        let fate = if running.contains(process) { Fate::Live } else { own.unwrap_or(signalled) };
        let diagnoses = if !work.faults.is_empty() {
            diagnose_faults(trace, work, until_ns, fate)
        } else if fate == Fate::Live || own.is_some() || !left_only_idle_threads(trace, work) {
            let mut diagnosis = diagnose(trace, &Graph::new(work, until_ns), fate);
            if matches!(fate, Fate::Crashed(_)) && !is_alone && own.is_none() {
                diagnosis.message +=
                    " The signal ended the program's first process, which may be another process.";
            }
            if is_rotated(trace) && work.unfinished_commands != 0 && has_queues {
                diagnosis.message +=
                    " The diagnosis leaves out queues and user events from the discarded start.";
            }
            vec![diagnosis]
        } else {
            continue;
        };
        found.extend(diagnoses.into_iter().map(|it| qualified(it, is_whole, work.has_gaps)));
    }
    // After a fault, there is no need to say that other processes do not hang.
    if found.iter().any(|it| it.cause == Cause::DeviceFault) {
        found.retain(|it| !matches!(it.cause, Cause::Unseen | Cause::Progressing));
    }
    // Where records are missing, the absence of unfinished work proves nothing.
    if found.is_empty() && needs_diagnosis(trace) && is_whole && shows_open_calls {
        let fate = if condition.live && ending.exit.is_none() { Fate::Live } else { signalled };
        let child = ending.children.listed.first().filter(|_| fate == Fate::Ended);
        let fate = child.map_or(fate, |child| Fate::of_signal(child.signal));
        let (cause, message) = verdict::of_nothing(fate, api);
        let pid = child.map(|child| child.pid);
        found.push(qualified(
            Diagnosis { pid, ..blank(trace, fate, cause, message) },
            true,
            has_gaps,
        ));
    }
    found
}

/// Whether a process that has ended, as `_exit` ends one, only cut short some threads that had no work.
fn left_only_idle_threads(trace: &Trace, work: &Outstanding) -> bool {
    let exit = trace.ending().exit;
    // A call that is no wait may be where a child crashed. But frameworks poll streams from threads
    // that they never join.
    let is_idle = |item: &Item| {
        item.kind == Kind::Wait || item.on_streams && exit.is_none_or(|it| it == Exit::Code(0))
    };
    !trace.condition().cut_short
        && exit.and_then(Exit::signal).is_none()
        && work.items.iter().all(|it| !it.is_pending() && (!it.is_in(State::InCall) || is_idle(it)))
}

/// A diagnosis for each of a process's faults, and one for a hang that came after them.
fn diagnose_faults(
    trace: &Trace,
    work: &mut Outstanding,
    until_ns: u64,
    fate: Fate,
) -> Vec<Diagnosis> {
    let mut found = Vec::new();
    for fault in std::mem::take(&mut work.faults) {
        let ended = work.take(|item| fault.has_ended(item));
        let suspects: Vec<_> = ended.iter().filter(|item| fault.suspects(item)).collect();
        let message = fault.message(work, &suspects, is_synced(trace));
        let mut diagnosis = Diagnosis {
            pid: work.pid,
            unfinished_commands: ended.iter().filter(|it| it.is_pending()).count() as u64,
            ..blank(trace, fate, Cause::DeviceFault, message)
        };
        suspects::list(&mut diagnosis, work, &suspects, until_ns);
        found.push(diagnosis);
    }
    // Many programs abort on a fault, so a signal after one needs no diagnosis of its own.
    let fate = if fate == Fate::Live { fate } else { Fate::Ended };
    let rest = diagnose(trace, &Graph::new(work, until_ns), fate);
    if rest.cause.is_hold_up() {
        found.push(rest);
    } else if let Some(last) = found.last_mut() {
        (last.open_calls, last.open_calls_omitted) = (rest.open_calls, rest.open_calls_omitted);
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
        diagnosis.message += " Some records are missing, so this diagnosis may be wrong.";
    } else if has_gaps && !is_certain {
        diagnosis.message += " Some commands were not tracked, and one of them may be the cause.";
    }
    diagnosis
}

fn blank(trace: &Trace, fate: Fate, cause: Cause, message: String) -> Diagnosis {
    let path = trace.path().display().to_string();
    Diagnosis { path, live: fate == Fate::Live, cause, message, ..Diagnosis::default() }
}

fn diagnose(trace: &Trace, graph: &Graph<'_>, fate: Fate) -> Diagnosis {
    let work = graph.work;
    let items = &work.items;
    let mut calls: Vec<_> = (0..items.len()).filter(|&it| items[it].is_in(State::InCall)).collect();
    calls.sort_by_key(|&index| Reverse(graph.rank(index)));
    if matches!(fate, Fate::Crashed(_)) {
        calls.sort_by_key(|&index| graph::is_open_wait(&items[index]));
    }
    let describe = |&index: &usize| {
        let item = &items[index];
        OpenCall {
            thread: item.thread,
            call: work.name(item.call).into(),
            kernel: (item.kind == Kind::Kernel).then(|| work.name(item.name).into()),
            short_kernel: work.short_name(item).map(Into::into),
            queue: item.queue.map(QueueId::get),
            stream: item.on_streams,
            open_ns: graph.age_ns(item),
            waits_for: graph.chain(index, false),
            site: work.call_site(item),
        }
    };
    let oldest = items.iter().position(|it| it.is_pending() && it.kind != Kind::Compile);
    let (queues, queues_omitted) = queues(graph);
    let Verdict { cause, message, suspects } = verdict::of(graph, &calls, fate, is_synced(trace));
    let mut diagnosis = Diagnosis {
        pid: work.pid,
        open_calls: calls.iter().take(MOST_CALLS).map(describe).collect(),
        open_calls_omitted: calls.len().saturating_sub(MOST_CALLS) as u64,
        unfinished_commands: work.unfinished_commands,
        oldest_command: oldest.map(|index| graph.chain(index, true)),
        queues,
        queues_omitted,
        ..blank(trace, fate, cause, message)
    };
    suspects::list(&mut diagnosis, work, &suspects, graph.until_ns);
    diagnosis
}

/// The queues that have unfinished commands, and how many more there are.
fn queues(graph: &Graph<'_>) -> (Vec<Queue>, u64) {
    struct Found {
        oldest: usize,
        commands: u64,
    }
    let mut found = BTreeMap::new();
    for (index, item) in graph.work.items.iter().enumerate() {
        if let Some(queue) = item.queue.filter(|_| item.is_pending()) {
            found.entry(queue.get()).or_insert(Found { oldest: index, commands: 0 }).commands += 1;
        }
    }
    let mut found = Vec::from_iter(found);
    found.sort_by_key(|(_, it)| Reverse(graph.rank(it.oldest)));
    let listed = found.iter().take(MOST_QUEUES).map(|&(queue, Found { oldest, commands })| Queue {
        queue,
        unfinished_commands: commands,
        oldest_command: graph.chain(oldest, true),
    });
    (listed.collect(), found.len().saturating_sub(MOST_QUEUES) as u64)
}

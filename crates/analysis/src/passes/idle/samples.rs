//! Finds the samples of a thread in a stretch of time, and says what each sample shows.

use super::helpers::{as_helper, as_main};
use super::ledger::Use;
use crate::base::{HostNs, ToWallClock, WallNs};
use crate::report::IdleCause::{self, *};
use crate::resolve::Resolver;
use crate::sites::{StackNumber, StackTable};
use kernelscope_trace::{
    Activity, CallStacks, Denial, Error, HostSample, HostSampleReader, HostSamples, ProcessId,
    ThreadState, Trace,
};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const LONG_AFTER_NS: u64 = 100_000_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) at_ns: WallNs,
    pub(super) used: Use,
    pub(super) stack: Option<StackNumber>,
}

struct Chunk {
    index: usize,
    first_ns: WallNs,
    /// The latest time in this chunk or an earlier one.
    last_ns: WallNs,
}

struct Process {
    trace: usize,
    id: Option<ProcessId>,
    to_wall_clock: ToWallClock,
    chunks: Vec<Chunk>,
    /// The chunks that were read last, each with its position in `chunks`.
    read: Vec<(usize, HostSamples)>,
}

pub(super) struct Samples {
    readers: Vec<HostSampleReader>,
    processes: Vec<Process>,
    table: Arc<StackTable>,
    denial: Option<Denial>,
    /// Whether a gap began long after a process's last sample.
    ends_early: bool,
    /// Whether any sample that was used had a stack.
    pub(super) has_stacks: bool,
    pub(super) error: Option<Error>,
}

impl Samples {
    pub(super) fn new(traces: &[Trace], resolver: &Resolver) -> Self {
        let (readers, mut chunks) =
            (Vec::from_iter(traces.iter().map(Trace::host_samples)), FxHashMap::default());
        for (trace, reader) in readers.iter().enumerate() {
            for (index, extent) in reader.extents().enumerate() {
                let [first_ns, last_ns] = [extent.first_ns, extent.last_ns]
                    .map(|ns| resolver.sources[trace].to_wall_clock.convert(HostNs(ns)));
                let list: &mut Vec<Chunk> = chunks.entry((trace, extent.process)).or_default();
                list.push(Chunk {
                    index,
                    first_ns,
                    last_ns: list.last().map_or(last_ns, |it| it.last_ns.max(last_ns)),
                });
            }
        }
        let processes = resolver.processes.iter().map(|it| Process {
            trace: it.trace,
            id: it.id,
            to_wall_clock: resolver.sources[it.trace].to_wall_clock,
            chunks: chunks.remove(&(it.trace, it.id)).unwrap_or_default(),
            read: Vec::new(),
        });
        let (processes, table) = (processes.collect(), Arc::clone(&resolver.stacks));
        Self {
            readers,
            processes,
            table,
            denial: None,
            ends_early: false,
            has_stacks: false,
            error: None,
        }
    }

    /// Some samples of a thread from `from` on and before `until`, in order, and the time up to which those are all.
    pub(super) fn of(
        &mut self,
        process: u32,
        thread: u32,
        from: WallNs,
        until: WallNs,
    ) -> (Vec<Sample>, WallNs) {
        let Process { trace, id, to_wall_clock, ref chunks, ref mut read } =
            self.processes[process as usize];
        let first = chunks.partition_point(|chunk| chunk.last_ns < from);
        let Some(chunk) = chunks.get(first) else {
            self.ends_early |= chunks.last().is_some_and(|it| from - it.last_ns > LONG_AFTER_NS);
            return (Vec::new(), until);
        };
        let until = until.min(chunk.last_ns.plus(1));
        let wanted =
            first..first.max(chunks.partition_point(|chunk| chunk.first_ns < until)).min(first + 4);
        read.retain(|(position, _)| wanted.contains(position) || wanted.is_empty());
        for position in wanted {
            if read.iter().all(|it| it.0 != position) {
                let samples = self.readers[trace].read(chunks[position].index);
                let samples = samples.map_err(|error| self.error = Some(error)).unwrap_or_default();
                self.denial = self.denial.or(samples.denial);
                read.push((position, samples));
            }
        }
        let time = |sample: &HostSample| to_wall_clock.convert(HostNs(sample.at_ns));
        let gather = |is_wanted: &dyn Fn(u32, bool) -> bool| {
            let threads = read
                .iter()
                .flat_map(|it| &it.1.threads)
                .filter(|it| is_wanted(it.thread, it.is_main));
            let mut found = Vec::from_iter(threads.flat_map(|it| {
                let later = &it.samples[it.samples.partition_point(|it| time(it) < from)..];
                later.iter().take_while(|it| time(it) < until).copied()
            }));
            found.sort_by_key(|it| it.at_ns);
            found
        };
        let describe = |sample: &HostSample| {
            let stack = self
                .table
                .callers(trace, id, CallStacks { stack: sample.stack, replay: None })
                .stack;
            Sample { at_ns: time(sample), used: use_of(sample), stack }
        };
        let is_users = |sample: &HostSample| {
            describe(sample).stack.is_some_and(|it| self.table.stack(it).has_user_frame)
        };
        let (own, main) =
            (gather(&|id, _| id == thread), gather(&|id, is_main| is_main && id != thread));
        let own = match main.is_empty() {
            true => as_main(own, &gather(&|id, _| id != thread), is_users),
            false => as_helper(&own, &main, is_users),
        };
        self.has_stacks |= own.iter().any(|it| it.stack.is_some() || it.activity.is_some());
        (own.iter().map(describe).collect(), until)
    }

    /// What the samples lack, and what to do about that.
    pub(super) fn missing(&mut self) -> Option<&'static str> {
        let mut sampled =
            self.processes.iter().filter_map(|it| Some((it.trace, it.chunks.last()?.index)));
        let Some((trace, index)) = sampled.next() else {
            return Some("The trace has no samples of the host, so long gaps have no cause.");
        };
        if self.ends_early {
            return Some(
                "The samples of the host end before the trace does, so the last gaps have no cause. Samples are stored \
                 late, and take at most an eighth of --max-size.",
            );
        }
        Some(match self.denial.or_else(|| self.readers[trace].read(index).ok()?.denial)? {
            Denial::Threads => {
                "The system hides the program's threads in /proc, so long gaps have no cause."
            }
            Denial::Memory => {
                "The system forbids reading the program's memory, so long gaps have no line, and sleep and locks are \
                 unknown. Check kernel.yama.ptrace_scope, and run kernelscope as the program's user."
            }
            Denial::RunningStacks => {
                "The system forbids perf events, so computing on the host has no line. Set kernel.perf_event_paranoid \
                 to 2, and in a container allow perf_event_open."
            }
            Denial::States => {
                "The trace's profiler did not record whether threads were running, so many long gaps have no cause. \
                 `kernelscope run` records that."
            }
            Denial::UnknownPython => {
                "This Python's frames cannot be read, so long gaps have no line."
            }
        })
    }
}

fn use_of(sample: &HostSample) -> Use {
    let cause: IdleCause = match (sample.activity, sample.state) {
        (Some(Activity::Importing), _) => return Use::Imports,
        (Some(Activity::Compiling), _) => return Use::Compiler,
        (_, ThreadState::Collecting) => GarbageCollection,
        (_, ThreadState::Descheduled) => Descheduled,
        (Some(Activity::AwaitingResults), _) => return Use::Fetching,
        (Some(Activity::LoadingData), _) => DataLoading,
        (None, ThreadState::Running) => HostCompute,
        (None, ThreadState::Sleeping) => Sleep,
        (None, ThreadState::Io) => Io,
        (None, ThreadState::Locked) => Lock,
        (None, ThreadState::Unknown) => Unknown,
    };
    Use::Idle(cause)
}

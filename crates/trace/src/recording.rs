//! What a trace says about the recording as a whole: how it began and how it ended.

use kernelscope_record::Loss;
use kernelscope_record::attributes::{is_set, put, put_some, text, unsigned};
use kernelscope_record::control::{Control, Field};
use kernelscope_record::stack::StackMode;
use std::collections::BTreeMap;

/// What was known when a recording began.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Recording {
    /// A random number that distinguishes this recording from any other.
    pub id: u64,
    /// The program's name. Its arguments are not kept, since they may hold secrets.
    pub name: String,
    /// The machine's name.
    pub host: String,
    /// The MPI or Slurm rank.
    pub rank: Option<u64>,
    /// The start, on the monotonic clock of the events' host times.
    pub start_ns: u64,
    /// The start time, since the Unix epoch.
    pub start_unix_ns: u64,
    /// The budget for the slowdown, in parts per million.
    pub max_overhead_ppm: Option<u64>,
    /// The limit on the trace's size.
    pub max_size_bytes: Option<u64>,
    /// Whether the oldest events are discarded at that limit (`--keep last`).
    pub keeps_last: bool,
    /// Whether the agent waited after each launch.
    pub syncs_each_launch: bool,
    /// Which frames of call stacks were recorded.
    pub stacks: StackMode,
    /// The file name of the script, or the name of the module, that a Python program ran.
    pub script: Option<String>,
}

impl Recording {
    /// The smallest limit on size that leaves room for the counts.
    pub const MIN_SIZE_BYTES: u64 = 16_000;

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put(&mut out, "id", self.id);
        put(&mut out, "name", self.name.as_str());
        put(&mut out, "host", self.host.as_str());
        put_some(&mut out, "rank", self.rank);
        put(&mut out, "start_ns", self.start_ns);
        put(&mut out, "start_unix_ns", self.start_unix_ns);
        put_some(&mut out, "max_overhead_ppm", self.max_overhead_ppm);
        put_some(&mut out, "max_size_bytes", self.max_size_bytes);
        put_some(&mut out, "keep", self.keeps_last.then_some("last"));
        put_some(&mut out, "sync", self.syncs_each_launch.then_some(true));
        put_some(&mut out, "script", self.script.as_deref());
        put_some(&mut out, "stacks", Some(self.stacks as u64).filter(|&code| code != 0));
        out
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self {
            id: unsigned(bytes, "id")?,
            name: text(bytes, "name")?,
            host: text(bytes, "host")?,
            rank: unsigned(bytes, "rank"),
            start_ns: unsigned(bytes, "start_ns")?,
            start_unix_ns: unsigned(bytes, "start_unix_ns")?,
            max_overhead_ppm: unsigned(bytes, "max_overhead_ppm"),
            max_size_bytes: unsigned(bytes, "max_size_bytes"),
            keeps_last: text(bytes, "keep").is_some_and(|it| it == "last"),
            syncs_each_launch: is_set(bytes, "sync"),
            script: text(bytes, "script"),
            stacks: unsigned(bytes, "stacks").map(StackMode::from_code).unwrap_or_default(),
        })
    }
}

/// How a program ended.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Exit {
    /// The program exited with this status.
    Code(u8),
    /// This signal killed the program.
    Signal(u8),
}

impl std::fmt::Display for Exit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(out, "exit status {code}"),
            Self::Signal(signal) => write!(out, "killed by signal {signal}"),
        }
    }
}

impl Exit {
    /// Reads a status as `waitpid` gives it on Linux.
    pub fn from_wait_status(status: u64) -> Self {
        match status as u8 & 0x7f {
            0 => Self::Code((status >> 8) as u8),
            signal => Self::Signal(signal),
        }
    }

    /// The status, if the program ended by itself.
    pub fn code(self) -> Option<u8> {
        if let Self::Code(code) = self { Some(code) } else { None }
    }

    /// The signal, if one ended the program.
    pub fn signal(self) -> Option<u8> {
        if let Self::Signal(signal) = self { Some(signal) } else { None }
    }
}

/// The time that recording took from the program's threads, as the recorder estimated it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Cost {
    /// The cost that could be measured.
    pub low_ns: u64,
    /// `low_ns`, plus the whole duration of the calls in which the recorder's share could not be measured.
    pub high_ns: u64,
    /// The cost of the commands that `--max-overhead` was allowed to skip.
    pub optional_ns: u64,
}

/// The start of a recording, which `--keep last` has discarded.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Discarded {
    /// The events that are no longer in the trace.
    pub events: u64,
    /// A host time by which all the discarded events had ended. Some earlier events remain in the trace.
    pub whole_from_ns: u64,
}

/// What is known about a recording's end, even if the recording has not ended yet.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Ending {
    /// The host time of the end.
    pub end_ns: Option<u64>,
    /// How the program ended.
    pub exit: Option<Exit>,
    /// Events that were dropped.
    pub dropped: u64,
    /// The dropped events whose cause is known.
    pub dropped_by_cause: BTreeMap<Loss, u64>,
    /// Why recording was turned off early.
    pub failure: Option<String>,
    /// How many drivers the agent hooked, over all processes.
    pub drivers_hooked: Option<u64>,
    /// How many processes' latest CUDA records were still in CUPTI's buffers.
    pub unflushed: u64,
    /// Processes that loaded GPU code which can launch work from the device.
    pub device_launches: u64,
    /// What recording cost.
    pub cost: Option<Cost>,
    /// What `--keep last` has discarded.
    pub discarded: Option<Discarded>,
    /// How the program's descendants ended.
    pub children: crate::Children,
    /// The other profiler's file that the trace was converted from.
    pub import: Option<crate::Import>,
}

/// The causes for which `count` is above zero.
fn by_cause(count: impl Fn(Loss) -> u64) -> BTreeMap<Loss, u64> {
    Loss::ALL
        .iter()
        .map(|&cause| (cause, count(cause)))
        .filter(|&(_, events)| events != 0)
        .collect()
}

fn dropped_key(cause: Loss) -> String {
    format!("dropped.{}", cause as u64)
}

impl Ending {
    pub(crate) fn from_control(control: &Control) -> Self {
        let end_ns = Some(control.get(Field::EndedNs)).filter(|&ns| ns != 0);
        Self {
            // Read before the total, which a process raises first.
            dropped_by_cause: by_cause(|cause| control.dropped(cause)),
            end_ns,
            exit: end_ns.map(|_| Exit::from_wait_status(control.get(Field::WaitStatus))),
            dropped: control.get(Field::Dropped),
            failure: control.failure(),
            drivers_hooked: Some(control.get(Field::DriversHooked)),
            unflushed: control.get(Field::Unflushed),
            device_launches: control.get(Field::DeviceLaunches),
            cost: Some(control.get(Field::CostHighNs)).filter(|&ns| ns != 0).map(|high_ns| Cost {
                low_ns: control.get(Field::CostLowNs).min(high_ns),
                high_ns,
                optional_ns: control.get(Field::CostOptionalNs),
            }),
            discarded: None,
            children: crate::Children::default(),
            import: None,
        }
    }

    /// `events` is the trace's total, by which a reader notices a chunk that is missing entirely.
    pub(crate) fn encode(&self, events: u64) -> Vec<u8> {
        let mut out = Vec::new();
        put(&mut out, "events", events);
        put_some(&mut out, "end_ns", self.end_ns);
        put_some(&mut out, "exit_code", self.exit.and_then(Exit::code).map(u64::from));
        put_some(&mut out, "signal", self.exit.and_then(Exit::signal).map(u64::from));
        put(&mut out, "dropped", self.dropped);
        for (&cause, &events) in &self.dropped_by_cause {
            put(&mut out, &dropped_key(cause), events);
        }
        put_some(&mut out, "failure", self.failure.as_deref());
        put_some(&mut out, "drivers_hooked", self.drivers_hooked);
        put_some(&mut out, "unflushed", Some(self.unflushed).filter(|&it| it != 0));
        put_some(&mut out, "device_launches", Some(self.device_launches).filter(|&it| it != 0));
        put_some(&mut out, "cost_low_ns", self.cost.map(|cost| cost.low_ns));
        put_some(&mut out, "cost_high_ns", self.cost.map(|cost| cost.high_ns));
        put_some(&mut out, "cost_optional_ns", self.cost.map(|cost| cost.optional_ns));
        put_some(&mut out, "discarded", self.discarded.map(|it| it.events));
        put_some(&mut out, "whole_from_ns", self.discarded.map(|it| it.whole_from_ns));
        self.children.encode(&mut out);
        self.import.iter().for_each(|import| import.encode(&mut out));
        out
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<(Self, u64)> {
        let byte = |key| unsigned(bytes, key).and_then(|value| u8::try_from(value).ok());
        let ending = Self {
            end_ns: unsigned(bytes, "end_ns"),
            exit: byte("signal").map(Exit::Signal).or(byte("exit_code").map(Exit::Code)),
            dropped: unsigned(bytes, "dropped")?,
            dropped_by_cause: by_cause(|cause| unsigned(bytes, &dropped_key(cause)).unwrap_or(0)),
            failure: text(bytes, "failure"),
            drivers_hooked: unsigned(bytes, "drivers_hooked"),
            unflushed: unsigned(bytes, "unflushed").unwrap_or(0),
            device_launches: unsigned(bytes, "device_launches").unwrap_or(0),
            cost: match ["cost_low_ns", "cost_high_ns", "cost_optional_ns"]
                .map(|key| unsigned(bytes, key))
            {
                [Some(low_ns), Some(high_ns), Some(optional_ns)] => {
                    Some(Cost { low_ns, high_ns, optional_ns })
                }
                _ => None,
            },
            discarded: unsigned(bytes, "discarded")
                .zip(unsigned(bytes, "whole_from_ns"))
                .map(|(events, whole_from_ns)| Discarded { events, whole_from_ns }),
            children: crate::Children::decode(bytes),
            import: crate::Import::decode(bytes),
        };
        Some((ending, unsigned(bytes, "events")?))
    }
}

//! The report: what every summary is drawn from. Field names are the JSON's keys, a stable contract.
//!
//! A value that was not measured is `None`. docs/report.md explains each field.
#![allow(missing_docs, reason = "docs/report.md is the reference")]

mod counters;
mod diagnosis;
mod focus;
mod memory;
mod ranks;
mod sites;
mod steps;

use crate::sites::{Site, StackTable};
pub use counters::{Counters, Limit, ModuleUse, Sensors, SiteUse, Use, Utilisation};
pub use diagnosis::{Cause, Chain, Diagnosis, OpenCall, Queue, Step, Suspect, SuspectName, Via};
pub use focus::Focus;
use kernelscope_trace::{Abilities, Api, CallRole, Kind, Name, WorkSize};
pub use memory::{
    AccessPatterns, Allocated, Allocations, Memory, QueueDepth, SegmentAllocations, Transfers,
};
pub(crate) use ranks::listed_ranks;
pub use ranks::{
    Collectives, MissingRank, Rank, StalledCollective, collective_words, communicator_name,
};
pub use ranks::{Difference, Exposure, Straggler};
use serde::{Serialize, Serializer};
pub use sites::{SiteMemory, SiteWork, StackCoverage, StackGap, StackTime, Work};
use std::sync::Arc;
pub use steps::{Delay, Idle, IdleCause, IdlePart, SlowStep, StartUp, Steps};

/// The version of the JSON contract.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub format_version: u32,
    pub complete: bool,
    pub dropped: u64,
    pub discarded: Option<Discarded>,
    pub window: Option<Window>,
    pub wall_ns: Option<u64>,
    pub wall_time: Option<WallTime>,
    pub steps: Option<Steps>,
    pub idle: Option<Idle>,
    pub ranks: Vec<Rank>,
    pub collectives: Vec<Collectives>,
    /// Why collectives could not be matched across the ranks.
    #[serde(rename = "collectives_unmatched")]
    pub unmatched: Option<&'static str>,
    /// How long the mean rank waits for other ranks, in the steady steps if there are any.
    #[serde(skip)]
    pub mean_rank_wait_ns: Option<u64>,
    /// By trace, what to add to its times to get those of the main loop's trace, if a collective has shown that.
    #[serde(skip)]
    pub clock_offsets_ns: Vec<Option<i64>>,
    #[serde(skip)]
    pub straggler: Option<Straggler>,
    #[serde(skip)]
    pub exposure: Option<Exposure>,
    pub peak_memory_bytes: Option<u64>,
    pub percentiles_exact: bool,
    pub overhead: Option<Overhead>,
    pub recordings: Vec<Recording>,
    pub devices: Vec<Device>,
    pub operations: Vec<Operation>,
    pub sites: Vec<SiteWork>,
    /// Absent without hardware counters.
    pub utilisation: Option<Utilisation>,
    /// Absent if no stacks were recorded.
    pub stacks: Option<StackCoverage>,
    /// What the numbers in each operation's `stacks` stand for.
    #[serde(skip)]
    pub stack_table: Arc<StackTable>,
    /// Which operation each event belongs to.
    #[serde(skip)]
    pub row_index: crate::RowIndex,
    pub memory: Option<Memory>,
    pub errors: Vec<Refusal>,
    pub warnings: Vec<Note>,
    pub findings: Vec<Finding>,
    pub diagnoses: Vec<Diagnosis>,
    pub diagnoses_omitted: u64,
}

impl Report {
    /// The time that the devices' busy time is a share of. `None` if timing stopped at a size limit.
    pub fn timed_span_ns(&self) -> Option<u64> {
        self.wall_ns.filter(|_| self.warnings.iter().all(|it| it.id != "size_limit"))
    }

    /// Whether kernelscope waited after each launch, in any of the recordings.
    pub fn has_sync(&self) -> bool {
        self.recordings.iter().any(|it| it.sync)
    }

    /// The known APIs through which the devices were used, once for each device.
    pub fn apis(&self) -> impl Iterator<Item = &'static Api> {
        self.devices.iter().flat_map(|device| Api::each_in(&device.api))
    }

    /// The words for the device of this name, or else for the whole report.
    pub fn words(&self, device: Option<&str>) -> &'static Api {
        let device = device.and_then(|name| self.device(name));
        device.map_or_else(|| Api::common(self.apis()), |it| Api::named(&it.api))
    }

    /// The device that a row names. Where a row is of all the devices of a model, this is one of those.
    pub fn device(&self, name: &str) -> Option<&Device> {
        let mut devices = self.devices.iter();
        devices.clone().find(|it| it.name == name).or_else(|| devices.find(|it| it.model == name))
    }

    /// The first device on which `--max-overhead` can skip no command.
    pub fn always_timed(&self) -> Option<&Device> {
        self.devices.iter().find(|device| device.abilities.always_timed)
    }
}

/// The start of a run that `--keep last` discarded.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Discarded {
    pub events: u64,
    pub whole_from_ns: u64,
}

/// The part of the run that the report covers.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Window {
    pub from: Option<String>,
    pub to: Option<String>,
    pub range: Option<String>,
    pub occurrences: Option<u64>,
    /// The first and the last step.
    pub steps: Option<[u64; 2]>,
    pub from_ns: u64,
    pub to_ns: u64,
    /// The wall time of the whole run.
    pub run_ns: u64,
}

/// What tells a kernel's launches apart.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Variant {
    pub program_hash: Option<String>,
    pub build_options: Option<String>,
    pub global_size: Option<Vec<u64>>,
    pub local_size: Option<Vec<u64>>,
}

impl Variant {
    pub(crate) fn of(kernel: &Name, size: Option<WorkSize>) -> Self {
        Self {
            program_hash: kernel.program_hash.map(|hash| format!("{hash:016x}")),
            build_options: kernel.options.clone().filter(|options| !options.is_empty()),
            global_size: size.map(|size| size.global().into()),
            local_size: size.and_then(|size| size.local()),
        }
    }
}

/// How a kernel was launched, where the API says. What differs among a row's launches is absent.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, Serialize)]
pub struct Launch {
    pub grid: Option<[u64; 3]>,
    pub block: Option<[u64; 3]>,
    pub registers: Option<u64>,
    pub shared_memory_bytes: Option<u64>,
}

#[derive(Clone, Debug, Eq, Hash, PartialEq, Serialize)]
pub struct Process {
    pub pid: u32,
    pub name: String,
    /// Its trace's position in `recordings`.
    pub recording: usize,
}

/// Where the wall time went. The first six fields add up to the wall time.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct WallTime {
    pub host_ns: u64,
    pub driver_ns: u64,
    pub kernel_wait_ns: u64,
    pub transfer_wait_ns: u64,
    pub unknown_wait_ns: u64,
    pub compilation_ns: u64,
    /// Part of `host_ns`.
    pub before_first_call_ns: u64,
    /// Part of `compilation_ns`.
    pub deferred_compilation_ns: u64,
}

/// The totals of an operation's first launches.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FirstLaunches {
    pub count: u64,
    pub call_ns: Option<u64>,
    pub latency_ns: Option<u64>,
    pub total_ns: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub id: &'static str,
    /// The evidence.
    pub message: String,
    pub remedy: String,
    pub saving_at_most_ns: Option<u64>,
    /// For a finding about the steady steps, the saving in each.
    pub saving_per_step_ns: Option<u64>,
    /// The site that accounts for most of the evidence.
    pub site: Option<Site>,
    /// The rank that the finding is about.
    pub rank: Option<u64>,
    /// Whether an earlier finding is about the same time, so that a short summary can leave this one out.
    #[serde(skip)]
    pub is_repeat: bool,
    #[serde(skip)]
    pub focus: Focus,
}

/// An estimate of the time that recording took from the program's threads, all added up.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Overhead {
    pub low_ns: u64,
    pub high_ns: u64,
    pub budget_percent: Option<f64>,
}

impl Overhead {
    pub(crate) fn share(self, share: f64) -> Self {
        let [low_ns, high_ns] = [self.low_ns, self.high_ns].map(|ns| (ns as f64 * share) as u64);
        Self { low_ns, high_ns, ..self }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Recording {
    pub path: String,
    pub program: Option<String>,
    /// The script or the module that a Python program ran.
    pub script: Option<String>,
    pub host: Option<String>,
    pub rank: Option<u64>,
    pub exit_code: Option<u8>,
    pub signal: Option<u8>,
    pub processes: u64,
    /// Whether kernelscope waited after each launch.
    pub sync: bool,
    /// How the program's other processes ended. Only a comparison reads it.
    #[serde(skip)]
    pub children: kernelscope_trace::Children,
    /// The profiler's measured cost in the whole run, even with a window. Only a comparison reads it.
    #[serde(skip)]
    pub cost_ns: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Device {
    /// The model, with what tells it from others of that model in the report.
    pub name: String,
    pub model: String,
    /// Empty for a device that a library's caller has only named.
    #[serde(serialize_with = "unless_empty")]
    pub api: String,
    #[serde(skip)]
    pub abilities: Abilities,
    pub vendor: Option<String>,
    pub driver: Option<String>,
    pub busy_ns: Option<u64>,
    pub busy_estimated: bool,
    pub peak_memory_bytes: Option<u64>,
    pub clock_drift_ppm: Option<f64>,
    pub clock_error_ns: Option<u64>,
    pub sensors: Option<Sensors>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Operation {
    #[serde(serialize_with = "kind_name")]
    pub kind: Kind,
    pub name: String,
    #[serde(skip)]
    pub role: Option<CallRole>,
    /// What tables show for a C++ kernel.
    pub short_name: Option<String>,
    pub device: Option<String>,
    /// What tells the row from others of its name, where rows are split.
    pub label: Option<String>,
    pub variant: Option<Variant>,
    pub launch: Option<Launch>,
    pub queue: Option<u32>,
    pub process: Option<Process>,
    pub rank: Option<u64>,
    pub thread: Option<u32>,
    pub site: Option<Site>,
    pub operator: Option<String>,
    pub module: Option<String>,
    /// Whether the row holds the events that could not be split further.
    pub remainder: bool,
    pub mixes_variants: bool,
    /// Whether these are commands, timed by the device, or calls, timed by the host.
    pub on_device: bool,
    pub count: u64,
    pub timed: u64,
    pub untimed: u64,
    pub failed: u64,
    pub unfinished: u64,
    pub invalid: u64,
    /// The batches of copies that were each timed as a whole, and the part of `timed` that is in them.
    pub batches: u64,
    pub batched: u64,
    pub estimated: bool,
    pub total_ns: Option<u64>,
    /// The part of `total_ns` from the steady steps, for work on a device.
    #[serde(skip)]
    pub steady_ns: Option<u64>,
    pub total_low_ns: Option<u64>,
    pub total_high_ns: Option<u64>,
    pub min_ns: Option<u64>,
    pub mean_ns: Option<f64>,
    pub max_ns: Option<u64>,
    pub stddev_ns: Option<f64>,
    pub p50_ns: Option<f64>,
    pub p95_ns: Option<f64>,
    pub p99_ns: Option<f64>,
    pub p50_low_ns: Option<f64>,
    pub p50_high_ns: Option<f64>,
    pub p95_low_ns: Option<f64>,
    pub p95_high_ns: Option<f64>,
    pub p99_low_ns: Option<f64>,
    pub p99_high_ns: Option<f64>,
    pub bytes: Option<u64>,
    pub gb_per_s: Option<f64>,
    /// For a range, the time of the commands that were queued in it.
    pub device_ns: Option<u64>,
    /// For a range, its time less the recorded waits for the device. Only a comparison shows it.
    #[serde(skip)]
    pub host_ns: Option<u64>,
    /// For a kernel or a migration, the part of `total_ns` in which page faults were being served.
    pub page_fault_ns: Option<u64>,
    /// Whether the row's kernels communicate with other ranks.
    #[serde(skip)]
    pub communicates: bool,
    /// For such kernels, the part of `total_ns` in which they waited for a later rank.
    pub rank_wait_ns: Option<u64>,
    pub call_mean_ns: Option<f64>,
    pub call_max_ns: Option<u64>,
    pub latency_mean_ns: Option<f64>,
    pub latency_max_ns: Option<u64>,
    pub first_launches: Option<FirstLaunches>,
    pub counters: Option<Box<Counters>>,
    /// The device time by stack, if stacks were recorded. Findings and profiles read it.
    #[serde(skip)]
    pub stacks: Vec<StackTime>,
}

impl Operation {
    /// Whether the row is listed under the device. All commands are, except host-to-host copies.
    pub fn is_device_command(&self) -> bool {
        crate::rules::is_device_command(self.kind, self.on_device)
    }

    /// Whether the row's commands keep a device busy.
    pub fn is_device_work(&self) -> bool {
        crate::rules::is_device_work(self.kind, self.on_device)
    }

    /// How many durations the row's statistics cover. A batch of copies has one.
    pub fn durations(&self) -> u64 {
        self.timed.saturating_sub(self.batched).saturating_add(self.batches)
    }

    /// The row's time for sums and shares. Page faults, and the migrations that serve them, are left out,
    /// because the kernels' time includes them.
    pub fn exclusive_ns(&self) -> Option<u64> {
        match (self.kind, self.page_fault_ns) {
            (Kind::PageFault, _) => None,
            (Kind::Migrate, Some(ns)) => self.total_ns?.checked_sub(ns).filter(|&rest| rest != 0),
            _ => self.total_ns,
        }
    }

    /// The name for a table or a sentence.
    pub fn shown_name(&self) -> &str {
        self.short_name.as_ref().unwrap_or(&self.name)
    }
}

fn unless_empty<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    Some(text).filter(|text| !text.is_empty()).serialize(serializer)
}

pub(crate) fn kind_name<S: Serializer>(kind: &Kind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.name())
}

#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub call: String,
    pub code: String,
    pub count: u64,
    /// The arguments, and on the lines after them any build log.
    pub detail: String,
    pub site: Option<Site>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Note {
    pub id: &'static str,
    pub message: String,
}

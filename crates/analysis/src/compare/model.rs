//! The result of a comparison. Field names are the JSON's keys, a stable contract.
#![allow(missing_docs, reason = "docs/diff.md is the reference")]

use crate::report::{Note, Variant, kind_name};
use crate::rules::is_device_work;
use crate::sites::Site;
use kernelscope_trace::Kind;
use rustc_hash::FxHashSet;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub format_version: u32,
    pub threshold_percent: f64,
    /// `None` if nothing could be judged.
    pub regressions: Option<usize>,
    /// Why nothing could be judged, if that is so.
    pub obstacle: Option<String>,
    pub base: Set,
    pub new: Set,
    pub window: Option<Window>,
    pub total: Change,
    pub wall_time: Change,
    /// The device time of each site, operator, module or thread, if the rows are split by one of those.
    pub groups: Vec<Group>,
    pub operations: Vec<Operation>,
    /// Absent unless they were asked for.
    pub new_syncs: Option<NewSyncs>,
    pub warnings: Vec<Note>,
}

/// The sites that wait for the device in every step of the new runs alone.
#[derive(Clone, Debug, Serialize)]
pub struct NewSyncs {
    /// Why those cannot be told, if that is so.
    pub obstacle: Option<String>,
    pub sites: Vec<NewSync>,
}

impl NewSyncs {
    /// `None` if they cannot be told.
    pub fn count(&self) -> Option<usize> {
        self.obstacle.is_none().then_some(self.sites.len())
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct NewSync {
    pub site: Site,
    pub waits_per_step: f64,
}

impl Comparison {
    /// How many of the operations, the groups and the total have a verdict. A group does not count if one of
    /// its operations does.
    pub fn count_of(&self, verdict: Verdict) -> usize {
        let has_verdict = |change: &Change| change.verdict == Some(verdict);
        let operations =
            Vec::from_iter(self.operations.iter().filter(|it| has_verdict(&it.change)));
        let places: FxHashSet<_> = operations.iter().map(|it| &it.place).collect();
        let groups =
            self.groups.iter().filter(|it| has_verdict(&it.change) && !places.contains(&it.place));
        operations.len() + groups.count() + usize::from(has_verdict(&self.total))
    }
}

/// The site, the operator, the module or the thread that a row is of.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq, Serialize)]
pub struct Where {
    /// As the new runs have it, or else as the base runs do.
    pub site: Option<Site>,
    /// The same site in the base runs.
    pub base_site: Option<Site>,
    pub operator: Option<String>,
    pub module: Option<String>,
    /// A number from 1, which is the same in all runs.
    pub thread: Option<usize>,
}

/// All the device's work of one site, operator, module or thread.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    pub label: String,
    #[serde(flatten)]
    pub place: Where,
    #[serde(flatten)]
    pub change: Change,
}

/// The runs of one side.
#[derive(Clone, Debug, Serialize)]
pub struct Set {
    pub runs: usize,
    pub programs: Vec<String>,
    pub devices: Vec<String>,
    pub drivers: Vec<String>,
}

/// The part of each run that was asked for.
#[derive(Clone, Debug, Serialize)]
pub struct Window {
    pub from: Option<String>,
    pub to: Option<String>,
    pub range: Option<String>,
    /// The first and the last step.
    pub steps: Option<[u64; 2]>,
    /// Whether operations that do not occur in those steps are compared too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub with_others: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Operation {
    #[serde(serialize_with = "kind_name")]
    pub kind: Kind,
    pub name: String,
    /// What tables show for a C++ kernel.
    pub short_name: Option<String>,
    /// The model, unless the runs differ in theirs.
    pub device: Option<String>,
    pub label: Option<String>,
    pub variant: Option<Variant>,
    #[serde(flatten)]
    pub place: Where,
    pub on_device: bool,
    /// `None` for a row that is no variant.
    pub program_changed: Option<bool>,
    pub count_changed: bool,
    #[serde(flatten)]
    pub change: Change,
    #[serde(flatten)]
    pub range: Option<RangeParts>,
}

/// What a range is judged by. Its whole time includes waits for commands that other ranges queued.
#[derive(Clone, Debug, Serialize)]
pub struct RangeParts {
    /// Of the commands that were queued in it.
    pub device_time: Change,
    /// Less the waits for the device.
    pub host_time: Change,
    /// Whether a wait came or went, and the profiler's work after that wait can explain the host's change.
    #[serde(skip)]
    pub is_profiler_cost: bool,
}

impl Operation {
    /// Whether its time is part of the total.
    pub fn is_device_work(&self) -> bool {
        is_device_work(self.kind, self.on_device)
    }

    /// Whether it can be a regression. A host call cannot: a wait repeats the device's time, and
    /// grows when the host gets faster; a build follows the state of the driver's cache.
    pub fn is_judged(&self) -> bool {
        self.is_device_work() || self.kind == Kind::Range
    }
}

/// How the time in a run differs between the sides.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// `None` if no run of the side has it.
    pub base: Option<Figures>,
    pub new: Option<Figures>,
    pub change_percent: Option<f64>,
    pub change_low_percent: Option<f64>,
    pub change_high_percent: Option<f64>,
    /// Before Holm's correction, and only with enough runs to judge.
    #[serde(skip)]
    pub(super) p_value: Option<f64>,
    pub adjusted_p_value: Option<f64>,
    pub verdict: Option<Verdict>,
}

/// The means over one side's runs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Figures {
    /// The runs that have it.
    pub runs: usize,
    /// Those of them that have no time for it.
    pub untimed_runs: usize,
    pub count: Option<f64>,
    pub total_ns: Option<f64>,
    pub estimated: bool,
    /// Whether these are migrations that moved nothing, or whose time is within the kernels'.
    #[serde(skip)]
    pub is_timeless: bool,
}

/// In the order in which a reader wants them.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Regression,
    Added,
    Removed,
    Improvement,
    /// Beyond the threshold, either way, but not significant.
    Uncertain,
    WithinThreshold,
}

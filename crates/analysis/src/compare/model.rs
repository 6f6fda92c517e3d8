//! The result of a comparison. Field names are the JSON's keys, a stable contract.
#![allow(missing_docs, reason = "docs/diff.md is the reference")]

use crate::report::{Note, Variant, kind_name};
use crate::rules::is_device_work;
use kernelscope_trace::Kind;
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
    pub operations: Vec<Operation>,
    pub warnings: Vec<Note>,
}

impl Comparison {
    /// How many of the operations and the total have a verdict.
    pub fn count_of(&self, verdict: Verdict) -> usize {
        let changes = self.operations.iter().map(|it| &it.change).chain([&self.total]);
        changes.filter(|it| it.verdict == Some(verdict)).count()
    }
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

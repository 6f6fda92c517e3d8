//! The report's steps and idle time. Field names are the JSON's keys.
#![allow(missing_docs, reason = "docs/steps.md is the reference")]

use super::SiteWork;
use crate::base::WallNs;
use crate::sites::{Site, SiteNumber};
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Steps {
    pub count: u64,
    pub steady_count: u64,
    /// The number of the first steady step.
    pub first_steady: u64,
    /// The time before the first step, unless the report lacks that time.
    pub start_up_ns: Option<u64>,
    /// The time of the steps before the first steady one. Absent like `start_up_ns`.
    pub warm_up_ns: Option<u64>,
    /// This and the later figures are of the steady steps.
    pub steady_ns: u64,
    pub min_ns: u64,
    pub median_ns: u64,
    pub p95_ns: u64,
    pub max_ns: u64,
    /// The device that the loop runs on, and the share of the time that it was busy.
    pub device: Option<String>,
    pub busy_share: f64,
    /// How many devices work in the steady steps. Sums over the devices are divided by this.
    pub devices: u64,
    /// In a distributed job, the rank whose steps these are.
    pub rank: Option<u64>,
    /// The slowest first.
    pub slow: Vec<SlowStep>,
    pub sites: Vec<SiteWork>,
    /// The work that `sites` leaves out.
    pub without_site: super::Work,
    /// When the first steady step began and the last ended: for its calls, and for its time.
    #[serde(skip)]
    pub(crate) edges: [[WallNs; 2]; 2],
}

impl Steps {
    /// The number of the last steady step.
    pub fn last_steady(&self) -> u64 {
        self.first_steady + self.steady_count - 1
    }

    /// The mean of a total over the steady steps.
    pub fn each(&self, total: u64) -> f64 {
        total as f64 / self.steady_count as f64
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct SlowStep {
    pub step: u64,
    pub ns: u64,
    /// What took longer than in the mean step, at which site, and by how much.
    pub cause: Delay,
    pub site: Option<Site>,
    pub extra_ns: u64,
    #[serde(skip)]
    pub(crate) site_number: Option<SiteNumber>,
}

/// What made a step slow.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Delay {
    Idle(IdleCause),
    DeviceWork,
}

impl Delay {
    pub fn words(self) -> &'static str {
        if let Self::Idle(cause) = self { cause.words() } else { "more work on the GPU" }
    }
}

impl Serialize for Delay {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Idle(cause) => cause.serialize(serializer),
            Self::DeviceWork => serializer.serialize_str("device_work"),
        }
    }
}

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IdleCause {
    StartUp,
    Compilation,
    HostCompute,
    LaunchOverhead,
    Sync,
    DataLoading,
    GarbageCollection,
    Io,
    Sleep,
    Lock,
    Descheduled,
    Shutdown,
    Unknown,
}

impl IdleCause {
    pub fn words(self) -> &'static str {
        match self {
            Self::StartUp => "start-up",
            Self::Compilation => "compilation",
            Self::HostCompute => "computing on the host",
            Self::LaunchOverhead => "launch overhead",
            Self::Sync => "waiting for results",
            Self::DataLoading => "loading data",
            Self::GarbageCollection => "garbage collection",
            Self::Io => "input and output",
            Self::Sleep => "sleeping",
            Self::Lock => "waiting for a lock",
            Self::Descheduled => "waiting for a processor",
            Self::Shutdown => "shutdown",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Idle {
    /// Added up over the devices.
    pub total_ns: u64,
    pub steady_ns: Option<u64>,
    /// The parts of the time before the first step, or else before the first command.
    pub start_up: StartUp,
    /// The largest first.
    pub causes: Vec<IdlePart>,
    /// What the samples of the host lack, and what to do about that.
    pub missing: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct StartUp {
    /// Absent if no Python stack was sampled.
    pub imports_ns: Option<u64>,
    /// In a framework's compiler. Absent like `imports_ns`.
    pub compilation_ns: Option<u64>,
    /// In the driver, building or loading kernels.
    pub loading_kernels_ns: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct IdlePart {
    pub cause: IdleCause,
    pub site: Option<Site>,
    pub ns: u64,
    pub steady_ns: Option<u64>,
    /// The text of the site's line. Only a terminal shows it.
    #[serde(skip)]
    pub source: Option<String>,
    #[serde(skip)]
    pub(crate) site_number: Option<SiteNumber>,
    /// The part of `ns` that samples found in a framework's compiler, or in its wait for results.
    #[serde(skip)]
    pub(crate) framework_ns: u64,
}

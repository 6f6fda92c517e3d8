//! The report's figures from counters and sensors. docs/counters.md explains each field.
#![allow(missing_docs, reason = "docs/counters.md is the reference")]

use crate::sites::Site;
use serde::Serialize;
use std::collections::BTreeMap;

/// Why some of a kernel's time has no sound sample that is certainly its own.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    ShortKernels,
    Overlap,
    SharedDevice,
    NotSampled,
    SharingUnknown,
    LooseClock,
    FaultyCounters,
}

impl Limit {
    pub(crate) const ALL: [Self; 7] = [
        Self::ShortKernels,
        Self::Overlap,
        Self::SharedDevice,
        Self::NotSampled,
        Self::SharingUnknown,
        Self::LooseClock,
        Self::FaultyCounters,
    ];

    /// What it means, in a few words.
    pub const fn words(self) -> &'static str {
        match self {
            Self::ShortKernels => "launches are short beside the interval",
            Self::Overlap => "other commands ran at the same time",
            Self::SharedDevice => "another process or context used the GPU",
            Self::NotSampled => "part of its time was not sampled",
            Self::SharingUnknown => "this chip cannot show other processes' work",
            Self::LooseClock => "its launches could not be placed exactly",
            Self::FaultyCounters => "the multiprocessors' counters showed an impossible occupancy",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Counters {
    pub dram_read_bytes: Option<u64>,
    pub dram_write_bytes: Option<u64>,
    pub dram_gb_per_s: Option<f64>,
    pub dram_share_of_peak: Option<f64>,
    pub cache_hit_rate: Option<f64>,
    pub cache: &'static str,
    pub coalescing_efficiency: Option<f64>,
    pub coalescing_estimated: bool,
    pub occupancy: Option<f64>,
    pub instructions: Option<u64>,
    pub tensor_share_of_peak: Option<f64>,
    pub compute_share_of_peak: Option<f64>,
    pub memory_share_of_peak: Option<f64>,
    pub access_pattern: Option<&'static str>,
    pub bound_by: Option<&'static str>,
    pub estimated: bool,
    /// Whether some figures come from a fit over samples that several kernels share.
    pub solved: bool,
    pub limited_by: Vec<Limit>,
    pub interval_ns: u64,
    /// For each figure that is there, the share of the kernel's time that its samples cover.
    pub coverage: BTreeMap<&'static str, f64>,
    /// For each figure that has one, half the width of its 95% interval.
    pub errors: BTreeMap<&'static str, f64>,
}

/// How much of the device some kernels use while they run.
#[derive(Clone, Debug, Serialize)]
pub struct Use {
    pub kernel_ns: u64,
    pub dram_gb_per_s: Option<f64>,
    pub dram_share_of_peak: Option<f64>,
    pub tensor_share_of_peak: Option<f64>,
    pub compute_share_of_peak: Option<f64>,
    pub memory_share_of_peak: Option<f64>,
    pub errors: BTreeMap<&'static str, f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SiteUse {
    pub site: Site,
    pub backward: bool,
    #[serde(flatten)]
    pub figures: Use,
}

#[derive(Clone, Debug, Serialize)]
pub struct ModuleUse {
    pub module: String,
    #[serde(flatten)]
    pub figures: Use,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Utilisation {
    /// Of the steady steps.
    pub steps: Option<Use>,
    /// Both lists have the most time first.
    pub sites: Vec<SiteUse>,
    pub modules: Vec<ModuleUse>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Sensors {
    pub read_ns: u64,
    pub power_mean_w: Option<f64>,
    pub power_max_w: Option<f64>,
    pub energy_j: Option<f64>,
    pub clock_mean_mhz: Option<f64>,
    pub max_clock_mhz: Option<u64>,
    pub memory_clock_mean_mhz: Option<f64>,
    pub temperature_max_c: Option<u64>,
    pub memory_used_max_bytes: Option<u64>,
    pub throttled_ns: Option<u64>,
    pub throttled_clock_mean_mhz: Option<f64>,
    pub throttled_by: Vec<&'static str>,
}

impl Utilisation {
    /// `forward` or `backward`, if the site has a backward pass.
    pub fn direction(&self, of: &SiteUse) -> Option<&'static str> {
        let has_backward = self.sites.iter().any(|it| it.backward && it.site == of.site);
        has_backward.then_some(if of.backward { "backward" } else { "forward" })
    }
}

//! The report's memory section. Field names are the JSON's keys.
#![allow(missing_docs, reason = "docs/report.md is the reference")]

use crate::report::{SiteMemory, kind_name};
use kernelscope_trace::{Kind, Segment};
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Memory {
    pub transfers: Vec<Transfers>,
    pub queue_depth: Option<QueueDepth>,
    pub access_patterns: Option<AccessPatterns>,
    pub allocations: Option<Allocations>,
    pub sites: Vec<SiteMemory>,
}

/// The transfers of one direction and size class.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Transfers {
    #[serde(serialize_with = "kind_name")]
    pub kind: Kind,
    /// Absent for those whose sizes are not known one by one.
    pub size_from_bytes: Option<u64>,
    pub size_below_bytes: Option<u64>,
    pub count: u64,
    pub timed: u64,
    pub bytes: Option<u64>,
    /// Of the timed ones alone, and never scaled.
    pub total_ns: Option<u64>,
    pub gb_per_s: Option<f64>,
    /// Whether `gb_per_s` is from a sample.
    pub estimated: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct QueueDepth {
    pub mean: Option<f64>,
    pub max: Option<u64>,
    /// The commands that those two cover.
    pub known: u64,
    pub unknown: u64,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, Serialize)]
pub struct AccessPatterns {
    pub sequential: u64,
    pub strided: u64,
    pub random: u64,
    pub unknown: u64,
}

#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
pub struct Allocations {
    #[serde(flatten)]
    pub all: Allocated,
    /// What a framework's caching allocator still held at the end. That is no leak.
    pub cached_bytes: u64,
    pub by_segment: Vec<SegmentAllocations>,
}

impl Allocations {
    pub fn of_segment(&self, segment: Segment) -> Option<Allocated> {
        self.by_segment.iter().find(|it| it.segment == Some(segment.name())).map(|it| it.allocated)
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub struct SegmentAllocations {
    pub segment: Option<&'static str>,
    #[serde(flatten)]
    pub allocated: Allocated,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub struct Allocated {
    pub count: u64,
    pub bytes: Option<u64>,
    pub peak_bytes: Option<u64>,
    pub leaked_count: Option<u64>,
    pub leaked_bytes: Option<u64>,
}

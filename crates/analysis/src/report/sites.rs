//! The report's figures by site. Field names are the JSON's keys.
#![allow(missing_docs, reason = "docs/report.md is the reference")]

use crate::sites::{Site, SiteNumber, StackNumber};
use serde::Serialize;

/// What some calls did.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub struct Work {
    pub launches: u64,
    pub copies: u64,
    /// The time of the commands that were timed. Absent if there were commands, and none was timed.
    pub device_ns: Option<u64>,
    /// The commands that `device_ns` leaves out.
    pub untimed: u64,
    /// Whether sampling made `device_ns` or the counts of commands estimates.
    pub estimated: bool,
    pub waits: u64,
    /// Absent if a wait was only counted.
    pub wait_ns: Option<u64>,
    pub allocations: u64,
    pub allocated_bytes: Option<u64>,
}

impl Default for Work {
    fn default() -> Self {
        Self {
            launches: 0,
            copies: 0,
            device_ns: Some(0),
            untimed: 0,
            estimated: false,
            waits: 0,
            wait_ns: Some(0),
            allocations: 0,
            allocated_bytes: Some(0),
        }
    }
}

impl Work {
    pub fn add(&mut self, other: &Self) {
        let both = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        let untimed = self.untimed.saturating_add(other.untimed);
        let device_ns = self.device_ns.unwrap_or(0).saturating_add(other.device_ns.unwrap_or(0));
        *self = Self {
            launches: self.launches.saturating_add(other.launches),
            copies: self.copies.saturating_add(other.copies),
            device_ns: (device_ns != 0 || untimed == 0).then_some(device_ns),
            untimed,
            estimated: self.estimated || other.estimated,
            waits: self.waits.saturating_add(other.waits),
            wait_ns: both(self.wait_ns, other.wait_ns),
            allocations: self.allocations.saturating_add(other.allocations),
            allocated_bytes: both(self.allocated_bytes, other.allocated_bytes),
        };
    }

    /// Whether any command kept, or may have kept, a device busy.
    pub fn has_commands(&self) -> bool {
        self.launches != 0 || self.copies != 0 || self.device_ns != Some(0)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct SiteWork {
    pub site: Site,
    #[serde(flatten)]
    pub all: Work,
    /// The parts of `all`, for a site that has a backward pass.
    pub forward: Option<Work>,
    pub backward: Option<Work>,
    /// The text of the site's line. Only a terminal shows it.
    #[serde(skip)]
    pub source: Option<String>,
}

impl SiteWork {
    /// The site's work: whole, or for each direction if the site has a backward pass.
    pub fn by_direction(&self) -> Vec<(Option<&'static str>, Work)> {
        match self.forward.zip(self.backward) {
            Some((forward, backward)) => {
                vec![(Some("forward"), forward), (Some("backward"), backward)]
            }
            None => vec![(None, self.all)],
        }
    }
}

/// How far the stacks account for the run.
#[derive(Clone, Debug, Serialize)]
pub struct StackCoverage {
    /// The work that `sites` leaves out.
    pub without_site: Work,
    /// The most device time first.
    pub gaps: Vec<StackGap>,
}

/// The work whose stacks lack something for one reason.
#[derive(Clone, Debug, Serialize)]
pub struct StackGap {
    pub cause: &'static str,
    /// The cause and the remedy.
    pub message: &'static str,
    /// Whether the work lacks its line in the user's code, and not only some outer frames.
    pub hides_line: bool,
    #[serde(flatten)]
    pub work: Work,
}

/// The commands of one operation that came from one stack.
#[derive(Clone, Copy, Debug)]
pub struct StackTime {
    pub stack: Option<StackNumber>,
    pub count: u64,
    pub device_ns: u64,
}

/// The memory that one site allocated, and that was still held at certain moments.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
pub struct SiteMemory {
    pub site: Option<Site>,
    pub at_peak_bytes: Option<u64>,
    pub at_out_of_memory_bytes: Option<u64>,
    pub leaked_count: Option<u64>,
    pub leaked_bytes: Option<u64>,
    /// What the site's processes still held when their recording ended, leaked or not.
    #[serde(skip)]
    pub at_end_bytes: u64,
    #[serde(skip)]
    pub(crate) site_number: Option<SiteNumber>,
}

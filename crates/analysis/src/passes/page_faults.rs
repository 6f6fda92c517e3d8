//! Finds the part of each kernel's and each migration's time in which page faults were being served.
//!
//! The driver does not say which kernel faulted. So every kernel that the process had running on the
//! device at that moment is given the time.

use super::{Draft, Pass};
use crate::base::{IntervalSet, IntervalStream, Sum, WallNs};
use crate::resolve::ResolvedEvent;
use kernelscope_trace::{Error, Kind};
use rustc_hash::FxHashMap;

/// A process and a device, in one word.
type Owner = u64;

/// A launch that page faults still to come may overlap.
struct Launch {
    owner: Owner,
    row: u32,
    start: WallNs,
    end: WallNs,
}

#[derive(Default)]
pub(super) struct PageFaults {
    launches: Vec<Launch>,
    /// When page faults were being served.
    serving: FxHashMap<Owner, IntervalStream>,
    /// How many launches and page faults the last advance left, and how many have come since.
    backlog: usize,
    arrivals: usize,
    /// By row.
    totals_ns: FxHashMap<u32, Sum>,
    /// The time in which page faults were served during any kernel, counted once where kernels overlap.
    in_kernels_ns: Sum,
}

impl Pass for PageFaults {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        self.arrivals += events.len();
        for event in events {
            let Some((start, end)) = event.ran_ns else { continue };
            let owner =
                u64::from(event.process) << 32 | u64::from(event.device.unwrap_or(u32::MAX));
            match (event.kind, event.row) {
                (Kind::Kernel, Some(row)) => self.launches.push(Launch { owner, row, start, end }),
                (Kind::PageFault, _) => self.serving.entry(owner).or_default().add(start, end),
                (Kind::Migrate, Some(row)) if event.setting.is_overlay => {
                    add(&mut self.totals_ns, row, end.saturating_sub(start));
                }
                _ => {}
            }
        }
    }

    fn advance(&mut self, watermark: WallNs) {
        if self.arrivals <= self.backlog && watermark != WallNs::MAX {
            return;
        }
        for (&owner, serving) in &mut self.serving {
            let (served, mut running) = (serving.take_until(watermark), Vec::new());
            for launch in self.launches.iter().filter(|launch| launch.owner == owner) {
                add(&mut self.totals_ns, launch.row, served.total_within(launch.start, launch.end));
                running.push((launch.start, launch.end));
            }
            self.in_kernels_ns += served.total_shared(&IntervalSet::new(running));
        }
        self.serving.retain(|_, serving| serving.len() != 0);
        self.launches.retain(|launch| launch.end > watermark);
        let intervals: usize = self.serving.values().map(IntervalStream::len).sum();
        (self.backlog, self.arrivals) = (self.launches.len() + intervals, 0);
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        draft.page_fault_ns = self.in_kernels_ns.0;
        for (&row, &ns) in &self.totals_ns {
            draft.report.operations[row as usize].page_fault_ns = Some(ns.0);
        }
        Ok(())
    }
}

fn add(totals_ns: &mut FxHashMap<u32, Sum>, row: u32, ns: u64) {
    if ns != 0 {
        *totals_ns.entry(row).or_default() += ns;
    }
}

//! Finds time for which skipped commands held up a queue, beyond their usual duration.
//!
//! A sample can miss every long launch of a kernel that is usually short. Those launches still delay
//! the timed command or the host's wait that follows them on an in-order queue, and that is recorded.

mod steps;
mod sweep;

use super::rows::{Key, Row};
use super::{Block, Draft, Pass};
use crate::base::{Reorder, WallNs, slot};
use crate::resolve::recording::has_lost_events;
use crate::rotation::is_rotated;
use kernelscope_trace::{Error, Kind, NameId, Trace};
use rustc_hash::FxHashMap;
use steps::{Baselines, Step};
use sweep::Sweep;

/// Follows the steps of sampled traces on each device, in the order of their calls.
#[derive(Debug, Default)]
pub(super) struct Stalls {
    /// For each trace, whether a budget skipped commands and no other command is lost.
    is_searched: Vec<bool>,
    /// For each process.
    baselines: Vec<Baselines>,
    steps: Reorder<Step>,
    /// For each device.
    sweeps: Vec<Sweep>,
    /// The commands outside the window, by process, device, kind and name. The search covers the whole run.
    outside: FxHashMap<(u32, u32, Kind, Option<NameId>), Row>,
}

impl Stalls {
    pub(super) fn new(traces: &[Trace]) -> Self {
        let is_searched = traces.iter().map(|trace| {
            trace.recording().is_some_and(|it| it.max_overhead_ppm.is_some())
                && !has_lost_events(trace)
                && !is_rotated(trace)
        });
        Self { is_searched: is_searched.collect(), ..Self::default() }
    }

    fn sweep_until(&mut self, watermark: WallNs) {
        self.steps.release(watermark, |steps| {
            steps.iter().for_each(|step| slot(&mut self.sweeps, step.device).take(step));
        });
    }
}

impl Pass for Stalls {
    fn read(&mut self, block: &Block<'_>) {
        if !self.is_searched[block.trace] {
            return;
        }
        for (event, record) in block.iter() {
            if let Some(step) = slot(&mut self.baselines, event.process).step(event, record) {
                self.steps.push(step);
            }
            if let Some(device) = event.device.filter(|_| event.is_command && !event.is_in_window) {
                let key = (event.process, device, event.kind, crate::rules::own_name(record.event));
                let row = self.outside.entry(key).or_default();
                row.add(record.event, &event.outcome, None);
                row.bound_memory(u64::MAX);
            }
        }
        self.sweep_until(block.watermark);
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        self.sweep_until(WallNs::MAX);
        let mut slack_ns = Vec::from_iter(draft.skipped.iter().map(|skipped| skipped.slack_ns));
        for (&(_, device, kind, _), row) in &self.outside {
            let (operation, _) =
                row.finish(Key { kind, name: String::new(), device: None, role: None }, &[]);
            let slack_ns = &mut slack_ns[device as usize];
            *slack_ns = slack_ns.saturating_add(row.slack_ns(&operation));
        }
        for ((sweep, device), slack_ns) in
            self.sweeps.iter_mut().zip(&draft.report.devices).zip(slack_ns)
        {
            let unaccounted = sweep.unaccounted_ns(slack_ns).map(|ns| (device.name.clone(), ns));
            draft.anomalies.unaccounted_ns.extend(unaccounted);
        }
        Ok(())
    }
}

/// A stretch of wall-clock time. A span is empty if it ends before it begins.
#[derive(Clone, Copy, Debug, Default)]
struct Span {
    from: WallNs,
    to: WallNs,
}

impl Span {
    fn ns(self) -> u64 {
        self.to.saturating_sub(self.from)
    }

    fn within(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), to: self.to.min(other.to) }
    }
}

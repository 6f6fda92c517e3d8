//! One device's commands, and which row each of the device's samples belongs to.

use super::figures::{Sampled, Share};
use crate::report::Limit;
use kernelscope_trace::{Counter, Samples};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// How far a command's aligned times and a sample's may disagree. On an H100 they are within 5 µs.
pub(super) const GUARD_NS: u64 = 10_000;
/// The longest that a kernel's duration may take in while no multiprocessor has work yet, or any more.
const LAUNCHING_NS: u64 = 50_000;
/// The greatest share of a sample that a device can be active for, with room for rounding.
const MOST_ACTIVE: f64 = 1.02;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Work {
    pub(super) from_ns: u64,
    pub(super) to_ns: u64,
    pub(super) row: Option<usize>,
    /// Whether another context was given the device before it had ended.
    pub(super) is_interrupted: bool,
}

impl Work {
    fn within(&self, (from_ns, to_ns): (u64, u64)) -> u64 {
        self.to_ns.min(to_ns).saturating_sub(self.from_ns.max(from_ns))
    }
}

#[derive(Debug, Default)]
pub(super) struct Lane {
    waiting: BinaryHeap<Reverse<Work>>,
    /// What is in the latest sample, or near it, in the order of their starts.
    near: Vec<Work>,
    /// The end of the latest sample.
    sampled_until_ns: u64,
    /// The row that the latest sample's activity was beside, or else the stray time that awaits one.
    stray: (Option<usize>, u64),
    /// The stray activity, and the launches' time in idle samples, in the latest run of samples that have any.
    stray_run_ns: u64,
    hollow_run_ns: u64,
    pub(super) sampled: Sampled,
}

impl Lane {
    pub(super) fn add(&mut self, work: Work) {
        self.waiting.push(Reverse(work));
    }

    /// Forgets what ended before `from_ns`, and takes in what starts by `to_ns`.
    pub(super) fn move_to(&mut self, from_ns: u64, to_ns: u64) {
        let lasts = |work: &Work| work.to_ns.saturating_add(GUARD_NS) > from_ns;
        self.near.retain(lasts);
        while self.waiting.peek().is_some_and(|it| it.0.from_ns < to_ns.saturating_add(GUARD_NS)) {
            self.near.extend(self.waiting.pop().map(|it| it.0).filter(lasts));
        }
    }

    /// The part of a sample's active time that no command accounts for.
    fn stray_ns(&self, (from_ns, to_ns): (u64, u64), active_ns: u64) -> u64 {
        let guarded = (from_ns.saturating_sub(GUARD_NS), to_ns.saturating_add(GUARD_NS));
        let known = self.near.iter().map(|work| work.within(guarded));
        active_ns.saturating_sub(known.fold(GUARD_NS, u64::saturating_add))
    }

    /// Gives a run of samples with stray activity to the launch that it comes straight after, or before.
    fn note_stray(&mut self, ns: u64, shares: &mut [Share]) {
        let (before, waiting_ns) = std::mem::take(&mut self.stray);
        let all_ns = waiting_ns.saturating_add(ns);
        let run_ns = self.stray_run_ns.saturating_add(ns);
        self.stray_run_ns = if ns == 0 { 0 } else { run_ns };
        if let Some(row) = self.near.last().and_then(|it| it.row).or(before.filter(|_| ns != 0)) {
            shares[row].stray(all_ns);
            self.sampled.stray_ns = self.sampled.stray_ns.max(run_ns);
            self.stray = (Some(row), 0);
        } else if ns != 0 {
            self.stray = (None, all_ns);
        }
    }

    fn note_hollow(&mut self, ns: u64) {
        self.hollow_run_ns = if ns == 0 { 0 } else { self.hollow_run_ns.saturating_add(ns) };
        self.sampled.hollow_ns = self.sampled.hollow_ns.max(self.hollow_run_ns);
    }

    /// The row that a busy sample belongs to, or why it is no single one's.
    fn owner(&self, length_ns: u64, active_ns: u64, stray_ns: u64) -> Result<Option<usize>, Limit> {
        // In about one busy sample in 200, an H100 claims more active time than the sample is long.
        if active_ns as f64 > MOST_ACTIVE * length_ns as f64 {
            return Err(Limit::NotSampled);
        }
        let mut busy_until = 0;
        for work in &self.near {
            if work.within((0, busy_until)) > GUARD_NS {
                return Err(Limit::Overlap);
            }
            busy_until = work.to_ns.max(busy_until);
        }
        let row = self.near.first().and_then(|work| work.row);
        match self.near.iter().all(|work| work.row == row) {
            _ if stray_ns != 0 => Err(Limit::LooseClock),
            true => Ok(row),
            false => Err(Limit::ShortKernels),
        }
    }

    /// Shares a table of samples among the rows.
    pub(super) fn share(&mut self, table: &Samples, to_wall_clock: u64, shares: &mut [Share]) {
        let columns = Counter::ALL.map(|counter| table.column(counter.name()));
        self.sampled.add(table);
        for sample in table.rows() {
            let span @ (from_ns, to_ns) = (
                sample.from_ns.wrapping_add(to_wall_clock),
                sample.to_ns.wrapping_add(to_wall_clock),
            );
            let values = columns.map(|column| column.map(|at| sample.values[at]));
            let is_new =
                from_ns.saturating_add(GUARD_NS) >= self.sampled_until_ns && from_ns < to_ns;
            let Some(active_ns) = values[Counter::ActiveNs as usize].filter(|_| is_new) else {
                continue;
            };
            self.sampled_until_ns = to_ns;
            self.move_to(from_ns, to_ns);
            let has_switched = values[Counter::SwitchCycles as usize] > Some(0);
            let is_idle = active_ns == 0 && !has_switched;
            let stray_ns = self.stray_ns(span, active_ns);
            let owner = match has_switched {
                true => Err(Limit::SharedDevice),
                false => self.owner(to_ns - from_ns, active_ns, stray_ns),
            };
            match owner {
                // What lies beyond a switch is another context's work.
                Err(Limit::SharedDevice) => (self.stray, self.stray_run_ns) = Default::default(),
                Err(Limit::LooseClock) => self.note_stray(stray_ns, shares),
                _ => self.note_stray(0, shares),
            }
            let mut hollow_ns = 0u64;
            for work in &mut self.near {
                let Some(row) = work.row else { continue };
                let (share, ns) = (&mut shares[row], work.within(span));
                share.interval_ns = share.interval_ns.max(Some(table.interval_ns));
                match owner {
                    _ if is_idle && ns > LAUNCHING_NS => hollow_ns = hollow_ns.saturating_add(ns),
                    _ if is_idle => share.cover(ns, &values),
                    Ok(_) => share.cover(ns, &values),
                    Err(limit) => share.lose(ns, limit),
                }
                // A context switch in a launch's first sample may be the switch that gave the launch the device.
                let is_interrupted = has_switched && ns != 0 && work.from_ns < from_ns;
                if is_interrupted && !std::mem::replace(&mut work.is_interrupted, true) {
                    share.interrupt(work.to_ns - work.from_ns);
                }
            }
            self.note_hollow(hollow_ns);
            if let (Ok(Some(row)), false) = (owner, is_idle) {
                shares[row].count(&values);
            }
        }
    }
}

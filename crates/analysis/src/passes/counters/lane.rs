//! One device's commands, and which row each of the device's samples belongs to.

use super::classes::{ClassId, Classes};
use super::fit::Fit;
use super::groups::{Group, Members};
use super::kept::{Command, Kept, KeptSample};
use super::share::{Amounts, Sampled, Share, Values};
use crate::report::Limit;
use kernelscope_trace::{Counter, Samples};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// How far a command's aligned times and a sample's may disagree. On an H100 they are within 5 µs.
pub(super) const GUARD_NS: u64 = 10_000;
/// The longest that a kernel's duration may take in while no multiprocessor has work yet, or any more.
const LAUNCHING_NS: u64 = 50_000;
/// The greatest share of a sample that a device can be active for, with room for rounding.
const MOST_ACTIVE: f64 = 1.02;
/// If a larger share of the samples shows unknown work or misplaced commands, the others cannot be trusted with a fit either.
const MOST_DOUBTED: f64 = 0.02;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Work {
    pub(super) from_ns: u64,
    pub(super) to_ns: u64,
    pub(super) row: Option<usize>,
    /// Absent for a command without times.
    pub(super) class: Option<ClassId>,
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
    pub(super) classes: Classes,
    pub(super) groups: BTreeMap<Group, Members>,
    /// How many commands the device has had.
    pub(super) commands: u64,
    /// The fewest warps that a multiprocessor holds, and how many devices the run has.
    pub(super) warp_slots: u64,
    pub(super) devices: usize,
    /// By the counters that a pass has.
    kept: BTreeMap<[bool; Counter::ALL.len()], Kept>,
    /// The samples that had any work, and those of them that show unknown work or misplaced commands.
    busy_samples: u64,
    doubted_samples: u64,
}

impl Lane {
    pub(super) fn add(&mut self, work: Work) {
        self.commands += 1;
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

    /// Checks a sample whose work is all known, and offers it to the fit.
    fn keep(&mut self, span @ (from_ns, to_ns): (u64, u64), values: &Values, shares: &mut [Share]) {
        let warp_slots = self.warp_slots;
        let since = |ns: u64| ns.wrapping_sub(from_ns).cast_signed() as f32;
        let command = |it: &Work| {
            let class = it.class.filter(|_| !it.is_interrupted)?;
            Some(Command { class, from_ns: since(it.from_ns), to_ns: since(it.to_ns) })
        };
        let Some(commands) = self.near.iter().map(command).collect::<Option<Box<[_]>>>() else {
            return;
        };
        if let [Some(active_ns), Some(occupied_ns)] =
            [Counter::ActiveNs, Counter::OccupiedNs].map(|it| values[it as usize])
        {
            let warps =
                commands.iter().map(|it| self.classes[it.class].most_warps.unwrap_or(warp_slots));
            let is_serial = commands.windows(2).all(|pair| pair[0].to_ns <= pair[1].from_ns);
            let warps = warps.max().filter(|_| is_serial).unwrap_or(warp_slots);
            self.sampled
                .occupancy
                .add([to_ns - from_ns, active_ns, occupied_ns], warps as f64 / warp_slots as f64);
        }
        for work in &self.near {
            work.row.inspect(|&row| shares[row].offer(work.within(span), values));
        }
        let sample = KeptSample {
            length_ns: since(to_ns),
            values: values.map(|it| it.unwrap_or(0) as f32),
            commands,
        };
        self.kept.entry(values.map(|it| it.is_some())).or_default().offer(sample, self.devices);
    }

    /// Each group's totals by a fit. Of two passes that have a counter, the one with the smaller error gives it.
    pub(super) fn solve(&self, clock_error_ns: Option<u64>) -> BTreeMap<Group, Amounts> {
        let mut all = BTreeMap::<Group, Amounts>::new();
        let is_trusted = self.doubted_samples as f64 <= MOST_DOUBTED * self.busy_samples as f64;
        let Some(clock_error_ns) = clock_error_ns.filter(|_| is_trusted) else { return all };
        for (has, kept) in &self.kept {
            let Some(fit) = Fit::new(&self.classes, kept.samples(), clock_error_ns) else {
                continue;
            };
            for (&group, members) in &self.groups {
                let Some(amounts) = fit.amounts(members) else { continue };
                for ((best, amount), &is_in_pass) in
                    all.entry(group).or_default().iter_mut().zip(amounts).zip(has)
                {
                    if is_in_pass && best.is_none_or(|it| amount.variance < it.variance) {
                        *best = Some(amount);
                    }
                }
            }
        }
        all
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
            let is_doubted = has_switched || stray_ns != 0 || hollow_ns != 0;
            self.busy_samples += u64::from(!is_idle || is_doubted);
            self.doubted_samples += u64::from(is_doubted);
            if !is_idle && !is_doubted && owner != Err(Limit::NotSampled) {
                self.keep(span, &values, shares);
            }
            if let (Ok(Some(row)), false) = (owner, is_idle) {
                shares[row].count(&values);
            }
        }
    }
}

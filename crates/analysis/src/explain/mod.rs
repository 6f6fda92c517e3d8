//! Explains a run from its events in the order of their calls: where the wall time went, what each
//! operation cost to launch, and what the [rules](crate::findings) find.

mod fact;
mod faults;
mod history;
mod pace;
mod ranges;
mod spans;
mod wall;

pub(crate) use fact::{Fact, Novelty, Origin, Subject};
pub(crate) use spans::{Spans, Stream};

use crate::clock::TOLERANCE_NS;
use crate::findings::{Context, Rules};
use crate::report::{Operation, Report};
use crate::warnings::MAX_DRIFT_PPM;
use crate::window::Intervals;
use faults::Faults;
use history::History;
use kernelscope_trace::Kind;
use pace::Pace;
use ranges::Ranges;
use wall::Wall;

#[derive(Default)]
pub(crate) struct Explainer {
    /// Those that an earlier one may still come before.
    waiting: Vec<Fact>,
    left_waiting: usize,
    /// Whether some calls or commands have no record of their own.
    has_gaps: bool,
    history: History,
    wall: Wall,
    /// One for each row.
    paces: Vec<Pace>,
    ranges: Ranges,
    faults: Faults,
    rules: Rules,
}

impl Explainer {
    /// Explains the time within `scope`, which is on the wall clock.
    pub(crate) fn new(scope: Intervals, lacks_start: bool) -> Self {
        let (ranges, history) = (Ranges::until(scope.end()), History::new(lacks_start));
        Self { wall: Wall::new(scope), ranges, history, ..Self::default() }
    }

    /// Ends the ranges' host time at a window's last call. What the host does while the last launch
    /// runs depends on where the program waits.
    pub(crate) fn end_host_time_at(&mut self, ns: u64) {
        self.ranges.end_at(ns);
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, fact: Fact) {
        self.waiting.push(fact);
    }

    /// Says that some calls or commands have no record of their own.
    pub(crate) fn note_gap(&mut self) {
        self.has_gaps = true;
    }

    /// Promises that no fact still to come begins before `time`.
    pub(crate) fn advance(&mut self, time: u64) {
        // Waiting for the list to double keeps a long backlog from being sorted again and again.
        if self.waiting.len() <= 2 * self.left_waiting && time != u64::MAX {
            return;
        }
        if !self.waiting.is_sorted_by_key(|it| it.at_ns) {
            self.waiting.sort_by_key(|it| it.at_ns);
        }
        let ready = self.waiting.partition_point(|it| it.at_ns < time || time == u64::MAX);
        for fact in &mut self.waiting[..ready] {
            // A range is no call, and explains nothing.
            if fact.kind == Kind::Range {
                self.ranges.open(fact);
                continue;
            }
            if self.faults.absorb(fact) {
                continue;
            }
            self.ranges.add(fact);
            self.history.place(fact);
            self.wall.add(fact);
            let Some(row) = fact.row else { continue };
            if self.paces.len() <= row as usize {
                self.paces.resize_with(row as usize + 1, Pace::default);
            }
            self.paces[row as usize].add(fact);
            self.rules.observe(fact);
        }
        self.waiting.drain(..ready);
        self.left_waiting = self.waiting.len();
        // An aligned start can lie before its call by as much as the checks let pass.
        let settled =
            if time == u64::MAX { time } else { time.saturating_sub(2 * TOLERANCE_NS as u64) };
        self.wall.close(settled);
        self.faults.close(settled);
    }

    /// Adds what it has found to `report`, whose operations are still in the order of their rows.
    pub(crate) fn finish(mut self, report: &mut Report) {
        self.advance(u64::MAX);
        let describe = |(operation, pace): (&mut Operation, &Pace)| pace.describe(operation);
        report.operations.iter_mut().zip(&self.paces).for_each(describe);
        self.faults.describe(&mut report.operations);
        self.ranges.describe_host_time(&mut report.operations);
        let has_gaps = self.has_gaps || report.dropped != 0;
        if !has_gaps {
            self.ranges.describe(&mut report.operations, report.complete);
        }
        let mut drifts = report.devices.iter().filter_map(|device| device.clock_drift_ppm);
        let clocks_hold = drifts.all(|ppm| ppm.abs() <= MAX_DRIFT_PPM);
        report.wall_time =
            self.wall.finish(clocks_hold).filter(|_| !has_gaps && report.wall_ns.is_some());
        let page_fault_ns = self.faults.in_kernels_ns;
        report.findings =
            self.rules.conclude(&Context { report, has_gaps, clocks_hold, page_fault_ns });
    }
}

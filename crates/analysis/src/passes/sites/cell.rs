//! The events of one row that came from one stack.

use crate::base::{Sum, apportion};
use crate::outcome::Outcome;
use crate::report::{Operation, Work};
use crate::resolve::ResolvedEvent;
use crate::rules::is_requested;
use crate::sites::StackNumber;
use kernelscope_trace::{Event, Flags, Kind};

#[derive(Debug)]
pub(super) struct Cell {
    pub(super) row: u32,
    pub(super) stack: Option<StackNumber>,
    /// The events that were timed, and their time.
    timed: u64,
    ns: Sum,
    /// Most cells hold nothing but timed launches.
    rest: Option<Box<Rest>>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Rest {
    /// The events that have no time: those that sampling skipped, and the others.
    skipped: u64,
    untimed: Sum,
    /// How many skipped commands the sampled commands stand for, and how much time.
    stood_for: f64,
    stood_for_ns: f64,
    /// The events that have no call of their own: counts past a size limit, and the driver's own work.
    without_call: Sum,
    is_estimated: bool,
    waits: Sum,
    wait_ns: Sum,
    has_untimed_wait: bool,
    allocations: Sum,
    bytes: Sum,
    has_unsized_allocation: bool,
}

impl Cell {
    pub(super) fn new(row: u32, stack: Option<StackNumber>) -> Self {
        Self { row, stack, timed: 0, ns: Sum::default(), rest: None }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, event: &ResolvedEvent, stored: &Event) {
        match event.outcome {
            Outcome::Timed(timing) if event.kind == Kind::Kernel && event.weight == 1 => {
                self.timed += 1;
                self.ns += timing.duration_ns;
            }
            _ => self.add_other(event, stored),
        }
    }

    #[inline(never)]
    fn add_other(&mut self, event: &ResolvedEvent, stored: &Event) {
        let (rest, count) = (self.rest.get_or_insert_default(), stored.count());
        match event.outcome {
            Outcome::Timed(timing) => {
                self.timed = self.timed.saturating_add(count);
                self.ns += timing.duration_ns;
                let others = f64::from(event.weight - 1);
                rest.stood_for += others;
                rest.stood_for_ns += others * timing.duration_ns as f64;
            }
            _ if stored.flags().has(Flags::SKIPPED) => {
                rest.skipped = rest.skipped.saturating_add(count)
            }
            _ => rest.untimed += count,
        }
        if event.is_only_counted || stored.call().is_none() {
            rest.without_call += count;
        }
        if event.is_wait() {
            let call_ns = event.call_ns().filter(|_| !stored.flags().has(Flags::COUNT_ONLY));
            // A batch of copies is one call.
            rest.waits += if stored.flags().has(Flags::COUNT_ONLY) { count } else { 1 };
            rest.wait_ns += call_ns.unwrap_or(0);
            rest.has_untimed_wait |= call_ns.is_none();
        }
        if event.kind == Kind::Allocate && is_requested(stored.detail().segment()) {
            rest.allocations += count;
            rest.bytes += stored.detail().bytes().unwrap_or(0);
            rest.has_unsized_allocation |= stored.detail().bytes().is_none();
        }
    }

    fn rest(&self) -> Rest {
        self.rest.as_deref().copied().unwrap_or_default()
    }

    pub(super) fn count(&self) -> u64 {
        let Rest { skipped, untimed, .. } = self.rest();
        self.timed.saturating_add(skipped).saturating_add(untimed.0)
    }

    /// Whether any event is of a call that could have had a stack.
    pub(super) fn has_own_calls(&self) -> bool {
        self.rest().without_call.0 < self.count()
    }

    pub(super) fn work(&self, operation: &Operation) -> Work {
        let rest = self.rest();
        let commands = if operation.is_device_work() { self.count() } else { 0 };
        let covered = self.timed.saturating_add(if rest.is_estimated { rest.skipped } else { 0 });
        // The kernels' time includes the migrations that served their page faults.
        let overlap_ns = operation.page_fault_ns.filter(|_| operation.kind == Kind::Migrate);
        let ns = self.ns.0.saturating_sub(overlap_ns.filter(|_| self.stack.is_none()).unwrap_or(0));
        Work {
            launches: if operation.kind == Kind::Kernel { commands } else { 0 },
            copies: if operation.kind.is_transfer() { commands } else { 0 },
            device_ns: if commands == 0 { Some(0) } else { (covered != 0).then_some(ns) },
            untimed: commands.saturating_sub(covered),
            estimated: rest.is_estimated && commands != 0,
            waits: rest.waits.0,
            wait_ns: (!rest.has_untimed_wait).then_some(rest.wait_ns.0),
            allocations: rest.allocations.0,
            allocated_bytes: (!rest.has_unsized_allocation).then_some(rest.bytes.0),
        }
    }
}

/// Shares out an operation's estimate for its skipped commands, so that its cells add up to its total.
/// A cell without a stack must come first.
pub(super) fn spread_estimate(cells: &mut [Cell], operation: &Operation) {
    let Some(total_ns) = operation.total_ns.filter(|_| operation.estimated) else { return };
    // Skipped commands that have no stack are taken to come from where the sampled commands came from.
    let unplaced = if cells[0].stack.is_none() { cells[0].rest().skipped } else { 0 };
    let stood_for = Vec::from_iter(cells.iter().map(|cell| cell.rest().stood_for));
    if let Some(parts) = apportion(unplaced, &stood_for).filter(|_| unplaced != 0) {
        let rest = cells[0].rest.get_or_insert_default();
        rest.skipped = 0;
        rest.without_call -= unplaced;
        for (cell, part) in cells.iter_mut().zip(parts) {
            let rest = cell.rest.get_or_insert_default();
            rest.skipped = rest.skipped.saturating_add(part);
        }
    }
    let skipped_ns = Vec::from_iter(cells.iter().map(|cell| {
        let Rest { skipped, stood_for, stood_for_ns, .. } = cell.rest();
        let mean_ns = match cell.timed {
            _ if stood_for > 0.0 => stood_for_ns / stood_for,
            0 => operation.mean_ns.unwrap_or(0.0),
            timed => cell.ns.0 as f64 / timed as f64,
        };
        skipped as f64 * mean_ns
    }));
    let timed_ns = cells.iter().map(|cell| cell.ns.0).fold(0, u64::saturating_add);
    let parts = apportion(total_ns.saturating_sub(timed_ns), &skipped_ns).unwrap_or_default();
    for (cell, part) in cells.iter_mut().zip(parts) {
        cell.ns += part;
        cell.rest.iter_mut().for_each(|rest| rest.is_estimated = rest.skipped != 0);
    }
}

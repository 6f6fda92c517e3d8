//! Makes the report's memory section, from the memory operations in the order of their calls.

mod allocations;
mod leaks;
pub(crate) mod model;
mod transfers;

use crate::summary::stream::to_wall_clock;
use crate::timeline::{History, Observed, Owner, is_memory, is_memory_command};
use crate::window::Window;
use crate::{DriverActivity, Outcome};
use allocations::Ledger;
use kernelscope_trace::{Event, Flags, Kind, Record, State, Trace};
use model::{Memory, QueueDepth};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use transfers::Classes;

/// A memory operation that an earlier one may still come before.
#[derive(Debug)]
struct Item {
    /// When its call began, on the wall clock.
    at_ns: u64,
    event: Event,
    kind: Kind,
    outcome: Outcome,
    attributes: Box<[u8]>,
    /// Its process's position in the summary's list.
    process: usize,
    /// Whether it is in the window.
    is_inside: bool,
}

/// The sum of two figures, if both are known.
fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    Some(a?.saturating_add(b?))
}

#[derive(Debug, Default)]
struct Depths {
    sum: f64,
    max: Option<u64>,
    known: u64,
    unknown: u64,
}

impl Depths {
    fn add(&mut self, depth: Option<u64>, count: u64) {
        self.sum += depth.map_or(0.0, |depth| depth as f64 * count as f64);
        self.max = self.max.max(depth);
        let tally = if depth.is_some() { &mut self.known } else { &mut self.unknown };
        *tally = tally.saturating_add(count);
    }

    fn finish(self) -> Option<QueueDepth> {
        let Self { sum, max, known, unknown } = self;
        let mean = (known != 0).then(|| sum / known as f64);
        (known != 0 || unknown != 0).then_some(QueueDepth { mean, max, known, unknown })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Traffic {
    waiting: Vec<Item>,
    left_waiting: usize,
    /// Each process, and what puts its times on the wall clock.
    processes: Vec<(Owner, u64)>,
    /// When each process that has not yet ended does, the earliest last.
    ends: Vec<(u64, usize)>,
    /// The end of the window. Past it, only releases matter.
    until_ns: u64,
    has_any: bool,
    history: History,
    classes: Classes,
    depths: Depths,
    ledger: Ledger,
}

impl Traffic {
    /// Processes are numbered as in the summary: by trace, and then by id.
    pub(crate) fn new(traces: &[Trace], window: Option<&Window>) -> Self {
        let until_ns = window.map_or(u64::MAX, |it| it.time.end().max(it.calls.end()));
        let mut traffic = Self { until_ns, ledger: Ledger::new(window), ..Self::default() };
        for (position, trace) in traces.iter().enumerate() {
            let (shift, mut ends) = (to_wall_clock(trace), BTreeMap::new());
            for extent in trace.extents() {
                let end = ends.entry(extent.process).or_insert(0);
                *end = extent.last_ns.max(*end);
            }
            for (process, end) in ends {
                traffic.ends.push((end.wrapping_add(shift), traffic.processes.len()));
                traffic.processes.push(((position, process), shift));
            }
        }
        traffic.ends.sort_unstable_by_key(|&end| Reverse(end));
        traffic
    }

    /// Takes in any event. One from outside the window can still bear on those inside.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        (record, kind): (Record<'_>, Kind),
        outcome: Outcome,
        process: usize,
        is_inside: bool,
    ) {
        if outcome == Outcome::Unfinished
            && kind != Kind::Range
            && record.event.status().state() == Some(State::InCall)
        {
            self.ledger.cut_off(process);
        }
        if is_memory(kind) {
            self.keep((record, kind), outcome, process, is_inside);
        }
    }

    #[inline(never)]
    fn keep(
        &mut self,
        (Record { event: &event, attributes, .. }, kind): (Record<'_>, Kind),
        outcome: Outcome,
        process: usize,
        is_inside: bool,
    ) {
        let at_ns = event.host_begin_ns().wrapping_add(self.processes[process].1);
        let matters = is_inside || at_ns < self.until_ns || kind == Kind::Free;
        if matters && outcome != Outcome::Refused {
            let attributes = attributes.into();
            self.waiting.push(Item { at_ns, event, kind, outcome, attributes, process, is_inside });
        }
    }

    /// Promises that no event still to come begins before this wall-clock time.
    pub(crate) fn advance(&mut self, time: u64) {
        // Waiting for the list to double keeps a long backlog from being sorted again and again.
        if self.waiting.len() <= 2 * self.left_waiting && time != u64::MAX {
            return;
        }
        let is_past = |ns: u64| ns < time || time == u64::MAX;
        let mut waiting = std::mem::take(&mut self.waiting);
        // Stable, so that calls of one moment come in the order that a timeline gives them.
        if !waiting.is_sorted_by_key(|it| it.at_ns) {
            waiting.sort_by_cached_key(|it| it.at_ns);
        }
        let ready = waiting.partition_point(|it| is_past(it.at_ns));
        waiting[..ready].iter().for_each(|item| self.observe(item));
        waiting.drain(..ready);
        (self.left_waiting, self.waiting) = (waiting.len(), waiting);
        while let Some(&(end_ns, process)) = self.ends.last().filter(|it| is_past(it.0)) {
            self.ends.pop();
            self.history.forget(self.processes[process].0);
            self.ledger.end(process, end_ns);
        }
        self.ledger.advance(time);
    }

    fn observe(&mut self, item @ &Item { ref event, kind, outcome, .. }: &Item) {
        let observed = Observed { kind, event, outcome, attributes: &item.attributes };
        let access = self.history.observe(self.processes[item.process].0, observed);
        let access = access.unwrap_or_default();
        self.has_any |= item.is_inside;
        if !is_memory_command(kind) {
            return self.ledger.add(item, access.segment, item.at_ns < self.until_ns);
        }
        let is_queued = event.flags().has(Flags::COMMAND) && DriverActivity::of(event).is_none();
        if item.is_inside && (is_queued || access.queue_depth.is_some()) {
            self.depths.add(access.queue_depth, event.count());
        }
        if item.is_inside && kind.is_transfer() {
            self.classes.add(item, access.pattern);
        }
    }

    /// The section, once the traces have been read. `peak_bytes` is the report's own.
    pub(crate) fn finish(self, traces: &[Trace], peak_bytes: Option<u64>) -> Option<Memory> {
        let (transfers, access_patterns) = self.classes.finish();
        self.has_any.then(|| Memory {
            transfers,
            queue_depth: self.depths.finish(),
            access_patterns,
            allocations: self.ledger.finish(peak_bytes, traces.iter().all(leaks::can_tell)),
        })
    }
}

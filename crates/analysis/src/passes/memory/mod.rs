//! Makes the report's memory section and peaks, from the memory operations in the order of their calls.

mod allocations;
mod holders;
mod leaks;
mod peaks;
mod transfers;

use super::{Block, Draft, Pass};
use crate::base::{Ordered, Reorder, WallNs};
use crate::outcome::Outcome;
use crate::report::{Allocations, Memory, QueueDepth};
use crate::resolve::access::{AccessHistory, Observed, is_memory, is_memory_command};
use crate::resolve::{MemoryChange, ResolvedEvent, Resolver};
use crate::rules::DriverActivity;
use crate::window::Window;
use allocations::Ledger;
use kernelscope_trace::attributes::{key, text};
use kernelscope_trace::{Api, Error, Event, Kind, State};
use peaks::Peaks;
use transfers::Classes;

/// A memory operation that waits for its turn in the order of the calls.
#[derive(Debug)]
struct Item {
    event: ResolvedEvent,
    stored: Event,
    attributes: Box<[u8]>,
}

impl Ordered for Item {
    type Rank = ();

    fn time(&self) -> WallNs {
        self.event.at_ns
    }
}

/// The sum of two figures, if both are known.
fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    Some(a?.saturating_add(b?))
}

#[cold]
fn is_out_of_memory(refusal: &[u8]) -> bool {
    text(refusal, key::CODE).is_some_and(|code| Api::is_out_of_memory(&code))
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
pub(super) struct MemorySection {
    items: Reorder<Item>,
    /// The ends of the processes that are still running, the earliest last.
    ends: Vec<MemoryChange>,
    window: Option<Window>,
    /// The end of the window. Past this time, only releases matter.
    until_ns: WallNs,
    has_any: bool,
    history: AccessHistory,
    classes: Classes,
    depths: Depths,
    ledger: Ledger,
    device_peaks: Peaks,
}

impl MemorySection {
    pub(super) fn new(resolver: &Resolver, window: Option<&Window>) -> Self {
        let mut ends = Vec::from_iter(MemoryChange::ends(&resolver.processes));
        ends.sort_by_key(Ordered::time);
        ends.reverse();
        Self {
            ends,
            window: window.cloned(),
            until_ns: window.map_or(WallNs::MAX, |it| it.time.end().max(it.calls.end())),
            ledger: Ledger::new(window, resolver.stacks.clone()),
            device_peaks: Peaks::new(window),
            ..Self::default()
        }
    }

    /// An operation from outside the window can still bear on those inside.
    #[inline(never)]
    fn keep(&mut self, &event: &ResolvedEvent, &stored: &Event, attributes: &[u8]) {
        let change = MemoryChange::of(&event, &stored);
        if let Some(change) =
            change.filter(|_| self.window.as_ref().is_none_or(|it| it.reaches(&event)))
        {
            self.device_peaks.add(change);
        }
        if event.is_in_window || event.at_ns < self.until_ns || event.kind == Kind::Free {
            self.items.push(Item { event, stored, attributes: attributes.into() });
        }
    }

    fn take_until(&mut self, watermark: WallNs) {
        let mut items = std::mem::take(&mut self.items);
        items.release(watermark, |ready| ready.iter().for_each(|item| self.take(item)));
        self.items = items;
        self.end_processes_before(watermark);
        self.ledger.peaks.advance(watermark);
        self.device_peaks.advance(watermark);
    }

    fn end_processes_before(&mut self, time: WallNs) {
        while let Some(end) = self.ends.pop_if(|end| end.at_ns < time || time == WallNs::MAX) {
            self.history.forget(end.process);
            self.ledger.end(end);
            self.device_peaks.add(end);
        }
    }

    fn take(&mut self, item @ Item { event, stored, attributes }: &Item) {
        self.end_processes_before(event.at_ns);
        if event.is_refused() {
            return self.ledger.holders.run_out_of_memory();
        }
        let access = self.history.observe(&Observed { resolved: event, event: stored, attributes });
        let access = access.unwrap_or_default();
        self.has_any |= event.is_in_window;
        if !is_memory_command(event.kind) {
            return self.ledger.add(item, access.segment, event.at_ns < self.until_ns);
        }
        let is_queued = event.is_command && DriverActivity::of(stored).is_none();
        if event.is_in_window && (is_queued || access.queue_depth.is_some()) {
            self.depths.add(access.queue_depth, stored.count());
        }
        if event.is_in_window && event.kind.is_transfer() {
            self.classes.add(item, access.pattern);
        }
    }
}

impl Pass for MemorySection {
    fn read(&mut self, block: &Block<'_>) {
        for (event, record) in block.unusual() {
            if matches!(event.outcome, Outcome::Unfinished)
                && event.kind != Kind::Range
                && record.event.status().state() == Some(State::InCall)
            {
                self.ledger.cut_off(event.process);
            }
            let is_kept = match event.is_refused() {
                true => event.is_in_window && is_out_of_memory(record.attributes),
                false => is_memory(event.kind),
            };
            if is_kept {
                self.keep(event, record.event, record.attributes);
            }
        }
        self.take_until(block.watermark);
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        self.take_until(WallNs::MAX);
        let Self { has_any, classes, depths, ledger, device_peaks, .. } = std::mem::take(self);
        for (position, device) in (0..).zip(&mut draft.report.devices) {
            device.peak_memory_bytes = device_peaks.of_place(position);
        }
        let (transfers, access_patterns) = classes.finish();
        let has_all_releases = draft.traces.iter().all(leaks::can_tell);
        draft.report.peak_memory_bytes = device_peaks.overall;
        let allocations = ledger.finish(device_peaks.overall, has_all_releases);
        let sites = allocations.as_ref().map(|Allocations { all, .. }| {
            let table = &draft.resolver.stacks;
            ledger.holders.finish(table, all.peak_bytes.is_some(), all.leaked_bytes.is_some())
        });
        draft.report.memory = has_any.then(|| Memory {
            transfers,
            queue_depth: depths.finish(),
            access_patterns,
            allocations,
            sites: sites.unwrap_or_default(),
        });
        Ok(())
    }
}

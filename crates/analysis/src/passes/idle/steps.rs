//! Times the steps of the main loop, and keeps the slowest.

use super::detail::{SharedObserver, SteadyWork, StepSpan};
use super::ledger::{Ledger, Receipt};
use crate::base::{Distribution, WallNs, slot};
use crate::main_loop::MainLoop;
use crate::passes::Draft;
use crate::passes::sites::by_site;
use crate::report::{Delay, IdleCause, SlowStep, Steps, Work};
use crate::resolve::ResolvedEvent;
use crate::sites::{StackNumber, StackTable};
use kernelscope_trace::Kind;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MOST_SLOW: usize = 100;
/// A slow step takes this many times as long as the median step, and at least this much longer.
const SLOW_FACTOR: f64 = 1.5;
const SLOW_NS: u64 = 1_000_000;
/// A cause is named for a slow step if it explains one part in this many of the delay.
const EXPLAINING: u64 = 10;
/// Past this many, the steps' times go into a histogram.
const MOST_EXACT: usize = 1 << 16;
const SHORT_NS: usize = 1 << 14;

/// What one stack did in the judged steps.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    device_ns: u64,
    launches: u64,
    copies: u64,
    waits: u64,
    wait_ns: u64,
}

#[derive(Debug)]
pub(super) struct StepTimes {
    pub(super) main_loop: MainLoop,
    /// The device that the marker runs on.
    pub(super) device: Option<u32>,
    /// When the latest marker was called.
    pub(super) marker_ns: WallNs,
    pub(super) has_ended: bool,
    count: u64,
    first_ns: WallNs,
    /// When the current step began.
    pub(super) began_ns: WallNs,
    judged: u64,
    edges: [[WallNs; 2]; 2],
    times: Distribution,
    /// How many steps took each short time. Those steps go into `times` at the end.
    short: Vec<u64>,
    /// The slowest judged steps by their times and numbers, each with what was unusual in it.
    slowest: BTreeMap<(u64, u64), Vec<(Receipt, u64)>>,
    /// A step must take longer than this to be kept.
    slow_above_ns: u64,
    /// By stack, and by row.
    tallies: Vec<Tally>,
    row_ns: Vec<u64>,
    observer: Option<SharedObserver>,
    /// Kept only for an observer.
    pub(super) work: SteadyWork,
}

impl StepTimes {
    pub(super) fn new(main_loop: MainLoop, observer: Option<SharedObserver>) -> Self {
        let (device, marker_ns, has_ended, count, first_ns, began_ns, judged) = Default::default();
        let (edges, times, slowest, tallies, row_ns) = Default::default();
        let slow_above_ns = SLOW_NS;
        Self {
            main_loop,
            device,
            marker_ns,
            has_ended,
            count,
            first_ns,
            began_ns,
            judged,
            edges,
            times,
            short: vec![0; SHORT_NS],
            slowest,
            slow_above_ns,
            tallies,
            row_ns,
            observer,
            work: SteadyWork::default(),
        }
    }

    pub(super) fn has_begun(&self) -> bool {
        self.count != 0
    }

    pub(super) fn is_warming_up(&self) -> bool {
        self.marker_ns < self.main_loop.judged_calls.0
    }

    /// Ends the current step at `time`, and begins the next unless the loop has ended. `calls_ns` parts their calls.
    #[inline(always)]
    pub(super) fn turn(&mut self, calls_ns: WallNs, time: WallNs, ledger: &mut Ledger) {
        let time = time.max(self.began_ns);
        if self.observer.is_some() {
            self.tell_of_step(time, ledger.is_judged);
        }
        if ledger.is_judged {
            let ns = time - self.began_ns;
            (self.judged, self.edges[0][1], self.edges[1][1]) = (self.judged + 1, calls_ns, time);
            match self.short.get_mut(ns as usize) {
                Some(count) => *count += 1,
                None => self.add_long(ns),
            }
            if ns > self.slow_above_ns {
                self.keep_slow(ns, ledger);
            }
        }
        if self.count == 0 {
            self.first_ns = time;
        }
        (self.count, self.began_ns) = (self.count + u64::from(!self.has_ended), time);
        let (first, last) = self.main_loop.judged;
        let is_before_end =
            last.map_or(self.marker_ns < self.main_loop.markers.1, |last| self.count <= last);
        ledger.step += 1;
        ledger.is_judged = !self.has_ended && self.count >= first && is_before_end;
        if self.count == first && ledger.is_judged {
            (self.edges[0][0], self.edges[1][0]) = (calls_ns, time);
        }
    }

    #[cold]
    fn tell_of_step(&self, to: WallNs, is_steady: bool) {
        if let Some(observer) = self.observer.as_ref().filter(|_| self.has_begun()) {
            observer.tell(|it| {
                it.step(StepSpan { number: self.count, from: self.began_ns, to, is_steady })
            });
        }
    }

    #[cold]
    fn add_work(&mut self, row: u32, stack: Option<StackNumber>, ns: u64) {
        let total = self.work.entry((row, stack)).or_default();
        *total = total.saturating_add(ns);
    }

    #[inline(never)]
    fn add_long(&mut self, ns: u64) {
        self.times.add(ns, 1);
        if self.times.kept() >= MOST_EXACT {
            self.times.compact();
        }
    }

    #[inline(never)]
    fn keep_slow(&mut self, ns: u64, ledger: &Ledger) {
        self.slowest.insert((ns, self.count), ledger.unusual(self.judged));
        if self.slowest.len() > MOST_SLOW {
            self.slow_above_ns = self.slowest.pop_first().map_or(0, |it| it.0.0);
        }
    }

    /// Adds an event of a judged step.
    #[inline(always)]
    pub(super) fn add(&mut self, event: &ResolvedEvent) {
        if let Some((start, end)) = event.busy_ns() {
            let ns = end.wrapping_sub(start);
            let tally = slot(&mut self.tallies, event.callers.stack.map_or(0, StackNumber::get));
            tally.device_ns = tally.device_ns.saturating_add(ns);
            tally.launches += u64::from(event.kind == Kind::Kernel);
            tally.copies += u64::from(event.kind.is_transfer());
            if let Some(row) = event.row {
                let total = slot(&mut self.row_ns, row);
                *total = total.saturating_add(ns);
                if self.observer.is_some() {
                    self.add_work(row, event.callers.stack, ns);
                }
            }
        }
        if event.is_wait() {
            let tally =
                slot(&mut self.tallies, event.callers.call_stack.map_or(0, StackNumber::get));
            tally.waits += 1;
            tally.wait_ns = tally.wait_ns.saturating_add(event.call_ns().unwrap_or(0));
        }
    }

    /// `idle_ns` is the device's idle time in the judged steps, and `start` the start of the run if the report has it.
    pub(super) fn finish(
        &mut self,
        ledger: &Ledger,
        idle_ns: u64,
        devices: u64,
        start: Option<WallNs>,
        draft: &mut Draft<'_>,
    ) -> Option<Steps> {
        (0..)
            .zip(&self.short)
            .filter(|it| *it.1 != 0)
            .for_each(|(ns, &count)| self.times.add(ns, count));
        let (figures, table) = (self.times.statistics()?, &draft.resolver.stacks);
        for (row, operation) in
            draft.report.operations.iter_mut().enumerate().filter(|it| it.1.is_device_work())
        {
            operation.steady_ns =
                operation.total_ns.map(|_| self.row_ns.get(row).copied().unwrap_or(0));
        }
        let stacks = [None].into_iter().chain(table.stacks().map(|it| Some(it.1)));
        let work = stacks.zip(&self.tallies).map(
            |(stack, &Tally { device_ns, launches, copies, waits, wait_ns })| {
                let (device_ns, wait_ns) = (Some(device_ns), Some(wait_ns));
                (stack, Work { launches, copies, device_ns, waits, wait_ns, ..Work::default() })
            },
        );
        let (sites, without_site) = by_site(table, work);
        let steady_ns = self.edges[1][1] - self.edges[1][0];
        Some(Steps {
            rank: None,
            devices,
            count: if self.main_loop.judged.1.is_some() && start.is_none() {
                self.judged
            } else {
                self.count
            },
            steady_count: self.judged,
            first_steady: self.main_loop.judged.0,
            start_up_ns: start.map(|start| self.first_ns.saturating_sub(start)),
            warm_up_ns: start.map(|_| self.edges[1][0].saturating_sub(self.first_ns)),
            steady_ns,
            min_ns: figures.min_ns,
            median_ns: figures.p50_ns as u64,
            p95_ns: figures.p95_ns as u64,
            max_ns: figures.max_ns,
            device: self.device.map(|device| draft.report.devices[device as usize].name.clone()),
            busy_share: steady_ns.saturating_sub(idle_ns) as f64 / steady_ns.max(1) as f64,
            slow: self.slow(figures.p50_ns as u64, ledger, table),
            sites,
            without_site,
            edges: self.edges,
        })
    }

    fn slow(&self, median_ns: u64, ledger: &Ledger, table: &StackTable) -> Vec<SlowStep> {
        let is_slow =
            |ns: u64| ns as f64 > SLOW_FACTOR * median_ns as f64 && ns - median_ns > SLOW_NS;
        let slow = self.slowest.iter().rev().take_while(|it| is_slow(it.0.0)).map(
            |(&(ns, step), unusual)| {
                let excesses = unusual
                    .iter()
                    .map(|&(receipt, ns)| (ledger.excess_ns(receipt, ns, self.judged), receipt));
                let largest = excesses
                    .min_by_key(|it| Reverse(it.0))
                    .filter(|it| it.0 >= (ns - median_ns) / EXPLAINING);
                let (cause, site_number) = largest
                    .map_or((Delay::Idle(IdleCause::Unknown), None), |it| ledger.delay(it.1));
                let (site, extra_ns) = (
                    table.site(site_number).cloned(),
                    largest.map_or(u64::MAX, |it| it.0).min(ns - median_ns),
                );
                SlowStep { step, ns, cause, site, extra_ns, site_number }
            },
        );
        slow.collect()
    }
}

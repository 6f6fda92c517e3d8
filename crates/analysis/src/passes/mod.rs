//! The passes that make a report. Each pass watches the resolved events and fills in its own figures.

mod anomalies;
mod busy;
pub(crate) mod counters;
mod diagnoses;
mod driver;
mod findings;
pub(crate) mod idle;
mod launch_cost;
mod memory;
mod page_faults;
mod ranges;
mod ranks;
mod refusals;
pub(crate) mod rows;
mod sensors;
mod sites;
mod stalls;
mod wall_time;
mod window_edges;

pub(crate) use busy::BusyTime;
pub(crate) use driver::run;
pub(crate) use window_edges::WindowEdges;

use crate::base::WallNs;
use crate::main_loop::MainLoop;
use crate::report::Report;
use crate::resolve::{ResolvedEvent, Resolver};
use crate::warnings::Anomalies;
use crate::window::{Intervals, Window};
use kernelscope_trace::{Batch, Error, Record, Trace};

/// The passes, by how they get the events. The two lists run on two threads.
pub(crate) struct Passes {
    /// [`Pass::read`] gets every event with its stored record, in stored order.
    pub(crate) readers: Vec<Box<dyn Pass>>,
    /// [`Pass::observe`] gets events in the order of their calls, each with its `setting`. These events
    /// leave out counts and what began after the window. A refused call is only time in the driver.
    pub(crate) observers: Vec<Box<dyn Pass>>,
}

/// Every pass that the scope needs. The order within each list does not matter.
pub(crate) fn all(traces: &[Trace], resolver: &Resolver, scope: &Scope) -> Passes {
    let window = scope.window.as_ref();
    let idle = Box::new(idle::IdleTime::new(traces, resolver, scope));
    if scope.idle_observer.is_some() {
        return Passes { readers: Vec::new(), observers: vec![idle] };
    }
    let mut readers: Vec<Box<dyn Pass>> = vec![
        Box::new(Anomalies::default()),
        Box::new(refusals::Refusals::default()),
        Box::new(memory::MemorySection::new(resolver, window)),
        Box::new(stalls::Stalls::new(traces)),
        Box::new(ranks::Ranks::new(resolver, scope)),
        Box::new(crate::diagnosis::Examiner::new(traces)),
    ];
    let steady = scope.main_loop.as_ref().map(|it| it.judged_calls);
    readers.extend(counters::Attribution::new(traces, steady).map(|pass| Box::new(pass) as _));
    readers.extend(sites::Sites::new(traces, resolver).map(|pass| Box::new(pass) as _));
    let observers: Vec<Box<dyn Pass>> = vec![
        Box::new(BusyTime::new(resolver, window)),
        Box::new(wall_time::WallTimeSplit::new(scope.time.clone())),
        Box::new(launch_cost::LaunchCosts::default()),
        Box::new(ranges::Ranges::new(scope)),
        Box::new(page_faults::PageFaults::default()),
        Box::new(sensors::SensorReadings(scope.time.clone())),
        idle,
        Box::new(findings::Findings::new(traces, scope)),
    ];
    Passes { readers, observers }
}

pub(crate) trait Pass: Send {
    fn read(&mut self, _block: &Block<'_>) {}

    fn observe(&mut self, _events: &[ResolvedEvent]) {}

    /// Promises that `observe` will get no command or call that starts before the watermark.
    fn advance(&mut self, _watermark: WallNs) {}

    /// Adds the pass's figures. The draft has its rows and devices. The observers finish first, so a reader can use
    /// their figures too.
    fn finish(&mut self, _draft: &mut Draft<'_>) -> Result<(), Error> {
        Ok(())
    }

    /// Draws conclusions from the figures of all passes.
    fn conclude(self: Box<Self>, _draft: &mut Draft<'_>) -> Result<(), Error> {
        Ok(())
    }
}

/// The events whose time no other event accounts for.
#[inline]
fn without_overlays(events: &[ResolvedEvent]) -> impl Iterator<Item = &ResolvedEvent> {
    events.iter().filter(|event| !event.setting.is_overlay)
}

/// Successive events of one batch. A block is small enough to stay in the processor's cache.
pub(crate) struct Block<'a> {
    pub(crate) resolver: &'a Resolver,
    pub(crate) trace: usize,
    pub(crate) batch: &'a Batch,
    pub(crate) begins_batch: bool,
    records: &'a [Record<'a>],
    events: &'a [ResolvedEvent],
    /// The positions of the events for [`unusual`](Self::unusual).
    unusual: &'a [usize],
    /// No event of a later block begins before this time.
    pub(crate) watermark: WallNs,
}

impl<'a> Block<'a> {
    #[inline]
    pub(crate) fn iter(
        &self,
    ) -> impl Iterator<Item = (&'a ResolvedEvent, &'a Record<'a>)> + use<'a> {
        self.events.iter().zip(self.records)
    }

    /// All events but the launches in the window that were timed without any anomaly, which are most events.
    #[inline]
    pub(crate) fn unusual(&self) -> impl Iterator<Item = (&'a ResolvedEvent, &'a Record<'a>)> {
        self.unusual.iter().map(|&at| (&self.events[at], &self.records[at]))
    }
}

/// What a report covers.
pub(crate) struct Scope {
    pub(crate) window: Option<Window>,
    /// The window's time, or else the time during which any recording ran.
    pub(crate) time: Intervals,
    /// Whether the start of a run is missing: `--keep last` discarded it, or the trace is imported.
    pub(crate) lacks_start: bool,
    pub(crate) main_loop: Option<MainLoop>,
    /// Who is told of each step and each gap. With an observer, only the pass for idle time runs.
    pub(crate) idle_observer: Option<idle::detail::SharedObserver>,
}

/// A report in the making. Operations are in the order of their rows, and devices in the resolver's.
pub(crate) struct Draft<'a> {
    pub(crate) traces: &'a mut [Trace],
    pub(crate) resolver: &'a Resolver,
    pub(crate) report: Report,
    pub(crate) anomalies: Anomalies,
    /// Whether some calls or commands have no record of their own.
    pub(crate) has_gaps: bool,
    /// For each device.
    pub(crate) skipped: Vec<rows::SkippedTime>,
    /// The time in which page faults were served during any kernel.
    pub(crate) page_fault_ns: u64,
}

impl Draft<'_> {
    /// Whether every device's clock counts nanoseconds.
    fn clocks_hold(&self) -> bool {
        let mut drifts = self.report.devices.iter().filter_map(|device| device.clock_drift_ppm);
        drifts.all(|ppm| ppm.abs() <= crate::clock::MAX_DRIFT_PPM)
    }
}

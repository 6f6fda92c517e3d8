//! Gives each device's idle time a cause and a site, and times the steps of the main loop.

pub(crate) mod detail;
mod device;
mod gaps;
mod helpers;
mod ledger;
mod samples;
mod steps;
mod threads;

use super::{Draft, Pass, Scope, without_overlays};
use crate::base::{PerThread, WallNs, slot};
use crate::report::{Idle, IdleCause, StartUp};
use crate::resolve::{ResolvedEvent, Resolver};
use crate::sites::SiteNumber;
use detail::Detail;
use device::{Device, Hole};
use gaps::Explainer;
use kernelscope_trace::{Error, Kind, Trace};
use ledger::{Ledger, Use};
use samples::Samples;
use steps::StepTimes;
use threads::Thread;

pub(super) struct IdleTime {
    explainer: Explainer,
    threads: PerThread<Thread>,
    devices: Vec<Device>,
    /// When the report's time begins and ends.
    span: (WallNs, WallNs),
    has_start: bool,
    /// No gap still to come begins before this time, on the devices so far.
    horizon: WallNs,
    /// By site, whether the site has waited for the device.
    waiting_sites: Vec<bool>,
    /// The imports, the frameworks' compilation and the driver's, when start-up ended.
    start_up: Option<[u64; 3]>,
    /// Whether some command has no call, as in a library session.
    lacks_calls: bool,
}

impl IdleTime {
    pub(super) fn new(traces: &[Trace], resolver: &Resolver, scope: &Scope) -> Self {
        let span = (scope.time.start().unwrap_or_default(), scope.time.end());
        let is_whole =
            scope.window.is_none() && scope.time.total_ns() == span.1.saturating_sub(span.0);
        let (window, observer) = ((!is_whole).then(|| scope.time.clone()), &scope.idle_observer);
        let explainer = Explainer {
            ledger: Ledger::default(),
            samples: Samples::new(traces, resolver),
            steps: scope.main_loop.clone().map(|it| StepTimes::new(it, observer.clone())),
            table: resolver.stacks.clone(),
            detail: observer.clone().map(|it| Detail::new(it, window.clone()).into()),
            window,
            judged_ns: 0,
            is_start_up: false,
            next_step: None,
        };
        let (threads, devices, horizon, waiting_sites, start_up, lacks_calls) = Default::default();
        let has_start = scope.window.is_none();
        Self {
            explainer,
            threads,
            devices,
            span,
            has_start,
            horizon,
            waiting_sites,
            start_up,
            lacks_calls,
        }
    }

    #[inline(always)]
    fn add(&mut self, event: &ResolvedEvent) {
        let was_judged = self.explainer.ledger.is_judged;
        if let Some(steps) = &mut self.explainer.steps {
            if event.is_marker
                && std::mem::replace(&mut steps.marker_ns, event.at_ns) != event.at_ns
            {
                steps.device = event.device;
                // A wait in start-up or warm-up is no cause in the steady steps.
                if steps.is_warming_up() {
                    self.threads.all().for_each(Thread::forget_lead);
                }
                let stack = event.callers.call_stack.filter(|_| !steps.main_loop.is_marked());
                self.explainer.next_step = Some((event.at_ns, stack));
            } else if event.at_ns >= steps.main_loop.end_ns && !steps.has_ended {
                self.end_loop();
            }
        }
        // A command without times may have kept the device busy until it was seen to have ended.
        let may_have_run = || {
            event
                .outstanding_until_ns
                .filter(|_| event.kind != Kind::Migrate)
                .map(|until| (event.at_ns, until))
        };
        if let Some((device, span)) = event.device.zip(event.busy_ns().or_else(may_have_run)) {
            self.run(device, span, event);
        }
        self.explainer.begin_step(event.at_ns);
        if self.explainer.ledger.is_judged != was_judged {
            self.rebook();
        }
        if let Some(steps) =
            self.explainer.steps.as_mut().filter(|_| self.explainer.ledger.is_judged)
        {
            steps.add(event);
        }
        let Some(returned_ns) = event.returned_ns else {
            return self.lacks_calls |= event.is_command && event.thread != 0;
        };
        self.threads.of(event.process, event.thread).add(event, returned_ns, self.horizon);
        if event.is_wait() {
            *slot(&mut self.waiting_sites, event.callers.call_site.map_or(0, SiteNumber::get)) =
                true;
        }
    }

    #[inline(never)]
    fn add_other(&mut self, event: &ResolvedEvent) {
        self.add(event);
    }

    /// Books the gap before a command.
    #[inline(always)]
    fn run(&mut self, device: u32, (start, end): (WallNs, WallNs), event: &ResolvedEvent) {
        let Self { explainer, span, .. } = self;
        let (start, end) = (start.clamp(span.0, span.1), end.clamp(span.0, span.1));
        if let Some(detail) = &mut explainer.detail {
            detail.begin(device, event.at_ns.min(start));
        }
        let device = slot(&mut self.devices, device);
        let (is_first, from) = (device.free_ns == WallNs(0), device.free_ns.max(span.0));
        explainer.is_start_up =
            is_first || explainer.steps.as_ref().is_some_and(|it| !it.has_begun());
        if from < start {
            let site = event.callers.call_site.map_or(0, SiteNumber::get) as usize;
            let is_awaited =
                event.kind.is_transfer() && self.waiting_sites.get(site) == Some(&true);
            // Another rank's start-up can seem to reach into the steady steps, if that rank's clock is ahead.
            let is_judged = is_first.then(|| std::mem::take(&mut explainer.ledger.is_judged));
            let (receipt, called) = explainer.explain(
                (from, start),
                event,
                self.threads.of(event.process, event.thread),
                is_awaited,
            );
            explainer.ledger.is_judged = is_judged.unwrap_or(explainer.ledger.is_judged);
            device.add_hole(Hole { from: called, to: start, receipt }, event.at_ns);
            device.judged_idle_ns += std::mem::take(&mut explainer.judged_ns);
        } else {
            let mut judged_ns = 0;
            device.fill(start, end, |hole| {
                let ns = explainer.covered_ns(hole.from, hole.to);
                explainer.ledger.take_back(hole.receipt, ns);
                if let Some(detail) = &mut explainer.detail {
                    detail.fill(hole.from, hole.to);
                }
                judged_ns += if hole.receipt.is_judged { ns } else { 0 };
            });
            device.judged_idle_ns = device.judged_idle_ns.saturating_sub(judged_ns);
        }
        if explainer.is_start_up {
            let uses = [Use::Imports, Use::Compiler, Use::Idle(IdleCause::Compilation)];
            let is_last = explainer.next_step.is_some() || explainer.steps.is_none();
            self.start_up = self
                .start_up
                .or_else(|| is_last.then(|| uses.map(|it| explainer.ledger.total_ns(it))));
        }
        explainer.begin_step(start);
        if explainer.ledger.is_judged {
            device.has_judged_work = true;
            explainer.ledger.add((Use::DeviceWork, event.callers.site), end.saturating_sub(start));
        }
        if end >= device.free_ns {
            (device.free_ns, device.feeder) = (end, (event.process, event.thread));
        }
    }

    /// Corrects the books where the judged steps begin or end. An earlier call's command, on another queue, can start
    /// after that edge, and the gap before that command has been booked on the wrong side.
    #[cold]
    fn rebook(&mut self) {
        let Self { explainer, devices, .. } = self;
        let (Some(time), is_judged) =
            (explainer.steps.as_ref().map(|it| it.began_ns), explainer.ledger.is_judged)
        else {
            return;
        };
        for device in devices {
            let mut idle_ns = device.judged_idle_ns;
            device.rebook_from(time, |hole| {
                let ns = explainer.covered_ns(hole.from, hole.to);
                idle_ns = idle_ns.saturating_sub(ns * u64::from(hole.receipt.is_judged))
                    + ns * u64::from(is_judged);
                explainer.ledger.move_here(hole.receipt, ns)
            });
            device.judged_idle_ns = idle_ns;
        }
    }

    /// The last step ends when its commands have ended.
    #[cold]
    fn end_loop(&mut self) {
        let Explainer { steps: Some(steps), ledger, .. } = &mut self.explainer else { return };
        let Some(device) = steps.device.and_then(|it| self.devices.get(it as usize)) else {
            return;
        };
        steps.has_ended = true;
        steps.turn(steps.main_loop.end_ns, device.free_ns.max(steps.main_loop.end_ns), ledger);
    }
}

impl Pass for IdleTime {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        for event in without_overlays(events) {
            // In its own copy of the code, the compiler drops the tests that a timed launch always passes or fails.
            if event.is_timed_launch() && !event.is_blocking {
                self.add(event);
            } else {
                self.add_other(event);
            }
        }
        if self.devices.len() == 1 {
            self.horizon = self.devices[0].free_ns;
        }
    }

    fn advance(&mut self, _: WallNs) {
        self.horizon = self
            .devices
            .iter()
            .map(|it| it.free_ns)
            .filter(|&it| it != WallNs(0))
            .min()
            .unwrap_or_default();
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        if self.explainer.steps.as_ref().is_some_and(|it| !it.has_ended) {
            self.end_loop();
        }
        let is_timed =
            draft.report.operations.iter().any(|it| it.is_device_work() && it.timed != 0);
        if self.lacks_calls
            || draft.has_gaps
            || !draft.clocks_hold()
            || !is_timed
            || draft.report.wall_ns.is_none()
        {
            return Ok(());
        }
        let explainer = &mut self.explainer;
        // A live run, or a window, may end in the middle of a gap.
        let is_over = draft.report.complete && self.has_start;
        explainer.is_start_up = false;
        for (number, device) in (0..).zip(&self.devices).filter(|it| it.1.free_ns != WallNs(0)) {
            explainer.detail.iter_mut().for_each(|detail| detail.device = number);
            match is_over {
                true => {
                    _ = explainer.book(
                        (Use::Idle(IdleCause::Shutdown), None),
                        (device.free_ns, self.span.1),
                        [None; 2],
                    )
                }
                false => explainer.explain_host((device.free_ns, self.span.1), device.feeder, None),
            }
        }
        draft.report.steps = explainer.steps.as_mut().and_then(|steps| {
            let idle_ns = self.devices.get(steps.device? as usize)?.judged_idle_ns;
            let devices = self.devices.iter().filter(|it| it.has_judged_work).count().max(1) as u64;
            steps.finish(
                &explainer.ledger,
                idle_ns,
                devices,
                self.has_start.then_some(self.span.0),
                draft,
            )
        });
        let causes = explainer.ledger.causes(&explainer.table, draft.report.steps.is_some());
        if let Some(detail) = explainer.detail.take() {
            let devices = draft.report.devices.iter().map(|it| it.name.clone()).collect();
            let work = explainer.steps.take().map(|it| it.work).unwrap_or_default();
            detail.finish(&explainer.ledger, &causes, devices, work);
        }
        let sum = |part: fn(&crate::report::IdlePart) -> u64| {
            causes.iter().map(part).fold(0, u64::saturating_add)
        };
        let [imports_ns, compilation_ns, loading_kernels_ns] = self.start_up.unwrap_or_default();
        let [imports_ns, compilation_ns] =
            [imports_ns, compilation_ns].map(|ns| explainer.samples.has_stacks.then_some(ns));
        draft.report.idle = Some(Idle {
            total_ns: sum(|it| it.ns),
            steady_ns: draft.report.steps.as_ref().map(|_| sum(|it| it.steady_ns.unwrap_or(0))),
            start_up: StartUp { imports_ns, compilation_ns, loading_kernels_ns },
            missing: explainer.samples.missing(),
            causes,
        });
        explainer.samples.error.take().map_or(Ok(()), Err)
    }
}

//! A thread that launches one kernel, waits for it, and launches the next without having read anything.

use super::tallies::{Blame, Median, time};
use super::{Context, Rule, Verdict};
use crate::base::{PerThread, Sum};
use crate::report::IdleCause;
use crate::resolve::{Novelty, ResolvedEvent};
use crate::sites::SiteNumber;
use crate::units::count;
use kernelscope_trace::Kind;

const LEAST_WAITS: u64 = 50;

/// What a thread has done since the wait before.
#[derive(Clone, Copy, Default)]
enum Step {
    #[default]
    Nothing,
    /// One launch, which ran this long.
    Launched(u64),
    /// That, and a wait at this site.
    Waited(u64, Option<SiteNumber>),
    /// Several launches.
    Batch,
}

#[derive(Default)]
pub(super) struct WaitPerLaunch {
    steps: PerThread<Step>,
    waits: Blame,
    idle: Sum,
    each: Median,
}

impl Rule for WaitPerLaunch {
    const ID: &str = "wait_per_launch";
    const IS_ABOUT_WAITING: bool = true;
    const IS_COSTLY: bool = true;
    const REMEDY: &str = "Wait only when the host needs a result. Kernels on one in-order {queue} already run in \
                          order.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let step = self.steps.of(event.process, event.thread);
        *step = match (*step, event.kind, event.ran_ns) {
            (Step::Launched(_) | Step::Batch, Kind::Kernel, _) => Step::Batch,
            (step, Kind::Kernel, Some((start, end))) => {
                if let (Step::Waited(ran_ns, site), Novelty::Repeat) = (step, event.setting.novelty)
                {
                    let idle_ns = start.saturating_sub(event.setting.device_free_ns);
                    // Without the wait, the host's work would overlap the kernel for as long as that ran.
                    let ns = idle_ns.saturating_sub(event.host_before_ns().saturating_sub(ran_ns));
                    self.waits.add(row, site, 1);
                    self.idle += ns;
                    self.each.add(ns);
                }
                Step::Launched(end.wrapping_sub(start))
            }
            (Step::Launched(ns) | Step::Waited(ns, _), Kind::Wait, _) => {
                Step::Waited(ns, event.callers.call_site)
            }
            (step, Kind::Queue, _) if event.is_command => step,
            _ => Step::Nothing,
        };
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let (waits, each_ns) = (self.waits.total(), self.each.get()?);
        let idle_ns = self.idle.0.saturating_sub(context.known_cost_ns(waits));
        let own_ns = context.without_events(idle_ns, each_ns);
        let evidence = format!(
            "{} launches of {} each followed a wait for the previous launch. Each wait left the device \
             idle for about {}.",
            count(waits),
            self.waits.names(context)?,
            time(each_ns),
        );
        (waits >= LEAST_WAITS && context.matters(own_ns) && context.has_both_timelines()).then_some(
            Verdict {
                evidence,
                focus: self.waits.focus().and_idle(&[IdleCause::Sync]),
                saving_ns: Some(idle_ns),
                site: self.waits.site(),
            },
        )
    }
}

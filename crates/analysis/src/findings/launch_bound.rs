//! Kernels so short that the device spends longer between them than on them.

use super::tallies::{Blame, Median, time};
use super::{Context, Rule, Verdict};
use crate::base::{Sum, WallNs};
use crate::report::IdleCause;
use crate::resolve::{Novelty, ResolvedEvent};
use crate::units::count;
use kernelscope_trace::Kind;

const LEAST_LAUNCHES: u64 = 200;
/// Among this many launches, a few pauses do not make half of the time.
const MANY_LAUNCHES: u64 = 5000;
/// Only kernels shorter than this are looked at.
const SHORT_NS: u64 = 100_000;
/// A kernel shorter than this is over before a real driver has launched the next, event or no event.
const TINY_NS: u64 = 6_000;
/// Host work up to this long before a launch is taken to be its setting up, which goes with it.
const SET_UP_NS: u64 = 200_000;

#[derive(Default)]
pub(super) struct LaunchBound {
    launches: Blame,
    duration: Median,
    /// Whether the last command was a short kernel, with nothing since but waits, allocations and releases.
    is_in_run: bool,
    /// The device's idle time before a launch, less any longer work of the host's.
    gap: Median,
    idle: Sum,
    /// The remaining fields serve under a budget, where the previous launch is not known.
    call: Median,
    period: Median,
    /// The calls of the first and the last of the launches.
    span_ns: Option<(WallNs, WallNs)>,
    /// The estimated time of all commands: since the first of the launches, and up to the last.
    busy: Sum,
    busy_in_span: u64,
}

impl Rule for LaunchBound {
    const ID: &str = "launch_bound";
    const TOPIC: &str = super::LAUNCHING;
    const IS_ABOUT_WAITING: bool = true;
    const IS_COSTLY: bool = true;
    const REMEDY: &str = "Do more in each launch: fuse kernels, or move the loop into a kernel.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let (Some((start, end)), Some(call_ns)) = (event.ran_ns, event.call_ns()) else {
            self.is_in_run &= matches!(event.kind, Kind::Wait | Kind::Allocate | Kind::Free);
            return;
        };
        let (ns, weight) = (end.wrapping_sub(start), u64::from(event.weight));
        let is_short = event.kind == Kind::Kernel && ns < SHORT_NS;
        let follows = std::mem::replace(&mut self.is_in_run, is_short);
        if is_short && follows && event.setting.novelty == Novelty::Repeat {
            let idle_ns = start.saturating_sub(event.setting.device_free_ns);
            let host_ns = event.host_before_ns().min(idle_ns);
            self.launches.add(row, event.callers.site, weight);
            self.duration.add(ns);
            let gap_ns = idle_ns - if host_ns > SET_UP_NS { host_ns } else { 0 };
            self.gap.add(gap_ns);
            self.idle += gap_ns;
            let (_, last_ns) = self.span_ns.get_or_insert((event.at_ns, event.at_ns));
            let since_ns = event.at_ns.saturating_sub(std::mem::replace(last_ns, event.at_ns));
            if weight > 1 {
                self.call.add(call_ns);
                self.period.add(since_ns / weight);
            }
            self.busy_in_span = self.busy.0;
        }
        if self.span_ns.is_some() && event.is_device_work() {
            self.busy += ns.saturating_mul(weight);
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let (launches, ns) = (self.launches.total(), self.duration.get()?);
        if launches < LEAST_LAUNCHES || !context.has_totals() {
            return None;
        }
        let (names, known_ns) = (self.launches.names(context)?, context.known_cost_ns(launches));
        let ran =
            format!("{} launches of {names} ran for about {} each", count(launches), time(ns));
        let focus = self.launches.focus().and_idle(&[IdleCause::LaunchOverhead]);
        if context.has_gaps {
            let (first_ns, last_ns) = self.span_ns?;
            let idle_ns = last_ns.saturating_sub(first_ns).saturating_sub(self.busy_in_span);
            let idle_ns = idle_ns.saturating_sub(known_ns);
            // The calls that were timed had an event, so they only show that the host did little else.
            let is_launching = self.call.get()?.saturating_mul(3) >= self.period.get()?;
            let evidence = format!(
                "An estimated {ran}, and the device idled {} between launches.",
                time(idle_ns / launches)
            );
            return (ns < TINY_NS && is_launching && idle_ns / launches >= ns).then_some(Verdict {
                evidence,
                focus,
                saving_ns: Some(idle_ns),
                site: self.launches.site(),
            });
        }
        let gap_ns = self.gap.get()?;
        let is_certain = gap_ns.saturating_sub(context.event_cost_ns()) >= ns;
        let doubt = match is_certain {
            true => "",
            false if context.report.always_timed().is_some() => " (partly the profiler's cost)",
            false => " (partly the profiler's cost, which --max-overhead cuts)",
        };
        let evidence = format!(
            "{ran}, and the device idled {} between launches{doubt}.",
            time(self.idle.0 / launches)
        );
        // On a busy machine, a CPU device runs its kernels in bursts, and most gaps are then short.
        let span_ns =
            self.span_ns.map_or(0, |(first_ns, last_ns)| last_ns.saturating_sub(first_ns));
        let is_mostly_idle = launches >= MANY_LAUNCHES && self.idle.0 > span_ns / 2;
        let is_bound = is_certain || ns < TINY_NS && (gap_ns >= ns || is_mostly_idle);
        (is_bound && context.has_both_timelines() && context.matters(self.idle.0)).then_some(
            Verdict {
                evidence,
                focus,
                saving_ns: Some(self.idle.0.saturating_sub(known_ns)),
                site: self.launches.site(),
            },
        )
    }
}

//! The idle time that rules judge: that of the steady steps, or in a program without steps, all of it.

use super::Context;
use super::tallies::{SiteShares, time};
use crate::report::{Delay, IdleCause, SlowStep, Work};
use crate::sites::SiteNumber;
use crate::units::{count, significant};

/// A stall is periodic if it strikes this often. A stall in input or output needs one time less.
const LEAST_STALLS: usize = 3;

/// Some idle time, as the mean over the devices, and its site with the most.
#[derive(Clone, Copy)]
pub(super) struct Blamed {
    pub(super) ns: u64,
    pub(super) site: Option<SiteNumber>,
    pub(super) site_ns: u64,
}

/// Slow steps that have one site, and come at regular intervals.
pub(super) struct Stalls<'a> {
    pub(super) steps: Vec<&'a SlowStep>,
    pub(super) period: u64,
}

impl<'a> Context<'a> {
    /// The idle time with these causes, at the sites that `keep` picks. A periodic stall has a finding of its own.
    pub(super) fn idle_where(
        &self,
        causes: &[IdleCause],
        keep: impl Fn(Option<SiteNumber>) -> bool,
    ) -> Option<Blamed> {
        let idle = self
            .report
            .idle
            .as_ref()
            .filter(|_| self.steady.is_some() || self.report.steps.is_none())?;
        let (stalled, mut shares) =
            (self.stalls().and_then(|it| it.steps[0].site_number), SiteShares::default());
        let devices = self.devices();
        for part in
            idle.causes.iter().filter(|it| causes.contains(&it.cause) && keep(it.site_number))
        {
            if stalled.is_none() || part.site_number != stalled {
                shares.add(part.site_number, part.steady_ns.unwrap_or(part.ns) / devices);
            }
        }
        let (ns, site) =
            (shares.iter().map(|it| it.1).reduce(u64::saturating_add)?, shares.largest());
        Some(Blamed { ns, site, site_ns: shares.iter().find(|it| it.0 == site)?.1 })
    }

    pub(super) fn idle(&self, causes: &[IdleCause]) -> Option<Blamed> {
        self.idle_where(causes, |_| true)
    }

    /// The periodic stall that costs the most.
    pub(super) fn stalls(&self) -> Option<Stalls<'a>> {
        use IdleCause::*;
        let has_own_finding = |it: &SlowStep| {
            matches!(it.cause, Delay::Idle(Compilation | DataLoading | GarbageCollection))
        };
        let is_by_chance = |it: &SlowStep| {
            matches!(
                it.cause,
                Delay::Idle(Descheduled | LaunchOverhead | Unknown) | Delay::DeviceWork
            )
        };
        let mut slow = Vec::from_iter(
            self.steady?.slow.iter().filter(|it| !has_own_finding(it) && !is_by_chance(it)),
        );
        slow.sort_by_key(|it| (it.site_number, it.step));
        let periodic = slow.chunk_by(|a, b| a.site_number == b.site_number).filter_map(|steps| {
            let mut gaps = Vec::from_iter(steps.windows(2).map(|pair| pair[1].step - pair[0].step));
            gaps.sort_unstable();
            let period = *gaps.get(gaps.len().checked_sub(1)? / 2)?;
            // Only the slowest steps are listed, so some of a long run's stalls are missing.
            let is_regular =
                |gap: &&u64| (*gap % period).min(period - *gap % period) <= period / 10;
            let least =
                LEAST_STALLS - usize::from(steps.iter().all(|it| it.cause == Delay::Idle(Io)));
            let is_periodic = period >= 3
                && steps.len() >= least
                && 4 * gaps.iter().filter(is_regular).count() >= 3 * gaps.len();
            (is_periodic && steps[0].site_number.is_some())
                .then(|| Stalls { steps: steps.into(), period })
        });
        periodic.max_by_key(|it| it.steps.iter().map(|it| it.extra_ns).fold(0, u64::saturating_add))
    }

    /// Whether a site queues commands in the judged time.
    pub(super) fn is_launching(&self, site: Option<SiteNumber>) -> bool {
        let sites = self.steady.map_or(&self.report.sites, |steps| &steps.sites);
        self.report
            .stack_table
            .site(site)
            .is_some_and(|site| sites.iter().any(|it| it.site == *site && it.all.has_commands()))
    }

    /// How often a usual steady step waits for the device, to the nearest number.
    pub(super) fn waits_each(&self) -> Option<u64> {
        let stalled = self.stalls().and_then(|it| it.steps[0].site.as_ref());
        let at_stalls = self.steady?.sites.iter().find(|it| Some(&it.site) == stalled);
        let waits = self.steady_work()?.waits - at_stalls.map_or(0, |it| it.all.waits);
        Some(self.steady?.each(waits).round() as u64)
    }

    /// The work of all the steady steps.
    pub(super) fn steady_work(&self) -> Option<Work> {
        let mut all = self.steady?.without_site;
        self.steady?.sites.iter().for_each(|it| all.add(&it.all));
        Some(all)
    }

    /// A site as the subject of a sentence.
    pub(super) fn subject(&self, site: Option<SiteNumber>) -> String {
        self.report.stack_table.site(site).map_or("The program".into(), |site| site.described())
    }

    /// A time, such as `3.9 ms a step` or `1.2 s`.
    pub(super) fn time_each(&self, ns: u64) -> String {
        self.steady.map_or(time(ns), |steps| format!("{} a step", time(ns / steps.steady_count)))
    }

    /// A count, such as `62 times a step` or `18,600 times`.
    pub(super) fn times_each(&self, times: u64) -> String {
        let Some(each) = self.steady.map(|steps| steps.each(times)) else {
            return format!("{} times", count(times));
        };
        match each.round() as u64 {
            0 => format!("once in {} steps", significant(1.0 / each)),
            1 => "once a step".into(),
            each => format!("{} times a step", count(each)),
        }
    }
}

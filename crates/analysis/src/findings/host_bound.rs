//! The host cannot queue work as fast as the device does it.

use super::{Context, Rule, Verdict};
use crate::report::Focus;
use crate::report::IdleCause::{HostCompute, LaunchOverhead};
use crate::units::{counted, percent};

/// Any program spends some time on the host, so these rules need a larger share of the time than others.
const LEAST_SHARE: f64 = 0.2;

/// A line that computes on the host, and launches nothing.
#[derive(Default)]
pub(super) struct HostWork;

impl Rule for HostWork {
    const ID: &str = "host_bound";
    const TOPIC: &str = "host_work";
    const REMEDY: &str = "Speed this code up, move it to the GPU, or run it while the GPU works: queue the next kernels first.";

    fn remedy(&self, context: &Context<'_>) -> String {
        context.remedy(Self::TOPIC, Self::REMEDY)
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let idle = context.idle_where(&[HostCompute], |site| !context.is_launching(site))?;
        let evidence =
            format!("The GPU idles for {} while the host computes.", context.time_each(idle.ns));
        let is_large = idle.ns as f64 >= LEAST_SHARE * context.span_ns()? as f64;
        is_large.then_some(Verdict {
            evidence,
            focus: Focus::on_idle(&[HostCompute]).at_site(),
            saving_ns: Some(idle.ns),
            site: idle.site,
        })
    }
}

/// The lines that launch take longer on the host than on the device.
#[derive(Default)]
pub(super) struct HostBound;

impl Rule for HostBound {
    const ID: &str = "host_bound";
    const TOPIC: &str = super::LAUNCHING;
    const IS_ABOUT_WAITING: bool = true;
    const REMEDY: &str = "Do more in each launch: use larger batches, or fuse kernels.";

    fn remedy(&self, context: &Context<'_>) -> String {
        let has_waits = context.waits_each().is_none_or(|waits| waits > 1);
        context.remedy(if has_waits { "host_bound_waiting" } else { Self::ID }, Self::REMEDY)
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        // In compiled code, the gaps between launches are the driver's, which other rules are about.
        context.has_python().then_some(())?;
        let (steps, work) = context.steady.zip(context.steady_work())?;
        let idle = context
            .idle_where(&[HostCompute, LaunchOverhead], |site| context.is_launching(site))?;
        let commands = work.launches + work.copies;
        let own_ns = context.without_events(
            idle.ns.saturating_sub(context.known_cost_ns(commands)),
            idle.ns / commands.max(1),
        );
        let evidence = format!(
            "The GPU waits for the host {} of the time: Python and the driver take longer over a step's {} than the GPU does.",
            percent(idle.ns as f64 / steps.steady_ns as f64),
            counted(steps.each(work.launches).round() as u64, "launch"),
        );
        let is_large = own_ns as f64 >= LEAST_SHARE * steps.steady_ns as f64;
        is_large.then_some(Verdict {
            evidence,
            focus: Focus::on_idle(&[HostCompute, LaunchOverhead]),
            saving_ns: Some(idle.ns),
            site: idle.site,
        })
    }
}

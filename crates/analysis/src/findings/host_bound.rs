//! The host cannot queue work as fast as the device does it.

use super::idle::Blamed;
use super::{Context, Rule, Verdict};
use crate::report::IdleCause::{HostCompute, LaunchOverhead};
use crate::units::{count, percent};
use kernelscope_trace::Language;

/// Any program spends some time on the host, so this rule needs a larger share of the time than others.
const LEAST_SHARE: f64 = 0.2;

#[derive(Default)]
pub(super) struct HostBound;

/// Whether the host's time is mostly in long stretches of its own work, and not between launches.
fn is_computing(context: &Context<'_>) -> bool {
    let [computing, launching] =
        [HostCompute, LaunchOverhead].map(|it| context.idle(&[it]).map(|it| it.ns));
    computing > launching
}

impl Rule for HostBound {
    const ID: &str = "host_bound";
    const TOPIC: &str = "launching";
    const IS_ABOUT_WAITING: bool = true;
    const REMEDY: &str = "Do more in each launch: use larger batches, or fuse kernels.";

    fn remedy(&self, context: &Context<'_>) -> String {
        let waits =
            context.steady.zip(context.steady_work()).map(|(steps, work)| steps.each(work.waits));
        let site = context.idle(&[HostCompute]).and_then(|it| it.site);
        // A line that launches kernels is itself the framework's work.
        let is_launching =
            context.work_at(site).is_some_and(|it| site.is_some() && it.launches != 0);
        match waits {
            _ if is_computing(context) && !is_launching => context.remedy(
                "host_compute",
                "Speed this code up, move it to the GPU, or run it while the GPU works: queue the next kernels first.",
            ),
            Some(..1.5) => context.remedy(Self::ID, Self::REMEDY),
            _ => context.remedy("host_bound_waiting", Self::REMEDY),
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let (Blamed { ns, site, .. }, span_ns) =
            (context.idle(&[HostCompute, LaunchOverhead])?, context.span_ns()?);
        let work = context.steady_work();
        let commands = work.map_or_else(
            || context.commands().map(|it| it.count).sum(),
            |it| it.launches + it.copies,
        );
        let own_ns = context.without_events(
            ns.saturating_sub(context.known_cost_ns(commands)),
            ns / commands.max(1),
        );
        let share = percent(ns as f64 / span_ns as f64);
        let evidence = match work.zip(context.steady).filter(|_| !is_computing(context)) {
            Some((work, steps)) => {
                // In compiled code, the gaps between launches are the driver's, which other rules are about.
                context
                    .report
                    .stack_table
                    .frames()
                    .find(|(_, frame)| frame.language == Language::Python)?;
                format!(
                    "The GPU waits for the host {share} of the time: Python and the driver take longer to make a step's {} \
                     launches than the GPU takes to run them.",
                    count(steps.each(work.launches).round() as u64),
                )
            }
            None if is_computing(context) => {
                format!(
                    "The GPU idles for {} while the host computes or launches.",
                    context.time_each(ns)
                )
            }
            None => return None,
        };
        (own_ns as f64 >= LEAST_SHARE * span_ns as f64).then_some(Verdict {
            evidence,
            saving_ns: Some(ns),
            site,
        })
    }
}

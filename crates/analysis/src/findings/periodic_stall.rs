//! A line that stalls the device in every nth step, as saving a checkpoint does.

use super::tallies::time;
use super::{Context, Rule, Verdict};
use crate::report::Focus;

#[derive(Default)]
pub(super) struct PeriodicStall;

impl Rule for PeriodicStall {
    const ID: &str = "periodic_stall";
    const REMEDY: &str = "Do this less often, or in another thread while the steps go on.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let (stalls, idle) = (context.stalls()?, context.report.idle.as_ref()?);
        let typical = stalls.steps[stalls.steps.len() / 2];
        let site = typical.site_number;
        let parts = || idle.causes.iter().filter(|it| it.site_number == site);
        let devices = context.devices();
        let evidence = format!(
            "{} stalls the GPU every {} steps (mostly {}). Step {} took {}, and the median step {}.",
            context.subject(site),
            stalls.period,
            parts().max_by_key(|it| it.steady_ns)?.cause.words(),
            typical.step,
            time(typical.ns),
            time(context.steady?.median_ns),
        );
        // The line can cost time in the other steps too, and a long run's list of slow steps lacks some stalls.
        let steps = context.steady?;
        let listed = stalls.steps.len() as u64;
        let excess_ns =
            stalls.steps.iter().map(|it| it.ns - steps.median_ns).fold(0, u64::saturating_add);
        let excess_ns =
            (excess_ns / listed).saturating_mul(listed.max(steps.steady_count / stalls.period));
        let idle_ns = parts().filter_map(|it| it.steady_ns).fold(0, u64::saturating_add) / devices;
        let saving_ns = Some(idle_ns.min(excess_ns));
        let causes = Vec::from_iter(parts().map(|it| it.cause));
        Some(Verdict {
            evidence,
            focus: Focus { step: Some(typical.step), ..Focus::on_idle(&causes).at_site() },
            saving_ns,
            site,
        })
    }
}

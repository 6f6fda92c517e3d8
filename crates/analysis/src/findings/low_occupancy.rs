//! A kernel has too few threads in flight to hide latency.

use super::context::name;
use super::tallies::others;
use super::{Context, Rule, Verdict};
use crate::units::percent;

const LOW: f64 = 0.3;
/// A shorter launch is mostly starting and ending, which `launch_bound` is about.
const LEAST_MEAN_NS: f64 = 50_000.0;

#[derive(Default)]
pub(super) struct LowOccupancy;

impl Rule for LowOccupancy {
    const ID: &str = "low_occupancy";
    const REMEDY: &str = "Launch more {work_item}s, with 128 or more in each {work_group}, and use fewer \
                          registers and less {local_memory}.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let starved = context.commands().filter_map(|row| {
            let counters = row.counters.as_ref().filter(|it| it.bound_by == Some("latency"))?;
            let occupancy =
                counters.occupancy.filter(|&it| it < LOW && row.mean_ns >= Some(LEAST_MEAN_NS))?;
            let busiest = counters.compute_share_of_peak?.max(counters.memory_share_of_peak?);
            Some((context.saving_in(row, 1.0 - busiest)?, row, occupancy, busiest))
        });
        let starved: Vec<_> = starved.collect();
        let &(_, row, occupancy, busiest) = starved.iter().max_by_key(|it| it.0)?;
        let (saving_ns, kernels) = context.on_one_device(starved.iter().map(|it| (it.0, it.1)));
        let evidence = format!(
            "{} is bound by latency: its occupancy is {}, and no unit of the GPU exceeds {} of its peak.{}",
            name(row),
            percent(occupancy),
            percent(busiest),
            others(kernels),
        );
        context.has_timeline().then_some(Verdict {
            evidence,
            focus: context.focus_on(starved.iter().map(|it| it.1)),
            saving_ns,
            site: context.site_of([row]),
        })
    }
}

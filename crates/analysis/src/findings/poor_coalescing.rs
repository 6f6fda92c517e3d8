//! A kernel moves far more memory than it uses.

use super::context::name;
use super::tallies::others;
use super::{Context, Rule, Verdict};
use crate::units::percent;

/// At most this share of what moves is used.
const POOR: f64 = 0.5;

#[derive(Default)]
pub(super) struct PoorCoalescing;

impl Rule for PoorCoalescing {
    const ID: &str = "poor_coalescing";
    const REMEDY: &str = "Make neighbouring {work_item}s access neighbouring addresses: use a structure of \
                          arrays, swap the indices, or transpose through {local_memory}.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let wasteful = context.commands().filter_map(|row| {
            let counters = row.counters.as_ref().filter(|it| it.bound_by != Some("compute"))?;
            let efficiency = counters.coalescing_efficiency.filter(|&it| it <= POOR)?;
            // Whole sectors understate the waste, as DRAM moves more than one at a time.
            let saving_ns = context.saving_in(row, 1.0 - counters.compute_share_of_peak?)?;
            Some((saving_ns, row, efficiency, counters.dram_gb_per_s))
        });
        let wasteful: Vec<_> = wasteful.collect();
        let &(_, row, efficiency, rate) = wasteful.iter().max_by_key(|it| it.0)?;
        let (saving_ns, kernels) = context.on_one_device(wasteful.iter().map(|it| (it.0, it.1)));
        let evidence = format!(
            "{} uses about {} of the bytes that its memory accesses move{}.{}",
            name(row),
            percent(efficiency),
            rate.map(|it| format!(", at {it:.0} GB/s of DRAM bandwidth")).unwrap_or_default(),
            others(kernels),
        );
        context.has_timeline().then_some(Verdict {
            evidence,
            focus: context.focus_on(wasteful.iter().map(|it| it.1)),
            saving_ns,
            site: context.site_of([row]),
        })
    }
}

//! Findings about the program. Each rule is one small unit, listed at the end of this file.

mod context;
mod tallies;

mod allocation_churn;
mod deferred_compilation;
mod graph_candidates;
mod launch_bound;
mod low_occupancy;
mod mapped_host_work;
mod memory_leak;
mod no_overlap;
mod outliers;
mod page_faults;
mod pageable_copies;
mod pool_churn;
mod poor_coalescing;
mod repeated_compilation;
mod slowing;
mod small_transfers;
mod throttling;
mod transfer_bound;
mod wait_per_launch;

pub(crate) use context::Context;

use crate::report::Finding;
use crate::resolve::ResolvedEvent;
use crate::sites::SiteNumber;
use std::cmp::Reverse;

/// What a rule has found.
struct Verdict {
    /// The measurements, in a sentence.
    evidence: String,
    /// The most time that the remedy can save. A rule that is not about time has none.
    saving_ns: Option<u64>,
    /// The site that accounts for most of the evidence.
    site: Option<SiteNumber>,
}

/// A rule reports nothing when its input was not measured, and subtracts the profiler's own cost from a saving.
trait Rule: Default {
    const ID: &str;
    /// What to do in any API, with the placeholders of [`kernelscope_trace::Api::fill`].
    const REMEDY: &str;
    /// Whether the rule is about waits, idle time or overlap. Under `run --sync`, the profiler causes those.
    const IS_ABOUT_WAITING: bool = false;

    /// Each event in the window, in the order of the calls.
    #[inline]
    fn observe(&mut self, _event: &ResolvedEvent, _row: u32) {}

    fn conclude(self, context: &Context<'_>) -> Option<Verdict>;
}

fn finding<R: Rule>(rule: R, context: &Context<'_>) -> Option<Finding> {
    if R::IS_ABOUT_WAITING && context.report.has_sync() {
        return None;
    }
    let (Verdict { evidence, saving_ns, site }, wall_ns) =
        (rule.conclude(context)?, context.report.wall_ns?);
    saving_ns.is_none_or(|ns| context.matters(ns)).then(|| Finding {
        id: R::ID,
        message: evidence,
        remedy: context.remedy(R::ID, R::REMEDY),
        saving_at_most_ns: saving_ns.map(|ns| ns.min(wall_ns)),
        site: context.report.stack_table.site(site).cloned(),
    })
}

macro_rules! rules {
    ($($module:ident::$rule:ident,)*) => {
        #[derive(Default)]
        pub(crate) struct Rules {
            $($module: $module::$rule,)*
        }

        impl Rules {
            #[inline(always)]
            pub(crate) fn observe(&mut self, event: &ResolvedEvent) {
                let Some(row) = event.row else { return };
                $(self.$module.observe(event, row);)*
            }

            /// The findings, with the largest saving first.
            pub(crate) fn conclude(self, context: &Context<'_>) -> Vec<Finding> {
                let mut findings: Vec<_> = [$(finding(self.$module, context)),*].into_iter().flatten().collect();
                findings.sort_by_key(|it| Reverse(it.saving_at_most_ns));
                findings
            }
        }
    };
}

// Where savings are equal, the more specific finding comes first.
rules! {
    wait_per_launch::WaitPerLaunch,
    graph_candidates::GraphCandidates,
    launch_bound::LaunchBound,
    small_transfers::SmallTransfers,
    pageable_copies::PageableCopies,
    page_faults::PageFaults,
    transfer_bound::TransferBound,
    mapped_host_work::MappedHostWork,
    no_overlap::NoOverlap,
    repeated_compilation::RepeatedCompilation,
    deferred_compilation::DeferredCompilation,
    allocation_churn::AllocationChurn,
    pool_churn::PoolChurn,
    memory_leak::MemoryLeak,
    outliers::Outliers,
    poor_coalescing::PoorCoalescing,
    low_occupancy::LowOccupancy,
    throttling::Throttling,
    slowing::Slowing,
}

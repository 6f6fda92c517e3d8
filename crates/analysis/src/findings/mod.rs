//! Findings about the program. Each rule is one small unit, listed at the end of this file.

mod context;
mod idle;
mod tallies;

mod allocation_churn;
mod cold_cache;
mod deferred_compilation;
mod graph_candidates;
mod hidden_sync;
mod host_bound;
mod host_causes;
mod launch_bound;
mod low_occupancy;
mod mapped_host_work;
mod memory_leak;
mod no_overlap;
mod out_of_memory;
mod outliers;
mod page_faults;
mod pageable_copies;
mod periodic_stall;
mod pool_churn;
mod poor_coalescing;
mod repeated_compilation;
mod slowing;
mod small_transfers;
mod throttling;
mod transfer_bound;
mod unused_tensor_cores;
mod wait_per_launch;

pub(crate) use context::Context;

use crate::report::Finding;
use crate::resolve::ResolvedEvent;
use crate::sites::SiteNumber;
use std::cmp::Reverse;
use std::collections::BTreeSet;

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
    /// Whether the rule judges the whole run. Other rules judge the steady steps, and if those have no finding, the rest.
    const IS_OF_WHOLE_RUN: bool = false;
    /// Findings with the same topic are about much the same time.
    const TOPIC: &str = Self::ID;

    /// Each event in the window, in the order of the calls.
    #[inline]
    fn observe(&mut self, _event: &ResolvedEvent, _row: u32) {}

    fn remedy(&self, context: &Context<'_>) -> String {
        context.remedy(Self::ID, Self::REMEDY)
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict>;
}

/// A finding, and what decides its place in the list.
struct Ranked {
    finding: Finding,
    /// Whether the finding is only about start-up, warm-up or shutdown.
    is_outside_steps: bool,
    topic: &'static str,
}

fn judge<R: Rule>(rule: R, context: &Context<'_>) -> Option<Ranked> {
    if R::IS_ABOUT_WAITING && context.report.has_sync() {
        return None;
    }
    let remedy = rule.remedy(context);
    let (Verdict { evidence, saving_ns, site }, span_ns) =
        (rule.conclude(context)?, context.span_ns()?);
    let saving_at_most_ns = saving_ns.map(|ns| ns.min(span_ns));
    let finding = Finding {
        id: R::ID,
        message: evidence,
        remedy,
        saving_at_most_ns,
        saving_per_step_ns: saving_at_most_ns
            .zip(context.steady)
            .map(|(ns, steps)| ns / steps.steady_count),
        site: context.report.stack_table.site(site).cloned(),
        is_repeat: false,
    };
    let is_outside_steps =
        !R::IS_OF_WHOLE_RUN && context.steady.is_none() && context.report.steps.is_some();
    saving_ns.is_none_or(|ns| context.matters(ns)).then_some(Ranked {
        finding,
        is_outside_steps,
        topic: R::TOPIC,
    })
}

/// One rule's state for the steady steps, and for the rest of the run.
#[derive(Default)]
struct Both<R> {
    steady: R,
    rest: R,
}

impl<R: Rule> Both<R> {
    #[inline(always)]
    fn observe<const IS_STEADY: bool>(&mut self, event: &ResolvedEvent, row: u32) {
        match IS_STEADY && !R::IS_OF_WHOLE_RUN {
            true => self.steady.observe(event, row),
            false => self.rest.observe(event, row),
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Ranked> {
        let steady = context.report.steps.as_ref().filter(|_| !R::IS_OF_WHOLE_RUN);
        let in_steps = steady.and_then(|_| judge(self.steady, &Context { steady, ..*context }));
        in_steps.or_else(|| judge(self.rest, context))
    }
}

/// What ended the program comes first. Then come the findings about the steady state, the largest saving first.
fn rank(mut findings: Vec<Ranked>) -> Vec<Finding> {
    findings.sort_by_key(|it| {
        (
            it.finding.id != out_of_memory::OutOfMemory::ID,
            it.is_outside_steps,
            Reverse(it.finding.saving_at_most_ns),
        )
    });
    let mut topics = BTreeSet::new();
    findings
        .into_iter()
        .map(|it| Finding { is_repeat: !topics.insert(it.topic), ..it.finding })
        .collect()
}

macro_rules! rules {
    ($($name:ident: $rule:ty,)*) => {
        #[derive(Default)]
        pub(crate) struct Rules {
            $($name: Both<$rule>,)*
        }

        impl Rules {
            #[inline(always)]
            pub(crate) fn observe<const IS_STEADY: bool>(&mut self, event: &ResolvedEvent) {
                let Some(row) = event.row else { return };
                $(self.$name.observe::<IS_STEADY>(event, row);)*
            }

            pub(crate) fn conclude(self, context: &Context<'_>) -> Vec<Finding> {
                rank([$(self.$name.conclude(context)),*].into_iter().flatten().collect())
            }
        }
    };
}

// Where savings are equal, the more specific finding comes first.
rules! {
    wait_per_launch: wait_per_launch::WaitPerLaunch,
    hidden_sync: hidden_sync::HiddenSync,
    periodic_stall: periodic_stall::PeriodicStall,
    data_loading: host_causes::DataLoading,
    garbage_collection: host_causes::GarbageCollection,
    host_blocked: host_causes::HostBlocked,
    host_bound: host_bound::HostBound,
    graph_candidates: graph_candidates::GraphCandidates,
    launch_bound: launch_bound::LaunchBound,
    small_transfers: small_transfers::SmallTransfers,
    pageable_copies: pageable_copies::PageableCopies,
    page_faults: page_faults::PageFaults,
    transfer_bound: transfer_bound::TransferBound,
    mapped_host_work: mapped_host_work::MappedHostWork,
    no_overlap: no_overlap::NoOverlap,
    repeated_compilation: repeated_compilation::RepeatedCompilation,
    recompilation: host_causes::Recompilation,
    cold_cache: cold_cache::ColdCache,
    deferred_compilation: deferred_compilation::DeferredCompilation,
    allocation_churn: allocation_churn::AllocationChurn,
    pool_churn: pool_churn::PoolChurn,
    out_of_memory: out_of_memory::OutOfMemory,
    unused_tensor_cores: unused_tensor_cores::UnusedTensorCores,
    memory_leak: memory_leak::MemoryLeak,
    outliers: outliers::Outliers,
    poor_coalescing: poor_coalescing::PoorCoalescing,
    low_occupancy: low_occupancy::LowOccupancy,
    throttling: throttling::Throttling,
    slowing: slowing::Slowing,
}

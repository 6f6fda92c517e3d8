//! Findings about the program. Each rule is one small unit, listed at the end of this file.

mod context;
mod idle;
mod tallies;

mod allocation_churn;
mod cold_cache;
mod deferred_compilation;
mod exposed_communication;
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
mod rank_imbalance;
mod repeated_compilation;
mod slowing;
mod small_transfers;
mod straggler;
mod throttling;
mod transfer_bound;
mod unused_tensor_cores;
mod wait_per_launch;

pub(crate) use context::Context;

use crate::report::{Finding, Focus};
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
    /// The events and the idle time that show the evidence.
    focus: Focus,
}

/// A rule reports nothing when its input was not measured, and subtracts the profiler's own cost from a saving.
trait Rule: Default {
    const ID: &str;
    /// What to do in any API, with the placeholders of [`kernelscope_trace::Api::fill`].
    const REMEDY: &str;
    /// Whether the rule is about waits, idle time or overlap. Under `run --sync`, the profiler causes those.
    const IS_ABOUT_WAITING: bool = false;
    /// Whether the rule judges the whole run. Other rules judge the steady steps first.
    const IS_OF_WHOLE_RUN: bool = false;
    /// Whether the rule does some work at each launch. If the steady steps are nearly the whole run, such a rule sees them
    /// only once, and its evidence leaves the other launches out.
    const IS_COSTLY: bool = false;
    /// Findings with the same topic are about much the same time.
    const TOPIC: &str = Self::ID;

    /// Each event in the window, in the order of the calls.
    #[inline]
    fn observe(&mut self, _event: &ResolvedEvent, _row: u32) {}

    fn remedy(&self, context: &Context<'_>) -> String {
        context.remedy(Self::ID, Self::REMEDY)
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict>;

    /// Adds what a [`Verdict`] cannot say.
    fn complete(_finding: &mut Finding, _context: &Context<'_>) {}
}

/// A finding, and what decides its place in the list.
struct Ranked {
    finding: Finding,
    /// The saving in the time that was judged.
    judged_ns: Option<u64>,
    /// Whether the finding is only about start-up, warm-up or shutdown.
    is_outside_steps: bool,
    topic: &'static str,
}

fn judge<R: Rule>(rule: R, context: &Context<'_>) -> Option<Finding> {
    if R::IS_ABOUT_WAITING && context.report.has_sync() {
        return None;
    }
    let remedy = rule.remedy(context);
    let (Verdict { evidence, saving_ns, site, focus }, span_ns) =
        (rule.conclude(context)?, context.span_ns()?);
    let saving_at_most_ns = saving_ns.map(|ns| ns.min(span_ns));
    let mut finding = saving_ns.is_none_or(|ns| context.matters(ns)).then(|| Finding {
        id: R::ID,
        message: evidence,
        remedy,
        saving_at_most_ns,
        saving_per_step_ns: saving_at_most_ns
            .zip(context.steady)
            .map(|(ns, steps)| ns / steps.steady_count),
        site: context.report.stack_table.site(site).cloned(),
        rank: None,
        is_repeat: false,
        focus,
    })?;
    R::complete(&mut finding, context);
    Some(finding)
}

/// One rule's state for the whole run, and for the steady steps.
#[derive(Default)]
struct Both<R> {
    whole: R,
    steady: R,
}

impl<R: Rule> Both<R> {
    #[inline(always)]
    fn observe<const IS_STEADY: bool>(
        &mut self,
        event: &ResolvedEvent,
        row: u32,
        is_nearly_all: bool,
    ) {
        if !(IS_STEADY && R::IS_COSTLY && is_nearly_all) {
            self.whole.observe(event, row);
        }
        if IS_STEADY && !R::IS_OF_WHOLE_RUN {
            self.steady.observe(event, row);
        }
    }

    /// The steady steps decide whether a finding matters, where it is, and its rank. Its evidence is the whole run's.
    fn conclude(self, context: &Context<'_>, is_nearly_all: bool) -> Option<Ranked> {
        let steps = context.report.steps.as_ref().filter(|_| !R::IS_OF_WHOLE_RUN);
        let steady = steps.and_then(|_| judge(self.steady, &Context { steady: steps, ..*context }));
        let whole =
            judge(self.whole, &Context { is_known_to_matter: steady.is_some(), ..*context });
        let (judged_ns, is_outside_steps) = (
            steady.as_ref().or(whole.as_ref())?.saving_at_most_ns,
            steps.is_some() && steady.is_none(),
        );
        let finding = match (steady, whole) {
            (Some(steady), Some(Finding { message, focus, saving_at_most_ns, .. }))
                if !(R::IS_COSTLY && is_nearly_all) =>
            {
                Finding { message, focus, saving_at_most_ns, ..steady }
            }
            (steady, whole) => steady.or(whole)?,
        };
        Some(Ranked { finding, judged_ns, is_outside_steps, topic: R::TOPIC })
    }
}

/// The topic of the findings about the cost of launches.
const LAUNCHING: &str = "launching";
/// Nearly every program could launch less, at some effort, and a graph needs the other causes gone first. So in the
/// ranking, the savings of that topic count only this much.
const LAUNCHING_WEIGHT: f64 = 1.0 / 3.0;

/// What ended the program comes first, and then a late rank, which other findings may only echo. Then come the findings about the steady state, the largest saving first.
fn rank(mut findings: Vec<Ranked>) -> Vec<Finding> {
    findings.sort_by_key(|Ranked { finding, judged_ns, is_outside_steps, topic }| {
        let weight = if *topic == LAUNCHING { LAUNCHING_WEIGHT } else { 1.0 };
        let saving_ns = judged_ns.map(|ns| (ns as f64 * weight) as u64);
        let is_first =
            [out_of_memory::OutOfMemory::ID, straggler::LateRank::ID].map(|id| finding.id == id);
        (Reverse(is_first), *is_outside_steps, Reverse(saving_ns))
    });
    // Two rules can share an id, and the list has each id once.
    let (mut ids, mut topics) = (BTreeSet::new(), BTreeSet::new());
    findings.retain(|it| ids.insert(it.finding.id));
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
            is_nearly_all: bool,
        }

        impl Rules {
            /// `is_nearly_all` says whether nearly all events are in the steady steps.
            pub(crate) fn new(is_nearly_all: bool) -> Self {
                Self { is_nearly_all, ..Self::default() }
            }

            #[inline(always)]
            pub(crate) fn observe<const IS_STEADY: bool>(&mut self, event: &ResolvedEvent) {
                let Some(row) = event.row else { return };
                $(self.$name.observe::<IS_STEADY>(event, row, self.is_nearly_all);)*
            }

            pub(crate) fn conclude(self, context: &Context<'_>) -> Vec<Finding> {
                rank([$(self.$name.conclude(context, self.is_nearly_all)),*].into_iter().flatten().collect())
            }
        }
    };
}

// Where savings are equal, the more specific finding comes first.
rules! {
    straggler: straggler::LateRank,
    imbalance: rank_imbalance::Imbalance,
    exposed_communication: exposed_communication::ExposedCommunication,
    wait_per_launch: wait_per_launch::WaitPerLaunch,
    hidden_sync: hidden_sync::HiddenSync,
    periodic_stall: periodic_stall::PeriodicStall,
    data_loading: host_causes::DataLoading,
    garbage_collection: host_causes::GarbageCollection,
    host_blocked: host_causes::HostBlocked,
    host_work: host_bound::HostWork,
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

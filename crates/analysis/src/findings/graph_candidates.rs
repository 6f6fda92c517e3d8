//! A sequence of launches that repeats, with the device waiting for each launch call.

use super::tallies::{Blame, Median, time};
use super::{Context, Rule, Verdict};
use crate::base::Sum;
use crate::report::IdleCause;
use crate::resolve::ResolvedEvent;
use crate::units::count;
use kernelscope_trace::Kind;
use rustc_hash::{FxHashMap, FxHashSet};

const LEAST_LAUNCHES: u64 = 200;
/// A run is this many launches with no wait between them, which a graph could not hold.
const RUN: usize = 4;
/// The gap that a graph leaves between two nodes is under this.
const NODE_GAP_NS: u64 = 1_500;
/// A longer gap has other work of the host's in it.
const MOST_GAP_NS: u64 = 100_000;
/// Past this many runs or processes, new ones are not remembered.
const MOST_KEPT: usize = 1 << 17;

#[derive(Default)]
pub(super) struct GraphCandidates {
    /// Each process's latest variants, the newest last. A framework launches from several threads in turn.
    latest: FxHashMap<u32, [Option<u32>; RUN]>,
    runs: FxHashSet<[Option<u32>; RUN]>,
    launches: Blame,
    gap: Median,
    idle: Sum,
}

impl Rule for GraphCandidates {
    const ID: &str = "graph_candidates";
    const TOPIC: &str = super::LAUNCHING;
    const IS_ABOUT_WAITING: bool = true;
    const IS_COSTLY: bool = true;
    const REMEDY: &str = "Capture the repeated launches in a graph, and replay the graph.";

    fn remedy(&self, context: &Context<'_>) -> String {
        let remedy = context.remedy(Self::ID, Self::REMEDY);
        match context.waits_each() {
            Some(waits @ 2..) => format!(
                "A graph cannot hold a wait, and a step has {} waits. Remove those, or capture only what is between them. \
                 {remedy}",
                count(waits)
            ),
            _ => remedy,
        }
    }

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        if event.is_graphable {
            self.launch(event, row);
        } else if !self.latest.is_empty() && (event.is_wait() || event.kind == Kind::Free) {
            self.latest.remove(&event.process);
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let (launches, gap_ns) = (self.launches.total(), self.gap.get()?);
        let own_ns = self.idle.0.saturating_sub(launches.saturating_mul(context.event_cost_ns()));
        let evidence = format!(
            "{} launches of {} repeated an earlier sequence, with a separate call for each launch. The \
             device idled about {} before each launch.",
            count(launches),
            self.launches.names(context)?,
            time(gap_ns),
        );
        (launches >= LEAST_LAUNCHES && context.matters(own_ns) && context.has_both_timelines())
            .then_some(Verdict {
                evidence,
                focus: self.launches.focus().and_idle(&[IdleCause::LaunchOverhead]),
                saving_ns: Some(self.idle.0),
                site: self.launches.site(),
            })
    }
}

impl GraphCandidates {
    fn launch(&mut self, event: &ResolvedEvent, row: u32) {
        if self.latest.len() >= MOST_KEPT {
            self.latest.clear();
        }
        let run = self.latest.entry(event.process).or_default();
        run.rotate_left(1);
        run[RUN - 1] = event.setting.variant;
        let Some((start, _)) = event.ran_ns.filter(|_| !run.contains(&None)) else { return };
        let gap_ns = start.saturating_sub(event.setting.device_free_ns);
        if !self.runs.contains(run) {
            self.runs.extend((self.runs.len() < MOST_KEPT).then_some(*run));
        } else if (NODE_GAP_NS..MOST_GAP_NS).contains(&gap_ns) {
            self.launches.add(row, event.callers.site, 1);
            self.gap.add(gap_ns);
            self.idle += gap_ns;
        }
    }
}

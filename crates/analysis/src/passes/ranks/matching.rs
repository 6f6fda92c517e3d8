//! Finds the launches of each collective on its ranks, by the collective's number or else by their order.

use super::totals::{Lateness, Launch, Totals};
use crate::base::{Ordered, WallNs};
use crate::outcome::Outcome;
use crate::report::Collectives;
use crate::resolve::ResolvedEvent;
use kernelscope_trace::{Collective, CollectiveKind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The most launches that wait for those of other ranks, which a host whose clock is ahead delays.
const MOST_PENDING: usize = 1 << 21;
const MOST_COMMUNICATORS: usize = 1 << 14;

#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    launch: Launch,
    collective: Collective,
}

impl Arrival {
    pub(super) fn new(event: &ResolvedEvent, collective: Collective) -> Self {
        let &ResolvedEvent { process, row, at_ns, ran_ns, .. } = event;
        let (Collective { kind, bytes, .. }, site) = (collective, event.callers.site);
        let is_unfinished = event.outcome == Outcome::Unfinished;
        Self {
            launch: Launch { process, kind, is_unfinished, row, site, at_ns, ran_ns, bytes },
            collective,
        }
    }
}

impl Ordered for Arrival {
    type Rank = WallNs;

    fn time(&self) -> WallNs {
        self.launch.at_ns
    }

    /// The nodes of a graph have one call.
    fn rank(&self) -> WallNs {
        self.launch.ran_ns.map_or(WallNs::MAX, |(start, _)| start)
    }
}

/// The first collective of a communicator that some rank has not finished.
pub(super) struct Stall {
    pub(super) communicator: Option<u64>,
    pub(super) sequence: u64,
    pub(super) size: Option<u64>,
    pub(super) launches: Vec<Launch>,
    /// The processes that have used the communicator.
    pub(super) members: Vec<u32>,
}

/// One communicator, or else all the collectives whose communicator is not known.
#[derive(Default)]
struct Group {
    size: Option<u64>,
    /// By process, how many collectives the process has launched.
    counts: FxHashMap<u32, u64>,
    pending: BTreeMap<u64, Vec<Launch>>,
    /// The collectives up to this one were settled without waiting any longer for their ranks.
    abandoned: u64,
    stall: Option<(u64, Vec<Launch>)>,
    totals: Totals,
}

#[derive(Default)]
pub(super) struct Matched {
    /// By process.
    pub(super) lateness: FxHashMap<u32, Lateness>,
    pub(super) row_waits_ns: FxHashMap<u32, u64>,
    pub(super) collectives: Vec<Collectives>,
    pub(super) stalls: Vec<Stall>,
}

pub(super) struct Matcher {
    groups: BTreeMap<Option<u64>, Group>,
    processes: usize,
    pending: usize,
    steady: Option<(u32, (WallNs, WallNs))>,
}

impl Group {
    fn settle(
        &mut self,
        sequence: u64,
        mut launches: Vec<Launch>,
        steady: Option<(u32, (WallNs, WallNs))>,
    ) {
        launches.sort_unstable_by_key(|it| it.process);
        // Only the main loop's own clock says exactly which step a collective is in.
        let is_steady = steady.is_none_or(|(process, (from, to))| {
            let own = launches.iter().find(|it| it.process == process).unwrap_or(&launches[0]);
            (from..to).contains(&own.at_ns)
        });
        // The first collective also waits for every rank's start-up.
        self.totals.add_collective(&launches, self.size, is_steady && sequence > 1);
        let is_earlier = self.stall.as_ref().is_none_or(|it| sequence < it.0);
        if is_earlier && launches.iter().any(|it| it.is_unfinished) {
            self.stall = Some((sequence, launches));
        }
    }
}

impl Matcher {
    pub(super) fn new(processes: usize, steady: Option<(u32, (WallNs, WallNs))>) -> Self {
        Self { groups: BTreeMap::new(), processes, pending: 0, steady }
    }

    /// Each process's launches must come in order.
    pub(super) fn add(&mut self, &Arrival { launch, collective }: &Arrival) {
        let has_room = self.groups.len() < MOST_COMMUNICATORS
            || self.groups.contains_key(&collective.communicator);
        let group = self.groups.entry(collective.communicator.filter(|_| has_room)).or_default();
        group.totals.add_launch(&launch);
        group.size = group.size.or(collective.ranks.filter(|_| has_room));
        let is_unnumbered = launch.kind == CollectiveKind::Other && collective.sequence.is_none();
        if launch.kind == CollectiveKind::SendReceive || is_unnumbered || !has_room {
            return;
        }
        let count = group.counts.entry(launch.process).or_default();
        *count += 1;
        let stated = collective.communicator.and(collective.sequence);
        let sequence = stated.unwrap_or(*count);
        group.totals.is_by_order |= stated.is_none();
        if sequence <= group.abandoned {
            return;
        }
        let launches = group.pending.entry(sequence).or_default();
        launches.push(launch);
        self.pending += 1;
        let expected = group.size.unwrap_or(u64::MAX).min(self.processes as u64);
        let due = match launches.len() as u64 >= expected {
            true => group.pending.remove_entry(&sequence),
            false if self.pending > MOST_PENDING => {
                group.pending.pop_first().inspect(|it| group.abandoned = it.0)
            }
            false => None,
        };
        if let Some((sequence, launches)) = due {
            self.pending -= launches.len();
            group.settle(sequence, launches, self.steady);
        }
    }

    pub(super) fn finish(&mut self, can_match_by_order: bool, clocks_hold: bool) -> Matched {
        let mut matched = Matched::default();
        for (communicator, mut group) in std::mem::take(&mut self.groups) {
            while let Some((sequence, launches)) = group.pending.pop_first() {
                group.settle(sequence, launches, self.steady);
            }
            let is_matched =
                !group.totals.is_by_order || can_match_by_order && group.totals.is_consistent();
            let Group { size, counts, stall, totals, .. } = group;
            matched.collectives.extend(totals.by_kind(
                communicator,
                size,
                is_matched && clocks_hold,
            ));
            if is_matched && clocks_hold {
                totals.lateness.iter().for_each(|(&process, own)| {
                    matched.lateness.entry(process).or_default().add(own)
                });
                for (&row, ns) in &totals.row_waits_ns {
                    let total = matched.row_waits_ns.entry(row).or_default();
                    *total = total.saturating_add(ns.0);
                }
            }
            if let Some((sequence, launches)) = stall.filter(|_| is_matched) {
                let members = counts.into_keys().collect();
                matched.stalls.push(Stall { communicator, sequence, size, launches, members });
            }
        }
        matched.collectives.sort_by_key(|it| std::cmp::Reverse(it.total_ns));
        matched
    }
}

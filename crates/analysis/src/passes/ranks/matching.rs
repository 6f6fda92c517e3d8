//! Finds the launches of each collective on its ranks, by the collective's number or else by their order.

use super::judged::Judge;
use super::totals::{Lateness, Launch, Place, Totals};
use crate::base::{Ordered, WallNs};
use crate::outcome::Outcome;
use crate::report::Collectives;
use crate::resolve::ResolvedEvent;
use kernelscope_trace::{Collective, CollectiveKind};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The most launches that wait for those of other ranks, which a host whose clock is ahead delays.
const MOST_PENDING: usize = 1 << 20;
/// By this long after its first collective, every rank of a communicator has used it, whatever the hosts' clocks say.
const JOINING_NS: u64 = 60_000_000_000;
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
    /// The processes that have used the communicator, each with the number of its latest collective.
    pub(super) members: FxHashMap<u32, u64>,
}

/// One communicator, or else all the collectives whose communicator is not known.
#[derive(Default)]
struct Group {
    size: Option<u64>,
    /// By process, the number of its latest collective.
    members: FxHashMap<u32, u64>,
    /// From this time on, a collective waits only for those processes.
    joined_ns: Option<WallNs>,
    pending: BTreeMap<u64, Vec<Launch>>,
    /// The launches in `pending`.
    launches: usize,
    /// The collectives up to this one were settled, though some rank may still come to them.
    closed: u64,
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
    /// By process, how far its clock is from that of the process which decides the window.
    pub(super) skews_ns: FxHashMap<u32, u64>,
    /// Whether some collectives could have been matched by their order, but failed the checks.
    pub(super) has_doubts: bool,
}

pub(super) struct Matcher {
    groups: BTreeMap<Option<u64>, Group>,
    pub(super) judge: Judge,
    pending: usize,
}

impl Group {
    /// Gives how many launches the collective had.
    fn settle(&mut self, sequence: u64, judge: &mut Judge) -> usize {
        let Some(mut launches) = self.pending.remove(&sequence) else { return 0 };
        let place = judge.place(&mut launches, !self.totals.is_by_order);
        // The first collective also waits for every rank's start-up.
        let place = if sequence == 1 { place.min(Place::InWindow) } else { place };
        let size = self.size.unwrap_or(self.members.len() as u64);
        self.totals.add_collective(&launches, size, place, &judge.traces);
        let (count, is_earlier) =
            (launches.len(), self.stall.as_ref().is_none_or(|it| sequence < it.0));
        if is_earlier && launches.iter().any(|it| it.is_unfinished) {
            self.stall = Some((sequence, launches));
        }
        self.launches -= count;
        count
    }

    /// Settles the oldest collectives while `goes_on` says so of the oldest, and gives how many launches they had.
    fn settle_while(&mut self, judge: &mut Judge, goes_on: impl Fn(&Self, u64) -> bool) -> usize {
        let mut count = 0;
        while let Some(&first) = self.pending.keys().next().filter(|&&first| goes_on(self, first)) {
            (count, self.closed) = (count + self.settle(first, judge), first);
        }
        count
    }
}

impl Matcher {
    pub(super) fn new(judge: Judge) -> Self {
        Self { groups: BTreeMap::new(), judge, pending: 0 }
    }

    /// Each process's launches must come in order.
    pub(super) fn add(&mut self, &Arrival { launch, collective }: &Arrival) {
        let has_room = self.groups.len() < MOST_COMMUNICATORS
            || self.groups.contains_key(&collective.communicator);
        let group = self.groups.entry(collective.communicator.filter(|_| has_room)).or_default();
        group.size = group.size.or(collective.ranks.filter(|_| has_room));
        let is_unnumbered = launch.kind == CollectiveKind::Other && collective.sequence.is_none();
        if launch.kind == CollectiveKind::SendReceive || is_unnumbered || !has_room {
            return group.totals.add_alone(&launch);
        }
        let (stated, latest) = (
            collective.communicator.and(collective.sequence),
            group.members.entry(launch.process).or_default(),
        );
        let sequence = stated.unwrap_or(latest.saturating_add(1));
        *latest = sequence;
        group.totals.is_by_order |= stated.is_none();
        if sequence <= group.closed {
            return group.totals.add_alone(&launch);
        }
        let launches = group.pending.entry(sequence).or_default();
        launches.push(launch);
        let arrived = launches.len();
        (self.pending, group.launches) = (self.pending + 1, group.launches + 1);
        if arrived as u64 >= group.size.unwrap_or(u64::MAX).min(self.judge.traces.len() as u64) {
            self.pending -= group.settle(sequence, &mut self.judge);
        } else if *group.joined_ns.get_or_insert(launch.at_ns.plus(JOINING_NS)) < launch.at_ns
            && arrived >= group.members.len()
        {
            // Every rank that is traced has passed the earlier collectives too.
            self.pending -= group.settle_while(&mut self.judge, |_, first| first <= sequence);
        } else if self.pending > MOST_PENDING {
            self.make_room();
        }
    }

    /// Settles the older half of the communicator that holds the most launches.
    #[cold]
    fn make_room(&mut self) {
        let Some(group) = self.groups.values_mut().max_by_key(|it| it.launches) else { return };
        let kept = group.launches / 2;
        self.pending -= group.settle_while(&mut self.judge, |group, _| group.launches > kept);
    }

    /// `job_ranks` is how many ranks the traces have.
    pub(super) fn finish(
        &mut self,
        job_ranks: usize,
        can_match_by_order: bool,
        clocks_hold: bool,
    ) -> Matched {
        let (mut matched, groups) = (Matched::default(), std::mem::take(&mut self.groups));
        let named =
            || groups.iter().filter(|it| it.0.is_some() && !it.1.members.is_empty()).map(|it| it.1);
        // Kernels without a communicator are taken to be of all the ranks, unless the job is known to have smaller groups.
        let has_subgroups = named().any(|it| it.members.len() < job_ranks);
        let is_whole_job = named().filter_map(|it| it.size).max() == Some(job_ranks as u64);
        for (communicator, mut group) in groups {
            group.settle_while(&mut self.judge, |_, _| true);
            let Group { size, members, stall, totals, .. } = group;
            let size = size.or((is_whole_job && communicator.is_some() && !members.is_empty())
                .then_some(members.len() as u64));
            let is_sound = totals.is_consistent() && (communicator.is_some() || !has_subgroups);
            let is_matched = !totals.is_by_order || can_match_by_order && is_sound;
            matched.has_doubts |= totals.is_by_order && !is_sound;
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
                for (process, ns) in totals.skews_ns() {
                    let most = matched.skews_ns.entry(process).or_default();
                    *most = ns.max(*most);
                }
            }
            let stall = stall.filter(|_| is_matched);
            matched.stalls.extend(stall.map(|(sequence, launches)| Stall {
                communicator,
                sequence,
                size,
                launches,
                members,
            }));
        }
        matched.collectives.sort_by_key(|it| std::cmp::Reverse(it.total_ns));
        matched
    }
}

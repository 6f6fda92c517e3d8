//! Splits each collective's time into waiting and moving data, and adds those up for one communicator.
//!
//! The ranks of a collective end together, so the rank that came last has the shortest kernel. That kernel's time is the
//! time to move the data, and the rest of any other rank's time is waiting. So no two hosts' clocks are compared.

use crate::base::{Sum, WallNs};
use crate::report::{Collectives, communicator_name};
use crate::sites::SiteNumber;
use kernelscope_trace::CollectiveKind::{self, AllReduce};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A rank that is less late than this for a collective counts as on time.
const LATE_NS: u64 = 100_000;
/// How far the ends of a collective's kernels may stray from each other, beyond half of the time to move the data.
const STRAY_NS: u64 = 1_000_000;
/// Two hosts' clocks part by at most one part in this many.
const MOST_DRIFT: u64 = 1000;
/// Matching by order is believed if at most one in this many of the collectives looks wrong.
const TOLERATED: u64 = 5;

/// One rank's launch of a collective.
#[derive(Clone, Copy, Debug)]
pub(super) struct Launch {
    pub(super) process: u32,
    pub(super) kind: CollectiveKind,
    pub(super) is_unfinished: bool,
    /// Absent outside the window.
    pub(super) row: Option<u32>,
    pub(super) site: Option<SiteNumber>,
    pub(super) at_ns: WallNs,
    pub(super) ran_ns: Option<(WallNs, WallNs)>,
    pub(super) bytes: Option<u64>,
}

/// Where a collective lies in the report.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Place {
    Outside,
    InWindow,
    Judged,
}

/// How one rank stood to the others. The *judged* collectives are those of the steady steps, or else all but the first.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lateness {
    pub(super) wait_ns: u64,
    pub(super) late_ns: u64,
    pub(super) judged_wait_ns: u64,
    pub(super) judged_late_ns: u64,
    /// For how many of the judged collectives the rank was late, and how many there were.
    pub(super) times_late: u64,
    pub(super) judged: u64,
}

#[derive(Default)]
struct OfKind {
    launches: u64,
    bytes: Sum,
    lacks_bytes: bool,
    total_ns: Option<Sum>,
    matched: u64,
    wait_ns: Sum,
    transfer_ns: Sum,
    /// Whether some collective lacked one of its ranks, which the others may have been waiting for.
    lacks_ranks: bool,
    /// The bytes that crossed the busiest link, and in what time, in the collectives of which every rank was timed.
    bus: (f64, f64),
}

/// When a rank's latest barrier ended, the time to move its data, and that end less the first rank's end.
#[derive(Clone, Copy)]
struct Offset {
    end_ns: WallNs,
    transfer_ns: u64,
    ns: u64,
}

#[derive(Default)]
pub(super) struct Totals {
    /// Whether the collectives have no numbers, and so were matched by their order.
    pub(super) is_by_order: bool,
    kinds: BTreeMap<CollectiveKind, OfKind>,
    /// By process.
    pub(super) lateness: FxHashMap<u32, Lateness>,
    pub(super) row_waits_ns: FxHashMap<u32, Sum>,
    /// By the first process of a collective, and another of its processes.
    offsets: FxHashMap<[u32; 2], Offset>,
    collectives: u64,
    /// How many of those cannot have been one collective.
    doubted: u64,
}

impl Lateness {
    pub(super) fn add(&mut self, other: &Self) {
        for (own, other) in [
            (&mut self.wait_ns, other.wait_ns),
            (&mut self.late_ns, other.late_ns),
            (&mut self.judged_wait_ns, other.judged_wait_ns),
            (&mut self.judged_late_ns, other.judged_late_ns),
            (&mut self.times_late, other.times_late),
            (&mut self.judged, other.judged),
        ] {
            *own = own.saturating_add(other);
        }
    }
}

fn duration_ns(launch: &Launch) -> Option<u64> {
    launch.ran_ns.map(|(start, end)| end.saturating_sub(start))
}

impl Totals {
    /// Adds a launch that is matched with no other.
    pub(super) fn add_alone(&mut self, launch: &Launch) {
        launch.row.inspect(|_| self.count(launch));
    }

    fn count(&mut self, launch: &Launch) {
        let own = self.kinds.entry(launch.kind).or_default();
        own.launches += 1;
        own.bytes += launch.bytes.unwrap_or(0);
        own.lacks_bytes |= launch.bytes.is_none();
        duration_ns(launch).inspect(|&ns| *own.total_ns.get_or_insert_default() += ns);
    }

    /// Adds the launches of one collective of `size` ranks.
    pub(super) fn add_collective(
        &mut self,
        launches: &[Launch],
        size: u64,
        place: Place,
        traces: &[usize],
    ) {
        let (Launch { kind, bytes, .. }, is_judged) = (launches[0], place == Place::Judged);
        let covered = if place == Place::Outside { &[] } else { launches };
        covered.iter().for_each(|launch| self.count(launch));
        if launches.len() == 1 {
            return;
        }
        self.collectives += 1;
        if launches.iter().any(|it| it.kind != kind || kind == AllReduce && it.bytes != bytes) {
            return self.doubted += 1;
        }
        // The rank that has no times may be the one that came last.
        let Some(mut sorted) = launches.iter().map(duration_ns).collect::<Option<Vec<_>>>() else {
            return;
        };
        sorted.sort_unstable();
        let (transfer_ns, median_ns) = (sorted[0], sorted[sorted.len() / 2]);
        if kind.is_barrier() {
            self.doubted += u64::from(!self.end_together(launches, transfer_ns, traces));
        }
        for launch in covered {
            let ns = duration_ns(launch).unwrap_or(0);
            let (wait_ns, late_ns, judged) =
                (ns - transfer_ns, median_ns.saturating_sub(ns), u64::from(is_judged));
            self.lateness.entry(launch.process).or_default().add(&Lateness {
                wait_ns,
                late_ns,
                judged_wait_ns: judged * wait_ns,
                judged_late_ns: judged * late_ns,
                times_late: judged * u64::from(late_ns >= LATE_NS),
                judged,
            });
            launch.row.inspect(|&row| *self.row_waits_ns.entry(row).or_default() += wait_ns);
            let own = self.kinds.entry(kind).or_default();
            own.matched += 1;
            own.wait_ns += wait_ns;
            own.transfer_ns += transfer_ns;
            own.lacks_ranks |= (launches.len() as u64) < size;
            // The root of a broadcast can end long before the data has arrived.
            if let Some(bytes) = launch.bytes.filter(|_| kind.is_barrier()) {
                let ranks = launches.len() as f64;
                let pieces =
                    if kind == AllReduce { 2.0 * (ranks - 1.0) / ranks } else { ranks - 1.0 };
                own.bus = (own.bus.0 + bytes as f64 * pieces, own.bus.1 + transfer_ns as f64);
            }
        }
    }

    /// Whether each rank's kernel ended with the first rank's. For a rank in another trace, whose clock may differ, that
    /// means as long after the first rank's as in the barrier before.
    fn end_together(&mut self, launches: &[Launch], transfer_ns: u64, traces: &[usize]) -> bool {
        let (end_of, first) = (|launch: &Launch| launch.ran_ns.unwrap_or_default().1, &launches[0]);
        let mut is_together = true;
        for launch in &launches[1..] {
            let now = Offset {
                end_ns: end_of(launch),
                transfer_ns,
                ns: end_of(launch).wrapping_sub(end_of(first)),
            };
            let last = self.offsets.insert([first.process, launch.process], now);
            let shares_clock = traces[launch.process as usize] == traces[first.process as usize];
            if let Some(last) =
                shares_clock.then_some(Offset { ns: 0, transfer_ns: 0, ..now }).or(last)
            {
                let drift_ns = now.end_ns.saturating_sub(last.end_ns) / MOST_DRIFT;
                let allowed_ns = [transfer_ns / 2, last.transfer_ns / 2, drift_ns]
                    .into_iter()
                    .fold(STRAY_NS, u64::saturating_add);
                is_together &=
                    now.ns.wrapping_sub(last.ns).cast_signed().unsigned_abs() <= allowed_ns;
            }
        }
        is_together
    }

    /// By process, the least by which its clock differs from that of the first process of its collectives.
    pub(super) fn skews_ns(&self) -> impl Iterator<Item = (u32, u64)> {
        self.offsets.iter().map(|(&[_, process], it)| {
            (process, it.ns.cast_signed().unsigned_abs().saturating_sub(it.transfer_ns))
        })
    }

    /// Whether the launches that were matched look like one collective each. They do not if the ranks form several groups.
    pub(super) fn is_consistent(&self) -> bool {
        self.doubted <= self.collectives / TOLERATED
    }

    pub(super) fn by_kind(
        &self,
        communicator: Option<u64>,
        ranks: Option<u64>,
        is_matched: bool,
    ) -> impl Iterator<Item = Collectives> {
        self.kinds.iter().map(move |(&operation, own)| {
            let matched = if is_matched { own.matched } else { 0 };
            Collectives {
                operation,
                communicator: communicator.map(communicator_name),
                ranks,
                launches: own.launches,
                bytes: (!own.lacks_bytes).then_some(own.bytes.0),
                total_ns: own.total_ns.map(|ns| ns.0),
                matched,
                wait_ns: (matched != 0).then_some(own.wait_ns.0),
                transfer_ns: (matched != 0 && !own.lacks_ranks).then_some(own.transfer_ns.0),
                bus_gb_per_s: (matched != 0
                    && !own.lacks_ranks
                    && ranks.is_some()
                    && own.bus.1 > 0.0)
                    .then(|| own.bus.0 / own.bus.1),
            }
        })
    }
}

//! Finds the rank that holds the others up the most.

use super::totals::Lateness;
use crate::report::{Rank, Straggler};
use rustc_hash::FxHashMap;

/// `lateness` is by process.
pub(super) fn find(ranks: &[Rank], lateness: &FxHashMap<u32, Lateness>) -> Option<Straggler> {
    let known = ranks
        .iter()
        .enumerate()
        .filter_map(|(at, rank)| Some((at, *lateness.get(&rank.position)?)));
    let mut known = Vec::from_iter(known);
    // A rank that waits for the straggler in one communicator is late in its others, through no fault of its own.
    let net_ns = |it: &Lateness| i128::from(it.judged_late_ns) - i128::from(it.judged_wait_ns);
    known.sort_by_key(|(_, it)| net_ns(it));
    let (&(late, worst), &(usual, usually)) =
        (known.last()?, &known[(known.len().checked_sub(1)?) / 2]);
    // Each rank is sometimes the last by chance.
    let excess_ns = worst.judged_late_ns.saturating_sub(usually.judged_late_ns);
    // Lateness in several communicators can hold up the same step.
    let waited_ns = excess_ns.min(usually.judged_wait_ns);
    let is_alike = |it: &Lateness| 4 * (net_ns(&worst) - net_ns(it)) <= i128::from(excess_ns);
    let others =
        known.iter().filter(|(at, it)| *at != late && is_alike(it)).map(|it| it.0).collect();
    let times = (worst.times_late, worst.judged);
    (waited_ns != 0 && times.0 != 0).then_some(Straggler {
        late,
        usual,
        others,
        excess_ns: waited_ns,
        times,
        difference: None,
    })
}

//! Decides which processes are ranks, and what their numbers are.

use super::Process;
use crate::report::Rank;
use crate::resolve::Resolver;
use std::collections::BTreeSet;

fn are_distinct(numbers: &[Option<u64>]) -> bool {
    numbers.iter().flatten().collect::<BTreeSet<_>>().len() == numbers.len()
}

/// The ranks in order, and whether they can be of one job.
pub(super) fn ranks(processes: &[Process], resolver: &Resolver) -> (Vec<Rank>, bool) {
    let (own, stated) = (|at: u32| &processes[at as usize], |at: u32| resolver.stated_rank(at));
    let all = || (0..processes.len() as u32).filter(|&at| own(at).has_launched);
    // A rank's helper processes inherit its number.
    let taken = BTreeSet::from_iter(all().filter(|&at| own(at).has_communicated).map(stated));
    let is_rank = |&at: &u32| {
        own(at).has_communicated || stated(at).is_some() && !taken.contains(&stated(at))
    };
    let mut positions = Vec::from_iter(all().filter(is_rank));
    if taken.is_empty() && BTreeSet::from_iter(positions.iter().map(|&at| stated(at))).len() < 2 {
        return (Vec::new(), false);
    }
    let recorded = |at: &u32| &resolver.processes[*at as usize];
    positions
        .sort_by_key(|at| (recorded(at).trace, recorded(at).definition.as_ref().map(|it| it.pid)));

    let by_launcher = Vec::from_iter(positions.iter().map(|&at| stated(at)));
    let widest = positions.iter().filter_map(|&at| own(at).largest).max().map(|it| it.1);
    let member = |&at: &u32| own(at).largest.filter(|it| Some(it.1) == widest).map(|it| it.2);
    let by_communicator = Vec::from_iter(positions.iter().map(member));
    let ran_at_once = positions.iter().map(|at| recorded(at).first_ns).max()
        <= positions.iter().map(|at| recorded(at).last_ns).min();
    let known = [&by_launcher, &by_communicator].into_iter().find(|it| are_distinct(it));
    // Traces that repeat a rank are of different runs, however they overlap.
    let traces = BTreeSet::from_iter(positions.iter().map(|at| recorded(at).trace));
    let is_stated =
        by_launcher.iter().any(Option::is_some) && (traces.len() > 1 || taken.is_empty());
    let rank_inferred = known.is_none() && ran_at_once && positions.len() > 1 && !is_stated;

    let rank = |(index, &position): (usize, &u32)| Rank {
        rank: if rank_inferred { Some(index as u64) } else { known.unwrap_or(&by_launcher)[index] },
        rank_inferred,
        process: recorded(&position).identity(),
        position,
        ..Rank::default()
    };
    let mut ranks = Vec::from_iter(positions.iter().enumerate().map(rank));
    ranks.sort_by_key(|it| it.rank);
    (ranks, known.is_some() || rank_inferred)
}

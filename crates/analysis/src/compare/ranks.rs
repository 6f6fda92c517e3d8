//! Puts the traces of one job's ranks together, since they are one run and not several.

use crate::units::counted;
use std::collections::BTreeMap;

/// Where and when a trace was recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// The MPI or Slurm rank.
    pub rank: Option<u64>,
    /// The start, since the Unix epoch.
    pub start_unix_ns: u64,
}

/// Two ranks that have different numbers of traces, each with its number.
#[derive(Debug, Eq, PartialEq, thiserror::Error)]
#[error("{} and {}; give the same ranks of every job", traces_of(.0[0]), traces_of(.0[1]))]
pub struct UnevenRanks([(u64, usize); 2]);

fn traces_of((rank, traces): (u64, usize)) -> String {
    format!("rank {rank} has {}", counted(traces as u64, "trace"))
}

/// The positions of each run's traces. The nth trace of each rank, in time, belongs to the nth job:
/// a trace names no job, and only the order within a rank is safe from the skew between hosts.
pub fn group_into_runs(traces: &[Origin]) -> Result<Vec<Vec<usize>>, UnevenRanks> {
    let (mut runs, mut ranks) = (Vec::new(), BTreeMap::<u64, Vec<usize>>::new());
    for (position, trace) in traces.iter().enumerate() {
        match trace.rank {
            Some(rank) => ranks.entry(rank).or_default().push(position),
            None => runs.push(vec![position]),
        }
    }
    ranks.values_mut().for_each(|rank| rank.sort_by_key(|&it| traces[it].start_unix_ns));
    let mut sizes = ranks.iter().map(|(&rank, traces)| (rank, traces.len()));
    let Some(first) = sizes.next() else { return Ok(runs) };
    if let Some(other) = sizes.find(|other| other.1 != first.1) {
        return Err(UnevenRanks([first, other]));
    }
    runs.extend((0..first.1).map(|job| ranks.values().map(|rank| rank[job]).collect()));
    Ok(runs)
}

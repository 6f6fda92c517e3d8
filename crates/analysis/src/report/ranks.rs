//! The report's figures for the ranks of a distributed job. Field names are the JSON's keys.
#![allow(missing_docs, reason = "docs/ranks.md is the reference")]

use super::{Delay, Process};
use crate::sites::Site;
use kernelscope_trace::CollectiveKind;
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Rank {
    pub rank: Option<u64>,
    /// Whether the trace does not state `rank`, which then counts the processes in the order of their ids.
    pub rank_inferred: bool,
    pub process: Option<Process>,
    pub compute_ns: Option<u64>,
    /// This and the later figures are absent if no communication was recorded.
    pub communication_ns: Option<u64>,
    pub exposed_communication_ns: Option<u64>,
    /// These are absent too if none of the rank's collectives was matched with another rank's.
    pub wait_ns: Option<u64>,
    pub late_ns: Option<u64>,
    pub steady_late_ns: Option<u64>,
    /// The process's position in the resolver.
    #[serde(skip)]
    pub(crate) position: u32,
}

impl Rank {
    /// Such as `rank 1`, or `rank 1 (pid 1414)` if the number is not certain to be the job's own.
    pub fn described(&self) -> String {
        let pid = self.process.as_ref().map(|it| format!("pid {}", it.pid));
        match (self.rank, pid) {
            (Some(rank), Some(pid)) if self.rank_inferred => format!("rank {rank} ({pid})"),
            (Some(rank), _) => format!("rank {rank}"),
            (None, pid) => pid.unwrap_or_else(|| "a process".into()),
        }
    }
}

/// The collectives of one operation and communicator.
#[derive(Clone, Debug, Serialize)]
pub struct Collectives {
    #[serde(serialize_with = "kind_name")]
    pub operation: CollectiveKind,
    pub communicator: Option<String>,
    pub ranks: Option<u64>,
    /// This and the later figures are sums over the ranks.
    pub launches: u64,
    pub bytes: Option<u64>,
    pub total_ns: Option<u64>,
    /// The launches that were matched with another rank's. The later figures are of those.
    pub matched: u64,
    pub wait_ns: Option<u64>,
    pub transfer_ns: Option<u64>,
    pub bus_gb_per_s: Option<f64>,
}

/// A collective that cannot end, because some of its ranks have not come to it.
#[derive(Clone, Debug, Serialize)]
pub struct StalledCollective {
    #[serde(serialize_with = "kind_name")]
    pub operation: CollectiveKind,
    pub communicator: Option<String>,
    pub sequence: u64,
    pub site: Option<Site>,
    pub waiting_ranks: Vec<Option<u64>>,
    pub missing: Vec<MissingRank>,
    /// How many more ranks the communicator has than the traces show.
    pub untraced_ranks: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct MissingRank {
    pub rank: Option<u64>,
    pub pid: Option<u32>,
    /// Where the rank is instead, as the rest of a sentence.
    pub doing: String,
    pub site: Option<Site>,
}

/// The rank that holds the others up the most. Its figures are of the steady steps, if there are any.
#[derive(Clone, Debug)]
pub struct Straggler {
    /// Positions in `ranks`: the late rank, a rank of the usual lateness, and the other ranks that are about as late.
    pub(crate) late: usize,
    pub(crate) usual: usize,
    pub(crate) others: Vec<usize>,
    /// By how much its lateness exceeds the usual, or if that is less, how long the usual rank waits.
    pub(crate) excess_ns: u64,
    /// For how many collectives it was late, and of how many.
    pub(crate) times: (u64, u64),
    pub(crate) difference: Option<Difference>,
}

/// What a late rank spends more time on than the usual rank does.
#[derive(Clone, Debug)]
pub struct Difference {
    pub(crate) cause: Delay,
    pub(crate) ns: u64,
    pub(crate) site: Option<Site>,
}

/// Communication that no computing hides, on the main loop's rank. It is of the steady steps, if there are any.
#[derive(Clone, Copy, Debug)]
pub struct Exposure {
    /// The position in `ranks`.
    pub(crate) rank: usize,
    /// Without the time that is known to be waiting for other ranks.
    pub(crate) moving_ns: u64,
    /// The computing during which nothing was communicated.
    pub(crate) spare_compute_ns: u64,
}

/// An operation's name in a sentence or a table, such as `all-reduce`.
pub fn collective_words(kind: CollectiveKind) -> String {
    if kind == CollectiveKind::Other { "collective".into() } else { kind.name().replace('_', "-") }
}

/// A communicator's id, as the JSON and the exports give it.
pub fn communicator_name(id: u64) -> String {
    format!("{id:016x}")
}

/// Such as `rank 2`, `ranks 0 and 2`, or `ranks 0 to 5, 7 and 12 more`.
pub(crate) fn listed_ranks<'a>(ranks: impl IntoIterator<Item = &'a Rank>) -> String {
    const MOST_RUNS: usize = 4;
    let ranks = Vec::from_iter(ranks);
    let mut numbers = Vec::from_iter(ranks.iter().filter_map(|it| it.rank));
    match ranks[..] {
        [only] => return only.described(),
        _ if numbers.len() != ranks.len() => {
            return crate::units::counted(ranks.len() as u64, "process");
        }
        _ => numbers.sort_unstable(),
    }
    let runs = Vec::from_iter(numbers.chunk_by(|a, b| b - a == 1).take(MOST_RUNS));
    let mut parts = Vec::from_iter(runs.iter().flat_map(|&run| match run {
        [first, _, .., last] => vec![format!("{first} to {last}")],
        few => few.iter().map(u64::to_string).collect(),
    }));
    let more = numbers.len() - runs.iter().map(|run| run.len()).sum::<usize>();
    parts.extend((more != 0).then(|| format!("{more} more")));
    match parts.split_last() {
        Some((last, others @ [_, ..])) => format!("ranks {} and {last}", others.join(", ")),
        _ => format!("ranks {}", parts.concat()),
    }
}

fn kind_name<S: Serializer>(kind: &CollectiveKind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.name())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_listed_in_runs() {
        let list = |numbers: &[u64]| {
            listed_ranks(&Vec::from_iter(
                numbers.iter().map(|&it| Rank { rank: Some(it), ..Rank::default() }),
            ))
        };
        assert_eq!(
            [list(&[2]), list(&[1, 0]), list(&[0, 1, 2])],
            ["rank 2", "ranks 0 and 1", "ranks 0 to 2"]
        );
        assert_eq!(list(&[0, 1, 2, 4, 6, 8, 10, 11]), "ranks 0 to 2, 4, 6, 8 and 2 more");
    }
}

//! What a kernel that communicates with other ranks does. A launch's attributes hold these details.

use crate::attributes::{self, Value, key, put};

/// The numbers are one list, because a reader holds those of a chunk of every rank. This marks an absent number.
const UNKNOWN: u64 = u64::MAX;

/// The kind of communication.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[allow(missing_docs, reason = "these are MPI's terms")]
pub enum CollectiveKind {
    AllReduce,
    AllGather,
    ReduceScatter,
    AllToAll,
    Broadcast,
    Reduce,
    Gather,
    Scatter,
    /// Messages between pairs of ranks, in which the other ranks take no part.
    SendReceive,
    /// Several kinds in one kernel, or a kind that is not known.
    Other,
}

use CollectiveKind::*;

/// Each kind's name in a trace and in the JSON, and the words that libraries have for it. A longer word comes before a
/// word that is part of it.
const KINDS: [(CollectiveKind, &str, &[&str]); 10] = [
    (AllReduce, "all_reduce", &["allreduce"]),
    (AllGather, "all_gather", &["allgather"]),
    (ReduceScatter, "reduce_scatter", &["reducescatter"]),
    (AllToAll, "all_to_all", &["alltoall"]),
    (Broadcast, "broadcast", &["broadcast"]),
    (Reduce, "reduce", &["reduce"]),
    (Gather, "gather", &["gather"]),
    (Scatter, "scatter", &["scatter"]),
    (SendReceive, "send_receive", &["send", "recv"]),
    (Other, "other", &[]),
];

impl CollectiveKind {
    /// The name in a trace and in the JSON.
    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// The kind that the name of a library's function or kernel mentions, in any letter case and with any underscores.
    pub fn mentioned_in(text: &str) -> Option<Self> {
        let text = text.replace('_', "").to_ascii_lowercase();
        KINDS.iter().find(|it| it.2.iter().any(|word| text.contains(word))).map(|it| it.0)
    }

    /// Whether no rank can finish before every rank has begun.
    pub fn is_barrier(self) -> bool {
        matches!(self, AllReduce | AllGather | ReduceScatter | AllToAll)
    }
}

/// One rank's part in a collective.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Collective {
    /// The operation.
    pub kind: CollectiveKind,
    /// The id of the group of ranks, which is the same in each of them.
    pub communicator: Option<u64>,
    /// The collective's number in that communicator, from 1.
    pub sequence: Option<u64>,
    /// The size of the message. Where each rank has its own piece, as in an all-gather, this is one piece.
    pub bytes: Option<u64>,
    /// How many ranks the communicator has.
    pub ranks: Option<u64>,
    /// This process's rank in the communicator.
    pub member: Option<u64>,
}

impl Collective {
    /// A collective of which only the operation is known.
    pub fn of_kind(kind: CollectiveKind) -> Self {
        Self { kind, communicator: None, sequence: None, bytes: None, ranks: None, member: None }
    }

    /// Appends the details to a launch's attributes.
    pub fn put(&self, out: &mut Vec<u8>) {
        put(out, key::COLLECTIVE, self.kind.name());
        let numbers = [self.communicator, self.sequence, self.bytes, self.ranks, self.member];
        put(out, key::COLLECTIVE_DETAILS, &numbers.map(|it| it.unwrap_or(UNKNOWN))[..]);
    }

    /// The details in a launch's attributes.
    pub fn stated_in(bytes: &[u8]) -> Option<Self> {
        let mut pairs = attributes::pairs(bytes).skip_while(|pair| pair.0 != key::COLLECTIVE);
        let ((_, Value::Text(name)), (key::COLLECTIVE_DETAILS, Value::List(numbers))) =
            (pairs.next()?, pairs.next()?)
        else {
            return None;
        };
        let [communicator, sequence, bytes, ranks, member] =
            std::array::from_fn(|at| numbers.get(at).copied().filter(|&it| it != UNKNOWN));
        let kind = KINDS.iter().find(|it| it.1 == name).map_or(Other, |it| it.0);
        Some(Self { kind, communicator, sequence, bytes, ranks, member })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_is_found_by_its_words_and_read_back() {
        for (kind, name, words) in KINDS {
            assert_eq!(kind.name(), name);
            words
                .iter()
                .for_each(|word| assert_eq!(CollectiveKind::mentioned_in(word), Some(kind)));
            let (collective, mut bytes) =
                (Collective { bytes: Some(8), ..Collective::of_kind(kind) }, Vec::new());
            collective.put(&mut bytes);
            assert_eq!(Collective::stated_in(&bytes), Some(collective));
        }
    }
}

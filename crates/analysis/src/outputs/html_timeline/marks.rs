//! What a lane shows: an event, or a block of events that are too fine to keep apart.

use crate::Outcome;
use crate::outputs::timeline::Entry;
use crate::rules::returned_ns;

/// What became of an event.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(missing_docs, reason = "these are the outcomes of docs/export.md")]
pub enum State {
    Timed,
    Untimed,
    Failed,
    Unfinished,
    Invalid,
    Refused,
    /// The call or range had not ended when the recording did.
    Open,
}

/// A stretch of a lane.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Mark {
    /// When the mark starts.
    pub start_ns: i64,
    /// When the mark ends.
    pub end_ns: i64,
    /// A position among the [subjects](super::Subjects). A block has its longest event's subject.
    pub subject: Option<u32>,
    /// What the mark stands for.
    pub body: Body,
}

/// What a mark stands for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Body {
    /// One event, as it was measured.
    Event {
        /// The event's outcome.
        state: State,
        /// The API call's position among the subjects' calls.
        call: Option<u32>,
        /// For a command, the lane and the start of its call; for that call, those of its first command.
        peer: Option<(u32, i64)>,
        /// The bytes worked on.
        bytes: Option<u64>,
    },
    /// Several, from the start of the first to the end of the last.
    Block {
        /// How many.
        count: u64,
        /// Their durations, added up. This and the next are 0 for events that were only counted.
        total_ns: u64,
        /// The longest of those.
        longest_ns: u64,
        /// Whether they are of several subjects.
        mixed: bool,
        /// How many failed, were refused, or have invalid times.
        faults: u64,
    },
}

impl Mark {
    #[inline]
    pub(super) fn of(
        entry: &Entry<'_>,
        (start_ns, end_ns): (i64, i64),
        (subject, call): (Option<u32>, Option<u32>),
        peer: Option<(u32, i64)>,
    ) -> Self {
        let state = match entry.outcome {
            Outcome::Timed(_) => State::Timed,
            _ if returned_ns(entry.event).is_none() && !super::is_count(entry) => State::Open,
            Outcome::Untimed => State::Untimed,
            Outcome::Failed => State::Failed,
            Outcome::Unfinished => State::Unfinished,
            Outcome::Invalid => State::Invalid,
            Outcome::Refused => State::Refused,
        };
        let body = if super::is_count(entry) {
            let count = entry.event.count();
            let faults = if state.is_fault() { count } else { 0 };
            Body::Block { count, total_ns: 0, longest_ns: 0, mixed: false, faults }
        } else {
            Body::Event { state, call, peer, bytes: entry.bytes() }
        };
        Self { start_ns, end_ns, subject, body }
    }

    /// The mark's count, total duration, longest duration and faults, and whether it mixes subjects.
    #[inline]
    fn sums(&self) -> ([u64; 4], bool) {
        match self.body {
            Body::Event { state, .. } => {
                let ns = self.end_ns.abs_diff(self.start_ns);
                ([1, ns, ns, state.is_fault().into()], false)
            }
            Body::Block { count, total_ns, longest_ns, mixed, faults } => {
                ([count, total_ns, longest_ns, faults], mixed)
            }
        }
    }

    /// The cell of 2^`level` nanoseconds whose block it belongs in, unless it is long enough to see.
    #[inline]
    pub(super) fn cell(&self, level: u32) -> Option<i64> {
        let ([_, _, longest_ns, _], _) = self.sums();
        let is_open = matches!(self.body, Body::Event { state: State::Open, .. });
        // At the last level everything merges, so that a lane's marks are bounded whatever they are.
        (longest_ns >> level == 0 && !is_open || level == LAST_LEVEL)
            .then(|| self.start_ns >> level)
    }

    #[inline]
    pub(super) fn absorb(&mut self, other: &Self) {
        let ((own, is_mixed), (theirs, mixes)) = (self.sums(), other.sums());
        let sum = |at: usize| own[at].saturating_add(theirs[at]);
        *self = Self {
            start_ns: self.start_ns.min(other.start_ns),
            end_ns: self.end_ns.max(other.end_ns),
            subject: if theirs[2] > own[2] { other.subject } else { self.subject },
            body: Body::Block {
                count: sum(0),
                total_ns: sum(1),
                longest_ns: own[2].max(theirs[2]),
                mixed: is_mixed || mixes || self.subject != other.subject,
                faults: sum(3),
            },
        };
    }
}

/// The level at which a lane has two cells: before the start of the run, and after it.
pub(super) const LAST_LEVEL: u32 = 63;

impl State {
    fn is_fault(self) -> bool {
        matches!(self, Self::Failed | Self::Invalid | Self::Refused)
    }
}

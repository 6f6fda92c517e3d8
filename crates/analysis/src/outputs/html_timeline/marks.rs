//! What a lane shows: an event, or a block of events that are too fine to keep apart.

use crate::Outcome;
use crate::outputs::timeline::Entry;
use crate::rules::returned_ns;
use crate::sites::StackNumber;

/// What became of an event.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[allow(missing_docs, reason = "these are the outcomes of docs/export.md")]
pub enum State {
    #[default]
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
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Mark {
    /// When the mark starts.
    pub start_ns: i64,
    /// When the mark ends.
    pub end_ns: i64,
    /// A position among the [subjects](super::Subjects), or for idle time among the [causes](super::GapCause). A block
    /// has its longest event's subject.
    pub subject: Option<u32>,
    /// What the mark stands for.
    pub body: Body,
    /// Whether the mark must not be merged.
    pub(super) is_kept: bool,
}

/// What a mark stands for.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Body {
    /// One event, as it was measured.
    Event(Event),
    /// Several, from the start of the first to the end of the last.
    Block(Box<Block>),
}

/// What is known of one event, besides its times and its subject.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Event {
    /// The event's outcome.
    pub state: State,
    /// The API call's position among the subjects' calls.
    pub call: Option<u16>,
    /// Where the call was made, or the command's work was asked for.
    pub stack: Option<StackNumber>,
    /// For a command, the lane of its call, and how long before the command that call began.
    pub caller: Option<(u16, Lead)>,
    /// The bytes worked on.
    pub bytes: Option<u64>,
}

/// Nanoseconds, stored without alignment because a page can have millions of marks.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Lead([u8; 8]);

impl Lead {
    pub(super) fn new(ns: i64) -> Self {
        Self(ns.to_ne_bytes())
    }

    /// The time.
    pub fn ns(self) -> i64 {
        i64::from_ne_bytes(self.0)
    }
}

/// Events that were merged, or only counted.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Block {
    /// How many.
    pub count: u64,
    /// Their durations, added up. This and the next are 0 for events that were only counted.
    pub total_ns: u64,
    /// The longest of those.
    pub longest_ns: u64,
    /// Whether they are of several subjects.
    pub is_mixed: bool,
    /// How many failed, were refused, or have invalid times.
    pub faults: u64,
    /// In a mixed block, the time of each subject that is among the largest of the run.
    pub parts: Vec<(u32, u64)>,
}

impl Block {
    #[inline]
    fn add_part(&mut self, subject: u32, ns: u64) {
        match self.parts.iter_mut().find(|it| it.0 == subject) {
            Some(part) => part.1 = part.1.saturating_add(ns),
            None => self.parts.push((subject, ns)),
        }
    }
}

impl Mark {
    /// The mark of a step, or of some idle time.
    pub(super) fn plain(
        (start_ns, end_ns): (i64, i64),
        subject: Option<u32>,
        stack: Option<StackNumber>,
    ) -> Self {
        let body = Body::Event(Event { stack, ..Event::default() });
        Self { start_ns, end_ns, subject, body, is_kept: false }
    }

    /// The mark of an entry's call or command. `event` lacks its state and its bytes.
    #[inline]
    pub(super) fn of(
        entry: &Entry<'_>,
        span_ns: (i64, i64),
        subject: Option<u32>,
        event: Event,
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
            Body::Block(Block { count, faults, ..Block::default() }.into())
        } else {
            Body::Event(Event { state, bytes: entry.bytes(), ..event })
        };
        Self { body, ..Self::plain(span_ns, subject, None) }
    }

    /// The mark's event, unless the mark is a block.
    #[inline]
    pub fn event(&self) -> Option<&Event> {
        if let Body::Event(event) = &self.body { Some(event) } else { None }
    }

    /// How much of the lanes' room the mark takes. Marks that are kept have a limit of their own.
    #[inline]
    pub(super) fn weight(&self) -> usize {
        match &self.body {
            Body::Event(_) => usize::from(!self.is_kept),
            Body::Block(block) => 1 + block.parts.len(),
        }
    }

    /// The cell of 2^`level` nanoseconds whose block it belongs in, unless it is kept or long enough to see.
    #[inline]
    pub(super) fn cell(&self, level: u32) -> Option<i64> {
        let is_short = match &self.body {
            Body::Event(event) => {
                event.state != State::Open && self.end_ns.abs_diff(self.start_ns) >> level == 0
            }
            Body::Block(block) => block.longest_ns >> level == 0,
        };
        // At the last level everything else merges, so that a lane's marks are bounded whatever they are.
        (!self.is_kept && (is_short || level == LAST_LEVEL)).then(|| self.start_ns >> level)
    }

    /// The block of this mark's one event.
    #[inline]
    fn alone(&self, event: &Event) -> Block {
        let (ns, faults) = (self.end_ns.abs_diff(self.start_ns), event.state.is_fault().into());
        Block { count: 1, total_ns: ns, longest_ns: ns, faults, ..Block::default() }
    }

    /// `is_large` says whether a subject gets a part in a mixed block.
    #[inline]
    pub(super) fn absorb(&mut self, other: &Self, is_large: impl Fn(u32) -> bool) {
        if let Body::Event(event) = &self.body {
            self.body = Body::Block(self.alone(event).into());
        }
        let Body::Block(own) = &mut self.body else { return };
        let theirs = match &other.body {
            Body::Event(event) => &other.alone(event),
            Body::Block(block) => &**block,
        };
        let large = |subject: Option<u32>| subject.filter(|&it| is_large(it));
        if !own.is_mixed && (theirs.is_mixed || self.subject != other.subject) {
            own.is_mixed = true;
            own.parts.extend(large(self.subject).map(|subject| (subject, own.total_ns)));
        }
        if own.is_mixed {
            let whole =
                large(other.subject).filter(|_| !theirs.is_mixed).map(|it| (it, theirs.total_ns));
            theirs
                .parts
                .iter()
                .copied()
                .chain(whole)
                .for_each(|(subject, ns)| own.add_part(subject, ns));
        }
        if theirs.longest_ns > own.longest_ns {
            (self.subject, own.longest_ns) = (other.subject, theirs.longest_ns);
        }
        own.count = own.count.saturating_add(theirs.count);
        own.total_ns = own.total_ns.saturating_add(theirs.total_ns);
        own.faults = own.faults.saturating_add(theirs.faults);
        (self.start_ns, self.end_ns) =
            (self.start_ns.min(other.start_ns), self.end_ns.max(other.end_ns));
    }
}

/// The level at which a lane has two cells: before the start of the run, and after it.
pub(super) const LAST_LEVEL: u32 = 63;

impl State {
    fn is_fault(self) -> bool {
        matches!(self, Self::Failed | Self::Invalid | Self::Refused)
    }
}

//! Gives a call one mark, however many commands it made. A graph's launch makes one for each node.

use super::lanes::Lanes;
use super::marks::{Body, Mark, State};
use super::subjects::Subjects;
use crate::outputs::timeline::{CallKey, Entry};

/// A lane, and a call in that lane.
type Key = (u32, Option<CallKey>);

/// The latest call that made commands, held back until its last one is known.
#[derive(Debug, Default)]
pub(super) struct Launch(Option<(Key, Mark)>);

impl Launch {
    /// Takes the mark of the call that made the command `entry`.
    #[inline]
    pub(super) fn add(
        &mut self,
        (lanes, subjects): (&mut Lanes, &mut Subjects),
        entry: &Entry<'_>,
        lane: u32,
        mark: Mark,
    ) {
        let key = (lane, entry.call_key());
        match (&mut self.0, entry.call) {
            (Some((held, first)), Some(call)) if *held == key => {
                first.subject = subjects.of_call(call.name);
                join(first, &mark);
            }
            _ => {
                self.settle(lanes);
                self.0 = Some((key, mark));
            }
        }
    }

    /// Adds what is held back.
    #[inline]
    pub(super) fn settle(&mut self, lanes: &mut Lanes) {
        if let Some(((lane, ..), mark)) = self.0.take() {
            lanes.add(lane, mark);
        }
    }
}

/// A command that has no times shows only in its call, so its state prevails.
fn join(first: &mut Mark, next: &Mark) {
    first.is_kept |= next.is_kept;
    if let (Body::Event(event), Some(later)) = (&mut first.body, next.event()) {
        event.state = if event.state == State::Timed { later.state } else { event.state };
        event.bytes = None;
    }
}

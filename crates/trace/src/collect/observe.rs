//! Shows each record once to an observer, without waiting for earlier records that are still open.
//!
//! The trace takes a region's records in order, so one long range or one pending command holds back
//! all later records. An observer gets those later records early, and does not get them again when they are stored.

use crate::{Dictionary, Event, Flags, Kind, ProcessId, State, word};

/// Receives a recording's events as they are collected.
pub trait Observer: std::fmt::Debug {
    /// Receives events that have ended or never will. A count that is still growing arrives in
    /// increments.
    fn observe(&mut self, process: ProcessId, events: &[Event], dictionary: &Dictionary);

    /// Receives the records that are not stored yet, open records included, each time that the collector peeks ahead.
    fn peek_open(&mut self, process: ProcessId, events: &[Event], dictionary: &Dictionary);

    /// Called once all of a process's events have been observed.
    fn retire(&mut self, process: ProcessId);
}

/// A record that was still open when it was read, with how much of its count and bytes has been
/// shown.
#[derive(Clone, Copy, Debug, Default)]
struct Open {
    index: u64,
    count: u64,
    bytes: u64,
}

/// What has been shown of one region's records.
#[derive(Debug, Default)]
pub(super) struct Shown {
    lease: u64,
    /// Every record before this index has been shown, except the open records.
    upto: u64,
    open: Vec<Open>,
}

impl Shown {
    /// The events that the observer has not seen. `events` are the records of `lease` from index `first` on. With
    /// `is_last`, these records will not be read again.
    pub(super) fn filter_unseen<'a>(
        &mut self,
        (lease, first): (u64, u64),
        events: &'a [Event],
        is_last: bool,
        unseen: &'a mut Vec<Event>,
    ) -> &'a [Event] {
        if self.lease != lease {
            *self = Self { lease, ..Self::default() };
        }
        if is_last && first >= self.upto {
            return events;
        }
        unseen.clear();
        let mut earlier = std::mem::take(&mut self.open).into_iter().peekable();
        for (index, event) in (first..).zip(events) {
            let mut shown = match earlier.next_if(|it| it.index == index) {
                Some(shown) => shown,
                None if index < self.upto => continue,
                None => Open { index, ..Open::default() },
            };
            let has_ended = is_last || !event.status().state().is_some_and(State::is_open);
            if event.flags().has(Flags::COUNT_ONLY) {
                unseen.push(shown.rest_of(event));
            } else if has_ended {
                unseen.push(*event);
            }
            self.open.extend((!has_ended).then_some(shown));
        }
        self.open.extend(earlier);
        self.upto = self.upto.max(first + events.len() as u64);
        unseen
    }
}

impl Open {
    /// Returns the part of a count that has not been shown, and marks that part as shown.
    fn rest_of(&mut self, event: &Event) -> Event {
        let since = |shown: &mut u64, now: u64| now.saturating_sub(std::mem::replace(shown, now));
        let mut rest = event.with_count(since(&mut self.count, event.count()));
        // Every detail that has bytes has them in its first word.
        if event.kind() != Some(Kind::Kernel) {
            rest.0[word::DETAIL] = since(&mut self.bytes, event.0[word::DETAIL]);
        }
        rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn each_record_is_shown_once_and_as_soon_as_it_can_be(
            steps in prop::collection::vec((0..6, any::<prop::sample::Index>()), 1..80),
        ) {
            let is_open = |event: &Event| event.status().state().unwrap().is_open();
            let (mut region, mut stored, mut shown) = (Vec::new(), 0, Shown::default());
            let (mut seen, mut unseen) = (vec![0; steps.len()], Vec::new());
            for (step, pick) in steps {
                let fresh = Event::new(Kind::Kernel, Flags::COMMAND, None, region.len() as u64);
                let at = pick.index(region.len().max(1));
                let open = region.get_mut(at).filter(|event| is_open(event));
                match (step, open) {
                    (0, _) => region.push(fresh),
                    (1, _) => region.push(fresh.with_count(1)),
                    (2, Some(event)) => *event = event.with_status(Status::new(State::Done)),
                    (3, Some(event)) if event.flags().has(Flags::COUNT_ONLY) => {
                        *event = event.with_count(event.count() + 7);
                    }
                    _ => {
                        let (unread, is_stored) = (&region[stored..], step == 4);
                        let length = unread.iter().take_while(|it| !(is_stored && is_open(it))).count();
                        for event in shown.filter_unseen((1, stored as u64), &unread[..length], is_stored, &mut unseen) {
                            seen[event.host_begin_ns() as usize] += event.count();
                        }
                        stored += if is_stored { length } else { 0 };
                        for (event, &seen) in region.iter().zip(&seen).filter(|_| !is_stored) {
                            let is_due = event.flags().has(Flags::COUNT_ONLY) || !is_open(event);
                            prop_assert_eq!(seen, if is_due { event.count() } else { 0 });
                        }
                    }
                }
            }
            for event in shown.filter_unseen((1, stored as u64), &region[stored..], true, &mut unseen) {
                seen[event.host_begin_ns() as usize] += event.count();
            }
            prop_assert_eq!(&seen[..region.len()], region.iter().map(Event::count).collect::<Vec<_>>());
        }
    }
}

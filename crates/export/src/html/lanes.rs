//! The timeline's marks as JSON: for each lane, a list of lists of numbers.
//!
//! ```text
//! any mark   [start after the previous mark's start, length, subject, ...
//! an event   ... state, call, peer's lane, peer's start after the event's start, bytes]
//! a block    ... -count, total, longest, mixed, faults]
//! ```
//!
//! An absent index is -1. An event's list ends early if the event has no peer or no bytes.

use super::html_timeline::{Body, Lanes, Mark, State};
use std::fmt::{Result, Write};

/// The page identifies a state by its index in this list.
pub(super) const STATES: [(State, &str); 7] = [
    (State::Timed, "timed"),
    (State::Untimed, "untimed"),
    (State::Failed, "failed"),
    (State::Unfinished, "unfinished"),
    (State::Invalid, "invalid"),
    (State::Refused, "refused"),
    (State::Open, "open"),
];

/// The marks, merged until they fit in `max_bytes` bytes. `subject` gives a subject's index on the page.
pub(super) fn pack(
    lanes: &mut Lanes,
    subject: impl Fn(u32) -> Option<u32>,
    max_bytes: usize,
) -> String {
    loop {
        let mut json = String::new();
        // Writing to a string cannot fail.
        let _ = write_list(&mut json, lanes.list(), |json, lane| {
            let mut last_ns = 0;
            write_list(json, &lane.marks, |json, mark| {
                let since_ns = std::mem::replace(&mut last_ns, mark.start_ns);
                write_mark(json, mark, since_ns, mark.subject.and_then(&subject))
            })
        });
        if json.len() <= max_bytes || !lanes.coarsen() {
            return json;
        }
    }
}

fn write_list<T>(
    json: &mut String,
    items: &[T],
    mut write: impl FnMut(&mut String, &T) -> Result,
) -> Result {
    json.push('[');
    for (index, item) in items.iter().enumerate() {
        json.extend((index != 0).then_some(','));
        write(json, item)?;
    }
    json.write_char(']')
}

fn write_mark(json: &mut String, mark: &Mark, since_ns: i64, subject: Option<u32>) -> Result {
    let position = |it: Option<u32>| it.map_or(-1, i64::from);
    let (after_ns, ns) =
        (mark.start_ns.wrapping_sub(since_ns), mark.end_ns.abs_diff(mark.start_ns));
    write!(json, "[{after_ns},{ns},{}", position(subject))?;
    match mark.body {
        Body::Event { state, call, peer, bytes } => {
            let state = STATES.iter().take_while(|it| it.0 != state).count();
            write!(json, ",{state},{}", position(call))?;
            if peer.is_some() || bytes.is_some() {
                let apart_ns = peer.map_or(0, |it| it.1.wrapping_sub(mark.start_ns));
                write!(json, ",{},{apart_ns}", position(peer.map(|it| it.0)))?;
            }
            bytes.iter().try_for_each(|bytes| write!(json, ",{bytes}"))?;
        }
        Body::Block { count, total_ns, longest_ns, mixed, faults } => {
            write!(json, ",-{count},{total_ns},{longest_ns},{},{faults}", u8::from(mixed))?;
        }
    }
    json.write_char(']')
}

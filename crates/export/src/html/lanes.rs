//! The timeline's marks as JSON: for each lane, a list of lists of numbers.
//!
//! ```text
//! any mark   [start after the last mark's, length, subject, ...
//! an event   ... state, call, peer's lane, peer's start after its own, bytes]
//! a block    ... -count, total, longest, mixed, faults]
//! ```
//!
//! A position that is absent is -1. An event stops short of a peer and bytes that it does not have.

use kernelscope_analysis::picture::{Body, Lanes, Mark, State};
use std::fmt::{Result, Write};

/// The page knows a state by its position here.
pub(super) const STATES: [(State, &str); 7] = [
    (State::Timed, "timed"),
    (State::Untimed, "untimed"),
    (State::Failed, "failed"),
    (State::Unfinished, "unfinished"),
    (State::Invalid, "invalid"),
    (State::Refused, "refused"),
    (State::Open, "open"),
];

/// The marks, merged until they fit in `room` bytes. `subject` gives a subject's position on the page.
pub(super) fn pack(lanes: &mut Lanes, subject: impl Fn(u32) -> Option<u32>, room: usize) -> String {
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
        if json.len() <= room || !lanes.coarsen() {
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

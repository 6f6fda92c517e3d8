//! Packs the timeline's marks into a few bytes each, with exact times. `page/timeline/unpack.js` unpacks them.
//!
//! Marks that differ only in their times share a *shape*. A mark's times are stored as differences from a prediction,
//! which comes from the mark before, from the mark's peer, and from what is usual for the shape.
//!
//! ```text
//! column  for each
//! shapes  shape: subject, state (-1 for a block), call, stack, bytes, has a peer, 2 usual leads, usual length
//! shape   mark: its shape
//! peer    mark with a peer: the peer's number, after the last peer's
//! lead    mark: its start
//! length  mark: its end
//! blocks  block: count, total, longest, is mixed, faults, number of parts, and each part's subject and time
//! ```

mod columns;
mod strips;

use super::values::deflated;
use columns::Column;
use kernelscope_analysis::html_timeline::{Block, Body, Event, Lanes, Mark, Sort, State};
use kernelscope_analysis::report::Report;
use kernelscope_analysis::sites::StackNumber;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::io;
use strips::Layout;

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
/// The stack of idle time that has the stack of the next command.
const STACK_OF_PEER: i64 = -2;
/// What is usual for a shape is the median of this many of its marks.
const USUAL_MARKS: usize = 255;

/// The indexes that subjects and stacks have on the page.
pub(super) struct Indexes<'a> {
    pub(super) subject: &'a dyn Fn(Sort, u32) -> Option<u32>,
    pub(super) stack: &'a dyn Fn(StackNumber) -> u32,
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
struct Shape {
    subject: Option<u32>,
    /// Without its caller. A block has none.
    event: Option<Event>,
    has_peer: bool,
    has_stack_of_peer: bool,
}

/// A mark's times, less what the marks before it predict.
#[derive(Clone, Copy)]
struct Timing {
    /// Whether the start counts from the peer, and not from the mark before.
    follows_peer: bool,
    lead_ns: i64,
    length_ns: i64,
}

/// The marks, merged until they fit in `max_bytes` bytes.
pub(super) fn pack(
    lanes: &mut Lanes,
    report: &Report,
    indexes: &Indexes<'_>,
    max_bytes: usize,
) -> io::Result<String> {
    loop {
        let json = encode(lanes, report, indexes)?.to_string();
        // A block takes more bytes than an event.
        if json.len() <= max_bytes || !lanes.shrink(0.5 * max_bytes as f64 / json.len() as f64) {
            return Ok(json);
        }
    }
}

fn timing(layout: &Layout<'_>, sort: Sort, number: usize, is_first: bool) -> Timing {
    let (mark, peer) = (layout.marks[number], layout.peers[number].map(|it| it as usize));
    let free_ns = if is_first { 0 } else { layout.marks[number - 1].end_ns };
    let (after_ns, until_ns) = match (sort, peer) {
        (Sort::Queue, Some(call)) => (Some(layout.marks[call].end_ns), mark.start_ns),
        (Sort::Idle, Some(next)) => {
            let next_ns = layout.marks[next].start_ns;
            (
                next.checked_sub(1)
                    .map(|last| layout.marks[last].end_ns)
                    .filter(|&ns| ns <= next_ns),
                next_ns,
            )
        }
        (_, Some(next)) => (None, layout.marks[next].start_ns),
        (_, None) => (None, mark.start_ns),
    };
    let after_ns = after_ns.filter(|&ns| ns > free_ns);
    Timing {
        follows_peer: after_ns.is_some(),
        lead_ns: mark.start_ns.wrapping_sub(after_ns.unwrap_or(free_ns)),
        length_ns: mark.end_ns.wrapping_sub(until_ns),
    }
}

fn shape(mark: &Mark, peer: Option<&Mark>, sort: Sort, indexes: &Indexes<'_>) -> Shape {
    let stack_of = |mark: &Mark| mark.event()?.stack;
    let has_stack_of_peer =
        sort == Sort::Idle && stack_of(mark).is_some() && stack_of(mark) == peer.and_then(stack_of);
    Shape {
        subject: mark.subject.and_then(|it| (indexes.subject)(sort, it)),
        event: mark.event().map(|it| Event {
            caller: None,
            stack: it.stack.filter(|_| !has_stack_of_peer),
            ..*it
        }),
        has_peer: peer.is_some(),
        has_stack_of_peer,
    }
}

fn median(mut values: Vec<i64>) -> i64 {
    values.sort_unstable();
    values.get(values.len() / 2).copied().unwrap_or(0)
}

fn write_shape(column: &mut Column, shape: &Shape, usual_ns: [i64; 3], indexes: &Indexes<'_>) {
    let Event { call, stack, bytes, .. } = shape.event.unwrap_or_default();
    let state = shape.event.and_then(|event| STATES.iter().position(|it| it.0 == event.state));
    let first = [shape.subject.map(u64::from), state.map(|it| it as u64), call.map(u64::from)];
    first.into_iter().for_each(|it| column.push_unsigned(it));
    match shape.has_stack_of_peer {
        true => column.push(STACK_OF_PEER),
        false => column.push_unsigned(stack.map(|it| (indexes.stack)(it).into())),
    }
    column.push_unsigned(bytes);
    column.push(shape.has_peer.into());
    usual_ns.into_iter().for_each(|ns| column.push(ns));
}

fn write_block(column: &mut Column, block: &Block, subject: impl Fn(u32) -> Option<u32>) {
    let Block { count, total_ns, longest_ns, is_mixed, faults, ref parts } = *block;
    for number in [count, total_ns, longest_ns, is_mixed.into(), faults, parts.len() as u64] {
        column.push_unsigned(Some(number));
    }
    for &(own, ns) in parts {
        column.push_unsigned(subject(own).map(u64::from));
        column.push_unsigned(Some(ns));
    }
}

fn encode(lanes: &Lanes, report: &Report, indexes: &Indexes<'_>) -> io::Result<Value> {
    let layout = Layout::of(lanes.list(), report);
    let each_mark = || {
        layout.strips.iter().flat_map(|strip| {
            let (sort, layout) = (lanes.list()[strip.lane].sort, &layout);
            strip.marks.clone().map(move |number| {
                (number, sort, timing(layout, sort, number, number == strip.marks.start))
            })
        })
    };
    let (mut positions, mut shapes) = (FxHashMap::default(), Vec::<(Shape, [Vec<i64>; 3])>::new());
    let shape_of = Vec::from_iter(each_mark().map(
        |(number, sort, Timing { follows_peer, lead_ns, length_ns })| {
            let peer = layout.peers[number].map(|it| layout.marks[it as usize]);
            let position = *positions
                .entry(shape(layout.marks[number], peer, sort, indexes))
                .or_insert_with_key(|&it| {
                    shapes.push((it, Default::default()));
                    shapes.len() as u32 - 1
                });
            for (at, ns) in [(usize::from(follows_peer), lead_ns), (2, length_ns)] {
                let seen = &mut shapes[position as usize].1[at];
                seen.extend((seen.len() < USUAL_MARKS).then_some(ns));
            }
            position
        },
    ));

    let mut columns: [Column; 6] = Default::default();
    let [shape_table, shape_column, peers, leads, lengths, blocks] = &mut columns;
    let usual_ns = Vec::from_iter(shapes.into_iter().map(|(shape, seen)| {
        let usual_ns = seen.map(median);
        write_shape(shape_table, &shape, usual_ns, indexes);
        usual_ns
    }));
    let mut last_peer = 0;
    for (number, sort, Timing { follows_peer, lead_ns, length_ns }) in each_mark() {
        let usual_ns = usual_ns[shape_of[number] as usize];
        shape_column.push(shape_of[number].into());
        if let Some(peer) = layout.peers[number].map(i64::from) {
            peers.push(peer - std::mem::replace(&mut last_peer, peer));
        }
        leads.push(lead_ns.wrapping_sub(usual_ns[usize::from(follows_peer)]));
        lengths.push(length_ns.wrapping_sub(usual_ns[2]));
        if let Body::Block(block) = &layout.marks[number].body {
            write_block(blocks, block, |it| (indexes.subject)(sort, it));
        }
    }
    let planes = Vec::from_iter(columns.iter().flat_map(|it| &it.planes).map(Vec::as_slice));
    Ok(json!({
        "strips": Vec::from_iter(layout.strips.iter().map(|it| [it.lane, it.marks.len()])),
        "shapes": usual_ns.len(),
        "planes": Vec::from_iter(planes.iter().map(|it| it.len())),
        "packed": deflated(&planes)?,
    }))
}

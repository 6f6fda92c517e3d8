//! What a memory operation's neighbours tell about it: its segment, queue depth and pattern.

use super::{Entry, keys};
use crate::Outcome;
use kernelscope_trace::attributes::{self, Value, put, put_some};
use kernelscope_trace::{BufferId, Detail, Flags, Kind, ProcessId, QueueId, Segment};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The order in which memory was reached.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Pattern {
    /// One piece after another.
    Sequential,
    /// Pieces a fixed distance apart.
    Strided,
    /// Pieces at changing distances.
    Random,
    /// Strided or random, which counters cannot tell apart.
    Scattered,
}

impl Pattern {
    /// Its name in exports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sequential => "sequential",
            Self::Strided => "strided",
            Self::Random => "random",
            Self::Scattered => "scattered",
        }
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        let all = [Self::Sequential, Self::Strided, Self::Random, Self::Scattered];
        all.into_iter().find(|it| it.name() == name)
    }
}

/// How an operation reached memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "docs/export.md is the reference")]
pub struct Access {
    pub segment: Option<Segment>,
    pub queue_depth: Option<u64>,
    pub pattern: Option<Pattern>,
    pub coalescing_efficiency: Option<f64>,
    pub cache_hit_rate: Option<f64>,
}

impl Access {
    /// Appends these figures as an event's attributes. If `whole`, readers derive no others.
    pub fn put(&self, out: &mut Vec<u8>, whole: bool) {
        if whole {
            put(out, keys::STATED, Value::Bool(true));
        }
        put_some(out, keys::SEGMENT, self.segment.map(|it| it as u64));
        put_some(out, keys::QUEUE_DEPTH, self.queue_depth);
        put_some(out, keys::PATTERN, self.pattern.map(Pattern::name));
        put_some(out, keys::COALESCING_EFFICIENCY, self.coalescing_efficiency.map(Value::Float));
        put_some(out, keys::CACHE_HIT_RATE, self.cache_hit_rate.map(Value::Float));
    }

    fn stored(bytes: &[u8]) -> Self {
        let ratio = |key| match attributes::get(bytes, key)? {
            Value::Float(ratio) => Some(ratio),
            _ => None,
        };
        Self {
            segment: attributes::unsigned(bytes, keys::SEGMENT).and_then(Segment::from_number),
            queue_depth: attributes::unsigned(bytes, keys::QUEUE_DEPTH),
            pattern: attributes::text(bytes, keys::PATTERN).and_then(|it| Pattern::named(&it)),
            coalescing_efficiency: ratio(keys::COALESCING_EFFICIENCY),
            cache_hit_rate: ratio(keys::CACHE_HIT_RATE),
        }
    }
}

/// The successive reads, or the successive writes, of one buffer.
#[derive(Clone, Copy, Debug, Default)]
struct Walk {
    last: Option<(u64, u64)>,
    stride: Option<u64>,
}

impl Walk {
    fn step(&mut self, offset: u64, bytes: u64) -> Option<Pattern> {
        let Some((start, length)) = self.last.replace((offset, bytes)) else {
            return Some(Pattern::Sequential);
        };
        let distance = offset.wrapping_sub(start);
        match self.stride {
            // Going on, doing the same again and starting over are none of them jumps.
            _ if distance == length || distance == 0 => Some(Pattern::Sequential),
            Some(stride) if stride == distance => Some(Pattern::Strided),
            _ if offset == 0 => Some(Pattern::Sequential),
            // One jump alone may begin a stride or be the first of many at random.
            _ => self.stride.replace(distance).map(|_| Pattern::Random),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Buffer {
    segment: Option<Segment>,
    /// As a source, and as a destination.
    walks: [Walk; 2],
}

/// The memory commands of one queue that may still be outstanding.
#[derive(Clone, Debug, Default)]
struct Backlog {
    /// On the device's own clock, so that the alignment's error plays no part.
    ends: BinaryHeap<Reverse<u64>>,
    never_ended: u64,
    /// The host time until which a command whose end is unknown may have been outstanding.
    uncertain_until: Option<u64>,
}

impl Backlog {
    fn enter(&mut self, entry: &Entry<'_>) -> Option<u64> {
        let (event, raw) = (entry.event, entry.event.times());
        let queued = entry.times.and_then(|it| it.queued_ns).and(raw.queued);
        let is_certain = self.uncertain_until.is_none_or(|until| until <= event.host_begin_ns());
        // Without a queued time, what had ended by this command's start is as good as gone.
        let horizon = queued.or(entry.times.and(raw.start));
        while self.ends.peek().is_some_and(|end| Some(end.0) <= horizon) {
            self.ends.pop();
        }
        let depth = self.ends.len() as u64 + self.never_ended;
        let mut doubt_until = |ns| self.uncertain_until = self.uncertain_until.max(Some(ns));
        match entry.outcome {
            Outcome::Timed(_) => self.ends.extend(raw.end.map(Reverse)),
            Outcome::Unfinished => self.never_ended += 1,
            Outcome::Untimed
                if !event.flags().has(Flags::BLOCKING) && event.seen_ns().is_none() =>
            {
                doubt_until(u64::MAX)
            }
            _ => doubt_until(event.host_last_ns()),
        }
        (queued.is_some() && is_certain).then_some(depth)
    }
}

/// A trace, and a process in it.
type Owner = (usize, Option<ProcessId>);

#[derive(Clone, Debug, Default)]
pub(super) struct History {
    buffers: FxHashMap<(Owner, BufferId), Buffer>,
    queues: FxHashMap<(Owner, QueueId), Backlog>,
}

impl History {
    /// Takes in the next event, and gives its figures if it is a memory operation.
    #[inline]
    pub(super) fn observe(&mut self, owner: Owner, entry: &Entry<'_>) -> Option<Access> {
        let is_stated = attributes::get(entry.attributes, keys::STATED).is_some();
        let derived = self.derive(owner, entry);
        if !is_stated && derived.is_none() {
            return None;
        }
        let stored = Access::stored(entry.attributes);
        Some(match derived {
            Some(derived) if !is_stated => {
                Access { segment: stored.segment.or(derived.segment), ..derived }
            }
            _ => stored,
        })
    }

    #[inline]
    fn derive(&mut self, owner: Owner, entry: &Entry<'_>) -> Option<Access> {
        let is_command = entry.kind.is_transfer()
            || matches!(entry.kind, Kind::Fill | Kind::Map | Kind::Unmap | Kind::Migrate);
        let is_memory = is_command || matches!(entry.kind, Kind::Allocate | Kind::Free);
        if !is_memory || entry.outcome == Outcome::Refused {
            return None;
        }
        let mut access = Access::default();
        if let Some(queue) = entry.event.queue().filter(|_| is_command && entry.on_device()) {
            access.queue_depth = self.queues.entry((owner, queue)).or_default().enter(entry);
        }
        let sides = match entry.event.detail() {
            Detail::Memory { buffer, segment, .. } => {
                match buffer.map(|id| (owner, id)) {
                    Some(key) if entry.kind == Kind::Free => _ = self.buffers.remove(&key),
                    Some(key) => {
                        _ = self.buffers.insert(key, Buffer { segment, ..Buffer::default() })
                    }
                    None => {}
                }
                return Some(Access { segment, ..access });
            }
            Detail::Move { from, to, .. } => [from, to],
            Detail::Map { place, .. } => [place, None],
            Detail::Unmap { place, .. } => {
                let buffer = place.and_then(|it| self.buffers.get(&(owner, it.buffer)));
                return Some(Access { segment: buffer.and_then(|it| it.segment), ..access });
            }
            _ => [None; 2],
        };
        let mut patterns = Vec::new();
        for (side, place) in sides.into_iter().enumerate() {
            let Some(place) = place else { continue };
            let buffer = self.buffers.entry((owner, place.buffer)).or_default();
            access.segment = buffer.segment.or(access.segment);
            patterns.push(buffer.walks[side].step(place.offset, entry.bytes().unwrap_or(0)));
        }
        // A copy is as irregular as the worse of its two sides.
        let severity = |it: &Option<Pattern>| it.map_or(1, |it| 2 * it as u8);
        access.pattern = match geometry(entry.attributes) {
            Geometry::Contiguous => patterns.into_iter().max_by_key(severity).flatten(),
            Geometry::Gapped => Some(Pattern::Strided),
            Geometry::Opaque => None,
        };
        Some(access)
    }
}

enum Geometry {
    Contiguous,
    Gapped,
    /// Several rows of an image, whose layout is the driver's secret.
    Opaque,
}

fn geometry(bytes: &[u8]) -> Geometry {
    let list = |key| match attributes::get(bytes, key)? {
        Value::List(list) => Some(list),
        _ => None,
    };
    let region = list(keys::REGION);
    let Some(&[width, rows, slices]) = region.as_deref() else { return Geometry::Contiguous };
    let has_gaps = keys::PITCHES.into_iter().filter_map(list).map(|pitches| match *pitches {
        [row, slice] => rows > 1 && row != width || slices > 1 && slice != width.wrapping_mul(rows),
        _ => false,
    });
    match has_gaps.max() {
        Some(true) => Geometry::Gapped,
        None if rows > 1 || slices > 1 => Geometry::Opaque,
        _ => Geometry::Contiguous,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(offsets: &[u64]) -> Vec<&'static str> {
        let mut walk = Walk::default();
        offsets.iter().map(|&at| walk.step(at, 10).map_or("?", Pattern::name)).collect()
    }

    #[test]
    fn successive_offsets_give_the_pattern() {
        assert_eq!(walk(&[50, 60, 70, 70, 0, 10]), ["sequential"; 6]);
        assert_eq!(
            walk(&[0, 40, 80, 120, 0, 40])[1..],
            ["?", "strided", "strided", "sequential", "strided"]
        );
        assert_eq!(walk(&[80, 40, 0])[1..], ["?", "strided"]);
        assert_eq!(walk(&[0, 400, 70, 900])[1..], ["?", "random", "random"]);
    }
}

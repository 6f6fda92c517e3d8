//! What a memory operation's neighbours tell about it: its segment, queue depth and pattern.

mod buffers;
pub mod keys;

use super::ResolvedEvent;
use super::latency::wait_ns;
use crate::base::DeviceNs;
use crate::clock::TOLERANCE_NS;
use crate::outcome::Outcome;
use buffers::Buffers;
use kernelscope_trace::attributes::{self, Value, put, put_some};
use kernelscope_trace::{Detail, Event, Flags, Kind, QueueId, Segment};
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
    /// The pattern's name in exports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sequential => "sequential",
            Self::Strided => "strided",
            Self::Random => "random",
            Self::Scattered => "scattered",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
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

/// Whether operations of this kind count towards a queue's depth.
#[inline]
pub(crate) fn is_memory_command(kind: Kind) -> bool {
    kind.is_transfer() || matches!(kind, Kind::Fill | Kind::Map | Kind::Unmap | Kind::Migrate)
}

#[inline]
pub(crate) fn is_memory(kind: Kind) -> bool {
    is_memory_command(kind) || matches!(kind, Kind::Allocate | Kind::Free)
}

/// As much of an event as its [`Access`] is derived from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observed<'a> {
    pub(crate) resolved: &'a ResolvedEvent,
    pub(crate) event: &'a Event,
    pub(crate) attributes: &'a [u8],
}

/// The memory commands of one queue that may still be outstanding.
#[derive(Clone, Debug, Default)]
struct Backlog {
    /// On the device's own clock, so that the alignment's error plays no part.
    ends: BinaryHeap<Reverse<DeviceNs>>,
    never_ended: u64,
    /// The host time until which a command whose end is unknown may have been outstanding.
    uncertain_until: Option<u64>,
    /// The host time by which the timed commands had ended.
    ended_by: u64,
}

/// The queues that are kept before idle ones are forgotten. A trace does not record a queue's release.
const QUEUES_KEPT: usize = 4096;

/// Forgets the queues on which nothing is outstanding at this host time, if the table would otherwise grow.
#[inline]
fn forget_idle(queues: &mut FxHashMap<QueueId, Backlog>, now_ns: u64) {
    if queues.len() >= QUEUES_KEPT && queues.len() == queues.capacity() {
        let settled_ns = now_ns.saturating_sub(TOLERANCE_NS as u64);
        queues.retain(|_, it| {
            it.never_ended != 0 || it.uncertain_until.unwrap_or(0).max(it.ended_by) >= settled_ns
        });
        // The next pass comes only after as many new queues as this one kept.
        queues.reserve(queues.len());
    }
}

impl Backlog {
    fn forget_until(&mut self, time: Option<DeviceNs>) {
        while self.ends.peek().is_some_and(|end| Some(end.0) <= time) {
            self.ends.pop();
        }
    }

    /// How many were outstanding when a command was enqueued.
    fn depth(&mut self, entry: &Observed<'_>) -> Option<u64> {
        let (event, queued) = (entry.event, entry.event.times().queued);
        let Outcome::Timed(timing) = entry.resolved.outcome else { return None };
        wait_ns(event, timing, queued)?;
        self.forget_until(queued.map(DeviceNs));
        let is_certain = self.uncertain_until.is_none_or(|until| until <= event.host_begin_ns());
        is_certain.then_some(self.ends.len() as u64 + self.never_ended)
    }

    fn enter(&mut self, entry: &Observed<'_>) -> Option<u64> {
        let (event, raw, depth) = (entry.event, entry.event.times(), self.depth(entry));
        if matches!(entry.resolved.outcome, Outcome::Timed(it) if wait_ns(event, it, raw.queued).is_none())
        {
            // Without a queued time, what had ended by this command's start is as good as gone.
            self.forget_until(raw.start.map(DeviceNs));
        }
        let mut doubt_until = |ns| self.uncertain_until = self.uncertain_until.max(Some(ns));
        match entry.resolved.outcome {
            Outcome::Timed(timing) => {
                let end_ns = timing.start_ns.saturating_add(timing.duration_ns);
                self.ended_by = self.ended_by.max(end_ns).max(event.host_last_ns());
                self.ends.extend(raw.end.map(DeviceNs).map(Reverse));
            }
            Outcome::Unfinished => self.never_ended += 1,
            Outcome::Untimed
                if !event.flags().has(Flags::BLOCKING) && event.seen_ns().is_none() =>
            {
                doubt_until(u64::MAX)
            }
            _ => doubt_until(event.host_last_ns()),
        }
        depth
    }
}

#[derive(Clone, Debug, Default)]
struct Process {
    buffers: Buffers,
    queues: FxHashMap<QueueId, Backlog>,
    /// Whether some reads, and some writes, were only counted. A count has no buffers or offsets,
    /// so the steps around it would look like jumps.
    has_gaps: [bool; 2],
}

/// Derives each memory operation's [`Access`]. Events must come in the order of their calls.
#[derive(Clone, Debug, Default)]
pub(crate) struct AccessHistory {
    processes: FxHashMap<u32, Process>,
}

impl AccessHistory {
    /// Takes in the next event, and gives its figures if it is a memory operation.
    #[inline]
    pub(crate) fn observe(&mut self, entry: &Observed<'_>) -> Option<Access> {
        if entry.attributes.is_empty() {
            return self.derive(entry);
        }
        let is_stated = attributes::get(entry.attributes, keys::STATED).is_some();
        let derived = self.derive(entry);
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

    /// The memory commands that were outstanding on a kernel's queue when it was enqueued.
    pub(crate) fn depth_before(&mut self, kernel: &Observed<'_>) -> Option<u64> {
        let queues = &mut self.processes.entry(kernel.resolved.process).or_default().queues;
        forget_idle(queues, kernel.event.host_begin_ns());
        queues.entry(kernel.event.queue()?).or_default().depth(kernel)
    }

    /// Lets go of a process that has ended.
    pub(crate) fn forget(&mut self, process: u32) {
        self.processes.remove(&process);
    }

    #[inline]
    fn derive(&mut self, entry: &Observed<'_>) -> Option<Access> {
        if !is_memory(entry.resolved.kind) || entry.resolved.outcome == Outcome::Refused {
            return None;
        }
        let Process { buffers, queues, has_gaps } =
            self.processes.entry(entry.resolved.process).or_default();
        let (mut access, flags) = (Access::default(), entry.event.flags());
        let is_command = is_memory_command(entry.resolved.kind) && flags.has(Flags::COMMAND);
        if let Some(queue) = entry.event.queue().filter(|_| is_command) {
            forget_idle(queues, entry.event.host_begin_ns());
            access.queue_depth = queues.entry(queue).or_default().enter(entry);
        }
        if flags.has(Flags::COUNT_ONLY) {
            has_gaps[0] |= matches!(
                entry.resolved.kind,
                Kind::DeviceToHost | Kind::DeviceToDevice | Kind::Map
            );
            has_gaps[1] |= matches!(
                entry.resolved.kind,
                Kind::HostToDevice | Kind::DeviceToDevice | Kind::Fill
            );
        }
        let sides = match entry.event.detail() {
            Detail::Memory { buffer, segment, .. } => {
                match buffer {
                    Some(id) if entry.resolved.kind == Kind::Free => buffers.release(id),
                    Some(id) => buffers.allocate(id, segment),
                    None => {}
                }
                return Some(Access { segment, ..access });
            }
            Detail::Move { from, to, .. } => [from, to],
            Detail::Map { place, .. } => [place, None],
            Detail::Unmap { place, .. } => {
                let segment = place.and_then(|it| buffers.segment(it.buffer));
                return Some(Access { segment, ..access });
            }
            _ => [None; 2],
        };
        let (mut patterns, bytes) = ([None; 2], entry.event.detail().bytes().unwrap_or(0));
        for (side, place) in sides.into_iter().enumerate() {
            let Some(place) = place else { continue };
            let buffer = buffers.used(place.buffer);
            access.segment = buffer.segment.or(access.segment);
            let pattern = buffer.walks[side].step(place.offset, bytes);
            patterns[side] = Some(pattern.filter(|_| !has_gaps[side]));
        }
        // A copy is as irregular as the worse of its two sides.
        let severity = |it: &Option<Pattern>| it.map_or(1, |it| 2 * it as u8);
        access.pattern = match geometry(entry.attributes) {
            Geometry::Contiguous => patterns.into_iter().flatten().max_by_key(severity).flatten(),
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

    #[test]
    fn only_idle_queues_are_forgotten() {
        let (id, mut queues) = (|id| QueueId::new(id).unwrap(), FxHashMap::default());
        queues.insert(id(1), Backlog { never_ended: 1, ..Backlog::default() });
        queues.insert(id(2), Backlog { uncertain_until: Some(u64::MAX), ..Backlog::default() });
        queues.insert(id(3), Backlog { ended_by: u64::MAX, ..Backlog::default() });
        for number in 4..100_000 {
            let now_ns = 10_000 * u64::from(number);
            forget_idle(&mut queues, now_ns);
            queues.insert(id(number), Backlog { ended_by: now_ns, ..Backlog::default() });
            assert!(queues.len() < 4 * QUEUES_KEPT);
        }
        assert!([1, 2, 3].iter().all(|&number| queues.contains_key(&id(number))));
    }
}

//! What explanations need to know of one event, with its times on the wall clock.

use crate::Outcome;
use crate::clock::TOLERANCE_NS;
use crate::rules::is_device_work;
use kernelscope_trace::attributes::{self, key};
use kernelscope_trace::{Detail, EventId, Flags, Kind, NameId, Record, Segment};
use rustc_hash::{FxBuildHasher, FxHasher};
use std::hash::{BuildHasher, Hasher};

/// Whether a launch is the first of its sort, which a driver may compile for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Novelty {
    Repeat,
    /// The first at its global size.
    NewSize,
    /// The first of its kernel, program, build options and local size, in its process and on its device.
    First,
}

/// What an event is about. Hashes tell processes and devices apart.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Subject {
    Unknown,
    /// Hashes of a launch's kernel and local size, and of those with its global size.
    Launch {
        build: u64,
        size: u64,
    },
    /// A hash of a build's call, source and options.
    Source(u64),
    /// A map's id, for it and for its unmap.
    Mapping(EventId),
    /// The size of a transfer.
    Bytes(u64),
    /// The total size of several copies that were timed together.
    Batch(u64),
    /// An allocation or a release. When one call releases several blocks, only the first is timed.
    Memory {
        bytes: u64,
        segment: Option<Segment>,
        is_timed: bool,
    },
}

/// What came before an event. [`History`](super::history::History) fills it in.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    pub(crate) novelty: Novelty,
    /// Whether it is a launch that started so late that the driver must have compiled for it.
    pub(crate) is_compiled_for: bool,
    /// A launch's number among the kernels and sizes, from 0.
    pub(crate) variant: Option<u32>,
    /// When the last timed command of all earlier calls ended.
    pub(crate) device_free_ns: u64,
    /// When the last of all earlier calls returned.
    pub(crate) driver_free_ns: u64,
}

/// Where an event is from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// Positions in the summary's lists.
    pub(crate) process: usize,
    pub(crate) device: Option<usize>,
    pub(crate) to_wall_clock: u64,
    /// The host time at which its recording ends.
    pub(crate) end_ns: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Fact {
    pub(crate) kind: Kind,
    /// Its operation's position. An event outside the report's window has none, and no rule sees it.
    pub(crate) row: Option<u32>,
    pub(crate) process: u32,
    /// Its device's position.
    pub(crate) device: Option<u16>,
    pub(crate) thread: u32,
    pub(crate) is_command: bool,
    /// Whether its call waits for the device.
    pub(crate) is_blocking: bool,
    pub(crate) has_wait_list: bool,
    pub(crate) is_pageable: bool,
    pub(crate) is_graphable: bool,
    /// When its call began, or else when it did.
    pub(crate) at_ns: u64,
    /// When its call returned, or the recording's end if it never did. A library's event has no call.
    /// A range has its end here.
    pub(crate) returned_ns: Option<u64>,
    /// A command's start and end, if it was timed.
    pub(crate) ran_ns: Option<(u64, u64)>,
    /// For device work that was not, when it was known to be over, or else the recording's end.
    pub(crate) outstanding_until_ns: Option<u64>,
    /// From a command's queueing to its start, on its device's clock.
    pub(crate) latency_ns: Option<u64>,
    /// The events that it stands for, under a budget.
    pub(crate) weight: u32,
    pub(crate) subject: Subject,
    pub(crate) setting: Setting,
}

impl Fact {
    #[inline(always)]
    pub(crate) fn new(
        record @ Record { event, waits, .. }: Record<'_>,
        kind: Kind,
        outcome: Outcome,
        origin: Origin,
        row: Option<usize>,
    ) -> Self {
        let (wall, flags) = (|ns: u64| ns.wrapping_add(origin.to_wall_clock), event.flags());
        let (is_command, begin) = (flags.has(Flags::COMMAND), event.host_begin_ns());
        let timing = match outcome {
            Outcome::Timed(timing) if is_command => Some(timing),
            _ => None,
        };
        let outstanding_until_ns = match outcome {
            _ if timing.is_some() || !is_device_work(kind, is_command) => None,
            Outcome::Refused => None,
            Outcome::Unfinished => Some(origin.end_ns),
            _ => Some(event.host_last_ns()),
        };
        let times = event.times();
        let queued =
            times.queued.filter(|&ns| ns != 0 && timing.is_some_and(|it| !it.out_of_order));
        let latency_ns = match (queued, timing) {
            // A queued time from before the call is garbage, and would make a latency of years.
            (Some(queued), _) => times.start.map(|start| start - queued).filter(|&ns| {
                ns <= (event.host_last_ns() - begin).saturating_add(TOLERANCE_NS as u64)
            }),
            // CUPTI gives no queued time, but has the call on the same clock.
            (None, Some(timing))
                if times.queued.or(event.seen_ns()).is_none() && event.call().is_some() =>
            {
                Some(timing.start_ns.saturating_sub(begin))
            }
            _ => None,
        };
        Self {
            kind,
            row: row.map(|row| row as u32),
            process: origin.process as u32,
            device: origin.device.map(|it| it as u16),
            is_command,
            is_blocking: flags.has(Flags::BLOCKING),
            has_wait_list: !waits.is_empty(),
            is_pageable: flags.has(Flags::PAGEABLE),
            is_graphable: flags.has(Flags::GRAPHABLE),
            thread: event.thread(),
            at_ns: wall(begin),
            returned_ns: match (kind, outcome) {
                (Kind::Range, Outcome::Unfinished) => Some(wall(origin.end_ns.max(begin))),
                _ => (event.call().is_some() || kind == Kind::Range)
                    .then(|| wall(event.host_end_ns().unwrap_or(origin.end_ns).max(begin))),
            },
            ran_ns: timing
                .map(|it| (wall(it.start_ns), wall(it.start_ns.saturating_add(it.duration_ns)))),
            outstanding_until_ns: outstanding_until_ns.map(wall),
            latency_ns,
            weight: event.status().weight(),
            subject: subject(record, kind, outcome, origin),
            setting: Setting {
                novelty: Novelty::Repeat,
                is_compiled_for: false,
                variant: None,
                device_free_ns: 0,
                driver_free_ns: 0,
            },
        }
    }

    #[inline]
    pub(crate) fn is_device_work(&self) -> bool {
        is_device_work(self.kind, self.is_command)
    }

    /// How long its call took.
    #[inline]
    pub(crate) fn call_ns(&self) -> Option<u64> {
        self.returned_ns.map(|ns| ns.wrapping_sub(self.at_ns))
    }

    /// How long a command ran.
    #[inline]
    pub(crate) fn duration_ns(&self) -> Option<u64> {
        self.ran_ns.map(|(start, end)| end.wrapping_sub(start))
    }

    /// When its call had begun and the device had nothing earlier to do.
    #[inline]
    pub(crate) fn unhindered_ns(&self) -> u64 {
        self.at_ns.max(self.setting.device_free_ns)
    }

    /// How long the host worked, with no call open, before this one.
    #[inline]
    pub(crate) fn host_before_ns(&self) -> u64 {
        self.at_ns.saturating_sub(self.setting.driver_free_ns)
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Option<u64> {
        match self.subject {
            Subject::Bytes(bytes) | Subject::Batch(bytes) | Subject::Memory { bytes, .. } => {
                Some(bytes)
            }
            _ => None,
        }
    }

    /// Its size, unless it is a batch, whose copies' sizes are not known.
    #[inline]
    pub(crate) fn transfer_bytes(&self) -> Option<u64> {
        if let Subject::Bytes(bytes) = self.subject { Some(bytes) } else { None }
    }
}

/// `BuildHasher::hash_one` is not inlined, which doubles its cost.
#[inline(always)]
fn hash(words: &[u64]) -> u64 {
    let mut hasher = FxHasher::default();
    words.iter().for_each(|&word| hasher.write_u64(word));
    hasher.finish()
}

#[inline(always)]
fn subject(
    Record { event, attributes, .. }: Record<'_>,
    kind: Kind,
    outcome: Outcome,
    origin: Origin,
) -> Subject {
    let device = origin.device.map_or(0, |it| it as u64 + 1);
    let name = hash(&[origin.process as u64, device, NameId::stored(event.name())]);
    let subject = match (kind, event.detail()) {
        (_, Detail::Launch(size)) => {
            let build = hash(&[name, size.local_key()]);
            Some(Subject::Launch { build, size: hash(&[build, hash(size.global())]) })
        }
        (Kind::Kernel, _) => Some(Subject::Launch { build: name, size: name }),
        (Kind::Map, _) => event.id().map(Subject::Mapping),
        (_, Detail::Unmap { map, .. }) => map.map(Subject::Mapping),
        // In a context of several devices, each build of a source may be for another.
        (Kind::Compile, _) if origin.device.is_some() => source(name, attributes),
        (_, detail @ Detail::Memory { segment, .. }) => {
            let is_timed = matches!(outcome, Outcome::Timed(_));
            detail.bytes().map(|bytes| Subject::Memory { bytes, segment, is_timed })
        }
        (_, detail) if event.copies().is_some() => detail.bytes().map(Subject::Batch),
        (_, detail) => detail.bytes().map(Subject::Bytes),
    };
    subject.unwrap_or(Subject::Unknown)
}

#[cold]
fn source(name: u64, attributes: &[u8]) -> Option<Subject> {
    let hash = attributes::unsigned(attributes, key::PROGRAM_HASH)?;
    let options = attributes::text(attributes, key::OPTIONS).unwrap_or_default();
    Some(Subject::Source(FxBuildHasher.hash_one((name, hash, options))))
}

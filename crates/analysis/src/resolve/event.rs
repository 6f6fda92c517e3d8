//! One event with its timestamps checked, aligned and put on the wall clock. Every figure starts here.

use super::latency::latency_ns;
use crate::base::{HostNs, ToWallClock, WallNs};
use crate::clock::Clock;
use crate::outcome::{Outcome, Timing, judge};
use crate::rules::is_device_work;
use crate::sites::Callers;
use kernelscope_trace::attributes::{self, key};
use kernelscope_trace::{
    Detail, Dictionary, Event, EventId, Flags, Kind, NameId, Record, Segment, TimeBase, word,
};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// How many events ahead memory is fetched.
const PREFETCH_EVENTS: usize = 12;

/// Whether a launch is the first of its variant. A driver may compile the kernel at a first launch.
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
    /// A map's id, for the map and for its unmap.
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

/// What came before an event. [`History`](super::History) fills this in once events are in call order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setting {
    pub(crate) novelty: Novelty,
    /// Whether the launch started so late that the driver must have compiled the kernel first.
    pub(crate) is_compiled_for: bool,
    /// Whether other events already account for this event's time. A range covers calls, and a
    /// kernel's time includes its page faults and the migrations that serve them.
    pub(crate) is_overlay: bool,
    /// A launch's number among the kernels and sizes, from 0.
    pub(crate) variant: Option<u32>,
    /// When the last timed command of all earlier calls ended.
    pub(crate) device_free_ns: WallNs,
    /// When the last of all earlier calls returned.
    pub(crate) driver_free_ns: WallNs,
}

/// What the events of one process on one device have in common.
#[derive(Debug)]
pub(crate) struct Provenance<'a> {
    pub(crate) dictionary: &'a Dictionary,
    pub(crate) process: u32,
    pub(crate) device: Option<u32>,
    pub(crate) time_base: TimeBase,
    pub(crate) to_wall_clock: ToWallClock,
    pub(crate) recording_end: HostNs,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ResolvedEvent {
    pub(crate) kind: Kind,
    pub(crate) outcome: Outcome,
    /// Positions in the [`Resolver`](super::Resolver)'s lists.
    pub(crate) process: u32,
    pub(crate) device: Option<u32>,
    /// The position of the event's row in the report. An event outside the window has no row.
    pub(crate) row: Option<u32>,
    pub(crate) thread: u32,
    /// Whether the call began in the report's window. Without a window, every call did.
    pub(crate) is_in_window: bool,
    /// Whether the event is the marker of the program's main loop.
    pub(crate) is_marker: bool,
    pub(crate) is_command: bool,
    /// Whether the record only counts calls or commands, because of a budget or a size limit.
    pub(crate) is_only_counted: bool,
    /// Whether the call waits for the device.
    pub(crate) is_blocking: bool,
    pub(crate) has_wait_list: bool,
    pub(crate) is_pageable: bool,
    pub(crate) is_graphable: bool,
    /// When the call began. For an event without a call, when the event began.
    pub(crate) at_ns: WallNs,
    /// When the call returned or the range ended, or else when the recording ended. A library
    /// session's events have no call.
    pub(crate) returned_ns: Option<WallNs>,
    /// A timed command's start and end.
    pub(crate) ran_ns: Option<(WallNs, WallNs)>,
    /// For device work without times: when the work was known to be over, or else the recording's end.
    pub(crate) outstanding_until_ns: Option<WallNs>,
    /// From a command's queueing to its start.
    pub(crate) latency_ns: Option<u64>,
    /// How many commands this one stands for, when a budget times only a sample.
    pub(crate) weight: u32,
    pub(crate) subject: Subject,
    pub(crate) callers: Callers,
    pub(crate) setting: Setting,
}

impl ResolvedEvent {
    /// What [`resolve`](Self::resolve) starts from.
    pub(crate) const BLANK: Self = Self {
        kind: Kind::Other,
        outcome: Outcome::Invalid,
        process: 0,
        device: None,
        row: None,
        thread: 0,
        is_in_window: true,
        is_marker: false,
        is_command: false,
        is_only_counted: false,
        is_blocking: false,
        has_wait_list: false,
        is_pageable: false,
        is_graphable: false,
        at_ns: WallNs(0),
        returned_ns: None,
        ran_ns: None,
        outstanding_until_ns: None,
        latency_ns: None,
        weight: 1,
        subject: Subject::Unknown,
        callers: Callers::NONE,
        setting: Setting {
            novelty: Novelty::Repeat,
            is_compiled_for: false,
            is_overlay: false,
            variant: None,
            device_free_ns: WallNs(0),
            driver_free_ns: WallNs(0),
        },
    };

    /// Fetches the memory of an event that comes a little later in the same block. Blocks go back and forth between
    /// two threads, so that memory is usually in another core's cache.
    #[inline(always)]
    pub(crate) fn prefetch_later(&self) {
        kernelscope_trace::prefetch_for_writing(
            std::ptr::from_ref(self).wrapping_add(PREFETCH_EVENTS),
        );
    }

    /// Overwrites the event with `record`. `stored` is the record's event and those stored after
    /// it, which can confirm that the device's clock has jumped.
    ///
    /// Fields are written in place, because copying a value that was just built stalls the processor.
    #[inline(always)]
    pub(crate) fn resolve(
        &mut self,
        record: &Record<'_>,
        stored: &[Event],
        clock: Option<&mut Clock>,
        from: &Provenance<'_>,
    ) {
        let (event, flags) = (record.event, record.event.flags());
        let (kind, begin) = (event.kind().unwrap_or(Kind::Other), event.host_begin_ns());
        let wall = |host_ns| from.to_wall_clock.convert(HostNs(host_ns));
        *self = Self {
            kind,
            process: from.process,
            device: from.device,
            thread: event.thread(),
            weight: event.status().weight(),
            at_ns: wall(begin),
            is_command: flags.has(Flags::COMMAND),
            is_only_counted: flags.has(Flags::COUNT_ONLY) || flags.has(Flags::SKIPPED),
            is_blocking: flags.has(Flags::BLOCKING),
            has_wait_list: !record.waits.is_empty(),
            is_pageable: flags.has(Flags::PAGEABLE),
            is_graphable: flags.has(Flags::GRAPHABLE),
            ..Self::BLANK
        };

        let (mut returned, HostNs(recording_end)) = (event.host_end_ns(), from.recording_end);
        match judge(stored, clock, from.dictionary) {
            Outcome::Timed(Timing { duration_ns, start_ns, on_device, out_of_order }) => {
                let timing = || Timing { duration_ns, start_ns, on_device, out_of_order };
                self.outcome = Outcome::Timed(timing());
                if on_device {
                    self.ran_ns =
                        Some((wall(start_ns), wall(start_ns.saturating_add(duration_ns))));
                    self.latency_ns = latency_ns(event, timing(), from.time_base);
                }
            }
            outcome => {
                let is_unfinished = outcome == Outcome::Unfinished;
                let until = if is_unfinished { recording_end } else { event.host_last_ns() };
                let is_outstanding = self.is_device_work() && outcome != Outcome::Refused;
                (self.outcome, self.outstanding_until_ns) =
                    (outcome, is_outstanding.then(|| wall(until)));
                returned = returned.filter(|_| !(is_unfinished && kind == Kind::Range));
            }
        }
        if event.call().is_some() || kind == Kind::Range {
            self.returned_ns = Some(wall(returned.unwrap_or(recording_end).max(begin)));
        }

        let device = from.device.map_or(0, |device| u64::from(device) + 1);
        let (owner, id) = (u64::from(from.process) << 32 | device, NameId::stored(event.name()));
        if kind == Kind::Kernel {
            // A launch's detail is its three global sizes, and then its local sizes in one word.
            let [x, y, z, local] = [0, 1, 2, 3].map(|index| event.0[word::DETAIL + index]);
            let build = hash([owner, id, local, 0, 0, 0]);
            self.subject = Subject::Launch { build, size: hash([owner, id, local, x, y, z]) };
        } else {
            self.subject =
                self.other_subject(record, owner, from.dictionary).unwrap_or(Subject::Unknown);
        }
    }

    fn other_subject(
        &self,
        Record { event, attributes, .. }: &Record<'_>,
        owner: u64,
        dictionary: &Dictionary,
    ) -> Option<Subject> {
        match (self.kind, event.detail()) {
            (Kind::Map, _) => event.id().map(Subject::Mapping),
            (_, Detail::Unmap { map, .. }) => map.map(Subject::Mapping),
            // In a context of several devices, each build of a source may be for a different device.
            (Kind::Compile, _) if self.device.is_some() => {
                let hash = attributes::unsigned(attributes, key::PROGRAM_HASH)?;
                let options = attributes::text(attributes, key::OPTIONS).unwrap_or_default();
                // The call's name has another id for each stack.
                let call = event.name().and_then(|id| dictionary.text_of(id));
                Some(Subject::Source(FxBuildHasher.hash_one((owner, call, hash, options))))
            }
            (_, detail @ Detail::Memory { segment, .. }) => {
                let is_timed = matches!(self.outcome, Outcome::Timed(_));
                detail.bytes().map(|bytes| Subject::Memory { bytes, segment, is_timed })
            }
            (_, detail) if event.copies().is_some() => detail.bytes().map(Subject::Batch),
            (_, detail) => detail.bytes().map(Subject::Bytes),
        }
    }

    /// Leaves only the time of a refused call. The call did nothing, whatever it asked for.
    pub(crate) fn reduce_to_call(&mut self) {
        (self.kind, self.device, self.subject) = (Kind::Other, None, Subject::Unknown);
        [self.is_command, self.is_blocking, self.has_wait_list] = [false; 3];
        [self.is_pageable, self.is_graphable, self.is_marker] = [false; 3];
    }

    #[inline]
    pub(crate) fn is_refused(&self) -> bool {
        matches!(self.outcome, Outcome::Refused)
    }

    #[inline]
    pub(crate) fn is_device_work(&self) -> bool {
        is_device_work(self.kind, self.is_command)
    }

    /// Whether the event is a launch that has a call and was timed, as most events are.
    #[inline(always)]
    pub(crate) fn is_timed_launch(&self) -> bool {
        let is_launch = self.kind == Kind::Kernel && matches!(self.subject, Subject::Launch { .. });
        is_launch && self.is_command && self.ran_ns.is_some() && self.returned_ns.is_some()
    }

    /// When a timed command kept its device busy.
    #[inline]
    pub(crate) fn busy_ns(&self) -> Option<(WallNs, WallNs)> {
        self.ran_ns.filter(|_| self.is_device_work())
    }

    /// How long the call took.
    #[inline]
    pub(crate) fn call_ns(&self) -> Option<u64> {
        self.returned_ns.map(|ns| ns.wrapping_sub(self.at_ns))
    }

    /// Whether the call waits for the device.
    #[inline]
    pub(crate) fn is_wait(&self) -> bool {
        self.is_blocking || self.kind == Kind::Wait
    }

    /// Whether the call had not returned at this time, though it does not wait for its command.
    #[inline]
    pub(crate) fn is_in_call(&self, time: WallNs) -> bool {
        !self.is_blocking && self.returned_ns.is_some_and(|returned| time <= returned)
    }

    /// How long the command ran.
    #[inline]
    pub(crate) fn duration_ns(&self) -> Option<u64> {
        self.ran_ns.map(|(start, end)| end.wrapping_sub(start))
    }

    /// The first time at which the call had begun and the device had finished all earlier work.
    #[inline]
    pub(crate) fn unhindered_ns(&self) -> WallNs {
        self.at_ns.max(self.setting.device_free_ns)
    }

    /// How long the host worked outside the driver just before this call.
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

    /// The size of a single transfer. A batch does not give the sizes of its copies.
    #[inline]
    pub(crate) fn transfer_bytes(&self) -> Option<u64> {
        if let Subject::Bytes(bytes) = self.subject { Some(bytes) } else { None }
    }
}

/// A sum of products with random odd numbers. Unlike a `Hasher`'s, the multiplications run in parallel.
#[inline(always)]
fn hash(words: [u64; 6]) -> u64 {
    const FACTORS: [u64; 6] = [
        0xd941_180b_68ae_a2bd,
        0xce7f_38fc_4bee_5165,
        0xc0e2_fc8b_0a3b_c1a5,
        0xbb36_2b19_e24c_f19f,
        0xb3ab_fb98_ce04_a66f,
        0xe681_9f7c_f9b4_bd0b,
    ];
    (0..6).fold(0, |sum, index| words[index].wrapping_mul(FACTORS[index]).wrapping_add(sum))
}

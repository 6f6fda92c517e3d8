//! One event of a timeline, with all that an export says about it.

use super::{Access, Source, keys, raw};
use crate::clock::TOLERANCE_NS;
use crate::{Outcome, Timing};
use kernelscope_trace::attributes::{self, Value, key};
use kernelscope_trace::{
    Detail, DeviceTimes, Event, Flags, Kind, Name, Process, ProcessId, WorkSize, word,
};
use std::borrow::Cow;
use std::mem::{Discriminant, discriminant};

/// When a timed event ran, on the host's clock.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(missing_docs, reason = "docs/export.md is the reference")]
pub struct Times {
    pub queued_ns: Option<i64>,
    pub submitted_ns: Option<i64>,
    pub start_ns: i64,
    pub end_ns: i64,
}

impl Times {
    #[inline]
    pub(super) fn of(event: &Event, outcome: Outcome, source: &Source) -> Option<Self> {
        let Outcome::Timed(timing) = outcome else { return None };
        // The clock's error can put a command just before its call. It then moves as a whole.
        let start_ns = source.place(timing.start_ns).max(source.place(event.host_begin_ns()));
        let raw = event.times();
        let before = |time| start_ns.checked_sub_unsigned(wait_ns(event, timing, time)?);
        Some(Self {
            queued_ns: before(raw.queued),
            submitted_ns: before(raw.submitted),
            start_ns,
            end_ns: start_ns.saturating_add_unsigned(timing.duration_ns),
        })
    }
}

/// From an earlier `time` of a command to its start, if the driver's figure for it can be trusted.
#[inline]
pub(super) fn wait_ns(event: &Event, timing: Timing, time: Option<u64>) -> Option<u64> {
    // Some drivers take the earlier times from another clock, which makes the wait outlast the command.
    let longest_wait = event.seen_ns().map_or(u64::MAX, |seen| {
        let span = seen.saturating_sub(event.host_begin_ns());
        span.saturating_add(span / 1000).saturating_add(TOLERANCE_NS as u64)
    });
    let time = time.filter(|&it| it != 0 && !timing.out_of_order)?;
    event.times().start?.checked_sub(time).filter(|&wait| wait <= longest_wait)
}

/// The API call that an event was recorded from. A library session sees none.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(missing_docs, reason = "docs/export.md is the reference")]
pub struct Call<'a> {
    pub name: &'a str,
    pub begin_ns: i64,
    pub end_ns: Option<i64>,
}

/// Whether the commands of this call have their latency from it. CUPTI gives no queued time, but has
/// the call on the command's clock.
#[inline]
pub fn starts_latency(call: &str) -> bool {
    kernelscope_trace::api::clock_of_call(call) == kernelscope_trace::TimeBase::Host
}

/// Identifies one API call. All the commands of a call have the same key, as a graph's nodes do.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct CallKey {
    process: (usize, Option<ProcessId>),
    thread: u32,
    name: kernelscope_trace::NameId,
    span_ns: (i64, Option<i64>),
}

/// The process that something happened in.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// Its trace's position and its number there. Unlike a pid, no two processes share this.
    pub key: (usize, Option<ProcessId>),
    /// Its pid and name, unless they are lost.
    pub process: Option<&'a Process>,
    /// Its trace.
    pub source: &'a Source,
}

/// An event, named, checked and aligned.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "docs/export.md is the reference")]
pub struct Entry<'a> {
    pub kind: Kind,
    pub name: &'a Name,
    pub outcome: Outcome,
    pub times: Option<Times>,
    pub call: Option<Call<'a>>,
    /// The device, by its name in the report.
    pub device: Option<&'a str>,
    pub source: &'a Source,
    pub pid: Option<u32>,
    pub access: Option<Access>,
    /// The record as it was stored, with raw times.
    pub event: &'a Event,
    pub(super) attributes: &'a [u8],
    pub(super) device_position: Option<usize>,
    pub(super) batch: (usize, usize),
    pub(super) process: &'a (Option<ProcessId>, Option<Process>),
}

/// Entries of one shape differ in nothing but their times and their [`Access`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Shape {
    /// Where its ids have their meaning: a trace, and a process in it or else a batch.
    scope: (usize, Result<ProcessId, usize>),
    words: [u64; 6],
    size: Option<WorkSize>,
    outcome: Discriminant<Outcome>,
}

impl<'a> Entry<'a> {
    /// Its shape, unless it has attributes other than raw times.
    #[inline]
    pub fn shape(&self) -> Option<Shape> {
        let (event, at) = (self.event, |index: usize| self.event.0[index]);
        let (count, bytes) = (event.count(), event.detail().bytes().unwrap_or(0));
        raw::is_all(self.attributes).then(|| Shape {
            scope: (self.batch.0, self.process.0.ok_or(self.batch.1)),
            words: [
                at(word::HEAD),
                at(word::NAME),
                at(word::ORIGIN),
                at(word::STATUS),
                count,
                bytes,
            ],
            size: self.work_size(),
            outcome: discriminant(&self.outcome),
        })
    }

    /// The key of the API call that made this event.
    #[inline]
    pub fn call_key(&self) -> Option<CallKey> {
        let (name, call) = self.event.call().zip(self.call)?;
        let span_ns = (call.begin_ns, call.end_ns);
        Some(CallKey { process: self.origin().key, thread: self.event.thread(), name, span_ns })
    }

    /// Its process.
    #[inline]
    pub fn origin(&self) -> Origin<'a> {
        let (id, process) = self.process;
        Origin { key: (self.batch.0, *id), process: process.as_ref(), source: self.source }
    }

    /// Its place in the stream: when its call began, or when a session says that it did.
    #[inline]
    pub fn begin_ns(&self) -> i64 {
        self.source.place(self.event.host_begin_ns())
    }

    /// The outcome, by the name of the report's column that counts it.
    pub fn outcome_name(&self) -> &'static str {
        match self.outcome {
            Outcome::Timed(_) => "timed",
            Outcome::Untimed => "untimed",
            Outcome::Failed => "failed",
            Outcome::Unfinished => "unfinished",
            Outcome::Invalid => "invalid",
            Outcome::Refused => "refused",
        }
    }

    /// Whether it is a command, timed by a device, and not a call, timed by the host.
    pub fn on_device(&self) -> bool {
        self.event.flags().has(Flags::COMMAND)
    }

    /// The duration, if it can be trusted.
    pub fn duration_ns(&self) -> Option<u64> {
        if let Outcome::Timed(timing) = self.outcome { Some(timing.duration_ns) } else { None }
    }

    /// From a command's queueing to its start. For CUDA, from the start of its call.
    #[inline]
    pub fn latency_ns(&self) -> Option<u64> {
        let times = self.times?;
        let call = || self.call.filter(|call| self.on_device() && starts_latency(call.name));
        let called_ns = || call().map(|call| call.begin_ns);
        Some(times.start_ns.abs_diff(times.queued_ns.or_else(called_ns)?))
    }

    /// The driver's own timestamps, if a session has stored them beside the aligned ones.
    #[inline]
    fn session_raw_times(&self) -> Option<DeviceTimes> {
        if self.attributes.is_empty() {
            None
        } else {
            raw::stored(self.attributes, &self.event.times())
        }
    }

    /// The driver's own timestamps of a command. CUPTI gives none: it aligns them itself.
    pub fn raw_times(&self) -> Option<DeviceTimes> {
        let is_raw = self.on_device()
            && self.event.seen_ns().is_some()
            && matches!(self.outcome, Outcome::Timed(_) | Outcome::Invalid);
        let own = Some(self.event.times()).filter(|it| is_raw && *it != DeviceTimes::default());
        self.session_raw_times().or(own)
    }

    /// The bytes worked on.
    pub fn bytes(&self) -> Option<u64> {
        self.event.detail().bytes().or_else(|| attributes::unsigned(self.attributes, keys::BYTES))
    }

    /// The bandwidth, if there is one.
    pub fn gb_per_s(&self) -> Option<f64> {
        crate::gb_per_s(self.kind, self.bytes()?, self.duration_ns()?)
    }

    /// A launch's shape.
    pub fn work_size(&self) -> Option<WorkSize> {
        if let Detail::Launch(size) = self.event.detail() { Some(size) } else { None }
    }

    /// The driver's id for its call, which all commands of that call share.
    #[inline]
    pub fn correlation(&self) -> Option<u64> {
        self.event.id()?.correlation()
    }

    /// The calling thread.
    pub fn thread(&self) -> Option<u32> {
        Some(self.event.thread()).filter(|&thread| thread != 0)
    }

    /// How many commands its duration stands for: none, if sampling skipped it.
    pub fn weight(&self) -> u32 {
        if self.event.flags().has(Flags::SKIPPED) { 0 } else { self.event.status().weight() }
    }

    /// The driver's code for a failure or a refusal.
    pub fn error_code(&self) -> Option<i32> {
        Some(self.event.status().code()).filter(|&code| code != 0)
    }

    /// The hash of a kernel's program, or of the program that a build is of.
    pub fn program_hash(&self) -> Option<u64> {
        self.name.program_hash.or_else(|| attributes::unsigned(self.attributes, key::PROGRAM_HASH))
    }

    /// That program's build options, if it has any.
    pub fn build_options(&self) -> Option<Cow<'a, str>> {
        let own = self.name.options.as_deref().map(Cow::from);
        own.or_else(|| attributes::text(self.attributes, key::OPTIONS).map(Cow::from))
            .filter(|options| !options.is_empty())
    }

    /// The caller's metadata, and whatever the recorder noted that has no field of its own.
    pub fn metadata(&self) -> impl Iterator<Item = (&'a str, Value<'a>)> + use<'a> {
        let all = self.attributes;
        attributes::pairs(all).filter_map(move |(name, value)| {
            if let Some(own) = name.strip_prefix(keys::USER) {
                return Some((own, value));
            }
            let has_field = name.starts_with(keys::MEMORY)
                || name.starts_with(raw::OFFSET)
                || [key::PROGRAM_HASH, key::OPTIONS].contains(&name);
            let is_taken = || {
                attributes::pairs(all).any(|other| other.0.strip_prefix(keys::USER) == Some(name))
            };
            (!has_field && !is_taken()).then_some((name, value))
        })
    }
}

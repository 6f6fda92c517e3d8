//! One event of a timeline, with all that an export says about it.

use super::{Access, Source, keys, raw};
use crate::base::{gb_per_s, has_bandwidth};
use crate::outcome::Outcome;
use crate::resolve::latency::wait_ns;
use crate::resolve::{RecordedProcess, ResolvedEvent};
use crate::rules::{has_device_clock, work_size};
use crate::sites::{Callers, Site, Stack, StackTable};
use kernelscope_trace::api::table::collective_named;
use kernelscope_trace::attributes::{self, Value, key};
use kernelscope_trace::{
    Collective, DeviceTimes, Event, Flags, Kind, Name, Process, ProcessId, WorkSize, word,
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
    pub(super) fn of(resolved: &ResolvedEvent, event: &Event, source: &Source) -> Option<Self> {
        let Outcome::Timed(timing) = resolved.outcome else { return None };
        // The clock's error can put a command just before its call. The whole command is then moved.
        let start_ns = source.place_host(timing.start_ns).max(source.place(resolved.at_ns));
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

/// The API call that an event was recorded from. A library session sees none.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(missing_docs, reason = "docs/export.md is the reference")]
pub struct Call<'a> {
    pub name: &'a str,
    pub begin_ns: i64,
    pub end_ns: Option<i64>,
}

/// Identifies one API call. All the commands of a call have the same key, as a graph's nodes do. The
/// call's name is no part of the key, since each node's stack gives that name another id.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct CallKey {
    process: (usize, Option<ProcessId>),
    thread: u32,
    span_ns: (i64, Option<i64>),
}

/// The process that something happened in.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// The trace's position, and the process's id in that trace. Unlike a pid, the key is unique.
    pub key: (usize, Option<ProcessId>),
    /// The pid and the name, unless they are lost.
    pub process: Option<&'a Process>,
    /// The process's trace.
    pub source: &'a Source,
}

impl<'a> Origin<'a> {
    #[inline]
    pub(super) fn new(process: &'a RecordedProcess, source: &'a Source) -> Self {
        Self { key: (process.trace, process.id), process: process.definition.as_ref(), source }
    }
}

/// A resolved event with its names and its stored record.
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
    /// What the numbers in [`callers`](Self::callers) stand for.
    pub stacks: &'a std::sync::Arc<StackTable>,
    pub(crate) resolved: &'a ResolvedEvent,
    pub(super) attributes: &'a [u8],
    pub(super) chunk: u32,
    pub(super) process: &'a RecordedProcess,
}

/// Entries of one shape differ in nothing but their times and their [`Access`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Shape {
    /// Where its ids have their meaning: a trace, and a process in it or else a batch.
    scope: (usize, Result<ProcessId, u32>),
    words: [u64; 5],
    /// A launch's sizes, or else the bytes.
    detail: [u64; 4],
    outcome: Discriminant<Outcome>,
}

impl<'a> Entry<'a> {
    /// The entry's shape, unless the entry has attributes other than raw times.
    #[inline]
    pub fn shape(&self) -> Option<Shape> {
        let (event, at) = (self.event, |index: usize| self.event.0[index]);
        raw::is_all(self.attributes).then(|| Shape {
            scope: (self.process.trace, self.process.id.ok_or(self.chunk)),
            words: [
                at(word::HEAD),
                at(word::NAME),
                at(word::ORIGIN),
                at(word::STATUS),
                event.count(),
            ],
            detail: match self.kind {
                Kind::Kernel => std::array::from_fn(|index| at(word::DETAIL + index)),
                _ => [event.detail().bytes().unwrap_or(0), 0, 0, 0],
            },
            outcome: discriminant(&self.outcome),
        })
    }

    /// The key of the API call that made this event.
    #[inline]
    pub fn call_key(&self) -> Option<CallKey> {
        let call = self.call?;
        let span_ns = (call.begin_ns, call.end_ns);
        Some(CallKey { process: self.origin().key, thread: self.event.thread(), span_ns })
    }

    /// The entry's stacks and sites. They follow from its shape.
    #[inline]
    pub fn callers(&self) -> Callers {
        self.resolved.callers
    }

    /// Where the work was asked for. For a graph's node, that is its capture.
    pub fn stack(&self) -> Option<&'a Stack> {
        Some(self.stacks.stack(self.callers().stack?))
    }

    /// The site of [`stack`](Self::stack).
    pub fn site(&self) -> Option<&'a Site> {
        self.stacks.site(self.callers().site)
    }

    /// The framework's operator.
    pub fn operator(&self) -> Option<&'a str> {
        self.stacks.label(self.stack()?.operator)
    }

    /// The path of the framework's module.
    pub fn module(&self) -> Option<&'a str> {
        self.stacks.label(self.stack()?.module)
    }

    /// The entry's process.
    #[inline]
    pub fn origin(&self) -> Origin<'a> {
        Origin::new(self.process, self.source)
    }

    /// The entry's place in the stream: when its call began, or when a library session says that it began.
    #[inline]
    pub fn begin_ns(&self) -> i64 {
        self.source.place(self.resolved.at_ns)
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

    /// Whether the entry is a command, timed by a device, and not a call, timed by the host.
    pub fn on_device(&self) -> bool {
        self.resolved.is_command
    }

    /// The duration, if it can be trusted.
    pub fn duration_ns(&self) -> Option<u64> {
        if let Outcome::Timed(timing) = self.outcome { Some(timing.duration_ns) } else { None }
    }

    /// From a command's queueing to its start. If the API gives no queued time, from the start of the call.
    #[inline]
    pub fn latency_ns(&self) -> Option<u64> {
        self.resolved.latency_ns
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

    /// The driver's own timestamps of a command. A driver that aligns its times itself gives none.
    pub fn raw_times(&self) -> Option<DeviceTimes> {
        let is_raw = self.on_device()
            && has_device_clock(self.event)
            && matches!(self.outcome, Outcome::Timed(_) | Outcome::Invalid);
        let own = Some(self.event.times()).filter(|it| is_raw && *it != DeviceTimes::default());
        self.session_raw_times().or(own)
    }

    /// The bytes worked on.
    pub fn bytes(&self) -> Option<u64> {
        self.event.detail().bytes().or_else(|| attributes::unsigned(self.attributes, keys::BYTES))
    }

    /// The bandwidth, if there is one.
    #[inline]
    pub fn gb_per_s(&self) -> Option<f64> {
        let bytes = has_bandwidth(self.kind).then(|| self.bytes())??;
        gb_per_s(self.kind, bytes, self.duration_ns()?)
    }

    /// A launch's shape.
    pub fn work_size(&self) -> Option<WorkSize> {
        work_size(self.event)
    }

    /// The driver's id for its call, which all commands of that call share.
    #[inline]
    pub fn correlation(&self) -> Option<u64> {
        self.event.id()?.correlation()
    }

    /// The rank that a job's launcher gave to the process.
    pub fn rank(&self) -> Option<u64> {
        self.process.definition.as_ref().and_then(|it| it.rank).or(self.source.rank)
    }

    /// What a kernel communicates with other ranks. It follows from the entry's shape.
    #[inline]
    pub fn collective(&self) -> Option<Collective> {
        let named = || collective_named(&self.name.text).map(Collective::of_kind);
        (self.kind == Kind::Kernel)
            .then(|| Collective::stated_in(self.attributes).or_else(named))?
    }

    /// The calling thread.
    pub fn thread(&self) -> Option<u32> {
        Some(self.event.thread()).filter(|&thread| thread != 0)
    }

    /// How many commands the duration stands for. A command that sampling skipped stands for none.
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
                || name.starts_with(key::COLLECTIVE)
                || [key::PROGRAM_HASH, key::OPTIONS].contains(&name);
            let is_taken = || {
                attributes::pairs(all).any(|other| other.0.strip_prefix(keys::USER) == Some(name))
            };
            (!has_field && !is_taken()).then_some((name, value))
        })
    }
}

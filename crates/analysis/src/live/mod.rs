//! Running totals of a recording in progress, in memory that does not grow with its events.

mod clocks;
mod outstanding;
mod snapshot;
mod totals;

pub use snapshot::{
    BOUNDS_NS, Backlog, Bucket, DeviceLabel, DeviceTotals, OTHER, Series, Snapshot, Unfinished,
};

use crate::rules::{counted_bytes, held_bytes, is_device_work, subject_key};
use crate::{Outcome, judge};
use clocks::Follower;
use kernelscope_trace::{DeviceId, Dictionary, Event, Flags, Kind, State};
use outstanding::Outstanding;
use rustc_hash::FxHashMap;
use totals::Totals;

/// A device as one source knows it.
#[derive(Debug)]
struct Link {
    position: Option<usize>,
    clock: Follower,
}

/// A process or a session, whose ids are its own.
#[derive(Debug, Default)]
struct Source {
    /// A process's id and the namespace of that.
    pid: Option<(u32, Option<u64>)>,
    /// The position of each kind, device and name, packed.
    series: FxHashMap<u64, usize>,
    last: (u64, usize),
    links: FxHashMap<DeviceId, Link>,
    /// Bytes allocated less bytes freed. A release can come here before its allocation.
    held: FxHashMap<Option<usize>, i128>,
}

/// Where some events are from.
#[derive(Clone, Copy, Debug)]
pub struct Origin<'a> {
    /// What tells their process or session from the others.
    pub source: u64,
    /// What their ids stand for.
    pub dictionary: &'a Dictionary,
    /// What to add to their host times to put them on the clock that all sources share.
    pub to_common_ns: u64,
}

/// Judges events as a report does, and adds them up as they come.
#[derive(Debug, Default)]
pub struct Meter {
    totals: Totals,
    outstanding: Outstanding,
    sources: FxHashMap<u64, Source>,
}

impl Meter {
    /// Takes in events that have ended, or never will.
    pub fn add(&mut self, origin: Origin<'_>, events: &[Event]) {
        let Source { series, last, links, held, .. } =
            self.sources.entry(origin.source).or_insert_with(|| {
                let pid = origin.dictionary.process().map(|it| (it.pid, it.pid_namespace));
                Source { pid, ..Source::default() }
            });
        let (totals, mut rest) = (&mut self.totals, events);
        // Commands come in runs on one device, and what a run needs is looked up once.
        for run in events.chunk_by(|a, b| a.device() == b.device()) {
            let link = run[0].device().map(|id| {
                let link = links.entry(id).or_insert_with(|| Link {
                    position: origin.dictionary.device(id).map(|it| totals.device(it)),
                    clock: Follower::default(),
                });
                link.clock.follow(id, run);
                link
            });
            let (device, mut clock) = link.map_or((None, None), |it| (it.position, it.clock.get()));
            for (index, event) in run.iter().enumerate() {
                let is_withdrawn = event.status().state() == Some(State::Withdrawn);
                let Some(kind) = event.kind().filter(|_| !is_withdrawn) else { continue };
                let outcome = judge(&rest[index..], clock.as_deref_mut(), origin.dictionary);
                let packed = subject_key(event, kind);
                if last.0 != packed {
                    let name = || event.name().and_then(|id| origin.dictionary.name(id));
                    let find =
                        || totals.series((kind, event.flags().has(Flags::COMMAND)), name(), device);
                    *last = (packed, *series.entry(packed).or_insert_with(find));
                }
                let bytes = counted_bytes(event, kind);
                totals.add(last.1, event, outcome, bytes);
                match (outcome, kind, held_bytes(event)) {
                    (Outcome::Refused, ..) => {}
                    (_, Kind::Allocate | Kind::Free, Some(bytes))
                        if !event.flags().has(Flags::COUNT_ONLY) =>
                    {
                        let sign = if kind == Kind::Allocate { 1 } else { -1 };
                        *held.entry(device).or_default() += sign * i128::from(bytes);
                        totals.note_memory(device);
                    }
                    _ => {}
                }
                if let (Outcome::Timed(timing), Some(device)) = (outcome, device)
                    && is_device_work(kind, timing.on_device)
                {
                    let start_ns = timing.start_ns.wrapping_add(origin.to_common_ns);
                    totals.occupy(device, start_ns, timing.duration_ns, event.status().weight());
                }
            }
            rest = &rest[run.len()..];
        }
        for (&id, link) in links {
            let stated = origin.dictionary.clock_rate(id).map(|_| true);
            let fitted = link.clock.get().map(|clock| clock.fit().wrong_rate().is_some());
            if let Some((device, is_wrong)) = link.position.zip(stated.or(fitted)) {
                totals.note_clock(device, is_wrong);
            }
        }
    }

    /// Forgets all that was unfinished, for [`add_open`](Self::add_open) to find anew.
    pub fn forget_open(&mut self) {
        self.totals.forget_open();
        self.outstanding = Outstanding::default();
    }

    /// Notes those of `events` that are still open at the host time `now_ns`.
    pub fn add_open(&mut self, origin: Origin<'_>, events: &[Event], now_ns: u64) {
        let is_open =
            |event: &&Event| event.is_outstanding() && !event.flags().has(Flags::COUNT_ONLY);
        let is_work = |event: &Event| {
            event.kind().is_some_and(|it| is_device_work(it, event.flags().has(Flags::COMMAND)))
        };
        let mut last = None;
        for event in events.iter().filter(is_open) {
            self.outstanding.add(origin, event, now_ns, |device| self.totals.device(device));
            let Some(id) = event.device().filter(|_| is_work(event)) else { continue };
            if last.is_none_or(|(known, _)| known != id) {
                last = origin.dictionary.device(id).map(|it| (id, self.totals.device(it)));
            }
            let name = || totals::label_of(event.name().and_then(|id| origin.dictionary.name(id)));
            if let Some((_, device)) = last {
                self.totals.note_open(device, now_ns.saturating_sub(event.host_begin_ns()), name);
            }
        }
    }

    /// Forgets a source that has ended. The memory that it still held goes with it.
    pub fn end(&mut self, source: u64) {
        self.sources.remove(&source);
    }

    /// The totals so far.
    pub fn snapshot(&mut self) -> Snapshot {
        let mut held = FxHashMap::<_, u64>::default();
        // After an `exec`, a later source has the same process id, and the memory has gone.
        let mut latest = FxHashMap::default();
        for (&id, pid) in self.sources.iter().filter_map(|(id, it)| Some((id, it.pid?))) {
            latest.entry(pid).and_modify(|it| *it = id.max(*it)).or_insert(id);
        }
        let current =
            self.sources.iter().filter(|(id, it)| it.pid.is_none_or(|pid| latest[&pid] == **id));
        for (_, source) in current {
            // A queue frees on its own device what a context with several allocated on none.
            let moved: i128 =
                source.held.iter().filter_map(|(on, &bytes)| on.map(|_| bytes.min(0))).sum();
            for (&device, &bytes) in &source.held {
                let bytes = if device.is_none() { bytes + moved } else { bytes };
                let sum = held.entry(device).or_default();
                *sum = sum.saturating_add(bytes.clamp(0, u64::MAX.into()) as u64);
            }
        }
        Snapshot {
            open_calls: self.outstanding.calls(),
            oldest_commands: self.outstanding.commands(),
            ..self.totals.snapshot(|device| held.get(&device).copied().unwrap_or(0))
        }
    }
}

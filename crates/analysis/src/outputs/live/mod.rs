//! Running totals of a recording in progress, in memory that does not grow with its events.

mod clocks;
mod outstanding;
mod snapshot;
mod totals;

pub use snapshot::{
    BOUNDS_NS, Backlog, Bucket, DeviceLabel, DeviceTotals, OTHER, Series, Snapshot, Unfinished,
};

use crate::base::{HostNs, NameMap, ToWallClock, WallNs};
use crate::resolve::{Effect, HeldMemory, MemoryChange, Provenance, ResolvedEvent};
use crate::rules::{counted_bytes, is_device_work, subject_key};
use clocks::Follower;
use kernelscope_trace::{DeviceId, Dictionary, Event, Flags, Record, State};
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
    series: NameMap<usize>,
    links: FxHashMap<DeviceId, Link>,
    /// Bytes allocated less bytes freed. A release can come here before its allocation.
    held: FxHashMap<Option<u32>, i128>,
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

/// Resolves events as a report does, and adds them up as they come.
#[derive(Debug, Default)]
pub struct Meter {
    totals: Totals,
    outstanding: Outstanding,
    sources: FxHashMap<u64, Source>,
}

impl Meter {
    /// Takes in events that have ended, or never will.
    pub fn add(&mut self, origin: Origin<'_>, events: &[Event]) {
        let Source { series, links, held, .. } =
            self.sources.entry(origin.source).or_insert_with(|| {
                let pid = origin.dictionary.process().map(|it| (it.pid, it.pid_namespace));
                Source { pid, ..Source::default() }
            });
        let (totals, mut rest, mut event) = (&mut self.totals, events, ResolvedEvent::BLANK);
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
            let from = Provenance {
                // The live figures have no latency, which alone depends on the time base.
                time_base: Default::default(),
                dictionary: origin.dictionary,
                process: 0,
                device: device.map(|position| position as u32),
                to_wall_clock: ToWallClock(origin.to_common_ns),
                recording_end: HostNs(0),
            };
            for (index, stored) in run.iter().enumerate() {
                if stored.kind().is_none() || stored.status().state() == Some(State::Withdrawn) {
                    continue;
                }
                event.resolve(&Record::plain(stored), &rest[index..], clock.as_deref_mut(), &from);
                let name = || stored.name().and_then(|id| origin.dictionary.name(id));
                let new_series = || totals.series((event.kind, event.is_command), name(), device);
                let series =
                    *series.get(stored.name(), subject_key(stored, event.kind), new_series);
                totals.add(series, stored, event.outcome, counted_bytes(stored, event.kind));
                if let Some(change) = MemoryChange::of(&event, stored) {
                    *held.entry(change.place).or_default() += match change.effect {
                        Effect::Allocate(bytes) => i128::from(bytes),
                        Effect::Release(bytes) => -i128::from(bytes),
                        Effect::ProcessEnds => 0,
                    };
                    totals.note_memory(device);
                }
                if let Some((device, span)) = device.zip(event.busy_ns()) {
                    totals.occupy(device, span, event.weight);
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
        let mut held = HeldMemory::default();
        // After an `exec`, a later source has the same process id, and the memory has gone.
        let mut latest = FxHashMap::default();
        for (&id, pid) in self.sources.iter().filter_map(|(id, it)| Some((id, it.pid?))) {
            latest.entry(pid).and_modify(|it| *it = id.max(*it)).or_insert(id);
        }
        let current =
            self.sources.iter().filter(|(id, it)| it.pid.is_none_or(|pid| latest[&pid] == **id));
        for (process, (_, source)) in (0..).zip(current) {
            // Allocations are applied first, since the order of the calls is not known here.
            let mut balances = Vec::from_iter(&source.held);
            balances.sort_by_key(|&(_, &balance)| balance < 0);
            for (&place, &balance) in balances {
                let bytes = balance.unsigned_abs().try_into().unwrap_or(u64::MAX);
                let effect =
                    if balance < 0 { Effect::Release(bytes) } else { Effect::Allocate(bytes) };
                held.apply(&MemoryChange { at_ns: WallNs(0), process, place, effect }, |_, _| {});
            }
        }
        let held = FxHashMap::from_iter(held.by_place());
        Snapshot {
            open_calls: self.outstanding.calls(),
            oldest_commands: self.outstanding.commands(),
            ..self
                .totals
                .snapshot(|device| held.get(&device.map(|at| at as u32)).copied().unwrap_or(0))
        }
    }
}

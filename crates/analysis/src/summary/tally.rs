//! Takes in batches, and keeps the running totals of a report.

use super::calibrate::Clocks;
use super::devices::Devices;
use super::narrowing::Narrowing;
use super::refusals::Refusals;
use super::rows::{Rows, Subjects};
use super::stalls::{Habits, Stalls};
use crate::clock::{self, Clock, Fit, TOLERANCE_NS};
use crate::counters::Attribution;
use crate::explain::{Explainer, Fact, Origin};
use crate::memory::{Change, Memory};
use crate::rules::{LOST_NAME, counted_bytes, held_bytes, is_device_work};
use crate::traffic::Traffic;
use crate::warnings::Anomalies;
use crate::{Outcome, judge, report};
use kernelscope_trace::attributes::{self, key};
use kernelscope_trace::{Batch, DeviceId, Event, Flags, Kind, Name, NameId, ProcessId, Record};
use rustc_hash::FxHashMap;

/// One trace.
#[derive(Debug)]
pub(super) struct Source {
    /// Its position among the traces.
    pub(super) position: usize,
    pub(super) host: String,
    pub(super) to_wall_clock: u64,
    /// The host times of its start and end.
    pub(super) span_ns: (u64, u64),
    /// Whether a budget skipped commands, and none of those around them are lost.
    pub(super) seeks_stalls: bool,
    /// Fitted clocks that no process has claimed yet.
    pub(super) clocks: Clocks,
    /// Each process's position in the tally.
    pub(super) processes: FxHashMap<Option<ProcessId>, usize>,
}

/// A device as one process knows it.
#[derive(Debug)]
pub(super) struct Link {
    pub(super) position: Option<usize>,
    pub(super) clock: Option<Clock>,
    /// The number of the last batch in which anchors were sought.
    sought_in: u64,
}

/// What one process's ids have been found to stand for.
#[derive(Debug, Default)]
pub(super) struct Process {
    pub(super) identity: Option<report::Process>,
    subjects: Subjects,
    pub(super) links: FxHashMap<DeviceId, Link>,
    habits: Habits,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) explainer: Explainer,
    pub(super) processes: Vec<Process>,
    pub(super) devices: Devices,
    pub(super) rows: Rows,
    /// Absent for a report on the whole run.
    pub(super) narrowing: Option<Narrowing>,
    pub(super) refusals: Refusals,
    pub(super) memory: Memory,
    pub(super) traffic: Traffic,
    pub(super) anomalies: Anomalies,
    pub(super) stalls: Stalls,
    /// Absent unless there are hardware counters.
    pub(super) attribution: Option<Attribution>,
    samples: u64,
    batches: u64,
}

/// The name that an id stands for.
pub(crate) fn name_of(batch: &Batch, id: Option<NameId>) -> Name {
    let lost = || Name { text: LOST_NAME.into(), ..Name::default() };
    id.and_then(|id| batch.dictionary.name(id)).unwrap_or_else(lost)
}

/// The explainer takes events this many at a time, while they are still in the cache.
const STRIDE: usize = 256;

/// For each stride of a batch but the first, a wall-clock time before which nothing from there on
/// begins. The last comes first.
fn horizons(batch: &Batch, to_wall_clock: u64, mut earliest: u64) -> Vec<u64> {
    let strides = batch.events().chunks(STRIDE).skip(1).rev().map(|stride| {
        let begins = stride.iter().map(|event| event.host_begin_ns().wrapping_add(to_wall_clock));
        earliest = begins.fold(earliest, u64::min);
        earliest
    });
    strides.collect()
}

impl Tally {
    /// No later batch has an event that begins before `unread_from_ns`.
    pub(super) fn add(&mut self, source: &mut Source, batch: &Batch, unread_from_ns: u64) {
        let Some(&process) = source.processes.get(&batch.process) else { return };
        self.batches += 1;
        if self.processes[process].identity.is_none() {
            let identity = batch.dictionary.process().map(|it| (it.pid, it.name));
            self.processes[process].identity = identity.map(|(pid, name)| report::Process {
                pid,
                name,
                recording: source.position,
            });
        }
        let mut horizons = horizons(batch, source.to_wall_clock, unread_from_ns);
        let (mut records, mut until_horizon) = (batch.records(), STRIDE);
        let mut rest = batch.events();
        // Commands come in runs on one device, and what a run needs is looked up once.
        while let Some(first) = rest.first() {
            let length = rest.iter().take_while(|event| event.device() == first.device()).count();
            let mut link =
                first.device().map(|device| self.take_link(source, process, device, batch));
            for (index, record) in records.by_ref().take(length).enumerate() {
                let (position, clock) =
                    link.as_mut().map_or((None, None), |it| (it.position, it.clock.as_mut()));
                let outcome = judge(&rest[index..], clock, &batch.dictionary);
                let narrowing = self.narrowing.as_mut();
                let Source { to_wall_clock, span_ns, .. } = *source;
                if narrowing.is_none_or(|it| it.admits(record.event, to_wall_clock, span_ns.1)) {
                    self.count(batch, record, outcome, (process, position), source);
                } else {
                    self.pass_over(record, outcome, (process, position), source);
                }
                if source.seeks_stalls {
                    self.follow(record, outcome, (process, position), source);
                }
                until_horizon -= 1;
                if until_horizon == 0 {
                    until_horizon = STRIDE;
                    horizons.pop().inspect(|&time| self.explainer.advance(time));
                }
            }
            self.processes[process].links.extend(first.device().zip(link));
            rest = &rest[length..];
        }
    }

    #[inline(never)]
    fn follow(
        &mut self,
        record: Record<'_>,
        outcome: Outcome,
        place: (usize, Option<usize>),
        source: &Source,
    ) {
        let habits = &mut self.processes[place.0].habits;
        if let Some(step) = habits.step(record, outcome, place, source.to_wall_clock) {
            self.stalls.add(step);
        }
    }

    fn take_link(
        &mut self,
        source: &mut Source,
        process: usize,
        device: DeviceId,
        batch: &Batch,
    ) -> Link {
        let mut link = self.processes[process].links.remove(&device).unwrap_or_else(|| Link {
            position: batch
                .dictionary
                .device(device)
                .map(|it| self.devices.position(&source.host, it)),
            clock: source.clocks.remove(&(batch.process, device)),
            sought_in: 0,
        });
        // The calibration reads only some batches, and can miss a device that is seldom used.
        if link.clock.is_none()
            && std::mem::replace(&mut link.sought_in, self.batches) != self.batches
        {
            link.clock =
                clock::anchors(batch.events()).remove(&device).and_then(Fit::new).map(Clock::new);
            if let Some((position, rate)) = link.position.zip(batch.dictionary.clock_rate(device)) {
                self.devices.list[position].stated_rate = Some(rate);
            }
        }
        link
    }

    #[inline]
    fn count(
        &mut self,
        batch: &Batch,
        record @ Record { event, attributes, .. }: Record<'_>,
        outcome: Outcome,
        (process, device): (usize, Option<usize>),
        source: &Source,
    ) {
        let Some(kind) = event.kind() else { return };
        let (flags, is_count) = (event.flags(), event.flags().has(Flags::COUNT_ONLY));
        let is_whole_command = flags.has(Flags::COMMAND) && !flags.has(Flags::SKIPPED) && !is_count;
        if is_count && !flags.has(Flags::SKIPPED) && outcome != Outcome::Refused {
            self.anomalies.past_size_limit =
                self.anomalies.past_size_limit.saturating_add(event.count());
        }
        match outcome {
            Outcome::Refused => {
                self.spend_refused(event, process, source);
                return self.refusals.add(
                    &name_of(batch, event.call()).text,
                    attributes,
                    event.count(),
                );
            }
            Outcome::Timed(timing) => {
                self.samples += 1;
                self.anomalies.out_of_order += u64::from(timing.out_of_order);
            }
            Outcome::Failed if event.status().code() != 0 => {
                self.anomalies.add_failure(event, &batch.dictionary);
            }
            Outcome::Untimed if attributes::get(attributes, key::EXTENSION).is_some() => {
                self.anomalies.add_extension(name_of(batch, event.call()).text, event.count());
            }
            Outcome::Untimed
                if is_whole_command && !matches!(kind, Kind::Queue | Kind::Migrate) =>
            {
                self.anomalies.add_untimed(event.status().untimed_cause(), event.count());
            }
            _ => {}
        }
        let bytes = counted_bytes(event, kind);
        let subjects = &mut self.processes[process].subjects;
        let (position, row) = self.rows.of(
            subjects,
            batch,
            (event, kind),
            (process, device),
            &mut self.anomalies.merged,
        );
        row.add(event, outcome, bytes);
        row.bound_memory(self.samples);
        self.traffic.add((record, kind), outcome, process, true);
        self.take_effect((record, kind), outcome, (process, device), source, Some(position));
    }

    /// Takes in an event from outside the window. It has no row, but can run or hold memory inside.
    #[inline(never)]
    fn pass_over(
        &mut self,
        record: Record<'_>,
        outcome: Outcome,
        (process, device): (usize, Option<usize>),
        source: &Source,
    ) {
        let Some((kind, narrowing)) = record.event.kind().zip(self.narrowing.as_mut()) else {
            return;
        };
        self.traffic.add((record, kind), outcome, process, false);
        let (event, flags) = (record.event, record.event.flags());
        if let Some(device) = device.filter(|_| source.seeks_stalls && flags.has(Flags::COMMAND)) {
            narrowing.add_sampled_outside((event, kind), outcome, (process, device));
        }
        let begin = event.host_begin_ns().wrapping_add(source.to_wall_clock);
        if outcome == Outcome::Refused {
            self.spend_refused(event, process, source);
        } else if begin < narrowing.window.time.end() || kind == Kind::PageFault {
            // A kernel that was launched in the window can fault after the window's end.
            self.take_effect((record, kind), outcome, (process, device), source, None);
        } else if let Some((attribution, device)) = self.attribution.as_mut().zip(device) {
            // It can share the window's last sample, whose activity would otherwise seem a stranger's.
            let (to_wall_clock, end_ns) = (source.to_wall_clock, source.span_ns.1);
            let origin = Origin { process, device: Some(device), to_wall_clock, end_ns };
            attribution.observe(device, &Fact::new(record, kind, outcome, origin, None));
        }
    }

    /// Counts a refused call as time in the driver. The call did nothing, whatever it asked for.
    #[cold]
    fn spend_refused(&mut self, refused: &Event, process: usize, source: &Source) {
        if refused.call().is_none() || refused.flags().has(Flags::COUNT_ONLY) {
            return;
        }
        let event = Event::new(Kind::Other, Flags::NONE, refused.call(), refused.host_begin_ns())
            .with_thread(refused.thread())
            .with_host_end(refused.host_last_ns())
            .with_status(refused.status());
        let &Source { to_wall_clock, span_ns: (_, end_ns), .. } = source;
        let origin = Origin { process, device: None, to_wall_clock, end_ns };
        let record = Record::plain(&event);
        self.explainer.add(Fact::new(record, Kind::Other, Outcome::Refused, origin, None));
    }

    /// Adds an event to the busy time, the memory and the explanation.
    #[inline(always)]
    fn take_effect(
        &mut self,
        (record @ Record { event, .. }, kind): (Record<'_>, Kind),
        outcome: Outcome,
        (process, device): (usize, Option<usize>),
        &Source { to_wall_clock, span_ns, .. }: &Source,
        row: Option<usize>,
    ) {
        if let (Outcome::Timed(timing), Some(device)) = (outcome, device)
            && is_device_work(kind, timing.on_device)
        {
            // A session can be handed commands that ran before it began.
            let [start, end] = [0, timing.duration_ns].map(|ns| {
                let ns = timing.start_ns.saturating_add(ns);
                ns.max(span_ns.0).min(span_ns.1).wrapping_add(to_wall_clock)
            });
            let busy = self.devices.list[device].busy.get_or_insert_default();
            match &self.narrowing {
                None => busy.add(start, end),
                Some(it) => it.window.time.clip(start, end).for_each(|it| busy.add(it.0, it.1)),
            }
        }
        let is_count = event.flags().has(Flags::COUNT_ONLY);
        if matches!(kind, Kind::Allocate | Kind::Free)
            && let Some(bytes) = held_bytes(event).filter(|_| !is_count)
        {
            let (time, change) = match kind {
                Kind::Allocate => (event.host_last_ns(), Change::Allocate { device, bytes }),
                _ => (event.host_begin_ns(), Change::Free { device, bytes }),
            };
            self.memory.add(time.wrapping_add(to_wall_clock), process, change);
        }
        if kind == Kind::Range && is_count {
            return;
        }
        if is_count || event.flags().has(Flags::SKIPPED) {
            self.explainer.note_gap();
        } else {
            let origin = Origin { process, device, to_wall_clock, end_ns: span_ns.1 };
            let fact = Fact::new(record, kind, outcome, origin, row);
            if let Some((attribution, device)) = self.attribution.as_mut().zip(device) {
                attribution.observe(device, &fact);
            }
            self.explainer.add(fact);
        }
    }

    /// Promises that no event still to come begins before this wall-clock time.
    pub(super) fn advance(&mut self, time: u64) {
        self.memory.advance(time);
        self.traffic.advance(time);
        self.stalls.advance(time);
        self.explainer.advance(time);
        self.attribution.iter_mut().for_each(|it| it.advance(time, &self.devices));
        // An aligned start can lie before its call by as much as the checks let pass.
        let time = time.saturating_sub(2 * TOLERANCE_NS as u64);
        self.devices
            .list
            .iter_mut()
            .filter_map(|used| used.busy.as_mut())
            .for_each(|busy| busy.advance(time));
    }
}

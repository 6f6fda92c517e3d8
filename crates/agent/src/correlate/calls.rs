//! The calls that have not returned, or whose activity records may still arrive.
//!
//! A call has an open record in the trace from its start. A call's *effects* are the commands, allocations and releases
//! that it causes. The first effect takes over the call's record. Further effects, such as a graph's nodes, get their
//! own records.

use super::by_id::ById;
use super::{Batched, Expected, QueueKey};
use crate::recorder::{self, Recorder, collectives};
use kernelscope_record::control::Field;
use kernelscope_record::region::Slot;
use kernelscope_record::{DeviceId, Event, EventId, Flags, Kind, NameId, Record, State, Status};
use rustc_hash::FxHashMap;
use std::marker::PhantomData;

/// How a call has returned.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Outcome {
    Accepted,
    /// The call added a node to a graph, and queued nothing.
    Captured,
    /// The call failed. The error gets its own record.
    Refused,
    /// The call waited for the device, and then returned the device's fault.
    Faulted,
}

/// A point in time, on the host's clock and in the sequence of buffers that are lent to the API.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) ns: u64,
    /// The serial number of the newest buffer.
    pub(crate) buffer: u64,
}

struct Call<B> {
    /// The call's record as it was opened.
    event: Event,
    expected: Expected,
    queue: Option<QueueKey>,
    slot: Option<Slot>,
    first_buffer: u64,
    returned: Option<Moment>,
    /// What the API reported before the call had returned.
    early: Vec<Event>,
    has_effect: bool,
    /// Whether the call's command is known to have finished, though the API has not delivered its times.
    is_finished: bool,
    /// Whether a forced flush took the kernel's record before the kernel had finished. The kernel will never have
    /// times. Its record stays open until the kernel is known to have finished, since the kernel can still hang or
    /// fault.
    was_taken_early: bool,
    backend: PhantomData<B>,
}

/// Where commands are known to have finished.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Scope {
    Queue(u32),
    Context(usize),
}

#[derive(Default)]
pub(crate) struct Calls<B> {
    calls: ById<Call<B>>,
    /// The newest correlation id, extended to 64 bits.
    newest: u64,
    /// How many of the calls have returned.
    returned: usize,
    /// For each scope, a time by which every call that had returned has a finished command. [`sweep`](Self::sweep)
    /// applies these times.
    finished_ns: FxHashMap<Scope, u64>,
}

/// Writes a record with the event's own thread and times.
pub(crate) fn write(event: &Event) -> Option<Slot> {
    Recorder::with(|recorder| recorder.write_for_another(Record::plain(event)))
}

impl<B: Batched> Call<B> {
    fn end_ns(&self) -> u64 {
        self.returned.map_or(self.event.host_begin_ns(), |it| it.ns)
    }

    /// Overwrites the call's open record with `event`, or appends `event` if there is none. The call keeps the slot
    /// if `event` is open too.
    fn store(&mut self, event: &Event) {
        self.slot = match self.slot.take() {
            Some(slot) => slot.replace(event),
            None => write(event).filter(|_| event.status().state().is_some_and(State::is_open)),
        };
    }

    fn withdraw(&mut self) {
        if let Some(slot) = self.slot.take() {
            slot.close(Status::new(State::Withdrawn));
        }
    }

    /// Closes the record as a plain host call, which caused no separately recorded work.
    fn store_alone(&mut self, kind: Kind) {
        let opened = &self.event;
        let is_gate = self.expected == Expected::Gate && kind == Kind::Queue;
        let flags =
            Flags::NONE.with(Flags::BLOCKING, kind == Kind::Wait).with(Flags::COMMAND, is_gate);
        let mut event = Event::new(kind, flags, opened.call(), opened.host_begin_ns())
            .with_host_end(self.end_ns())
            .with_thread(opened.thread())
            .with_id(opened.id())
            .with_status(Status::new(if is_gate { State::Untimed } else { State::Done }));
        if is_gate || kind == Kind::Wait {
            event = event.with_device(opened.device()).with_queue(opened.queue());
        }
        self.store(&event);
    }

    /// An effect with this call's thread, id and times, and with this call's name unless the effect has its own call.
    fn adopt(&self, effect: Event) -> Event {
        let opened = &self.event;
        let effect = effect.with_thread(opened.thread()).with_id(opened.id());
        if effect.flags().has(Flags::COMMAND) {
            let flags = effect.flags().with(Flags::GRAPHABLE, self.expected == Expected::Kernel);
            return self.timed(effect.with_flags(flags));
        }
        // Of several allocations or releases in one call, the first has the call's time.
        match self.has_effect {
            false => self.timed(effect).with_status(Status::new(State::Done)),
            true => effect.with_name(opened.call()),
        }
    }

    fn timed(&self, event: Event) -> Event {
        event
            .with_call(event.call().or(self.event.call()))
            .with_host_begin(self.event.host_begin_ns())
            .with_host_end(self.end_ns())
    }

    /// `checked_ns` is when the command was last known to be unfinished.
    fn add_effect(&mut self, effect: Event, checked_ns: Option<u64>) {
        let mut event = self.adopt(effect);
        let is_open = event.status().state().is_some_and(State::is_open);
        if is_open && self.is_finished {
            event = event.with_status(Status::untimed(Some(B::NO_RECORD)));
        }
        self.has_effect = true;
        self.store(&event);
        // An unfinished command's record stays open for good, so the call's next effect must not take it over.
        if let Some((slot, checked_ns)) = self.slot.take().zip(checked_ns) {
            slot.note_checked(State::Queued, checked_ns);
        }
    }

    fn add_early_effects(&mut self) {
        std::mem::take(&mut self.early)
            .into_iter()
            .for_each(|effect| self.add_effect(effect, None));
    }

    /// Closes the call's record, now that no activity record can arrive. Returns false for a kernel that had no
    /// activity record.
    fn retire(&mut self) -> bool {
        let is_lost = !self.has_effect && self.expected == Expected::Kernel;
        match self.has_effect {
            true if self.was_taken_early => self.close_untimed(),
            true => self.withdraw(),
            false if is_lost => self.close_untimed(),
            false => self.store_alone(Kind::Other),
        }
        !is_lost
    }

    /// Leaves the call's command counted and named, with no times.
    fn close_untimed(&mut self) {
        let status = Status::untimed(Some(match self.was_taken_early {
            true => B::TAKEN_EARLY,
            false => B::NO_RECORD,
        }));
        match self.slot.take() {
            Some(slot) => {
                slot.set_host_end(self.end_ns());
                slot.close(status);
            }
            None => self.store(&self.event.with_host_end(self.end_ns()).with_status(status)),
        }
    }
}

impl<B: Batched> Calls<B> {
    /// The id for the API's correlation id, which has 32 bits and wraps.
    #[inline]
    pub(crate) fn id(&mut self, correlation: u32) -> EventId {
        self.newest = self.extend(correlation).max(self.newest);
        self.known_id(correlation)
    }

    /// [`id`](Self::id), for a correlation id that has been seen before, or that may be invalid.
    #[inline]
    pub(crate) fn known_id(&self, correlation: u32) -> EventId {
        EventId::correlated(self.extend(correlation))
    }

    #[inline]
    fn extend(&self, correlation: u32) -> u64 {
        let ahead = correlation.wrapping_sub(self.newest as u32).cast_signed();
        self.newest.checked_add_signed(ahead.into()).unwrap_or(correlation.into())
    }

    /// True unless the command with this id is known to have finished.
    #[inline]
    pub(crate) fn is_pending(&self, id: EventId) -> bool {
        self.calls.get(id).is_some_and(|it| !it.is_finished)
    }

    /// How many calls the API has given ids to.
    pub(crate) fn call_count(&self) -> u64 {
        self.newest
    }

    /// Whether the API still owes records for calls that have returned.
    pub(crate) fn awaits_records(&self) -> bool {
        self.returned != 0
    }

    pub(crate) fn device_of(&self, id: EventId) -> Option<DeviceId> {
        self.calls.get(id)?.event.device()
    }

    pub(crate) fn name_of(&self, id: EventId) -> Option<NameId> {
        self.calls.get(id)?.event.call()
    }

    pub(crate) fn expected(&self, id: EventId) -> Option<Expected> {
        self.calls.get(id).map(|it| it.expected)
    }

    /// The contexts that have unfinished commands, each with the record of its first unfinished command.
    pub(crate) fn busy_contexts(&self) -> FxHashMap<usize, Event> {
        let pending =
            self.calls.values().rev().filter(|it| it.expected.is_command() && !it.is_finished);
        pending.filter_map(|it| Some((it.queue?.context, it.event))).collect()
    }

    /// The launcher warns of a process that dies while any call awaits its records.
    fn count_returned(&mut self, returned: usize) {
        match (std::mem::replace(&mut self.returned, returned), returned) {
            (0, 1..) => recorder::add(Field::Unflushed, 1),
            (1.., 0) => recorder::subtract(Field::Unflushed, 1),
            _ => {}
        }
    }

    /// Opens the record of a call, on the call's thread. The several driver calls that one runtime call can
    /// make share an id, and so a record.
    #[inline(always)]
    pub(crate) fn open(
        &mut self,
        record: Record<'_>,
        expected: Expected,
        queue: Option<QueueKey>,
        buffer: u64,
    ) {
        let Some(id) = record.event.id() else { return };
        match self.calls.get_mut(id) {
            Some(earlier) => {
                let had_returned = earlier.returned.take().is_some();
                self.count_returned(self.returned - usize::from(had_returned));
            }
            None => {
                let collective =
                    (expected == Expected::Kernel).then(collectives::of_launch).flatten();
                let record = Record {
                    attributes: collective.as_deref().unwrap_or(record.attributes),
                    ..record
                };
                let (slot, thread) =
                    Recorder::with(|it| (it.write_if_room(record), it.thread_id()));
                self.calls.insert(
                    id,
                    Call {
                        event: record.event.with_thread(thread),
                        expected,
                        queue,
                        slot,
                        first_buffer: buffer,
                        returned: None,
                        early: Vec::new(),
                        has_effect: false,
                        is_finished: false,
                        was_taken_early: false,
                        backend: PhantomData,
                    },
                );
            }
        }
    }

    /// Notes that a call has returned, with the outcome that it had.
    #[inline(always)]
    pub(crate) fn close(&mut self, id: EventId, at: Moment, outcome: Outcome) {
        let Some(call) = self.calls.get_mut(id).filter(|it| it.returned.is_none()) else { return };
        call.returned = Some(at);
        let awaits_records = match (outcome, call.expected) {
            (Outcome::Accepted, expected) if expected.is_command() => {
                if let Some(slot) = &call.slot {
                    slot.set_host_end(at.ns);
                    slot.advance(State::Queued, 1);
                }
                true
            }
            // An open record would look like a call in progress.
            (Outcome::Accepted, Expected::Allocations) | (Outcome::Refused, _) => {
                call.withdraw();
                outcome == Outcome::Accepted
            }
            (Outcome::Accepted, _) if !call.early.is_empty() => false,
            _ => {
                let kind = match outcome {
                    Outcome::Faulted => Kind::Wait,
                    Outcome::Captured => Kind::Other,
                    _ => call.event.kind().unwrap_or(Kind::Other),
                };
                call.store_alone(kind);
                call.has_effect = true;
                false
            }
        };
        let has_early = !call.early.is_empty();
        if has_early {
            call.add_early_effects();
        }
        // The call must stay known, so that the records which repeat it can be skipped.
        let has_repeats = call.expected == Expected::Repeats && outcome == Outcome::Accepted;
        match awaits_records && !(has_early && call.expected == Expected::Kernel) || has_repeats {
            true => self.count_returned(self.returned + 1),
            false => self.calls.remove(id),
        }
    }

    /// Records an effect of a call. Returns the effect if the call is not tracked.
    #[inline]
    pub(crate) fn add_effect(
        &mut self,
        id: EventId,
        effect: Event,
        checked_ns: Option<u64>,
    ) -> Option<Event> {
        let Some(call) = self.calls.get_mut(id) else { return Some(effect) };
        if call.returned.is_none() {
            call.early.push(effect);
            return None;
        }
        if call.expected == Expected::Kernel && effect.status().state() == Some(State::Untimed) {
            (call.was_taken_early, call.has_effect) = (true, true);
            return None;
        }
        call.add_effect(effect, checked_ns);
        if let Some(queue) = call.queue.filter(|_| effect.times().end.is_some()) {
            let finished_ns = self.finished_ns.entry(Scope::Queue(queue.id)).or_default();
            *finished_ns = call.event.host_begin_ns().max(*finished_ns);
        }
        if call.expected == Expected::Kernel && effect.kind() == Some(Kind::Kernel) {
            self.calls.remove(id);
            self.count_returned(self.returned - 1);
        }
        None
    }

    /// Notes that a wait which began at `began_ns` has seen these commands finish, with all earlier commands on their
    /// queues.
    pub(crate) fn note_finished(&mut self, commands: impl Iterator<Item = EventId>, began_ns: u64) {
        for call in commands.filter_map(|id| self.calls.get(id)) {
            if let Some((queue, returned)) = call.queue.zip(call.returned) {
                let finished_ns = self.finished_ns.entry(Scope::Queue(queue.id)).or_default();
                *finished_ns = returned.ns.min(began_ns).max(*finished_ns);
            }
        }
    }

    /// [`note_finished`](Self::note_finished), for all the commands of a context.
    pub(crate) fn note_context_finished(&mut self, context: usize, began_ns: u64) {
        self.finished_ns.insert(Scope::Context(context), began_ns);
    }

    /// What is expected of a call that had returned by `ns`, and whose command may not have finished.
    pub(crate) fn expected_if_pending(&self, id: EventId, ns: u64) -> Option<Expected> {
        let is_pending =
            |it: &&Call<B>| !it.is_finished && it.returned.is_some_and(|at| at.ns <= ns);
        self.calls.get(id).filter(is_pending).map(|it| it.expected)
    }

    /// Notes that a call's command had not finished at `ns`. For a graph, `node` is that command, if it is known.
    pub(crate) fn note_unfinished(&mut self, id: EventId, node: Option<Event>, ns: u64) {
        let Some(call) = self.calls.get_mut(id) else { return };
        if call.expected == Expected::Graph {
            let launch =
                call.event.with_host_end(call.end_ns()).with_status(Status::new(State::Queued));
            call.store(&node.map_or(launch, |node| call.adopt(node)));
        }
        call.slot.iter().for_each(|slot| slot.note_checked(State::Queued, ns));
    }

    /// Retires the calls that had returned by `ns` and have no record left in a buffer. `held_back` has the sorted
    /// serial numbers of the buffers with unread records. Returns the number of kernels that had no record.
    pub(crate) fn sweep(&mut self, ns: u64, held_back: &[u64]) -> u64 {
        let (finished_ns, mut returned, mut lost) = (&self.finished_ns, self.returned, 0);
        self.calls.retain(|call| {
            let Some(at) = call.returned.filter(|at| at.ns <= ns) else { return true };
            let next_held_back =
                held_back.get(held_back.partition_point(|&it| it < call.first_buffer));
            let is_running = call.was_taken_early && !call.is_finished;
            if next_held_back.is_none_or(|&buffer| buffer > at.buffer) && !is_running {
                lost += u64::from(!call.retire());
                returned -= 1;
                return false;
            }
            let scopes = call.queue.map(|it| [Scope::Queue(it.id), Scope::Context(it.context)]);
            let has_finished = |scope| finished_ns.get(&scope).is_some_and(|&ns| at.ns <= ns);
            if !call.is_finished
                && call.expected.is_command()
                && scopes.into_iter().flatten().any(has_finished)
            {
                call.is_finished = true;
                call.slot.iter().for_each(|slot| slot.set_seen(ns));
            }
            true
        });
        self.finished_ns.clear();
        self.count_returned(returned);
        lost
    }

    /// After a device fault, leaves the kernels whose records were taken early unfinished for good, so that they are
    /// suspects.
    pub(crate) fn leave_taken_early_unfinished(&mut self, device: Option<DeviceId>) {
        let mut returned = self.returned;
        self.calls.retain(|call| {
            let is_stranded =
                call.was_taken_early && !call.is_finished && call.event.device() == device;
            returned -= usize::from(is_stranded);
            !is_stranded
        });
        self.count_returned(returned);
    }

    /// Forgets all calls, and ends their records untimed. At an exit, a call in progress stays open.
    pub(crate) fn abandon(&mut self, at: Moment, is_exiting: bool) {
        self.calls.retain(|call| {
            if !is_exiting || call.was_taken_early {
                call.returned.get_or_insert(at);
                call.add_early_effects();
                match call.slot {
                    None if call.has_effect && !call.was_taken_early => {}
                    None if !call.expected.is_command() => call.store_alone(Kind::Other),
                    _ => call.close_untimed(),
                }
            }
            false
        });
        self.count_returned(0);
    }
}

//! Gathers what a process left unfinished, from its events in any order.

use super::fault::Fault;
use crate::names::short_kernel;
use crate::summary::tally::name_of;
use kernelscope_trace::{
    Batch, Device, DeviceId, Event, EventId, Flags, Kind, NameId, QueueId, Record, State, Status,
    attributes,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

/// About the most bytes that a trace's commands and user events may take. Batches come oldest
/// first, and it is the oldest that hold up the rest.
pub(super) const ROOM_BYTES: usize = 48 << 20;
/// The barriers without an event that are kept for a queue. Nothing tells when they have ended.
const BARRIERS_KEPT: usize = 64;

/// The short names of the report's operations, by their whole names.
pub(super) type ShortNames<'a> = FxHashMap<&'a str, &'a str>;

/// What a device's records can tell.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Model {
    /// OpenCL's queues, whose commands have states.
    Queues,
    Streams,
    /// The first release recorded a CUDA call or command only once it had ended. A command that is
    /// open there merely lacks its times.
    EndsOnly,
}

impl Model {
    fn of(device: &Device) -> Self {
        match device.api.as_str() {
            _ if device.streams => Self::Streams,
            "cuda" => Self::EndsOnly,
            _ => Self::Queues,
        }
    }
}

/// A call, command or user event that is not known to have ended.
#[derive(Debug)]
pub(super) struct Item {
    pub(super) kind: Kind,
    pub(super) flags: Flags,
    pub(super) status: Status,
    pub(super) id: Option<EventId>,
    pub(super) call: Option<NameId>,
    pub(super) name: Option<NameId>,
    pub(super) thread: u32,
    pub(super) device: Option<DeviceId>,
    pub(super) queue: Option<QueueId>,
    /// Whether its device has streams. [`Remains::close`] sets it.
    pub(super) on_streams: bool,
    pub(super) begin_ns: u64,
    pub(super) waits: Box<[u64]>,
}

impl Item {
    pub(super) fn is_in(&self, state: State) -> bool {
        self.status.state() == Some(state)
    }

    /// Whether it is a command that the driver has, and has not been seen to finish.
    pub(super) fn is_pending(&self) -> bool {
        matches!(self.status.state(), Some(State::Queued | State::Submitted | State::Running))
    }

    /// Whether it is a command that may be running on its device, and is more than a marker.
    pub(super) fn is_unfinished_work(&self) -> bool {
        self.flags.has(Flags::COMMAND)
            && self.kind != Kind::Queue
            && self.status.state().is_some_and(State::is_open)
    }

    /// Whether it holds up a stream for a time that is not recorded, as a host function does.
    pub(super) fn is_gate(&self) -> bool {
        self.on_streams && self.is_in(State::Untimed)
    }

    pub(super) fn is_user_event(&self) -> bool {
        self.kind == Kind::UserEvent && self.is_in(State::Done)
    }

    /// When the driver last gave its state.
    pub(super) fn checked_ns(&self) -> Option<u64> {
        let after_ns = self.status.checked_after_ns().filter(|_| self.is_pending())?;
        Some(self.begin_ns.saturating_add(after_ns))
    }
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    pub(super) in_order: Option<bool>,
    /// Commands whose calls began by then have been flushed, or else have ended.
    pub(super) flushed_ns: u64,
    /// When a command was last seen to have ended.
    pub(super) progress_ns: u64,
    /// On a stream, what was enqueued before this time has ended.
    passed_ns: u64,
    barriers: VecDeque<Item>,
}

#[derive(Debug, Default)]
pub(super) struct Remains {
    pub(super) pid: Option<u32>,
    pub(super) items: Vec<Item>,
    pub(super) queues: FxHashMap<QueueId, Queue>,
    pub(super) faults: Vec<Fault>,
    pub(super) unfinished_commands: u64,
    /// Whether some commands have no record of their own, or there was no room for them here.
    pub(super) has_gaps: bool,
    user_events: FxHashMap<u64, Item>,
    /// User events whose completion has been read before their creation.
    completed_early: FxHashSet<u64>,
    names: FxHashMap<Option<NameId>, String>,
    short_names: FxHashMap<Option<NameId>, String>,
    models: FxHashMap<DeviceId, Model>,
    /// When the latest wait for a whole device began, of those that returned.
    drained_ns: FxHashMap<Option<DeviceId>, u64>,
}

impl Remains {
    pub(super) fn add(&mut self, batch: &Batch, room_bytes: &mut usize) {
        self.pid = self.pid.or_else(|| batch.dictionary.process().map(|it| it.pid));
        for run in
            batch.events().chunk_by(|a, b| (a.queue(), a.device()) == (b.queue(), b.device()))
        {
            if let Some(id) = run[0].device().filter(|id| !self.models.contains_key(id)) {
                self.models.extend(batch.dictionary.device(id).map(|it| (id, Model::of(&it))));
            }
            if let Some(queue) = run[0].queue() {
                let queue = self.queues.entry(queue).or_default();
                run.iter().for_each(|event| queue.note(event));
            }
        }
        for record @ Record { event, .. } in batch.records() {
            let (Some(kind), Some(state)) = (event.kind(), event.status().state()) else {
                continue;
            };
            let is_command = event.flags().has(Flags::COMMAND);
            match (kind, state) {
                (Kind::Range, _) => {}
                _ if event.flags().has(Flags::COUNT_ONLY) => self.has_gaps = true,
                _ if event.is_outstanding() => {
                    if self.model(event) == Some(Model::EndsOnly) {
                        continue;
                    }
                    self.unfinished_commands += u64::from(is_command && state != State::InCall);
                    // There is about one open call for a thread, so those always have room.
                    if state == State::InCall || self.take_room(record, room_bytes) {
                        let item = self.item(batch, record, kind);
                        self.items.push(item);
                    }
                }
                (Kind::UserEvent, State::Done) => self.add_user_event(batch, record, room_bytes),
                (Kind::Queue, State::Done) if !is_command => {
                    if let Some(queue) = event.queue() {
                        let in_order = attributes::get(record.attributes, "in_order");
                        self.queues.entry(queue).or_default().in_order =
                            in_order.map(|it| matches!(it, attributes::Value::Bool(true)));
                    }
                }
                (Kind::Queue, State::Untimed) => self.add_barrier(batch, record),
                // On a stream, such a command is known to have ended.
                (_, State::Untimed) if is_command => {
                    self.has_gaps |= self.model(event) != Some(Model::Streams);
                }
                (Kind::Wait, State::Done) if event.queue().is_none() && record.waits.is_empty() => {
                    let drained_ns = self.drained_ns.entry(event.device()).or_default();
                    *drained_ns = event.host_begin_ns().max(*drained_ns);
                }
                (_, State::Refused) => {
                    let fault = Fault::of(batch, record);
                    let fault = fault.filter(|_| self.take_room(record, room_bytes));
                    self.faults.extend(fault);
                }
                _ => {}
            }
        }
    }

    fn model(&self, event: &Event) -> Option<Model> {
        self.models.get(&event.device()?).copied()
    }

    pub(super) fn has_model(&self, model: Model) -> bool {
        self.models.values().any(|&it| it == model)
    }

    fn take_room(&mut self, record: Record<'_>, room_bytes: &mut usize) -> bool {
        let left = room_bytes.checked_sub(2 * size_of::<Item>() + size_of_val(record.waits));
        *room_bytes = left.unwrap_or(*room_bytes);
        self.has_gaps |= left.is_none();
        left.is_some()
    }

    fn item(&mut self, batch: &Batch, Record { event, waits, .. }: Record<'_>, kind: Kind) -> Item {
        for id in [event.call(), event.name()] {
            self.names.entry(id).or_insert_with(|| name_of(batch, id).text);
        }
        Item {
            kind,
            flags: event.flags(),
            status: event.status(),
            id: event.id(),
            call: event.call(),
            name: event.name(),
            thread: event.thread(),
            device: event.device(),
            queue: event.queue(),
            on_streams: false,
            begin_ns: event.host_begin_ns(),
            waits: waits.into(),
        }
    }

    fn add_user_event(&mut self, batch: &Batch, record: Record<'_>, room_bytes: &mut usize) {
        match (record.waits, record.event.id()) {
            (&[completed], _) => match self.user_events.remove(&completed) {
                Some(_) => *room_bytes += 2 * size_of::<Item>(),
                None => _ = self.completed_early.insert(completed),
            },
            (_, Some(id))
                if !self.completed_early.remove(&id.get())
                    && self.take_room(record, room_bytes) =>
            {
                let item = self.item(batch, record, Kind::UserEvent);
                self.user_events.insert(id.get(), item);
            }
            _ => {}
        }
    }

    fn add_barrier(&mut self, batch: &Batch, record: Record<'_>) {
        let Some(queue) = record.event.queue() else { return };
        let item = self.item(batch, record, Kind::Queue);
        let barriers = &mut self.queues.entry(queue).or_default().barriers;
        if barriers.len() == BARRIERS_KEPT {
            barriers.pop_front();
        }
        barriers.push_back(item);
    }

    /// Whether a call or a command is unfinished. A user event that nothing waits for is neither.
    pub(super) fn is_outstanding(&self) -> bool {
        self.items.iter().any(|it| it.is_pending() || it.is_in(State::InCall))
    }

    /// Puts everything in `items`, in the order of the calls.
    pub(super) fn close(&mut self, short_names: &ShortNames<'_>) {
        for item in self.items.iter().filter(|it| it.is_pending() && !it.status.is_unflushed()) {
            if let Some(queue) = item.queue.and_then(|id| self.queues.get_mut(&id)) {
                queue.flushed_ns = queue.flushed_ns.max(item.begin_ns);
            }
        }
        self.items.extend(self.user_events.drain().map(|(_, item)| item));
        self.items.extend(self.queues.values_mut().flat_map(|queue| queue.barriers.drain(..)));
        self.items.sort_unstable_by_key(|it| (it.begin_ns, it.id, it.thread));
        self.faults.sort_unstable_by_key(|it| it.reported_ns);

        let has_only_streams = self.has_model(Model::Streams) && !self.has_model(Model::Queues);
        for item in &mut self.items {
            let model = item.device.and_then(|id| self.models.get(&id));
            item.on_streams = model.map_or(has_only_streams, |&it| it == Model::Streams);
        }
        self.items.retain(|item| {
            let passed_ns = item.queue.and_then(|id| self.queues.get(&id)).map(|it| it.passed_ns);
            let drained_ns = self.drained_ns.get(&item.device).copied();
            !item.is_gate() || passed_ns.max(drained_ns) <= Some(item.begin_ns)
        });
        let kernels = self.items.iter().filter(|it| it.kind == Kind::Kernel);
        for (id, is_cuda) in kernels.map(|it| (it.name, it.on_streams)).collect::<FxHashSet<_>>() {
            let name = self.name(id);
            let short =
                short_names.get(name).map(|&it| it.into()).or_else(|| short_kernel(name, is_cuda));
            self.short_names.extend(short.map(|it| (id, it)));
        }
    }

    /// Takes out the items that `is_taken` picks, in their order.
    pub(super) fn take(&mut self, is_taken: impl Fn(&Item) -> bool) -> Vec<Item> {
        let taken: Vec<_> = self.items.extract_if(.., |it| is_taken(it)).collect();
        let commands = taken.iter().filter(|it| it.is_pending() && it.flags.has(Flags::COMMAND));
        self.unfinished_commands -= commands.count() as u64;
        taken
    }

    /// What tables show for a C++ kernel.
    pub(super) fn short_name(&self, item: &Item) -> Option<&str> {
        self.short_names.get(&item.name).map(String::as_str)
    }

    pub(super) fn name(&self, id: Option<NameId>) -> &str {
        self.names.get(&id).map_or("", String::as_str)
    }

    pub(super) fn queue_of(&self, item: &Item) -> Option<&Queue> {
        self.queues.get(&item.queue?)
    }
}

impl Queue {
    #[inline]
    fn note(&mut self, event: &Event) {
        let (flags, seen_ns) = (event.flags(), event.seen_ns());
        // A queue's calls that are no commands are its creation, its flushes and the waits on it.
        if seen_ns.is_some() || flags.has(Flags::BLOCKING) || !flags.has(Flags::COMMAND) {
            self.flushed_ns = self.flushed_ns.max(event.host_begin_ns());
        }
        // Times that no recorder saw end are on the host's clock.
        self.progress_ns = self.progress_ns.max(seen_ns.or(event.times().end).unwrap_or(0));
        let has_passed = match (event.kind(), event.status().state()) {
            (Some(Kind::Queue), _) => false,
            (Some(Kind::Wait), Some(State::Done)) => true,
            (_, Some(State::Done | State::Untimed)) => flags.has(Flags::COMMAND),
            _ => false,
        };
        if has_passed {
            self.passed_ns = self.passed_ns.max(event.host_begin_ns());
        }
    }
}

//! Gathers what a process left unfinished, from its events in any order.

use super::fault::Fault;
use crate::names::short_kernel;
use crate::resolve::name_of;
use crate::sites::Site;
use kernelscope_trace::{
    Api, Batch, CallRole, CallStacks, Device, DeviceId, Event, EventId, Flags, Kind, Name, NameId,
    QueueId, Record, State, Status, attributes,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

/// About the most bytes that a trace's commands and user events may take. Batches come oldest
/// first, so the commands that hold up the others are kept.
pub(super) const MAX_BYTES: usize = 48 << 20;
/// The barriers without an event that are kept for a queue. Nothing tells when they have ended.
const BARRIERS_KEPT: usize = 64;

/// The short names of the report's operations, by their whole names.
pub(super) type ShortNames<'a> = FxHashMap<&'a str, &'a str>;

/// How a device's unfinished work was recorded.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Tracking {
    /// Each command has a state that the driver reported.
    Queues,
    Streams,
    /// Work was recorded only after it had ended, so an open command merely lacks its times.
    EndsOnly,
}

impl Tracking {
    fn of(device: &Device) -> Self {
        let other = if device.streams { Self::Streams } else { Self::Queues };
        if device.abilities().ends_only { Self::EndsOnly } else { other }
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
    /// Whether the device has streams. [`Outstanding::close`] sets this field.
    pub(super) on_streams: bool,
    pub(super) begin_ns: u64,
    pub(super) waits: Box<[u64]>,
}

impl Item {
    pub(super) fn is_in(&self, state: State) -> bool {
        self.status.state() == Some(state)
    }

    /// Whether this is an enqueued command that was not seen to finish.
    pub(super) fn is_pending(&self) -> bool {
        matches!(self.status.state(), Some(State::Queued | State::Submitted | State::Running))
    }

    /// Whether this is a command, other than a marker, that may be running on its device.
    pub(super) fn is_unfinished_work(&self) -> bool {
        self.flags.has(Flags::COMMAND)
            && self.kind != Kind::Queue
            && self.status.state().is_some_and(State::is_open)
    }

    /// Whether this is a *gate*: a command that blocks a stream for an unrecorded time, such as a host function.
    pub(super) fn is_gate(&self) -> bool {
        self.on_streams && self.is_in(State::Untimed)
    }

    pub(super) fn is_user_event(&self) -> bool {
        self.kind == Kind::UserEvent && self.is_in(State::Done)
    }

    /// When the driver last reported the command's state.
    pub(super) fn checked_ns(&self) -> Option<u64> {
        let after_ns = self.status.checked_after_ns().filter(|_| self.is_pending())?;
        Some(self.begin_ns.saturating_add(after_ns))
    }
}

#[derive(Debug, Default)]
pub(super) struct Queue {
    pub(super) in_order: bool,
    /// Commands whose calls began by then have been flushed, or else have ended.
    pub(super) flushed_ns: u64,
    /// When a command was last seen to have ended.
    pub(super) progress_ns: u64,
    /// On a stream, what was enqueued before this time has ended.
    passed_ns: u64,
    barriers: VecDeque<Item>,
}

#[derive(Debug, Default)]
pub(super) struct Outstanding {
    pub(super) pid: Option<u32>,
    pub(super) items: Vec<Item>,
    pub(super) queues: FxHashMap<QueueId, Queue>,
    pub(super) faults: Vec<Fault>,
    pub(super) unfinished_commands: u64,
    /// Whether some commands have no record of their own, or did not fit in [`MAX_BYTES`].
    pub(super) has_gaps: bool,
    user_events: FxHashMap<u64, Item>,
    /// User events whose completion has been read before their creation.
    completed_early: FxHashSet<u64>,
    names: FxHashMap<Option<NameId>, Name>,
    short_names: FxHashMap<Option<NameId>, String>,
    stacks: FxHashMap<NameId, CallStacks>,
    /// For each call, the site of its work and the site of the call itself.
    sites: FxHashMap<NameId, [Option<Site>; 2]>,
    devices: FxHashMap<DeviceId, (Tracking, &'static Api)>,
    /// When the latest wait for a whole device began, of those that returned.
    drained_ns: FxHashMap<Option<DeviceId>, u64>,
}

impl Outstanding {
    pub(super) fn add(&mut self, batch: &Batch, free_bytes: &mut usize) {
        self.pid = self.pid.or_else(|| batch.dictionary.process().map(|it| it.pid));
        for run in
            batch.events().chunk_by(|a, b| (a.queue(), a.device()) == (b.queue(), b.device()))
        {
            if let Some(id) = run[0].device().filter(|id| !self.devices.contains_key(id)) {
                let device = batch.dictionary.device(id);
                self.devices
                    .extend(device.map(|it| (id, (Tracking::of(&it), Api::named(&it.api)))));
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
                    if self.tracking(event) == Some(Tracking::EndsOnly) {
                        continue;
                    }
                    self.unfinished_commands += u64::from(is_command && state != State::InCall);
                    // There is about one open call for a thread, so open calls are always kept.
                    if state == State::InCall || self.reserve(record, free_bytes) {
                        let item = self.item(batch, record, kind);
                        self.items.push(item);
                    }
                }
                (Kind::UserEvent, State::Done) => self.add_user_event(batch, record, free_bytes),
                (Kind::Queue, State::Done) if !is_command => {
                    if let Some(queue) = event.queue() {
                        self.queues.entry(queue).or_default().in_order =
                            attributes::is_set(record.attributes, "in_order");
                    }
                }
                (Kind::Queue, State::Untimed) => self.add_barrier(batch, record),
                // On a stream, such a command is known to have ended.
                (_, State::Untimed) if is_command => {
                    self.has_gaps |= self.tracking(event) != Some(Tracking::Streams);
                }
                (Kind::Wait, State::Done) if event.queue().is_none() && record.waits.is_empty() => {
                    let drained_ns = self.drained_ns.entry(event.device()).or_default();
                    *drained_ns = event.host_begin_ns().max(*drained_ns);
                }
                (_, State::Refused) => {
                    let fault = Fault::of(batch, record);
                    let fault = fault.filter(|_| self.reserve(record, free_bytes));
                    self.faults.extend(fault);
                }
                _ => {}
            }
        }
    }

    fn tracking(&self, event: &Event) -> Option<Tracking> {
        Some(self.devices.get(&event.device()?)?.0)
    }

    pub(super) fn has(&self, tracking: Tracking) -> bool {
        self.devices.values().any(|it| it.0 == tracking)
    }

    /// The APIs of the devices that have queues, and so have flushes and user events.
    pub(super) fn queue_apis(&self) -> impl Iterator<Item = &'static Api> {
        self.devices.values().filter(|it| it.0 == Tracking::Queues).map(|it| it.1)
    }

    /// The words of an item's API. An item without a device gets those of the devices that it could be on.
    pub(super) fn words(&self, item: &Item) -> &'static Api {
        let alike =
            self.devices.values().filter(|it| (it.0 == Tracking::Streams) == item.on_streams);
        let own = item.device.and_then(|id| self.devices.get(&id));
        own.map_or_else(|| Api::common(alike.map(|it| it.1)), |it| it.1)
    }

    fn reserve(&mut self, record: Record<'_>, free_bytes: &mut usize) -> bool {
        let left = free_bytes.checked_sub(2 * size_of::<Item>() + size_of_val(record.waits));
        *free_bytes = left.unwrap_or(*free_bytes);
        self.has_gaps |= left.is_none();
        left.is_some()
    }

    fn item(&mut self, batch: &Batch, Record { event, waits, .. }: Record<'_>, kind: Kind) -> Item {
        for id in [event.call(), event.name()] {
            self.names.entry(id).or_insert_with(|| name_of(batch, id));
        }
        if let Some(call) = event.call() {
            self.stacks.entry(call).or_insert_with(|| batch.dictionary.stacks_of(call));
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

    fn add_user_event(&mut self, batch: &Batch, record: Record<'_>, free_bytes: &mut usize) {
        match (record.waits, record.event.id()) {
            (&[completed], _) => match self.user_events.remove(&completed) {
                Some(_) => *free_bytes += 2 * size_of::<Item>(),
                None => _ = self.completed_early.insert(completed),
            },
            (_, Some(id))
                if !self.completed_early.remove(&id.get()) && self.reserve(record, free_bytes) =>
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

        let has_only_streams = self.has(Tracking::Streams) && !self.has(Tracking::Queues);
        for item in &mut self.items {
            let device = item.device.and_then(|id| self.devices.get(&id));
            item.on_streams = device.map_or(has_only_streams, |it| it.0 == Tracking::Streams);
        }
        self.items.retain(|item| {
            let passed_ns = item.queue.and_then(|id| self.queues.get(&id)).map(|it| it.passed_ns);
            let drained_ns = self.drained_ns.get(&item.device).copied();
            !item.is_gate() || passed_ns.max(drained_ns) <= Some(item.begin_ns)
        });
        let kernels = self.items.iter().filter(|it| it.kind == Kind::Kernel);
        for (id, on_streams) in kernels.map(|it| (it.name, it.on_streams)).collect::<FxHashSet<_>>()
        {
            let name = self.name(id);
            let short = short_names
                .get(name)
                .map(|&it| it.into())
                .or_else(|| short_kernel(name, on_streams));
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

    /// Gives each call the sites that `find` has for its stacks.
    pub(super) fn find_sites(&mut self, find: impl Fn(CallStacks) -> [Option<Site>; 2]) {
        self.sites = self.stacks.iter().map(|(&call, &stacks)| (call, find(stacks))).collect();
    }

    /// Where an item's work was asked for. For a graph's node, that is its capture.
    pub(super) fn site(&self, item: &Item) -> Option<Site> {
        self.sites.get(&item.call?)?[0].clone()
    }

    /// Where an item's call was made.
    pub(super) fn call_site(&self, item: &Item) -> Option<Site> {
        self.sites.get(&item.call?)?[1].clone()
    }

    /// What tables show for a C++ kernel.
    pub(super) fn short_name(&self, item: &Item) -> Option<&str> {
        self.short_names.get(&item.name).map(String::as_str)
    }

    pub(super) fn name(&self, id: Option<NameId>) -> &str {
        self.names.get(&id).map_or("", |it| &it.text)
    }

    pub(super) fn is_barrier(&self, item: &Item) -> bool {
        self.names.get(&item.call).is_some_and(|it| it.role == Some(CallRole::Barrier))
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
        // Without a time at which it was seen, a command's times are on the host's clock.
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

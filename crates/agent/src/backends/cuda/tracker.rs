//! Holds the state of a process's CUDA work that all threads share, and turns activity records into events.

use super::CudaBackend;
use super::activity::{Activity, Allocation, Command, Incomplete, Paging, Work};
use super::allocations::{Allocations, PoolChange};
use super::api::Cupti;
use super::graph_memory::{GraphMemory, MemoryNode};
use super::graph_stacks::GraphStacks;
use super::names::Names;
use super::padding::Switches;
use super::streams::Streams;
use super::virtual_memory::{BlockChange, PhysicalBlocks};
use crate::correlate::{self, Calls, Expected};
use crate::sys::guard::lock;
use kernelscope_record::clock::now_ns;
use kernelscope_record::{
    BufferId, Detail, DeviceId, DeviceTimes, Event, EventId, Flags, Kind, QueueId, Segment, State,
    Status, UntimedCause,
};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, MutexGuard};

/// CUPTI's clock and the host's clock are slewed together. A larger difference than this is a clock step, and a smaller
/// difference is noise.
const STEP_NS: u64 = 5_000;
const ALIGN_EVERY_NS: u64 = 2_000_000;
/// A device time that is further in the future than this is garbage.
const TOLERANCE_NS: u64 = 1_000_000;

/// The names of a pool's growth and of its shrinkage.
const POOL: [&str; 2] = ["memory pool grew", "memory pool shrank"];
const GRAPH_POOL: [&str; 2] = ["graph memory pool grew", "graph memory pool shrank"];

/// Why a command's record has no times.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(super) enum MissingTimes {
    /// CUPTI has marked the record complete, so CUPTI failed to take the times.
    #[default]
    Invalid,
    /// A forced flush took the record, and the command is still running.
    Untimed,
    /// A forced flush took the record, and the command will never finish. That holds for every device if the process is
    /// exiting, or else for the device that faulted. `checked_ns` is when the command was known not to have finished.
    Unfinished { only_on: Option<DeviceId>, checked_ns: Option<u64> },
}

#[derive(Default)]
pub(super) struct Tracker {
    pub(super) in_flight: Calls<CudaBackend>,
    pub(super) streams: Streams,
    pub(super) names: Names,
    allocations: Allocations,
    blocks: PhysicalBlocks,
    /// What to add to CUPTI's times.
    shift_ns: u64,
    pub(super) missing_times: MissingTimes,
    pub(super) switches: Switches,
    pub(super) graph_memory: GraphMemory,
    pub(super) graph_stacks: GraphStacks,
    /// The devices whose fault has been recorded.
    pub(super) faulted: Vec<Option<DeviceId>>,
    /// The record and the attributes of a failed call that may only have been probing for fabric memory.
    pub(super) probe: Option<(Event, Vec<u8>)>,
    pub(super) has_managed_variable: bool,
    /// An upper bound on the time that CUPTI has added to the program's calls since the last flush.
    pub(super) cost_ns: u64,
    /// Whether the recording has ended. Later records belong to calls that have been closed without times.
    pub(super) is_closed: bool,
}

/// Never call CUPTI or the driver under this lock: callbacks take it while CUPTI and the driver hold their own locks.
#[inline]
pub(super) fn tracker() -> MutexGuard<'static, Tracker> {
    static TRACKER: LazyLock<Mutex<Tracker>> = LazyLock::new(Mutex::default);
    lock(&TRACKER)
}

/// Reads CUPTI's clock against the host's.
pub(super) fn align(cupti: &Cupti) {
    static DUE_NS: AtomicU64 = AtomicU64::new(0);
    if now_ns() < DUE_NS.load(Relaxed) {
        return;
    }
    // Uses the tightest of a few readings, as the thread can be preempted between the two clocks.
    let read = |_| {
        let (before, theirs, after) = (now_ns(), cupti.now_ns()?, now_ns());
        Some((after - before, before.midpoint(after).wrapping_sub(theirs)))
    };
    let Some((width_ns, shift_ns)) = (0..3).filter_map(read).min() else { return };
    DUE_NS.store(now_ns() + ALIGN_EVERY_NS, Relaxed);
    let known_ns = &mut tracker().shift_ns;
    if shift_ns.wrapping_sub(*known_ns).cast_signed().unsigned_abs() > STEP_NS + width_ns {
        *known_ns = shift_ns;
    }
}

/// An allocation or a release. Its only duration is the duration of its call.
fn memory_event(
    kind: Kind,
    bytes: u64,
    buffer: Option<BufferId>,
    segment: Segment,
    at_ns: u64,
) -> Event {
    Event::new(kind, Flags::NONE, None, at_ns)
        .with_host_end(at_ns)
        .with_detail(Detail::Memory { bytes, buffer, segment: Some(segment), flags: 0 })
        .with_status(Status::new(State::Untimed))
}

/// Addresses have the lower half of the ids, and blocks of virtual memory the upper.
const HALF_OF_IDS: u64 = 1 << 31;

/// Allocations are aligned to 256 bytes.
fn id_of_address(address: u64) -> Option<BufferId> {
    BufferId::new(((address >> 8) % (HALF_OF_IDS - 1)) as u32 + 1)
}

fn by_a_graph(kind: Kind) -> &'static str {
    if kind == Kind::Allocate { "allocated by a graph" } else { "freed by a graph" }
}

fn copy_name(kind: Kind, is_peer: bool, host: Option<Segment>) -> &'static str {
    match (kind, host) {
        (Kind::HostToDevice, Some(Segment::Host)) => "memcpy HtoD pageable",
        (Kind::HostToDevice, Some(Segment::Pinned)) => "memcpy HtoD pinned",
        (Kind::HostToDevice, _) => "memcpy HtoD",
        (Kind::DeviceToHost, Some(Segment::Host)) => "memcpy DtoH pageable",
        (Kind::DeviceToHost, Some(Segment::Pinned)) => "memcpy DtoH pinned",
        (Kind::DeviceToHost, _) => "memcpy DtoH",
        (Kind::DeviceToDevice, _) if is_peer => "memcpy PtoP",
        (Kind::DeviceToDevice, _) => "memcpy DtoD",
        (Kind::HostToHost, _) => "memcpy HtoH",
        _ => "memcpy",
    }
}

impl Tracker {
    /// Adds a complete record, or a record that a forced flush took.
    pub(super) fn add(&mut self, activity: Activity<'_>, now_ns: u64) {
        match activity {
            _ if self.is_closed => {}
            Activity::Command(command) => self.add_command(&command, now_ns),
            Activity::Allocation(allocation) => self.add_allocation(allocation, now_ns),
            Activity::PoolShrank { at_ns, pool } => {
                let change = self.allocations.shrink_pool(pool, at_ns);
                self.write_pool_change(POOL, change, self.host_ns(at_ns, now_ns));
            }
            Activity::ManagedVariable => self.has_managed_variable = true,
            Activity::DeviceRuntime => super::note_device_launches(),
            Activity::Paging(Paging { name, device, span, bytes }) => {
                let kind = if bytes.is_some() { Kind::Migrate } else { Kind::PageFault };
                let event = self.on_device(kind, Flags::COMMAND, (device, span), now_ns);
                let detail = bytes.map_or(Detail::None, |bytes| Detail::Move {
                    bytes,
                    from: None,
                    to: None,
                });
                correlate::write(&event.with_name(self.names.fixed(name)).with_detail(detail));
            }
        }
    }

    fn host_ns(&self, cupti_ns: u64, now_ns: u64) -> u64 {
        cupti_ns.wrapping_add(self.shift_ns).min(now_ns)
    }

    /// Device work that is not matched to a call yet. Until then, its host times equal its start time.
    fn on_device(
        &mut self,
        kind: Kind,
        flags: Flags,
        (device, span): (u32, [u64; 2]),
        now_ns: u64,
    ) -> Event {
        let [start, end] = span.map(|ns| {
            Some(ns.wrapping_add(self.shift_ns))
                .filter(|&it| ns != 0 && it <= now_ns + TOLERANCE_NS)
        });
        let at_ns = start.unwrap_or(now_ns);
        Event::new(kind, flags, None, at_ns)
            .with_host_end(at_ns)
            .with_device(self.names.device(device))
            .with_status(Status::new(State::Done))
            .with_times(&DeviceTimes { start, end, ..DeviceTimes::default() })
    }

    fn command_event(&mut self, command: &Command<'_>, now_ns: u64) -> Event {
        let names = &mut self.names;
        let moved = |bytes| Detail::Move { bytes, from: None, to: None };
        let (kind, flags, name, detail) = match command.work {
            Work::Kernel { symbol, size, registers, shared_bytes } => {
                let name = names.kernel(symbol, registers, shared_bytes);
                (Kind::Kernel, Flags::COMMAND, name, Detail::Launch(size))
            }
            Work::Copy { kind, bytes, is_peer, host, is_blocking, .. } => {
                let flags = Flags::COMMAND.with(Flags::BLOCKING, is_blocking);
                let flags = flags.with(Flags::PAGEABLE, host == Some(Segment::Host));
                (kind, flags, names.fixed(copy_name(kind, is_peer, host)), moved(bytes))
            }
            Work::Fill { bytes } => {
                (Kind::Fill, Flags::COMMAND, names.fixed("memset"), moved(bytes))
            }
        };
        let event = self.on_device(kind, flags, (command.device, command.span), now_ns);
        let event =
            event.with_name(name).with_detail(detail).with_queue(QueueId::new(command.stream));
        let event = event.with_call(command.node.and_then(|node| {
            let launch = self.in_flight.known_id(command.correlation);
            self.graph_stacks.name_for(node, launch, self.in_flight.name_of(launch)?)
        }));
        match command.work {
            Work::Copy { copies, .. } if kind.is_transfer() => event.with_copies(copies),
            _ => event,
        }
    }

    fn add_command(&mut self, command: &Command<'_>, now_ns: u64) {
        let event = self.command_event(command, now_ns);
        let (status, checked_ns) = match self.missing_times {
            _ if command.span[1] != 0 => (None, None),
            MissingTimes::Invalid => (None, None),
            MissingTimes::Unfinished { only_on, checked_ns }
                if only_on.is_none() || only_on == event.device() =>
            {
                (Some(Status::new(State::Queued)), checked_ns)
            }
            _ => (Some(Status::untimed(Some(UntimedCause::OutlastedCuptiBuffers))), None),
        };
        let event = status.map_or(event, |status| event.with_status(status));
        // The body of a graph's conditional node has no correlation.
        let id = (command.correlation != 0).then(|| self.in_flight.known_id(command.correlation));
        let unclaimed =
            id.map_or(Some(event), |id| self.in_flight.add_effect(id, event, checked_ns));
        unclaimed.map(|event| correlate::write(&event.with_id(id)));
    }

    fn add_allocation(&mut self, it: Allocation, now_ns: u64) {
        let (id, at_ns) = (self.in_flight.known_id(it.correlation), self.host_ns(it.at_ns, now_ns));
        let expected = self.in_flight.expected(id);
        if expected == Some(Expected::Repeats) {
            return;
        }
        if it.address == 0 {
            let change = PoolChange { kind: it.kind, bytes: it.bytes, device: it.on_device() };
            return self.write_pool_change(GRAPH_POOL, Some(change), at_ns);
        }
        match it.pool {
            Some(pool) => {
                let change = self.allocations.grow_pool(pool, &it);
                self.write_pool_change(POOL, change, at_ns);
            }
            None => self.allocations.add(it),
        }
        // Another context's unfinished command has held this record back until after the record's own context was
        // destroyed.
        if let Some(destroyed_ns) = self.allocations.destroyed_ns(it.context) {
            for held in self.allocations.take_held_by(it.context, destroyed_ns) {
                let event =
                    self.allocation_event(&Allocation { kind: Kind::Free, ..held }, destroyed_ns);
                correlate::write(&event.with_name(self.names.fixed("by the driver")));
            }
        }
        let event = self.allocation_event(&it, at_ns);
        // The record of a graph launch is reserved for the graph's commands.
        let unclaimed = match expected {
            Some(Expected::Allocations) => self.in_flight.add_effect(id, event, None),
            _ => Some(event),
        };
        let name =
            if expected == Some(Expected::Graph) { by_a_graph(it.kind) } else { "by the driver" };
        unclaimed.map(|event| correlate::write(&event.with_name(self.names.fixed(name))));
    }

    fn allocation_event(&mut self, it: &Allocation, at_ns: u64) -> Event {
        let segment = if it.pool.is_some() { Segment::FromPool } else { it.segment };
        memory_event(it.kind, it.bytes, id_of_address(it.address), segment, at_ns)
            .with_device(it.on_device().and_then(|ordinal| self.names.device(ordinal)))
    }

    fn write_pool_change(
        &mut self,
        [grew, shrank]: [&'static str; 2],
        change: Option<PoolChange>,
        at_ns: u64,
    ) {
        let Some(PoolChange { kind, bytes, device }) = change else { return };
        let name = if kind == Kind::Allocate { grew } else { shrank };
        let event =
            memory_event(kind, bytes, None, Segment::Pool, at_ns).with_name(self.names.fixed(name));
        correlate::write(&event.with_device(device.and_then(|ordinal| self.names.device(ordinal))));
    }

    /// Records the allocations that a graph, which has just been launched, both makes and frees.
    pub(super) fn write_graph_memory(&mut self, graph: usize) {
        let Self { graph_memory, names, .. } = self;
        for &MemoryNode { kind, address, bytes, device } in
            graph_memory.get(&graph).into_iter().flatten()
        {
            let event =
                memory_event(kind, bytes, id_of_address(address), Segment::FromPool, now_ns())
                    .with_device(device.and_then(|ordinal| names.device(ordinal)));
            correlate::write(&event.with_name(names.fixed(by_a_graph(kind))));
        }
    }

    /// Attaches the blocks that the call of `id` created or freed to that call, which is about to be closed.
    pub(super) fn change_blocks(&mut self, id: EventId, change: BlockChange, at_ns: u64) {
        let is_new = matches!(change, BlockChange::Created { .. });
        self.probe.take_if(|_| is_new);
        for block in self.blocks.apply(change) {
            let kind = if is_new { Kind::Allocate } else { Kind::Free };
            let buffer = BufferId::new((HALF_OF_IDS + block.serial % HALF_OF_IDS) as u32);
            let segment = if block.device.is_some() { Segment::Global } else { Segment::Pinned };
            let device = block.device.and_then(|ordinal| self.names.device(ordinal));
            let event = memory_event(kind, block.bytes, buffer, segment, at_ns).with_device(device);
            self.in_flight.add_effect(id, event, None);
        }
    }

    /// Attaches a release of each allocation of a destroyed context to the call of `id`, which is about to be closed.
    pub(super) fn release_context(&mut self, id: EventId, context: u32, at_ns: u64) {
        for held in self.allocations.take_held_by(context, at_ns) {
            let event = self.allocation_event(&Allocation { kind: Kind::Free, ..held }, at_ns);
            self.in_flight.add_effect(id, event, None);
        }
    }

    /// Notes that the command which holds back a buffer had not finished when a flush began at `ns`, and returns its id.
    /// `previous` is the id for the buffer before, since only the first of a graph's unfinished nodes is noted.
    pub(super) fn note_unfinished(
        &mut self,
        record: Incomplete<'_>,
        previous: Option<EventId>,
        ns: u64,
    ) -> Option<EventId> {
        let find = |correlation: Option<u32>, sought: Expected| {
            let id = self.in_flight.known_id(correlation?);
            self.in_flight
                .expected_if_pending(id, ns)
                .filter(|&it| it == Expected::Graph || it == sought)
                .map(|_| id)
        };
        let (of_kernel, of_copies) = record.correlations();
        let kernel = find(of_kernel, Expected::Kernel);
        let copy = || of_copies.into_iter().find_map(|it| find(it, Expected::Transfers));
        let id = kernel.or_else(copy)?;
        if previous != Some(id) {
            // SAFETY: the record has the correlation of a launch that has returned, where a kernel's has it.
            let node = kernel.and_then(|_| unsafe { record.graph_node() });
            let node =
                node.map(|it| self.command_event(&it, ns).with_status(Status::new(State::Queued)));
            self.in_flight.note_unfinished(id, node, ns);
        }
        Some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_go_on_rising_when_correlations_wrap() {
        let mut in_flight = Tracker::default().in_flight;
        let correlations = [5, 1 << 30, 1 << 31, 3 << 30, u32::MAX, 2, u32::MAX - 1, 3];
        let ids = correlations.map(|it| in_flight.id(it).correlation().unwrap());
        let wrap = 1 << 32;
        assert_eq!(ids, [5, 1 << 30, 1 << 31, 3 << 30, wrap - 1, wrap + 2, wrap - 2, wrap + 3]);
    }
}

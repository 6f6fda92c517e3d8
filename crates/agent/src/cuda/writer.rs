//! Turns CUPTI's records into events, with every time on the host's clock.

use super::activity::{Activity, Block, Work};
use super::api::Cupti;
use super::buffers;
use super::calls::{Domain, Role};
use super::errors;
use super::join::Join;
use super::names::Names;
use crate::guard::lock;
use crate::recorder::{self, Recorder};
use kernelscope_record::attributes::{key, put};
use kernelscope_record::clock::now_ns;
use kernelscope_record::control::Field;
use kernelscope_record::{
    BufferId, Detail, DeviceTimes, Event, Flags, Kind, NameId, QueueId, Record, Segment, State,
    Status,
};
use std::sync::{LazyLock, Mutex};

/// The two clocks are slewed together. A difference of more than this is a step, and less is noise.
const STEP_NS: u64 = 20_000;
/// A device time that is further in the future than this is garbage.
const TOLERANCE_NS: u64 = 1_000_000;
/// The most of a call that is taken to be CUPTI's. It adds 1.5 to 3 µs to a launch on an H100.
const MOST_COST_NS: u64 = 4_000;
/// How long events wait for the devices' records.
const DEVICES_PATIENCE_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
struct Call {
    name: NameId,
    role: Role,
    thread: u32,
    span: [u64; 2],
    /// CUPTI gives zeros for a call that it could not time. Its span is then the moment that it came back.
    is_timed: bool,
}

/// An event that lacks its call. Until then, its host times are its own.
#[derive(Clone, Copy)]
struct Effect {
    event: Event,
    /// CUPTI's number for its device.
    device: Option<u32>,
}

/// Where joined events go.
#[derive(Default)]
struct Output {
    names: Names,
    /// Those that came before the devices' records, with when the first did.
    held: Option<(u64, Vec<Effect>)>,
}

struct Writer {
    join: Join<Call, Effect>,
    output: Output,
    /// What to add to CUPTI's times.
    shift: u64,
    /// What a command without times is.
    timeless: State,
}

static WRITER: LazyLock<Mutex<Writer>> = LazyLock::new(|| {
    let (join, output) = (Join::new(), Output::default());
    Mutex::new(Writer { join, output, shift: 0, timeless: State::Done })
});

/// Takes the records of one buffer.
pub(super) fn take<'a>(cupti: &Cupti, activities: impl Iterator<Item = Activity<'a>>) {
    let writer = &mut *lock(&WRITER);
    writer.align(cupti);
    let (now_ns, mut is_first_call, mut cost_ns) = (now_ns(), true, 0);
    for activity in activities {
        let (correlation, effect) = match activity {
            Activity::Device { number, name, uuid } => {
                writer.output.names.add_device(number, name, uuid);
                continue;
            }
            Activity::Call { correlation, domain, id, span, thread, code } => {
                let Some((name, role)) = writer.output.names.call(cupti, domain, id) else {
                    continue;
                };
                let is_timed = !span.contains(&0);
                let aligned = span.map(|ns| ns.wrapping_add(writer.shift).min(now_ns));
                let [begin, end] = if is_timed { aligned } else { [now_ns; 2] };
                let call = Call { name, role, thread, span: [begin, end.max(begin)], is_timed };
                cost_ns += end.saturating_sub(begin).min(MOST_COST_NS);
                writer.add_call(correlation, call, (domain, code), is_first_call);
                is_first_call = false;
                continue;
            }
            Activity::Command { correlation, device, stream, span, work } => {
                let event = writer.command(work, span, now_ns).with_queue(QueueId::new(stream));
                (correlation, Effect { event, device: Some(device) })
            }
            Activity::Memory { correlation, device, kind, at_ns, block } => {
                let at_ns = at_ns.wrapping_add(writer.shift).min(now_ns);
                let is_on_host = matches!(block.segment, Segment::Host | Segment::Pinned);
                let event = allocation(kind, block, at_ns);
                (correlation, Effect { event, device: (!is_on_host).then_some(device) })
            }
        };
        let Writer { join, output, .. } = writer;
        join.add_effect(correlation, effect, now_ns, &mut |call, it| output.add(call, it));
    }
    writer.output.release_held(now_ns);
    recorder::add(Field::CostHighNs, cost_ns);
}

/// Writes what has waited long for its other half, or with `is_last` all that waits.
pub(super) fn give_up_waiting(is_last: bool) {
    let Writer { join, output, .. } = &mut *lock(&WRITER);
    let now_ns = if is_last { u64::MAX } else { now_ns() };
    join.release_effects(now_ns, &mut |call, effect| output.add(call, effect));
    // A call's effects are in a buffer by the time that it returns, so with none out no more can come.
    if is_last || buffers::are_all_back() {
        join.release_calls(&mut |call, effect| output.add(call, effect));
    }
    output.release_held(now_ns);
}

/// Sets the state of the commands to come that have no times.
pub(super) fn take_timeless_as(state: State) {
    lock(&WRITER).timeless = state;
}

/// It has no duration but its call's.
fn allocation(kind: Kind, Block { address, bytes, segment }: Block, at_ns: u64) -> Event {
    // Allocations are aligned to 256 bytes. The address serves as the id, since a release on one
    // thread can come back before the allocation on another.
    let buffer = BufferId::new(((address >> 8) % u64::from(u32::MAX)) as u32 + 1);
    Event::new(kind, Flags::NONE, None, at_ns)
        .with_host_end(at_ns)
        .with_detail(Detail::Memory { bytes, buffer, segment: Some(segment), flags: 0 })
        .with_status(Status::new(State::Untimed))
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

impl Writer {
    fn align(&mut self, cupti: &Cupti) {
        // The closest of a few readings, as the thread can be held up between the clocks.
        let read = |_| {
            let (before, theirs, after) = (now_ns(), cupti.now_ns()?, now_ns());
            Some((after - before, before.midpoint(after).wrapping_sub(theirs)))
        };
        if let Some((width, shift)) = (0..3).filter_map(read).min()
            && (shift.wrapping_sub(self.shift) as i64).unsigned_abs() > STEP_NS + width
        {
            self.shift = shift;
        }
    }

    fn command(&mut self, work: Work<'_>, span: [u64; 2], now_ns: u64) -> Event {
        let names = &mut self.output.names;
        let moved = |bytes| Detail::Move { bytes, from: None, to: None };
        let (kind, flags, name, detail) = match work {
            Work::Kernel { symbol, size, registers, shared_bytes } => {
                let name = names.kernel(symbol, registers, shared_bytes);
                (Kind::Kernel, Flags::COMMAND, name, Detail::Launch(size))
            }
            Work::Copy { kind, bytes, is_peer, host, is_blocking } => {
                let flags = Flags::COMMAND.with(Flags::BLOCKING, is_blocking);
                let flags = flags.with(Flags::PAGEABLE, host == Some(Segment::Host));
                (kind, flags, names.fixed(copy_name(kind, is_peer, host)), moved(bytes))
            }
            Work::Set { bytes } => {
                (Kind::Fill, Flags::COMMAND, names.fixed("memset"), moved(bytes))
            }
        };
        let [start, end] = span.map(|ns| {
            Some(ns.wrapping_add(self.shift)).filter(|&it| ns != 0 && it <= now_ns + TOLERANCE_NS)
        });
        let state = if span[1] == 0 { self.timeless } else { State::Done };
        let at_ns = start.unwrap_or(now_ns);
        Event::new(kind, flags, None, at_ns)
            .with_host_end(at_ns)
            .with_name(name)
            .with_detail(detail)
            .with_status(Status::new(state))
            .with_times(&DeviceTimes { start, end, ..DeviceTimes::default() })
    }

    fn add_call(&mut self, key: u32, call: Call, (domain, code): (Domain, i32), is_first: bool) {
        let Self { join, output, .. } = self;
        if code != 0 {
            let mut attributes = Vec::new();
            put(&mut attributes, key::CODE, errors::name(domain, code).as_str());
            let event = plain(&call).with_status(Status::new(State::Refused).with_code(code));
            return write(Record { event: &event, waits: &[], attributes: &attributes });
        }
        // The first call in a buffer can have effects in the one before.
        let may_wait = |effects| match call.role {
            Role::Graph => true,
            Role::Command => effects == 0 || is_first,
            Role::Host(kind) => effects == 0 && is_first && kind != Kind::Wait,
        };
        join.add_call(key, call, may_wait, &mut |call, effect| output.add(call, effect));
    }
}

/// The event of a call that caused nothing that has a record.
fn plain(&Call { name, role, thread, span: [begin, end], is_timed }: &Call) -> Event {
    let kind = if let Role::Host(kind) = role { kind } else { Kind::Other };
    Event::new(kind, Flags::NONE.with(Flags::BLOCKING, kind == Kind::Wait), Some(name), begin)
        .with_host_end(end)
        .with_thread(thread)
        .with_status(Status::new(if is_timed { State::Done } else { State::Untimed }))
}

fn write(record: Record<'_>) {
    Recorder::with(|recorder| {
        let event = &record.event.with_id(recorder.new_id());
        recorder.write_for_another(Record { event, ..record });
    });
}

impl Output {
    fn add(&mut self, call: Option<&Call>, effect: Option<&Effect>) {
        let Some(&Effect { mut event, device }) = effect else {
            return call.into_iter().for_each(|call| write(Record::plain(&plain(call))));
        };
        if let Some(&Call { name, role, thread, span: [begin, end], is_timed }) = call {
            let is_graphable = role == Role::Command && event.kind() == Some(Kind::Kernel);
            event = event.with_flags(event.flags().with(Flags::GRAPHABLE, is_graphable));
            event = event.with_thread(thread);
            if is_timed {
                event = event.with_call(Some(name)).with_host_begin(begin).with_host_end(end);
                if !event.flags().has(Flags::COMMAND) {
                    event = event.with_status(Status::new(State::Done));
                }
            } else if event.name().is_none() {
                event = event.with_name(Some(name));
            }
        } else if event.name().is_none() {
            event = event.with_name(self.names.fixed("by the driver"));
        }
        match self.names.knows_devices() {
            true => self.write(Effect { event, device }),
            false => {
                self.held.get_or_insert((now_ns(), Vec::new())).1.push(Effect { event, device })
            }
        }
    }

    fn release_held(&mut self, now_ns: u64) {
        let is_due = |held: &mut (u64, _)| {
            self.names.knows_devices() || now_ns.saturating_sub(held.0) > DEVICES_PATIENCE_NS
        };
        let held = self.held.take_if(is_due).unwrap_or_default().1;
        held.into_iter().for_each(|effect| self.write(effect));
    }

    fn write(&mut self, Effect { event, device }: Effect) {
        let event = event.with_device(device.and_then(|number| self.names.device(number)));
        write(Record::plain(&event));
    }
}

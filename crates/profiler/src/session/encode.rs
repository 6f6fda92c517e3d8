//! Checks what a caller has described, and encodes it into the record that traces store.
#![allow(unreachable_pub, reason = "a sealed trait's parts must be public, and are not exported")]

use super::Catalog;
use crate::error::require;
use crate::{Error, Kind, MemoryAccess, Outcome, ProfiledEvent, Result, Segment, metadata};
use kernelscope_analysis::timeline::{keys, put_raw_times};
use kernelscope_trace::attributes::put;
use kernelscope_trace::{
    Abilities, Detail, Device, DeviceTimes, Event, EventId, Flags, Name, Place, QueueId, Record,
    State, Status, TimeBase, WorkSize,
};
use std::sync::Arc;
use std::time::Duration;

/// The furthest that a time may be from a session's start. An `f64` holds every such offset
/// exactly.
const MAX_OFFSET_NS: u64 = 1 << 53;
/// The host time of every session's start, which leaves room for work that began before it.
pub(crate) const ORIGIN_NS: u64 = 4 * MAX_OFFSET_NS;

/// Converts a time since the session's start to a host time.
pub(crate) fn host_time(ns: i64) -> Result<u64> {
    let message =
        "a time is over 2^53 ns from the session's start; count times from Session::now_ns";
    require(ns.unsigned_abs() <= MAX_OFFSET_NS, message)?;
    Ok(ORIGIN_NS.wrapping_add_signed(ns))
}

/// Converts a host time to a time since the session's start.
pub(super) fn relative(host_ns: u64) -> i64 {
    host_ns.wrapping_sub(ORIGIN_NS) as i64
}

#[inline]
pub(super) fn length_ns(duration: Duration) -> Result<u64> {
    let message = "a duration or a distance in time is over 2^53 ns (104 days); check its unit";
    require(duration.as_nanos() <= MAX_OFFSET_NS.into(), message)?;
    Ok(duration.as_nanos() as u64)
}

/// An event, with what its driver adds about the objects that it involves.
#[derive(Clone, Debug)]
pub struct Subject {
    pub(crate) event: ProfiledEvent,
    pub(crate) device: Option<Arc<Device>>,
    pub(crate) queue_address: Option<usize>,
    /// A buffer's address, and an offset in it.
    pub(crate) buffer: Option<(usize, u64)>,
    pub(crate) segment: Option<Segment>,
    /// A rectangular transfer's region, and the buffer's row and slice pitches.
    pub(crate) rectangle: Option<([u64; 3], [u64; 2])>,
    /// A CUDA kernel's registers for each thread, and shared memory for each block.
    pub(crate) registers: Option<u64>,
    pub(crate) shared_bytes: Option<u64>,
    /// The stacks of an imported event's call.
    pub(crate) stacks: kernelscope_trace::CallStacks,
    /// The pieces of a command that its driver may time separately: a command buffer's encoders.
    pub(crate) parts: Vec<Subject>,
}

impl Subject {
    pub(crate) fn new(event: ProfiledEvent) -> Self {
        Self {
            event,
            device: None,
            queue_address: None,
            buffer: None,
            segment: None,
            rectangle: None,
            registers: None,
            shared_bytes: None,
            stacks: Default::default(),
            parts: Vec::new(),
        }
    }
}

/// A record that owns its attributes, and is not stored yet.
#[derive(Debug)]
pub(crate) struct Draft {
    pub(crate) event: Event,
    pub(crate) attributes: Vec<u8>,
}

impl Draft {
    pub(crate) fn record(&self) -> Record<'_> {
        Record { attributes: &self.attributes, ..Record::plain(&self.event) }
    }

    /// Sets the times of a call that ran between two host times.
    pub(super) fn timed_by_host(self, begin: u64, end: u64) -> Self {
        let event = self.event.with_host_begin(begin).with_host_end(end);
        Self { event: event.with_status(Status::new(State::Done)), ..self }
    }
}

/// Gives a command its times on the host's clock. The command has no API call, so its host span is
/// set from those times.
pub(super) fn spanning(event: Event, times: &DeviceTimes) -> Event {
    let in_order = times.queued.max(times.submitted) <= times.start;
    let begin = times.queued.filter(|_| in_order).or(times.start).unwrap_or(event.host_begin_ns());
    event.with_times(times).with_host_begin(begin).with_host_end(times.end.unwrap_or(begin))
}

/// The record of `subject`. An event that has no time of its own is put at `now`.
pub(crate) fn encode(subject: &Subject, now: u64, catalog: &mut Catalog) -> Result<Draft> {
    let from = &subject.event;
    let mut attributes = Vec::new();
    let detail = detail(subject, catalog, &mut attributes)?;
    if let Some(access) = from.memory {
        let ratios = [access.coalescing_efficiency, access.cache_hit_rate];
        let in_range = ratios.iter().flatten().all(|ratio| (0.0..=1.0).contains(ratio));
        require(in_range, "an efficiency or a hit rate is not from 0 to 1; give it as a fraction")?;
        access.stored().put(&mut attributes, true);
    }
    metadata::put(&mut attributes, &from.metadata)?;

    let call = from.call.as_ref().map(|call| Name { text: call.name.clone(), ..Name::default() });
    let call = call.map(|name| catalog.call(name, subject.stacks)).transpose()?;
    // Only a command's timestamps can be invalid.
    let is_command = from.on_device || from.outcome == Outcome::Invalid;
    let flags = Flags::NONE.with(Flags::COMMAND, is_command).with(Flags::SKIPPED, from.weight == 0);
    let event = timing(from, Event::new(from.kind.stored(), flags, call, now).with_host_end(now))?;
    if let Some(raw) = &from.raw {
        put_raw_times(&mut attributes, raw, &event.times());
    }
    let fits = attributes.len() <= Record::MAX_ATTRIBUTE_BYTES;
    require(fits, "an event's metadata takes more than 256 KiB; record less of it")?;

    let (text, options) = (from.name.clone(), from.build_options.clone());
    let mut name = Name { text, program_hash: from.program_hash, options, ..Name::default() };
    (name.registers, name.shared_bytes) = (subject.registers, subject.shared_bytes);
    let name = catalog.name(name)?;
    let device = match (&subject.device, from.device.as_ref().or(from.device_id.as_ref())) {
        (Some(device), _) => Some(catalog.device(device)?),
        (None, Some(name)) => {
            let (name, identity) = (name.clone(), from.device_id.clone());
            let on_host_clock = Abilities { clock: TimeBase::Host, ..Abilities::default() };
            let stated_abilities = from.waits_from_call.then_some(on_host_clock);
            Some(catalog.device(&Device {
                name,
                identity,
                stated_abilities,
                ..Device::default()
            })?)
        }
        (None, None) => None,
    };
    let id = from.correlation.map(EventId::correlated);
    require(
        id.and_then(EventId::correlation) == from.correlation,
        "a correlation id must be below 2^52",
    )?;
    let queue = subject.queue_address.and_then(|address| catalog.queue(address));
    let event = event
        .with_name(Some(name))
        .with_device(device)
        .with_queue(queue.or(from.queue.and_then(QueueId::new)))
        .with_thread(from.thread.unwrap_or(0))
        .with_id(id)
        .with_detail(detail);
    let event = match from.count {
        1 => event,
        copies if is_batch(from) => event.with_copies(copies),
        count => event.with_count(count),
    };
    Ok(Draft { event, attributes })
}

/// Whether an event with a count above 1 is one command that made that many copies.
fn is_batch(event: &ProfiledEvent) -> bool {
    event.kind.is_transfer() && (event.outcome == Outcome::Timed || event.correlation.is_some())
}

/// `event` with the outcome and the times of `from`.
fn timing(from: &ProfiledEvent, event: Event) -> Result<Event> {
    let min_weight = u32::from(from.outcome != Outcome::Untimed);
    let is_valid = (min_weight..=Status::MAX_WEIGHT).contains(&from.weight) && from.count != 0;
    require(is_valid, "an event's weight must be from 1 to 2^24, and its count at least 1")?;
    require(
        from.count == 1 || from.outcome != Outcome::Timed || is_batch(from),
        "a timed event has one duration, so its count must be 1 unless it is a batch of transfers; \
         record the others as untimed",
    )?;
    let time = |ns: Option<i64>| ns.map(host_time).transpose();
    let call_begin = time(from.call.as_ref().map(|call| call.begin_ns))?;
    let call_end = time(from.call.as_ref().and_then(|call| call.end_ns))?;
    let state = match from.outcome {
        Outcome::Timed | Outcome::Invalid => State::Done,
        Outcome::Untimed => State::Untimed,
        Outcome::Failed => State::Failed,
        Outcome::Refused => State::Refused,
        Outcome::Unfinished if call_begin.is_some() && call_end.is_none() => State::InCall,
        Outcome::Unfinished => State::Queued,
    };
    let status =
        Status::new(state).with_weight(from.weight).with_code(from.error_code.unwrap_or(0));
    let mut event = event.with_status(status);
    if from.outcome == Outcome::Timed {
        let times = DeviceTimes {
            queued: time(from.queued_ns)?,
            submitted: time(from.submitted_ns)?,
            start: time(from.start_ns)?,
            end: time(from.end_ns)?,
        };
        let Some((start, end)) = times.start.zip(times.end).filter(|(start, end)| start <= end)
        else {
            let message = "a timed event needs a start, and an end that is not before it";
            return Err(Error::InvalidArgument(message.into()));
        };
        if !from.on_device {
            // Work can outlast its call, as a build that ends in a callback does.
            let returned = call_end.map_or(end, |ns| ns.clamp(start, end));
            let event = event.with_times(&times).with_host_begin(start).with_host_end(returned);
            return Ok(event.with_seen(if returned < end { end } else { 0 }));
        }
        event = spanning(event, &times);
    }
    // An end of 0 is before the beginning, and means that the call has not returned.
    Ok(call_begin
        .map_or(event, |ns| event.with_host_begin(ns).with_host_end(call_end.unwrap_or(0))))
}

fn work_size(from: &ProfiledEvent) -> Result<Option<WorkSize>> {
    let (global, local) = (from.global_size.as_deref(), from.local_size.as_deref());
    if global.is_none() && local.is_none() {
        return Ok(None);
    }
    let sizes = |sizes: &[u64]| sizes.iter().map(|&it| it as usize).collect::<Vec<_>>();
    let size = WorkSize::new(&sizes(global.unwrap_or_default()), local.map(sizes).as_deref());
    let is_kept = Some(size.global()) == global && size.local().as_deref() == local;
    require(
        from.kind == Kind::Kernel && is_kept && !size.global().is_empty(),
        "work sizes belong to a kernel: give 1 to 3 global sizes, and as many local sizes from 1 to \
         1,048,575 or none",
    )?;
    Ok(Some(size))
}

/// The event's fixed detail fields. Memory facts that have no such field are appended to `attributes`.
fn detail(subject: &Subject, catalog: &mut Catalog, attributes: &mut Vec<u8>) -> Result<Detail> {
    let (kind, segment) = (subject.event.kind, subject.segment);
    if kind.is_transfer() && subject.event.bytes == Some(0) {
        return Err(Error::EmptyTransfer);
    }
    let (size, bytes) = (work_size(&subject.event)?, subject.event.bytes.unwrap_or(0));
    let place = subject
        .buffer
        .and_then(|(address, offset)| Some(Place { buffer: catalog.buffer(address)?, offset }));
    if let Some((region, pitches)) = subject.rectangle {
        put(attributes, keys::REGION, &region[..]);
        put(attributes, keys::PITCHES[usize::from(kind != Kind::DeviceToHost)], &pitches[..]);
    }
    if let Kind::Allocate | Kind::Free = kind {
        let segment = segment.or(subject.event.memory.and_then(|it| it.segment));
        let (buffer, segment) = (place.map(|it| it.buffer), segment.map(Segment::stored));
        return Ok(Detail::Memory { bytes, buffer, segment, flags: 0 });
    }
    MemoryAccess { segment, ..MemoryAccess::default() }.stored().put(attributes, false);
    Ok(match kind {
        Kind::DeviceToHost => Detail::Move { bytes, from: place, to: None },
        Kind::Map => Detail::Map { bytes, place, flags: 0 },
        Kind::Unmap => Detail::Unmap { bytes, place, map: None },
        _ if kind.is_transfer() || matches!(kind, Kind::Fill | Kind::Migrate) => {
            Detail::Move { bytes, from: None, to: place }
        }
        _ => {
            if bytes != 0 {
                put(attributes, keys::BYTES, bytes);
            }
            size.map_or(Detail::None, Detail::Launch)
        }
    })
}

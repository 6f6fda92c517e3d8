//! The rules for classifying an event, which reports, exports and live totals share so that they agree.

use kernelscope_trace::{
    Detail, DeviceId, Event, Flags, Kind, NameId, Segment, WorkSize, range_name,
};
use std::borrow::Cow;

/// Stands for a name that a full disk kept from being written.
pub(crate) const LOST_NAME: &str = "(name lost)";

/// The kind, device and name in one number, which means something only within its process.
#[inline(always)]
pub(crate) fn subject_key(event: &Event, kind: Kind) -> u64 {
    kind as u64 | DeviceId::stored(event.device()) << 8 | NameId::stored(event.name()) << 24
}

/// An event's own name, such as its kernel's. A call's name has another id for each stack, so that id cannot group events.
#[inline]
pub(crate) fn own_name(event: &Event) -> Option<NameId> {
    event.name().filter(|&name| Some(name) != event.call())
}

/// The name of the row for events of this kind and name. Ranges that differ only in an id share one.
#[inline]
pub fn row_name(kind: Kind, name: &str) -> Cow<'_, str> {
    if kind == Kind::Range { range_name::without_ids(name) } else { name.into() }
}

/// Whether a size limit left only a count, with no variant, queue or process. A budget's counts have all three.
#[inline]
pub(crate) fn is_past_limit(event: &Event) -> bool {
    event.flags().has(Flags::COUNT_ONLY) && !event.flags().has(Flags::SKIPPED)
}

/// Whether a command's stored times are on its device's own clock, and so need aligning. A recorder
/// stores when it saw a command end only for such times.
#[inline]
pub(crate) fn has_device_clock(command: &Event) -> bool {
    command.seen_ns().is_some()
}

/// The host time at which a call returned, a range ended or a count was closed.
#[inline]
pub(crate) fn returned_ns(event: &Event) -> Option<u64> {
    event.host_end_ns().filter(|&ns| ns >= event.host_begin_ns())
}

#[inline]
pub(crate) fn work_size(event: &Event) -> Option<WorkSize> {
    if let Detail::Launch(size) = event.detail() { Some(size) } else { None }
}

/// The bytes that an event adds to its operation's.
#[inline(always)]
pub(crate) fn counted_bytes(event: &Event, kind: Kind) -> Option<u64> {
    if kind == Kind::Kernel { None } else { event.detail().bytes() }
}

/// The bytes by which an allocation or a release changes the device memory that its process holds.
/// What a pool hands out is a part of what the pool holds, and so changes nothing.
#[inline(always)]
pub(crate) fn held_bytes(event: &Event) -> Option<u64> {
    let detail = event.detail();
    let changes = matches!(event.kind(), Some(Kind::Allocate | Kind::Free));
    detail.bytes().filter(|_| changes && detail.segment() != Some(Segment::FromPool))
}

/// Whether the program asked for the memory, and so can leak it. A pool grows and shrinks by itself.
#[inline(always)]
pub(crate) fn is_requested(segment: Option<Segment>) -> bool {
    segment != Some(Segment::Pool)
}

/// Work that the driver does by itself, with no call, thread or queue.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum DriverActivity {
    /// Serving page faults on managed memory.
    PageFaults,
    /// Moving pages of managed memory.
    Migrations,
    /// Growing or shrinking a memory pool.
    Pools,
}

impl DriverActivity {
    /// The activity that an event is part of, if any.
    #[inline]
    pub fn of(event: &Event) -> Option<Self> {
        if event.call().is_some() || event.queue().is_some() || event.thread() != 0 {
            return None;
        }
        match event.kind()? {
            Kind::PageFault => Some(Self::PageFaults),
            Kind::Migrate => Some(Self::Migrations),
            _ => (!is_requested(event.detail().segment())).then_some(Self::Pools),
        }
    }

    /// The name of its track on a timeline.
    pub const fn name(self) -> &'static str {
        match self {
            Self::PageFaults => "page faults",
            Self::Migrations => "migrations",
            Self::Pools => "memory pools",
        }
    }
}

/// Whether an event is listed under the device. A queue orders and times a copy within host memory, but
/// the device takes no part in the copy.
#[inline(always)]
pub(crate) fn is_device_command(kind: Kind, on_device: bool) -> bool {
    on_device && kind != Kind::HostToHost
}

/// Whether an event keeps the device busy. A marker or a barrier can wait for long while the
/// device does nothing. Page faults are served within the time of the kernels that caused them.
#[inline(always)]
pub(crate) fn is_device_work(kind: Kind, on_device: bool) -> bool {
    is_device_command(kind, on_device) && !matches!(kind, Kind::Queue | Kind::PageFault)
}

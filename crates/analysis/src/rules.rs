//! What a report, an export and the live totals must all make of an event, so that they agree.

use kernelscope_trace::{DeviceId, Event, Kind, NameId, range_name};
use std::borrow::Cow;

/// Stands for a name that a full disk kept from being written.
pub(crate) const LOST_NAME: &str = "(name lost)";

/// The kind, device and name in one number, which means something only within its process.
#[inline(always)]
pub(crate) fn subject_key(event: &Event, kind: Kind) -> u64 {
    kind as u64 | DeviceId::stored(event.device()) << 8 | NameId::stored(event.name()) << 24
}

/// The name of the row for events of this kind and name. Ranges that differ only in an id share one.
#[inline]
pub fn row_name(kind: Kind, name: &str) -> Cow<'_, str> {
    if kind == Kind::Range { range_name::without_ids(name) } else { name.into() }
}

/// The bytes that an event adds to its operation's.
#[inline(always)]
pub(crate) fn counted_bytes(event: &Event, kind: Kind) -> Option<u64> {
    if kind == Kind::Kernel { None } else { event.detail().bytes() }
}

/// Whether it is listed under the device. A queue orders and times a copy within host memory, but
/// the device takes no part in it.
#[inline(always)]
pub(crate) fn is_device_command(kind: Kind, on_device: bool) -> bool {
    on_device && kind != Kind::HostToHost
}

/// Whether it keeps the device busy. A marker or a barrier can last as long as it waits, while the
/// device does nothing.
#[inline(always)]
pub(crate) fn is_device_work(kind: Kind, on_device: bool) -> bool {
    is_device_command(kind, on_device) && kind != Kind::Queue
}

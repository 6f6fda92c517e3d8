//! What a report, an export and the live totals must all make of an event, so that they agree.

use kernelscope_trace::{DeviceId, Event, Kind, NameId};

/// Stands for a name that a full disk kept from being written.
pub(crate) const LOST_NAME: &str = "(name lost)";

/// The kind, device and name in one number, which means something only within its process.
#[inline(always)]
pub(crate) fn subject_key(event: &Event, kind: Kind) -> u64 {
    kind as u64 | DeviceId::stored(event.device()) << 8 | NameId::stored(event.name()) << 24
}

/// The bytes that an event adds to its operation's.
#[inline(always)]
pub(crate) fn counted_bytes(event: &Event, kind: Kind) -> Option<u64> {
    if kind == Kind::Kernel { None } else { event.detail().bytes() }
}

/// A marker or a barrier can last as long as it waits, while the device does nothing.
#[inline(always)]
pub(crate) fn is_device_work(kind: Kind, on_device: bool) -> bool {
    on_device && kind != Kind::Queue
}

//! What one command says about its device's clock.

use super::{DeviceNs, HostNs};
use kernelscope_trace::Event;

/// Two device times of a command, and the host times that bound them.
///
/// It is certain that `first_ns` is no earlier than `from_ns`, and `last_ns` no later than `seen_ns`.
/// It is only usual that `first_ns` is no later than `to_ns`: NVIDIA's driver stamps a command as
/// queued after its call, when it waits for a user event or another thread has the queue.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Anchor {
    /// The queued time, or else the start.
    pub(super) first_ns: DeviceNs,
    pub(super) last_ns: DeviceNs,
    pub(super) from_ns: HostNs,
    pub(super) to_ns: HostNs,
    pub(super) seen_ns: HostNs,
}

impl Anchor {
    /// The anchor of a command whose times are in order.
    pub fn of(event: &Event) -> Option<Self> {
        let (times, from_ns) = (event.times(), event.host_begin_ns());
        let (start, last_ns) = crate::device_span(&times, u64::MAX).ok()?;
        let seen_ns = event.seen_ns().filter(|&seen| seen >= from_ns)?;
        // Some drivers take the queued time from another clock, or after the start.
        let sound =
            |&queued: &u64| queued != 0 && queued <= start && start - queued <= seen_ns - from_ns;
        let (first_ns, to_ns) =
            times.queued.filter(sound).zip(event.host_end_ns()).unwrap_or((start, seen_ns));
        let [from_ns, to_ns, seen_ns] =
            [from_ns, to_ns.clamp(from_ns, seen_ns), seen_ns].map(HostNs);
        let [first_ns, last_ns] = [first_ns, last_ns].map(DeviceNs);
        Some(Self { first_ns, last_ns, from_ns, to_ns, seen_ns })
    }

    /// How closely it usually places `first_ns`.
    pub(super) fn width(&self) -> u64 {
        self.to_ns.saturating_sub(self.from_ns)
    }

    /// How closely it is certain to.
    pub(super) fn certain_width(&self) -> u64 {
        self.seen_ns.saturating_sub(self.from_ns)
    }

    pub(super) fn middle(&self) -> HostNs {
        self.from_ns.shifted((self.width() / 2) as i64)
    }
}

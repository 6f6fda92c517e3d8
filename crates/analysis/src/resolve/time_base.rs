//! Which clock a command's stored times are on.

use kernelscope_trace::{Event, TimeBase, api};

/// Whether the latency of this call's commands counts from the call. Such an API gives no queued
/// time, but has the call and the command on one clock.
#[inline]
pub fn starts_latency(call: &str) -> bool {
    api::clock_of_call(call) == TimeBase::Host
}

/// Whether a command's stored times are on its device's own clock, and so need aligning. A recorder
/// stores when it saw a command end only for such times.
#[inline]
pub(crate) fn has_device_clock(command: &Event) -> bool {
    command.seen_ns().is_some()
}

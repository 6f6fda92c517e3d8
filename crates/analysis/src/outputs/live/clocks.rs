//! Keeps a device's clock fitted to its latest commands. Unlike a report, a meter cannot read ahead.

use crate::clock::{self, Anchor, Clock, Fit};
use crate::rules::has_device_clock;
use kernelscope_trace::{DeviceId, Event};

/// The anchors that are kept, and the most that one refit adds.
const KEPT: usize = 128;
const EACH_REFIT: usize = 32;
/// The commands that one refit reads.
const REFIT_COMMANDS: usize = 1024;
const REFIT_EVERY_NS: u64 = 1_000_000_000;

#[derive(Debug, Default)]
pub(super) struct Follower {
    anchors: Vec<Anchor>,
    clock: Option<Clock>,
    refits: usize,
    refitted_ns: u64,
}

impl Follower {
    /// Refits the clock if a refit is due. `events` are the device's next events.
    #[inline]
    pub(super) fn follow(&mut self, device: DeviceId, events: &[Event]) {
        let Some(now_ns) = events.first().map(Event::host_begin_ns) else { return };
        let is_settled = self.refits >= KEPT / EACH_REFIT && self.anchors.len() >= EACH_REFIT;
        if is_settled && now_ns < self.refitted_ns.saturating_add(REFIT_EVERY_NS) {
            return;
        }
        let events = &events[..events.len().min(REFIT_COMMANDS)];
        if !events.iter().any(has_device_clock) {
            return;
        }
        (self.refits, self.refitted_ns) = (self.refits + 1, now_ns);
        let Some(found) = clock::anchors(events).remove(&device) else { return };
        self.anchors.extend(found.iter().step_by(found.len().div_ceil(EACH_REFIT).max(1)));
        self.anchors.drain(..self.anchors.len().saturating_sub(KEPT));
        self.clock = Fit::new(self.anchors.clone()).map(Clock::new);
    }

    pub(super) fn get(&mut self) -> Option<&mut Clock> {
        self.clock.as_mut()
    }
}

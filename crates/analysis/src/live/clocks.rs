//! Keeps a device's clock fitted to its latest commands, where a report can look ahead.

use crate::clock::{self, Anchor, Clock, Fit};
use kernelscope_trace::{DeviceId, Event};

/// The anchors that are kept, and the most that one look adds.
const KEPT: usize = 128;
const EACH_LOOK: usize = 32;
/// The commands that one look covers.
const LOOK: usize = 1024;
const REFIT_EVERY_NS: u64 = 1_000_000_000;

#[derive(Debug, Default)]
pub(super) struct Follower {
    anchors: Vec<Anchor>,
    clock: Option<Clock>,
    looks: usize,
    looked_ns: u64,
}

impl Follower {
    /// Fits the clock anew if it is time. `events` are the device's, which it is about to judge.
    #[inline]
    pub(super) fn follow(&mut self, device: DeviceId, events: &[Event]) {
        let Some(now_ns) = events.first().map(Event::host_begin_ns) else { return };
        let is_settled = self.looks >= KEPT / EACH_LOOK && self.anchors.len() >= EACH_LOOK;
        if is_settled && now_ns < self.looked_ns.saturating_add(REFIT_EVERY_NS) {
            return;
        }
        let events = &events[..events.len().min(LOOK)];
        if !events.iter().any(|event| event.seen_ns().is_some()) {
            return;
        }
        (self.looks, self.looked_ns) = (self.looks + 1, now_ns);
        let Some(found) = clock::anchors(events).remove(&device) else { return };
        self.anchors.extend(found.iter().step_by(found.len().div_ceil(EACH_LOOK).max(1)));
        self.anchors.drain(..self.anchors.len().saturating_sub(KEPT));
        self.clock = Fit::new(self.anchors.clone()).map(Clock::new);
    }

    pub(super) fn get(&mut self) -> Option<&mut Clock> {
        self.clock.as_mut()
    }
}

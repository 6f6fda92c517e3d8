//! A shared event whose value says how many commands of a sequence have ended.

use super::objects::{Gpu, Held};
use crate::backend::Result;
use crate::backend::metal::rules::progress::Progress;
use crate::lock;
use objc2::runtime::ProtocolObject;
use objc2_metal::{MTLCommandBuffer, MTLDevice, MTLSharedEvent};
use std::sync::{Arc, Mutex};

type CommandBuffer = ProtocolObject<dyn MTLCommandBuffer>;

struct State {
    event: Held<dyn MTLSharedEvent>,
    progress: Mutex<Progress>,
}

/// Each queue has a timeline, and so does each of the runtime's pooled events.
#[derive(Clone)]
pub(super) struct Timeline(Arc<State>);

impl Timeline {
    pub(super) fn new(gpu: &Gpu) -> Result<Self> {
        let event = gpu.made("newSharedEvent", gpu.newSharedEvent())?.into();
        Ok(Self(Arc::new(State { event, progress: Mutex::default() })))
    }

    pub(super) fn pending(&self) -> u64 {
        lock(&self.0.progress).pending()
    }

    /// The point of a command buffer that will be committed, and whose handler will [`pass`](Point::pass) it.
    pub(super) fn next_point(&self) -> Point {
        Point { timeline: self.clone(), value: lock(&self.0.progress).begin() }
    }

    /// The next point, which `buffer` signals itself. `buffer` must end after all the other
    /// commands that are pending.
    pub(super) fn signal_from(&self, buffer: &CommandBuffer) -> Point {
        let point = self.next_point();
        buffer.encodeSignalEvent_value(ProtocolObject::from_ref(&*self.0.event), point.value);
        point
    }
}

/// The end of one command.
#[derive(Clone)]
pub(super) struct Point {
    timeline: Timeline,
    value: u64,
}

impl Point {
    /// Whether waiting for this point also waits for `other`.
    pub(super) fn covers(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.timeline.0, &other.timeline.0) && self.value >= other.value
    }

    /// The end of the previous command. For the first command, that point has always passed.
    pub(super) fn previous(&self) -> Self {
        Self { timeline: self.timeline.clone(), value: self.value.saturating_sub(1) }
    }

    /// Whether the host has seen this command end, and all before it.
    pub(super) fn has_passed(&self) -> bool {
        lock(&self.timeline.0.progress).has_reached(self.value)
    }

    /// Whether the event has reached this point, so that a wait on the device is over.
    pub(super) fn is_signalled(&self) -> bool {
        self.timeline.0.event.signaledValue() >= self.value
    }

    pub(super) fn await_in(&self, buffer: &CommandBuffer) {
        buffer.encodeWaitForEvent_value(
            ProtocolObject::from_ref(&*self.timeline.0.event),
            self.value,
        );
    }

    /// Records that the command has ended. A failed command may not have signalled the event, so
    /// the host signals it.
    pub(super) fn pass(&self) {
        let State { event, progress } = &*self.timeline.0;
        let mut progress = lock(progress);
        let reached = progress.end(self.value);
        if event.signaledValue() < reached {
            event.setSignaledValue(reached);
        }
    }
}

//! A shared event whose value says how far a line of commands has ended.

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

/// Each queue has one, and so has each of the runtime's pooled events.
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

    /// The next point, which `buffer` signals itself. It must end after all the others that are pending.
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
    /// Whether a wait for this is a wait for `other` too.
    pub(super) fn covers(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.timeline.0, &other.timeline.0) && self.value >= other.value
    }

    /// The end of the command before. That of the first has passed from the start.
    pub(super) fn previous(&self) -> Self {
        Self { timeline: self.timeline.clone(), value: self.value.saturating_sub(1) }
    }

    /// Whether the host has seen this command end, and all before it.
    pub(super) fn has_passed(&self) -> bool {
        lock(&self.timeline.0.progress).has_reached(self.value)
    }

    /// Whether a wait for it on the device is over.
    pub(super) fn is_signalled(&self) -> bool {
        self.timeline.0.event.signaledValue() >= self.value
    }

    pub(super) fn await_in(&self, buffer: &CommandBuffer) {
        buffer.encodeWaitForEvent_value(
            ProtocolObject::from_ref(&*self.timeline.0.event),
            self.value,
        );
    }

    /// Notes that the command has ended. One that failed may not have signalled, so the host does.
    pub(super) fn pass(&self) {
        let State { event, progress } = &*self.timeline.0;
        let mut progress = lock(progress);
        let reached = progress.end(self.value);
        if event.signaledValue() < reached {
            event.setSignaledValue(reached);
        }
    }
}

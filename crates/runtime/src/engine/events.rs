//! Live events, and the two pools that they come from.

use super::handle::Tracked;
use super::{Core, Handle, Shared};
use crate::backend::{Device, Object};
use crate::{DriverError, Error, ResourceKind, Result};
use slab::Slab;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum EventKind {
    Timing,
    Sync,
}

/// A pooled event. An OpenCL event belongs to one command and cannot be reused, so on OpenCL the
/// slot is only a number.
pub(super) struct Slot {
    /// The event's handle in the log.
    number: u64,
    pub(super) object: Option<Object>,
}

pub(super) struct LiveEvent {
    pub(super) tracked: Tracked,
    kind: EventKind,
    pub(super) slot: Slot,
}

#[derive(Default)]
pub(super) struct Events {
    pub(super) live: Slab<LiveEvent>,
    /// One pool for each kind of event.
    pools: [Vec<Slot>; 2],
    pub(super) created: u64,
    pub(super) reused: u64,
    pub(super) given_out: u64,
}

impl Events {
    pub(super) fn new(device: &dyn Device, each: usize) -> Result<Self, DriverError> {
        let mut events = Self::default();
        for kind in 0..2 {
            events.pools[kind] =
                (0..each).map(|_| events.create(Some(device))).collect::<Result<_, _>>()?;
        }
        Ok(events)
    }

    /// Without a device, the slot gets its object when the device is reopened.
    fn create(&mut self, device: Option<&dyn Device>) -> Result<Slot, DriverError> {
        let object = device.map(Device::event).transpose()?.flatten();
        self.created += 1;
        Ok(Slot { number: self.created, object })
    }

    pub(super) fn slots(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.live.iter_mut().map(|(_, it)| &mut it.slot).chain(self.pools.iter_mut().flatten())
    }

    pub(super) fn reuse_ratio(&self) -> Option<f64> {
        let all = self.created + self.reused;
        (all != 0).then(|| self.reused as f64 / all as f64)
    }
}

impl Core {
    pub(super) fn release_event(&mut self, key: usize) {
        let LiveEvent { kind, slot, .. } = self.events.live.remove(key);
        let pool = &mut self.events.pools[kind as usize];
        if pool.len() < self.options.event_pool_max && !self.is_closed {
            if kind == EventKind::Timing {
                self.log.timing_event_returned(slot.number);
            }
            pool.push(slot);
        }
    }

    pub(super) fn trim_event_pools(&mut self) {
        let least = self.options.event_pool_min;
        let [timing, sync] =
            self.events.pools.each_mut().map(|pool| pool.drain(least.min(pool.len())..).count());
        if timing + sync != 0 {
            self.log.pool_maintenance_cleaned(timing + sync, timing, sync);
        }
    }

    fn event_slot(&mut self, kind: EventKind) -> Result<Slot, DriverError> {
        let pooled = self.events.pools[kind as usize].pop();
        let is_reused = pooled.is_some();
        self.events.reused += u64::from(is_reused);
        let slot =
            pooled.map_or_else(|| self.events.create(self.device.ready().map(|it| &**it)), Ok)?;
        match kind {
            EventKind::Timing if is_reused => self.log.timing_event_reused(slot.number),
            EventKind::Timing => self.log.timing_event_created_new(slot.number),
            EventKind::Sync => {}
        }
        Ok(slot)
    }
}

impl Shared {
    pub(crate) fn event(self: &Arc<Self>, kind: EventKind) -> Result<Handle> {
        let (mut core, most) = (self.lock(), self.options.max_events);
        core.require_open()?;
        if core.events.live.len() >= most {
            // A dropped event is held until the device has passed it.
            core.step(self);
        }
        let live = core.events.live.len() + 1;
        if live > most {
            return Err(Error::TooManyEvents(most));
        }
        let slot = core.event_slot(kind)?;
        let number = slot.number;
        let handle = self.track(&mut core, (ResourceKind::Event, None, None), |core, tracked| {
            core.events.given_out += 1;
            core.events.live.insert(LiveEvent { tracked, kind, slot })
        });
        match kind {
            EventKind::Timing => self.log.timing_event_created(handle.id, number),
            EventKind::Sync => self.log.sync_event_created(handle.id, number),
        }
        if live - 1 == self.options.event_warning {
            self.log.high_event_usage(live, most);
        }
        Ok(handle)
    }
}

//! Allocates device memory within the budget, pools it, and frees it when there is too little.

use super::calls::{Miss, Opening};
use super::contents::Contents;
use super::handle::Tracked;
use super::{Core, Handle, Shared};
use crate::backend::{Device, HostBytes, Layout, Object, Shape};
use crate::host::Aligned;
use crate::work::{Access, Step};
use crate::{DriverError, ErrorClass, ResourceKind, Result};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

/// Searching a pool larger than this costs more than allocating.
const MOST_POOLED: usize = 256;

pub(super) struct Allocation {
    pub(super) object: Object,
    pub(super) layout: Layout,
    /// A number that no other allocation of this process has had.
    pub(super) serial: u64,
}

#[derive(Default)]
pub(super) struct Pool {
    /// Oldest first.
    spare: VecDeque<Allocation>,
    pub(super) spare_bytes: u64,
    /// All allocated bytes, both pooled and in use.
    pub(super) allocated_bytes: u64,
    /// The bytes of allocations that are in progress in the driver.
    reserved_bytes: u64,
}

impl Core {
    /// Makes sure that the device has a copy of a buffer for the operation `op`. A new copy is
    /// initialised from the host's copy, or else with zeros, unless `op` is a transfer that
    /// overwrites the whole buffer.
    #[inline]
    pub(super) fn make_resident(
        &mut self,
        key: usize,
        op: usize,
        device: &dyn Device,
    ) -> Result<(), DriverError> {
        let (contents, op) = (&mut self.memories[key], &self.ops[op]);
        if contents.device.is_some() {
            return Ok(());
        }
        let (bytes, written) =
            (contents.layout.bytes, op.job.steps.first().and_then(Step::written));
        let host = match &contents.host {
            Some(host) => Some(host.clone()),
            None if written
                .is_some_and(|(to, range)| to.handle.key == key && range.len() == bytes) =>
            {
                contents.covered_by = contents.covered_by.max(op.id);
                None
            }
            None => Some(Arc::new(Aligned::zeroed(bytes)?)),
        };
        let allocation = self.allocation(device, key, host.as_ref().map(|it| it.bytes()))?;
        self.memories[key].device = Some(allocation);
        Ok(())
    }

    fn allocation(
        &mut self,
        device: &dyn Device,
        key: usize,
        contents: Option<&[u8]>,
    ) -> Result<Allocation, DriverError> {
        let layout = self.memories[key].layout;
        if let Some(spare) = self.reuse_or_reserve(key, contents.is_some())? {
            return Ok(spare);
        }
        let began = Instant::now();
        self.account_for(layout, device.allocate(&layout, contents), began)
    }

    /// Returns a pooled allocation, or else reserves room in the budget for a new one.
    fn reuse_or_reserve(
        &mut self,
        key: usize,
        has_contents: bool,
    ) -> Result<Option<Allocation>, DriverError> {
        let Contents { layout, ref tracked, .. } = self.memories[key];
        // A health probe tests the device, so the budget does not apply to it.
        let limit = self.options.memory_limit_bytes.filter(|_| !tracked.is_hidden);
        let (pool, bytes) = (&mut self.pool, layout.bytes as u64);
        let spare = pool
            .spare
            .iter()
            .rposition(|it| it.layout == layout)
            .and_then(|at| pool.spare.remove(at));
        if let Some(spare) = spare {
            pool.spare_bytes -= bytes;
            // Only new memory can be given contents without a queue.
            if !has_contents {
                return Ok(Some(spare));
            }
            self.free(spare);
        }
        let taken = self.pool.allocated_bytes + self.pool.reserved_bytes;
        if let Some(limit) = limit.filter(|&limit| taken + bytes > limit) {
            let text = format!(
                "{bytes} bytes more than the {taken} in use would pass the limit of {limit}; drop buffers, or raise Options::memory_limit_bytes"
            );
            return Err(DriverError::new(ErrorClass::OutOfMemory, "allocation", None, text));
        }
        self.pool.reserved_bytes += bytes;
        Ok(None)
    }

    /// Ends a reservation, given the driver's result in `made`.
    fn account_for(
        &mut self,
        layout: Layout,
        made: Result<Object, DriverError>,
        began: Instant,
    ) -> Result<Allocation, DriverError> {
        let bytes = layout.bytes as u64;
        self.pool.reserved_bytes -= bytes;
        let object = made.inspect_err(|error| self.recorder.refusal(error))?;
        self.pool.allocated_bytes += bytes;
        self.recorder.allocation(&layout, began);
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Ok(Allocation { object, layout, serial: SERIALS.fetch_add(1, Ordering::Relaxed) })
    }

    pub(super) fn free(&mut self, Allocation { object, layout, .. }: Allocation) {
        // The driver is called only if this is the last reference to the object.
        let began = (Arc::strong_count(&object) == 1).then(Instant::now);
        drop(object);
        self.pool.allocated_bytes -= layout.bytes as u64;
        self.recorder.release(&layout, began);
    }

    /// Frees the device's copy of a buffer.
    pub(super) fn evict(&mut self, key: usize) {
        self.memories[key].ahead = 0;
        if let Some(allocation) = self.memories[key].device.take() {
            self.free(allocation);
        }
    }

    pub(super) fn release_memory(&mut self, key: usize) {
        self.gaps.remove(&key);
        if self.memories[key].tracked.is_hidden {
            self.evict(key);
        }
        if let Some(allocation) = self.memories.remove(key).device {
            self.pool.spare_bytes += allocation.layout.bytes as u64;
            self.pool.spare.push_back(allocation);
            self.shrink_pool(self.options.memory_pool_bytes);
        }
    }

    fn shrink_pool(&mut self, bytes: u64) {
        while self.pool.spare_bytes > bytes || self.pool.spare.len() > MOST_POOLED {
            let Some(oldest) = self.pool.spare.pop_front() else { break };
            self.pool.spare_bytes -= oldest.layout.bytes as u64;
            self.free(oldest);
        }
    }

    /// Frees all device memory. `abandoned_objects` gets the last reference to each allocation.
    pub(super) fn abandon_memory(&mut self, abandoned_objects: &mut Vec<Box<dyn Send>>) {
        let in_use = self.memories.iter().filter_map(|(_, it)| it.device.as_ref());
        abandoned_objects
            .extend(in_use.chain(&self.pool.spare).map(|it| Box::new(it.object.clone()) as _));
        self.memories
            .iter()
            .map(|(key, _)| key)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|key| self.evict(key));
        self.shrink_pool(0);
    }

    /// Frees as much device memory as possible without losing any contents.
    pub(super) fn free_memory(&mut self, shared: &Shared) {
        self.leave_fast_path();
        self.reap(shared);
        self.shrink_pool(0);
        let Some(device) = self.device.ready() else { return };
        device.trim();
        if shared.info.architecture.has_unified_memory() {
            return self.log.unified_memory_cleanup();
        }
        // A discrete device has its own memory, so a buffer that has a host copy can be evicted.
        let can_leave = |it: &Contents| {
            it.host.is_some() && it.is_quiet_for(Access::MODIFY) && it.hazard.is_idle(&self.ops)
        };
        let leaving: Vec<_> =
            self.memories.iter().filter(|(_, it)| can_leave(it)).map(|(key, _)| key).collect();
        leaving.into_iter().for_each(|key| self.evict(key));
        self.log.discrete_memory_cleanup();
    }
}

impl Shared {
    pub(crate) fn allocate(self: &Arc<Self>, layout: Layout, is_hidden: bool) -> Result<Handle> {
        let kind = if layout.shape == Shape::Buffer {
            ResourceKind::Buffer
        } else {
            ResourceKind::Texture
        };
        let handle = self.track(
            &mut self.lock(),
            (kind, None, Some(layout.bytes as u64)),
            |core, tracked| {
                core.memories.insert(Contents::new(Tracked { is_hidden, ..tracked }, layout))
            },
        );
        self.now_or_at_first_use("allocate", |opening| {
            self.allocate_on(opening, handle.key, layout)
        })?;
        Ok(handle)
    }

    /// Gives a new buffer its memory. The driver may take long, so it is called without the lock.
    fn allocate_on(&self, opening: &Opening, key: usize, layout: Layout) -> Result<(), Miss> {
        let mut core = self.lock_for(opening)?;
        core.memories[key].device = core.reuse_or_reserve(key, false)?;
        if core.memories[key].device.is_some() {
            core.mark_uninitialized(key);
            return Ok(());
        }
        drop(core);
        let began = Instant::now();
        let made = opening.device.allocate(&layout, None);
        let Ok(mut core) = self.lock_for(opening) else {
            self.lock().pool.reserved_bytes -= layout.bytes as u64;
            return Err(Miss::Outdated);
        };
        core.memories[key].device = Some(core.account_for(layout, made, began)?);
        if !opening.device.allocates_zeros() {
            core.mark_uninitialized(key);
        }
        Ok(())
    }

    /// Copies `bytes` to the device's staging memory, if it has any.
    pub(crate) fn stage(&self, bytes: &[u8]) -> Option<Arc<dyn HostBytes>> {
        let device = self.lock().usable_device()?;
        device.stage(bytes)
    }
}

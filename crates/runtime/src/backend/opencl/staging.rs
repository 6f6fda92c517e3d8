//! Pinned host memory for a discrete device's transfers.
//!
//! With pageable memory a driver copies through an internal buffer, and may make the enqueue wait
//! for that. Pinning is slow, so blocks are reused.

use super::objects::{Handle, refused};
use crate::backend::{HostBytes, Result};
use crate::lock;
use cl3::command_queue::{enqueue_map_buffer, enqueue_unmap_mem_object, finish};
use cl3::memory::{
    CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, create_buffer,
};
use cl3::types::CL_BLOCKING;
use std::sync::{Arc, Mutex};
use std::{ptr, slice};

/// The maximum staging memory that is kept for reuse.
const SPARE_BYTES: usize = 1 << 30;
/// For a smaller upload, finding a pinned block costs more than it saves.
const SMALLEST_UPLOAD: usize = 64 << 10;

/// A buffer that stays mapped.
struct Block {
    address: usize,
    bytes: usize,
    memory: Handle,
    queue: Arc<Handle>,
}

impl Drop for Block {
    fn drop(&mut self) {
        let (queue, address) = (self.queue.raw(), ptr::with_exposed_provenance_mut(self.address));
        // SAFETY: this ends the block's one mapping, to which nothing refers any more.
        let unmap =
            unsafe { enqueue_unmap_mem_object(queue, self.memory.raw(), address, 0, ptr::null()) };
        // Only maps use this queue, so the wait is short.
        _ = unmap.map(Handle::event).and_then(|_| finish(queue));
    }
}

pub(super) struct Staging {
    spare: Mutex<Vec<Block>>,
    queue: Arc<Handle>,
    /// Absent where the device works in the host's memory, so that pinning gains nothing.
    context: Option<Handle>,
}

impl Staging {
    pub(super) fn new(context: &Handle, queue: Handle, pins: bool) -> Result<Arc<Self>> {
        let retained = pins.then(|| {
            // SAFETY: the handle is a live context.
            unsafe { cl3::context::retain_context(context.raw()) }
                .map(|()| Handle::context(context.raw()))
        });
        let context = retained.transpose().map_err(refused("clRetainContext"))?;
        Ok(Arc::new(Self { spare: Mutex::default(), queue: Arc::new(queue), context }))
    }

    fn pin(&self, context: &Handle, bytes: usize) -> Option<Block> {
        let (flags, mut address) = (CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, ptr::null_mut());
        // SAFETY: the handles are live, and the map is of the whole of the new buffer.
        let memory = unsafe {
            let memory =
                Handle::memory(create_buffer(context.raw(), flags, bytes, ptr::null_mut()).ok()?);
            let (queue, access) = (self.queue.raw(), CL_MAP_READ | CL_MAP_WRITE);
            let map = enqueue_map_buffer(
                queue,
                memory.raw(),
                CL_BLOCKING,
                access,
                0,
                bytes,
                &mut address,
                0,
                ptr::null(),
            );
            drop(Handle::event(map.ok()?));
            memory
        };
        (!address.is_null()).then(|| Block {
            address: address.expose_provenance(),
            bytes,
            memory,
            queue: self.queue.clone(),
        })
    }

    /// Pinned memory, if pinning helps on this device and succeeds.
    pub(super) fn take(self: &Arc<Self>, len: usize) -> Option<Pinned> {
        let context = self.context.as_ref()?;
        // Eight sizes for each power of two waste at most a quarter.
        let bytes =
            len.checked_next_multiple_of((len.checked_next_power_of_two()? / 8).max(4096))?;
        let mut spare = lock(&self.spare);
        let found =
            spare.iter().rposition(|block| block.bytes == bytes).map(|at| spare.swap_remove(at));
        drop(spare);
        Some(Pinned {
            block: Some(found.or_else(|| self.pin(context, bytes))?),
            len,
            staging: self.clone(),
        })
    }

    pub(super) fn stage(self: &Arc<Self>, bytes: &[u8]) -> Option<Arc<dyn HostBytes>> {
        let pinned = (bytes.len() >= SMALLEST_UPLOAD).then(|| self.take(bytes.len()))??;
        // SAFETY: the block has room for the bytes, and nothing else refers to it.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), pinned.address(), bytes.len()) };
        Some(Arc::new(pinned))
    }

    pub(super) fn trim(&self) {
        let spare = std::mem::take(&mut *lock(&self.spare));
        drop(spare);
    }
}

/// A borrowed pinned block, which returns to the pool when dropped.
pub(super) struct Pinned {
    block: Option<Block>,
    len: usize,
    staging: Arc<Staging>,
}

impl Pinned {
    pub(super) fn address(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.block.as_ref().map_or(0, |block| block.address))
    }
}

impl HostBytes for Pinned {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the block is mapped and at least this long. It is handed out as `HostBytes` only
        // once it has been written, and is not written again while this lives.
        unsafe { slice::from_raw_parts(self.address(), self.len) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let mut spare = lock(&self.staging.spare);
        let kept: usize = spare.iter().map(|block| block.bytes).sum();
        let has_room = spare.len() < 1024;
        spare.extend(self.block.take_if(|block| has_room && kept + block.bytes <= SPARE_BYTES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::opencl::OpenCl;
    use crate::backend::{Command, Device, Fence, Layout, Shape};
    use crate::{Order, Priority, Storage};

    #[test]
    fn bytes_go_to_the_device_and_back_through_blocks_that_are_reused() {
        let mut context = OpenCl::preferred().context().unwrap();
        // SAFETY: both handles are live.
        let queue = unsafe {
            cl3::command_queue::create_command_queue(context.context.raw(), context.device(), 0)
        };
        context.staging =
            Staging::new(&context.context, Handle::queue(queue.unwrap()), true).unwrap();
        let layout = Layout { bytes: 100_000, shape: Shape::Buffer, storage: Storage::Private };
        let (memory, mut queue) = (
            context.allocate(&layout, None).unwrap(),
            context.queue(Priority::Normal, Order::Serial).unwrap(),
        );
        for round in 0..3 {
            let sent: Vec<u8> = (0..layout.bytes).map(|at| (at % 251 + round) as u8).collect();
            let data = context.stage(&sent).unwrap();
            let upload = queue
                .submit(&Command::Upload { to: &memory, offset: 0, data: &data }, &[])
                .unwrap();
            let download = queue
                .submit(&Command::Download { from: &memory, range: 0..layout.bytes }, &[])
                .unwrap();
            queue.flush().unwrap();
            let end = |mut fence: Box<dyn Fence>| {
                while !fence.has_ended() {}
                fence.ending().unwrap().data
            };
            assert!(end(upload).is_none() && end(download).unwrap().bytes() == sent);
        }
        assert_eq!(lock(&context.staging.spare).len(), 2);
        context.trim();
        assert!(lock(&context.staging.spare).is_empty());
    }
}

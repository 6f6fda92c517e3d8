//! The shared buffers that uploads and downloads go through, which are reused.

use super::memory::{self, Buffer};
use super::objects::{Gpu, Held};
use crate::backend::metal::rules::devices::Mode;
use crate::backend::metal::rules::transfers::staging_size;
use crate::backend::{HostBytes, Result, permanent};
use crate::lock;
use objc2_metal::{MTLBuffer, MTLDevice};
use std::any::Any;
use std::sync::{Arc, Mutex};
use std::{ptr, slice};

/// The limits on the staging memory that is kept for reuse.
const SPARE_BYTES: usize = 256 << 20;
const SPARE_BLOCKS: usize = 256;
/// Smaller uploads are not staged in advance. They are quick to copy again, and stored work should
/// not hold a staging buffer for them.
const SMALLEST_STAGED: usize = 64 << 10;

#[derive(Clone)]
struct Block {
    buffer: Held<dyn MTLBuffer>,
    bytes: usize,
}

pub(super) struct Staging {
    gpu: Gpu,
    spare: Mutex<Vec<Block>>,
}

impl Staging {
    pub(super) fn new(gpu: Gpu) -> Arc<Self> {
        Arc::new(Self { gpu, spare: Mutex::default() })
    }

    /// A staging block of at least `len` bytes.
    pub(super) fn take(self: &Arc<Self>, len: usize) -> Result<Arc<Staged>> {
        let bytes = staging_size(len)
            .ok_or_else(|| permanent("submission", "the transfer is too large"))?;
        let bytes = bytes.min(self.gpu.maxBufferLength()).max(len);
        let mut spare = lock(&self.spare);
        let found = spare.iter().rposition(|it| it.bytes == bytes).map(|at| spare.swap_remove(at));
        drop(spare);
        let block = match found {
            Some(block) => block,
            None => Block { buffer: memory::buffer(&self.gpu, bytes, Mode::Shared, None)?, bytes },
        };
        Ok(Arc::new(Staged { block, len, staging: self.clone() }))
    }

    fn copy_of(self: &Arc<Self>, bytes: &[u8]) -> Result<Arc<Staged>> {
        let staged = self.take(bytes.len())?;
        // SAFETY: the block has room for the bytes, and neither the device nor another thread is
        // using it.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), staged.address(), bytes.len()) };
        Ok(staged)
    }

    pub(super) fn zeros(self: &Arc<Self>, len: usize) -> Result<Arc<Staged>> {
        let staged = self.take(len)?;
        // SAFETY: as in `copy_of`.
        unsafe { staged.address().write_bytes(0, len) };
        Ok(staged)
    }

    pub(super) fn stage(self: &Arc<Self>, bytes: &[u8]) -> Option<Arc<dyn HostBytes>> {
        Some((bytes.len() >= SMALLEST_STAGED).then(|| self.copy_of(bytes))?.ok()?)
    }

    /// `data` itself if it was staged for this open device, or else a copy.
    pub(super) fn source(self: &Arc<Self>, data: &Arc<dyn HostBytes>) -> Result<Arc<Staged>> {
        let any: Arc<dyn Any + Send + Sync> = data.clone();
        let staged = any.downcast::<Staged>().ok().filter(|it| Arc::ptr_eq(&it.staging, self));
        staged.map_or_else(|| self.copy_of(data.bytes()), Ok)
    }

    pub(super) fn trim(&self) {
        let spare = std::mem::take(&mut *lock(&self.spare));
        drop(spare);
    }
}

/// A borrowed staging block, which returns to the pool when dropped. A command holds it until the
/// command ends.
pub(super) struct Staged {
    block: Block,
    pub(super) len: usize,
    staging: Arc<Staging>,
}

impl Staged {
    pub(super) fn buffer(&self) -> &Buffer {
        &self.block.buffer
    }

    fn address(&self) -> *mut u8 {
        self.block.buffer.contents().as_ptr().cast()
    }
}

impl HostBytes for Staged {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the buffer is shared and at least this long. It is handed out as `HostBytes` only
        // once it has been written, and is not written again while this lives.
        unsafe { slice::from_raw_parts(self.address(), self.len) }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let mut spare = lock(&self.staging.spare);
        let kept: usize = spare.iter().map(|it| it.bytes).sum();
        if spare.len() < SPARE_BLOCKS && kept + self.block.bytes <= SPARE_BYTES {
            spare.push(self.block.clone());
        }
    }
}

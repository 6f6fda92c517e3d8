//! Enqueues commands.

use super::arguments::SubBuffers;
use super::fence::{Enqueued, Kept};
use super::objects::{Handle, memory, refused};
use super::programs::Kernel;
use super::staging::Staging;
use crate::backend::{Bound, Command, Extent, Fence, Object, Queue, Result, Shape, own};
use crate::host::Aligned;
use cl3::command_queue::*;
use cl3::types::{CL_NON_BLOCKING, cl_event};
use smallvec::SmallVec;
use std::any::Any;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

/// Fences end in bursts that are larger than the allocator's cache.
const MOST_SPARE_FENCES: usize = 256;

pub(super) struct CommandQueue {
    queue: Handle,
    staging: Arc<Staging>,
    faults_end_context: bool,
    #[allow(clippy::vec_box, reason = "the boxes are what is kept")]
    spare_fences: Vec<Box<MaybeUninit<Enqueued>>>,
}

impl CommandQueue {
    pub(super) fn new(queue: Handle, staging: Arc<Staging>, faults_end_context: bool) -> Self {
        Self { queue, staging, faults_end_context, spare_fences: Vec::new() }
    }

    /// # Safety
    /// `after` must be live events.
    #[inline(always)]
    unsafe fn dispatch(
        &self,
        pipeline: &Object,
        arguments: &[Bound<'_>],
        extent: &Extent,
        after: &[cl_event],
    ) -> Result<cl_event> {
        let mut kernel = own::<Kernel>(&**pipeline)?.0.lock();
        let mut parts = SubBuffers::default();
        kernel.set_all(arguments, &mut parts)?;
        let (global, local) = (extent.threads(), &extent.threadgroup);
        // SAFETY: the handles are live. The caller is responsible for what a kernel does.
        let enqueued = unsafe {
            enqueue_nd_range_kernel(
                self.queue.raw(),
                kernel.handle.raw(),
                3,
                ptr::null(),
                global.as_ptr(),
                local.as_ptr(),
                after.len() as u32,
                if after.is_empty() { ptr::null() } else { after.as_ptr() },
            )
        };
        enqueued.inspect_err(|_| kernel.forget()).map_err(refused("clEnqueueNDRangeKernel"))
    }

    /// Out of line, so that the code of the usual dispatch takes few cache lines.
    #[inline(never)]
    fn submit_any(
        &mut self,
        command: &Command<'_>,
        after: &[&dyn Fence],
    ) -> Result<Box<dyn Fence>> {
        let mut events = SmallVec::<[cl_event; 4]>::new();
        for fence in after {
            events.push(own::<Handle>(fence.native())?.raw());
        }
        let mut kept = Kept::Nothing;
        // SAFETY: the fences keep their events alive, and the new one holds `kept`.
        let event = unsafe { self.enqueue(command, &events, &mut kept) }?;
        Ok(self.fence(event, (!matches!(kept, Kept::Nothing)).then(|| Box::new(kept))))
    }

    #[inline(always)]
    fn fence(&mut self, event: cl_event, kept: Option<Box<Kept>>) -> Box<Enqueued> {
        let room = self.spare_fences.pop().unwrap_or_else(Box::new_uninit);
        Box::write(room, Enqueued::new(Handle::event(event), kept, self.faults_end_context))
    }

    /// # Safety
    /// `events` must be live, and `kept` must be held until the command has ended.
    unsafe fn enqueue(
        &self,
        command: &Command<'_>,
        events: &[cl_event],
        kept: &mut Kept,
    ) -> Result<cl_event> {
        let (queue, count) = (self.queue.raw(), events.len() as u32);
        let after = if events.is_empty() { ptr::null() } else { events.as_ptr() };
        const ORIGIN: &[usize; 3] = &[0; 3];
        let (origin, now) = (ORIGIN.as_ptr(), CL_NON_BLOCKING);
        // SAFETY: the handles are live and the ranges checked. Host memory has the bytes that are
        // named, and is in `kept`.
        unsafe {
            match *command {
                Command::Dispatch { pipeline, arguments, ref extent } => {
                    self.dispatch(pipeline, arguments, extent, events)
                }
                Command::Upload { to, offset, data } => {
                    *kept = Kept::Source(data.clone());
                    let (to, from, bytes) =
                        (memory(to)?, data.bytes().as_ptr().cast::<c_void>(), data.bytes().len());
                    match to.layout.shape {
                        Shape::Buffer => enqueue_write_buffer(
                            queue,
                            to.handle.raw(),
                            now,
                            offset,
                            bytes,
                            from,
                            count,
                            after,
                        )
                        .map_err(refused("clEnqueueWriteBuffer")),
                        Shape::Texture { size: [width, height], .. } => {
                            let region = [width, height, 1];
                            enqueue_write_image(
                                queue,
                                to.handle.raw(),
                                now,
                                origin,
                                region.as_ptr(),
                                0,
                                0,
                                from.cast_mut(),
                                count,
                                after,
                            )
                            .map_err(refused("clEnqueueWriteImage"))
                        }
                    }
                }
                Command::Download { from, ref range } => {
                    let (from, to) = (memory(from)?, self.destination(range.len(), kept)?.cast());
                    match from.layout.shape {
                        Shape::Buffer => enqueue_read_buffer(
                            queue,
                            from.handle.raw(),
                            now,
                            range.start,
                            range.len(),
                            to,
                            count,
                            after,
                        )
                        .map_err(refused("clEnqueueReadBuffer")),
                        Shape::Texture { size: [width, height], .. } => {
                            let region = [width, height, 1];
                            enqueue_read_image(
                                queue,
                                from.handle.raw(),
                                now,
                                origin,
                                region.as_ptr(),
                                0,
                                0,
                                to,
                                count,
                                after,
                            )
                            .map_err(refused("clEnqueueReadImage"))
                        }
                    }
                }
                Command::Copy { from, ref range, to, offset } => {
                    let (from, to) = (memory(from)?.handle.raw(), memory(to)?.handle.raw());
                    enqueue_copy_buffer(
                        queue,
                        from,
                        to,
                        range.start,
                        offset,
                        range.len(),
                        count,
                        after,
                    )
                    .map_err(refused("clEnqueueCopyBuffer"))
                }
                Command::Fill { to, pattern } => {
                    // A driver may read the pattern as one aligned element.
                    let (to, mut aligned) = (memory(to)?, 0_u128);
                    bytemuck::bytes_of_mut(&mut aligned)[..pattern.len()].copy_from_slice(pattern);
                    let from = (&raw const aligned).cast();
                    enqueue_fill_buffer(
                        queue,
                        to.handle.raw(),
                        from,
                        pattern.len(),
                        0,
                        to.layout.bytes,
                        count,
                        after,
                    )
                    .map_err(refused("clEnqueueFillBuffer"))
                }
                Command::Zero { to, ref range } => {
                    const ZEROS: &u128 = &0;
                    let (to, zeros) = (memory(to)?, ptr::from_ref(ZEROS).cast());
                    let (handle, start, bytes) = (to.handle.raw(), range.start, range.len());
                    match to.layout.shape {
                        Shape::Buffer => {
                            // The pattern's size must divide the offset and the size, and a long one is faster.
                            let pattern = 1 << (start | bytes | size_of::<u128>()).trailing_zeros();
                            enqueue_fill_buffer(
                                queue, handle, zeros, pattern, start, bytes, count, after,
                            )
                            .map_err(refused("clEnqueueFillBuffer"))
                        }
                        Shape::Texture { size: [width, height], .. } => {
                            let region = [width, height, 1];
                            enqueue_fill_image(
                                queue,
                                handle,
                                zeros,
                                origin,
                                region.as_ptr(),
                                count,
                                after,
                            )
                            .map_err(refused("clEnqueueFillImage"))
                        }
                    }
                }
                Command::Mark { .. } => enqueue_marker_with_wait_list(queue, count, after)
                    .map_err(refused("clEnqueueMarkerWithWaitList")),
            }
        }
    }

    /// Allocates a download's destination in `kept`, and returns its address.
    fn destination(&self, bytes: usize, kept: &mut Kept) -> Result<*mut u8> {
        let address;
        (address, *kept) = match self.staging.take(bytes) {
            Some(pinned) => (pinned.address(), Kept::Pinned(pinned)),
            None => {
                let mut heap = Aligned::zeroed(bytes)?;
                (heap.bytes_mut().as_mut_ptr(), Kept::Heap(heap))
            }
        };
        Ok(address)
    }
}

impl Queue for CommandQueue {
    fn submit(&mut self, command: &Command<'_>, after: &[&dyn Fence]) -> Result<Box<dyn Fence>> {
        let (Command::Dispatch { pipeline, arguments, extent }, []) = (command, after) else {
            return self.submit_any(command, after);
        };
        // SAFETY: there are no events.
        let event = unsafe { self.dispatch(pipeline, arguments, extent, &[]) }?;
        Ok(self.fence(event, None))
    }

    fn recycle(&mut self, fence: Box<dyn Fence>) {
        if self.spare_fences.len() < MOST_SPARE_FENCES
            && let Ok(fence) = (fence as Box<dyn Any>).downcast::<Enqueued>()
        {
            // SAFETY: `MaybeUninit` has the layout of what it holds, which is live until it is dropped here.
            self.spare_fences.push(unsafe {
                let mut room = Box::from_raw(Box::into_raw(fence).cast::<MaybeUninit<Enqueued>>());
                room.assume_init_drop();
                room
            });
        }
    }

    fn flush(&mut self) -> Result<()> {
        flush(self.queue.raw()).map_err(refused("clFlush"))
    }
}

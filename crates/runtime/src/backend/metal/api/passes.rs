//! Encodes a command as one compute or blit pass.

use super::Context;
use super::memory::{Buffer, Memory, ORIGIN, Texture};
use super::objects::size;
use super::programs::Pipeline;
use crate::backend::metal::rules::parameters::{check_threadgroup, threadgroup_length};
use crate::backend::metal::rules::transfers::{blit_value, can_blit, pieces, widened};
use crate::backend::{Bound, Extent, Result};
use objc2::runtime::ProtocolObject;
use objc2_foundation::NSRange;
use objc2_metal::{
    MTLBlitCommandEncoder, MTLBuffer, MTLCommandBuffer, MTLCommandEncoder,
    MTLComputeCommandEncoder, MTLFence,
};
use std::ops::Range;
use std::ptr::NonNull;

type ComputeEncoder = ProtocolObject<dyn MTLComputeCommandEncoder>;
type Fence = ProtocolObject<dyn MTLFence>;

/// The pass of a command buffer. The engine has checked every range, index and size that it is given.
pub(super) struct Pass<'a> {
    pub(super) context: &'a Context,
    pub(super) buffer: &'a ProtocolObject<dyn MTLCommandBuffer>,
    pub(super) waits_for: Option<&'a Fence>,
    pub(super) updates: Option<&'a Fence>,
}

fn set_bytes(encoder: &ComputeEncoder, bytes: &[u8], index: usize) {
    // SAFETY: the pointer has that many bytes, which are copied within the call.
    unsafe { encoder.setBytes_length_atIndex(NonNull::from(bytes).cast(), bytes.len(), index) }
}

/// Dispatches at least this many threads of one of the backend's own kernels.
fn dispatch_over(encoder: &ComputeEncoder, pipeline: &Pipeline, threads: u32) {
    let group = pipeline.max_threads.clamp(1, 256);
    let grid = [(threads as usize).div_ceil(group), 1, 1];
    encoder.dispatchThreadgroups_threadsPerThreadgroup(size(grid), size([group, 1, 1]));
}

impl Pass<'_> {
    fn blit(self, encode: impl FnOnce(&ProtocolObject<dyn MTLBlitCommandEncoder>)) -> Result<()> {
        let encoder =
            self.context.gpu.made("blitCommandEncoder", self.buffer.blitCommandEncoder())?;
        self.waits_for.inspect(|it| encoder.waitForFence(it));
        encode(&encoder);
        self.updates.inspect(|it| encoder.updateFence(it));
        encoder.endEncoding();
        Ok(())
    }

    fn compute(
        self,
        pipeline: &Pipeline,
        encode: impl FnOnce(&ComputeEncoder) -> Result<()>,
    ) -> Result<()> {
        let encoder =
            self.context.gpu.made("computeCommandEncoder", self.buffer.computeCommandEncoder())?;
        self.waits_for.inspect(|it| encoder.waitForFence(it));
        encoder.setComputePipelineState(&pipeline.state);
        // Even a pass that will not be committed must be ended.
        let encoded = encode(&encoder);
        self.updates.inspect(|it| encoder.updateFence(it));
        encoder.endEncoding();
        encoded
    }

    pub(super) fn dispatch(
        self,
        pipeline: &Pipeline,
        arguments: &[Bound<'_>],
        extent: Extent,
    ) -> Result<()> {
        let lengths =
            arguments.iter().map(|it| if let Bound::Threadgroup(bytes) = *it { bytes } else { 0 });
        let most = self.context.info.limits.max_threadgroup_bytes;
        check_threadgroup(lengths.chain([pipeline.threadgroup_bytes]), most)?;
        self.compute(pipeline, |encoder| {
            for (index, argument) in arguments.iter().enumerate() {
                // SAFETY: each argument matches its parameter's type, and the command buffer
                // retains it. The caller is responsible for what the kernel does.
                unsafe {
                    match *argument {
                        Bound::Memory { object, offset, .. } => match Memory::of(object)? {
                            Memory::Buffer(it) => {
                                encoder.setBuffer_offset_atIndex(Some(it), offset, index)
                            }
                            Memory::Texture(it) => {
                                encoder.setTexture_atIndex(Some(&it.object), index)
                            }
                        },
                        Bound::Constant(bytes, _) => set_bytes(encoder, bytes, index),
                        Bound::Threadgroup(bytes) => {
                            encoder.setThreadgroupMemoryLength_atIndex(
                                threadgroup_length(bytes),
                                index,
                            );
                        }
                        Bound::Unset => {}
                    }
                }
            }
            encoder.dispatchThreadgroups_threadsPerThreadgroup(
                size(extent.grid),
                size(extent.threadgroup),
            );
            Ok(())
        })
    }

    /// `from` and `to` are each a buffer and an offset in it.
    pub(super) fn copy(
        self,
        from: (&Buffer, usize),
        to: (&Buffer, usize),
        bytes: usize,
    ) -> Result<()> {
        if can_blit(from.1, to.1, bytes) {
            // SAFETY: the ranges are within two different buffers, which the command buffer retains.
            return self.blit(|it| unsafe {
                it.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size(
                    from.0, from.1, to.0, to.1, bytes,
                );
            });
        }
        let pipeline = &self.context.transfers.copy;
        self.compute(pipeline, |encoder| {
            for piece in pieces([from.1, to.1], bytes) {
                // SAFETY: as above, and the kernel touches only the piece.
                unsafe {
                    encoder.setBuffer_offset_atIndex(Some(from.0), piece.offsets[0], 0);
                    encoder.setBuffer_offset_atIndex(Some(to.0), piece.offsets[1], 1);
                }
                set_bytes(
                    encoder,
                    bytemuck::bytes_of(&[piece.skips[0], piece.skips[1], piece.bytes, 0]),
                    2,
                );
                dispatch_over(encoder, pipeline, piece.bytes);
            }
            Ok(())
        })
    }

    pub(super) fn fill(self, to: &Buffer, pattern: &[u8]) -> Result<()> {
        let bytes = to.length();
        if let Some(value) = blit_value(pattern, bytes) {
            return self.blit(|it| it.fillBuffer_range_value(to, NSRange::new(0, bytes), value));
        }
        let pipeline = &self.context.transfers.fill;
        self.compute(pipeline, |encoder| {
            set_bytes(encoder, &widened(pattern), 1);
            for piece in pieces([0, 0], bytes) {
                // SAFETY: the kernel touches only the piece, of a buffer that the command buffer retains.
                unsafe { encoder.setBuffer_offset_atIndex(Some(to), piece.offsets[1], 0) };
                set_bytes(encoder, &piece.bytes.to_ne_bytes(), 2);
                dispatch_over(encoder, pipeline, piece.bytes.div_ceil(16));
            }
            Ok(())
        })
    }

    /// The range must be aligned for a blit.
    pub(super) fn zero(self, to: &Buffer, range: Range<usize>) -> Result<()> {
        self.blit(|it| it.fillBuffer_range_value(to, NSRange::new(range.start, range.len()), 0))
    }

    pub(super) fn write_texture(self, from: &Buffer, to: &Texture) -> Result<()> {
        // SAFETY: the buffer has all of the texture's rows, and the command buffer retains both.
        self.blit(|it| unsafe {
            it.copyFromBuffer_sourceOffset_sourceBytesPerRow_sourceBytesPerImage_sourceSize_toTexture_destinationSlice_destinationLevel_destinationOrigin(
                from, 0, to.row_bytes, 0, to.size, &to.object, 0, 0, ORIGIN,
            );
        })
    }

    pub(super) fn read_texture(self, from: &Texture, to: &Buffer) -> Result<()> {
        // SAFETY: as above.
        self.blit(|it| unsafe {
            it.copyFromTexture_sourceSlice_sourceLevel_sourceOrigin_sourceSize_toBuffer_destinationOffset_destinationBytesPerRow_destinationBytesPerImage(
                &from.object, 0, 0, ORIGIN, from.size, to, 0, from.row_bytes, 0,
            );
        })
    }
}

//! Allocates buffers and textures.
//!
//! The host accesses a buffer or texture only while creating it. Every later transfer is a command,
//! in its queue's order, so the host's copy of managed memory is never read and needs no
//! synchronising.

use super::objects::{Gpu, Held, size};
use crate::backend::metal::rules::devices::Mode;
use crate::backend::{Format, Layout, Object, Result, Shape, own, permanent};
use objc2::runtime::ProtocolObject;
use objc2_metal::{
    MTLBuffer, MTLDevice, MTLOrigin, MTLPixelFormat, MTLRegion, MTLResourceOptions, MTLSize,
    MTLStorageMode, MTLTexture, MTLTextureDescriptor, MTLTextureUsage,
};
use std::ptr::NonNull;

pub(super) type Buffer = ProtocolObject<dyn MTLBuffer>;

pub(super) const ORIGIN: MTLOrigin = MTLOrigin { x: 0, y: 0, z: 0 };

pub(super) struct Texture {
    pub(super) object: Held<dyn MTLTexture>,
    pub(super) size: MTLSize,
    pub(super) row_bytes: usize,
}

pub(super) enum Memory {
    Buffer(Held<dyn MTLBuffer>),
    Texture(Texture),
}

impl Memory {
    pub(super) fn of(object: &Object) -> Result<&Self> {
        own(&**object)
    }

    pub(super) fn buffer(object: &Object) -> Result<&Buffer> {
        match Self::of(object)? {
            Self::Buffer(buffer) => Ok(buffer),
            Self::Texture(_) => Err(permanent("submission", "a texture was given for a buffer")),
        }
    }
}

pub(super) fn buffer(
    gpu: &Gpu,
    bytes: usize,
    mode: Mode,
    contents: Option<&[u8]>,
) -> Result<Held<dyn MTLBuffer>> {
    let options = match mode {
        Mode::Shared => MTLResourceOptions::StorageModeShared,
        Mode::Managed => MTLResourceOptions::StorageModeManaged,
        Mode::Private => MTLResourceOptions::StorageModePrivate,
    };
    let made = match contents.map(|it| NonNull::from(&it[..bytes]).cast()) {
        // SAFETY: the pointer has that many bytes, which are copied within the call.
        Some(from) => unsafe { gpu.newBufferWithBytes_length_options(from, bytes, options) },
        None => gpu.newBufferWithLength_options(bytes, options),
    };
    gpu.allocated("newBuffer", made).map(Held::from)
}

pub(super) fn allocate(
    gpu: &Gpu,
    layout: &Layout,
    mode: Mode,
    contents: Option<&[u8]>,
) -> Result<Memory> {
    let Shape::Texture { size: [width, height], format } = layout.shape else {
        return buffer(gpu, layout.bytes, mode, contents).map(Memory::Buffer);
    };
    let format = match format {
        Format::R32Float => MTLPixelFormat::R32Float,
        Format::Rgba32Float => MTLPixelFormat::RGBA32Float,
        Format::Rgba8Unorm => MTLPixelFormat::RGBA8Unorm,
    };
    // SAFETY: the sides are within the device's limits.
    let descriptor = unsafe {
        MTLTextureDescriptor::texture2DDescriptorWithPixelFormat_width_height_mipmapped(
            format, width, height, false,
        )
    };
    descriptor.setUsage(MTLTextureUsage::ShaderRead | MTLTextureUsage::ShaderWrite);
    descriptor.setStorageMode(match mode {
        Mode::Shared => MTLStorageMode::Shared,
        Mode::Managed => MTLStorageMode::Managed,
        Mode::Private => MTLStorageMode::Private,
    });
    let object = gpu.allocated("newTexture", gpu.newTextureWithDescriptor(&descriptor))?;
    let (size, row_bytes) = (size([width, height, 1]), layout.bytes / height);
    if let Some(from) = contents.map(|it| NonNull::from(&it[..layout.bytes]).cast()) {
        let all = MTLRegion { origin: ORIGIN, size };
        // SAFETY: the pointer has every row, and a texture with contents is not private.
        unsafe { object.replaceRegion_mipmapLevel_withBytes_bytesPerRow(all, 0, from, row_bytes) };
    }
    Ok(Memory::Texture(Texture { object: object.into(), size, row_bytes }))
}

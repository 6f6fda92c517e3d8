//! Two-dimensional images.

use crate::backend::{Format, Shape};
use crate::engine::Shared;
use crate::error::require;
use crate::{Binding, Buffer, Pod, Result, Storage, Work};
use std::sync::Arc;

#[allow(unreachable_pub, reason = "a sealed trait must be public, and is not exported")]
mod sealed {
    pub trait Sealed {
        const FORMAT: super::Format;
    }
}

/// A texture's element: `f32`, `[f32; 4]`, or `[u8; 4]`, which a kernel sees as four floats from 0 to 1.
pub trait Texel: Pod + sealed::Sealed {}

macro_rules! texels {
    ($($type:ty: $format:ident),*) => {$(
        impl Texel for $type {}

        impl sealed::Sealed for $type {
            const FORMAT: Format = Format::$format;
        }
    )*};
}

texels!(f32: R32Float, [f32; 4]: Rgba32Float, [u8; 4]: Rgba8Unorm);

/// A two-dimensional image on the device. It follows the same rules as a [`Buffer`] for ordering,
/// release and lost contents.
///
#[doc = setting!()]
/// let image = runtime.texture::<f32>(2, 2)?;
/// stream.submit(image.upload(&[1.0, 2.0, 3.0, 4.0]))?;
/// assert_eq!(stream.submit(image.download())?.wait()?.value[2], 3.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Texture<T> {
    texels: Buffer<T>,
    size: [usize; 2],
}

impl<T: Texel> Texture<T> {
    pub(crate) fn new(shared: &Arc<Shared>, size: [usize; 2], storage: Storage) -> Result<Self> {
        let most = shared.info.limits.max_texture_side;
        require!(most != 0, "this device has no textures; use a buffer");
        require!(size[0].max(size[1]) <= most, "a side of {size:?} is beyond the device's {most}");
        let shape = Shape::Texture { size, format: T::FORMAT };
        Ok(Self {
            texels: Buffer::new(shared, size[0].saturating_mul(size[1]), shape, storage)?,
            size,
        })
    }

    /// Sets the texture's name in errors and reports.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { texels: self.texels.named(name), ..self }
    }

    /// The texture's width and height.
    pub fn size(&self) -> [usize; 2] {
        self.size
    }

    /// Binds the texture for a kernel that only reads it.
    pub fn input(&self) -> Binding<'_> {
        self.texels.input()
    }

    /// Binds the texture for a kernel that writes all of it, and does not read it.
    pub fn output(&self) -> Binding<'_> {
        self.texels.output()
    }

    /// Binds the texture for a kernel that reads and writes it, or writes only part of it.
    pub fn in_out(&self) -> Binding<'_> {
        self.texels.in_out()
    }

    /// Writes the whole texture, row by row.
    pub fn upload(&self, texels: &[T]) -> Work {
        self.texels.upload(texels)
    }

    /// Reads the whole texture, row by row.
    pub fn download(&self) -> Work<Vec<T>> {
        self.texels.download()
    }
}

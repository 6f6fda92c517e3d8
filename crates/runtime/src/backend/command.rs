//! The commands that a backend is given, and the shapes of what they use.

use super::{HostBytes, Object};
use crate::Storage;
use crate::numeric::Numeric;
use crate::work::Argument;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A texel's channels.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[allow(unreachable_pub, reason = "a sealed trait's parts must be public, and are not exported")]
pub enum Format {
    R32Float,
    Rgba32Float,
    Rgba8Unorm,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Shape {
    Buffer,
    /// A texture is always transferred whole, with its rows packed.
    Texture {
        size: [usize; 2],
        format: Format,
    },
}

/// An allocation. Any two with the same layout are interchangeable.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Layout {
    pub(crate) bytes: usize,
    pub(crate) shape: Shape,
    /// Never `Mirrored`, which the engine implements itself.
    pub(crate) storage: Storage,
}

/// What a kernel takes at one index.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[cfg_attr(not(feature = "opencl"), allow(dead_code))]
pub(crate) enum Parameter {
    Buffer,
    Texture,
    /// A constant, with its type if that is a built-in type.
    Constant(Option<Numeric>),
    /// A buffer or, unless it is written, a constant: Metal takes both in the same way.
    #[allow(dead_code, reason = "only Metal has it")]
    Data {
        least_bytes: usize,
        is_written: bool,
        element: Option<Numeric>,
    },
    Threadgroup,
    /// Nothing: the kernel skips this index, and what is set there is not passed on.
    #[allow(dead_code, reason = "only Metal has it")]
    Unused,
    /// Anything or nothing: Metal lists a binding here that is not among the kernel's parameters.
    #[allow(dead_code, reason = "only Metal has it")]
    Optional,
    /// The backend cannot tell.
    Any,
}

impl Parameter {
    /// The type that the kernel declares, if it takes a constant and the type is a built-in one.
    #[inline]
    pub(crate) fn constant_type(&self) -> Option<Numeric> {
        match *self {
            Self::Constant(declared) | Self::Data { element: declared, is_written: false, .. } => {
                declared
            }
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn accepts(&self, argument: &Argument) -> bool {
        match argument {
            Argument::Memory { memory, offset, .. } => {
                let is_buffer = matches!(memory.layout.shape, Shape::Buffer);
                match *self {
                    Self::Buffer => is_buffer,
                    Self::Texture => !is_buffer,
                    Self::Data { least_bytes, .. } => {
                        is_buffer && memory.layout.bytes - offset >= least_bytes
                    }
                    other => matches!(other, Self::Any | Self::Optional),
                }
            }
            Argument::Constant(bytes, given) => {
                let has_size = match *self {
                    Self::Constant(declared) => declared.is_none_or(|it| it.bytes() == bytes.len()),
                    Self::Data { least_bytes, is_written, .. } => {
                        !is_written && bytes.len() >= least_bytes
                    }
                    other => matches!(other, Self::Any | Self::Optional),
                };
                let types = self.constant_type().zip(*given);
                has_size && types.is_none_or(|(declared, given)| declared.takes(given))
            }
            Argument::Threadgroup(_) => {
                matches!(self, Self::Threadgroup | Self::Any | Self::Optional)
            }
            Argument::Unset => matches!(self, Self::Optional),
        }
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Buffer => "a buffer",
            Self::Texture => "a texture",
            Self::Constant(Some(it)) => return write!(f, "a constant of {} bytes", it.bytes()),
            Self::Constant(None) => "a constant",
            Self::Data { least_bytes, is_written, .. } => {
                let sorts = if *is_written { "a buffer" } else { "a buffer or a constant" };
                return write!(f, "{sorts} of at least {least_bytes} bytes");
            }
            Self::Threadgroup => "threadgroup memory",
            Self::Unused => "left out",
            Self::Optional | Self::Any => "set",
        })
    }
}

/// The parameters and limits that a pipeline's dispatches must match.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) max_threads: usize,
    pub(crate) required_threadgroup: Option<[usize; 3]>,
    /// The threadgroup memory that the kernel declares itself.
    pub(crate) threadgroup_bytes: usize,
}

/// A grid of threadgroups.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub(crate) struct Extent {
    pub(crate) grid: [usize; 3],
    pub(crate) threadgroup: [usize; 3],
}

impl Extent {
    #[inline]
    pub(crate) fn threads(&self) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.grid[axis] * self.threadgroup[axis])
    }
}

/// An argument of a dispatch.
#[cfg_attr(not(feature = "opencl"), allow(dead_code))]
pub(crate) enum Bound<'a> {
    Unset,
    /// `serial` tells the object from every other, even from a freed object with the same handle.
    Memory {
        object: &'a Object,
        serial: u64,
        offset: usize,
        is_written: bool,
    },
    Constant(&'a [u8], Option<Numeric>),
    Threadgroup(usize),
}

/// Offsets and ranges are in bytes.
pub(crate) enum Command<'a> {
    Dispatch {
        pipeline: &'a Object,
        arguments: &'a [Bound<'a>],
        extent: Extent,
    },
    Upload {
        to: &'a Object,
        offset: usize,
        data: &'a Arc<dyn HostBytes>,
    },
    Download {
        from: &'a Object,
        range: Range<usize>,
    },
    /// Between two different buffers.
    Copy {
        from: &'a Object,
        range: Range<usize>,
        to: &'a Object,
        offset: usize,
    },
    /// All of a buffer, with a pattern of 1, 2, 4, 8 or 16 bytes.
    Fill {
        to: &'a Object,
        pattern: &'a [u8],
    },
    /// These bytes of a buffer, or all of a texture.
    Zero {
        to: &'a Object,
        range: Range<usize>,
    },
    /// A marker, which does no work and only gives an end time. It records the
    /// [event](super::Device::event), if one is given.
    #[allow(dead_code, reason = "only an API with reusable events reads it")]
    Mark {
        event: Option<&'a Object>,
    },
}

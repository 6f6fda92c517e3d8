//! Memory and kernels on the CPU, for its backend and for the fallback.

use crate::backend::{Extent, HostBytes};
use crate::error::require;
use crate::numeric::Numeric;
use crate::{DriverError, Error, ErrorClass, Pod, Result};
use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// Allocates `len` zeroed elements, or an error where `vec!` would abort the process.
pub(crate) fn zeroed_vec<T: Pod>(len: usize) -> Result<Vec<T>, DriverError> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        let text = format!("the host has no room for {} bytes", len.saturating_mul(size_of::<T>()));
        DriverError::new(ErrorClass::OutOfMemory, "allocation", None, text)
    })
}

/// Bytes that are aligned for any element.
#[derive(Clone)]
pub(crate) struct Aligned {
    words: Vec<u128>,
    len: usize,
}

impl Aligned {
    pub(crate) fn zeroed(len: usize) -> Result<Self, DriverError> {
        Ok(Self { words: zeroed_vec(len.div_ceil(16))?, len })
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self, DriverError> {
        let mut copy = Self::zeroed(bytes.len())?;
        copy.bytes_mut().copy_from_slice(bytes);
        Ok(copy)
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }

    pub(crate) fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes_mut()[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    pub(crate) fn fill(&mut self, pattern: &[u8]) {
        self.bytes_mut().chunks_exact_mut(pattern.len()).for_each(|it| it.copy_from_slice(pattern));
    }
}

impl HostBytes for Aligned {
    fn bytes(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }
}

type Body = dyn Fn(&Arguments<'_>) -> Result<()> + Send + Sync;

/// A kernel that is a Rust closure.
#[derive(Clone)]
pub(crate) struct HostKernel {
    pub(crate) arguments: usize,
    pub(crate) body: Arc<Body>,
}

impl HostKernel {
    pub(crate) fn run(&self, slots: Vec<Slot<'_>>, extent: Extent) -> Result<(), DriverError> {
        let arguments = Arguments { slots, extent };
        let text = match catch_unwind(AssertUnwindSafe(|| (self.body)(&arguments))) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied());
                format!("it panicked: {}", text.unwrap_or("with no message"))
            }
        };
        Err(DriverError::new(ErrorClass::Permanent, "the CPU kernel", None, text))
    }
}

/// One argument, with the access that the kernel is allowed.
pub(crate) enum Slot<'a> {
    Input(&'a [u8]),
    Output(Cell<Option<&'a mut [u8]>>),
    Constant(&'a [u8], Option<Numeric>),
    Other,
}

/// What a [CPU kernel](crate::Source::cpu) is given: the arguments of one whole dispatch.
///
/// A buffer's slice runs from its binding's offset to its end. A texture's slice holds its rows in
/// order.
pub struct Arguments<'a> {
    slots: Vec<Slot<'a>>,
    extent: Extent,
}

fn misfit(index: usize) -> Error {
    Error::InvalidArgument(format!("argument {index} does not hold elements of that type"))
}

impl<'a> Arguments<'a> {
    /// The argument at `index`, which was bound as an input.
    ///
    /// # Errors
    /// The argument was not bound as an input, or does not divide into elements of this type.
    pub fn input<T: Pod>(&self, index: usize) -> Result<&'a [T]> {
        let Some(Slot::Input(bytes)) = self.slots.get(index) else {
            return Err(Error::InvalidArgument(format!(
                "argument {index} is not bound as an input"
            )));
        };
        bytemuck::try_cast_slice(bytes).map_err(|_| misfit(index))
    }

    /// The argument at `index`, which was bound with `output` or `in_out`. It can be taken only
    /// once.
    ///
    /// # Errors
    /// As [`input`](Self::input).
    pub fn output<T: Pod>(&self, index: usize) -> Result<&'a mut [T]> {
        let bytes = self.slots.get(index).and_then(|slot| match slot {
            Slot::Output(bytes) => bytes.take(),
            _ => None,
        });
        require!(
            bytes.is_some(),
            "argument {index} is not bound as an output, or was taken before"
        );
        bytemuck::try_cast_slice_mut(bytes.unwrap_or_default()).map_err(|_| misfit(index))
    }

    /// The constant at `index`.
    ///
    /// # Errors
    /// The argument is not a constant, or has another size or type.
    pub fn constant<T: Pod>(&self, index: usize) -> Result<T> {
        let Some(Slot::Constant(bytes, given)) = self.slots.get(index) else {
            return Err(Error::InvalidArgument(format!("argument {index} is not a constant")));
        };
        if let Some((wanted, given)) = Numeric::of::<T>().zip(*given) {
            require!(
                wanted.is_raw() || wanted.takes(given),
                "argument {index} is read as {}, but was given {}; read and pass the same type",
                wanted.in_rust(),
                given.in_rust()
            );
        }
        bytemuck::try_pod_read_unaligned(bytes).map_err(|_| misfit(index))
    }

    /// The threads of the whole grid, along each axis.
    pub fn threads(&self) -> [usize; 3] {
        self.extent.threads()
    }

    /// The threads of one threadgroup, along each axis.
    pub fn threadgroup(&self) -> [usize; 3] {
        self.extent.threadgroup
    }
}

impl fmt::Debug for Arguments<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arguments").field("threads", &self.threads()).finish_non_exhaustive()
    }
}

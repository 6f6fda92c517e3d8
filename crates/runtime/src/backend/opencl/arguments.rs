//! Sets a kernel's arguments, skipping those that have not changed.

use super::objects::{Handle, Memory, memory, refused};
use crate::backend::{Bound, Result};
use cl3::kernel::set_kernel_arg;
use cl3::memory::{CL_BUFFER_CREATE_TYPE_REGION, cl_buffer_region, create_sub_buffer};
use cl3::types::cl_mem;
use std::ffi::c_void;
use std::ptr;

/// What the driver is known to have at one index.
#[derive(Clone)]
enum Known {
    Nothing,
    /// The whole memory object with this serial number. Handles are not compared, because a freed
    /// handle can be reused.
    Memory(u64),
    Constant(Vec<u8>),
    Threadgroup(usize),
}

impl Known {
    /// Whether `argument` is the buffer or the constant that the driver has.
    #[inline]
    fn is(&self, argument: &Bound<'_>) -> bool {
        match (argument, self) {
            (Bound::Memory { serial, offset: 0, .. }, Self::Memory(known)) => serial == known,
            // A call of `memcmp` costs more than comparing the usual constant of 4 bytes.
            (Bound::Constant(bytes, _), Self::Constant(known)) => {
                match <&[u8; 4]>::try_from(*bytes) {
                    Ok(word) => known[..].try_into().is_ok_and(|known: &[u8; 4]| known == word),
                    Err(_) => bytes == known,
                }
            }
            _ => false,
        }
    }
}

/// A kernel object. The driver keeps its arguments from one launch to the next.
pub(super) struct BoundKernel {
    pub(super) handle: Handle,
    /// One for each parameter.
    known: Vec<Known>,
}

/// The sub-buffers of one launch, to be dropped as soon as the launch is enqueued. OpenCL keeps
/// them alive for the launch.
///
/// NVIDIA's driver crashes if a sub-buffer is released while a newer, overlapping sub-buffer is
/// still held.
#[derive(Default)]
pub(super) struct SubBuffers(Vec<Handle>);

impl SubBuffers {
    /// A sub-buffer from `offset` to the buffer's end. OpenCL has no other way to bind at an
    /// offset.
    fn rest_of(&mut self, buffer: &Memory, offset: usize) -> Result<cl_mem> {
        let region = cl_buffer_region { origin: offset, size: buffer.layout.bytes - offset };
        // SAFETY: the buffer is live, and the region is what this type of sub-buffer takes.
        let rest = unsafe {
            create_sub_buffer(
                buffer.handle.raw(),
                0,
                CL_BUFFER_CREATE_TYPE_REGION,
                (&raw const region).cast(),
            )
        };
        let rest = rest.map_err(refused("clCreateSubBuffer"))?;
        // The newest is released first.
        self.0.insert(0, Handle::memory(rest));
        Ok(rest)
    }
}

impl BoundKernel {
    pub(super) fn new(handle: Handle, parameters: usize) -> Self {
        Self { handle, known: vec![Known::Nothing; parameters] }
    }

    /// The encoder gives exactly one argument for each parameter.
    #[inline(always)]
    pub(super) fn set_all(
        &mut self,
        arguments: &[Bound<'_>],
        parts: &mut SubBuffers,
    ) -> Result<()> {
        for (index, argument) in arguments.iter().enumerate() {
            if !self.known[index].is(argument) {
                self.set(index, argument, parts)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn set(&mut self, index: usize, argument: &Bound<'_>, parts: &mut SubBuffers) -> Result<()> {
        // Compared here, so that the usual arguments take no jump table.
        if let (Bound::Threadgroup(bytes), Known::Threadgroup(known)) =
            (argument, &self.known[index])
            && bytes == known
        {
            return Ok(());
        }
        // If the call fails, the argument's value in the driver is unknown.
        let before = std::mem::replace(&mut self.known[index], Known::Nothing);
        let handle: cl_mem;
        let (size, value, known): (_, *const c_void, _) = match *argument {
            Bound::Memory { object, serial, offset, .. } => {
                let known;
                let whole = memory(object)?;
                (handle, known) = match offset {
                    0 => (whole.handle.raw(), Known::Memory(serial)),
                    // A sub-buffer lasts for one launch.
                    _ => (parts.rest_of(whole, offset)?, Known::Nothing),
                };
                (size_of::<cl_mem>(), (&raw const handle).cast(), known)
            }
            Bound::Constant(bytes, _) => {
                let mut copy = if let Known::Constant(it) = before { it } else { Vec::new() };
                bytes.clone_into(&mut copy);
                (bytes.len(), bytes.as_ptr().cast(), Known::Constant(copy))
            }
            Bound::Threadgroup(bytes) => (bytes, ptr::null(), Known::Threadgroup(bytes)),
            Bound::Unset => return Ok(()),
        };
        // SAFETY: `value` has `size` bytes, and the encoder has checked that it matches the
        // parameter's type.
        unsafe { set_kernel_arg(self.handle.raw(), index as u32, size, value) }
            .map_err(refused("clSetKernelArg"))?;
        self.known[index] = known;
        Ok(())
    }

    /// Forces every argument to be set again at the next launch.
    #[cold]
    pub(super) fn forget(&mut self) {
        self.known.fill(Known::Nothing);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Object;
    use std::sync::Arc;

    #[test]
    fn memory_is_not_taken_for_another_with_the_same_handle() {
        let object = &(Arc::new(()) as Object);
        let is = |serial, offset| {
            Known::Memory(7).is(&Bound::Memory { object, serial, offset, is_written: false })
        };
        assert_eq!([is(7, 0), is(7, 128), is(8, 0)], [true, false, false]);
    }

    #[test]
    fn a_constant_is_known_only_by_all_of_its_bytes() {
        let constants: [&[u8]; 4] = [&[1, 2, 3], &[1, 2, 3, 4], &[1, 2, 3, 5], &[1, 2, 3, 4, 0]];
        for (known, given) in constants.iter().flat_map(|it| constants.map(|other| (*it, other))) {
            let is_known = Known::Constant(known.into()).is(&Bound::Constant(given, None));
            assert_eq!(is_known, known == given, "{known:?}, {given:?}");
        }
    }

    #[test]
    fn a_call_that_fails_leaves_nothing_known() {
        // Every loader refuses a null kernel, and so does `cl3` where there is no loader.
        let mut kernel = BoundKernel::new(Handle::kernel(ptr::null_mut()), 1);
        kernel.known[0] = Known::Constant(vec![1]);
        let results = [[1], [2], [2], [1]].map(|bytes| {
            kernel.set_all(&[Bound::Constant(&bytes, None)], &mut SubBuffers::default()).is_ok()
        });
        assert_eq!(results, [true, false, false, false]);
    }
}

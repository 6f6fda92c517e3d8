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
    #[inline]
    fn is(&self, argument: &Bound<'_>) -> Result<bool> {
        Ok(match (argument, self) {
            (Bound::Memory { object, offset: 0, .. }, Self::Memory(serial)) => {
                memory(object)?.serial == *serial
            }
            (Bound::Constant(bytes, _), Self::Constant(known)) => bytes == known,
            (Bound::Threadgroup(bytes), Self::Threadgroup(known)) => bytes == known,
            _ => false,
        })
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
    #[inline]
    pub(super) fn set_all(
        &mut self,
        arguments: &[Bound<'_>],
        parts: &mut SubBuffers,
    ) -> Result<()> {
        for (index, argument) in arguments.iter().enumerate() {
            if !self.known[index].is(argument)? {
                self.set(index, argument, parts)?;
            }
        }
        Ok(())
    }

    fn set(&mut self, index: usize, argument: &Bound<'_>, parts: &mut SubBuffers) -> Result<()> {
        // If the call fails, the argument's value in the driver is unknown.
        let before = std::mem::replace(&mut self.known[index], Known::Nothing);
        let handle: cl_mem;
        let (size, value, known): (_, *const c_void, _) = match *argument {
            Bound::Memory { object, offset, .. } => {
                let known;
                let whole = memory(object)?;
                (handle, known) = match offset {
                    0 => (whole.handle.raw(), Known::Memory(whole.serial)),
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
    use crate::Storage;
    use crate::backend::{Layout, Object, Shape};
    use std::mem::ManuallyDrop;
    use std::sync::Arc;

    #[test]
    fn memory_is_not_taken_for_another_with_the_same_handle() {
        let layout = Layout { bytes: 256, shape: Shape::Buffer, storage: Storage::Private };
        let [first, second] = [(); 2].map(|()| {
            let memory = Memory::new(Handle::memory(ptr::dangling_mut()), layout);
            ManuallyDrop::new(Arc::new(memory) as Object)
        });
        let known = Known::Memory(memory(&first).unwrap().serial);
        let is = |object, offset| known.is(&Bound::Memory { object, offset, is_written: false });
        let answers = [is(&first, 0), is(&first, 128), is(&second, 0)];
        assert_eq!(answers.map(Result::unwrap), [true, false, false]);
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

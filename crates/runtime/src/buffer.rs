//! Typed device memory, and the transfers to and from it.

use crate::backend::{HostBytes, Layout, Shape};
use crate::engine::{Finished, Payload, Shared};
use crate::error::require;
use crate::host::{Aligned, zeroed_vec};
use crate::work::{Access, Job, Memory, MemoryRef, Step};
use crate::{Pod, Result, Work};
use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

/// Where a buffer's contents live.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Storage {
    /// In memory that only the device uses, which is the fastest for kernels.
    #[default]
    Private,
    /// As `Private`, but the runtime also keeps a host copy of uploaded data, until the device
    /// writes to the buffer. Those contents survive the loss of the device. While the device is
    /// failing, transfers use the host's copy, so that a CPU fallback has its inputs.
    Mirrored,
    /// In host memory that the device can access.
    Shared,
    /// In both host and device memory, kept in sync by the driver. Only Metal distinguishes this
    /// from `Private`.
    Managed,
}

/// Device memory for elements of type `T`. A clone is the same buffer.
///
/// Operations that share a buffer take effect in submission order, even across streams. The memory
/// is released once the last clone is dropped and the last such operation has ended.
///
/// Elements that were never written are zero. The runtime zeroes them when a kernel is first given
/// the buffer or a transfer first reads them, so a buffer that transfers have written in full is
/// never zeroed.
///
/// If an operation that writes the buffer fails, the contents are lost: using them is [an
/// error](crate::Error::ContentsLost) until the whole buffer has been written again.
///
#[doc = setting!()]
/// let y = runtime.buffer::<f32>(1024)?.named("y");
/// stream.submit(x.fill(1.0))?;
/// stream.submit(x.upload_at(2, &[7.0]))?;
/// stream.submit(x.copy_to(&y))?;
/// assert_eq!(stream.submit(y.download_range(1..4))?.wait()?.value, [1.0, 7.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
pub struct Buffer<T> {
    pub(crate) memory: MemoryRef,
    element: PhantomData<fn() -> T>,
}

/// A buffer or a texture as a kernel's argument, with what the kernel does to it.
#[derive(Clone, Copy)]
#[must_use = "give it to Encoder::bind"]
pub struct Binding<'a> {
    pub(crate) memory: &'a MemoryRef,
    pub(crate) access: Access,
    pub(crate) offset: usize,
    element_bytes: usize,
}

impl Binding<'_> {
    /// Starts the binding at element `first` of the buffer. In bytes, that offset must be a
    /// multiple of [`Limits::offset_alignment`](crate::Limits::offset_alignment).
    pub fn at(self, first: usize) -> Self {
        Self { offset: first.saturating_mul(self.element_bytes), ..self }
    }
}

impl<T: Pod> Buffer<T> {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        len: usize,
        shape: Shape,
        storage: Storage,
    ) -> Result<Self> {
        let (bytes, most) =
            (len.saturating_mul(size_of::<T>()), shared.info.limits.max_buffer_bytes);
        require!(bytes != 0, "a buffer or texture cannot be empty; give it at least one element");
        require!(
            bytes as u64 <= most,
            "{bytes} bytes are more than the device's {most} for one buffer"
        );
        let is_mirrored = storage == Storage::Mirrored;
        let layout =
            Layout { bytes, shape, storage: if is_mirrored { Storage::Private } else { storage } };
        let memory =
            Arc::new(Memory { handle: shared.allocate(layout, false)?, layout, is_mirrored });
        Ok(Self { memory, element: PhantomData })
    }

    /// An internal buffer, which the statistics and the memory budget leave out.
    pub(crate) fn hidden(shared: &Arc<Shared>, len: usize) -> Result<Self> {
        let layout =
            Layout { bytes: len * size_of::<T>(), shape: Shape::Buffer, storage: Storage::Private };
        let memory = Memory { handle: shared.allocate(layout, true)?, layout, is_mirrored: false };
        Ok(Self { memory: Arc::new(memory), element: PhantomData })
    }

    /// Sets the buffer's name in errors and reports.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        self.memory.handle.rename(name);
        self
    }

    /// The number of elements, which is never zero.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.memory.layout.bytes / size_of::<T>()
    }

    fn binding(&self, access: Access) -> Binding<'_> {
        Binding { memory: &self.memory, access, offset: 0, element_bytes: size_of::<T>() }
    }

    /// Binds the buffer for a kernel that only reads it.
    pub fn input(&self) -> Binding<'_> {
        self.binding(Access::READ)
    }

    /// Binds the buffer for a kernel that writes all of it, from the binding's offset on, and does
    /// not read it.
    pub fn output(&self) -> Binding<'_> {
        self.binding(Access::write(true))
    }

    /// Binds the buffer for a kernel that reads and writes it, or writes only part of it.
    pub fn in_out(&self) -> Binding<'_> {
        self.binding(Access::MODIFY)
    }

    fn job(&self, step: impl FnOnce(MemoryRef) -> Result<Step>) -> Result<Box<Job>> {
        Ok(Job::of(step(self.memory.clone())?, self.memory.handle.shared.id))
    }

    /// The bytes of `count` elements from number `first`.
    fn bytes(&self, first: usize, count: usize) -> Result<Range<usize>> {
        let (end, len) = (first.saturating_add(count), self.len());
        require!(count != 0, "a transfer cannot be empty; give it at least one element");
        require!(end <= len, "elements {first}..{end} are beyond the buffer's {len}");
        Ok(first * size_of::<T>()..end * size_of::<T>())
    }

    fn require_len(&self, given: usize) -> Result<()> {
        let len = self.len();
        require!(given == len, "{given} elements were given for {len}; give as many, or an offset");
        Ok(())
    }

    /// Writes the whole buffer. The data is copied now, so the caller may change it at once.
    pub fn upload(&self, data: &[T]) -> Work {
        match self.require_len(data.len()) {
            Ok(()) => self.upload_at(0, data),
            Err(error) => Work::new(Err(error)),
        }
    }

    /// Writes `data` from element number `first` on.
    pub fn upload_at(&self, first: usize, data: &[T]) -> Work {
        Work::new(self.job(|to| {
            let (offset, bytes) =
                (self.bytes(first, data.len())?.start, bytemuck::cast_slice(data));
            let copy = || Aligned::copy_of(bytes).map(Arc::new);
            let mirror = to.is_mirrored.then(copy).transpose()?;
            let data: Arc<dyn HostBytes> = match to.handle.shared.stage(bytes) {
                Some(staged) => staged,
                None => mirror.clone().map_or_else(copy, Ok)?,
            };
            Ok(Step::Upload { to, offset, data, mirror })
        }))
    }

    /// Reads the whole buffer.
    pub fn download(&self) -> Work<Vec<T>> {
        self.download_range(0..self.len())
    }

    /// Reads these elements.
    pub fn download_range(&self, elements: Range<usize>) -> Work<Vec<T>> {
        let range = self.bytes(elements.start, elements.len());
        let decode = |finished: &Finished| match &finished.payload {
            Payload::Bytes(bytes, range) => {
                let mut elements = zeroed_vec::<T>(range.len() / size_of::<T>())?;
                bytemuck::cast_slice_mut(&mut elements)
                    .copy_from_slice(&bytes.bytes()[range.clone()]);
                Ok(elements)
            }
            _ => Ok(Vec::new()),
        };
        Work { job: self.job(|from| Ok(Step::Download { from, range: range? })), decode }
    }

    /// Copies the whole buffer to another buffer of the same length.
    pub fn copy_to(&self, to: &Self) -> Work {
        match to.require_len(self.len()) {
            Ok(()) => self.copy_range_to(0..self.len(), to, 0),
            Err(error) => Work::new(Err(error)),
        }
    }

    /// Copies these elements to another buffer, from its element number `first` on.
    pub fn copy_range_to(&self, elements: Range<usize>, to: &Self, first: usize) -> Work {
        Work::new(self.job(|from| {
            let range = self.bytes(elements.start, elements.len())?;
            let (offset, to) = (to.bytes(first, elements.len())?.start, to.memory.clone());
            from.handle.shared.require_own(to.handle.shared.id)?;
            require!(!Arc::ptr_eq(&from, &to), "a buffer cannot be copied to itself; use another");
            Ok(Step::Copy { from, range, to, offset })
        }))
    }

    /// Sets every element to `value`.
    pub fn fill(&self, value: T) -> Work {
        // Devices repeat only patterns of these sizes.
        if !matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16) {
            return match zeroed_vec(self.len()) {
                Ok(mut elements) => {
                    elements.fill(value);
                    self.upload(&elements)
                }
                Err(error) => Work::new(Err(error.into())),
            };
        }
        Work::new(self.job(|to| Ok(Step::Fill { to, pattern: bytemuck::bytes_of(&value).into() })))
    }
}

impl<T> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self { memory: self.memory.clone(), element: PhantomData }
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Memory { handle, layout, .. } = &*self.memory;
        f.debug_struct("Buffer").field("id", &handle.id).field("bytes", &layout.bytes).finish()
    }
}

impl fmt::Debug for Binding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Binding").field("offset", &self.offset).finish_non_exhaustive()
    }
}

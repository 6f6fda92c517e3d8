//! Where a caller's handles enter the library, which immediately retains its own reference to each.
#![allow(unsafe_code)]

use super::Command;
use super::objects::refused;
use crate::{Error, Kind, Operation, Result};
use kernelscope_driver::opencl::handles::{Event, Kernel, Memory};
use opencl3::memory::ClMem;
use std::ffi::c_void;

/// # Safety
/// `handle` must be null, or valid for `retain`.
unsafe fn hold<T>(
    handle: *mut c_void,
    (sort, call): (&'static str, &'static str),
    retain: unsafe fn(*mut c_void) -> Result<T, i32>,
) -> Result<T> {
    if handle.is_null() {
        return Err(Error::NullHandle(sort));
    }
    // SAFETY: guaranteed by this function's caller.
    unsafe { retain(handle) }.map_err(refused(call))
}

const EVENT: (&str, &str) = ("event", "clRetainEvent");
const KERNEL: (&str, &str) = ("kernel", "clRetainKernel");
const MEMORY: (&str, &str) = ("buffer", "clRetainMemObject");

impl Command {
    /// The launch of `kernel` that gave `event`. The kernel's name and build come from the driver.
    pub fn kernel(kernel: &opencl3::kernel::Kernel, event: &opencl3::event::Event) -> Self {
        // SAFETY: each of `opencl3`'s types owns a reference to its object.
        unsafe { Self::raw_kernel(kernel.get(), event.get()) }
    }

    /// The transfer of `bytes` that gave `event`. It is named after its call, as `kernelscope run` names it.
    pub fn transfer(direction: Kind, bytes: usize, event: &opencl3::event::Event) -> Self {
        // SAFETY: as in `kernel`.
        unsafe { Self::raw_transfer(direction, bytes, event.get()) }
    }

    /// Any other command that gave `event`, such as a marker, a fill or a map.
    pub fn new(kind: Kind, name: &str, event: &opencl3::event::Event) -> Self {
        // SAFETY: as in `kernel`.
        unsafe { Self::raw(kind, name, event.get()) }
    }

    /// Sets the buffer that the command works on, and the byte offset in it. For a copy, give the
    /// destination. They determine the memory segment and the access pattern.
    pub fn buffer(self, buffer: &impl ClMem, offset: usize) -> Self {
        // SAFETY: as in `kernel`.
        unsafe { self.raw_buffer(buffer.get(), offset) }
    }

    /// As [`kernel`](Self::kernel), from a `cl_kernel` and a `cl_event`.
    ///
    #[doc = setting!()]
    /// # let event = unsafe { ExecuteKernel::new(&kernel).set_arg(&buffer).set_global_work_size(1024).enqueue_nd_range(&queue)? };
    /// # let (cl_kernel, cl_event) = (kernel.get(), event.get());
    /// use kernelscope::{Session, opencl::Command};
    ///
    /// // SAFETY: both handles are live.
    /// let launch = unsafe { Command::raw_kernel(cl_kernel, cl_event) };
    /// assert_eq!(Session::begin("raw")?.wait(launch)?.name, "scale");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Safety
    /// Each handle must be null, or a live object of its type that was made through the system's
    /// OpenCL loader. The handle need only stay alive during this call, which takes its own
    /// reference.
    pub unsafe fn raw_kernel(kernel: *mut c_void, event: *mut c_void) -> Self {
        // SAFETY: guaranteed by this function's caller.
        let (kernel, command) =
            unsafe { (hold(kernel, KERNEL, Kernel::retain), Self::raw(Kind::Kernel, "", event)) };
        command.launching(kernel)
    }

    /// As [`transfer`](Self::transfer), from a `cl_event`.
    ///
    /// # Safety
    /// As for [`raw_kernel`](Self::raw_kernel).
    pub unsafe fn raw_transfer(direction: Kind, bytes: usize, event: *mut c_void) -> Self {
        if !direction.is_transfer() {
            return Self::refused(Error::NotATransfer(direction));
        }
        if bytes == 0 {
            return Self::refused(Error::EmptyTransfer);
        }
        // SAFETY: guaranteed by this function's caller.
        unsafe { Self::raw(direction, "", event) }.named_after_call().bytes(bytes)
    }

    /// As [`new`](Self::new), from a `cl_event`.
    ///
    /// # Safety
    /// As for [`raw_kernel`](Self::raw_kernel).
    pub unsafe fn raw(kind: Kind, name: &str, event: *mut c_void) -> Self {
        // SAFETY: guaranteed by this function's caller.
        Self::of_event(kind, name, unsafe { hold(event, EVENT, Event::retain) })
    }

    /// As [`buffer`](Self::buffer), from a `cl_mem`.
    ///
    /// # Safety
    /// As for [`raw_kernel`](Self::raw_kernel).
    pub unsafe fn raw_buffer(self, buffer: *mut c_void, offset: usize) -> Self {
        // SAFETY: guaranteed by this function's caller.
        self.on_memory(unsafe { hold(buffer, MEMORY, Memory::retain) }, offset)
    }
}

impl Operation<'_> {
    /// Takes an allocation's or a release's size, segment and device from an OpenCL buffer.
    ///
    #[doc = setting!()]
    /// use kernelscope::{Kind, Operation, Segment, Session};
    ///
    /// let session = Session::begin("memory")?;
    /// let timing = session.scope(Operation::new(Kind::Free, "scratch").buffer(&buffer)?)?;
    /// drop(buffer);
    /// timing.finish()?;
    ///
    /// let release = session.end()?.memory_operations().next().unwrap()?;
    /// assert_eq!((release.bytes, release.access.segment), (Some(4096), Some(Segment::Global)));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::NullHandle`] or [`Error::Driver`].
    pub fn buffer(self, buffer: &impl ClMem) -> Result<Self> {
        // SAFETY: each of `opencl3`'s types owns a reference to its object.
        let memory = unsafe { hold(buffer.get(), MEMORY, Memory::retain) }?;
        let bytes = memory.bytes().map_err(refused("clGetMemObjectInfo"))?;
        Ok(self.bytes(bytes).change(|subject| {
            super::objects::set_memory(subject, &memory, 0);
            super::objects::set_device(subject, memory.device());
        }))
    }
}

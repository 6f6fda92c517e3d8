//! References to a caller's OpenCL objects, and what their driver says about them.
//!
//! Each type holds a reference of its own, so only the constructors are unsafe.
#![allow(unsafe_code)]

use super::devices::text;
use cl3::command_queue::*;
use cl3::context::{CL_CONTEXT_DEVICES, create_context, get_context_data, release_context};
use cl3::device::*;
use cl3::event::*;
use cl3::kernel::*;
use cl3::memory::*;
use cl3::platform::{CL_PLATFORM_NAME, get_platform_data};
use cl3::program::*;
use cl3::types::CL_TRUE;
use std::ffi::c_void;
use std::ptr::{null, null_mut};

/// What the clock's probe writes to its scratch buffer.
static ZEROS: [u8; 64] = [0; 64];

/// A driver's error code.
pub type Code = i32;

/// Decodes a query result that holds one pointer or several.
fn pointers(bytes: Vec<u8>) -> Vec<*mut c_void> {
    let addresses = bytes.as_chunks().0.iter().map(|&bytes| usize::from_ne_bytes(bytes));
    addresses.filter(|&it| it != 0).map(std::ptr::with_exposed_provenance_mut).collect()
}

fn pointer(answer: Result<Vec<u8>, Code>) -> Option<*mut c_void> {
    pointers(answer.ok()?).pop()
}

macro_rules! references {
    ($($(#[$doc:meta])* $name:ident: $retain:ident, $release:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name(*mut c_void);

        // SAFETY: every OpenCL call but those that set a kernel's arguments may be made on any thread.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl $name {
            /// Retains a new reference to the object.
            ///
            /// # Safety
            /// `handle` must be a live object of this type.
            pub unsafe fn retain(handle: *mut c_void) -> Result<Self, Code> {
                // SAFETY: guaranteed by this function's caller.
                unsafe { $retain(handle) }.map(|()| Self(handle))
            }

            /// The handle's address, which is unique among live objects.
            pub fn address(&self) -> usize {
                self.0.addr()
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // SAFETY: this gives up the reference that `retain` took.
                _ = unsafe { $release(self.0) };
            }
        }
    )*};
}

references! {
    /// A `cl_event`.
    Event: retain_event, release_event;
    /// A `cl_kernel`.
    Kernel: retain_kernel, release_kernel;
    /// A `cl_mem`.
    Memory: retain_mem_object, release_mem_object;
    /// A `cl_command_queue`.
    Queue: retain_command_queue, release_command_queue;
}

impl Event {
    /// The queue of the event's command. A user event has none.
    pub fn queue(&self) -> Result<Option<Queue>, Code> {
        let queue = get_event_info(self.0, CL_EVENT_COMMAND_QUEUE)?.to_ptr() as *mut c_void;
        // SAFETY: an event keeps its queue alive.
        (!queue.is_null()).then(|| unsafe { Queue::retain(queue) }).transpose()
    }

    /// The command's type, such as `CL_COMMAND_READ_BUFFER`.
    pub fn command_type(&self) -> Result<u32, Code> {
        Ok(get_event_info(self.0, CL_EVENT_COMMAND_TYPE)?.to_uint())
    }

    fn status(&self) -> Result<i32, Code> {
        Ok(get_event_info(self.0, CL_EVENT_COMMAND_EXECUTION_STATUS)?.to_int())
    }

    /// Whether the command has ended. A command that failed gives its code as the error.
    pub fn has_ended(&self) -> Result<bool, Code> {
        match self.status()? {
            code @ ..0 => Err(code),
            status => Ok(status == CL_COMPLETE),
        }
    }

    /// Blocks until the command has ended.
    pub fn wait(&self) -> Result<(), Code> {
        wait_for_events(&[self.0])
    }

    /// When the command was queued, submitted, started and ended, on its device's clock.
    ///
    /// A driver may report success and write nothing, which reads as zero.
    pub fn times(&self) -> [Option<u64>; 4] {
        let times = [
            CL_PROFILING_COMMAND_QUEUED,
            CL_PROFILING_COMMAND_SUBMIT,
            CL_PROFILING_COMMAND_START,
            CL_PROFILING_COMMAND_END,
        ];
        times.map(|what| self.time(what))
    }

    fn time(&self, what: u32) -> Option<u64> {
        Some(get_event_profiling_info(self.0, what).ok()?.to_ulong())
    }

    /// Whether the command has certainly been submitted to the device. NVIDIA's driver gives times
    /// of zero for a command that still waits for a user event.
    pub fn is_submitted(&self) -> bool {
        self.status().is_ok_and(|status| status != CL_QUEUED)
            && self.time(CL_PROFILING_COMMAND_QUEUED) != Some(0)
    }
}

impl Queue {
    /// Whether the queue's commands get timestamps.
    pub fn is_profiled(&self) -> Result<bool, Code> {
        let properties = get_command_queue_info(self.0, CL_QUEUE_PROPERTIES)?.to_ulong();
        Ok(properties & CL_QUEUE_PROFILING_ENABLE != 0)
    }

    /// Sends the queue's commands to the device. Some drivers start none until then.
    pub fn flush(&self) -> Result<(), Code> {
        flush(self.0)
    }

    /// The queue's device.
    pub fn device(&self) -> Option<Root> {
        pointer(get_command_queue_data(self.0, CL_QUEUE_DEVICE)).map(Root::of)
    }

    /// Another reference to this queue.
    pub fn try_clone(&self) -> Result<Self, Code> {
        // SAFETY: this reference keeps the queue alive.
        unsafe { Self::retain(self.0) }
    }

    /// A new, profiled queue in the same context and on the same device.
    pub fn sibling(&self) -> Option<Self> {
        let context = pointer(get_command_queue_data(self.0, CL_QUEUE_CONTEXT))?;
        let device = pointer(get_command_queue_data(self.0, CL_QUEUE_DEVICE))?;
        // SAFETY: this queue keeps both alive, and the device is one of the context's.
        unsafe { create_command_queue(context, device, CL_QUEUE_PROFILING_ENABLE) }.ok().map(Self)
    }

    /// Enqueues a marker, which does no work and has timestamps.
    pub fn marker(&self) -> Result<Event, Code> {
        // SAFETY: the wait list is empty.
        unsafe { enqueue_marker_with_wait_list(self.0, 0, null()) }.map(Event)
    }

    /// Writes to a [scratch](Root::scratch) buffer, and waits for that.
    pub(super) fn write_zeros(&self, buffer: &Memory) -> Result<Event, Code> {
        let (bytes, from) = (ZEROS.len(), ZEROS.as_ptr().cast());
        // SAFETY: the source is static, and the wait list is empty.
        unsafe { enqueue_write_buffer(self.0, buffer.0, CL_TRUE, 0, bytes, from, 0, null()) }
            .map(Event)
    }
}

/// What distinguishes a kernel from others of its name.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Build {
    /// The program's source, unless the program was created from a binary or IL.
    pub source: Option<Vec<u8>>,
    /// The program's build options.
    pub options: Option<String>,
    /// The work-group size that the kernel's source demands.
    pub required_local_size: Option<[usize; 3]>,
}

impl Kernel {
    /// The function's name.
    pub fn name(&self) -> Result<String, Code> {
        get_kernel_data(self.0, CL_KERNEL_FUNCTION_NAME).map(text)
    }

    /// How the kernel was built for the device of `queue`.
    pub fn build(&self, queue: &Queue) -> Option<Build> {
        let program = pointer(get_kernel_data(self.0, CL_KERNEL_PROGRAM))?;
        let device = pointer(get_command_queue_data(queue.0, CL_QUEUE_DEVICE))?;
        let mut source = get_program_data(program, CL_PROGRAM_SOURCE).unwrap_or_default();
        source.truncate(memchr::memchr(0, &source).unwrap_or(source.len()));
        let required =
            get_kernel_work_group_info(self.0, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
        Some(Build {
            source: Some(source).filter(|source| !source.is_empty()),
            options: get_program_build_data(program, device, CL_PROGRAM_BUILD_OPTIONS)
                .ok()
                .map(text),
            required_local_size: required
                .ok()
                .and_then(|sizes| sizes.to_vec_size().try_into().ok())
                .filter(|sizes| *sizes != [0; 3]),
        })
    }
}

impl Memory {
    /// The memory object's size.
    pub fn bytes(&self) -> Result<u64, Code> {
        Ok(get_mem_object_info(self.0, CL_MEM_SIZE)?.to_size() as u64)
    }

    /// The memory object's `CL_MEM_` flags.
    pub fn flags(&self) -> Option<u64> {
        Some(get_mem_object_info(self.0, CL_MEM_FLAGS).ok()?.to_ulong())
    }

    /// Whether the memory object is an image.
    pub fn is_image(&self) -> bool {
        let sort = get_mem_object_info(self.0, CL_MEM_TYPE).map(|it| it.to_uint());
        sort.is_ok_and(|sort| ![CL_MEM_OBJECT_BUFFER, CL_MEM_OBJECT_PIPE].contains(&sort))
    }

    /// The memory object's device, unless its context has several devices.
    pub fn device(&self) -> Option<Root> {
        let context = pointer(get_mem_object_data(self.0, CL_MEM_CONTEXT))?;
        let devices = pointers(get_context_data(context, CL_CONTEXT_DEVICES).ok()?);
        let mut roots = devices.into_iter().map(Root::of);
        roots.next().filter(|&first| roots.all(|other| other == first))
    }
}

/// A root device, as opposed to a sub-device. It lasts as long as the process, so it needs no
/// reference.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Root(usize);

impl Root {
    /// A profiled queue and a small buffer, in a new context.
    pub(super) fn scratch(self) -> Option<(Queue, Memory)> {
        let context = create_context(&[self.handle()], null(), None, null_mut()).ok()?;
        // SAFETY: the context is this device's. The queue and the buffer keep it alive after its release.
        unsafe {
            let queue = create_command_queue(context, self.handle(), CL_QUEUE_PROFILING_ENABLE);
            let buffer = create_buffer(context, CL_MEM_READ_WRITE, ZEROS.len(), null_mut());
            _ = release_context(context);
            queue.ok().map(Queue).zip(buffer.ok().map(Memory))
        }
    }

    /// The device that a sub-device is part of.
    pub fn of(mut device: *mut c_void) -> Self {
        let parent = |device| pointer(get_device_data(device, CL_DEVICE_PARENT_DEVICE));
        while let Some(parent) = parent(device).filter(|&parent| parent != device) {
            device = parent;
        }
        Self(device.expose_provenance())
    }

    pub(super) fn handle(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }

    /// The driver's description of the device.
    pub fn describe(self) -> super::Device {
        super::devices::describe(self.handle(), self.platform().map(|(_, name)| name))
    }

    fn platform(self) -> Option<(*mut c_void, String)> {
        let platform = pointer(get_device_data(self.handle(), CL_DEVICE_PLATFORM))?;
        Some((platform, text(get_platform_data(platform, CL_PLATFORM_NAME).ok()?)))
    }

    /// The id that distinguishes the device from others of its model: its UUID, or else its
    /// position on its platform. The format matches the agent's, so that a session's trace and a
    /// recorded program's trace identify a device in the same way.
    pub fn identity(self) -> Option<String> {
        let ask = |what| get_device_data(self.handle(), what).ok();
        let uuid = ask(CL_DEVICE_EXTENSIONS)
            .filter(|list| memchr::memmem::find(list, b"cl_khr_device_uuid").is_some())
            .and_then(|_| Some(u128::from_be_bytes(ask(CL_DEVICE_UUID_KHR)?.try_into().ok()?)));
        if let Some(uuid @ 1..) = uuid {
            return Some(format!("{uuid:032x}"));
        }
        let (platform, name) = self.platform()?;
        let all = get_device_ids(platform, CL_DEVICE_TYPE_ALL).ok()?;
        Some(format!("{name}/{:03}", all.iter().position(|&other| other == self.handle())?))
    }
}

//! Describes one enqueued OpenCL command to a session.

use super::objects::{self, Enqueued, refused};
use crate::session::{Describe, Kernels, Running, Subject};
use crate::{DeviceWork, Error, Kind, ProfiledEvent, Result, Value};
use kernelscope_driver::opencl::handles::{Event, Kernel, Memory};

#[derive(Debug)]
struct Parts {
    subject: Subject,
    event: Event,
    kernel: Option<Kernel>,
}

/// A command that has been enqueued, for a [`Session`](crate::Session) to track, wait for or await.
///
/// The command holds its own reference to the event. Any error in building it, such as a null
/// handle or a transfer of 0 bytes, is returned by the session call that receives it.
///
#[doc = setting!()]
/// use kernelscope::{Kind, Session, opencl::Command};
/// use std::time::Duration;
///
/// let (session, mut data) = (Session::begin("three forms")?, [1.0_f32; 1024]);
///
/// // Hand it over, and the session reads it later.
/// let event = unsafe { queue.enqueue_write_buffer(&mut buffer, 0, 0, &data, &[])? };
/// session.track(Command::transfer(Kind::HostToDevice, 4096, &event).buffer(&buffer, 0))?;
///
/// // Wait for it now.
/// let mut launch = ExecuteKernel::new(&kernel);
/// let event = unsafe { launch.set_arg(&buffer).set_global_work_size(1024).enqueue_nd_range(&queue)? };
/// let scale = session.wait(Command::kernel(&kernel, &event).global_size(&[1024]).with("factor", 2))?;
/// assert_eq!(scale.name, "scale");
///
/// // Await it, on any executor.
/// let event = unsafe { queue.enqueue_read_buffer(&buffer, 0, 0, &mut data, &[])? };
/// let download = Command::transfer(Kind::DeviceToHost, 4096, &event).named("result");
/// pollster::block_on(session.profile(download).timeout(Duration::from_secs(60)))?;
///
/// assert_eq!((data[0], session.end()?.statistics().event_count), (2.0, 3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "give it to Session::track, Session::wait or Session::profile"]
pub struct Command(Result<Parts>);

fn widened(sizes: &[usize]) -> Vec<u64> {
    sizes.iter().map(|&size| size as u64).collect()
}

impl Command {
    pub(super) fn refused(error: Error) -> Self {
        Self(Err(error))
    }

    pub(super) fn of_event(kind: Kind, name: &str, event: Result<Event>) -> Self {
        let subject = Subject::new(ProfiledEvent::unfinished(kind, name.into()));
        Self(event.map(|event| Parts { subject, event, kernel: None }))
    }

    pub(super) fn launching(self, kernel: Result<Kernel>) -> Self {
        Self(kernel.and_then(|kernel| Ok(Parts { kernel: Some(kernel), ..self.0? })))
    }

    pub(super) fn on_memory(self, memory: Result<Memory>, offset: usize) -> Self {
        match memory {
            Ok(memory) => self.change(|subject| objects::set_memory(subject, &memory, offset)),
            Err(error) => Self(self.0.and(Err(error))),
        }
    }

    pub(super) fn named_after_call(self) -> Self {
        let Ok(Parts { subject, event, .. }) = &self.0 else { return self };
        let call = event.command_type().ok().and_then(objects::transfer_call);
        let name = call.unwrap_or(subject.event.kind.name());
        self.named(name)
    }

    fn change(mut self, change: impl FnOnce(&mut Subject)) -> Self {
        if let Ok(parts) = &mut self.0 {
            change(&mut parts.subject);
        }
        self
    }

    /// Sets the command's name.
    pub fn named(self, name: &str) -> Self {
        self.change(|it| it.event.name = name.into())
    }

    /// Adds one item of metadata.
    pub fn with(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.change(|it| _ = it.event.metadata.insert(key.into(), value.into()))
    }

    /// Sets the number of bytes that the command works on.
    pub fn bytes(self, bytes: usize) -> Self {
        self.change(|it| it.event.bytes = Some(bytes as u64))
    }

    /// Sets a launch's global size, which OpenCL does not report afterwards. A work-group size
    /// that the kernel's source requires is then filled in too.
    pub fn global_size(self, sizes: &[usize]) -> Self {
        self.change(|it| it.event.global_size = Some(widened(sizes)))
    }

    /// Sets a launch's work-group size. The [global size](Self::global_size) must be set too.
    pub fn local_size(self, sizes: &[usize]) -> Self {
        self.change(|it| it.event.local_size = Some(widened(sizes)))
    }

    /// Marks a transfer as rectangular, with the region and buffer pitches that it was enqueued
    /// with. Gaps between its rows or slices make its access pattern strided.
    pub fn rectangle(self, region: [usize; 3], row_pitch: usize, slice_pitch: usize) -> Self {
        let region @ [width, rows, _] = region.map(|it| it as u64);
        // As in OpenCL, a pitch of zero means no gap.
        let row = if row_pitch == 0 { width } else { row_pitch as u64 };
        let slice = if slice_pitch == 0 { row.wrapping_mul(rows) } else { slice_pitch as u64 };
        self.change(|it| it.rectangle = Some((region, [row, slice])))
    }
}

impl DeviceWork for Command {}

impl Describe for Command {
    fn describe(self, kernels: &Kernels) -> Result<(Subject, Box<dyn Running>)> {
        let Parts { mut subject, event, kernel } = self.0?;
        let queue = event.queue().map_err(refused("clGetEventInfo"))?.ok_or_else(|| {
            Error::InvalidArgument(
                "a user event has no device times; give a command's event".into(),
            )
        })?;
        if !queue.is_profiled().map_err(refused("clGetCommandQueueInfo"))? {
            return Err(Error::ProfilingDisabled);
        }
        subject.queue_address = Some(queue.address());
        objects::set_device(&mut subject, queue.device());
        if let Some(kernel) = kernel {
            let known = kernels.get(kernel.address(), || objects::learn(kernel, &queue))?;
            let launch = &mut subject.event;
            if launch.name.is_empty() {
                launch.name.clone_from(&known.name.text);
            }
            launch.program_hash = known.name.program_hash;
            launch.build_options.clone_from(&known.name.options);
            if launch.local_size.is_none() {
                let dimensions = launch.global_size.as_ref().map(Vec::len);
                let required = known.required_local_size.zip(dimensions);
                launch.local_size =
                    required.and_then(|(sizes, used)| sizes.get(..used).map(widened));
            }
        }
        let vendor = subject.device.as_ref().and_then(|it| it.vendor.as_deref());
        let stamps_late = vendor.is_some_and(|vendor| vendor.contains("NVIDIA"));
        // On NVIDIA, a barrier or a migration that has nothing to do gets no times of its own.
        let may_be_stale = stamps_late
            && matches!(subject.event.kind, Kind::Queue | Kind::Migrate)
            && event.command_type() != Ok(opencl3::event::CL_COMMAND_MARKER);
        Ok((subject, Box::new(Enqueued { event, queue, stamps_late, may_be_stale })))
    }
}

//! Translates OpenCL's objects and error codes for a session.

use crate::session::{Failure, KnownKernel, Markers, Measured, Running, Subject, Verdict};
use crate::striped::lock;
use crate::{Error, Result, Segment};
use kernelscope_driver::opencl::handles::{Event, Kernel, Memory, Queue, Root};
use kernelscope_driver::opencl::{ClockFault, Probed, Unavailable, probe_with_markers};
use kernelscope_trace::{Device, DeviceTimes, Name};
use opencl3::error_codes::{DLOPEN_RUNTIME_LOAD_FAILED, error_text};
use opencl3::event::*;
use opencl3::memory::{CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_ONLY, CL_MEM_USE_HOST_PTR};
use std::sync::{Arc, Mutex};

/// The error for a code that `call` gave.
pub(super) fn refused(call: &'static str) -> impl Fn(i32) -> Error {
    move |code| match code {
        DLOPEN_RUNTIME_LOAD_FAILED => Error::NoDriver(Unavailable::NoLoader.to_string()),
        _ => Error::Driver { call, code, code_name: error_text(code).into() },
    }
}

/// The call that enqueues a transfer of this type.
pub(super) fn transfer_call(command_type: u32) -> Option<&'static str> {
    Some(match command_type {
        CL_COMMAND_READ_BUFFER => "clEnqueueReadBuffer",
        CL_COMMAND_WRITE_BUFFER => "clEnqueueWriteBuffer",
        CL_COMMAND_COPY_BUFFER => "clEnqueueCopyBuffer",
        CL_COMMAND_READ_BUFFER_RECT => "clEnqueueReadBufferRect",
        CL_COMMAND_WRITE_BUFFER_RECT => "clEnqueueWriteBufferRect",
        CL_COMMAND_COPY_BUFFER_RECT => "clEnqueueCopyBufferRect",
        CL_COMMAND_READ_IMAGE => "clEnqueueReadImage",
        CL_COMMAND_WRITE_IMAGE => "clEnqueueWriteImage",
        CL_COMMAND_COPY_IMAGE => "clEnqueueCopyImage",
        CL_COMMAND_COPY_IMAGE_TO_BUFFER => "clEnqueueCopyImageToBuffer",
        CL_COMMAND_COPY_BUFFER_TO_IMAGE => "clEnqueueCopyBufferToImage",
        CL_COMMAND_SVM_MEMCPY => "clEnqueueSVMMemcpy",
        _ => return None,
    })
}

pub(crate) fn described(root: Root) -> Arc<Device> {
    static KNOWN: Mutex<Vec<(Root, Arc<Device>)>> = Mutex::new(Vec::new());
    let known = lock(&KNOWN).iter().find(|it| it.0 == root).map(|it| it.1.clone());
    known.unwrap_or_else(|| {
        let described = root.describe();
        let device = Arc::new(Device {
            name: described.name.unwrap_or_else(|| "unnamed device".into()),
            api: "opencl".into(),
            vendor: described.vendor,
            driver: described.driver,
            identity: root.identity(),
            ..Device::default()
        });
        lock(&KNOWN).push((root, device.clone()));
        device
    })
}

pub(super) fn set_device(subject: &mut Subject, root: Option<Root>) {
    let Some(device) = root.map(described) else { return };
    (subject.event.device, subject.device) = (Some(device.name.clone()), Some(device));
}

pub(super) fn set_memory(subject: &mut Subject, memory: &Memory, offset: usize) {
    subject.buffer = Some((memory.address(), offset as u64));
    subject.segment = memory.flags().map(|flags| match flags {
        _ if flags & CL_MEM_USE_HOST_PTR != 0 => Segment::Host,
        _ if flags & CL_MEM_ALLOC_HOST_PTR != 0 => Segment::Pinned,
        _ if memory.is_image() => Segment::Image,
        _ if flags & CL_MEM_READ_ONLY != 0 => Segment::Constant,
        _ => Segment::Global,
    });
}

pub(super) fn learn(kernel: Kernel, queue: &Queue) -> Result<KnownKernel> {
    let (text, build) = (kernel.name().map_err(refused("clGetKernelInfo"))?, kernel.build(queue));
    let (required_local_size, build) =
        (build.as_ref().and_then(|it| it.required_local_size), build.as_ref());
    let program_hash =
        build.and_then(|it| it.source.as_ref()).map(|it| xxhash_rust::xxh64::xxh64(it, 0));
    let options = build.and_then(|it| it.options.clone()).filter(|it| !it.is_empty());
    let name = Name { text, program_hash, options, ..Name::default() };
    Ok(KnownKernel { name, required_local_size, _hold: Box::new(kernel) })
}

/// A command that has been enqueued.
#[derive(Debug)]
pub(super) struct Enqueued {
    pub(super) event: Event,
    pub(super) queue: Queue,
    /// Whether the driver may take the queued time only when it submits the command.
    pub(super) stamps_late: bool,
    /// Whether the driver may report an earlier event's times for this command, which a session
    /// cannot detect.
    pub(super) may_be_stale: bool,
}

impl Enqueued {
    fn ending(&self, status: Result<(), i32>) -> Result<DeviceTimes, Failure> {
        status.map_err(|code| Failure { code, name: error_text(code).into() })?;
        let [queued, submitted, start, end] =
            if self.may_be_stale { [Some(0); 4] } else { self.event.times() };
        Ok(DeviceTimes { queued, submitted, start, end })
    }
}

impl Running for Enqueued {
    fn has_queued_time(&self) -> bool {
        !self.stamps_late || self.event.is_submitted()
    }

    fn poll(&self) -> Option<Result<DeviceTimes, Failure>> {
        let status = self.event.has_ended();
        (status != Ok(false)).then(|| self.ending(status.map(drop)))
    }

    fn wait(&self) -> Result<DeviceTimes, Failure> {
        // The wait's own code says only that something failed. The event's status says what failed.
        let waited = self.event.wait();
        self.poll().unwrap_or_else(|| self.ending(waited))
    }

    fn flush(&self) {
        // A queue that cannot be flushed leaves its commands unfinished, and they are counted as
        // unfinished.
        _ = self.queue.flush();
    }

    fn markers(&self) -> Option<Arc<dyn Markers>> {
        Some(Arc::new(self.queue.try_clone().ok()?))
    }
}

impl Markers for Queue {
    fn measure_clock(&self) -> Measured {
        match self.sibling().map_or(Probed::Refused, probe_with_markers) {
            Probed::Sound { moment, device_ns } => {
                Measured::Verdict(Some(Verdict::Sound { moment, device_ns }))
            }
            Probed::Faulty(ClockFault::Rate(rate)) => {
                Measured::Verdict(Some(Verdict::WrongRate(rate)))
            }
            Probed::Faulty(ClockFault::NoTimes) => Measured::Verdict(None),
            Probed::Overdue(event, queue) => Measured::Overdue(Box::new(Enqueued {
                event,
                queue,
                stamps_late: false,
                may_be_stale: false,
            })),
            Probed::Refused => Measured::Refused,
        }
    }
}

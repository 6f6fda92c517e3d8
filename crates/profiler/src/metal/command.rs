//! Describes one command buffer to a session. This is where a caller's raw handles enter the
//! library.
#![allow(unsafe_code)]

use super::buffer::Held;
use super::timing::samples::{COMMAND_BUFFER, ENCODER, GRANULARITY};
use crate::session::{Describe, Kernels, Running, Subject};
use crate::{DeviceWork, Error, Kind, ProfiledEvent, Result, Segment, Value};
use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::ProtocolObject;
use objc2_metal::{
    MTLBuffer, MTLCommandBuffer, MTLComputePassDescriptor, MTLResource, MTLStorageMode, MTLTexture,
};
use std::ffi::c_void;

/// A command buffer, for a [`Session`](crate::Session) to track, wait for or await.
///
/// The command may be given to a session before or after the buffer is committed. The caller always
/// commits the buffer. The command holds its own reference to the buffer. Any error in building the
/// command is returned by the session call that receives it.
///
/// The buffer is recorded as one kernel, under its label. If it has [passes](Self::compute_pass)
/// and none has a bad sample, the passes are recorded instead of the buffer. Each event's metadata
/// has `metal.granularity`, which is `command_buffer` or `encoder`.
///
/// ```
/// use kernelscope::metal::objc2_metal::*;
/// use kernelscope::{Session, metal::Command};
///
/// # objc2::rc::autoreleasepool(|_| {
/// let queue = kernelscope::metal::default_device()?.newCommandQueue().unwrap();
/// let session = Session::begin("frames")?;
///
/// let buffer = queue.commandBuffer().unwrap();
/// let mut command = Command::new(&buffer).named("frame");
/// let encoder = buffer.computeCommandEncoderWithDescriptor(&command.compute_pass("blur")).unwrap();
/// // Dispatch the work here.
/// encoder.endEncoding();
/// buffer.commit();
/// session.track(command)?;
///
/// assert!(session.end()?.statistics().by_name.iter().any(|it| it.name.as_deref() == Some("blur")));
/// # Ok::<(), kernelscope::Error>(()) })?;
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "give it to Session::track, Session::wait or Session::profile"]
pub struct Command {
    held: Result<Held>,
    event: ProfiledEvent,
    name: Option<String>,
    passes: Vec<String>,
    /// The address of the resource that it transfers, and an offset in it.
    place: Option<(usize, u64)>,
    segment: Option<Segment>,
}

impl Command {
    fn holding(held: Result<Held>) -> Self {
        let event = ProfiledEvent::unfinished(Kind::Kernel, String::new());
        Self { held, event, name: None, passes: Vec::new(), place: None, segment: None }
    }

    /// The work of `buffer`. The command's name is the buffer's label at the time when a session
    /// receives the command, or else `command buffer`.
    pub fn new(buffer: &ProtocolObject<dyn MTLCommandBuffer>) -> Self {
        Self::holding(Ok(Held::new(buffer)))
    }

    /// As [`new`](Self::new), from an `id<MTLCommandBuffer>`.
    ///
    /// # Safety
    /// `buffer` must be null, or a live object of that type. It need live only for this call.
    pub unsafe fn raw(buffer: *mut c_void) -> Self {
        // SAFETY: guaranteed by this function's caller.
        let buffer = unsafe { buffer.cast::<ProtocolObject<dyn MTLCommandBuffer>>().as_ref() };
        Self::holding(buffer.map(Held::new).ok_or(Error::NullHandle("command buffer")))
    }

    /// Returns a descriptor for creating one compute encoder of this buffer, which is timed as
    /// `name`.
    ///
    /// If the device cannot time the encoder, the descriptor is a plain one and the whole buffer's
    /// time is recorded. Work in other encoders does not count towards any pass.
    #[must_use = "make an encoder with it"]
    pub fn compute_pass(&mut self, name: &str) -> Retained<MTLComputePassDescriptor> {
        let pass = autoreleasepool(|_| MTLComputePassDescriptor::new());
        self.add_pass(name, &pass);
        pass
    }

    /// As [`compute_pass`](Self::compute_pass), but uses the caller's `MTLComputePassDescriptor`,
    /// and replaces its first sample buffer attachment.
    ///
    /// # Safety
    /// `pass` must be null, or a live object of that type which no other thread is using.
    pub unsafe fn raw_compute_pass(&mut self, name: &str, pass: *mut c_void) {
        // SAFETY: guaranteed by this function's caller.
        match unsafe { pass.cast::<MTLComputePassDescriptor>().as_ref() } {
            Some(pass) => self.add_pass(name, pass),
            None if self.held.is_ok() => self.held = Err(Error::NullHandle("pass descriptor")),
            None => {}
        }
    }

    fn add_pass(&mut self, name: &str, pass: &MTLComputePassDescriptor) {
        if let Ok(held) = &mut self.held {
            held.add_pass(pass);
            self.passes.push(name.into());
        }
    }

    /// Sets the command's name.
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Sets a kind other than kernel, such as a transfer for a buffer of blits.
    pub fn kind(mut self, kind: Kind) -> Self {
        self.event.kind = kind;
        self
    }

    /// Sets the number of bytes that the command works on.
    pub fn bytes(mut self, bytes: usize) -> Self {
        self.event.bytes = Some(bytes as u64);
        self
    }

    /// Sets the buffer and offset of a transfer or fill: the buffer that is written or, for a
    /// download, read. They determine the memory segment and the access pattern.
    pub fn buffer(self, buffer: &ProtocolObject<dyn MTLBuffer>, offset: usize) -> Self {
        let is_shared = buffer.storageMode() == MTLStorageMode::Shared;
        let segment = Some(if is_shared { Segment::Pinned } else { Segment::Global });
        Self { place: Some((std::ptr::from_ref(buffer).addr(), offset as u64)), segment, ..self }
    }

    /// As [`buffer`](Self::buffer), from an `id<MTLBuffer>`.
    ///
    /// # Safety
    /// `buffer` must be null, or a live object of that type. It need live only for this call.
    pub unsafe fn raw_buffer(self, buffer: *mut c_void, offset: usize) -> Self {
        // SAFETY: guaranteed by this function's caller.
        match unsafe { buffer.cast::<ProtocolObject<dyn MTLBuffer>>().as_ref() } {
            Some(buffer) => self.buffer(buffer, offset),
            None => Self { held: self.held.and(Err(Error::NullHandle("buffer"))), ..self },
        }
    }

    /// Marks a transfer as going to or from a texture. Such a transfer has no access pattern,
    /// because Metal hides a texture's layout.
    pub fn texture(self, _texture: &ProtocolObject<dyn MTLTexture>) -> Self {
        Self { place: None, segment: Some(Segment::Image), ..self }
    }

    /// Adds one item of metadata to the command and to its passes.
    pub fn with(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        Self { event: self.event.with(key, value), ..self }
    }
}

impl DeviceWork for Command {}

impl Describe for Command {
    fn describe(self, _: &Kernels) -> Result<(Subject, Box<dyn Running>)> {
        let Self { held, mut event, name, passes, place, segment } = self;
        let held = held?;
        let label = || held.label().filter(|label| !label.trim().is_empty());
        event.name = name.or_else(label).unwrap_or_else(|| "command buffer".into());
        let queue_address = Some(held.queue_address());
        let subject = |mut event: ProfiledEvent, granularity: &str| {
            event.device = Some(held.device().name.clone());
            let (event, device) = (event.with(GRANULARITY, granularity), held.device().clone());
            Subject { device: Some(device), queue_address, ..Subject::new(event) }
        };
        let pass = |name| {
            let mut pass = ProfiledEvent::unfinished(Kind::Kernel, name);
            pass.metadata.clone_from(&event.metadata);
            subject(pass.with("metal.command_buffer", event.name.as_str()), ENCODER)
        };
        let parts = passes.into_iter().map(pass).collect();
        Ok((
            Subject { parts, buffer: place, segment, ..subject(event, COMMAND_BUFFER) },
            Box::new(held),
        ))
    }
}

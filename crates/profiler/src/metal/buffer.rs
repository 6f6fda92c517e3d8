//! A reference to a caller's command buffer, which the library only polls or waits for.
//!
//! No completion handler is added: Metal aborts if the buffer has been committed, and another
//! thread could commit it just after any check.
#![allow(unsafe_code)]

use super::passes::Passes;
use super::sampler::Sampler;
use super::timing::clock::buffer_times;
use crate::session::{Completion, Failure, Running};
use kernelscope_driver::metal::{error_name, uptime_ns};
use kernelscope_trace::{Device, DeviceTimes};
use objc2::Message;
use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::ProtocolObject;
use objc2_metal::{
    MTLCommandBuffer, MTLCommandBufferErrorDomain, MTLCommandBufferStatus as Status,
    MTLComputePassDescriptor,
};
use std::mem::{ManuallyDrop, take};
use std::sync::Arc;
use std::time::{Duration, Instant};

#[derive(Debug)]
pub(super) struct Held {
    buffer: ManuallyDrop<Retained<ProtocolObject<dyn MTLCommandBuffer>>>,
    sampler: Arc<Sampler>,
    passes: Passes,
}

// SAFETY: Metal allows one thread at a time to encode into a command buffer, and this type never
// encodes. It only reads the status and the results, which Metal's own threads set, waits, and
// releases.
unsafe impl Send for Held {}
// SAFETY: as for `Send`.
unsafe impl Sync for Held {}

impl Held {
    pub(super) fn new(buffer: &ProtocolObject<dyn MTLCommandBuffer>) -> Self {
        let sampler = autoreleasepool(|_| Sampler::of(buffer.device()));
        Self { buffer: ManuallyDrop::new(buffer.retain()), sampler, passes: Passes::default() }
    }

    pub(super) fn label(&self) -> Option<String> {
        autoreleasepool(|_| self.buffer.label().map(|label| label.to_string()))
    }

    pub(super) fn device(&self) -> &Arc<Device> {
        &self.sampler.device
    }

    pub(super) fn queue_address(&self) -> usize {
        autoreleasepool(|_| Retained::as_ptr(&self.buffer.commandQueue()).addr())
    }

    pub(super) fn add_pass(&mut self, pass: &MTLComputePassDescriptor) {
        autoreleasepool(|_| self.passes.add(&self.sampler, pass));
    }

    fn failure(&self) -> Failure {
        let Some(error) = self.buffer.error() else {
            return Failure { code: 0, name: "an error that Metal does not name".into() };
        };
        let (domain, code) = (error.domain(), error.code());
        // SAFETY: Metal defines it as a constant string.
        let is_metals = domain.isEqualToString(unsafe { MTLCommandBufferErrorDomain });
        let name = error_name(code as i64).filter(|_| is_metals);
        Failure { code: code as i32, name: name.map_or_else(|| domain.to_string(), String::from) }
    }

    fn ending(&self) -> Result<DeviceTimes, Failure> {
        let buffer = &self.buffer;
        autoreleasepool(|_| match buffer.status() {
            Status::Error => Err(self.failure()),
            _ => Ok(buffer_times([
                buffer.kernelStartTime(),
                buffer.GPUStartTime(),
                buffer.GPUEndTime(),
            ])),
        })
    }

    fn has_ended(&self) -> bool {
        matches!(self.buffer.status(), Status::Completed | Status::Error)
    }
}

impl Running for Held {
    fn has_queued_time(&self) -> bool {
        false
    }

    fn is_committed(&self) -> bool {
        !matches!(self.buffer.status(), Status::NotEnqueued | Status::Enqueued)
    }

    fn poll(&self) -> Option<Result<DeviceTimes, Failure>> {
        self.has_ended().then(|| self.ending())
    }

    fn wait(&self) -> Result<DeviceTimes, Failure> {
        // Metal's wait includes the buffer's handlers, and the caller may be one of them.
        if !self.has_ended() {
            autoreleasepool(|_| self.buffer.waitUntilCompleted());
        }
        self.ending()
    }

    /// A committed buffer starts by itself, and only its owner may commit it.
    fn flush(&self) {}

    fn completion(&mut self, ending: &Result<DeviceTimes, Failure>) -> Completion {
        autoreleasepool(|_| {
            let times = ending.as_ref().copied().unwrap_or_default();
            let mut completion = take(&mut self.passes).resolve(&self.sampler, &times);
            if ending.is_err() {
                let text = self.buffer.error().map(|it| it.localizedDescription().to_string());
                completion = Completion::default();
                completion.notes.extend(text.map(|text| ("metal.error".into(), text.into())));
            }
            // Metal's times are on the host's clock. Reading Metal's clock first means that the
            // computed end can be late, but never early.
            let age_ns = times.end.and_then(|end| uptime_ns().checked_sub(end));
            completion.ended =
                age_ns.and_then(|ns| Instant::now().checked_sub(Duration::from_nanos(ns)));
            completion
        })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        autoreleasepool(|_| {
            let passes = take(&mut self.passes);
            if self.has_ended() {
                passes.resolve(&self.sampler, &DeviceTimes::default());
            } else if self.buffer.retainedReferences() {
                passes.abandon(&self.sampler);
            }
            // Otherwise only the pool keeps the samples' buffer alive, so the slots are not
            // returned to the pool.

            // SAFETY: the buffer is not used again. The last release may autorelease, so it happens
            // inside this autorelease pool.
            unsafe { ManuallyDrop::drop(&mut self.buffer) };
        });
    }
}

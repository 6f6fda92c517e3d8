//! What is kept for each device: its description, its counter sample buffers and its clock.
#![allow(unsafe_code)]

use super::timing::clock::{Reading, Readings};
use super::timing::pool::{Pool, SAMPLES, Slot};
use super::timing::samples::{self, Fault, Samples};
use crate::striped::lock;
use kernelscope_driver::metal::{Handle, describe, timestamp_counters, uptime_ns};
use kernelscope_trace::Device;
use objc2::rc::Retained;
use objc2::runtime::ProtocolObject;
use objc2_foundation::NSRange;
use objc2_metal::{
    MTLComputePassDescriptor, MTLCounterDontSample, MTLCounterSampleBuffer,
    MTLCounterSampleBufferDescriptor, MTLDevice, MTLStorageMode,
};
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};

#[derive(Debug)]
struct SampleBuffer(Retained<ProtocolObject<dyn MTLCounterSampleBuffer>>);

// SAFETY: Metal's objects belong to no thread, and this one is used only under its pool's lock.
unsafe impl Send for SampleBuffer {}

/// One sampler for each device, kept until the process ends. The caller must provide the
/// autorelease pool.
#[derive(Debug)]
pub(super) struct Sampler {
    handle: Handle,
    pub(super) device: Arc<Device>,
    times_encoders: bool,
    pool: Mutex<Pool<SampleBuffer>>,
    readings: Mutex<Readings>,
}

impl Sampler {
    pub(super) fn of(handle: Handle) -> Arc<Self> {
        static ALL: Mutex<Vec<Arc<Sampler>>> = Mutex::new(Vec::new());
        let mut all = lock(&ALL);
        // Compared by address: a device that is plugged in again is a new object, and the old one's
        // buffers are unusable.
        if let Some(known) = all.iter().find(|it| std::ptr::eq(&*it.handle, &*handle)) {
            return known.clone();
        }
        let described = describe(&handle);
        let device = Arc::new(Device {
            name: described.name.clone(),
            api: "metal".into(),
            vendor: described.vendor().map(String::from),
            driver: None,
            identity: Some(described.identity()),
            ..Device::default()
        });
        let (times_encoders, (pool, readings)) = (described.times_encoders(), Default::default());
        let sampler = Arc::new(Self { handle, device, times_encoders, pool, readings });
        all.push(sampler.clone());
        sampler
    }

    fn read_clocks(&self) -> Reading {
        let (mut host_ns, mut ticks) = (0, 0);
        let (host, device) = (NonNull::from(&mut host_ns), NonNull::from(&mut ticks));
        // SAFETY: both point to variables that outlive the call.
        unsafe { self.handle.sampleTimestamps_gpuTimestamp(host, device) };
        Reading { host_ns, ticks }
    }

    pub(super) fn reading_before(&self) -> Reading {
        lock(&self.readings).before(uptime_ns(), || self.read_clocks())
    }

    pub(super) fn reading_after(&self, end_ns: u64) -> Reading {
        lock(&self.readings).after(end_ns, || self.read_clocks())
    }

    fn new_buffer(&self) -> Option<SampleBuffer> {
        let descriptor = MTLCounterSampleBufferDescriptor::new();
        descriptor.setCounterSet(Some(&*timestamp_counters(&self.handle)?));
        // The host can resolve only a shared sample buffer.
        descriptor.setStorageMode(MTLStorageMode::Shared);
        // SAFETY: a count that the device does not allow is refused with an error below.
        unsafe { descriptor.setSampleCount(SAMPLES) };
        self.handle.newCounterSampleBufferWithDescriptor_error(&descriptor).ok().map(SampleBuffer)
    }

    /// Points the first attachment of `pass` at a slot, or at nothing if no slot is available.
    pub(super) fn attach(&self, pass: &MTLComputePassDescriptor) -> Result<Slot, Fault> {
        let mut pool = lock(&self.pool);
        let slot = match self.times_encoders {
            true => pool.lend(|| self.new_buffer()).ok_or(Fault::PoolFull),
            false => Err(Fault::Unsupported),
        };
        let buffer = slot.as_ref().ok().and_then(|slot| pool.buffer(slot));
        let [start, end] =
            slot.as_ref().map_or([MTLCounterDontSample; 2], |slot| [slot.index, slot.index + 1]);
        // SAFETY: every pass has a first attachment, and a slot's indices lie within its buffer.
        unsafe {
            let attachment = pass.sampleBufferAttachments().objectAtIndexedSubscript(0);
            attachment.setSampleBuffer(buffer.map(|it| &*it.0));
            attachment.setStartOfEncoderSampleIndex(start);
            attachment.setEndOfEncoderSampleIndex(end);
        }
        slot
    }

    /// Reads a slot whose command buffer has ended, and returns the slot to the pool.
    pub(super) fn resolve(&self, mut slot: Slot) -> Result<Samples, Fault> {
        let mut pool = lock(&self.pool);
        let range = NSRange::new(slot.index, 2);
        // SAFETY: a slot's indices lie within its buffer.
        let data = pool.buffer(&slot).and_then(|it| unsafe { it.0.resolveCounterRange(range) });
        let ticks = samples::ticks(&data.map(|data| data.to_vec()).unwrap_or_default());
        let previous = slot.previous;
        slot.previous = ticks.unwrap_or(previous);
        pool.give_back(slot);
        ticks.map(|ticks| Samples { ticks, previous })
    }

    /// See [`Pool::abandon`].
    pub(super) fn abandon(&self, slot: Slot) {
        lock(&self.pool).abandon(slot);
    }
}

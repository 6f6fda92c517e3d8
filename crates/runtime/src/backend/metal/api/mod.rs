//! Metal's calls: opening a device, and what the engine asks of it.
//!
//! The engine's threads have no autorelease pools, so each function that the engine calls creates
//! one.
#![allow(unsafe_code)]

mod flight;
mod memory;
mod objects;
mod outbox;
mod passes;
mod programs;
mod queue;
mod staging;
mod timeline;

use super::rules::devices;
use crate::backend::{
    Compiled, Device, DeviceInfo, Driver, HostBytes, Layout, Object, Queue, Result, Signature,
    permanent,
};
use crate::engine::Notifier;
use crate::{DriverError, ErrorClass, Order, Priority, Source};
use kernelscope_driver::metal as driver;
use objc2::rc::autoreleasepool;
use objc2::runtime::ProtocolObject;
use objc2_metal::MTLDevice;
use objects::Gpu;
use outbox::Outbox;
use programs::Transfers;
use staging::Staging;
use std::sync::{Arc, OnceLock};
use timeline::Timeline;

pub(crate) struct Metal {
    /// The device's registry id and name, from when it was chosen or first opened.
    chosen: OnceLock<(u64, String)>,
}

fn identify(device: &ProtocolObject<dyn MTLDevice>) -> (u64, String) {
    autoreleasepool(|_| (device.registryID(), device.name().to_string()))
}

impl Metal {
    pub(crate) fn preferred() -> Self {
        Self { chosen: OnceLock::new() }
    }

    pub(crate) fn on(device: &ProtocolObject<dyn MTLDevice>) -> Self {
        Self { chosen: identify(device).into() }
    }

    fn device(&self) -> Result<driver::Handle> {
        const CALL: &str = "opening Metal";
        let Some(chosen) = self.chosen.get() else {
            let device =
                driver::preferred_device().map_err(|why| permanent(CALL, why.to_string()))?;
            self.chosen.get_or_init(|| identify(&device));
            return Ok(device);
        };
        let mut all = driver::all();
        let listed: Vec<_> = all.iter().map(|it| identify(it)).collect();
        devices::find(chosen, &listed).map(|at| all.swap_remove(at)).ok_or_else(|| {
            let text =
                format!("{} has been removed; connect it again, or open another device", chosen.1);
            DriverError::new(ErrorClass::DeviceLost, CALL, None, text)
        })
    }
}

fn describe(device: &ProtocolObject<dyn MTLDevice>) -> DeviceInfo {
    let (it, threads) = (driver::describe(device), device.maxThreadsPerThreadgroup());
    let is_apple_silicon = it.architecture == driver::Architecture::AppleSilicon;
    let architecture = devices::architecture(is_apple_silicon, it.has_unified_memory);
    DeviceInfo {
        backend: "metal",
        vendor: it.vendor().map(str::to_owned),
        driver: None,
        architecture,
        has_priority_hints: false,
        optimal_streams: architecture.optimal_streams(),
        limits: devices::limits(
            architecture,
            device.maxBufferLength() as u64,
            [threads.width, threads.height, threads.depth],
            device.maxThreadgroupMemoryLength(),
        ),
        identity: Some(it.identity()),
        name: it.name,
    }
}

impl Driver for Metal {
    fn name(&self) -> &'static str {
        "metal"
    }

    fn open(&self, notifier: &Arc<Notifier>) -> Result<Arc<dyn Device>> {
        autoreleasepool(|_| {
            let gpu = Gpu::from(self.device()?);
            let context = Context {
                info: describe(&gpu),
                transfers: Transfers::new(&gpu)?,
                staging: Staging::new(gpu.clone()),
                outbox: Arc::default(),
                notifier: notifier.clone(),
                gpu,
            };
            Ok(Arc::new(Arc::new(context)) as _)
        })
    }
}

/// The state that one open device shares with its queues.
struct Context {
    gpu: Gpu,
    info: DeviceInfo,
    transfers: Transfers,
    staging: Arc<Staging>,
    outbox: Arc<Outbox>,
    notifier: Arc<Notifier>,
}

impl Device for Arc<Context> {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn queue(&self, _: Priority, order: Order) -> Result<Box<dyn Queue>> {
        autoreleasepool(|_| Ok(Box::new(queue::CommandQueue::new(self.clone(), order)?) as _))
    }

    fn allocate(&self, layout: &Layout, contents: Option<&[u8]>) -> Result<Object> {
        let mode = devices::mode(layout, contents.is_some(), self.info.architecture);
        autoreleasepool(|_| Ok(Arc::new(memory::allocate(&self.gpu, layout, mode, contents)?) as _))
    }

    fn compile(&self, source: &Source) -> Result<Compiled> {
        autoreleasepool(|_| programs::compile(&self.gpu, source))
    }

    fn pipeline(&self, library: &Object, name: &str) -> Result<(Object, Signature)> {
        autoreleasepool(|_| programs::pipeline(&self.gpu, library, name))
    }

    fn stage(&self, bytes: &[u8]) -> Option<Arc<dyn HostBytes>> {
        autoreleasepool(|_| self.staging.stage(bytes))
    }

    fn event(&self) -> Result<Option<Object>> {
        autoreleasepool(|_| Ok(Some(Arc::new(Timeline::new(&self.gpu)?) as _)))
    }

    fn trim(&self) {
        self.staging.trim();
    }
}

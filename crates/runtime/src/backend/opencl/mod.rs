//! The OpenCL backend: opening a device, and allocating on it.
//!
//! Completion is detected by polling, since an event callback nearly doubles the cost of a launch
//! on NVIDIA's driver.
#![allow(unsafe_code)]

mod arguments;
mod describe;
mod fence;
mod objects;
mod programs;
mod queue;
mod staging;

use super::{
    Compiled, Device, DeviceInfo, Driver, Format, HostBytes, Layout, Object, Queue, Result, Shape,
    Signature, permanent,
};
use crate::engine::Notifier;
use crate::{Order, Priority, Source, Storage};
use cl3::command_queue::{
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, CL_QUEUE_PROPERTIES,
    create_command_queue, create_command_queue_with_properties,
};
use cl3::ext::{
    CL_QUEUE_PRIORITY_HIGH_KHR, CL_QUEUE_PRIORITY_KHR, CL_QUEUE_PRIORITY_LOW_KHR,
    CL_QUEUE_PRIORITY_MED_KHR,
};
use cl3::memory::*;
use cl3::types::cl_device_id;
use describe::Traits;
use objects::{Handle, Memory, refused};
use staging::Staging;
use std::ptr;
use std::sync::Arc;

pub(super) struct OpenCl {
    /// The device's address, or `None` to choose the preferred device.
    device: Option<usize>,
}

impl OpenCl {
    pub(super) fn preferred() -> Self {
        Self { device: None }
    }

    pub(super) fn on(device: cl_device_id) -> Self {
        Self { device: Some(device.expose_provenance()) }
    }

    fn context(&self) -> Result<Context> {
        let id = match self.device {
            Some(0) => return Err(permanent("opening OpenCL", "the device's handle is null")),
            Some(address) => ptr::with_exposed_provenance_mut(address),
            None => kernelscope_driver::opencl::preferred_device()
                .map_err(|why| permanent("opening OpenCL", why.to_string()))?,
        };
        let context = cl3::context::create_context(&[id], ptr::null(), None, ptr::null_mut());
        let context = Handle::context(context.map_err(refused("clCreateContext"))?);
        // SAFETY: the context was just made of this device.
        let own_queue = unsafe { create_command_queue(context.raw(), id, 0) };
        let own_queue = Handle::queue(own_queue.map_err(refused("clCreateCommandQueue"))?);
        let (info, traits) = describe::describe(id, &own_queue)?;
        let staging = Staging::new(&context, own_queue, !info.architecture.has_unified_memory())?;
        Ok(Context { device: id.expose_provenance(), info, traits, staging, context })
    }
}

impl Driver for OpenCl {
    fn name(&self) -> &'static str {
        "opencl"
    }

    fn open(&self, _: &Arc<Notifier>) -> Result<Arc<dyn Device>> {
        Ok(Arc::new(self.context()?))
    }
}

struct Context {
    device: usize,
    info: DeviceInfo,
    traits: Traits,
    staging: Arc<Staging>,
    context: Handle,
}

impl Context {
    fn device(&self) -> cl_device_id {
        ptr::with_exposed_provenance_mut(self.device)
    }
}

impl Device for Context {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn queue(&self, priority: Priority, order: Order) -> Result<Box<dyn Queue>> {
        let overlaps = order == Order::Concurrent && self.traits.has_out_of_order_queues;
        let flags = CL_QUEUE_PROFILING_ENABLE
            | if overlaps { CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE } else { 0 };
        let hint =
            [CL_QUEUE_PRIORITY_LOW_KHR, CL_QUEUE_PRIORITY_MED_KHR, CL_QUEUE_PRIORITY_HIGH_KHR]
                [priority as usize];
        let list = [CL_QUEUE_PROPERTIES.into(), flags, CL_QUEUE_PRIORITY_KHR, hint.into(), 0];
        let (context, device) = (self.context.raw(), self.device());
        // SAFETY: both handles are live, and the list ends in a zero.
        let queue = unsafe {
            match self.info.has_priority_hints {
                true => create_command_queue_with_properties(context, device, list.as_ptr()),
                false => create_command_queue(context, device, flags),
            }
        };
        let queue = Handle::queue(queue.map_err(refused("clCreateCommandQueue"))?);
        Ok(Box::new(queue::CommandQueue::new(
            queue,
            self.staging.clone(),
            self.traits.faults_end_context,
        )))
    }

    fn allocate(&self, layout: &Layout, contents: Option<&[u8]>) -> Result<Object> {
        let flags = CL_MEM_READ_WRITE
            | if layout.storage == Storage::Shared { CL_MEM_ALLOC_HOST_PTR } else { 0 }
            | if contents.is_some() { CL_MEM_COPY_HOST_PTR } else { 0 };
        let from = contents
            .map_or(ptr::null_mut(), |bytes| bytes[..layout.bytes].as_ptr().cast_mut().cast());
        let memory = match layout.shape {
            Shape::Buffer => {
                // SAFETY: `from` is null or has all the bytes, and is only read, within the call.
                unsafe { create_buffer(self.context.raw(), flags, layout.bytes, from) }
                    .map_err(refused("clCreateBuffer"))
            }
            Shape::Texture { size: [image_width, image_height], format } => {
                let (image_channel_order, image_channel_data_type) = match format {
                    Format::R32Float => (CL_R, CL_FLOAT),
                    Format::Rgba32Float => (CL_RGBA, CL_FLOAT),
                    Format::Rgba8Unorm => (CL_RGBA, CL_UNORM_INT8),
                };
                let format = cl_image_format { image_channel_order, image_channel_data_type };
                // SAFETY: the other fields are numbers and a handle, which must be zero. The rest is as above.
                unsafe {
                    let shape = cl_image_desc {
                        image_type: CL_MEM_OBJECT_IMAGE2D,
                        image_width,
                        image_height,
                        ..std::mem::zeroed()
                    };
                    create_image(self.context.raw(), flags, &format, &shape, from)
                        .map_err(refused("clCreateImage"))
                }
            }
        };
        Ok(Arc::new(Memory { handle: Handle::memory(memory?), layout: *layout }))
    }

    fn compile(&self, source: &Source) -> Result<Compiled> {
        programs::compile(self, source)
    }

    fn pipeline(&self, library: &Object, name: &str) -> Result<(Object, Signature)> {
        programs::pipeline(self, library, name)
    }

    fn stage(&self, bytes: &[u8]) -> Option<Arc<dyn HostBytes>> {
        self.staging.stage(bytes)
    }

    fn trim(&self) {
        self.staging.trim();
    }
}

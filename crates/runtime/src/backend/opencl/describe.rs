//! Queries a device's description and limits.

use super::objects::{Handle, refused};
use crate::backend::{Architecture, DeviceInfo, Limits, Result, permanent};
use cl3::command_queue::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
use cl3::device::*;
use cl3::types::cl_device_id;
use kernelscope_driver::opencl::handles::Queue;

/// Driver properties that only the backend needs.
pub(super) struct Traits {
    pub(super) has_out_of_order_queues: bool,
    /// Whether `CL_OUT_OF_RESOURCES` as a command's status leaves the whole context unusable.
    pub(super) faults_end_context: bool,
}

pub(super) fn describe(id: cl_device_id, queue: &Handle) -> Result<(DeviceInfo, Traits)> {
    // SAFETY: the handle is a live queue.
    let queue = unsafe { Queue::retain(queue.raw()) }.map_err(refused("clRetainCommandQueue"))?;
    let root =
        queue.device().ok_or_else(|| permanent("clGetCommandQueueInfo", "it gave no device"))?;
    let described = root.describe();
    kernelscope_profiler::feed::probe_clock(&queue);

    let ask = |what| get_device_info(id, what).map_err(refused("clGetDeviceInfo"));
    let is_set = |what| ask(what).is_ok_and(|it| it.to_uint() != 0);
    let sides = [CL_DEVICE_IMAGE2D_MAX_WIDTH, CL_DEVICE_IMAGE2D_MAX_HEIGHT];
    let sides = sides.map(|what| ask(what).map_or(0, |it| it.to_size()));
    let (along, parameter_bytes) = (
        ask(CL_DEVICE_MAX_WORK_ITEM_SIZES)?.to_vec_size(),
        ask(CL_DEVICE_MAX_PARAMETER_SIZE)?.to_size(),
    );
    let limits = Limits {
        max_buffer_bytes: ask(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?.to_ulong(),
        max_texture_side: if is_set(CL_DEVICE_IMAGE_SUPPORT) { sides[0].min(sides[1]) } else { 0 },
        // OpenCL limits the bytes of all arguments together, and not their number.
        max_arguments: parameter_bytes / size_of::<u32>(),
        max_constant_bytes: parameter_bytes,
        max_threadgroup: [0, 1, 2].map(|axis| along.get(axis).copied().unwrap_or(1)),
        max_threadgroup_bytes: ask(CL_DEVICE_LOCAL_MEM_SIZE)?.to_ulong() as usize,
        // The driver gives it in bits.
        offset_alignment: (ask(CL_DEVICE_MEM_BASE_ADDR_ALIGN)?.to_uint() as usize / 8).max(1),
    };
    let architecture = match described.sort {
        Some("cpu") => Architecture::Cpu,
        _ if !is_set(CL_DEVICE_HOST_UNIFIED_MEMORY) => Architecture::Discrete,
        _ if described.vendor.as_deref() == Some("Apple") => Architecture::AppleSilicon,
        _ => Architecture::Integrated,
    };
    let extensions = String::from(ask(CL_DEVICE_EXTENSIONS)?);
    // The hint goes in a list of properties, which needs OpenCL 2.0.
    let has_priority_hints = extensions.split_whitespace().any(|it| it == "cl_khr_priority_hints")
        && described.version.is_some_and(|it| !it.starts_with("OpenCL 1."));
    let traits = Traits {
        has_out_of_order_queues: ask(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES)
            .is_ok_and(|it| it.to_ulong() & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0),
        faults_end_context: described.vendor.as_ref().is_some_and(|it| it.contains("NVIDIA")),
    };
    let info = DeviceInfo {
        name: described.name.unwrap_or_else(|| "unnamed device".into()),
        backend: "opencl",
        vendor: described.vendor,
        driver: described.driver,
        architecture,
        has_priority_hints,
        optimal_streams: architecture.optimal_streams(),
        limits,
        identity: root.identity(),
    };
    Ok((info, traits))
}

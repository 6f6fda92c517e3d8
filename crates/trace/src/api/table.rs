//! Everything that readers of a trace know about particular GPU APIs. To add an API, add a row.

use super::Api;
use crate::{Abilities, CallRole, Loss, TimeBase, UntimedCause};

/// The words for an unknown API, or for several at once. Other rows take their defaults from this
/// one.
pub const NEUTRAL: Api = Api {
    id: "",
    title: "this device",
    has_backend: false,
    queue: "queue",
    work_item: "thread",
    work_group: "thread group",
    local_memory: "on-chip memory",
    shared_segment: "shared",
    global_size: "global size",
    local_size: "local size",
    flush_call: "the API's flush function",
    complete_event_call: "the API's function for that",
    unrecorded_calls: "a query",
    hints: &[],
    error_names: &[],
    out_of_memory_codes: &[],
    losses: &[],
    untimed_causes: &[],
    call_prefix: None,
    roles: &[],
    abilities: |_| Abilities::default(),
};

/// A row for each API.
pub static APIS: &[Api] = &[
    Api {
        id: "opencl",
        title: "OpenCL",
        has_backend: true,
        work_item: "work-item",
        work_group: "work-group",
        local_memory: "local memory",
        flush_call: "clFlush",
        complete_event_call: "clSetUserEventStatus",
        unrecorded_calls: "clSetKernelArg or a query",
        hints: &[
            (
                "deferred_compilation",
                "Some drivers compile again for each work-group size, so use few sizes.",
            ),
            (
                "transfer_bound",
                "In OpenCL, map a CL_MEM_ALLOC_HOST_PTR buffer to get pinned memory.",
            ),
        ],
        error_names: &[
            (-4, "CL_MEM_OBJECT_ALLOCATION_FAILURE"),
            (-5, "CL_OUT_OF_RESOURCES"),
            (-6, "CL_OUT_OF_HOST_MEMORY"),
            (-14, "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST"),
        ],
        out_of_memory_codes: &["CL_MEM_OBJECT_ALLOCATION_FAILURE"],
        call_prefix: Some("cl"),
        roles: &[
            ("clEnqueueBarrier", CallRole::Barrier),
            ("clEnqueueBarrierWithWaitList", CallRole::Barrier),
            ("clEnqueueWaitForEvents", CallRole::Barrier),
            ("clLinkProgram", CallRole::Link),
            ("clEnqueueMemcpyINTEL", CallRole::Copy),
            ("clEnqueueSVMMemcpy", CallRole::Copy),
            ("clEnqueueSVMMemcpyARM", CallRole::Copy),
            ("clEnqueueSVMMemcpyRectPOCL", CallRole::Copy),
        ],
        abilities: |device| Abilities {
            // Measured on NVIDIA's driver, where an event costs the most.
            event_cost_ns: Some(8_500),
            stale_times: device.vendor.as_ref().is_some_and(|vendor| vendor.contains("NVIDIA")),
            ..Abilities::default()
        },
        ..NEUTRAL
    },
    Api {
        id: "cuda",
        title: "CUDA",
        has_backend: true,
        queue: "stream",
        work_group: "block",
        local_memory: "shared memory",
        shared_segment: "managed",
        global_size: "threads",
        local_size: "block size",
        hints: &[
            (
                "graph_candidates",
                "For a CUDA graph, use cudaStreamBeginCapture, or in PyTorch torch.compile(mode=\"reduce-overhead\").",
            ),
            (
                "pageable_copies",
                "Use cudaMallocHost, or in PyTorch pin_memory=True with non_blocking=True.",
            ),
            ("page_faults", "Prefetch with cudaMemPrefetchAsync, or allocate with cudaMalloc."),
            ("pool_churn", "In CUDA, set cudaMemPoolAttrReleaseThreshold."),
            ("allocation_churn", "cudaMallocAsync allocates from a pool."),
            ("transfer_bound", "cudaMallocHost allocates pinned memory."),
        ],
        out_of_memory_codes: &["CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation"],
        losses: &[(Loss::CuptiBuffers, "CUPTI had no buffer for its records.")],
        untimed_causes: &[
            (
                UntimedCause::OutlastedCuptiBuffers,
                "The commands were still running when kernelscope had to take CUPTI's buffers back.",
            ),
            (UntimedCause::NoCuptiRecord, "CUPTI gave no times."),
        ],
        call_prefix: Some("cu"),
        abilities: |device| Abilities {
            clock: TimeBase::Host,
            always_timed: true,
            // The first release did not follow streams, and so did not write the attribute.
            ends_only: !device.streams,
            ..Abilities::default()
        },
        ..NEUTRAL
    },
    Api {
        id: "metal",
        title: "Metal",
        work_group: "threadgroup",
        local_memory: "threadgroup memory",
        global_size: "threads per grid",
        local_size: "threads per threadgroup",
        call_prefix: Some("MTL"),
        ..NEUTRAL
    },
];

/// The id of the warning about [`Ending::unflushed`](crate::Ending::unflushed).
pub const UNFLUSHED_ID: &str = "cuda_unflushed";
/// What the processes or the runs of that warning did.
pub const UNFLUSHED: &str = "ended before CUPTI gave the last times";
/// What the processes in [`Ending::device_launches`](crate::Ending::device_launches) did.
pub const DEVICE_LAUNCHES: &str =
    "loaded GPU code that uses CUDA's device runtime, or made a graph that kernels can launch";

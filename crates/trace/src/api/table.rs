//! Everything that readers of a trace know about particular GPU APIs and frameworks. To add one, add a row.

use super::{Api, Framework};
use crate::{Abilities, CallRole, CollectiveKind, Loss, TimeBase, UntimedCause};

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
    skips_tensor_cores: |_, _| false,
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
            ("host_bound", "A CUDA graph replays many launches with one call."),
            (
                "unused_tensor_cores",
                "With cuBLAS, set CUBLAS_TF32_TENSOR_OP_MATH, or use CUDA_R_16BF operands.",
            ),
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
        // cuBLAS, cuDNN and CUTLASS put the instruction or the architecture in a kernel's name.
        skips_tensor_cores: |kernel, device| {
            let has = |parts: &[&str]| parts.iter().any(|part| kernel.contains(part));
            let is_plain = has(&[
                "simt_sgemm",
                "ampere_sgemm",
                "ampere_scudnn",
                "volta_sgemm",
                "volta_scudnn",
            ]) || has(&["_xmma_"]) && has(&["_ffma"]) && has(&["f32f32"]);
            is_plain && !device.contains("GTX")
        },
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

/// The keys `host_work` and `host_bound_waiting` are for the variants of the finding `host_bound`.
pub static FRAMEWORKS: &[Framework] = &[
    Framework {
        name: "PyTorch",
        paths: &["/torch/", "/libtorch", "/libc10"],
        operators: &["aten::"],
        caches_memory: true,
        remedies: &[
            (
                "hidden_sync",
                "Keep the values on the GPU and read them once, for example with torch.stack(values).sum().item(), or only \
                 every nth step. Upload from pinned memory with non_blocking=True.",
            ),
            (
                "data_loading",
                "Give the DataLoader more num_workers, with persistent_workers=True and pin_memory=True, or move the \
                 transforms to the GPU.",
            ),
            (
                "host_bound",
                "Use a larger batch, or launch less: torch.compile(mode=\"reduce-overhead\") fuses kernels and replays \
                 them as a CUDA graph.",
            ),
            (
                "host_bound_waiting",
                "Use a larger batch, or fuse kernels with torch.compile. A CUDA graph cannot hold a wait, so capture only \
                 the work between the step's waits, such as the model's call, with fixed shapes.",
            ),
            (
                "recompilation",
                "Run with TORCH_LOGS=recompiles to see why. Pad the inputs to a few shapes, or pass dynamic=True to \
                 torch.compile. In Triton, keep values that change out of tl.constexpr.",
            ),
            (
                "cold_cache",
                "Run it again: torch.compile and Triton cache what they compile. On a fresh machine, keep \
                 TORCHINDUCTOR_CACHE_DIR between runs.",
            ),
            (
                "periodic_stall",
                "Do this less often, or beside the steps. For a checkpoint, copy the state_dict to the CPU and save it in \
                 a thread, or use torch.distributed.checkpoint.async_save.",
            ),
            (
                "exposed_communication",
                "With DistributedDataParallel, lower bucket_cap_mb, use no_sync() while accumulating gradients, or register \
                 bf16_compress_hook. With FSDP, prefetch. For your own collectives, pass async_op=True and wait later.",
            ),
            (
                "low_occupancy",
                "If the kernel is a library's, give it more parallel work: a larger batch, or for a convolutional network \
                 memory_format=torch.channels_last. In your own kernel, launch more threads, with fewer registers each.",
            ),
            (
                "unused_tensor_cores",
                "Call torch.set_float32_matmul_precision(\"high\"), or run the model under torch.autocast(\"cuda\", \
                 torch.bfloat16). Both round the inputs. GPUs before the A100 have only torch.float16.",
            ),
            (
                "out_of_memory",
                "If the line runs in a loop, check that nothing keeps its results: a stored tensor keeps its whole autograd \
                 graph, so store .detach() or .item(). Otherwise use a smaller batch or activation checkpointing.",
            ),
        ],
    },
    Framework {
        name: "JAX",
        paths: &["/jax/", "/jaxlib/", "/jax_plugins/"],
        operators: &[],
        caches_memory: true,
        remedies: &[
            (
                "hidden_sync",
                "float(), print() and np.asarray() wait for an array. Keep the values on the GPU, and fetch them every nth \
                 step with jax.device_get.",
            ),
            (
                "host_bound",
                "Put the whole step under one jax.jit, and a loop under jax.lax.scan, or use a larger batch.",
            ),
            (
                "host_bound_waiting",
                "Put the whole step under one jax.jit, and a loop under jax.lax.scan, or use a larger batch.",
            ),
            (
                "recompilation",
                "Set JAX_EXPLAIN_CACHE_MISSES=1 to see why. Pad the inputs to a few shapes, keep values that change out of \
                 static_argnums, and call jax.jit once, outside the loop.",
            ),
            ("cold_cache", "Set JAX_COMPILATION_CACHE_DIR, and run it again."),
            (
                "unused_tensor_cores",
                "Use bfloat16 arrays, or set jax_default_matmul_precision to \"tensorfloat32\". Both round the inputs.",
            ),
        ],
    },
    Framework {
        name: "tinygrad",
        paths: &["/tinygrad/"],
        operators: &[],
        caches_memory: true,
        remedies: &[
            (
                "hidden_sync",
                ".item() and .numpy() wait for the GPU. Keep the values in Tensors, and read them every nth step.",
            ),
            (
                "host_bound",
                "Keep all Tensor work inside a TinyJit function, which replays its kernels, and make the inputs ahead.",
            ),
            (
                "host_bound_waiting",
                "Keep all Tensor work inside a TinyJit function, make the inputs ahead, and read the results less often.",
            ),
            (
                "host_work",
                "If the line builds or realizes Tensors, wrap the step in TinyJit. Otherwise do this work ahead, in another process.",
            ),
            (
                "recompilation",
                "Keep shapes and Python constants the same in each step: pass values that change as Tensors or Variables.",
            ),
        ],
    },
    Framework {
        name: "CuPy",
        paths: &["/cupy/", "/cupy_backends/"],
        operators: &[],
        caches_memory: true,
        remedies: &[],
    },
    Framework {
        name: "TensorFlow",
        paths: &["/tensorflow/"],
        operators: &[],
        caches_memory: true,
        remedies: &[],
    },
    Framework {
        name: "OpenCV",
        paths: &["/cv2/", "/libopencv_"],
        operators: &[],
        caches_memory: false,
        remedies: &[(
            "hidden_sync",
            "Keep the images in UMat or GpuMat from the first operation to the last. Getting a Mat or a number from one waits \
             for the GPU.",
        )],
    },
];

/// What a kernel communicates, if its name shows that it is NCCL's or RCCL's.
pub fn collective_named(kernel: &str) -> Option<CollectiveKind> {
    let name = kernel.strip_prefix("void ").unwrap_or(kernel);
    let function = name
        .strip_prefix("nccl")
        .or_else(|| name.strip_prefix("rccl"))?
        .split(['(', '<'])
        .next()?;
    function
        .contains("Kernel")
        .then(|| CollectiveKind::mentioned_in(function).unwrap_or(CollectiveKind::Other))
}

/// The id of the warning about [`Ending::unflushed`](crate::Ending::unflushed).
pub const UNFLUSHED_ID: &str = "cuda_unflushed";
/// What the processes or the runs of that warning did.
pub const UNFLUSHED: &str = "ended before CUPTI gave the last times";
/// What the processes in [`Ending::device_launches`](crate::Ending::device_launches) did.
pub const DEVICE_LAUNCHES: &str =
    "loaded GPU code that uses CUDA's device runtime, or made a graph that kernels can launch";

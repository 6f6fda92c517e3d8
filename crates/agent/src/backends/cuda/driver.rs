//! The functions of NVIDIA's driver that the agent calls itself.

use super::generated::*;
use crate::sys::library::Library;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut, without_provenance_mut};
use std::sync::OnceLock;

/// `CU_STREAM_LEGACY`, the default stream that waits for all blocking streams.
pub(super) const LEGACY_STREAM: CUstream = without_provenance_mut(1);
/// `CU_STREAM_PER_THREAD`.
pub(super) const PER_THREAD_STREAM: CUstream = without_provenance_mut(2);
/// `CUDA_ERROR_NOT_READY`, a query's answer and no error.
pub(super) const NOT_READY: c_int = 600;
/// The call of [`Driver::make_idle_call`].
pub(super) const IDLE_CALL: &str = "cuDeviceGetCount";

const POINTER_ATTRIBUTE_MEMORY_TYPE: u32 = 2;
const POINTER_ATTRIBUTE_IS_MANAGED: u32 = 8;
const CAPTURE_MODE_RELAXED: u32 = 2;

type HostFunction = extern "C" fn(*mut c_void);

pub(super) struct Driver {
    error_name: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int,
    device_count: unsafe extern "C" fn(*mut c_int) -> c_int,
    device: unsafe extern "C" fn(*mut c_int, c_int) -> c_int,
    device_name: unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int,
    device_uuid: unsafe extern "C" fn(*mut [u8; 16], c_int) -> c_int,
    pointer_attributes: unsafe extern "C" fn(u32, *const u32, *mut *mut u32, u64) -> c_int,
    set_context: unsafe extern "C" fn(CUcontext) -> c_int,
    exchange_capture_mode: unsafe extern "C" fn(*mut u32) -> c_int,
    stream_context: unsafe extern "C" fn(CUstream, *mut CUcontext) -> c_int,
    is_capturing: unsafe extern "C" fn(CUstream, *mut u32) -> c_int,
    query_stream: unsafe extern "C" fn(CUstream) -> c_int,
    launch_host_function: unsafe extern "C" fn(CUstream, HostFunction, *mut c_void) -> c_int,
    graph_nodes: unsafe extern "C" fn(CUgraph, *mut CUgraphNode, *mut usize) -> c_int,
    node_type: unsafe extern "C" fn(CUgraphNode, *mut CUgraphNodeType) -> c_int,
    node_allocation: unsafe extern "C" fn(CUgraphNode, *mut CUDA_MEM_ALLOC_NODE_PARAMS) -> c_int,
    node_freed: unsafe extern "C" fn(CUgraphNode, *mut CUdeviceptr) -> c_int,
    node_child: unsafe extern "C" fn(CUgraphNode, *mut CUgraph) -> c_int,
}

/// A graph node that allocates or frees memory, or that can contain such nodes.
#[derive(Clone, Copy)]
pub(super) enum GraphNode {
    Allocate { address: u64, bytes: u64, device: Option<u32> },
    Free { address: u64 },
    Child(CUgraph),
}

/// The ordinal of the device that a memory location names.
pub(super) fn device_at(location: CUmemLocation) -> Option<u32> {
    let place = location.__bindgen_anon_1;
    // SAFETY: the type says which field is valid.
    unsafe {
        match location.type_ {
            CU_MEM_LOCATION_TYPE_DEVICE => Some(place.id as u32),
            CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN => Some(place.localized.deviceId.into()),
            _ => None,
        }
    }
}

pub(super) struct Gpu {
    pub(super) name: String,
    pub(super) uuid: u128,
}

static GPUS: OnceLock<Vec<Option<Gpu>>> = OnceLock::new();

/// The GPU with this ordinal, once [`Driver::gpus`] has listed the GPUs. Makes no driver call.
pub(super) fn known_gpu(ordinal: u32) -> Option<&'static Gpu> {
    GPUS.get()?.get(ordinal as usize)?.as_ref()
}

thread_local! {
    static IS_CALLING: Cell<bool> = const { Cell::new(false) };
}

/// Whether the callback in progress is for a call that the agent made.
#[inline]
pub(super) fn is_own_call() -> bool {
    IS_CALLING.get()
}

fn own<T>(call: impl FnOnce() -> T) -> T {
    let was_calling = IS_CALLING.replace(true);
    let result = call();
    IS_CALLING.set(was_calling);
    result
}

/// NVIDIA's driver, which is what loaded the agent.
pub(super) fn library() -> Option<Library> {
    Library::open(b"libcuda.so.1", libc::RTLD_NOLOAD)
}

impl Driver {
    /// Finds all the functions at once, since `dlsym` can later wait for a lock that a thread in CUDA holds.
    pub(super) fn find() -> Option<Self> {
        let library = library()?;
        // SAFETY: the types are those of cuda.h.
        unsafe {
            Some(Self {
                error_name: library.function(c"cuGetErrorName")?,
                device_count: library.function(c"cuDeviceGetCount")?,
                device: library.function(c"cuDeviceGet")?,
                device_name: library.function(c"cuDeviceGetName")?,
                device_uuid: library.function(c"cuDeviceGetUuid_v2")?,
                pointer_attributes: library.function(c"cuPointerGetAttributes")?,
                set_context: library.function(c"cuCtxSetCurrent")?,
                exchange_capture_mode: library.function(c"cuThreadExchangeStreamCaptureMode")?,
                stream_context: library.function(c"cuStreamGetCtx")?,
                is_capturing: library.function(c"cuStreamIsCapturing")?,
                query_stream: library.function(c"cuStreamQuery")?,
                launch_host_function: library.function(c"cuLaunchHostFunc")?,
                graph_nodes: library.function(c"cuGraphGetNodes")?,
                node_type: library.function(c"cuGraphNodeGetType")?,
                node_allocation: library.function(c"cuGraphMemAllocNodeGetParams")?,
                node_freed: library.function(c"cuGraphMemFreeNodeGetParams")?,
                node_child: library.function(c"cuGraphChildGraphNodeGetGraph")?,
            })
        }
    }

    pub(super) fn error_name(&self, code: c_int) -> Option<&'static str> {
        let mut name = null();
        // SAFETY: on success the driver gives a string constant.
        unsafe { ((self.error_name)(code, &mut name) == 0).then(|| CStr::from_ptr(name)) }?
            .to_str()
            .ok()
    }

    /// The GPUs, by ordinal. The first use must come after `cuInit`, and outside the agent's locks.
    pub(super) fn gpus(&self) -> &'static [Option<Gpu>] {
        let describe = |ordinal| {
            let (mut device, mut name, mut uuid) = (0, [0; 256], [0; 16]);
            // SAFETY: each output has the room that its call needs.
            let is_described = unsafe {
                (self.device)(&mut device, ordinal) == 0
                    && (self.device_name)(name.as_mut_ptr(), name.len() as c_int, device) == 0
                    && (self.device_uuid)(&mut uuid, device) == 0
            };
            let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| is_described)?;
            Some(Gpu {
                name: name.to_string_lossy().trim().into(),
                uuid: u128::from_be_bytes(uuid),
            })
        };
        GPUS.get_or_init(|| (0..self.make_idle_call()).map(describe).collect())
    }

    /// Calls `cuDeviceGetCount` only to cause a record or a callback. The call changes nothing and needs no context.
    pub(super) fn make_idle_call(&self) -> c_int {
        let mut count = 0;
        // SAFETY: `count` is valid for the write.
        own(|| unsafe { (self.device_count)(&mut count) });
        count
    }

    /// Whether a copy to this address can make an asynchronous call wait: the driver does not know the
    /// memory, so it is pageable, or the memory is managed.
    pub(super) fn is_pageable(&self, address: u64) -> bool {
        let (memory_type, is_managed) = self.memory_at(address);
        memory_type == 0 || is_managed
    }

    pub(super) fn is_managed(&self, address: u64) -> bool {
        self.memory_at(address).1
    }

    /// The memory's type, which is zero for memory that the driver does not know, and whether the memory is managed.
    fn memory_at(&self, address: u64) -> (u32, bool) {
        let (mut memory_type, mut is_managed) = (0, 0);
        let attributes = [POINTER_ATTRIBUTE_MEMORY_TYPE, POINTER_ATTRIBUTE_IS_MANAGED];
        let mut outputs = [&raw mut memory_type, &raw mut is_managed];
        // SAFETY: each attribute's output has its size. Unlike the call for one attribute, this is no error for any address.
        unsafe { (self.pointer_attributes)(2, attributes.as_ptr(), outputs.as_mut_ptr(), address) };
        (memory_type, is_managed != 0)
    }

    /// The result of `cuStreamQuery`. The query does not disturb a capture on another stream.
    ///
    /// # Safety
    /// The stream must be alive, and not be capturing.
    pub(super) unsafe fn query(&self, stream: CUstream) -> c_int {
        let mut mode = CAPTURE_MODE_RELAXED;
        // SAFETY: the caller guarantees this. The thread's mode is put back.
        own(|| unsafe {
            (self.exchange_capture_mode)(&mut mode);
            let code = (self.query_stream)(stream);
            (self.exchange_capture_mode)(&mut mode);
            code
        })
    }

    /// The sticky error that a context returns for every call after a fault. Call this only on an agent thread.
    ///
    /// # Safety
    /// The context must be alive.
    pub(super) unsafe fn error_of(&self, context: CUcontext) -> c_int {
        // SAFETY: the caller guarantees this.
        unsafe {
            (self.set_context)(context);
            self.query(LEGACY_STREAM)
        }
    }

    /// # Safety
    /// The stream must be alive.
    pub(super) unsafe fn context_of(&self, stream: CUstream) -> Option<CUcontext> {
        let mut context = null_mut();
        // SAFETY: the caller guarantees this.
        (unsafe { (self.stream_context)(stream, &mut context) } == 0).then_some(context)
    }

    /// Whether work on the stream goes to a graph, or would break another stream's capture.
    ///
    /// # Safety
    /// The stream must be alive.
    pub(super) unsafe fn is_capturing(&self, stream: CUstream) -> bool {
        let mut status = 0;
        // SAFETY: the caller guarantees this.
        unsafe { (self.is_capturing)(stream, &mut status) != 0 || status != 0 }
    }

    /// The graph's own nodes of the types that the agent tracks, in the order in which they were added.
    ///
    /// # Safety
    /// The graph must be alive, and no other thread may be changing it.
    pub(super) unsafe fn graph_nodes(&self, graph: CUgraph) -> Vec<GraphNode> {
        let mut count = 0;
        // SAFETY: the caller guarantees this. The list has the length that is stated.
        unsafe {
            (self.graph_nodes)(graph, null_mut(), &mut count);
            let mut nodes = vec![null_mut(); count];
            let is_listed =
                count != 0 && (self.graph_nodes)(graph, nodes.as_mut_ptr(), &mut count) == 0;
            nodes.into_iter().filter(|_| is_listed).filter_map(|node| self.describe(node)).collect()
        }
    }

    /// # Safety
    /// The node must be alive.
    unsafe fn describe(&self, node: CUgraphNode) -> Option<GraphNode> {
        unsafe fn ask<T>(
            call: unsafe extern "C" fn(CUgraphNode, *mut T) -> c_int,
            node: CUgraphNode,
        ) -> Option<T> {
            let mut answer = std::mem::MaybeUninit::zeroed();
            // SAFETY: zeros are valid for each of the driver's types, and for what the driver leaves of them.
            unsafe { (call(node, answer.as_mut_ptr()) == 0).then(|| answer.assume_init()) }
        }
        // SAFETY: the caller guarantees this. The node's type says which question applies.
        unsafe {
            match ask(self.node_type, node)? {
                CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
                    ask(self.node_allocation, node).map(|it| GraphNode::Allocate {
                        address: it.dptr,
                        bytes: it.bytesize as u64,
                        device: device_at(it.poolProps.location),
                    })
                }
                CU_GRAPH_NODE_TYPE_MEM_FREE => {
                    ask(self.node_freed, node).map(|address| GraphNode::Free { address })
                }
                CU_GRAPH_NODE_TYPE_GRAPH => ask(self.node_child, node).map(GraphNode::Child),
                _ => None,
            }
        }
    }

    /// Queues a function on a stream, unless that would add the function to a graph.
    ///
    /// # Safety
    /// The stream must be alive.
    pub(super) unsafe fn queue_host_function(&self, stream: CUstream, function: HostFunction) {
        // SAFETY: the caller guarantees this. The agent is never unloaded.
        own(|| unsafe {
            if !self.is_capturing(stream) {
                (self.launch_host_function)(stream, function, null_mut());
            }
        });
    }
}

//! Reads CUPTI's activity records.

use super::api::Cupti;
use super::arguments::work_size;
use super::generated::*;
use kernelscope_record::{Kind, Segment, WorkSize};
use std::ffi::CStr;

/// The activity kinds that are always enabled, each with the size of its record's type.
const KINDS: [(CUpti_ActivityKind, usize); 6] = [
    // Unlike the plain kernel kind, this kind does not serialise kernels.
    (CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, size_of::<CUpti_ActivityKernel9>()),
    (CUPTI_ACTIVITY_KIND_MEMCPY, size_of::<CUpti_ActivityMemcpy5>()),
    (CUPTI_ACTIVITY_KIND_MEMCPY2, size_of::<CUpti_ActivityMemcpyPtoP4>()),
    (CUPTI_ACTIVITY_KIND_MEMSET, size_of::<CUpti_ActivityMemset4>()),
    (CUPTI_ACTIVITY_KIND_MEMORY2, size_of::<CUpti_ActivityMemory3>()),
    (CUPTI_ACTIVITY_KIND_MEMORY_POOL, size_of::<CUpti_ActivityMemoryPool2>()),
];
/// No version of CUPTI has this many kinds.
const MAX_KINDS: usize = 128;
/// `CUPTI_ACTIVITY_FLAG_MEMCPY_ASYNC`.
const IS_ASYNC: u8 = 1;

pub(super) fn kinds() -> impl Iterator<Item = CUpti_ActivityKind> {
    KINDS.into_iter().map(|it| it.0)
}

/// What a device did for a command.
#[derive(Clone, Copy, Debug)]
pub(super) enum Work<'a> {
    Kernel {
        symbol: &'a [u8],
        size: WorkSize,
        registers: u16,
        shared_bytes: u64,
    },
    /// One copy, or a batch. `host` is the kind of host memory, if the copy reads or writes any.
    Copy {
        kind: Kind,
        bytes: u64,
        copies: u64,
        is_peer: bool,
        host: Option<Segment>,
        is_blocking: bool,
    },
    Fill {
        bytes: u64,
    },
}

/// A kernel, a copy or a memset. Both times are zero if CUPTI has none.
#[derive(Clone, Copy, Debug)]
pub(super) struct Command<'a> {
    pub(super) correlation: u32,
    pub(super) device: u32,
    pub(super) stream: u32,
    /// The id of the graph's node that the command ran for.
    pub(super) node: Option<u64>,
    pub(super) span: [u64; 2],
    pub(super) work: Work<'a>,
}

/// An allocation or a release.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allocation {
    pub(super) kind: Kind,
    pub(super) correlation: u32,
    pub(super) device: u32,
    pub(super) context: u32,
    pub(super) at_ns: u64,
    /// Zero for the memory that the driver holds for graphs.
    pub(super) address: u64,
    pub(super) bytes: u64,
    pub(super) segment: Segment,
    pub(super) pool: Option<PoolSize>,
}

/// The size of a memory pool. A pool imported from another process holds none of this process's memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct PoolSize {
    pub(super) address: u64,
    pub(super) bytes: u64,
}

/// A migration of managed memory, or a group of page faults if there is no byte count.
#[derive(Clone, Copy, Debug)]
pub(super) struct Paging {
    pub(super) name: &'static str,
    pub(super) device: u32,
    pub(super) span: [u64; 2],
    pub(super) bytes: Option<u64>,
}

/// An activity record. Times are on CUPTI's clock, and a correlation id ties the record to its call.
#[derive(Clone, Copy, Debug)]
pub(super) enum Activity<'a> {
    Command(Command<'a>),
    Allocation(Allocation),
    PoolShrank {
        at_ns: u64,
        pool: PoolSize,
    },
    /// A module has a `__managed__` variable.
    ManagedVariable,
    /// A module calls CUDA's device runtime, through which kernels launch kernels.
    DeviceRuntime,
    Paging(Paging),
}

/// `None` for a module's own variables, which the program neither allocates nor frees.
fn segment(memory_kind: CUpti_ActivityMemoryKind) -> Option<Segment> {
    Some(match memory_kind {
        CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE => Segment::Host,
        CUPTI_ACTIVITY_MEMORY_KIND_PINNED => Segment::Pinned,
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE => Segment::Global,
        CUPTI_ACTIVITY_MEMORY_KIND_ARRAY => Segment::Image,
        CUPTI_ACTIVITY_MEMORY_KIND_MANAGED => Segment::Shared,
        _ => return None,
    })
}

/// The record sizes of the loaded CUPTI, each looked up on first use.
pub(super) struct Sizes([Option<usize>; MAX_KINDS]);

impl Sizes {
    pub(super) const fn new() -> Self {
        Self([None; MAX_KINDS])
    }

    #[inline]
    pub(super) fn of(&mut self, cupti: &Cupti, kind: CUpti_ActivityKind) -> Option<usize> {
        let size = self.0.get_mut(kind as usize)?;
        *size = size.or_else(|| cupti.record_bytes(kind));
        *size
    }
}

pub(super) fn check_sizes(cupti: &Cupti) -> Result<(), String> {
    match KINDS.into_iter().find(|&(kind, least)| cupti.record_bytes(kind) < Some(least)) {
        None => Ok(()),
        Some((kind, _)) => Err(format!(
            "CUPTI's records of kind {kind} do not have the layout of version 12 or 13. Use CUPTI 12 or 13"
        )),
    }
}

/// The start of a record as `T`, if the record is that long.
///
/// # Safety
/// `T` must be one of the generated types, for which any bytes are valid.
unsafe fn fields<T>(record: &[u8]) -> Option<T> {
    // SAFETY: the caller guarantees this.
    (record.len() >= size_of::<T>())
        .then(|| unsafe { record.as_ptr().cast::<T>().read_unaligned() })
}

macro_rules! command {
    ($record:expr, $work:expr) => {
        Command {
            correlation: $record.correlationId,
            device: $record.deviceId,
            stream: $record.streamId,
            node: Some($record.graphNodeId).filter(|&id| id != 0),
            span: [$record.start, $record.end],
            work: $work,
        }
    };
}

macro_rules! copy {
    ($record:expr, $copies:expr) => {
        command!(
            $record,
            copy(
                $record.copyKind,
                [$record.srcKind, $record.dstKind],
                $record.flags,
                $record.bytes,
                $copies
            )
        )
    };
}

fn copy(direction: u8, [from, to]: [u8; 2], flags: u8, bytes: u64, copies: u64) -> Work<'static> {
    let (kind, host) = match direction.into() {
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD | CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => {
            (Kind::HostToDevice, segment(from.into()))
        }
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH | CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => {
            (Kind::DeviceToHost, segment(to.into()))
        }
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => (Kind::HostToHost, None),
        CUPTI_ACTIVITY_MEMCPY_KIND_ATOA..=CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
        | CUPTI_ACTIVITY_MEMCPY_KIND_PTOP => (Kind::DeviceToDevice, None),
        _ => (Kind::Other, None),
    };
    // A copy within the device does not wait, even when its call is not an asynchronous one.
    let is_blocking = flags & IS_ASYNC == 0 && kind != Kind::DeviceToDevice;
    let is_peer = u32::from(direction) == CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
    Work::Copy { kind, bytes, copies, is_peer, host, is_blocking }
}

/// # Safety
/// The name must be null or a C string.
unsafe fn kernel<'a>(it: &CUpti_ActivityKernel9) -> Command<'a> {
    let [grid, block] = [[it.gridX, it.gridY, it.gridZ], [it.blockX, it.blockY, it.blockZ]];
    let work = Work::Kernel {
        // SAFETY: the caller guarantees this.
        symbol: if it.name.is_null() { b"" } else { unsafe { CStr::from_ptr(it.name) }.to_bytes() },
        size: work_size(grid.map(i32::cast_unsigned), block.map(i32::cast_unsigned)),
        registers: it.registersPerThread,
        shared_bytes: u64::from(it.staticSharedMemory.cast_unsigned())
            + u64::from(it.dynamicSharedMemory.cast_unsigned()),
    };
    command!(it, work)
}

/// # Safety
/// The name must be null or a C string.
unsafe fn allocation(it: &CUpti_ActivityMemory3) -> Option<Activity<'static>> {
    // SAFETY: the caller guarantees this.
    let is_named = |name| !it.name.is_null() && unsafe { CStr::from_ptr(it.name) } == name;
    match it.memoryKind {
        CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC => return Some(Activity::ManagedVariable),
        // The device linker brings this variable into a module with any function of the device runtime.
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC if is_named(c"cudartErrorTable") => {
            return Some(Activity::DeviceRuntime);
        }
        _ => {}
    }
    let pool = &it.memoryPoolConfig;
    let pool_bytes = match pool.memoryPoolType {
        // SAFETY: a local pool has its size in this union.
        CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL => Some(unsafe { pool.pool.size }),
        CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED => Some(0),
        _ => None,
    };
    Some(Activity::Allocation(Allocation {
        kind: match it.memoryOperationType {
            CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION => Kind::Allocate,
            CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE => Kind::Free,
            _ => return None,
        },
        correlation: it.correlationId,
        device: it.deviceId,
        context: it.contextId,
        at_ns: it.timestamp,
        address: it.address,
        bytes: it.bytes,
        segment: segment(it.memoryKind)?,
        pool: pool_bytes.map(|bytes| PoolSize { address: pool.address, bytes }),
    }))
}

/// The record of a pool's creation has a size that the pool has not reserved yet, so that record is skipped.
fn pool_change(it: &CUpti_ActivityMemoryPool2) -> Option<Activity<'static>> {
    let bytes = match it.memoryPoolOperationType {
        CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED => it.size,
        CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED => 0,
        _ => return None,
    };
    Some(Activity::PoolShrank {
        at_ns: it.timestamp,
        pool: PoolSize { address: it.address, bytes },
    })
}

fn paging(it: &CUpti_ActivityUnifiedMemoryCounter2) -> Option<Paging> {
    let span = [it.start, it.end];
    let (device, [on_fault, prefetch, other]) = match it.counterKind {
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT => {
            return Some(Paging { name: "GPU page faults", device: it.srcId, span, bytes: None });
        }
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD => {
            (it.dstId, ["managed HtoD on fault", "managed HtoD prefetch", "managed HtoD"])
        }
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH => {
            (it.srcId, ["managed DtoH on fault", "managed DtoH prefetch", "managed DtoH"])
        }
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD => {
            (it.dstId, ["managed DtoD on fault", "managed DtoD prefetch", "managed DtoD"])
        }
        _ => return None,
    };
    let name = match it.flags {
        // While the driver serves a fault, it also moves the pages nearby, and calls that a prefetch.
        CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_COHERENCE
        | CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_PREFETCH => on_fault,
        CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER => prefetch,
        _ => other,
    };
    Some(Paging { name, device, span, bytes: Some(it.value) })
}

/// `None` for a record that the agent has no use for.
///
/// # Safety
/// `record` must be one whole record that CUPTI has completed.
pub(super) unsafe fn read(kind: CUpti_ActivityKind, record: &[u8]) -> Option<Activity<'_>> {
    // SAFETY: the kind says which type the record begins with, and CUPTI keeps the names in records.
    let command = unsafe {
        match kind {
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => kernel(&fields(record)?),
            CUPTI_ACTIVITY_KIND_MEMCPY => {
                let copies = fields::<CUpti_ActivityMemcpy6>(record).map_or(1, |it| it.copyCount);
                fields::<CUpti_ActivityMemcpy5>(record).map(|it| copy!(it, copies))?
            }
            CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                fields::<CUpti_ActivityMemcpyPtoP4>(record).map(|it| copy!(it, 1))?
            }
            CUPTI_ACTIVITY_KIND_MEMSET => fields::<CUpti_ActivityMemset4>(record)
                .map(|it| command!(it, Work::Fill { bytes: it.bytes }))?,
            CUPTI_ACTIVITY_KIND_MEMORY2 => return allocation(&fields(record)?),
            CUPTI_ACTIVITY_KIND_MEMORY_POOL => return pool_change(&fields(record)?),
            CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER => {
                return paging(&fields(record)?).map(Activity::Paging);
            }
            _ => return None,
        }
    };
    Some(Activity::Command(command))
}

/// The record of a command that has not finished. At the launch, CUPTI fills in every field except the times and the
/// kind. The record's type is the type whose correlation field matches a pending command.
#[derive(Clone, Copy)]
pub(super) struct Incomplete<'a>(pub(super) &'a [u8]);

impl<'a> Incomplete<'a> {
    /// The correlation id if the record is read as a kernel, and the ids if it is read as a copy or a memset.
    pub(super) fn correlations(self) -> (Option<u32>, [Option<u32>; 2]) {
        // SAFETY: these are generated types. A memset has its correlation where a copy does.
        unsafe {
            let kernel = fields::<CUpti_ActivityKernel9>(self.0);
            let has_shape = |it: &CUpti_ActivityKernel9| {
                [it.blockX, it.blockY, it.blockZ].iter().all(|threads| (1..=1024).contains(threads))
            };
            let copy = fields::<CUpti_ActivityMemcpy5>(self.0).map(|it| it.correlationId);
            let peer_copy = fields::<CUpti_ActivityMemcpyPtoP4>(self.0).map(|it| it.correlationId);
            (kernel.filter(has_shape).map(|it| it.correlationId), [copy, peer_copy])
        }
    }

    /// The record's kernel, if the kernel is a node of a graph.
    ///
    /// # Safety
    /// The record must be a kernel's, and its call must have returned.
    pub(super) unsafe fn graph_node(self) -> Option<Command<'a>> {
        // SAFETY: the caller guarantees this.
        unsafe {
            fields::<CUpti_ActivityKernel9>(self.0)
                .filter(|it| it.graphId != 0)
                .map(|it| kernel(&it))
        }
    }
}

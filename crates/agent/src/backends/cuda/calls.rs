//! Which of CUDA's calls the agent follows, and what each does. CUPTI names the calls, so a new variant of
//! a launch or a copy needs no new code.
//!
//! The runtime does its work through the driver, and CUPTI reports those inner calls too. So the
//! driver's calls have the roles. A runtime call lends its name and its start to the driver call inside it.

use super::api::Cupti;
use super::generated::*;
use crate::correlate::Expected;
use crate::recorder::{intern_name, named};
use crate::sys::guard::quietly;
use kernelscope_record::{Kind, NameId};
use std::sync::OnceLock;

/// No domain has this many calls.
const MOST_CALLS: u32 = 2048;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(u32)]
pub(super) enum Domain {
    Driver = CUPTI_CB_DOMAIN_DRIVER_API,
    Runtime = CUPTI_CB_DOMAIN_RUNTIME_API,
}

/// Where a launch has its grid and its block.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Shape {
    InParameters,
    InConfig,
    Elsewhere,
}

/// Whether a copy's call returns only once earlier work on its stream has finished.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Blocking {
    Yes,
    No,
    /// If its first parameter, the destination, is pageable memory.
    IfPageable,
    /// The destination is in a structure, so only the call's duration tells.
    IfSlow,
}

/// What a wait or a query is about.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Target {
    Stream,
    Event,
    Context,
}

/// A call of the virtual memory interface, which gives out physical blocks and maps them.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum BlockCall {
    Create,
    Retain,
    Release,
    Map,
    Unmap,
    SetAccess,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(u8)]
pub(super) enum Role {
    Kernel(Shape),
    Graph,
    Copy(Kind, Blocking),
    Fill,
    Wait(Target),
    Query(Target),
    RecordEvent,
    WaitForEvent,
    DestroyEvent,
    CreateStream,
    /// It queues a function of the program's, which holds up the stream.
    HostFunction,
    /// It holds up the stream for a time that has no record, as a wait for a value in memory does.
    Gate,
    /// It allocates or frees, as `kind` says. A stream-ordered one takes no time to speak of.
    Memory {
        kind: Kind,
        is_stream_ordered: bool,
    },
    Block(BlockCall),
    /// The runtime does this for each `__managed__` variable, before its first use.
    FindManagedVariable,
    /// It gives the address of a module's variable. CUDA 12's runtime finds `__managed__` variables this way.
    FindVariable,
    Compile,
    /// It unloads a module, whose kernels' handles and names can then be used again.
    Unload,
    InstantiateGraph,
    UpdateGraph,
    CreateContext,
    DestroyContext,
    Other,
}

const fn memory(kind: Kind, is_stream_ordered: bool) -> Role {
    Role::Memory { kind, is_stream_ordered }
}

/// The first row with a word in a driver call's name gives the call's role.
const ROLES: &[(&[&str], Option<Role>)] = &[
    (&["LibraryGetManaged"], Some(Role::FindManagedVariable)),
    (&["ModuleGetGlobal"], Some(Role::FindVariable)),
    (&["Node", "Get", "Occupancy", "Attribute", "BinaryFree", "NN", "D3D"], None),
    (&["GraphLaunch"], Some(Role::Graph)),
    (&["LaunchHostFunc", "StreamAddCallback"], Some(Role::HostFunction)),
    (&["LaunchKernelEx"], Some(Role::Kernel(Shape::InConfig))),
    (&["MultiDevice"], Some(Role::Kernel(Shape::Elsewhere))),
    (&["LaunchKernel", "LaunchCooperativeKernel"], Some(Role::Kernel(Shape::InParameters))),
    (&["Launch"], Some(Role::Kernel(Shape::Elsewhere))),
    (&["Memset"], Some(Role::Fill)),
    (&["StreamSynchronize"], Some(Role::Wait(Target::Stream))),
    (&["EventSynchronize"], Some(Role::Wait(Target::Event))),
    (&["CtxSynchronize"], Some(Role::Wait(Target::Context))),
    (&["StreamQuery"], Some(Role::Query(Target::Stream))),
    (&["EventQuery"], Some(Role::Query(Target::Event))),
    (&["EventRecord"], Some(Role::RecordEvent)),
    (&["StreamWaitEvent"], Some(Role::WaitForEvent)),
    (&["EventDestroy"], Some(Role::DestroyEvent)),
    (&["cuStreamCreateFor"], None),
    (&["cuStreamCreate"], Some(Role::CreateStream)),
    (&["WaitValue", "BatchMemOp", "WaitExternalSemaphores", "Decompress"], Some(Role::Gate)),
    (&["MemCreate"], Some(Role::Block(BlockCall::Create))),
    (&["RetainAllocationHandle"], Some(Role::Block(BlockCall::Retain))),
    (&["MemRelease"], Some(Role::Block(BlockCall::Release))),
    (&["MemMapArray", "MemAddress", "Prefetch", "Trim"], Some(Role::Other)),
    (&["Instantiate"], Some(Role::InstantiateGraph)),
    (&["GraphExecUpdate"], Some(Role::UpdateGraph)),
    (&["ModuleUnload", "LibraryUnload"], Some(Role::Unload)),
    (&["MemMap"], Some(Role::Block(BlockCall::Map))),
    (&["MemUnmap"], Some(Role::Block(BlockCall::Unmap))),
    (&["MemSetAccess"], Some(Role::Block(BlockCall::SetAccess))),
    (&["AllocAsync", "AllocFromPool"], Some(memory(Kind::Allocate, true))),
    (&["FreeAsync"], Some(memory(Kind::Free, true))),
    (
        &["Alloc", "HostRegister", "ArrayCreate", "Array3DCreate"],
        Some(memory(Kind::Allocate, false)),
    ),
    (&["Free", "HostUnregister", "ArrayDestroy"], Some(memory(Kind::Free, false))),
    (&["ModuleLoad", "LibraryLoad", "LinkComplete"], Some(Role::Compile)),
    (&["cuCtxCreate", "CtxRetain"], Some(Role::CreateContext)),
    (&["cuCtxDestroy", "CtxReset", "CtxRelease"], Some(Role::DestroyContext)),
];

/// The runtime's calls that lend their names have one of these words.
const OF_THE_RUNTIME: &[&str] = &[
    "Launch",
    "Memset",
    "Synchronize",
    "Malloc",
    "Alloc",
    "Free",
    "HostRegister",
    "HostUnregister",
    "WaitEvent",
    "EventRecord",
    "StreamCreate",
    "AddCallback",
    "WaitExternal",
    "Instantiate",
    "GraphExecUpdate",
    "Prefetch",
    "Trim",
    "DeviceReset",
    "ThreadExit",
];

fn has_any(name: &str, words: &[&str]) -> bool {
    words.iter().any(|word| name.contains(word))
}

fn copy(name: &str) -> Role {
    let kind = match name {
        _ if name.contains("Hto") => Kind::HostToDevice,
        _ if name.contains("toH") => Kind::DeviceToHost,
        _ if has_any(name, &["to", "Peer"]) => Kind::DeviceToDevice,
        _ => Kind::Other,
    };
    let blocks = match kind {
        Kind::DeviceToDevice => Blocking::No,
        _ if !name.ends_with("Async") => Blocking::Yes,
        Kind::HostToDevice => Blocking::No,
        _ if kind == Kind::DeviceToHost || name == "cuMemcpyAsync" => Blocking::IfPageable,
        _ => Blocking::IfSlow,
    };
    Role::Copy(kind, blocks)
}

fn role_of(domain: Domain, name: &str) -> Option<Role> {
    match (domain, ROLES.iter().find(|row| has_any(name, row.0))) {
        (Domain::Runtime, _) if name.starts_with("cudaMemcpy") => Some(Role::Other),
        (Domain::Driver, _) if name.starts_with("cuMemcpy") => Some(copy(name)),
        (_, Some((_, None))) => None,
        // CUDA 13's runtime does this through a driver call that CUPTI 12 does not know.
        (Domain::Runtime, _) if name == "cudaDeviceSynchronize" => {
            Some(Role::Wait(Target::Context))
        }
        (Domain::Runtime, _) => has_any(name, OF_THE_RUNTIME).then_some(Role::Other),
        (_, row) => row.filter(|_| !name.starts_with("cu64") && !name.contains("L2Cache"))?.1,
    }
}

impl Role {
    /// The activity records that CUPTI has for the call.
    #[inline(always)]
    pub(super) fn expected(self) -> Expected {
        match self {
            Self::Kernel(_) => Expected::Kernel,
            Self::Graph => Expected::Graph,
            Self::Copy(..) | Self::Fill => Expected::Transfers,
            Self::Memory { .. } => Expected::Allocations,
            Self::Block(_) => Expected::Repeats,
            Self::HostFunction | Self::Gate => Expected::Gate,
            _ => Expected::Nothing,
        }
    }

    /// Whether the call queues work that CUPTI times.
    #[inline(always)]
    pub(super) fn is_command(self) -> bool {
        self.expected().is_command()
    }

    /// Whether the call's stack is taken. Frameworks make many calls that only order streams.
    #[inline(always)]
    pub(super) fn has_stack(self) -> bool {
        !matches!(self, Self::RecordEvent | Self::WaitForEvent | Self::CreateStream)
    }

    #[inline(always)]
    pub(super) fn is_wait(self) -> bool {
        matches!(self, Self::Wait(_) | Self::Copy(_, Blocking::Yes))
    }

    /// Whether the call keeps its own name and row when a runtime call makes it. The runtime creates a context
    /// or loads a module inside whichever call comes first.
    #[inline(always)]
    pub(super) fn has_own_name(self) -> bool {
        matches!(self, Self::CreateContext | Self::Compile | Self::FindManagedVariable)
    }

    /// Whether a node that is made during the call shows that the call queued nothing.
    #[inline(always)]
    pub(super) fn can_be_captured(self) -> bool {
        matches!(
            self,
            Self::Kernel(_)
                | Self::Copy(..)
                | Self::Fill
                | Self::HostFunction
                | Self::Gate
                | Self::Memory { .. }
        )
    }

    /// The kind of the call's record while the call is in progress.
    #[inline(always)]
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::Kernel(_) => Kind::Kernel,
            Self::Copy(kind, _) | Self::Memory { kind, .. } => kind,
            Self::Fill => Kind::Fill,
            Self::Wait(_) => Kind::Wait,
            Self::RecordEvent
            | Self::WaitForEvent
            | Self::CreateStream
            | Self::HostFunction
            | Self::Gate => Kind::Queue,
            Self::Compile => Kind::Compile,
            _ => Kind::Other,
        }
    }
}

/// A call that the agent follows.
pub(super) struct CallType {
    /// As a program spells it.
    pub(super) name: &'static str,
    pub(super) role: Role,
    /// Where its parameters have the stream. A command without one goes to the default stream.
    pub(super) stream_offset: Option<usize>,
    /// Whether the program was compiled to have a default stream for each thread.
    pub(super) is_per_thread: bool,
    name_id: OnceLock<Option<NameId>>,
}

impl CallType {
    /// `symbol` is CUPTI's name for the call, with its version and its default stream's mode.
    fn new(domain: Domain, symbol: &'static str) -> Option<Self> {
        // What nvcc generates begins with `__`.
        let name = symbol.trim_start_matches('_').split('_').next()?;
        let versioned = symbol.trim_end_matches("_ptsz").trim_end_matches("_ptds");
        // The first version gives an address of 32 bits.
        if versioned == "cuModuleGetGlobal" {
            return None;
        }
        Some(Self {
            name,
            role: role_of(domain, name)?,
            stream_offset: STREAM_OFFSETS.iter().find(|it| it.0 == versioned).map(|it| it.1),
            is_per_thread: versioned != symbol,
            name_id: OnceLock::new(),
        })
    }

    #[inline(always)]
    pub(super) fn name_id(&self) -> Option<NameId> {
        *self.name_id.get_or_init(|| quietly(|| intern_name(named(self.name))))
    }
}

/// One domain's calls, by CUPTI's ids.
pub(super) struct CallTypes(Vec<Option<CallType>>);

impl CallTypes {
    pub(super) fn new(cupti: &Cupti, domain: Domain) -> Self {
        Self(
            (0..MOST_CALLS).map(|id| CallType::new(domain, cupti.call_name(domain, id)?)).collect(),
        )
    }

    #[inline(always)]
    pub(super) fn get(&self, id: u32) -> Option<&CallType> {
        self.0.get(id as usize)?.as_ref()
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = u32> {
        (0..MOST_CALLS).filter(|&id| self.get(id).is_some())
    }
}

pub(super) fn id_of(cupti: &Cupti, driver_call: &str) -> Option<u32> {
    (1..MOST_CALLS).find(|&id| cupti.call_name(Domain::Driver, id) == Some(driver_call))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_only_ask_or_describe_are_left_out() {
        let runtime = |symbol| CallType::new(Domain::Runtime, symbol).map(|it| it.name);
        assert_eq!(runtime("cudaLaunchKernel_ptsz_v7000"), Some("cudaLaunchKernel"));
        assert_eq!(runtime("__cudaLaunchKernel_v13000"), Some("cudaLaunchKernel"));
        assert_eq!(runtime("cudaFreeAsync_v11020"), Some("cudaFreeAsync"));
        for symbol in [
            "cudaGraphAddMemcpyNode_v10000",
            "cudaGetLastError_v3020",
            "__cudaPushCallConfiguration_v9020",
        ] {
            assert_eq!(runtime(symbol), None, "{symbol}");
        }
    }

    #[test]
    fn the_drivers_calls_have_their_roles() {
        for (symbol, expected) in [
            ("cuGraphLaunch", Some(Role::Graph)),
            ("cuLaunchHostFunc_ptsz", Some(Role::HostFunction)),
            ("cuMemAlloc_v2", Some(memory(Kind::Allocate, false))),
            ("cuMemFreeAsync", Some(memory(Kind::Free, true))),
            ("cuMemAddressFree", Some(Role::Other)),
            ("cuMemRetainAllocationHandle", Some(Role::Block(BlockCall::Retain))),
            ("cuMemcpyDtoH_v2_ptds", Some(Role::Copy(Kind::DeviceToHost, Blocking::Yes))),
            ("cuMemcpyHtoDAsync_v2", Some(Role::Copy(Kind::HostToDevice, Blocking::No))),
            ("cuMemcpyAsync", Some(Role::Copy(Kind::Other, Blocking::IfPageable))),
            ("cuMemcpyWithAttributesAsync", Some(Role::Copy(Kind::Other, Blocking::IfSlow))),
            ("cuModuleLoadFatBinary", Some(Role::Compile)),
            ("cuMemcpy2DAsync_v2", Some(Role::Copy(Kind::Other, Blocking::IfSlow))),
            ("cuDevicePrimaryCtxReset_v2", Some(Role::DestroyContext)),
            ("cuModuleGetGlobal_v2", Some(Role::FindVariable)),
            ("cuModuleGetGlobal", None),
            ("cuCtxResetPersistingL2Cache", None),
            ("cuGreenCtxDestroy", None),
            ("cuMemGetAllocationGranularity", None),
            ("cuGraphAddMemcpyNode", None),
        ] {
            assert_eq!(
                CallType::new(Domain::Driver, symbol).map(|it| it.role),
                expected,
                "{symbol}"
            );
        }
    }

    #[test]
    fn both_default_streams_have_the_same_parameters() {
        let types =
            ["cuMemsetD8Async", "cuMemsetD8Async_ptsz"].map(|it| CallType::new(Domain::Driver, it));
        let found = types.map(|it| it.map(|it| (it.stream_offset, it.is_per_thread)));
        assert_eq!(found, [Some((Some(24), false)), Some((Some(24), true))]);
    }
}

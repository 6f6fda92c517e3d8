//! Reads the arguments of a driver call in progress.

use super::calls::{BlockCall, CallType, Role, Shape, Target};
use super::driver::{LEGACY_STREAM, PER_THREAD_STREAM, device_at};
use super::generated::*;
use super::virtual_memory::BlockChange;
use kernelscope_record::WorkSize;
use std::ffi::{CStr, c_char, c_int};

const STREAM_NON_BLOCKING: u32 = 1;

/// CUPTI's description of a call, which is valid until the callback returns.
#[derive(Clone, Copy)]
pub(super) struct Arguments<'a> {
    pub(super) of: &'static CallType,
    /// A copy of `of.role`, so that the compiler can treat the role as a constant after [`as_launch`](Self::as_launch).
    pub(super) role: Role,
    pub(super) data: &'a CUpti_CallbackData,
}

/// A kernel's mangled name, which can be long, and is read only if its address is new.
#[derive(Clone, Copy)]
pub(super) struct SymbolName<'a>(&'a *const c_char);

impl<'a> SymbolName<'a> {
    pub(super) fn address(self) -> usize {
        self.0.addr()
    }

    pub(super) fn bytes(self) -> &'a [u8] {
        // SAFETY: CUPTI gives a C string with each launch.
        unsafe { CStr::from_ptr(*self.0) }.to_bytes()
    }
}

/// A launch's size in threads, from its size in blocks and the size of a block.
#[inline(always)]
pub(super) fn work_size(grid: [u32; 3], block: [u32; 3]) -> WorkSize {
    let block = block.map(|it| it as usize);
    let threads: [usize; 3] = std::array::from_fn(|axis| grid[axis] as usize * block[axis]);
    let dimensions = threads.iter().rposition(|&it| it > 1).map_or(1, |axis| axis + 1);
    WorkSize::new(&threads[..dimensions], Some(&block[..dimensions]))
}

impl<'a> Arguments<'a> {
    /// # Safety
    /// `data` must be what CUPTI has passed for a call of this type, to a callback that is still running.
    pub(super) unsafe fn new(of: &'static CallType, data: &'a CUpti_CallbackData) -> Self {
        Self { of, role: of.role, data }
    }

    /// The same call if it launches a kernel, with a role that the compiler knows. Code that is inlined for the
    /// result has no branches for other roles.
    #[inline(always)]
    pub(super) fn as_launch(self) -> Option<Self> {
        let Role::Kernel(shape) = self.role else { return None };
        Some(Self { role: Role::Kernel(shape), ..self })
    }

    /// # Safety
    /// The call's parameters must begin with those of `T`.
    unsafe fn parameters<T>(self) -> Option<&'a T> {
        // SAFETY: the caller guarantees this.
        unsafe { self.data.functionParams.cast::<T>().as_ref() }
    }

    #[inline(always)]
    fn launch_config(self) -> Option<&'a CUlaunchConfig> {
        if !matches!(self.role, Role::Kernel(Shape::InConfig)) {
            return None;
        }
        // SAFETY: the role says which call this is. The driver is about to read the configuration too.
        unsafe { self.parameters::<cuLaunchKernelEx_params>()?.config.as_ref() }
    }

    /// The call's result. Valid only in the exit callback.
    #[inline(always)]
    pub(super) fn code(self) -> c_int {
        // SAFETY: all the calls that are followed return a status.
        unsafe { self.data.functionReturnValue.cast::<c_int>().as_ref() }.copied().unwrap_or(0)
    }

    /// The stream that the call works on, with the default stream resolved to its explicit handle. `None` for a call
    /// that has no stream, or that is newer than the generated table.
    #[inline(always)]
    pub(super) fn stream(self) -> Option<CUstream> {
        let handle = match (self.of.stream_offset, self.role) {
            // SAFETY: the table has this call's offset from its header.
            (Some(offset), _) => unsafe {
                *self.parameters::<u8>().map(std::ptr::from_ref)?.add(offset).cast()
            },
            (_, Role::Kernel(_)) => self.launch_config()?.hStream,
            (_, Role::Copy(..) | Role::Fill) if !self.of.name.ends_with("Async") => {
                std::ptr::null_mut()
            }
            _ => return None,
        };
        Some(match handle {
            _ if !handle.is_null() => handle,
            _ if self.of.is_per_thread => PER_THREAD_STREAM,
            _ => LEGACY_STREAM,
        })
    }

    /// The context that the call works in.
    #[inline(always)]
    pub(super) fn context(self) -> CUcontext {
        // SAFETY: CUPTI's name for the call is a C string, and says which parameters the call has.
        let named = || unsafe {
            let has_parameter = CStr::from_ptr(self.data.functionName) == c"cuCtxSynchronize_v2";
            self.parameters::<cuCtxSynchronize_v2_params>()
                .filter(|_| has_parameter)
                .map(|it| it.ctx)
        };
        let named = matches!(self.role, Role::Wait(Target::Context)).then(named).flatten();
        named.filter(|it| !it.is_null()).unwrap_or(self.data.context)
    }

    /// The mangled name of the kernel that the call launches.
    #[inline(always)]
    pub(super) fn symbol(self) -> Option<SymbolName<'a>> {
        let is_valid = matches!(self.role, Role::Kernel(_)) && !self.data.symbolName.is_null();
        is_valid.then_some(SymbolName(&self.data.symbolName))
    }

    #[inline(always)]
    pub(super) fn launch_size(self) -> Option<WorkSize> {
        macro_rules! size_of_launch {
            ($it:expr) => {
                work_size(
                    [$it.gridDimX, $it.gridDimY, $it.gridDimZ],
                    [$it.blockDimX, $it.blockDimY, $it.blockDimZ],
                )
            };
        }
        match self.role {
            Role::Kernel(Shape::InParameters) => {
                // SAFETY: a cooperative launch's parameters are the same, but for the last.
                let sizes =
                    unsafe { self.data.functionParams.cast::<cuLaunchKernel_params>().as_ref() };
                sizes.map(|it| size_of_launch!(it))
            }
            _ => self.launch_config().map(|it| size_of_launch!(it)),
        }
    }

    /// The handle of the event that the call records, waits for, asks about or destroys.
    #[inline(always)]
    pub(super) fn event(self) -> Option<usize> {
        // SAFETY: the role says which call this is. All but one have the event as their first parameter.
        let event = unsafe {
            match self.role {
                Role::WaitForEvent => self.parameters::<cuStreamWaitEvent_params>()?.hEvent,
                Role::RecordEvent
                | Role::DestroyEvent
                | Role::Wait(Target::Event)
                | Role::Query(Target::Event) => *self.parameters::<CUevent>()?,
                _ => return None,
            }
        };
        Some(event.addr())
    }

    /// A copy's destination address, if the destination is the call's first parameter.
    #[inline(always)]
    pub(super) fn destination(self) -> Option<u64> {
        // SAFETY: every copy has a first parameter of this size.
        matches!(self.role, Role::Copy(..))
            .then(|| unsafe { self.parameters::<CUdeviceptr>() })?
            .copied()
    }

    /// The address of the variable that a successful call has found.
    #[inline(always)]
    pub(super) fn found_variable(self) -> Option<u64> {
        // SAFETY: the role says which call this is. Its first parameter is null, or points to the address.
        (matches!(self.role, Role::FindVariable) && self.code() == 0)
            .then(|| unsafe { self.parameters::<*const CUdeviceptr>()?.as_ref() })?
            .copied()
    }

    /// Whether the call makes a graph that kernels can launch.
    pub(super) fn makes_device_graph(self) -> bool {
        // SAFETY: the name says which call this is.
        let flags = unsafe {
            match self.of.name {
                "cuGraphInstantiateWithFlags" => {
                    self.parameters::<cuGraphInstantiateWithFlags_params>().map(|it| it.flags)
                }
                "cuGraphInstantiateWithParams" => {
                    let parameters = self.parameters::<cuGraphInstantiateWithParams_params>();
                    parameters.and_then(|it| it.instantiateParams.as_ref()).map(|it| it.flags)
                }
                _ => None,
            }
        };
        flags.is_some_and(|it| it & u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0)
    }

    /// The handle of the executable graph that the call launches or updates.
    #[inline(always)]
    pub(super) fn executable_graph(self) -> Option<usize> {
        // SAFETY: the role says which call this is. Both have the handle as their first parameter.
        matches!(self.role, Role::Graph | Role::UpdateGraph)
            .then(|| unsafe { self.parameters::<CUgraphExec>() })?
            .map(|it| it.addr())
    }

    fn instantiation(self) -> Option<&'a cuGraphInstantiateWithFlags_params> {
        // SAFETY: the role says which call this is. Each has these two parameters first, and at least one more.
        matches!(self.role, Role::InstantiateGraph).then(|| unsafe { self.parameters() })?
    }

    /// The handle of the executable graph that a successful call has made.
    pub(super) fn new_executable_graph(self) -> Option<usize> {
        // SAFETY: the call has written the handle.
        self.instantiation().map(|it| unsafe { *it.phGraphExec }.addr())
    }

    /// The graph that the call instantiates, or updates an executable graph from.
    pub(super) fn source_graph(self) -> Option<CUgraph> {
        match self.role {
            Role::UpdateGraph => {
                // SAFETY: the role says which call this is. Its earlier version begins in the same way.
                unsafe { self.parameters::<cuGraphExecUpdate_v2_params>() }.map(|it| it.hGraph)
            }
            _ => self.instantiation().map(|it| it.hGraph),
        }
    }

    /// The stream that the call has made, if that stream waits for the legacy default stream.
    #[inline(always)]
    pub(super) fn new_blocking_stream(self) -> Option<CUstream> {
        // SAFETY: the role says which call this is, and the call has written the handle.
        unsafe {
            let made = matches!(self.role, Role::CreateStream)
                .then(|| self.parameters::<cuStreamCreate_params>())??;
            (made.Flags & STREAM_NON_BLOCKING == 0).then(|| *made.phStream)
        }
    }

    /// What a successful call of the virtual memory API has done.
    #[inline(always)]
    pub(super) fn block_change(self) -> Option<BlockChange> {
        let Role::Block(call) = self.role else { return None };
        // SAFETY: the role says which call this is, and the call has read or written what these point to.
        unsafe {
            Some(match call {
                BlockCall::Create => {
                    let made = self.parameters::<cuMemCreate_params>()?;
                    let device = device_at((*made.prop).location);
                    BlockChange::Created { handle: *made.handle, bytes: made.size as u64, device }
                }
                BlockCall::Retain => BlockChange::Retained(
                    *self.parameters::<cuMemRetainAllocationHandle_params>()?.handle,
                ),
                BlockCall::Release => {
                    BlockChange::Released(self.parameters::<cuMemRelease_params>()?.handle)
                }
                BlockCall::Map => {
                    let mapped = self.parameters::<cuMemMap_params>()?;
                    BlockChange::Mapped { handle: mapped.handle, address: mapped.ptr }
                }
                BlockCall::Unmap => {
                    let unmapped = self.parameters::<cuMemUnmap_params>()?;
                    BlockChange::Unmapped(
                        unmapped.ptr..unmapped.ptr.saturating_add(unmapped.size as u64),
                    )
                }
                BlockCall::SetAccess => return None,
            })
        }
    }
}

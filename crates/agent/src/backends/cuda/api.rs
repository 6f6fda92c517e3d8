//! The functions of CUPTI that the agent calls. They are the same in versions 12 and 13.

use super::calls::Domain;
use super::generated::*;
use crate::sys::library::Library;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

type Lend = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type TakeBack = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);
type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);

/// The API versions whose headers have been compared with the generated types: CUDA 12.0 to 12.9, and
/// 13.0 to 13.5. They differ only at the ends of their records.
fn is_checked(version: u32) -> bool {
    matches!(version, 18..=28 | 130_000..130_600)
}

/// The version of the generated types. Later 13.x versions are checked for this version's record layouts.
const GENERATED_FROM: u32 = 130_000;

/// The handle of the one subscription that CUPTI allows.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Subscriber(usize);

pub(super) struct Cupti {
    pub(super) library: Library,
    /// Whether the program had loaded the library, and so may have used it.
    pub(super) was_loaded: bool,
    pub(super) is_13: bool,
    subscribe: unsafe extern "C" fn(*mut Subscriber, Callback, *mut c_void) -> c_int,
    unsubscribe: unsafe extern "C" fn(Subscriber) -> c_int,
    enable_callback: unsafe extern "C" fn(u32, Subscriber, u32, u32) -> c_int,
    call_name: unsafe extern "C" fn(u32, u32, *mut *const c_char) -> c_int,
    register: unsafe extern "C" fn(Lend, TakeBack) -> c_int,
    set_attribute: unsafe extern "C" fn(u32, *mut usize, *mut c_void) -> c_int,
    enable: unsafe extern "C" fn(u32) -> c_int,
    disable: unsafe extern "C" fn(u32) -> c_int,
    /// Before CUPTI 12.5, API call records can be enabled only for all calls at once.
    enable_call_records: Option<unsafe extern "C" fn(u32, u8) -> c_int>,
    count_managed:
        unsafe extern "C" fn(*mut CUpti_ActivityUnifiedMemoryCounterConfig, u32) -> c_int,
    flush: unsafe extern "C" fn(u32) -> c_int,
    next: unsafe extern "C" fn(*const u8, usize, *mut *const u8) -> c_int,
    dropped: unsafe extern "C" fn(*mut c_void, u32, *mut usize) -> c_int,
    timestamp: unsafe extern "C" fn(*mut u64) -> c_int,
    stream_id: unsafe extern "C" fn(CUcontext, CUstream, u8, *mut u32) -> c_int,
    device_id: unsafe extern "C" fn(CUcontext, *mut u32) -> c_int,
    context_id: unsafe extern "C" fn(CUcontext, *mut u32) -> c_int,
    node_id: Option<unsafe extern "C" fn(CUgraphNode, *mut u64) -> c_int>,
    finalize: unsafe extern "C" fn() -> c_int,
}

/// Why a library cannot be used.
pub(super) type Unusable = String;

fn check(call: &str, code: c_int) -> Result<(), String> {
    let (cause, remedy) = match code as u32 {
        CUPTI_SUCCESS => return Ok(()),
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => (
            "another profiler is attached to the program",
            "Run the program under one profiler at a time",
        ),
        CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => (
            "the driver does not allow this user to profile",
            "Run as root, or ask the administrator for access",
        ),
        _ => ("CUPTI would not start", "Use a CUPTI that matches the driver and the GPU"),
    };
    Err(format!("{cause} ({call} gave error {code}). {remedy}"))
}

/// The value that a CUPTI call writes through its last parameter, if the call succeeds.
fn output<T: Default>(call: impl FnOnce(*mut T) -> c_int) -> Option<T> {
    let mut value = T::default();
    (call(&mut value) == 0).then_some(value)
}

fn version_of(library: Library) -> Result<u32, Unusable> {
    type GetVersion = unsafe extern "C" fn(*mut u32) -> c_int;
    type GetSize = unsafe extern "C" fn(u32, u32, *mut usize) -> c_int;
    let mut version = 0;
    // SAFETY: the types are those of CUPTI's headers.
    unsafe {
        let get_version = library.function::<GetVersion>(c"cuptiGetVersion");
        let code = get_version.ok_or("is not CUPTI")?(&mut version);
        if code != 0 {
            return Err(format!("would not start (cuptiGetVersion gave error {code})"));
        }
        let has_known_records = || {
            let get_size = library.function::<GetSize>(c"cuptiActivityGetStructSize")?;
            output(|size| get_size(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, GENERATED_FROM, size))
        };
        match is_checked(version) || version / 10_000 == 13 && has_known_records().is_some() {
            true => Ok(version),
            false => {
                Err(format!("has API version {version}, whose records kernelscope cannot read"))
            }
        }
    }
}

impl Cupti {
    pub(super) fn of(library: Library, was_loaded: bool) -> Result<Self, Unusable> {
        let is_13 = version_of(library)? >= 130_000;
        // SAFETY: the types are those of CUPTI's headers.
        let find = || unsafe {
            Some(Self {
                library,
                was_loaded,
                is_13,
                subscribe: library.function(c"cuptiSubscribe")?,
                unsubscribe: library.function(c"cuptiUnsubscribe")?,
                enable_callback: library.function(c"cuptiEnableCallback")?,
                call_name: library.function(c"cuptiGetCallbackName")?,
                register: library.function(c"cuptiActivityRegisterCallbacks")?,
                set_attribute: library.function(c"cuptiActivitySetAttribute")?,
                enable: library.function(c"cuptiActivityEnable")?,
                disable: library.function(c"cuptiActivityDisable")?,
                enable_call_records: library.function(c"cuptiActivityEnableDriverApi"),
                count_managed: library.function(c"cuptiActivityConfigureUnifiedMemoryCounter")?,
                flush: library.function(c"cuptiActivityFlushAll")?,
                next: library.function(c"cuptiActivityGetNextRecord")?,
                dropped: library.function(c"cuptiActivityGetNumDroppedRecords")?,
                timestamp: library.function(c"cuptiGetTimestamp")?,
                stream_id: library.function(c"cuptiGetStreamIdEx")?,
                device_id: library.function(c"cuptiGetDeviceId")?,
                context_id: library.function(c"cuptiGetContextId")?,
                node_id: library.function(c"cuptiGetGraphNodeId"),
                finalize: library.function(c"cuptiFinalize")?,
            })
        };
        find().ok_or("lacks functions that CUPTI 12 and 13 have".into())
    }

    pub(super) fn subscribe(&self, callback: Callback) -> Result<Subscriber, String> {
        let mut subscriber = Subscriber(0);
        // SAFETY: the callback has CUPTI's type.
        check("cuptiSubscribe", unsafe {
            (self.subscribe)(&mut subscriber, callback, null_mut())
        })?;
        Ok(subscriber)
    }

    pub(super) fn unsubscribe(&self, subscriber: Subscriber) {
        // SAFETY: CUPTI gave the handle.
        unsafe { (self.unsubscribe)(subscriber) };
    }

    pub(super) fn enable_callback(
        &self,
        to: Subscriber,
        domain: u32,
        id: u32,
    ) -> Result<(), String> {
        // SAFETY: CUPTI gave the handle.
        check("cuptiEnableCallback", unsafe { (self.enable_callback)(1, to, domain, id) })
    }

    /// The name of a call, with its version and its default stream's mode: `cuMemcpyDtoH_v2_ptds`.
    pub(super) fn call_name(&self, domain: Domain, id: u32) -> Option<&'static str> {
        let mut name = null();
        // SAFETY: on success CUPTI gives a string constant.
        unsafe {
            let is_known = (self.call_name)(domain as u32, id, &mut name) == 0 && !name.is_null();
            is_known.then(|| CStr::from_ptr(name))?.to_str().ok()
        }
    }

    pub(super) fn register(&self, lend: Lend, take_back: TakeBack) -> Result<(), String> {
        // SAFETY: the callbacks have CUPTI's types.
        check("cuptiActivityRegisterCallbacks", unsafe { (self.register)(lend, take_back) })
    }

    /// Sets an attribute of type `T`, and returns whether this CUPTI and this GPU allow that.
    fn set<T>(&self, attribute: CUpti_ActivityAttribute, mut value: T) -> bool {
        // SAFETY: the value has the size that is stated.
        unsafe {
            (self.set_attribute)(attribute, &mut size_of::<T>(), (&raw mut value).cast()) == 0
        }
    }

    pub(super) fn set_flag(&self, attribute: CUpti_ActivityAttribute, is_on: bool) -> bool {
        self.set(attribute, u8::from(is_on))
    }

    pub(super) fn set_size(&self, attribute: CUpti_ActivityAttribute, bytes: usize) -> bool {
        self.set(attribute, bytes)
    }

    pub(super) fn enable(&self, kind: CUpti_ActivityKind) -> Result<(), String> {
        // SAFETY: this takes only a number.
        check("cuptiActivityEnable", unsafe { (self.enable)(kind) })
    }

    pub(super) fn disable(&self, kind: CUpti_ActivityKind) {
        // SAFETY: this takes only a number.
        unsafe { (self.disable)(kind) };
    }

    /// The id that activity records have for a node of a graph.
    ///
    /// # Safety
    /// The node must be alive.
    pub(super) unsafe fn node_id(&self, node: CUgraphNode) -> Option<u64> {
        // SAFETY: the caller guarantees this.
        self.node_id.and_then(|node_id| output(|id| unsafe { node_id(node, id) }))
    }

    /// Enables or disables the records of one driver call, and returns whether that worked.
    pub(super) fn switch_call_records(&self, id: u32, is_on: bool) -> bool {
        // SAFETY: this takes only numbers.
        self.enable_call_records.is_some_and(|switch| unsafe { switch(id, is_on.into()) } == 0)
    }

    /// Turns on the records of managed memory's migrations and page faults, or returns CUPTI's error.
    pub(super) fn enable_managed_memory(&self, devices: u32) -> Result<(), c_int> {
        let kinds = [
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT,
        ];
        let scope = match devices {
            1 => CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_SINGLE_DEVICE,
            _ => CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
        };
        let mut counters = kinds.map(|kind| CUpti_ActivityUnifiedMemoryCounterConfig {
            scope,
            kind,
            deviceId: 0,
            enable: 1,
        });
        let succeeded = |code| if code == 0 { Ok(()) } else { Err(code) };
        // SAFETY: the list has the length that is stated.
        unsafe {
            succeeded((self.count_managed)(counters.as_mut_ptr(), counters.len() as u32))?;
            succeeded((self.enable)(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER))
        }
    }

    /// Makes CUPTI fill in the times that it has, and hand back the buffers whose records are then all complete. With
    /// `is_forced`, CUPTI hands back all buffers. Returns CUPTI's error code on failure.
    pub(super) fn flush(&self, is_forced: bool) -> Result<(), c_int> {
        // SAFETY: this takes only a number.
        match unsafe { (self.flush)(is_forced.into()) } {
            0 => Ok(()),
            code => Err(code),
        }
    }

    /// The record after `previous`, or the first record if `previous` is null. `None` if that record is incomplete.
    ///
    /// # Safety
    /// The buffer must begin with a record or with zeros, and `previous` must be null or a record in it.
    pub(super) unsafe fn next_record(
        &self,
        (buffer, bytes): (*const u8, usize),
        mut previous: *const u8,
    ) -> Option<*const u8> {
        // SAFETY: the caller guarantees this.
        (bytes != 0 && unsafe { (self.next)(buffer, bytes, &mut previous) } == 0)
            .then_some(previous)
    }

    /// The size of a record of this kind in the loaded CUPTI, measured by how far CUPTI steps over such a record.
    pub(super) fn record_bytes(&self, kind: CUpti_ActivityKind) -> Option<usize> {
        #[repr(align(8))]
        struct Records([CUpti_ActivityKind; 512]);
        let records = Records([kind; 512]);
        let first = records.0.as_ptr().cast::<u8>();
        // SAFETY: whatever its size, a record of this kind is followed by another.
        let second = unsafe { self.next_record((first, size_of::<Records>()), first) }?;
        Some(second.addr() - first.addr())
    }

    /// How many records CUPTI has dropped for lack of buffers since the last call of this function.
    pub(super) fn take_dropped(&self) -> u64 {
        // SAFETY: a null context is that of the one queue of buffers.
        output(|dropped| unsafe { (self.dropped)(null_mut(), 0, dropped) }).unwrap_or(0) as u64
    }

    /// The current time on the clock that activity records use.
    pub(super) fn now_ns(&self) -> Option<u64> {
        // SAFETY: `ns` is valid for the write.
        output(|ns| unsafe { (self.timestamp)(ns) })
    }

    /// The stream's id in activity records. `None` if the stream belongs to another context.
    ///
    /// # Safety
    /// Both handles must be what the program has just passed to the driver, or got from it.
    pub(super) unsafe fn stream_id(&self, context: CUcontext, stream: CUstream) -> Option<u32> {
        // SAFETY: the caller guarantees this.
        output(|id| unsafe { (self.stream_id)(context, stream, 0, id) })
    }

    /// The ordinal of a context's device.
    ///
    /// # Safety
    /// The context must be one that a callback in progress was given.
    pub(super) unsafe fn device_of(&self, context: CUcontext) -> Option<u32> {
        // SAFETY: the caller guarantees this.
        output(|id| unsafe { (self.device_id)(context, id) })
    }

    /// The context's id in activity records.
    ///
    /// # Safety
    /// As for [`device_of`](Self::device_of).
    pub(super) unsafe fn context_id(&self, context: CUcontext) -> Option<u32> {
        // SAFETY: the caller guarantees this.
        output(|id| unsafe { (self.context_id)(context, id) })
    }

    /// Detaches CUPTI from the driver. This works in 12.8, but not in 13.0. Any later CUPTI call would attach CUPTI
    /// again.
    ///
    /// # Safety
    /// The thread must be in the callback for the exit of a call.
    pub(super) unsafe fn finalize(&self) {
        // SAFETY: the caller guarantees this.
        unsafe { (self.finalize)() };
    }
}

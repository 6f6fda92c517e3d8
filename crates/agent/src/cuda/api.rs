//! The functions of CUPTI that the agent calls. They are the same in versions 12 and 13.

use super::activity::{self, Layout};
use super::calls::{self, Domain, Role};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

pub(super) type Lend = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
pub(super) type TakeBack = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);
type Switch = unsafe extern "C" fn(u32) -> c_int;
type SwitchCall = unsafe extern "C" fn(u32, u8) -> c_int;

const THREAD_IDS_DEFAULT: u32 = 0;
const THREAD_IDS_OF_THE_SYSTEM: u32 = 1;
/// No domain has this many calls.
const MOST_CALLS: u32 = 2048;

/// A loaded library. It is never unloaded.
#[derive(Clone, Copy)]
pub(super) struct Library(*mut c_void);

// SAFETY: any thread may use a handle of `dlopen`'s.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    pub(super) fn open(path: &[u8], flags: c_int) -> Option<Self> {
        let path = CString::new(path).ok()?;
        // SAFETY: `path` is a C string. A failure's message is taken, or the program could come upon it.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags);
            libc::dlerror();
            (!handle.is_null()).then_some(Self(handle))
        }
    }

    /// NVIDIA's driver, which is what loaded the agent.
    pub(super) fn driver() -> Option<Self> {
        Self::open(b"libcuda.so.1", libc::RTLD_NOLOAD)
    }

    pub(super) fn address(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open, and `name` is a C string.
        unsafe {
            let address = libc::dlsym(self.0, name.as_ptr());
            libc::dlerror();
            (!address.is_null()).then(|| address.expose_provenance())
        }
    }

    /// # Safety
    /// `F` must be the function's type.
    pub(super) unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: as this function's.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

pub(super) struct Cupti {
    pub(super) library: Library,
    pub(super) layout: &'static Layout,
    /// Whether the program had loaded it, and so may have used it.
    pub(super) was_loaded: bool,
    register: unsafe extern "C" fn(Lend, TakeBack) -> c_int,
    enable: Switch,
    disable: Switch,
    /// For the runtime and the driver. Before CUPTI 12.5 there are only all calls or none.
    switch_calls: Option<[SwitchCall; 2]>,
    set_thread_ids: Switch,
    flush: Switch,
    next: unsafe extern "C" fn(*mut u8, usize, *mut *const u8) -> c_int,
    dropped: unsafe extern "C" fn(*mut c_void, u32, *mut usize) -> c_int,
    timestamp: unsafe extern "C" fn(*mut u64) -> c_int,
    call_name: unsafe extern "C" fn(u32, u32, *mut *const c_char) -> c_int,
    finalize: unsafe extern "C" fn() -> c_int,
}

fn check(call: &str, code: c_int) -> Result<(), String> {
    let (cause, remedy) = match code {
        0 => return Ok(()),
        39 => ("another profiler is attached to it", "run it under one profiler at a time"),
        35 => ("the driver denies this user tracing", "run as root, or ask who runs the machine"),
        _ => ("CUPTI would not start", "use a CUPTI that matches the driver and the GPU"),
    };
    Err(format!("{cause} ({call} gave error {code}); {remedy}"))
}

impl Cupti {
    /// `None` if the library is no CUPTI, or of a version whose records are unknown.
    pub(super) fn of(library: Library, was_loaded: bool) -> Option<Self> {
        let mut version = 0;
        // SAFETY: the types are those of CUPTI's headers.
        unsafe {
            library.function::<unsafe extern "C" fn(*mut u32) -> c_int>(c"cuptiGetVersion")?(
                &mut version,
            );
            let switch_calls = library
                .function(c"cuptiActivityEnableRuntimeApi")
                .zip(library.function(c"cuptiActivityEnableDriverApi"));
            Some(Self {
                library,
                layout: Layout::of(version)?,
                was_loaded,
                register: library.function(c"cuptiActivityRegisterCallbacks")?,
                enable: library.function(c"cuptiActivityEnable")?,
                disable: library.function(c"cuptiActivityDisable")?,
                switch_calls: switch_calls.map(Into::into),
                set_thread_ids: library.function(c"cuptiSetThreadIdType")?,
                flush: library.function(c"cuptiActivityFlushAll")?,
                next: library.function(c"cuptiActivityGetNextRecord")?,
                dropped: library.function(c"cuptiActivityGetNumDroppedRecords")?,
                timestamp: library.function(c"cuptiGetTimestamp")?,
                call_name: library.function(c"cuptiGetCallbackName")?,
                finalize: library.function(c"cuptiFinalize")?,
            })
        }
    }

    pub(super) fn register(&self, lend: Lend, take_back: TakeBack) -> Result<(), String> {
        // SAFETY: the callbacks have CUPTI's types.
        check("cuptiActivityRegisterCallbacks", unsafe { (self.register)(lend, take_back) })
    }

    /// Turns on the records that the agent reads.
    pub(super) fn collect(&self) -> Result<(), String> {
        // SAFETY: these take only numbers.
        unsafe {
            check("cuptiSetThreadIdType", (self.set_thread_ids)(THREAD_IDS_OF_THE_SYSTEM))?;
            self.kinds().try_for_each(|kind| check("cuptiActivityEnable", (self.enable)(kind)))?;
        }
        self.switch_each_call(true);
        Ok(())
    }

    /// Leaves CUPTI as it was found, but for the callbacks.
    pub(super) fn stop_collecting(&self) {
        self.switch_each_call(false);
        // SAFETY: these take only numbers.
        unsafe {
            self.kinds().for_each(|kind| _ = (self.disable)(kind));
            (self.set_thread_ids)(THREAD_IDS_DEFAULT);
        }
    }

    fn kinds(&self) -> impl Iterator<Item = u32> {
        let all_calls = self.switch_calls.is_none().then_some(activity::CALL_KINDS);
        activity::KINDS.into_iter().chain(all_calls.into_iter().flatten())
    }

    /// A framework makes several calls that only ask something for each that launches, and a record
    /// of each would cost it time.
    fn switch_each_call(&self, on: bool) {
        for (domain, switch) in Domain::ALL.into_iter().zip(self.switch_calls.into_iter().flatten())
        {
            for id in (1..MOST_CALLS).filter(|&id| self.call(domain, id).is_some()) {
                // SAFETY: this takes only numbers.
                unsafe { switch(id, on.into()) };
            }
        }
    }

    /// The name and the role of a call, if it is one that is recorded.
    pub(super) fn call(&self, domain: Domain, id: u32) -> Option<(&'static str, Role)> {
        let mut name = null();
        // SAFETY: on success CUPTI gives a string constant.
        let name = unsafe {
            let is_known = (self.call_name)(domain as u32, id, &mut name) == 0 && !name.is_null();
            is_known.then(|| CStr::from_ptr(name))?
        };
        calls::classify(name.to_str().ok()?)
    }

    /// Has the buffers given back whose records are all complete, or with `is_forced` all of them.
    pub(super) fn flush(&self, is_forced: bool) {
        // SAFETY: this takes only a number.
        unsafe { (self.flush)(is_forced.into()) };
    }

    /// The records in a buffer, each with the rest of the buffer after it.
    pub(super) fn records<'a>(&self, buffer: &'a mut [u8]) -> impl Iterator<Item = &'a [u8]> {
        let (start, length, mut record) = (buffer.as_mut_ptr(), buffer.len(), null());
        std::iter::from_fn(move || {
            // SAFETY: CUPTI filled the buffer, and `record` is null or what it gave last.
            unsafe {
                let has_more = length != 0 && (self.next)(start, length, &mut record) == 0;
                let offset = record.addr().checked_sub(start.addr()).filter(|_| has_more)?;
                Some(std::slice::from_raw_parts(record, length.checked_sub(offset)?))
            }
        })
    }

    /// The records that CUPTI had no room for since this was last asked.
    pub(super) fn take_dropped(&self) -> u64 {
        let mut dropped = 0;
        // SAFETY: a null context is that of the one queue of buffers.
        unsafe { (self.dropped)(null_mut(), 0, &mut dropped) };
        dropped as u64
    }

    /// The time on the clock of the records.
    pub(super) fn now_ns(&self) -> Option<u64> {
        let mut ns = 0;
        // SAFETY: `ns` is valid for the write.
        (unsafe { (self.timestamp)(&mut ns) } == 0).then_some(ns)
    }

    /// Detaches it from the driver, which CUPTI 12.8 does and 13.0 does not. Any later call would attach it again.
    pub(super) fn finalize(&self) {
        // SAFETY: this takes nothing.
        unsafe { (self.finalize)() };
    }
}

//! Puts the hooks into a driver's dispatch table.

use crate::backends::opencl::driver::{Driver, ENTRIES, MAX_DRIVERS, query_text};
use crate::backends::opencl::hooks;
use crate::recorder;
use crate::sys::guard::lock;
use crate::sys::pages::with_writable;
use kernelscope_record::NameId;
use kernelscope_record::control::Field;
use opencl_sys::cl_icd::cl_icd_dispatch;
use opencl_sys::{CL_PLATFORM_VERSION, cl_platform_id};
use std::ffi::c_void;
use std::mem::offset_of;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// What a driver of `cl_khr_icd` 2.0 has in its table's first entry. A loader that knows the tag
/// builds a table of its own, which the handles' second word points to.
const ICD2_TAG: u64 = if usize::BITS == 64 { 0x4f50_454e_434c_3331 } else { 0x434c_3331 };

/// A function of the agent's that stands in for an entry of the table.
pub(in crate::backends::opencl) struct Hook {
    pub(in crate::backends::opencl) name: &'static str,
    pub(in crate::backends::opencl) entry: usize,
    pub(in crate::backends::opencl) function: *const c_void,
}

/// The hook that stands in for this function of the driver's, if one does.
pub(in crate::backends::opencl) fn hook_for(
    driver: &Driver,
    function: *mut c_void,
) -> Option<*mut c_void> {
    let mut hooks = hooks::all(driver.index).into_iter();
    hooks.find(|it| driver.entries()[it.entry] == function.addr()).map(|it| it.function.cast_mut())
}

/// Hooks the driver of `platform`. Doing so again changes nothing.
pub(super) unsafe fn hook(platform: cl_platform_id) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = lock(&ONE_AT_A_TIME);
    // SAFETY: a handle begins with a pointer to its table, which has at least OpenCL 1.0's entries.
    // With the tag it has a second word, which both known loaders point at a whole table.
    unsafe {
        let own = *platform.cast::<*mut usize>();
        if own.is_null() {
            return;
        }
        let tagged = *own as u64 == ICD2_TAG;
        let loaders =
            tagged.then(|| *platform.cast::<*mut usize>().add(1)).filter(|it| !it.is_null());
        let in_use = loaders.unwrap_or(own);
        let Some(entries) = entries_in(in_use, platform) else { return };
        let driver = Driver::with_table(own.addr()).or_else(|| adopt(own, in_use, entries));
        let Some(driver) = driver else {
            return recorder::report(&format!(
                "only {MAX_DRIVERS} OpenCL drivers can be recorded at once"
            ));
        };
        for table in [Some(own), loaders].into_iter().flatten() {
            if let Err(error) = write_hooks(driver, table, entries) {
                recorder::report(&format!(
                    "an OpenCL driver's dispatch table cannot be hooked: {error}"
                ));
            }
        }
    }
}

/// The entries that the table is sure to have. An older driver's ends early.
unsafe fn entries_in(table: *const usize, platform: cl_platform_id) -> Option<usize> {
    // SAFETY: this entry is in every table.
    let ask = unsafe { (&raw const (*table.cast::<cl_icd_dispatch>()).clGetPlatformInfo).read() }?;
    // SAFETY: `query_text` passes valid pointers.
    let version =
        query_text(|room, to, size| unsafe { ask(platform, CL_PLATFORM_VERSION, room, to, size) })?;
    let end = match version.strip_prefix("OpenCL ")?.get(..3)? {
        "1.0" => offset_of!(cl_icd_dispatch, clGetGLContextInfoKHR),
        "1.1" => offset_of!(cl_icd_dispatch, clCreateSubDevicesEXT),
        "1.2" => offset_of!(cl_icd_dispatch, clCreateFromGLTexture) + size_of::<usize>(),
        "2.0" => offset_of!(cl_icd_dispatch, clGetKernelSubGroupInfoKHR),
        "2.1" => offset_of!(cl_icd_dispatch, clSetProgramReleaseCallback),
        "2.2" => offset_of!(cl_icd_dispatch, clCreateBufferWithProperties),
        _ => offset_of!(cl_icd_dispatch, clSetContextDestructorCallback) + size_of::<usize>(),
    };
    Some(end / size_of::<usize>())
}

/// Keeps a driver's own functions, and keeps the driver loaded, since the agent holds its events.
unsafe fn adopt(
    own: *const usize,
    in_use: *const usize,
    entries: usize,
) -> Option<&'static Driver> {
    let mut functions = [0; ENTRIES];
    // SAFETY: the table has `entries`. `dladdr` fills `library` when it succeeds.
    unsafe {
        functions[..entries].copy_from_slice(std::slice::from_raw_parts(in_use, entries));
        let mut library = std::mem::zeroed();
        if libc::dladdr(functions[1] as *const c_void, &mut library) != 0 {
            libc::dlopen(
                library.dli_fname,
                libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE,
            );
        }
    }
    let driver = Driver::add(own.addr(), functions)?;
    recorder::add(Field::DriversHooked, 1);
    for hook in hooks::all(driver.index) {
        recorder::define_fixed_name(
            NameId::new(hook.entry as u32 + 1)?,
            crate::backends::opencl::meaning::call_named(hook.name),
        );
    }
    Some(driver)
}

unsafe fn write_hooks(driver: &Driver, table: *mut usize, entries: usize) -> std::io::Result<()> {
    // A table that is `const` in the driver's source lies in read-only pages.
    with_writable(table.addr()..table.addr() + entries * size_of::<usize>(), || {
        for hook in hooks::all(driver.index) {
            if hook.entry < entries && driver.entries()[hook.entry] != 0 {
                // SAFETY: the entry is in the table and writable. Another thread that reads it meanwhile
                // gets either function, and both are right.
                let entry = unsafe { AtomicUsize::from_ptr(table.add(hook.entry)) };
                if entry.load(Ordering::Relaxed) != 0 {
                    entry.store(hook.function as usize, Ordering::Release);
                }
            }
        }
    })
}

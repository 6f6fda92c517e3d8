//! The process's Python interpreter: whether there is one, and whether its layout is known.

use super::code_deaths::CodeDeaths;
use super::exports::Exports;
use super::raw::read;
use crate::sys::guard::quietly;
use crate::sys::library::Library;
use kernelscope_record::cpython::layout::{DEBUG_FINALIZING, DEBUG_FREE_THREADED, Layout};
use std::ffi::{CStr, c_char};
use std::mem::transmute;
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance};
use std::sync::atomic::{AtomicPtr, Ordering};

#[expect(clippy::large_enum_variant, reason = "a process has one")]
pub(super) enum Python {
    Known(Interpreter),
    Unknown,
}

/// A CPython whose layout is known. It stays loaded.
pub(super) struct Interpreter {
    pub(super) layout: Layout,
    /// `PyGILState_GetThisThreadState`, which only reads a thread-specific value.
    pub(super) this_thread_state: unsafe extern "C" fn() -> usize,
    /// The address of the word that holds the state of the thread that is shutting Python down.
    pub(super) finalizing: usize,
    pub(super) code_type: usize,
    pub(super) cell_type: usize,
    pub(super) code_deaths: CodeDeaths,
    pub(super) evaluation_loop: Range<usize>,
    machine_code: Vec<Range<usize>>,
}

/// Not a `OnceLock`, which a fork could leave half initialised.
static FOUND: AtomicPtr<Python> = AtomicPtr::new(null_mut());

impl Python {
    /// The result of the first [`search`](Self::search) that found a Python.
    #[inline(always)]
    pub(super) fn found() -> Option<&'static Self> {
        // SAFETY: the pointer is null or leaked.
        unsafe { FOUND.load(Ordering::Acquire).as_ref() }
    }

    /// Looks through the objects that are loaded now.
    #[cold]
    pub(super) fn search() -> Option<&'static Self> {
        let python = quietly(|| {
            let exports = Some(Exports::find()).filter(|exports| exports.has_python)?;
            Some(Interpreter::new(exports).map_or(Self::Unknown, Self::Known))
        })?;
        let python = Box::into_raw(Box::new(python));
        if FOUND.compare_exchange(null_mut(), python, Ordering::Release, Ordering::Relaxed).is_err()
        {
            // SAFETY: no other thread has seen the box.
            drop(unsafe { Box::from_raw(python) });
        }
        Self::found()
    }
}

impl Interpreter {
    fn new(exports: Exports) -> Option<Self> {
        if let Some(path) = &exports.opened_library {
            Library::open(path, libc::RTLD_NOLOAD)?;
        }
        let (runtime, code_type) = (exports.runtime?, exports.code_type?);
        // SAFETY: these are the types of the two functions, which may be called at any time. `_PyRuntime` and a type
        // are longer than the offsets, and the type's name is read only where the layout has proved right.
        unsafe {
            let get_version: unsafe extern "C" fn() -> *const c_char =
                transmute(exports.get_version?);
            let minor = released_minor(CStr::from_ptr(get_version()).to_str().ok()?)?;
            let has_debug_offsets = minor >= 13;
            if has_debug_offsets && read::<[u8; 8]>(runtime) != *b"xdebugpy" {
                return None;
            }
            let is_free_threaded =
                has_debug_offsets && read::<u64>(runtime + DEBUG_FREE_THREADED) != 0;
            let layout = Layout::of(minor, is_free_threaded)?;
            let agrees = |&(at, offset): &(usize, usize)| read::<usize>(runtime + at) == offset;
            // A build with `Py_TRACE_REFS` has a longer header, and derivatives of CPython have longer code objects.
            let is_as_known = (!has_debug_offsets || layout.debug_offsets().iter().all(agrees))
                && read::<usize>(code_type + layout.object.tp_basicsize) == layout.code.size
                && CStr::from_ptr(with_exposed_provenance(read(code_type + layout.object.tp_name)))
                    == c"code";
            if !is_as_known {
                return None;
            }
            let this_thread_state: unsafe extern "C" fn() -> usize =
                transmute(exports.this_thread_state?);
            Some(Self {
                layout,
                this_thread_state,
                finalizing: runtime
                    + layout.finalizing.unwrap_or_else(|| read(runtime + DEBUG_FINALIZING)),
                code_type,
                cell_type: exports.cell_type?,
                evaluation_loop: exports.evaluation_loop?,
                machine_code: exports.machine_code,
                code_deaths: CodeDeaths::watch(code_type + layout.object.tp_dealloc),
            })
        }
    }

    /// Whether the machine code at this address is the interpreter's own.
    pub(super) fn owns(&self, address: usize) -> bool {
        let after = self.machine_code.partition_point(|range| range.start <= address);
        self.machine_code[..after].last().is_some_and(|range| range.contains(&address))
    }
}

/// The 12 of `3.12.1 (main, ...`. Layouts still change in alpha and beta releases, so those have none.
fn released_minor(version: &str) -> Option<u8> {
    let (minor, patch) = version.split(' ').next()?.strip_prefix("3.")?.split_once('.')?;
    minor.parse().ok().filter(|_| !patch.contains(['a', 'b']))
}

#[cfg(test)]
mod tests {
    use super::released_minor;

    #[test]
    fn only_releases_and_candidates_of_python_3_have_a_minor_version() {
        assert_eq!(released_minor("3.9.23 | packaged by conda-forge | (main)"), Some(9));
        assert_eq!(released_minor("3.14.0rc2 free-threading build (main)"), Some(14));
        assert_eq!(released_minor("3.12.1+ (heads/3.12)"), Some(12));
        for version in ["3.14.0a7 (main)", "3.13.0b1 (main)", "2.7.18 (default)", "4.9.0", ""] {
            assert_eq!(released_minor(version), None, "{version}");
        }
    }
}

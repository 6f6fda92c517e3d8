//! Named ranges for a program that runs under `kernelscope run`.

use std::marker::PhantomData;

/// A named span of a program. `kernelscope report --range NAME` reports on that span only.
///
/// The range is recorded when the program runs under `kernelscope run`, and otherwise does nothing.
/// It ends when it is dropped, on the thread that began it. For a range in a session, see
/// [`Session::range`](crate::Session::range).
///
/// ```
/// for _ in 0..3 {
///     let _frame = kernelscope::Range::begin("frame");
///     // Enqueue the frame's work, and wait for it.
/// }
/// ```
#[derive(Debug)]
#[must_use = "the range ends when this is dropped; bind it to a name such as _range"]
pub struct Range {
    ticket: Option<u64>,
    on_this_thread: PhantomData<*const ()>,
}

impl Range {
    /// Begins a range. The name is truncated at its first NUL, and to 1,024 bytes.
    #[inline]
    pub fn begin(name: &str) -> Self {
        Self { ticket: recorder::begin(name), on_this_thread: PhantomData }
    }
}

impl Drop for Range {
    #[inline]
    fn drop(&mut self) {
        self.ticket.into_iter().for_each(recorder::end);
    }
}

#[cfg(not(target_os = "linux"))]
mod recorder {
    pub(super) fn begin(_: &str) -> Option<u64> {
        None
    }

    pub(super) fn end(_: u64) {}
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the recorder is a library that is found at run time")]
mod recorder {
    use std::ffi::{CString, c_char, c_int, c_ulong, c_void};
    use std::os::unix::ffi::OsStringExt;
    use std::sync::LazyLock;

    const RTLD_NOW: c_int = 2;
    const AT_SECURE: c_ulong = 23;

    unsafe extern "C" {
        fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
        fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
        safe fn getauxval(what: c_ulong) -> c_ulong;
    }

    type Begin = unsafe extern "C" fn(*const c_char) -> u64;
    type End = extern "C" fn(u64);

    static MARKS: LazyLock<Option<(Begin, End)>> = LazyLock::new(|| {
        // A set-user-id program must not load a library that its caller chooses.
        let path = std::env::var_os("KERNELSCOPE_RANGES").filter(|_| getauxval(AT_SECURE) == 0)?;
        let path = CString::new(path.into_vec()).ok().filter(|path| !path.is_empty())?;
        // SAFETY: `kernelscope run` names its agent, whose two functions have these types. The
        // agent is never unloaded, and a symbol that is missing is null, which is `None`.
        unsafe {
            let library = Some(dlopen(path.as_ptr(), RTLD_NOW)).filter(|it| !it.is_null())?;
            let [begin, end] = [c"kernelscope_begin", c"kernelscope_end_ticket"]
                .map(|name| dlsym(library, name.as_ptr()));
            std::mem::transmute::<*mut c_void, Option<Begin>>(begin)
                .zip(std::mem::transmute::<*mut c_void, Option<End>>(end))
        }
    });

    #[inline]
    pub(super) fn begin(name: &str) -> Option<u64> {
        let (begin, _) = (*MARKS)?;
        let name = [name.as_bytes(), b"\0"].concat();
        // SAFETY: the name ends in a NUL.
        Some(unsafe { begin(name.as_ptr().cast()) })
    }

    pub(super) fn end(ticket: u64) {
        MARKS.iter().for_each(|(_, end)| end(ticket));
    }
}

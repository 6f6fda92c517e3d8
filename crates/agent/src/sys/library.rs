//! Opens shared libraries and finds their functions, without leaving an error for the program's `dlerror`.

use std::ffi::{CStr, CString, c_int, c_void};

/// A loaded library. It is never unloaded.
#[derive(Clone, Copy)]
pub(crate) struct Library(*mut c_void);

// SAFETY: any thread may use a handle of `dlopen`'s.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// The program and all libraries with global symbols, in the order in which the dynamic linker searches them.
    pub(crate) const GLOBAL: Self = Self(libc::RTLD_DEFAULT);

    pub(crate) fn open(path: &[u8], flags: c_int) -> Option<Self> {
        let path = CString::new(path).ok()?;
        // SAFETY: `path` is a C string. A failure's message is cleared, or the program could see
        // it.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags);
            libc::dlerror();
            (!handle.is_null()).then_some(Self(handle))
        }
    }

    pub(crate) fn address(self, name: &CStr) -> Option<usize> {
        // SAFETY: the handle is open, and `name` is a C string.
        unsafe {
            let address = libc::dlsym(self.0, name.as_ptr());
            libc::dlerror();
            (!address.is_null()).then(|| address.expose_provenance())
        }
    }

    /// # Safety
    /// `F` must be the function's type.
    pub(crate) unsafe fn function<F: Copy>(self, name: &CStr) -> Option<F> {
        // SAFETY: the caller guarantees this.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

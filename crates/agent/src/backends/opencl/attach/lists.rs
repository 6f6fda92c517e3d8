//! Reads a loader's list of libraries from the environment, and undoes the harm of being in it.
//!
//! The CUDA toolkit's loader and ocl-icd split their lists in place, by writing a NUL over each
//! colon as they reach it. When they call the agent, the variable seems to end after the agent's own
//! entry. Left so, it would keep the user's first library from every child process and from any
//! second loader. So the agent puts that one colon back; the loader is already past it.

use std::ffi::{CStr, c_char, c_void};

/// The entries of the list in `variable`, as they were before a loader began to split it.
pub(super) fn mend(variable: &CStr) -> Vec<Vec<u8>> {
    // SAFETY: a variable's value is a C string, and `continues` checks each further one. The colon
    // goes where the loader wrote a NUL.
    let pieces = unsafe {
        let (mut pieces, value) = (Vec::new(), libc::getenv(variable.as_ptr()));
        let mut next = Some(value).filter(|value| !value.is_null());
        while let Some(start) = next {
            let piece = CStr::from_ptr(start).to_bytes().to_vec();
            next = Some(start.add(piece.len() + 1)).filter(|&after| continues(after));
            pieces.push(piece);
        }
        if let [first, _, ..] = &pieces[..]
            && is_agent(first)
        {
            value.add(first.len()).write(b':' as c_char);
        }
        pieces
    };
    let entries = pieces.iter().flat_map(|piece| piece.split(|&byte| byte == b':'));
    entries.filter(|entry| !entry.is_empty()).map(Vec::from).collect()
}

/// Whether what follows a string's end is more of a list of libraries, and not the next variable.
unsafe fn continues(after: *const c_char) -> bool {
    // SAFETY: the kernel reads the string first, and says so if it is not all in mapped memory.
    unsafe {
        let failure = (libc::access(after, libc::F_OK) != 0).then(|| *libc::__errno_location());
        if matches!(failure, Some(libc::EFAULT | libc::ENAMETOOLONG)) {
            return false;
        }
        let text = CStr::from_ptr(after).to_string_lossy();
        let before_any_folder = text.split('/').next().unwrap_or_default();
        text.contains(".so") && !before_any_folder.contains('=')
    }
}

/// Whether an entry names this library.
pub(super) fn is_agent(entry: &[u8]) -> bool {
    // SAFETY: `dladdr` fills `own` when it succeeds.
    unsafe {
        let mut own = std::mem::zeroed();
        libc::dladdr(is_agent as *const c_void, &mut own) != 0
            && CStr::from_ptr(own.dli_fname).to_bytes() == entry
    }
}

//! Opens files in a process that has used up its file descriptors.

use crate::sys::guard::contain;
use crate::sys::threads::without_signals;
use std::ffi::{c_uint, c_void};
use std::ptr::{from_mut, null, null_mut};

/// Runs `work` on a thread with an empty descriptor table of its own. This needs Linux 5.9 or
/// later.
///
/// The thread is created with pthreads directly. The standard library's threads take the dynamic
/// loader's lock as they start, and a thread that is waiting for the caller may hold that lock.
pub(super) fn with_own_table<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    type Task<'a> = &'a mut (dyn FnMut() + Send);

    extern "C" fn start(task: *mut c_void) -> *mut c_void {
        // SAFETY: with this flag the call first gives the thread its own table, so the program's descriptors
        // stay open. `task` is the caller's, which does not touch it until this thread has ended.
        unsafe {
            let (first, flags): (c_uint, c_uint) = (0, libc::CLOSE_RANGE_UNSHARE);
            if libc::syscall(libc::SYS_close_range, first, c_uint::MAX, flags) == 0 {
                (*task.cast::<Task<'_>>())();
            }
        }
        null_mut()
    }

    let (mut work, mut result) = (Some(work), None);
    let mut task: Task<'_> = &mut || result = work.take().and_then(contain);
    // SAFETY: the thread is joined before `task` is dropped.
    without_signals(|| unsafe {
        let mut thread = std::mem::zeroed();
        if libc::pthread_create(&mut thread, null(), start, from_mut(&mut task).cast()) == 0 {
            libc::pthread_join(thread, null_mut());
        }
    });
    result
}

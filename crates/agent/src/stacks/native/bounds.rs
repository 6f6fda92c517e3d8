//! Decides which stack addresses a walk may read.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr::with_exposed_provenance;

/// No processor has smaller pages.
const PAGE: usize = 4 << 10;
/// Linux keeps at least this much address space free for the main thread's stack.
const MAIN_STACK_GAP: usize = 127 << 20;
/// A stack that the program allocated itself, such as a fibre's, is followed this far.
const MOST_FOREIGN_BYTES: usize = 256 << 20;
/// An interrupted function may keep this many bytes below its stack pointer.
const RED_ZONE: usize = 128;

unsafe extern "C" {
    /// The main thread's stack pointer when the process started.
    static __libc_stack_end: *const c_void;
}

/// The stack that the thread was started on.
#[derive(Default)]
pub(super) struct ThreadStack(Option<Range<usize>>);

impl ThreadStack {
    /// The bounds of a walk that starts at this thread's present stack pointer.
    pub(super) fn bounds(&mut self, sp: usize) -> Bounds {
        let own = self.0.get_or_insert_with(|| find().unwrap_or_default()).clone();
        match own.contains(&sp) {
            true => Bounds { readable: sp..own.end, limit: own.end, own },
            false => Bounds::unverified(sp, own),
        }
    }
}

/// In the child of a fork by another thread, this gives the main stack, and the thread's own stack counts as foreign.
fn find() -> Option<Range<usize>> {
    // SAFETY: each call gets room for its output, and the attributes are destroyed once.
    unsafe {
        // For the main thread, `pthread_getattr_np` would parse all of /proc/self/maps.
        if libc::syscall(libc::SYS_gettid) == libc::getpid().into() {
            let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
            let end = __libc_stack_end.addr();
            return Some(end.saturating_sub(MAIN_STACK_GAP.min(limit.rlim_cur as usize))..end);
        }
        let (mut attributes, mut start, mut size) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        (libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0).then(|| {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
            start.addr()..start.addr() + size
        })
    }
}

/// The part of one stack that lies above a stack pointer.
pub(super) struct Bounds {
    /// Known to be readable. It grows a page at a time up to `limit`, and so stops at a guard page or a hole.
    readable: Range<usize>,
    limit: usize,
    own: Range<usize>,
}

impl Bounds {
    fn unverified(start: usize, own: Range<usize>) -> Self {
        let limit =
            if own.contains(&start) { own.end } else { start.saturating_add(MOST_FOREIGN_BYTES) };
        Self { readable: start..start, limit, own }
    }

    /// Continues at the stack pointer that a signal interrupted, which may be on another stack.
    pub(super) fn leave_signal_handler(&mut self, sp: usize) {
        if !self.readable.contains(&sp) {
            *self = Self::unverified(sp.saturating_sub(RED_ZONE), self.own.clone());
        }
    }

    /// Continues on the thread's own stack, if a frame on a foreign stack says that its caller is there.
    pub(super) fn return_to_own_stack(&mut self, sp: usize) -> bool {
        let is_return = !self.own.contains(&self.readable.start) && self.own.contains(&sp);
        if is_return {
            *self = Self::unverified(sp.saturating_sub(RED_ZONE), self.own.clone());
        }
        is_return
    }

    pub(super) fn read(&mut self, address: usize) -> Option<usize> {
        let end = address.checked_add(size_of::<usize>())?;
        if address < self.readable.start
            || end > self.limit
            || !address.is_multiple_of(align_of::<usize>())
        {
            return None;
        }
        while self.readable.end < end {
            let page = self.readable.end / PAGE * PAGE;
            self.readable.end = is_readable(page).then(|| page + PAGE)?;
        }
        // SAFETY: the word is aligned, and on a readable page.
        Some(unsafe { with_exposed_provenance::<usize>(address).read_volatile() })
    }
}

/// Asks the kernel to read the page that holds `address`. A futex does that in every sandbox.
pub(super) fn is_readable(address: usize) -> bool {
    let word = address / PAGE * PAGE;
    let requeue = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the call compares the word, and then wakes and moves no waiters.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, word, requeue, 0usize, 0usize, word, 0usize) };
    result == 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
}

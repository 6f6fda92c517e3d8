//! Keeps the agent from adding leaks to a leak checker's report, and from hiding the program's.
//!
//! A hash table points into the middle of its block, which Valgrind's Memcheck reports as "possibly lost". So under
//! Memcheck, the agent's allocator keeps a pointer to the start of each block.

use crate::sys::registry::spread;
use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CStr;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU8};

/// A handle's address in a form that a leak checker does not take for a pointer. Tables use this form as their key,
/// since the address itself would make an object that the program has leaked seem reachable.
#[inline(always)]
pub(crate) fn masked<H>(handle: *mut H) -> usize {
    !handle.addr()
}

/// Whether the process runs under Memcheck, which preloads a library of its own.
#[inline]
pub(crate) fn is_under_memcheck() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    #[cold]
    fn find_out() -> bool {
        // SAFETY: a variable's value is a C string. `std::env` would allocate.
        let preloaded = unsafe {
            let value = libc::getenv(c"LD_PRELOAD".as_ptr());
            (!value.is_null()).then(|| CStr::from_ptr(value).to_bytes())
        };
        let library = b"vgpreload_memcheck";
        let answer = preloaded.is_some_and(|it| it.windows(library.len()).any(|it| it == library));
        ANSWER.store(answer.into(), Relaxed);
        answer
    }
    match ANSWER.load(Relaxed) {
        UNKNOWN => find_out(),
        answer => answer != 0,
    }
}

/// Several times the number of blocks that the agent has allocated when it reaches its limit on names. The pages are
/// touched only under Memcheck.
const PLACES: usize = 1 << 19;
const PROBES: usize = 64;
/// The table has no lock, since a fork could leave a lock held.
static BLOCKS: [AtomicPtr<u8>; PLACES] = [const { AtomicPtr::new(null_mut()) }; PLACES];

/// Replaces `old` with `new` in one of the places for `block`.
#[inline]
fn exchange(block: *mut u8, old: *mut u8, new: *mut u8) {
    if is_under_memcheck() {
        let home = spread(block.addr(), PLACES);
        let mut places = (0..PROBES).map(|step| &BLOCKS[(home + step) % PLACES]);
        places.any(|place| place.compare_exchange(old, new, Relaxed, Relaxed).is_ok());
    }
}

fn remember(block: *mut u8) -> *mut u8 {
    exchange(block, null_mut(), block);
    block
}

fn forget(block: *mut u8) -> *mut u8 {
    exchange(block, block, null_mut());
    block
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller guarantees this.
        remember(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller guarantees this.
        remember(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller guarantees this.
        remember(unsafe { System.realloc(forget(block), layout, bytes) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller guarantees this.
        unsafe { System.dealloc(forget(block), layout) }
    }
}

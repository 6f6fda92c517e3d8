//! Allocates CUPTI's buffers without changing how the program's own `malloc` behaves.

use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The size of the largest buffer. On an H100 each buffer costs the program about 130 µs, whatever its size.
pub(super) const MAX_BYTES: usize = 512 << 10;
/// Freeing a larger block would raise `malloc`'s mmap threshold.
const MAX_HEAP_BYTES: usize = 120 << 10;

/// Spare mappings of [`MAX_BYTES`], whose pages are already resident.
static SPARES: [AtomicPtr<u8>; 4] = [const { AtomicPtr::new(null_mut()) }; 4];

/// Allocates at most [`MAX_BYTES`] of zeroed memory, aligned for records. Returns null on failure.
pub(super) fn take(bytes: usize) -> *mut u8 {
    if bytes <= MAX_HEAP_BYTES {
        // SAFETY: this takes only numbers.
        return unsafe { libc::calloc(1, bytes) }.cast();
    }
    let mut spares = SPARES.iter().map(|it| it.swap(null_mut(), Acquire));
    spares.find(|it| !it.is_null()).unwrap_or_else(|| {
        let (access, sort) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the system picks an address that is free.
        let mapped = unsafe { libc::mmap(null_mut(), MAX_BYTES, access, sort, -1, 0) };
        if mapped == libc::MAP_FAILED { null_mut() } else { mapped.cast() }
    })
}

/// # Safety
/// `memory` must be what [`take`] gave for `bytes`, and no longer in use. Only its first
/// `used_bytes` may have been written.
pub(super) unsafe fn give_back(memory: *mut u8, bytes: usize, used_bytes: usize) {
    let keeps =
        |it: &AtomicPtr<u8>| it.compare_exchange(null_mut(), memory, Release, Relaxed).is_ok();
    // SAFETY: it goes back where it came from.
    unsafe {
        if bytes <= MAX_HEAP_BYTES {
            return libc::free(memory.cast());
        }
        memory.write_bytes(0, used_bytes);
        if !SPARES.iter().any(keeps) {
            libc::munmap(memory.cast(), MAX_BYTES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_zeroed_and_apart_and_a_few_mappings_are_kept() {
        let sizes = [8, MAX_HEAP_BYTES, MAX_HEAP_BYTES + 8, MAX_BYTES].repeat(4);
        for _ in 0..3 {
            let taken: Vec<_> = sizes.iter().map(|&bytes| (take(bytes), bytes)).collect();
            assert!(SPARES.iter().all(|it| it.load(Relaxed).is_null()));
            // SAFETY: each has this much room, until it is given back.
            unsafe {
                for (mark, &(at, bytes)) in (1..).zip(&taken) {
                    assert!(std::slice::from_raw_parts(at, bytes).iter().all(|&it| it == 0));
                    at.write_bytes(mark, bytes);
                }
                for (mark, (at, bytes)) in (1..).zip(taken) {
                    assert!(std::slice::from_raw_parts(at, bytes).iter().all(|&it| it == mark));
                    give_back(at, bytes, bytes);
                }
            }
            assert!(SPARES.iter().all(|it| !it.load(Relaxed).is_null()));
        }
    }
}

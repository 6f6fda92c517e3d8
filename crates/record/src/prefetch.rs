//! Asks the processor for memory ahead of its use.

const LINE_BYTES: usize = 64;

/// Fetches the cache lines of a `T` that this thread will soon write. The address need not be valid.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch_for_writing<T>(value: *const T) {
    for offset in (0..size_of::<T>()).step_by(LINE_BYTES) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch changes nothing and never faults. Processors that lack this instruction ignore it.
        unsafe {
            let line = value.wrapping_byte_add(offset);
            std::arch::asm!("prefetchw [{0}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }
}

//! Plain reads of the interpreter's memory, and the hash that fingerprints are made with.

use std::ptr::with_exposed_provenance;

/// # Safety
/// A `T` must be at `address`, aligned.
#[inline(always)]
pub(super) unsafe fn read<T: Copy>(address: usize) -> T {
    // SAFETY: the caller guarantees this.
    unsafe { with_exposed_provenance::<T>(address).read_volatile() }
}

/// # Safety
/// The bytes must stay allocated and unchanged during `'a`.
pub(super) unsafe fn bytes<'a>(address: usize, length: usize) -> &'a [u8] {
    // SAFETY: the caller guarantees this.
    unsafe { std::slice::from_raw_parts(with_exposed_provenance(address), length) }
}

/// Adds a word to a hash.
#[inline(always)]
pub(super) fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

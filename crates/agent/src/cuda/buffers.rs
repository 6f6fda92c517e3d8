//! Lends CUPTI buffers, and takes in the records that come back in them.
//!
//! CUPTI keeps a buffer until all its commands have ended, and a busy device always has one that has
//! not. So only full buffers come back, and they are sized to fill in some tens of milliseconds.

use super::room::{self, MOST_BYTES};
use super::writer;
use crate::guard::{contain, quietly};
use crate::recorder;
use kernelscope_record::clock::now_ns;
use kernelscope_record::control::Field;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Room for about 30 launches.
const LEAST_BYTES: usize = 8 << 10;
const QUICK_NS: u64 = 20_000_000;
const SLOW_NS: u64 = 50_000_000;
/// With more than this lent, CUPTI is left to drop records, and they are counted.
const MOST_LENT_BYTES: usize = 256 << 20;
/// So much, with none given back for so long, is held up by a kernel that does not end.
const STUCK: (usize, u64) = (32 << 20, 1_000_000_000);

static NEXT_BYTES: AtomicUsize = AtomicUsize::new(LEAST_BYTES);
static LAST_LENT_NS: AtomicU64 = AtomicU64::new(0);
static LAST_BACK_NS: AtomicU64 = AtomicU64::new(0);
static LENT_BYTES: AtomicUsize = AtomicUsize::new(0);

fn next_bytes(last_bytes: usize, since_ns: u64) -> usize {
    match since_ns {
        ..QUICK_NS => (2 * last_bytes).min(MOST_BYTES),
        QUICK_NS..SLOW_NS => last_bytes,
        _ => (last_bytes / (since_ns / SLOW_NS + 1) as usize).next_multiple_of(8).max(LEAST_BYTES),
    }
}

pub(super) fn are_all_back() -> bool {
    LENT_BYTES.load(Relaxed) == 0
}

/// A thread's buffers come back in order, so one such kernel holds up all that its thread does later.
pub(super) fn are_stuck() -> bool {
    LENT_BYTES.load(Relaxed) >= STUCK.0
        && now_ns().saturating_sub(LAST_BACK_NS.load(Relaxed)) >= STUCK.1
}

pub(super) unsafe extern "C" fn lend(buffer: *mut *mut u8, size: *mut usize, most: *mut usize) {
    let now_ns = now_ns();
    let since_ns = now_ns.saturating_sub(LAST_LENT_NS.swap(now_ns, Relaxed));
    let bytes = next_bytes(NEXT_BYTES.load(Relaxed), since_ns);
    NEXT_BYTES.store(bytes, Relaxed);
    let has_room = LENT_BYTES.load(Relaxed) < MOST_LENT_BYTES;
    // SAFETY: CUPTI's pointers are valid for the writes.
    unsafe {
        let memory = if has_room { quietly(|| room::take(bytes)) } else { std::ptr::null_mut() };
        let bytes = if memory.is_null() { 0 } else { bytes };
        LENT_BYTES.fetch_add(bytes, Relaxed);
        (*buffer, *size, *most) = (memory, bytes, 0);
    }
}

pub(super) unsafe extern "C" fn take_back(
    _context: *mut c_void,
    _stream: u32,
    buffer: *mut u8,
    size: usize,
    used: usize,
) {
    let Some(cupti) = super::cupti().filter(|_| !buffer.is_null()) else { return };
    contain(|| {
        quietly(|| {
            // SAFETY: CUPTI has filled this much of the buffer, and given it back.
            let records = cupti.records(unsafe { std::slice::from_raw_parts_mut(buffer, used) });
            // SAFETY: as above.
            writer::take(cupti, records.filter_map(|it| unsafe { cupti.layout.read(it) }));
            recorder::add(Field::Dropped, cupti.take_dropped());
        });
    });
    // SAFETY: it came from `lend`, with this size.
    quietly(|| unsafe { room::give_back(buffer, size) });
    LENT_BYTES.fetch_sub(size, Relaxed);
    LAST_BACK_NS.store(now_ns(), Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_comes_to_fill_within_the_flush_period_at_any_pace() {
        const LAUNCH_BYTES: u64 = 256;
        for start in [LEAST_BYTES, MOST_BYTES] {
            for launch_ns in [2_000, 10_000, 100_000, 1_000_000, 3_000_000] {
                let fill_ns = |bytes| bytes as u64 / LAUNCH_BYTES * launch_ns;
                let bytes = (0..6).fold(start, |bytes, _| next_bytes(bytes, fill_ns(bytes)));
                assert!(fill_ns(bytes) <= 100_000_000, "{bytes} at {launch_ns}");
                assert!(fill_ns(bytes) >= QUICK_NS || bytes == MOST_BYTES);
            }
        }
    }
}

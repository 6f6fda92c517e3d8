//! The host clock that every process of a recording shares.
#![allow(unsafe_code)]

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicI64, Ordering};

/// The offset from this process's clock to the launcher's.
static SHIFT_NS: AtomicI64 = AtomicI64::new(0);

/// Nanoseconds on the launcher's `CLOCK_MONOTONIC`, which Linux serves without a system call.
#[inline]
pub fn now_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write, and this clock always exists.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    let own_ns = time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;
    own_ns.wrapping_add_signed(SHIFT_NS.load(Ordering::Relaxed))
}

/// How far the clock of this process's time namespace is ahead of the machine's. This allocates nothing, since the
/// child of a fork calls it.
pub fn namespace_offset_ns() -> Option<i64> {
    // The file describes the namespace of the process's children, which can differ from the
    // process's own after `unshare`.
    let namespace = |path| fs::metadata(path).ok().map(|it| it.ino());
    if namespace("/proc/self/ns/time")? != namespace("/proc/self/ns/time_for_children")? {
        return None;
    }
    let mut bytes = [0; 128];
    let length = fs::File::open("/proc/self/timens_offsets").ok()?.read(&mut bytes).ok()?;
    let offsets = str::from_utf8(&bytes[..length]).ok()?;
    // The first line is the monotonic clock's: its name, seconds and nanoseconds.
    let mut numbers = offsets.split_whitespace().skip(1).map(|word| word.parse::<i64>().ok());
    numbers.next()??.checked_mul(1_000_000_000)?.checked_add(numbers.next()??)
}

/// Makes [`now_ns`] give the time of a launcher whose [offset](namespace_offset_ns) is
/// `launcher_offset_ns`.
pub fn follow_launcher(launcher_offset_ns: i64) {
    if let Some(own_offset_ns) = namespace_offset_ns() {
        SHIFT_NS.store(launcher_offset_ns.wrapping_sub(own_offset_ns), Ordering::Relaxed);
    }
}

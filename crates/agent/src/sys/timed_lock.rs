//! A lock that no thread waits for once it has been held too long, so that a thread which is stuck in the driver does
//! not block the program's other threads.

use kernelscope_record::clock::now_ns;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

const FREE: u64 = 0;
/// A waiter yields for this long, and then sleeps between tries.
const SPIN_NS: u64 = 500_000;
const SLEEP: Duration = Duration::from_micros(100);

pub(crate) struct TimedLock {
    /// When the holder took the lock.
    taken_ns: AtomicU64,
    timeout_ns: u64,
}

impl TimedLock {
    pub(crate) const fn new(timeout_ns: u64) -> Self {
        Self { taken_ns: AtomicU64::new(FREE), timeout_ns }
    }

    /// Waits for the lock, and returns whether the thread got it.
    pub(crate) fn lock(&self) -> bool {
        loop {
            let now_ns = now_ns();
            match self.taken_ns.compare_exchange(FREE, now_ns, Acquire, Acquire) {
                Ok(_) => return true,
                Err(taken_ns) => match now_ns.saturating_sub(taken_ns) {
                    held_ns if held_ns >= self.timeout_ns => return false,
                    ..SPIN_NS => std::thread::yield_now(),
                    _ => std::thread::sleep(SLEEP),
                },
            }
        }
    }

    pub(crate) fn unlock(&self) {
        self.taken_ns.store(FREE, Release);
    }
}

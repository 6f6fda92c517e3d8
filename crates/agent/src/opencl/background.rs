//! Keeps the agent's own threads out of the driver at exit.

use super::thread::Thread;
use crate::guard::contain;
use crate::recorder::now_ns;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};

const PATIENCE_AT_EXIT_NS: u64 = 2_000_000_000;

static IN_DRIVER: AtomicU32 = AtomicU32::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// Runs work that calls the driver, or gives false if the process is exiting.
pub(super) fn in_driver(work: impl FnOnce(&Thread)) -> bool {
    IN_DRIVER.fetch_add(1, SeqCst);
    let may = !EXITING.load(SeqCst);
    if may {
        Thread::with(|thread| contain(|| work(thread)));
    }
    _ = IN_DRIVER.fetch_update(SeqCst, SeqCst, |threads| threads.checked_sub(1));
    may
}

/// Keeps the threads out of the driver, which is about to be taken apart.
pub(super) fn stop_for_exit() {
    if EXITING.swap(true, SeqCst) {
        return;
    }
    let deadline = now_ns() + PATIENCE_AT_EXIT_NS;
    while IN_DRIVER.load(SeqCst) != 0 && now_ns() < deadline {
        std::thread::yield_now();
    }
}

/// The child of a fork has no such threads.
pub(super) fn start_child() {
    IN_DRIVER.store(0, SeqCst);
}

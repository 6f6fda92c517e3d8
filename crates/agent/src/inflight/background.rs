//! Keeps the agent's own threads out of the driver at exit.

use crate::recorder::now_ns;
use crate::sys::checkers::leaks::is_under_memcheck;
use crate::sys::guard::contain;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::JoinHandle;

const EXIT_TIMEOUT_NS: u64 = 2_000_000_000;

static IN_DRIVER: AtomicU32 = AtomicU32::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);
/// Memcheck reports a leak for each thread that outlives the program, so under Memcheck the agent's threads are joined
/// at exit. The lock is taken only with `try_lock`, since a fork can leave it held.
static TO_JOIN: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

/// Starts a thread that ends soon once the process [is exiting](is_exiting), and returns whether that worked.
pub(crate) fn spawn(work: fn()) -> bool {
    // A paused child must stay at one thread.
    let thread = (!crate::sys::fork::is_paused()).then(|| crate::sys::threads::start(work));
    let Some(Some(thread)) = thread else { return false };
    if is_under_memcheck()
        && let Ok(mut threads) = TO_JOIN.try_lock()
    {
        threads.retain(|thread| !thread.is_finished());
        threads.push(thread);
    }
    true
}

pub(crate) fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// Runs work that calls the driver, or returns false if the process is exiting.
pub(crate) fn in_driver(work: impl FnOnce()) -> bool {
    IN_DRIVER.fetch_add(1, SeqCst);
    let may = !is_exiting();
    if may {
        contain(work);
    }
    _ = IN_DRIVER.fetch_update(SeqCst, SeqCst, |threads| threads.checked_sub(1));
    may
}

/// Keeps the agent's threads out of the driver, which is about to shut down.
pub(crate) fn stop_for_exit() {
    if EXITING.swap(true, SeqCst) {
        return;
    }
    let deadline = now_ns() + EXIT_TIMEOUT_NS;
    while IN_DRIVER.load(SeqCst) != 0 && now_ns() < deadline {
        std::thread::yield_now();
    }
    if IN_DRIVER.load(SeqCst) == 0
        && let Ok(mut threads) = TO_JOIN.try_lock()
    {
        threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// The child of a fork has no such threads.
pub(crate) fn leave_parent() {
    IN_DRIVER.store(0, SeqCst);
    if let Ok(mut threads) = TO_JOIN.try_lock() {
        threads.drain(..).for_each(std::mem::forget);
    }
}

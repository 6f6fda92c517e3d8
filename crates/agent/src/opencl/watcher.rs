//! Reads the states of commands while the program is in a long wait.
//!
//! A thread that is stuck in `clFinish` reads none, so the trace could not tell the command that
//! hangs from those that ended before it. The watcher is a thread that only asks, which OpenCL allows
//! from any thread. It asks only while one of the program's is in the driver too, and it ends soon
//! after the last wait, since a process lives as long as any of its threads.

use super::queue::{self, Queue};
use super::thread::Thread;
use super::{background, settle};
use crate::guard::contain;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

const NAP: Duration = Duration::from_millis(100);
/// It ends when it has found nobody waiting this many times in a row.
const IDLE_NAPS: u32 = 3;

static RUNNING: AtomicBool = AtomicBool::new(false);
static ON_NO_SINGLE_QUEUE: Waiters =
    Waiters { count: AtomicI32::new(0), met: AtomicBool::new(false) };

/// The threads that wait on one queue.
#[derive(Default)]
pub(super) struct Waiters {
    count: AtomicI32,
    /// Whether the watcher has found some since there last were none.
    met: AtomicBool,
}

impl Waiters {
    fn all() -> impl Iterator<Item = &'static Self> {
        queue::all().map(|queue| &queue.waiters).chain([&ON_NO_SINGLE_QUEUE])
    }

    fn any(&self) -> bool {
        self.count.load(SeqCst) > 0
    }
}

/// A wait in progress.
pub(super) struct Watched(&'static Waiters);

impl Watched {
    /// Begins a wait for commands of `queue`, or of any.
    #[inline]
    pub(super) fn begin(thread: &Thread, queue: Option<&'static Queue>) -> Self {
        let waiters = queue.map_or(&ON_NO_SINGLE_QUEUE, |queue| &queue.waiters);
        if waiters.count.fetch_add(1, SeqCst) == 0 {
            waiters.met.store(false, Relaxed);
        }
        if !RUNNING.load(SeqCst) {
            contain(|| start_if_needed(thread, queue));
        }
        Self(waiters)
    }
}

impl Drop for Watched {
    #[inline]
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Relaxed);
    }
}

#[inline(never)]
fn start_if_needed(thread: &Thread, queue: Option<&Queue>) {
    let is_needed = queue.is_none_or(|it| it.waits_for_others() || !settle::has_ended(thread, it));
    // Where a limit refuses the thread, it is not tried again at every wait.
    if is_needed && !RUNNING.swap(true, SeqCst) {
        background::spawn(watch);
    }
}

fn watch() {
    let mut idle_naps = 0;
    loop {
        std::thread::sleep(NAP);
        let (mut is_long, mut is_idle) = (false, true);
        for waiters in Waiters::all().filter(|it| it.any()) {
            is_long |= waiters.met.swap(true, Relaxed);
            is_idle = false;
        }
        if background::is_exiting() || (is_long && !background::in_driver(settle::glance)) {
            return;
        }
        idle_naps = if is_idle { idle_naps + 1 } else { 0 };
        if idle_naps >= IDLE_NAPS {
            RUNNING.store(false, SeqCst);
            // A wait that begins just now is either seen here, or starts another thread.
            if !Waiters::all().any(Waiters::any) || RUNNING.swap(true, SeqCst) {
                return;
            }
        }
    }
}

/// The child of a fork has no such thread, and none that waits.
pub(super) fn start_child() {
    RUNNING.store(false, SeqCst);
    Waiters::all().for_each(|waiters| waiters.count.store(0, SeqCst));
}

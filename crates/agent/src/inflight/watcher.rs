//! Reads the states of commands while the program is in a long wait.
//!
//! A thread that is stuck in a wait polls nothing, so the trace could not tell the command that hangs from the commands
//! that ended before it. The watcher is a thread that only queries statuses, which the API must allow from any thread.
//! The watcher queries only while one of the program's threads is in the driver too. It exits soon after the last wait,
//! since a process lives as long as any of its threads.

use super::Polled;
use super::queue::{self, Queue};
use super::{background, poll};
use crate::sys::guard::contain;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

const PERIOD: Duration = Duration::from_millis(100);
/// The watcher exits when it has found no waiting thread this many times in a row.
const IDLE_PERIODS: u32 = 3;

pub(super) struct State {
    is_running: AtomicBool,
    on_no_single_queue: Waiters,
}

impl State {
    pub(super) const fn new() -> Self {
        let on_no_single_queue = Waiters { count: AtomicI32::new(0), met: AtomicBool::new(false) };
        Self { is_running: AtomicBool::new(false), on_no_single_queue }
    }
}

fn is_running<B: Polled>() -> &'static AtomicBool {
    &B::shared().watcher.is_running
}

/// The threads that wait on one queue.
#[derive(Default)]
pub(crate) struct Waiters {
    count: AtomicI32,
    /// Whether the watcher has seen a waiting thread since the count was last zero.
    met: AtomicBool,
}

impl Waiters {
    fn all<B: Polled>() -> impl Iterator<Item = &'static Self> {
        queue::all::<B>()
            .map(|queue| &queue.waiters)
            .chain([&B::shared().watcher.on_no_single_queue])
    }

    fn any(&self) -> bool {
        self.count.load(SeqCst) > 0
    }
}

/// A wait in progress.
pub(crate) struct Watched(&'static Waiters);

impl Watched {
    /// Begins a wait for commands on `queue`, or on any queue if `queue` is `None`.
    #[inline]
    pub(crate) fn begin<B: Polled>(queue: Option<&'static Queue<B>>) -> Self {
        let waiters = queue.map_or(&B::shared().watcher.on_no_single_queue, |queue| &queue.waiters);
        if waiters.count.fetch_add(1, SeqCst) == 0 {
            waiters.met.store(false, Relaxed);
        }
        if !is_running::<B>().load(SeqCst) {
            contain(|| start_if_needed(queue));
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
fn start_if_needed<B: Polled>(queue: Option<&Queue<B>>) {
    let is_needed = queue.is_none_or(|it| it.waits_for_others() || !poll::has_ended(it));
    // If a resource limit prevents starting the thread, later waits do not retry.
    if is_needed && !is_running::<B>().swap(true, SeqCst) {
        background::spawn(watch::<B>);
    }
}

fn watch<B: Polled>() {
    let mut idle_periods = 0;
    loop {
        std::thread::sleep(PERIOD);
        let (mut is_long, mut is_idle) = (false, true);
        for waiters in Waiters::all::<B>().filter(|it| it.any()) {
            is_long |= waiters.met.swap(true, Relaxed);
            is_idle = false;
        }
        if background::is_exiting()
            || (is_long && !background::in_driver(poll::status_of_stale::<B>))
        {
            return;
        }
        idle_periods = if is_idle { idle_periods + 1 } else { 0 };
        if idle_periods >= IDLE_PERIODS {
            is_running::<B>().store(false, SeqCst);
            // A wait that begins just now is either seen here, or starts another thread.
            if !Waiters::all::<B>().any(Waiters::any) || is_running::<B>().swap(true, SeqCst) {
                return;
            }
        }
    }
}

/// The child of a fork has no watcher and no waiting threads.
pub(crate) fn start_child<B: Polled>() {
    is_running::<B>().store(false, SeqCst);
    Waiters::all::<B>().for_each(|waiters| waiters.count.store(0, SeqCst));
}

//! Lets go of the events of queues that the program released with work in flight.
//!
//! An event keeps its context alive, and the program may never call again. Once it has released a
//! context, somebody must release those events when they end. A callback cannot: NVIDIA's driver
//! crashes when a context's last reference goes on its callback thread. So in this case the
//! agent has a thread of its own, for as long as that work lasts.

use super::settle::{self, Look};
use super::{background, queue};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const LONGEST_NAP: Duration = Duration::from_millis(50);

static CONTEXT_RELEASED: AtomicBool = AtomicBool::new(false);
static RUNNING: AtomicBool = AtomicBool::new(false);

fn orphans() -> impl Iterator<Item = &'static queue::Queue> {
    queue::all().filter(|queue| queue.is_released() && !queue.backlog.is_idle())
}

pub(super) fn note_context_released() {
    // From then on, the release of each queue is noted.
    if !CONTEXT_RELEASED.swap(true, SeqCst) && orphans().next().is_some() {
        start();
    }
}

pub(super) fn note_queue_released(queue: &queue::Queue) {
    // The queue is marked as released. Either the first release of a context sees that, or this sees the release.
    std::sync::atomic::fence(SeqCst);
    if CONTEXT_RELEASED.load(SeqCst) && !queue.backlog.is_idle() {
        start();
    }
}

fn start() {
    if !RUNNING.swap(true, SeqCst) && !background::spawn(reap) {
        RUNNING.store(false, SeqCst);
    }
}

fn reap() {
    let mut nap = Duration::from_micros(200);
    loop {
        std::thread::sleep(nap);
        nap = (nap * 5 / 4).min(LONGEST_NAP);
        let exiting = !background::in_driver(|thread| {
            orphans().for_each(|queue| settle::one(thread, queue, Look::ROUTINE));
        });
        RUNNING.store(false, SeqCst);
        // A queue that is orphaned just now is either seen here, or starts another thread.
        if exiting || orphans().next().is_none() || RUNNING.swap(true, SeqCst) {
            return;
        }
    }
}

/// The child of a fork has no such thread.
pub(super) fn start_child() {
    RUNNING.store(false, SeqCst);
}

//! Releases the handles of queues that the program released with work in flight.
//!
//! An OpenCL event keeps its context alive, and the program may make no further call. So once the program has released
//! a context, the agent must release its events when their commands end. A callback cannot do that: NVIDIA's driver
//! crashes when a context's last reference is released on its callback thread. So the agent runs a thread until those
//! commands have ended.

use super::Polled;
use super::poll::{self, Poll};
use super::{background, queue};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const MAX_PERIOD: Duration = Duration::from_millis(50);

pub(super) struct State {
    has_released_context: AtomicBool,
    is_running: AtomicBool,
}

impl State {
    pub(super) const fn new() -> Self {
        Self { has_released_context: AtomicBool::new(false), is_running: AtomicBool::new(false) }
    }
}

fn orphans<B: Polled>() -> impl Iterator<Item = &'static queue::Queue<B>> {
    queue::all::<B>().filter(|queue| queue.is_released() && !queue.backlog.is_idle())
}

pub(crate) fn note_context_released<B: Polled>() {
    // From then on, the release of each queue is noted.
    if !B::shared().reaper.has_released_context.swap(true, SeqCst)
        && orphans::<B>().next().is_some()
    {
        start::<B>();
    }
}

pub(crate) fn note_queue_released<B: Polled>(queue: &queue::Queue<B>) {
    // The queue is already marked as released. Either the first release of a context sees the mark, or this call sees
    // that release.
    std::sync::atomic::fence(SeqCst);
    if B::shared().reaper.has_released_context.load(SeqCst) && !queue.backlog.is_idle() {
        start::<B>();
    }
}

fn start<B: Polled>() {
    if !B::shared().reaper.is_running.swap(true, SeqCst) && !background::spawn(reap::<B>) {
        B::shared().reaper.is_running.store(false, SeqCst);
    }
}

fn reap<B: Polled>() {
    let mut period = Duration::from_micros(200);
    loop {
        std::thread::sleep(period);
        period = (period * 5 / 4).min(MAX_PERIOD);
        let exiting = !background::in_driver(|| {
            orphans::<B>().for_each(|queue| poll::queue(queue, Poll::ROUTINE));
        });
        B::shared().reaper.is_running.store(false, SeqCst);
        // A queue that is orphaned just now is either seen here, or starts another thread.
        if exiting
            || orphans::<B>().next().is_none()
            || B::shared().reaper.is_running.swap(true, SeqCst)
        {
            return;
        }
    }
}

/// The child of a fork has no such thread.
pub(crate) fn start_child<B: Polled>() {
    B::shared().reaper.is_running.store(false, SeqCst);
}

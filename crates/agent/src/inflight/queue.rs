//! What polling needs to know of each queue.
//!
//! A [`Queue`] is never freed, only reused for another of the API's queues, so references need no counting. The worst
//! that a stale reference can cause is a needless poll.

use super::Polled;
use super::backlog::Backlog;
use super::watcher::Waiters;
use crate::recorder::{SKEW_NS, now_ns};
use kernelscope_record::{DeviceId, QueueId};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicU32, AtomicU64};

/// The oldest queues, which every poll of all queues visits.
pub(super) const FEW_QUEUES: usize = 16;

#[derive(Default)]
pub(crate) struct Queue<B: Polled> {
    pub(crate) api: B::QueueState,
    id: AtomicU32,
    device: AtomicU16,
    in_order: AtomicBool,
    /// When a command that may not have ended last waited for another queue, or zero.
    crossed_ns: AtomicU64,
    /// The program holds no reference to the queue.
    released: AtomicBool,
    pub(crate) backlog: Backlog<B>,
    pub(super) waiters: Waiters,
    /// How many older queues there are.
    pub(super) position: usize,
    next: Option<&'static Self>,
}

/// A backend's queues, newest first. Reading the list takes no lock.
pub(crate) struct QueueList<B: Polled> {
    newest: AtomicPtr<Queue<B>>,
    newest_of_few: AtomicPtr<Queue<B>>,
}

impl<B: Polled> QueueList<B> {
    pub(super) const fn new() -> Self {
        use std::ptr::null_mut;
        Self { newest: AtomicPtr::new(null_mut()), newest_of_few: AtomicPtr::new(null_mut()) }
    }

    /// Adds a queue. The caller's lock must keep other threads from adding one at the same time.
    pub(crate) fn push(&self) -> &'static Queue<B> {
        let next = starting_at(&self.newest).next();
        let position = next.map_or(0, |next| next.position + 1);
        let queue = Box::leak(Box::new(Queue { position, next, ..Queue::default() }));
        if position < FEW_QUEUES {
            self.newest_of_few.store(queue, Release);
        }
        self.newest.store(queue, Release);
        queue
    }
}

fn starting_at<B: Polled>(
    first: &AtomicPtr<Queue<B>>,
) -> impl Iterator<Item = &'static Queue<B>> + use<B> {
    // SAFETY: the pointer is null or from a leaked box.
    std::iter::successors(unsafe { first.load(Acquire).as_ref() }, |queue| queue.next)
}

pub(super) fn all<B: Polled>() -> impl Iterator<Item = &'static Queue<B>> {
    starting_at(&B::shared().queues.newest)
}

/// The oldest [`FEW_QUEUES`].
pub(super) fn oldest_few<B: Polled>() -> impl Iterator<Item = &'static Queue<B>> {
    starting_at(&B::shared().queues.newest_of_few)
}

pub(super) fn are_few<B: Polled>() -> bool {
    let QueueList { newest, newest_of_few } = &B::shared().queues;
    newest.load(Relaxed) == newest_of_few.load(Relaxed)
}

impl<B: Polled> Queue<B> {
    /// Reuses this entry for a queue that the program has just created.
    pub(crate) fn assign(&self, id: u32, device: Option<DeviceId>) {
        self.id.store(id, Relaxed);
        self.device.store(device.map_or(0, DeviceId::get), Relaxed);
        self.crossed_ns.store(0, Relaxed);
        self.released.store(false, Relaxed);
    }

    #[inline]
    pub(crate) fn id(&self) -> Option<QueueId> {
        QueueId::new(self.id.load(Relaxed))
    }

    #[inline]
    pub(crate) fn device(&self) -> Option<DeviceId> {
        DeviceId::new(self.device.load(Relaxed))
    }

    /// Returns the previous value.
    pub(crate) fn set_released(&self, is_released: bool) -> bool {
        self.released.swap(is_released, Release)
    }

    pub(super) fn is_released(&self) -> bool {
        self.released.load(Acquire)
    }

    pub(crate) fn set_in_order(&self, is_in_order: bool) {
        self.in_order.store(is_in_order, Relaxed);
    }

    #[inline]
    pub(crate) fn is_in_order(&self) -> bool {
        self.in_order.load(Relaxed)
    }

    #[inline]
    pub(crate) fn waits_for_others(&self) -> bool {
        self.crossed_ns.load(Relaxed) != 0
    }

    #[inline]
    pub(crate) fn note_wait_for_other(&self) {
        self.crossed_ns.store(now_ns(), Relaxed);
    }

    /// Notes that the commands whose calls returned by `ended_ns` have ended, with all they waited for.
    pub(crate) fn note_ended_upto(&self, ended_ns: u64) {
        if self.is_in_order() && self.backlog.is_idle() {
            let is_past = |crossed_ns: u64| (crossed_ns + 2 * SKEW_NS < ended_ns).then_some(0);
            _ = self.crossed_ns.fetch_update(Relaxed, Relaxed, is_past);
        }
    }
}

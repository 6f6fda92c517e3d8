//! What the agent knows of each command queue.
//!
//! A [`Queue`] is never freed, only given to another handle, so a reference to one needs no count.
//! The worst that a stale reference can cause is a needless look at pending commands.

use super::backlog::Backlog;
use super::devices;
use super::driver::{Driver, asking, query};
use super::thread::Thread;
use super::watcher::Waiters;
use crate::fork::Held;
use crate::guard::{contain, lock};
use crate::recorder::{SKEW_NS, now_ns};
use crate::registry::spread;
use kernelscope_record::{DeviceId, QueueId};
use opencl_sys::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};

/// Released queues that stay known, because a program can still reach one through its events.
const RELEASED_KEPT: usize = 64;

#[derive(Default)]
pub(super) struct Queue {
    handle: AtomicUsize,
    id: AtomicU32,
    device: AtomicU16,
    /// The driver times this queue's commands.
    timed: AtomicBool,
    /// The program did not ask for that, and must not find out.
    hidden: AtomicBool,
    in_order: AtomicBool,
    /// When a command that may not have ended last waited for another queue, or zero.
    crossed_ns: AtomicU64,
    /// The program holds no reference to it.
    released: AtomicBool,
    /// A wait of `--sync` gave up, and the commands that it waited for may not have ended.
    pub(super) is_overdue: AtomicBool,
    pub(super) backlog: Backlog,
    pub(super) waiters: Waiters,
    next: Option<&'static Queue>,
}

struct Entry {
    queue: &'static Queue,
    references: u32,
    /// The properties that the program gave, where the driver got others.
    asked: Option<Vec<cl_queue_properties>>,
}

struct Queues {
    by_handle: FxHashMap<usize, Entry>,
    released: VecDeque<usize>,
    created: u32,
}

static QUEUES: Mutex<Queues> = Mutex::new(Queues {
    by_handle: FxHashMap::with_hasher(FxBuildHasher),
    released: VecDeque::new(),
    created: 0,
});
static NEWEST: AtomicPtr<Queue> = AtomicPtr::new(std::ptr::null_mut());

pub(super) fn lock_for_fork(held: &mut Held) {
    held.lock(&QUEUES);
}

fn newest() -> Option<&'static Queue> {
    // SAFETY: the pointer is null or from a leaked box.
    unsafe { NEWEST.load(Acquire).as_ref() }
}

/// Every queue, without a lock.
pub(super) fn all() -> impl Iterator<Item = &'static Queue> {
    std::iter::successors(newest(), |queue| queue.next)
}

/// How the agent changed a queue as it was made.
#[derive(Default)]
pub(super) struct Disguise {
    pub(super) added_profiling: bool,
    pub(super) asked: Option<Vec<cl_queue_properties>>,
}

impl Queues {
    fn spare(&mut self, handle: usize) -> &'static Queue {
        self.released.retain(|&released| released != handle);
        if let Some(earlier) = self.by_handle.get(&handle) {
            return earlier.queue;
        }
        let is_idle =
            |old: &usize| self.by_handle.get(old).is_some_and(|it| it.queue.backlog.is_idle());
        if self.released.len() > RELEASED_KEPT
            && let Some(old) = self.released.iter().position(is_idle)
            && let Some(entry) =
                self.released.remove(old).and_then(|old| self.by_handle.remove(&old))
        {
            return entry.queue;
        }
        let queue = Box::leak(Box::new(Queue { next: newest(), ..Queue::default() }));
        NEWEST.store(queue, Release);
        queue
    }
}

impl Queue {
    /// Starts to follow a queue.
    ///
    /// # Safety
    /// `handle` must be a queue of `driver`.
    pub(super) unsafe fn add(
        driver: &Driver,
        handle: cl_command_queue,
        disguise: Disguise,
    ) -> Option<&'static Self> {
        // SAFETY: as this function's.
        let (device, properties) = unsafe {
            let device = query(asking!(driver, clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE)))?;
            let properties =
                query(asking!(driver, clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES)))?;
            // Even after a panic the queue must be known, or its added profiling would show.
            (contain(|| devices::id(driver, device)).flatten(), properties)
        };
        let mut queues = lock(&QUEUES);
        let queue = queues.spare(handle.addr());
        queues.created = queues.created.wrapping_add(1);
        queue.id.store(queues.created, Relaxed);
        queue.device.store(device.map_or(0, DeviceId::get), Relaxed);
        queue.crossed_ns.store(0, Relaxed);
        queue.released.store(false, Relaxed);
        queue.set_properties(properties, disguise.added_profiling);
        queue.handle.store(handle.addr(), Release);
        queues
            .by_handle
            .insert(handle.addr(), Entry { queue, references: 1, asked: disguise.asked });
        Some(queue)
    }

    /// The queue of a handle, if it is known.
    #[inline(always)]
    pub(super) fn find(thread: &Thread, handle: cl_command_queue) -> Option<&'static Self> {
        #[cold]
        fn look_up(handle: cl_command_queue) -> Option<&'static Queue> {
            lock(&QUEUES).by_handle.get(&handle.addr()).map(|entry| entry.queue)
        }
        let cached = &thread.queues[spread(handle.addr(), thread.queues.len())];
        if cached.get().is_none_or(|queue| queue.handle.load(Acquire) != handle.addr()) {
            cached.set(look_up(handle));
        }
        cached.get()
    }

    pub(super) fn retain(handle: cl_command_queue) {
        let queues = &mut *lock(&QUEUES);
        if let Some(entry) = queues.by_handle.get_mut(&handle.addr()) {
            entry.references += 1;
            entry.queue.released.store(false, Relaxed);
            queues.released.retain(|&released| released != handle.addr());
        }
    }

    /// Drops one of the program's references, and gives the queue if that was the last.
    pub(super) fn release(handle: cl_command_queue) -> Option<&'static Self> {
        let queues = &mut *lock(&QUEUES);
        let entry = queues.by_handle.get_mut(&handle.addr())?;
        entry.references = entry.references.checked_sub(1)?;
        (entry.references == 0).then(|| {
            queues.released.push_back(handle.addr());
            entry.queue.released.store(true, Release);
            entry.queue
        })
    }

    /// The properties that the program gave, if the driver got others.
    pub(super) fn asked_properties(handle: cl_command_queue) -> Option<Vec<cl_queue_properties>> {
        lock(&QUEUES).by_handle.get(&handle.addr())?.asked.clone()
    }

    /// Notes the properties as the driver has them.
    pub(super) fn set_properties(&self, properties: cl_command_queue_properties, hidden: bool) {
        self.timed.store(properties & CL_QUEUE_PROFILING_ENABLE != 0, Relaxed);
        self.in_order.store(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0, Relaxed);
        self.hidden.store(hidden, Relaxed);
    }

    #[inline]
    pub(super) fn id(&self) -> Option<QueueId> {
        QueueId::new(self.id.load(Relaxed))
    }

    #[inline]
    pub(super) fn device(&self) -> Option<DeviceId> {
        DeviceId::new(self.device.load(Relaxed))
    }

    #[inline]
    pub(super) fn is_timed(&self) -> bool {
        self.timed.load(Relaxed)
    }

    #[inline]
    pub(super) fn hides_profiling(&self) -> bool {
        self.hidden.load(Relaxed)
    }

    pub(super) fn is_released(&self) -> bool {
        self.released.load(Acquire)
    }

    #[inline]
    pub(super) fn is_in_order(&self) -> bool {
        self.in_order.load(Relaxed)
    }

    #[inline]
    pub(super) fn waits_for_others(&self) -> bool {
        self.crossed_ns.load(Relaxed) != 0
    }

    #[inline]
    pub(super) fn note_wait_for_other(&self) {
        self.crossed_ns.store(now_ns(), Relaxed);
    }

    /// Notes that the commands whose calls returned by `ended_ns` have ended, with all they waited for.
    pub(super) fn note_ended_upto(&self, ended_ns: u64) {
        if self.is_in_order() && self.backlog.is_idle() {
            let is_past = |crossed_ns: u64| (crossed_ns + 2 * SKEW_NS < ended_ns).then_some(0);
            _ = self.crossed_ns.fetch_update(Relaxed, Relaxed, is_past);
        }
    }
}

//! What the agent knows of each command queue.
//!
//! A [`Queue`] is never freed, only given to another handle, so a reference to one needs no count.
//! The worst that a stale reference can cause is a needless look at pending commands.

use super::backlog::Backlog;
use super::devices;
use super::driver::{Driver, asking, query};
use super::thread::Thread;
use super::watcher::Waiters;
use crate::checkers::leaks::masked;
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
/// The released queues that are tried for a new handle. One with pending commands cannot be given away.
const RELEASED_TRIED: usize = 4;
/// The oldest queues, which every look at all queues visits.
pub(super) const FEW_QUEUES: usize = 16;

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
    /// How many older ones there are.
    pub(super) position: usize,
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
static NEWEST_OF_FEW: AtomicPtr<Queue> = AtomicPtr::new(std::ptr::null_mut());

pub(super) fn lock_for_fork(held: &mut Held) {
    held.lock(&QUEUES);
}

fn starting_at(first: &AtomicPtr<Queue>) -> impl Iterator<Item = &'static Queue> + use<> {
    // SAFETY: the pointer is null or from a leaked box.
    std::iter::successors(unsafe { first.load(Acquire).as_ref() }, |queue| queue.next)
}

/// Every queue, without a lock.
pub(super) fn all() -> impl Iterator<Item = &'static Queue> {
    starting_at(&NEWEST)
}

/// The oldest [`FEW_QUEUES`].
pub(super) fn oldest_few() -> impl Iterator<Item = &'static Queue> {
    starting_at(&NEWEST_OF_FEW)
}

pub(super) fn are_few() -> bool {
    NEWEST.load(Relaxed) == NEWEST_OF_FEW.load(Relaxed)
}

/// How the agent changed a queue as it was made.
#[derive(Default)]
pub(super) struct Disguise {
    pub(super) added_profiling: bool,
    pub(super) asked: Option<Vec<cl_queue_properties>>,
}

impl Queues {
    fn spare(&mut self, handle: usize) -> &'static Queue {
        if let Some(earlier) = self.by_handle.get(&handle) {
            self.released.retain(|&released| released != handle);
            return earlier.queue;
        }
        let is_idle =
            |old: &usize| self.by_handle.get(old).is_some_and(|it| it.queue.backlog.is_idle());
        if self.released.len() > RELEASED_KEPT {
            match self.released.iter().take(RELEASED_TRIED).position(is_idle) {
                Some(old) => {
                    if let Some(entry) =
                        self.released.remove(old).and_then(|old| self.by_handle.remove(&old))
                    {
                        return entry.queue;
                    }
                }
                None => self.released.rotate_left(RELEASED_TRIED),
            }
        }
        let next = all().next();
        let position = next.map_or(0, |next| next.position + 1);
        let queue = Box::leak(Box::new(Queue { position, next, ..Queue::default() }));
        if position < FEW_QUEUES {
            NEWEST_OF_FEW.store(queue, Release);
        }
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
        let queue = queues.spare(masked(handle));
        queues.created = queues.created.wrapping_add(1);
        queue.id.store(queues.created, Relaxed);
        queue.device.store(device.map_or(0, DeviceId::get), Relaxed);
        queue.crossed_ns.store(0, Relaxed);
        queue.released.store(false, Relaxed);
        queue.set_properties(properties, disguise.added_profiling);
        queue.handle.store(masked(handle), Release);
        queues
            .by_handle
            .insert(masked(handle), Entry { queue, references: 1, asked: disguise.asked });
        Some(queue)
    }

    /// The queue of a handle, if it is known.
    #[inline(always)]
    pub(super) fn find(thread: &Thread, handle: cl_command_queue) -> Option<&'static Self> {
        #[cold]
        fn look_up(handle: cl_command_queue) -> Option<&'static Queue> {
            lock(&QUEUES).by_handle.get(&masked(handle)).map(|entry| entry.queue)
        }
        let cached = &thread.queues[spread(masked(handle), thread.queues.len())];
        if cached.get().is_none_or(|queue| queue.handle.load(Acquire) != masked(handle)) {
            cached.set(look_up(handle));
        }
        cached.get()
    }

    pub(super) fn retain(handle: cl_command_queue) {
        let queues = &mut *lock(&QUEUES);
        if let Some(entry) = queues.by_handle.get_mut(&masked(handle)) {
            entry.references += 1;
            if entry.queue.released.swap(false, Relaxed) {
                queues.released.retain(|&released| released != masked(handle));
            }
        }
    }

    /// Drops one of the program's references, and gives the queue if that was the last.
    pub(super) fn release(handle: cl_command_queue) -> Option<&'static Self> {
        let queues = &mut *lock(&QUEUES);
        let entry = queues.by_handle.get_mut(&masked(handle))?;
        entry.references = entry.references.checked_sub(1)?;
        (entry.references == 0).then(|| {
            queues.released.push_back(masked(handle));
            entry.queue.released.store(true, Release);
            entry.queue
        })
    }

    /// The properties that the program gave, if the driver got others.
    pub(super) fn asked_properties(handle: cl_command_queue) -> Option<Vec<cl_queue_properties>> {
        lock(&QUEUES).by_handle.get(&masked(handle))?.asked.clone()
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

//! Finds the agent's [`Queue`] for each of the program's command queues, and hides the profiling that the agent turns on.

use super::OpenCl;
use super::devices;
use super::driver::{Driver, asking, query};
use super::thread::Thread;
use crate::inflight::{self, Polled};
use crate::sys::checkers::leaks::masked;
use crate::sys::fork::Held;
use crate::sys::guard::{contain, lock};
use crate::sys::registry::spread;
use opencl_sys::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// How many released queues stay known. A program can still reach a released queue through its events.
const RELEASED_KEPT: usize = 64;
/// How many released queues are tried for reuse by a new handle. A queue with pending commands cannot be reused.
const RELEASED_TRIED: usize = 4;

pub(super) type Queue = inflight::queue::Queue<OpenCl>;

#[derive(Default)]
pub(crate) struct QueueState {
    handle: AtomicUsize,
    /// The driver times this queue's commands.
    timed: AtomicBool,
    /// The program did not ask for timing, and must not find out.
    hidden: AtomicBool,
    /// A wait of `--sync` timed out, and the commands that it waited for may not have ended.
    pub(super) is_overdue: AtomicBool,
}

struct Entry {
    queue: &'static Queue,
    references: u32,
    /// The properties that the program passed, if the agent passed different properties to the driver.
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

pub(super) fn lock_for_fork(held: &mut Held) {
    held.lock(&QUEUES);
}

/// How the agent changed a queue's properties at its creation.
#[derive(Default)]
pub(super) struct HiddenQueueProperties {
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
        OpenCl::shared().queues.push()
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
        hidden: HiddenQueueProperties,
    ) -> Option<&'static Self> {
        // SAFETY: the caller guarantees this.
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
        queue.assign(queues.created, device);
        queue.set_properties(properties, hidden.added_profiling);
        queue.api.handle.store(masked(handle), Release);
        queues
            .by_handle
            .insert(masked(handle), Entry { queue, references: 1, asked: hidden.asked });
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
        if cached.get().is_none_or(|queue| queue.api.handle.load(Acquire) != masked(handle)) {
            cached.set(look_up(handle));
        }
        cached.get()
    }

    pub(super) fn retain(handle: cl_command_queue) {
        let queues = &mut *lock(&QUEUES);
        if let Some(entry) = queues.by_handle.get_mut(&masked(handle)) {
            entry.references += 1;
            if entry.queue.set_released(false) {
                queues.released.retain(|&released| released != masked(handle));
            }
        }
    }

    /// Drops one of the program's references, and returns the queue if that was the last.
    pub(super) fn release(handle: cl_command_queue) -> Option<&'static Self> {
        let queues = &mut *lock(&QUEUES);
        let entry = queues.by_handle.get_mut(&masked(handle))?;
        entry.references = entry.references.checked_sub(1)?;
        (entry.references == 0).then(|| {
            queues.released.push_back(masked(handle));
            entry.queue.set_released(true);
            entry.queue
        })
    }

    /// The properties that the program passed, if the agent passed different properties to the driver.
    pub(super) fn asked_properties(handle: cl_command_queue) -> Option<Vec<cl_queue_properties>> {
        lock(&QUEUES).by_handle.get(&masked(handle))?.asked.clone()
    }

    /// Notes the properties as the driver has them.
    pub(super) fn set_properties(&self, properties: cl_command_queue_properties, hidden: bool) {
        self.api.timed.store(properties & CL_QUEUE_PROFILING_ENABLE != 0, Relaxed);
        self.set_in_order(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0);
        self.api.hidden.store(hidden, Relaxed);
    }

    #[inline]
    pub(super) fn is_timed(&self) -> bool {
        self.api.timed.load(Relaxed)
    }

    #[inline]
    pub(super) fn hides_profiling(&self) -> bool {
        self.api.hidden.load(Relaxed)
    }
}

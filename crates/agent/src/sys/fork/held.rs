//! Takes and holds locks across a fork, also for a signal handler that has interrupted the agent.

use crate::sys::guard::{is_quiet, quietly};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::{Mutex, TryLockError, TryLockResult};
use std::time::Duration;

/// The locks held across a fork, so that the child finds no table half changed. No other code holds two of these locks
/// at once, or holds any of them while calling a driver, so every locking order is free of deadlock.
pub(crate) struct Held(Vec<AnyGuard>);

/// Any lock's guard. A signal handler can fork in the middle of `malloc`, so the guard cannot be boxed.
struct AnyGuard {
    words: MaybeUninit<[usize; 2]>,
    release: unsafe fn(*mut [usize; 2]),
}

impl AnyGuard {
    fn new<Guard: 'static>(guard: Guard) -> Self {
        const { assert!(size_of::<Guard>() <= 16 && align_of::<Guard>() <= align_of::<usize>()) };
        let mut words = MaybeUninit::<[usize; 2]>::uninit();
        // SAFETY: the guard fits, and `release` gets only these words, once.
        unsafe {
            words.as_mut_ptr().cast::<Guard>().write(guard);
            Self { words, release: |words| words.cast::<Guard>().drop_in_place() }
        }
    }
}

// SAFETY: the thread that takes a guard releases it before that thread unlocks the guard's list.
unsafe impl Send for AnyGuard {}

impl Drop for AnyGuard {
    fn drop(&mut self) {
        // SAFETY: the words hold the guard that the function was made for.
        unsafe { (self.release)(self.words.as_mut_ptr()) };
    }
}

const MOST_LOCKS: usize = 512;
/// A fork waits for a lock this many pauses, which outlasts a thread's wait for the launcher.
const MOST_PAUSES: u32 = 4_000;
/// The same, for a signal handler that has interrupted the agent's slow work. That work is likely to hold the lock.
const MOST_PAUSES_IN_AGENT: u32 = 10;
const PAUSE: Duration = Duration::from_millis(1);

impl Held {
    pub(super) const fn new() -> Self {
        Self(Vec::new())
    }

    /// Makes room for all of a part's locks, so that a fork allocates nothing.
    pub(super) fn reserve(&mut self) {
        self.0.reserve_exact(MOST_LOCKS);
    }

    pub(super) fn release(&mut self) {
        self.0.clear();
    }

    pub(crate) fn lock<T>(&mut self, mutex: &'static Mutex<T>) {
        self.take(|| mutex.try_lock());
    }

    /// A signal handler can fork while its own thread holds the lock, so the wait has an end. Blocking signals under
    /// the locks would instead hang programs whose garbage collector stops threads with a signal.
    pub(super) fn take<Guard: 'static>(&mut self, try_lock: impl Fn() -> TryLockResult<Guard>) {
        if lacks_lock() {
            return;
        }
        for _ in 0..if is_quiet() { MOST_PAUSES_IN_AGENT } else { MOST_PAUSES } {
            match try_lock() {
                Ok(guard) => return self.0.push(AnyGuard::new(guard)),
                Err(TryLockError::Poisoned(it)) => {
                    return self.0.push(AnyGuard::new(it.into_inner()));
                }
                Err(TryLockError::WouldBlock) => quietly(|| std::thread::sleep(PAUSE)),
            }
        }
        LACKS_LOCK.set(true);
    }
}

/// Whether this process's fork went ahead without one of the locks, so that the child must not use the tables.
pub(crate) fn lacks_lock() -> bool {
    LACKS_LOCK.get()
}

/// The parent goes on with its tables as they were.
pub(super) fn forget_lack() {
    LACKS_LOCK.set(false);
}

thread_local! {
    static LACKS_LOCK: Cell<bool> = const { Cell::new(false) };
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::guard::lock;

    #[test]
    fn a_fork_waits_for_another_threads_lock_and_gives_up_on_its_own() {
        static TABLE: Mutex<()> = Mutex::new(());
        let (mut held, (locked, is_locked)) = (Held::new(), std::sync::mpsc::channel());
        std::thread::spawn(move || {
            let _guard = lock(&TABLE);
            locked.send(()).unwrap();
            std::thread::sleep(20 * PAUSE);
        });
        is_locked.recv().unwrap();
        held.lock(&TABLE);
        assert_eq!((held.0.len(), lacks_lock()), (1, false));
        quietly(|| held.lock(&TABLE));
        assert_eq!((held.0.len(), lacks_lock()), (1, true));
    }
}

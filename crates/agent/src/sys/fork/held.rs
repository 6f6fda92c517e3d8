//! Takes and holds locks across a fork, also for a signal handler that has interrupted the agent.

use crate::sys::guard::quietly;
use std::mem::MaybeUninit;
use std::sync::{Mutex, TryLockError, TryLockResult};
use std::time::Duration;

/// The locks held across a fork, so that the child finds no table half changed. No other code holds two of these locks
/// at once, or holds any of them while calling a driver, so every locking order is free of deadlock.
pub(crate) struct Held {
    guards: Vec<AnyGuard>,
    pauses_left: u32,
    has_all: bool,
}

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
const PAUSE: Duration = Duration::from_millis(1);

/// How many pauses to wait for a part's locks. A signal handler can fork while its own thread holds one, so the wait
/// has an end. Blocking signals under the locks would instead hang programs whose garbage collector stops threads with
/// a signal.
#[derive(Clone, Copy)]
pub(super) enum Patience {
    None = 0,
    /// For a thread that is inside the agent, and so may hold a lock itself.
    Short = 50,
    /// Outlasts a thread's wait for the launcher.
    Long = 4_000,
}

impl Held {
    pub(super) const fn new() -> Self {
        Self { guards: Vec::new(), pauses_left: 0, has_all: true }
    }

    /// Makes room for all of a part's locks, so that a fork allocates nothing.
    pub(super) fn reserve(&mut self) {
        self.guards.reserve_exact(MOST_LOCKS);
    }

    /// Takes a part's locks, and returns whether it got them all.
    pub(super) fn lock_all(&mut self, locks: fn(&mut Self), patience: Patience) -> bool {
        (self.pauses_left, self.has_all) = (patience as u32, true);
        locks(self);
        self.has_all
    }

    pub(super) fn release(&mut self) {
        self.guards.clear();
    }

    pub(crate) fn lock<T>(&mut self, mutex: &'static Mutex<T>) {
        self.take(|| mutex.try_lock());
    }

    pub(super) fn take<Guard: 'static>(&mut self, try_lock: impl Fn() -> TryLockResult<Guard>) {
        let guard = loop {
            match try_lock() {
                Ok(guard) => break guard,
                Err(TryLockError::Poisoned(it)) => break it.into_inner(),
                Err(TryLockError::WouldBlock) if self.pauses_left == 0 => {
                    self.has_all = false;
                    return;
                }
                Err(TryLockError::WouldBlock) => {
                    self.pauses_left -= 1;
                    quietly(|| std::thread::sleep(PAUSE));
                }
            }
        };
        self.guards.push(AnyGuard::new(guard));
    }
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
        assert!(held.lock_all(|held| held.lock(&TABLE), Patience::Long));
        assert!(!held.lock_all(|held| held.lock(&TABLE), Patience::Short));
        assert_eq!(held.guards.len(), 1);
    }
}

//! A value split into shards, so that threads that add to it do not wait for each other.

use spin::mutex::{SpinMutex, SpinMutexGuard};
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const STRIPES: usize = 16;

// Neither has a destructor, so both can be used while a thread ends.
thread_local! {
    static NUMBER: Cell<u32> = const { Cell::new(0) };
    static STRIPE: Cell<usize> = const { Cell::new(0) };
}

/// A number for this thread, from 1. There is no portable way to ask for the system's own.
#[inline]
pub(crate) fn thread_number() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    if NUMBER.get() == 0 {
        NUMBER.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    NUMBER.get()
}

/// Locks `mutex`. Only a caller's writer can panic while a lock is held, and that leaves the data
/// valid.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Two cache lines, as processors fetch them in pairs.
///
/// Nothing spins on this lock. A spin lock is used because unlocking it is a plain store, which
/// halves the cost of an uncontended [`Mutex`].
#[derive(Debug, Default)]
#[repr(align(128))]
struct Stripe<T>(SpinMutex<T>);

/// Retries until `attempt` succeeds. It sleeps between rounds, so that a descheduled lock holder
/// can run.
fn retry_with_sleep<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match (0..4 * STRIPES).find_map(|_| attempt()) {
            Some(guard) => return guard,
            None => std::thread::sleep(Duration::from_micros(20)),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Striped<T>([Stripe<T>; STRIPES]);

impl<T> Striped<T> {
    /// This thread's shard. A thread that finds its shard locked moves to another permanently, so
    /// busy threads spread out.
    #[inline]
    pub(crate) fn mine(&self) -> SpinMutexGuard<'_, T> {
        self.0[STRIPE.get() % STRIPES].0.try_lock().unwrap_or_else(|| self.another())
    }

    #[cold]
    fn another(&self) -> SpinMutexGuard<'_, T> {
        retry_with_sleep(|| {
            STRIPE.set((STRIPE.get() + 1) % STRIPES);
            self.0[STRIPE.get()].0.try_lock()
        })
    }

    /// Locks each shard in turn.
    pub(crate) fn each(&self) -> impl Iterator<Item = SpinMutexGuard<'_, T>> {
        self.0.iter().map(|stripe| retry_with_sleep(|| stripe.0.try_lock()))
    }
}

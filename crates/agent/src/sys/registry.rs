//! What the agent knows of a program's handles, by address.

use crate::sys::checkers::leaks::masked;
use crate::sys::fork::Held;
use crate::sys::guard::lock;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};

const SHARDS: usize = 32;

/// Hashes an address to one of `count` slots. Allocators align addresses, so the low bits alone would not do.
#[inline]
pub(crate) fn spread(handle: usize, count: usize) -> usize {
    ((handle as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % count
}

struct Entry<T> {
    references: u32,
    value: T,
}

#[repr(align(64))]
struct Shard<T>(Mutex<FxHashMap<usize, Entry<T>>>);

/// A map that tracks the program's own references to each handle.
///
/// Call [`release`](Self::release) before the driver releases the handle, since the driver may then reuse the address.
pub(crate) struct Registry<T> {
    shards: [Shard<T>; SHARDS],
    /// Changes whenever an address may have been reused for another object.
    epoch: AtomicU32,
}

impl<T> Registry<T> {
    pub(crate) const fn new() -> Self {
        let shards = [const { Shard(Mutex::new(FxHashMap::with_hasher(FxBuildHasher))) }; SHARDS];
        Self { shards, epoch: AtomicU32::new(0) }
    }

    #[inline]
    fn shard(&self, handle: usize) -> MutexGuard<'_, FxHashMap<usize, Entry<T>>> {
        lock(&self.shards[spread(handle, SHARDS)].0)
    }

    /// Adds a handle with one reference.
    #[inline]
    pub(crate) fn insert<H>(&self, handle: *mut H, value: T) {
        self.shard(masked(handle)).insert(masked(handle), Entry { references: 1, value });
    }

    /// Adds a handle that is read through a [`Cache`].
    pub(crate) fn insert_cached<H>(&self, handle: *mut H, value: T) {
        self.insert(handle, value);
        self.epoch.fetch_add(1, Ordering::Release);
    }

    #[inline(never)]
    pub(crate) fn with<H, R>(&self, handle: *mut H, visit: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.shard(masked(handle)).get_mut(&masked(handle)).map(|entry| visit(&mut entry.value))
    }

    #[inline]
    pub(crate) fn get<H>(&self, handle: *mut H) -> Option<T>
    where
        T: Clone,
    {
        self.with(handle, |value| value.clone())
    }

    /// Adds a reference, and returns whether the handle is known.
    #[inline]
    pub(crate) fn retain<H>(&self, handle: *mut H) -> bool {
        let mut shard = self.shard(masked(handle));
        shard.get_mut(&masked(handle)).map(|entry| entry.references += 1).is_some()
    }

    /// Drops a reference, and returns the value if that was the last.
    #[inline]
    pub(crate) fn release<H>(&self, handle: *mut H) -> Option<T> {
        let mut shard = self.shard(masked(handle));
        let entry = shard.get_mut(&masked(handle))?;
        entry.references -= 1;
        if entry.references > 0 {
            return None;
        }
        shard.remove(&masked(handle)).map(|entry| entry.value)
    }

    /// [`release`](Self::release), for a handle that is read through a [`Cache`].
    pub(crate) fn release_cached<H>(&self, handle: *mut H) -> Option<T> {
        self.release(handle).inspect(|_| _ = self.epoch.fetch_add(1, Ordering::Release))
    }

    pub(crate) fn lock_for_fork(&'static self, held: &mut Held) {
        self.shards.iter().for_each(|shard| held.lock(&shard.0));
    }
}

/// One thread's recent look-ups in a registry, so that most look-ups take no lock.
pub(crate) struct Cache<V, const N: usize>([Cell<(usize, u32, Option<V>)>; N]);

impl<V: Copy, const N: usize> Cache<V, N> {
    pub(crate) const fn new() -> Self {
        Self([const { Cell::new((0, 0, None)) }; N])
    }

    #[inline(always)]
    pub(crate) fn get<H, T>(
        &self,
        registry: &Registry<T>,
        handle: *mut H,
        pick: impl FnOnce(&mut T) -> Option<V>,
    ) -> Option<V> {
        let (place, epoch) =
            (&self.0[spread(masked(handle), N)], registry.epoch.load(Ordering::Acquire));
        match place.get() {
            (known, seen, value) if known == masked(handle) && seen == epoch => value,
            _ => {
                let value = registry.with(handle, pick).flatten();
                place.set((masked(handle), epoch, value));
                value
            }
        }
    }
}

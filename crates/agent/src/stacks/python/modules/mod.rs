//! Gives the path of the PyTorch module that a thread is running.
//!
//! A path is in the dicts of the module's ancestors, which other threads may change. Reading those safely takes system
//! calls, so each thread caches its paths by the running modules' addresses. A cached path is confirmed:
//!
//! - when a running module has a new [identity], as up to Python 3.13 it has whenever its address is reused;
//! - at its first uses, since a program that changes its model often does so from the start;
//! - at one call in [`CONFIRM_INTERVAL`], which in time finds a change that was made only in a `_modules`;
//! - after any thread has found that a model has changed.

mod dicts;
mod identity;
mod memory;
mod models;
mod tree;

use super::raw::mix;
use crate::sys::fork::Held;
use crate::sys::guard::{lock, quietly};
use dicts::Objects;
use identity::{Identities, version_of};
use kernelscope_record::cpython::layout::Layout;
use models::{CHANGES, MODELS};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering;
use xxhash_rust::xxh64::xxh64;

/// A prime, so that a loop does not always have the same call confirmed.
const CONFIRM_INTERVAL: u32 = 1021;
const CONFIRMED_FIRST_USES: u8 = 4;
/// A thread's cache starts again when it has this many paths.
const MOST_PATHS: usize = 8192;

#[derive(Default)]
struct Cached {
    /// A hash of the running modules' versions and of [`CHANGES`], when the path was last used.
    version: u64,
    /// The same, of the modules' identities.
    identity: u64,
    /// How many times in a row the path was the same.
    confirmations: u8,
    path: Option<String>,
    path_hash: u64,
}

/// One thread's running modules and cached paths.
#[derive(Default)]
pub(super) struct Paths {
    /// From the innermost outwards.
    running: Vec<usize>,
    /// Whether activation checkpointing called the outermost module.
    is_checkpointed: bool,
    /// The key in `cache` of the running modules.
    key: u64,
    cache: FxHashMap<u64, Cached>,
    identities: Identities,
    /// Counts up to [`CONFIRM_INTERVAL`].
    calls: u32,
}

impl Paths {
    /// Starts a walk of the frames, from the innermost outwards.
    #[inline(always)]
    pub(super) fn begin(&mut self) {
        self.running.clear();
    }

    #[inline(always)]
    pub(super) fn add_caller(&mut self, module: Option<usize>) {
        self.running.extend(module);
        self.is_checkpointed = false;
    }

    #[inline(always)]
    pub(super) fn add_checkpoint(&mut self) {
        self.is_checkpointed = true;
    }

    /// Ends the walk, and gives a hash of the path if a module is running.
    ///
    /// # Safety
    /// The modules must be alive.
    #[inline(always)]
    pub(super) unsafe fn finish(&mut self, layout: &Layout) -> Option<u64> {
        if self.running.is_empty() {
            return None;
        }
        let (mut key, mut version) = (self.is_checkpointed.into(), CHANGES.load(Ordering::Relaxed));
        for &module in &self.running {
            key = mix(key, module as u64);
            // SAFETY: the caller guarantees this.
            version = mix(version, unsafe { version_of(layout, module) });
        }
        self.key = key;
        self.calls = (self.calls + 1) % CONFIRM_INTERVAL;
        match self.cache.get(&key) {
            Some(cached) if cached.version == version && self.trusts(cached) => {
                Some(cached.path_hash)
            }
            // SAFETY: the caller guarantees this.
            _ => Some(quietly(|| unsafe { self.look_up(layout, version) })),
        }
    }

    #[inline(always)]
    fn trusts(&self, cached: &Cached) -> bool {
        cached.confirmations >= CONFIRMED_FIRST_USES && self.calls != 0
    }

    /// # Safety
    /// The modules must be alive.
    #[cold]
    unsafe fn look_up(&mut self, layout: &Layout, version: u64) -> u64 {
        // A fork waits for the lock, and so never copies the pipe that `objects` may open.
        let (mut models, mut objects) = (lock(&MODELS), Objects::new(layout));
        let identity =
            self.running.iter().fold(CHANGES.load(Ordering::Relaxed), |hash, &module| {
                // SAFETY: the caller guarantees this.
                mix(
                    hash,
                    self.identities.of(&mut objects, module, unsafe { version_of(layout, module) }),
                )
            });
        let mut cached = self.cache.remove(&self.key).unwrap_or_default();
        if cached.identity != identity || !self.trusts(&cached) {
            let path = models.path(&mut objects, &self.running, self.is_checkpointed);
            if cached.path != path {
                let path_hash = path.as_ref().map_or(0, |path| xxh64(path.as_bytes(), 0));
                cached = Cached { path, path_hash, ..Cached::default() };
            }
            cached.confirmations = cached.confirmations.saturating_add(1);
        }
        if self.cache.len() >= MOST_PATHS {
            self.cache.clear();
        }
        self.cache.entry(self.key).or_insert(Cached { version, identity, ..cached }).path_hash
    }

    /// The path that the last walk found.
    pub(super) fn current(&self) -> Option<String> {
        self.cache.get(&self.key).filter(|_| !self.running.is_empty())?.path.clone()
    }
}

pub(super) fn lock_for_fork(held: &mut Held) {
    held.lock(&MODELS);
}

//! Gives the path of the PyTorch module that a thread is running.
//!
//! A path is in the dicts of the module's ancestors, which other threads may change. Reading those safely takes system
//! calls, so each thread caches its paths by the running modules' addresses. A cached path is confirmed:
//!
//! - when a running module's dict has changed, which up to Python 3.13 includes every reuse of an address;
//! - at its first uses, since a program that changes its model often does so from the start;
//! - at one call in [`CONFIRM_INTERVAL`], which finds a change that was made only in a container;
//! - after any thread has found that a model has changed.

mod dicts;
mod memory;
mod models;
mod tree;

use super::layout::Layout;
use super::raw::{mix, read};
use crate::sys::fork::Held;
use crate::sys::guard::{lock, quietly};
use dicts::{MANAGED_DICT, Objects};
use models::{CHANGES, MODELS};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering;
use xxhash_rust::xxh64::xxh64;

/// A prime, so that a loop does not always have the same call confirmed.
const CONFIRM_INTERVAL: u32 = 251;
const CONFIRMED_FIRST_USES: u8 = 8;
/// A thread's cache starts again when it has this many paths.
const MOST_PATHS: usize = 8192;

#[derive(Default)]
struct Cached {
    /// A hash of the running modules' versions and of [`CHANGES`], when the path was last confirmed.
    version: u64,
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
        let is_trusted = |cached: &&Cached| {
            cached.version == version
                && cached.confirmations >= CONFIRMED_FIRST_USES
                && self.calls != 0
        };
        let trusted = self.cache.get(&key).filter(is_trusted).map(|cached| cached.path_hash);
        Some(trusted.unwrap_or_else(|| self.look_up(layout, version)))
    }

    #[cold]
    fn look_up(&mut self, layout: &Layout, version: u64) -> u64 {
        let path = quietly(|| {
            let (mut models, mut objects) = (lock(&MODELS), Objects::new(layout));
            models.path(&mut objects, &self.running, self.is_checkpointed)
        });
        if self.cache.len() >= MOST_PATHS {
            self.cache.clear();
        }
        let cached = self.cache.entry(self.key).or_default();
        if cached.path != path {
            let path_hash = path.as_ref().map_or(0, |path| xxh64(path.as_bytes(), 0));
            *cached = Cached { path, path_hash, ..Cached::default() };
        }
        cached.version = version;
        cached.confirmations = cached.confirmations.saturating_add(1);
        cached.path_hash
    }

    /// The path that the last walk found.
    pub(super) fn current(&self) -> Option<String> {
        self.cache.get(&self.key).filter(|_| !self.running.is_empty())?.path.clone()
    }
}

/// A hash of a module's class and of the fixed part of its dict. Neither is freed while the module is alive, unless the
/// program assigns to the module's `__class__` or `__dict__`.
///
/// # Safety
/// The module must be alive.
#[inline(always)]
unsafe fn version_of(layout: &Layout, module: usize) -> u64 {
    let object = &layout.object;
    // SAFETY: the caller guarantees this, and the class says where the dict is.
    unsafe {
        let class = read::<usize>(module + object.ob_type);
        let dict =
            if layout.minor >= 11 && read::<usize>(class + object.tp_flags) & MANAGED_DICT != 0 {
                read::<usize>(module - object.managed_dict)
            } else {
                match read::<isize>(class + object.tp_dictoffset) {
                    offset @ 1.. => read(module + offset as usize),
                    _ => 0,
                }
            };
        let hash = mix(class as u64, (dict as u64).rotate_left(32));
        // In 3.12, an odd word points to bare values.
        if dict == 0 || dict & 1 != 0 {
            hash
        } else {
            mix(hash, read(dict + object.ma_version_tag))
        }
    }
}

pub(super) fn lock_for_fork(held: &mut Held) {
    held.lock(&MODELS);
}

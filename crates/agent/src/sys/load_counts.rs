//! Tells whether objects have been loaded or unloaded, usually without the dynamic linker's lock.
//!
//! A thread can hold that lock while it waits for Python's GIL, as `threadpoolctl` does, so a GPU call that holds the
//! GIL must not need the lock. `dl_iterate_phdr` derives its counts from two words of the dynamic linker's private
//! state, whose layout varies. So every word there that has equalled a count at each call is watched. While none of those
//! words changes, the counts have not changed either. If no word qualifies, the lock is taken each time.

use super::objects::{self, Object};
use std::ops::Range;
use std::ptr::with_exposed_provenance;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// How many objects the process has loaded and unloaded so far.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct LoadCounts {
    pub(crate) loads: u32,
    pub(crate) unloads: u32,
}

/// The addresses of the words that may hold one count. A zero ends the list.
struct Watched([AtomicUsize; 6]);

static LOADS: Watched = Watched([const { AtomicUsize::new(0) }; 6]);
static LOADED_NOW: Watched = Watched([const { AtomicUsize::new(0) }; 6]);
static HAS_SEARCHED: AtomicBool = AtomicBool::new(false);
/// The counts at the last call of `dl_iterate_phdr`, with the loads in the upper half.
static LATEST: AtomicU64 = AtomicU64::new(0);

fn word(address: usize) -> u32 {
    // SAFETY: every address is an aligned one in the dynamic linker's state, which stays mapped.
    unsafe { with_exposed_provenance::<u32>(address).read_volatile() }
}

impl Watched {
    #[inline(always)]
    fn addresses(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|it| it.load(Acquire)).take_while(|&it| it != 0)
    }

    #[inline(always)]
    fn all_hold(&self, count: u32) -> bool {
        self.addresses().try_fold(false, |_, it| (word(it) == count).then_some(true)) == Some(true)
    }

    fn find(&self, state: Range<usize>, count: u32) {
        let found =
            || state.clone().step_by(4).filter(|&at| at + 4 <= state.end && word(at) == count);
        if found().count() <= self.0.len() {
            self.0.iter().zip(found()).for_each(|(place, address)| place.store(address, Release));
        }
    }

    /// Overwrites each address that no longer holds the count with an address that does. Compacting the list could
    /// make a concurrent reader miss an address.
    fn keep_those_with(&self, count: u32) {
        let kept = self.addresses().find(|&it| word(it) == count).unwrap_or(0);
        let differs = |it: &&AtomicUsize| it.load(Acquire) != 0 && word(it.load(Acquire)) != count;
        self.0.iter().filter(differs).for_each(|it| it.store(kept, Release));
    }
}

impl LoadCounts {
    #[inline]
    pub(crate) fn now() -> Self {
        let latest = LATEST.load(Acquire);
        let counts = Self { loads: (latest >> 32) as u32, unloads: latest as u32 };
        if LOADS.all_hold(counts.loads) && LOADED_NOW.all_hold(counts.loaded_now()) {
            counts
        } else {
            Self::ask_linker()
        }
    }

    fn loaded_now(self) -> u32 {
        self.loads.wrapping_sub(self.unloads)
    }

    #[cold]
    fn ask_linker() -> Self {
        // SAFETY: this only reads the auxiliary vector.
        let linker = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
        let mut counts = Self::default();
        objects::for_each(|object| {
            counts = Self { loads: object.loads as u32, unloads: object.unloads as u32 };
            if object.base == linker {
                counts.watch(object);
            }
        });
        counts
    }

    /// The caller holds the dynamic linker's lock, so the counts cannot change.
    fn watch(self, linker: &Object<'_>) {
        if !HAS_SEARCHED.swap(true, Release) {
            linker.exports(|name, state| {
                if name == b"_rtld_global" {
                    LOADS.find(state.clone(), self.loads);
                    LOADED_NOW.find(state, self.loaded_now());
                }
            });
        }
        LOADS.keep_those_with(self.loads);
        LOADED_NOW.keep_those_with(self.loaded_now());
        LATEST.store(u64::from(self.loads) << 32 | u64::from(self.unloads), Release);
    }
}

//! Counts the code objects that Python has destroyed.
//!
//! A new code object often has the address of a destroyed one, and so do its name and its line table. Nothing short of
//! their whole contents tells the two apart. But an address does stand for one code object while this count stays the
//! same. Python's own watchers of code objects need the GIL and 3.12, so the count comes from wrapping the type's
//! destructor.

use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// A weak reference's callback runs in the destructor, and can end the thread by unwinding.
type Destructor = unsafe extern "C-unwind" fn(usize);

static COUNT: AtomicU64 = AtomicU64::new(0);
static PYTHONS_DESTRUCTOR: AtomicUsize = AtomicUsize::new(0);

/// Never inlined, so that it has one address.
#[inline(never)]
unsafe extern "C-unwind" fn count_and_destroy(code: usize) {
    COUNT.fetch_add(1, Ordering::AcqRel);
    // SAFETY: the destructor was stored before this function was installed.
    unsafe {
        std::mem::transmute::<usize, Destructor>(PYTHONS_DESTRUCTOR.load(Ordering::Acquire))(code)
    }
}

pub(super) struct CodeDeaths {
    tp_dealloc: &'static AtomicUsize,
}

impl CodeDeaths {
    /// # Safety
    /// `tp_dealloc` must be the address of the destructor in `PyCode_Type`, which must stay loaded.
    pub(super) unsafe fn watch(tp_dealloc: usize) -> Self {
        // SAFETY: the caller guarantees this, and a type is writable.
        let tp_dealloc = unsafe { AtomicUsize::from_ptr(with_exposed_provenance_mut(tp_dealloc)) };
        let pythons = tp_dealloc.load(Ordering::Acquire);
        if PYTHONS_DESTRUCTOR
            .compare_exchange(0, pythons, Ordering::AcqRel, Ordering::Acquire)
            .is_ok()
        {
            tp_dealloc.store(wrapper(), Ordering::Release);
        }
        Self { tp_dealloc }
    }

    /// A number that is different after any code object has been destroyed.
    #[inline(always)]
    pub(super) fn epoch(&self) -> u64 {
        if self.tp_dealloc.load(Ordering::Acquire) == wrapper() {
            COUNT.load(Ordering::Acquire)
        } else {
            // Another tool has replaced the destructor, so a code object may have gone at any time.
            COUNT.fetch_add(1, Ordering::AcqRel) + 1
        }
    }
}

fn wrapper() -> usize {
    count_and_destroy as Destructor as usize
}

//! Hooks the function from which each new autograd node gets its number.

use super::libtorch::{self, Libtorch};
use super::node::NodeId;
use super::origins::{self, Origin};
use super::places::Place;
use crate::sys::fork::{self, ForkAware, Held};
use crate::sys::guard::contain;
use crate::sys::library::Library;
use crate::sys::objects::{self, Import};
use kernelscope_record::StackId;
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const NEXT_NUMBER: &CStr = c"_ZN2at15sequence_number17get_and_incrementEv";

static ORIGINAL: OnceLock<extern "C" fn() -> u64> = OnceLock::new();
/// Whether this process has made a recorded call. A forked worker that only uses the CPU takes no stacks.
static HAS_CALLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The place of the thread's next node, or `None` while the hook runs.
    static PLACE: Cell<Option<Place>> = const { Cell::new(Some(Place::FIRST)) };
}

/// Hooks the function in all objects, including those that are loaded later. A node that the hook misses has no origin.
pub(super) fn hook(library: Library) -> Option<()> {
    // SAFETY: the type is as in PyTorch's headers.
    let original: extern "C" fn() -> u64 = unsafe { library.function(NEXT_NUMBER) }?;
    ORIGINAL.set(original).ok()?;
    fork::watch::<Hook>();
    let (original, hook) = (original as usize, next_number as *const () as usize);
    // SAFETY: the hook goes on to the same function.
    unsafe { objects::store(objects::export_of(original, hook)?) }.ok()?;
    // This waits for any `dlopen` in progress, so only fully loaded objects have the original's address.
    library.address(NEXT_NUMBER);
    objects::for_each(|object| {
        if object.holds(original) || object.is_linked_to(|name| name == libtorch::FILE_NAME) {
            object.references(|Import { name, word, target, is_unbound }| {
                if name == NEXT_NUMBER && (target == original || is_unbound) {
                    // SAFETY: as above.
                    drop(unsafe { objects::store((word, hook)) });
                }
            });
        }
    });
    Some(())
}

/// Whether this thread is taking the stack of a node rather than of a call.
pub(super) fn is_in_hook() -> bool {
    PLACE.get().is_none()
}

pub(super) fn note_call(stack: StackId) {
    PLACE.set(Some(Place::after(stack)));
    if !HAS_CALLED.load(Relaxed) {
        HAS_CALLED.store(true, Relaxed);
    }
}

extern "C" fn next_number() -> u64 {
    let number = ORIGINAL.wait()();
    if let Some(torch) = Libtorch::get().filter(|_| HAS_CALLED.load(Relaxed)) {
        contain(|| {
            let Some(place) = PLACE.take() else { return };
            let stack = if place.takes_stack() { crate::stacks::current() } else { None };
            PLACE.set(Some(place.next()));
            // The node's constructor is about to ask for the thread's number too.
            origins::store(NodeId { thread: torch.thread(), number }, Origin { place, stack });
        });
    }
    number
}

struct Hook;

impl ForkAware for Hook {
    fn lock_for_fork(_: &mut Held) {}

    unsafe fn start_child() {
        HAS_CALLED.store(false, Relaxed);
    }
}

//! Takes a stack where PyTorch makes an autograd node, and where it starts a backward pass.

use super::libtorch::{self, Libtorch};
use super::node::NodeId;
use super::origins::{self, Origin};
use super::places::Place;
use crate::sys::fork::{self, ForkAware};
use crate::sys::guard::contain;
use crate::sys::library::Library;
use crate::sys::objects::{self, Import};
use kernelscope_record::StackId;
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

type NextNumber = extern "C" fn() -> u64;
/// Its parameters are the engine, the root node, the pass and a number.
type ComputeDependencies = extern "C-unwind" fn(usize, usize, usize, u64);

static NEXT_NUMBER: OnceLock<NextNumber> = OnceLock::new();
static COMPUTE_DEPENDENCIES: OnceLock<ComputeDependencies> = OnceLock::new();
/// Whether this process has made a recorded call. A forked worker that only uses the CPU takes no stacks.
static HAS_CALLED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The place of the thread's next node, or `None` while a hook takes a stack.
    static PLACE: Cell<Option<Place>> = const { Cell::new(Some(Place::FIRST)) };
}

/// A function that cannot be hooked only leaves backward calls without a line.
pub(super) fn install(library: Library) {
    fork::watch::<Hooks>();
    // SAFETY: the names give the parameters, and the results are as in PyTorch's headers.
    unsafe {
        let name = c"_ZN2at15sequence_number17get_and_incrementEv";
        redirect(library, name, &NEXT_NUMBER, next_number);
        let name = c"_ZN5torch8autograd6Engine20compute_dependenciesEPNS0_4NodeERNS0_9GraphTaskEm";
        redirect(library, name, &COMPUTE_DEPENDENCIES, compute_dependencies);
    }
}

/// Makes all objects call `hook`, including those that are loaded later.
///
/// # Safety
/// `F` must be the function's type, and `hook` must go on to `original`.
unsafe fn redirect<F: Copy>(
    library: Library,
    function: &CStr,
    original: &OnceLock<F>,
    hook: F,
) -> Option<()> {
    let address = library.address(function)?;
    // SAFETY: the caller guarantees this.
    let hook: usize = unsafe {
        original.set(library.function(function)?).ok()?;
        std::mem::transmute_copy(&hook)
    };
    // SAFETY: as above.
    unsafe { objects::store(objects::export_of(address, hook)?) }.ok()?;
    // This waits for any `dlopen` in progress, so only fully loaded objects have the original's address.
    library.address(function);
    objects::for_each(|object| {
        if object.holds(address) || object.is_linked_to(|name| name == libtorch::FILE_NAME) {
            object.references(|Import { name, word, target, is_unbound }| {
                if (target == address || is_unbound) && name == function {
                    // SAFETY: as above.
                    drop(unsafe { objects::store((word, hook)) });
                }
            });
        }
    });
    Some(())
}

/// Notes that this thread has taken a stack, and returns whether the stack is a call's rather than a hook's.
pub(super) fn note_call(stack: StackId) -> bool {
    let is_call = PLACE.with(|place| {
        place.set(place.get().map(|_| Place::after(stack)));
        place.get().is_some()
    });
    if !HAS_CALLED.load(Relaxed) {
        HAS_CALLED.store(true, Relaxed);
    }
    is_call
}

/// Runs a hook's work, which takes the thread's place and gives the new one.
#[inline(always)]
fn in_hook(work: impl FnOnce(&Libtorch, Place) -> Place) {
    if let Some(torch) = Libtorch::get().filter(|_| HAS_CALLED.load(Relaxed)) {
        contain(|| PLACE.with(|place| place.set(place.take().map(|it| work(torch, it)))));
    }
}

/// Each node's constructor calls this for the node's number.
extern "C" fn next_number() -> u64 {
    let number = NEXT_NUMBER.wait()();
    in_hook(|torch, place| {
        // Tracing makes thousands of nodes that never launch, from deep stacks that would use up the budget.
        if torch.is_tracing() {
            return place;
        }
        let stack = if place.takes_stack() { crate::stacks::current() } else { None };
        origins::store(NodeId { thread: torch.thread(), number }, Origin { place, stack });
        place.next()
    });
    number
}

/// The engine calls this once for each backward pass, on the thread that asks for the pass, before any node runs.
extern "C-unwind" fn compute_dependencies(engine: usize, root: usize, pass: usize, number: u64) {
    in_hook(|torch, place| {
        super::callers::set_waiting(torch.thread(), crate::stacks::current());
        place
    });
    COMPUTE_DEPENDENCIES.wait()(engine, root, pass, number);
}

struct Hooks;

impl ForkAware for Hooks {
    fn leave_parent() {
        HAS_CALLED.store(false, Relaxed);
    }
}

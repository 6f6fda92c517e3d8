//! Finds PyTorch in the process, and asks it about the calling thread.

use super::forwards::Context;
use super::node::{Node, NodeReader};
use crate::sys::guard::quietly;
use crate::sys::library::Library;
use crate::sys::objects;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

static FOUND: AtomicPtr<Libtorch> = AtomicPtr::new(std::ptr::null_mut());
/// Whether the process has a PyTorch that lacks one of the functions.
static IS_UNKNOWN: AtomicBool = AtomicBool::new(false);

// The bit fields of `c10::AutogradState`.
const GRAD_MODE: u8 = 1;
const INFERENCE_MODE: u8 = 2;
const FORWARD_GRAD_MODE: u8 = 4;

/// Each function only reads the calling thread's state, and throws nothing.
pub(super) struct Libtorch {
    graph_task_id: extern "C" fn() -> c_int,
    sequence_number: extern "C" fn() -> u64,
    thread_id: extern "C" fn() -> u64,
    autograd_state: extern "C" fn() -> *const u8,
    /// Where the bit fields are in the state.
    modes_offset: Option<usize>,
    nodes: Option<NodeReader>,
}

impl Libtorch {
    /// PyTorch, if [`find`](Self::find) has found it.
    #[inline]
    pub(super) fn get() -> Option<&'static Self> {
        // SAFETY: a stored value is never changed or freed.
        unsafe { FOUND.load(Ordering::Acquire).as_ref() }
    }

    /// Looks through the loaded objects. Python opens PyTorch without making its symbols global.
    pub(super) fn find() -> Option<&'static Self> {
        if IS_UNKNOWN.load(Ordering::Relaxed) {
            return None;
        }
        let mut path = None;
        objects::for_each(|object| {
            if object.file_name() == b"libtorch_cpu.so" {
                path = Some(object.path.to_vec());
            }
        });
        let path = path?;
        // Opening waits for another thread that is still loading the library.
        match quietly(|| Self::load(Library::open(&path, libc::RTLD_NOLOAD)?)) {
            Some(found) => FOUND.store(Box::into_raw(Box::new(found)), Ordering::Release),
            None => IS_UNKNOWN.store(true, Ordering::Relaxed),
        }
        Self::get()
    }

    fn load(library: Library) -> Option<Self> {
        // SAFETY: the names give the parameters, and the results are as in PyTorch's headers.
        unsafe {
            let autograd_state = library.function(c"_ZN3c1013AutogradState13get_tls_stateEv")?;
            Some(Self {
                graph_task_id: library
                    .function(c"_ZN5torch8autograd25get_current_graph_task_idEv")?,
                sequence_number: library.function(c"_ZN2at15sequence_number4peekEv")?,
                thread_id: library.function(c"_ZN2at14RecordFunction15currentThreadIdEv")?,
                autograd_state,
                modes_offset: find_modes(library, autograd_state()),
                nodes: NodeReader::new(library),
            })
        }
    }

    /// The number of the backward pass that this thread is working on.
    pub(super) fn backward_pass(&self) -> Option<u64> {
        (self.graph_task_id)().try_into().ok()
    }

    /// The node that this thread is running.
    pub(super) fn current_node(&self) -> Option<Node> {
        self.nodes.as_ref()?.current()
    }

    /// How many nodes this thread has made.
    pub(super) fn node_count(&self) -> u64 {
        (self.sequence_number)()
    }

    /// PyTorch's number for this thread. Only a thread that has made a node may ask, since asking assigns a number.
    pub(super) fn thread(&self) -> u64 {
        (self.thread_id)()
    }

    pub(super) fn context(&self) -> Context {
        // SAFETY: the offset is inside the thread's state.
        let modes = self.modes_offset.map(|at| unsafe { *(self.autograd_state)().add(at) });
        Context {
            records_gradients: modes.is_some_and(|it| it & GRAD_MODE != 0),
            // Forward-mode differentiation is off only there, and in inference mode.
            is_in_python_function: modes
                .is_some_and(|it| it & (FORWARD_GRAD_MODE | INFERENCE_MODE) == 0),
        }
    }
}

/// The offset of the bit fields in this thread's `state`, which differs by version. Their byte is the one that follows
/// the grad mode.
///
/// # Safety
/// `state` must be the calling thread's `c10::AutogradState`.
unsafe fn find_modes(library: Library, state: *const u8) -> Option<usize> {
    // SAFETY: the types are as in PyTorch's headers. The search ends at the bit fields, which are inside the state, and
    // restores the mode before any of PyTorch's code can see the change.
    unsafe {
        let is_enabled: extern "C" fn() -> bool =
            library.function(c"_ZN3c108GradMode10is_enabledEv")?;
        let set_enabled: extern "C" fn(bool) =
            library.function(c"_ZN3c108GradMode11set_enabledEb")?;
        let was_enabled = is_enabled();
        let found = (0..64).find_map(|offset| {
            let [off, on] = [false, true].map(|mode| {
                set_enabled(mode);
                state.add(offset).read_volatile()
            });
            (off != on).then_some((off ^ on == GRAD_MODE).then_some(offset))
        });
        set_enabled(was_enabled);
        found?
    }
}

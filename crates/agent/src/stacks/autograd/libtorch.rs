//! Finds PyTorch in the process, and asks it about the calling thread.

use super::hooks;
use super::node::{NodeId, NodeReader};
use crate::sys::guard::quietly;
use crate::sys::library::Library;
use crate::sys::load_counts::LoadCounts;
use crate::sys::objects;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// The library that has autograd, in GPU builds too.
pub(super) const FILE_NAME: &[u8] = b"libtorch_cpu.so";

static FOUND: OnceLock<Libtorch> = OnceLock::new();
/// Whether a thread has seen the library. Only that thread sets [`FOUND`], and no thread waits for it.
static IS_SEEN: AtomicBool = AtomicBool::new(false);

/// Each function only uses the calling thread's state, and throws nothing.
pub(super) struct Libtorch {
    graph_task_id: extern "C" fn() -> c_int,
    thread_id: extern "C" fn() -> u64,
    /// Whether a dispatch mode is on. With `true`, the modes of PyTorch's compilers do not count.
    any_modes_set: Option<extern "C" fn(bool) -> bool>,
    nodes: Option<NodeReader>,
}

impl Libtorch {
    /// PyTorch, if [`find`](Self::find) has found it.
    #[inline]
    pub(super) fn get() -> Option<&'static Self> {
        FOUND.get()
    }

    /// Looks through the loaded objects, since Python opens PyTorch without making its symbols global.
    pub(super) fn find() -> Option<&'static Self> {
        static LOADS_WHEN_SEARCHED: AtomicU32 = AtomicU32::new(0);
        let loads = LoadCounts::now().loads;
        if IS_SEEN.load(Ordering::Relaxed)
            || LOADS_WHEN_SEARCHED.swap(loads, Ordering::Relaxed) == loads
        {
            return None;
        }
        let mut path = None;
        objects::for_each(|object| {
            if object.file_name() == FILE_NAME {
                path = Some(object.path.to_vec());
            }
        });
        let path = path.filter(|_| !IS_SEEN.swap(true, Ordering::Relaxed))?;
        // Opening waits for another thread that is still loading the library.
        let found = quietly(|| Self::load(Library::open(&path, libc::RTLD_NOLOAD)?))?;
        Some(FOUND.get_or_init(|| found))
    }

    fn load(library: Library) -> Option<Self> {
        // SAFETY: the names give the parameters, and the results are as in PyTorch's headers.
        let (graph_task_id, thread_id, any_modes_set) = unsafe {
            (
                library.function(c"_ZN5torch8autograd25get_current_graph_task_idEv")?,
                library.function(c"_ZN2at14RecordFunction15currentThreadIdEv")?,
                library.function(c"_ZN3c104impl20TorchDispatchModeTLS13any_modes_setEb"),
            )
        };
        let nodes = NodeReader::new(library).inspect(|_| hooks::install(library));
        Some(Self { graph_task_id, thread_id, any_modes_set, nodes })
    }

    /// The number of the backward pass that this thread is working on.
    pub(super) fn backward_pass(&self) -> Option<u64> {
        (self.graph_task_id)().try_into().ok()
    }

    /// The node that this thread is running.
    pub(super) fn current_node(&self) -> Option<NodeId> {
        self.nodes.as_ref()?.current()
    }

    /// Whether a compiler is tracing on this thread, with tensors that have no data.
    pub(super) fn is_tracing(&self) -> bool {
        self.any_modes_set.is_some_and(|any_modes_set| any_modes_set(false) && !any_modes_set(true))
    }

    /// PyTorch's number for this thread.
    pub(super) fn thread(&self) -> u64 {
        (self.thread_id)()
    }
}

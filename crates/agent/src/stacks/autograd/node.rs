//! Reads the autograd node that a thread is running. The layout comes from the library's C++ type information.

use crate::sys::library::Library;
use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::ptr::with_exposed_provenance;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

/// Identifies a node in a process.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct NodeId {
    /// PyTorch's number for the thread that made the node. No number is used twice.
    pub(super) thread: u64,
    /// How many nodes that thread had made before. `AccumulateGrad` has the highest number instead.
    pub(super) number: u64,
}

/// The address of a `std::type_info`, as the Itanium C++ ABI lays it out.
#[derive(Clone, Copy)]
struct TypeInfo(usize);

/// # Safety
/// The word at `index` from `address` must be readable.
unsafe fn word(address: usize, index: isize) -> usize {
    // SAFETY: the caller guarantees this.
    unsafe { *with_exposed_provenance::<usize>(address).offset(index) }
}

impl TypeInfo {
    /// # Safety
    /// `object` must have virtual functions, and its class must have type information.
    unsafe fn of(object: usize) -> Self {
        // SAFETY: the type information's address precedes the virtual functions.
        Self(unsafe { word(word(object, 0), -1) })
    }

    /// The class's mangled name.
    fn name(&self) -> &[u8] {
        // SAFETY: the name follows the pointer to the virtual functions.
        unsafe { CStr::from_ptr(with_exposed_provenance::<c_char>(word(self.0, 1))) }.to_bytes()
    }

    /// The class's base class, if it has exactly one.
    fn base(self) -> Option<Self> {
        // SAFETY: type information has virtual functions, and its own class says which fields follow the name.
        unsafe {
            match Self::of(self.0).name() {
                b"N10__cxxabiv120__si_class_type_infoE" => Some(Self(word(self.0, 2))),
                b"N10__cxxabiv121__vmi_class_type_infoE" if word(self.0, 2) >> 32 == 1 => {
                    Some(Self(word(self.0, 3)))
                }
                _ => None,
            }
        }
    }
}

/// How PyTorch counts the references to a node.
#[derive(Clone, Copy)]
enum Pointer {
    /// libstdc++'s `std::shared_ptr`.
    Shared,
    /// `c10::intrusive_ptr`, in later versions.
    Intrusive,
}

/// The first fields of `torch::autograd::Node`, after its base class.
#[repr(C)]
struct Fields {
    sequence_nr: u64,
    topological_nr: u64,
    has_parent: u8,
    thread_id: u64,
}

/// Either pointer. C++ returns a class with a destructor through memory, as C does a struct of three words.
#[repr(C)]
struct Reference {
    node: usize,
    /// A shared pointer's control block.
    counts: MaybeUninit<usize>,
    unused: MaybeUninit<usize>,
}

// What is known about the place of an intrusive pointer's count.
const UNCHECKED: u8 = 0;
const CONFIRMED: u8 = 1;
const REFUTED: u8 = 2;

pub(super) struct NodeReader {
    get_current_node: extern "C" fn() -> Reference,
    pointer: Pointer,
    count_check: AtomicU8,
}

impl NodeReader {
    /// `None` means that the library's nodes are of an unknown design.
    pub(super) fn new(library: Library) -> Option<Self> {
        let base = TypeInfo(library.address(c"_ZTIN5torch8autograd4NodeE")?).base()?;
        let (pointer, count_check) = match base.name() {
            b"St23enable_shared_from_thisIN5torch8autograd4NodeEE" => (Pointer::Shared, CONFIRMED),
            b"N3c1020intrusive_ptr_targetE" => (Pointer::Intrusive, UNCHECKED),
            _ => return None,
        };
        // SAFETY: the function has no parameters, and returns the pointer that suits the base class.
        let get_current_node =
            unsafe { library.function(c"_ZN5torch8autograd16get_current_nodeEv") }?;
        Some(Self { get_current_node, pointer, count_check: count_check.into() })
    }

    pub(super) fn current(&self) -> Option<NodeId> {
        if self.count_check.load(Ordering::Relaxed) != CONFIRMED && !self.check_count() {
            return None;
        }
        let reference = (self.get_current_node)();
        if reference.node == 0 {
            return None;
        }
        // SAFETY: the engine holds two more references while it runs the node. So the node stays alive, and releasing
        // ours neither frees the node nor changes whether the node owns its Python object.
        unsafe {
            let offset = match self.pointer {
                Pointer::Shared => {
                    let uses =
                        with_exposed_provenance::<AtomicU32>(reference.counts.assume_init() + 8);
                    (*uses).fetch_sub(1, Ordering::Relaxed);
                    24
                }
                Pointer::Intrusive => {
                    intrusive_count(reference.node).fetch_sub(1, Ordering::Relaxed);
                    16
                }
            };
            let fields = with_exposed_provenance::<Fields>(reference.node + offset);
            // Should the fields move, the id would be in no table.
            Some(NodeId { thread: (*fields).thread_id, number: (*fields).sequence_nr })
        }
    }

    /// Whether taking a reference raises the expected word by one. No count is written before that is known.
    #[cold]
    fn check_count(&self) -> bool {
        if self.count_check.load(Ordering::Relaxed) == REFUTED {
            return false;
        }
        let node = (self.get_current_node)().node;
        if node == 0 {
            return false;
        }
        // SAFETY: the node is alive, and larger than two words.
        let count = unsafe { intrusive_count(node) };
        // Another thread can change the count during an attempt.
        let attempts = (1..=4).find(|_| {
            let before = count.load(Ordering::Relaxed);
            (self.get_current_node)();
            count.load(Ordering::Relaxed) == before.wrapping_add(1)
        });
        if let Some(attempts) = attempts {
            count.fetch_sub(1 + attempts, Ordering::Relaxed);
        }
        self.count_check.store(attempts.map_or(REFUTED, |_| CONFIRMED), Ordering::Relaxed);
        attempts.is_some()
    }
}

/// # Safety
/// `node` must be alive while the count is used.
unsafe fn intrusive_count<'a>(node: usize) -> &'a AtomicU64 {
    // SAFETY: the count follows the pointer to the virtual functions.
    unsafe { &*with_exposed_provenance(node + 8) }
}

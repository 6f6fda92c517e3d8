//! The frames of a stack, as the unwinder and the Python reader describe them.

use kernelscope_record::stack::Cut;
use std::sync::Arc;

/// Frames beyond this many, counted from the innermost, are left out of a native or a Python stack.
pub(super) const MOST_FRAMES: usize = 512;

/// A loaded executable or shared library.
#[derive(Debug, Eq, Hash, PartialEq)]
pub(super) struct ObjectFile {
    /// The absolute path.
    pub(super) path: String,
    /// The GNU build id, in hexadecimal.
    pub(super) build_id: Option<String>,
    /// Identifies a file without a build id, by its inode and its modification time.
    pub(super) inode: Option<u64>,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) struct NativeFrame {
    pub(super) object: Arc<ObjectFile>,
    /// The virtual address in the object file of a byte of the call instruction.
    pub(super) address: u64,
    /// Where that byte is in this process.
    pub(super) loaded_at: usize,
    /// The function's stack pointer at the call. The function's local variables lie between this address and its
    /// caller's stack pointer.
    pub(super) stack_pointer: usize,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) struct PythonFrame {
    pub(super) file: String,
    pub(super) function: String,
    pub(super) line: Option<u32>,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) enum Frame {
    Native(NativeFrame),
    Python(PythonFrame),
}

/// Frames from the innermost outwards.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) struct Frames<T> {
    pub(super) frames: Vec<T>,
    /// Why some frames are missing.
    pub(super) cut: Option<Cut>,
}

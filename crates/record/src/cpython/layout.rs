//! Where each supported CPython keeps what the reader needs, on a 64-bit machine.
//!
//! All numbers are offsets in bytes, and the fields have CPython's names. A test checks them against each version's
//! headers.

/// One version and build of CPython.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The 12 of 3.12.
    pub minor: u8,
    pub is_free_threaded: bool,
    /// In `_PyRuntimeState`. From 3.13, `_Py_DebugOffsets` gives it instead.
    pub finalizing: Option<usize>,
    pub thread: ThreadLayout,
    pub frame: FrameLayout,
    pub code: CodeLayout,
    pub object: ObjectLayout,
}

#[derive(Clone, Copy, Debug)]
pub struct ThreadLayout {
    /// In the thread state, or in its `cframe` in 3.11 and 3.12.
    pub current_frame: usize,
    /// The record that each call of the evaluation loop has on the C stack, in 3.10 to 3.12.
    pub cframe: usize,
    pub cframe_previous: usize,
}

/// `PyFrameObject` up to 3.10, then `_PyInterpreterFrame`.
#[derive(Clone, Copy, Debug)]
pub struct FrameLayout {
    pub previous: usize,
    pub code: usize,
    /// `f_lasti` up to 3.10, then a pointer into the bytecode.
    pub instruction: usize,
    pub localsplus: usize,
    /// From 3.11.
    pub owner: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct CodeLayout {
    pub filename: usize,
    pub name: usize,
    /// `co_name` up to 3.10.
    pub qualname: usize,
    pub firstlineno: usize,
    pub linetable: usize,
    /// From 3.11.
    pub firsttraceable: usize,
    /// The size of the fixed part. From 3.11, the bytecode follows it.
    pub size: usize,
}

/// The objects other than frames and code.
#[derive(Clone, Copy, Debug)]
pub struct ObjectLayout {
    pub ob_type: usize,
    pub ob_size: usize,
    pub ob_sval: usize,
    pub ob_ref: usize,
    pub tp_name: usize,
    pub tp_basicsize: usize,
    pub tp_dealloc: usize,
    pub tp_flags: usize,
    pub tp_dictoffset: usize,
    /// From 3.11.
    pub ht_cached_keys: usize,
    /// How far before an instance its managed dict is, from 3.11.
    pub managed_dict: usize,
    /// Up to 3.13, each change of any dict stores a new number here.
    pub ma_version_tag: usize,
    pub ma_keys: usize,
    pub ma_values: usize,
    /// In `PyDictValues`.
    pub values: usize,
    pub str_length: usize,
    pub str_hash: usize,
    pub str_state: usize,
    /// The lowest bit of `kind` in the state. The bits `compact` and `ascii` follow its three bits.
    pub str_kind_bit: u32,
    pub ascii_size: usize,
    pub compact_size: usize,
}

/// In a code object of 3.9 and 3.10.
pub const CO_NLOCALS: usize = 28;
pub const CO_CELLVARS: usize = 88;
pub const CO_CELL2ARG: usize = 96;
/// In a frame of 3.11.
pub const IS_ENTRY: usize = 68;
/// Free-threaded 3.14 has a copy of the bytecode for each thread. These are the copy's index in a frame, the array of
/// copies in a code object, and the array's first entry.
pub const TLBC_INDEX: usize = 72;
pub const CO_TLBC: usize = 224;
pub const TLBC_ENTRIES: usize = 8;
/// In `PyDictKeysObject`, from 3.11.
pub const DK_LOG2_INDEX_BYTES: usize = 9;
pub const DK_KIND: usize = 10;
pub const DK_NENTRIES: usize = 24;
pub const DK_INDICES: usize = 32;
/// In `_Py_DebugOffsets`, with which `_PyRuntime` begins from 3.13.
pub const DEBUG_FREE_THREADED: usize = 16;
pub const DEBUG_FINALIZING: usize = 32;
/// In a thread state.
pub const NEXT_THREAD: usize = 8;
/// Up to 3.12, the collector's `generation0` points to its `generations`, this far before it. That finds the collector
/// in any patch release. Its `collecting` is the second number after that pointer.
pub const GENERATIONS_BEFORE: usize = 72;
pub const COLLECTING_AFTER: usize = 104;
/// Frames with this owner belong to a generator.
pub const FRAME_OWNED_BY_GENERATOR: u8 = 1;
/// From 3.12, frames with this owner or a higher one run no Python code. One is on the C stack of each call of the
/// evaluation loop.
pub const FIRST_ENTRY_OWNER: u8 = 3;
/// From 3.14, a frame's references have flags in these bits.
pub const TAG_BITS: usize = 3;

/// What leads from `_PyRuntime` to each thread's state. From 3.13, these are places in `_Py_DebugOffsets` that hold the
/// offsets.
#[derive(Clone, Copy, Debug)]
pub struct ThreadList {
    /// In the runtime. The main interpreter's pointer follows this one.
    pub interpreters_head: usize,
    /// In an interpreter.
    pub threads_head: usize,
    /// In a thread state.
    pub thread_id: usize,
    /// From 3.13: the collector in an interpreter, and `collecting` in the collector.
    pub collecting: Option<[usize; 2]>,
}

impl Layout {
    /// The layout of CPython 3.`minor`, if that build is supported.
    pub fn of(minor: u8, is_free_threaded: bool) -> Option<Self> {
        if !(if is_free_threaded { 13..=14 } else { 9..=14 }).contains(&minor) {
            return None;
        }
        // An object's header is this much longer without the GIL.
        let shift = if is_free_threaded { 16 } else { 0 };
        let (current_frame, cframe, cframe_previous) = match minor {
            9 => (24, 0, 0),
            10 => (24, 48, 8),
            11 => (8, 56, 16),
            12 => (0, 56, 8),
            _ => (72, 0, 0),
        };
        let (previous, code, instruction, localsplus, owner) = match minor {
            9 => (24, 32, 104, 360, 0),
            10 => (24, 32, 96, 352, 0),
            11 => (48, 32, 56, 72, 69),
            12 | 13 => (8, 0, 56, 72, 70),
            _ => (8, 0, 56, 80, if is_free_threaded { 78 } else { 74 }),
        };
        Some(Self {
            minor,
            is_free_threaded,
            finalizing: match minor {
                9 | 10 => Some(16),
                11 | 12 => Some(24),
                _ => None,
            },
            thread: ThreadLayout { current_frame, cframe, cframe_previous },
            frame: FrameLayout { previous, code, instruction, localsplus, owner },
            code: CodeLayout::of(minor, shift),
            object: ObjectLayout::of(minor, shift),
        })
    }

    pub fn thread_list(&self) -> ThreadList {
        let (interpreters_head, threads_head, thread_id, collecting) = match self.minor {
            9 | 10 => (32, 8, 176, None),
            11 => (40, 16, 152, None),
            12 => (40, 72, 136, None),
            13 => (40, 72, 192, Some([80, 576])),
            _ => (40, 72, 216, Some([88, 656])),
        };
        ThreadList { interpreters_head, threads_head, thread_id, collecting }
    }

    pub fn has_thread_bytecode(&self) -> bool {
        self.is_free_threaded && self.minor >= 14
    }

    /// From 3.13: the places in `_Py_DebugOffsets` that describe frames, each with the offset that it must hold.
    pub fn debug_offsets(&self) -> [(usize, usize); 7] {
        let (thread, frame, code) =
            if self.minor == 13 { (184, 232, 280) } else { (208, 256, 320) };
        [
            (thread, self.thread.current_frame),
            (frame, self.frame.previous),
            (frame + 8, self.frame.code),
            (frame + 16, self.frame.instruction),
            (frame + 24, self.frame.localsplus),
            (frame + 32, self.frame.owner),
            (code, self.code.filename),
        ]
    }
}

impl CodeLayout {
    fn of(minor: u8, shift: usize) -> Self {
        let (filename, name, qualname, linetable) =
            if minor <= 10 { (104, 112, 112, 120) } else { (112, 120, 128, 136) };
        let (firstlineno, firsttraceable, size) = match minor {
            9 | 10 => (40, 0, 176),
            11 => (72, 168, 184),
            12 => (68, 176, 192),
            13 => (68, 184, 200),
            _ => (68, 192, if shift == 0 { 208 } else { 216 }),
        };
        Self {
            filename: filename + shift,
            name: name + shift,
            qualname: qualname + shift,
            firstlineno: firstlineno + shift,
            linetable: linetable + shift,
            firsttraceable: firsttraceable + shift,
            size: size + shift,
        }
    }
}

impl ObjectLayout {
    fn of(minor: u8, shift: usize) -> Self {
        Self {
            ob_type: 8 + shift,
            ob_size: 16 + shift,
            ob_sval: 32 + shift,
            ob_ref: 16 + shift,
            tp_name: 24 + shift,
            tp_basicsize: 32 + shift,
            tp_dealloc: 48 + shift,
            tp_flags: 168 + shift,
            tp_dictoffset: 288 + shift,
            ht_cached_keys: if minor <= 11 { 872 } else { 880 + shift },
            managed_dict: 24 - shift,
            ma_version_tag: 24 + shift,
            ma_keys: 32 + shift,
            ma_values: 40 + shift,
            values: if minor <= 12 { 0 } else { 8 },
            str_length: 16 + shift,
            str_hash: 24 + shift,
            str_state: 32 + shift,
            str_kind_bit: if minor >= 14 && shift != 0 { 8 } else { 2 },
            ascii_size: if minor <= 11 { 48 } else { 40 + shift },
            compact_size: if minor <= 11 { 72 } else { 56 + shift },
        }
    }
}

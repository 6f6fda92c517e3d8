//! Where each supported CPython keeps what the reader needs, on a 64-bit machine.
//!
//! All numbers are offsets in bytes, and the fields have CPython's names. A test checks them against each version's
//! headers.

/// One version and build of CPython.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    /// The 12 of 3.12.
    pub(super) minor: u8,
    pub(super) is_free_threaded: bool,
    /// In `_PyRuntimeState`. From 3.13, `_Py_DebugOffsets` gives it instead.
    pub(super) finalizing: Option<usize>,
    pub(super) thread: ThreadLayout,
    pub(super) frame: FrameLayout,
    pub(super) code: CodeLayout,
    pub(super) object: ObjectLayout,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ThreadLayout {
    /// In the thread state, or in its `cframe` in 3.11 and 3.12.
    pub(super) current_frame: usize,
    /// The record that each call of the evaluation loop has on the C stack, in 3.10 to 3.12.
    pub(super) cframe: usize,
    pub(super) cframe_previous: usize,
}

/// `PyFrameObject` up to 3.10, then `_PyInterpreterFrame`.
#[derive(Clone, Copy, Debug)]
pub(super) struct FrameLayout {
    pub(super) previous: usize,
    pub(super) code: usize,
    /// `f_lasti` up to 3.10, then a pointer into the bytecode.
    pub(super) instruction: usize,
    pub(super) localsplus: usize,
    /// From 3.11.
    pub(super) owner: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct CodeLayout {
    pub(super) filename: usize,
    pub(super) name: usize,
    /// `co_name` up to 3.10.
    pub(super) qualname: usize,
    pub(super) firstlineno: usize,
    pub(super) linetable: usize,
    /// From 3.11.
    pub(super) firsttraceable: usize,
    /// The size of the fixed part. From 3.11, the bytecode follows it.
    pub(super) size: usize,
}

/// The objects other than frames and code.
#[derive(Clone, Copy, Debug)]
pub(super) struct ObjectLayout {
    pub(super) ob_type: usize,
    pub(super) ob_size: usize,
    pub(super) ob_sval: usize,
    pub(super) ob_ref: usize,
    pub(super) tp_name: usize,
    pub(super) tp_basicsize: usize,
    pub(super) tp_dealloc: usize,
    pub(super) tp_flags: usize,
    pub(super) tp_dictoffset: usize,
    /// From 3.11.
    pub(super) ht_cached_keys: usize,
    /// How far before an instance its managed dict is, from 3.11.
    pub(super) managed_dict: usize,
    /// Up to 3.13, each change of any dict stores a new number here.
    pub(super) ma_version_tag: usize,
    pub(super) ma_keys: usize,
    pub(super) ma_values: usize,
    /// In `PyDictValues`.
    pub(super) values: usize,
    pub(super) str_length: usize,
    pub(super) str_hash: usize,
    pub(super) str_state: usize,
    /// The lowest bit of `kind` in the state. The bits `compact` and `ascii` follow its three bits.
    pub(super) str_kind_bit: u32,
    pub(super) ascii_size: usize,
    pub(super) compact_size: usize,
}

/// In a code object of 3.9 and 3.10.
pub(super) const CO_NLOCALS: usize = 28;
pub(super) const CO_CELLVARS: usize = 88;
pub(super) const CO_CELL2ARG: usize = 96;
/// In a frame of 3.11.
pub(super) const IS_ENTRY: usize = 68;
/// Free-threaded 3.14 has a copy of the bytecode for each thread. These are the copy's index in a frame, the array of
/// copies in a code object, and the array's first entry.
pub(super) const TLBC_INDEX: usize = 72;
pub(super) const CO_TLBC: usize = 224;
pub(super) const TLBC_ENTRIES: usize = 8;
/// In `PyDictKeysObject`, from 3.11.
pub(super) const DK_LOG2_INDEX_BYTES: usize = 9;
pub(super) const DK_KIND: usize = 10;
pub(super) const DK_NENTRIES: usize = 24;
pub(super) const DK_INDICES: usize = 32;
/// In `_Py_DebugOffsets`, with which `_PyRuntime` begins from 3.13.
pub(super) const DEBUG_FREE_THREADED: usize = 16;
pub(super) const DEBUG_FINALIZING: usize = 32;

impl Layout {
    /// The layout of CPython 3.`minor`, if that build is supported.
    pub(super) fn of(minor: u8, is_free_threaded: bool) -> Option<Self> {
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

    pub(super) fn has_thread_bytecode(&self) -> bool {
        self.is_free_threaded && self.minor >= 14
    }

    /// From 3.13: the places in `_Py_DebugOffsets` that describe frames, each with the offset that it must hold.
    pub(super) fn debug_offsets(&self) -> [(usize, usize); 7] {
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

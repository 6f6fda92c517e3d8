//! Walks the calling thread's Python frames.
//!
//! No lock is needed, because only this thread changes its frames, and the frames keep their code objects alive. The
//! exception is shutdown, when Python frees the states of the other threads. It leaves their frames allocated.

use super::code::Code;
use super::interpreter::Interpreter;
use super::raw::read;
use crate::stacks::frame::MOST_FRAMES;
use kernelscope_record::cpython::layout::{
    CO_TLBC, FIRST_ENTRY_OWNER, FRAME_OWNED_BY_GENERATOR, IS_ENTRY, TAG_BITS, TLBC_ENTRIES,
    TLBC_INDEX,
};
use kernelscope_record::stack::Cut;
use std::sync::atomic::{Ordering, fence};

/// The calling thread, while it has Python frames.
pub(super) struct Thread<'a> {
    interpreter: &'a Interpreter,
    state: usize,
    innermost: usize,
}

/// A frame that `traceback` would list.
#[derive(Clone, Copy)]
pub(super) struct Running<'a> {
    interpreter: &'a Interpreter,
    address: usize,
    pub(super) code: Code<'a>,
    /// The current instruction, in bytes from the start of the bytecode. It is negative before the first instruction.
    pub(super) offset: isize,
}

pub(super) enum Step<'a> {
    Frame(Running<'a>),
    /// One call of the evaluation loop runs the frames since the last such step. From 3.12, `frame` is on that call's C
    /// stack.
    Entry {
        frame: usize,
    },
}

impl<'a> Thread<'a> {
    #[inline(always)]
    pub(super) fn current(interpreter: &'a Interpreter) -> Option<Self> {
        let layout = &interpreter.layout;
        // SAFETY: the function may be called at any time.
        let state = unsafe { (interpreter.this_thread_state)() };
        let mut thread = Self { interpreter, state, innermost: 0 };
        let mut holder = thread.unless_freed(state)?;
        if let 11 | 12 = layout.minor {
            holder = thread.follow(state + layout.thread.cframe)?;
        }
        thread.innermost = thread.follow(holder + layout.thread.current_frame)?;
        Some(thread)
    }

    /// Reads a pointer that may be in the thread's state.
    #[inline(always)]
    fn follow(&self, address: usize) -> Option<usize> {
        // SAFETY: the state was allocated when the pointer that led here was read.
        self.unless_freed(unsafe { read(address) })
    }

    /// Python marks the shutdown before it frees a state, so a pointer is good if the mark is still missing after the
    /// pointer was read.
    #[inline(always)]
    fn unless_freed(&self, pointer: usize) -> Option<usize> {
        fence(Ordering::Acquire);
        // SAFETY: the word is in `_PyRuntime`.
        let finalizing: usize = unsafe { read(self.interpreter.finalizing) };
        (pointer != 0 && (finalizing == 0 || finalizing == self.state)).then_some(pointer)
    }

    /// Visits the frames from the innermost outwards, and says why any are missing.
    #[inline(always)]
    pub(super) fn walk(&self, mut visit: impl FnMut(Step<'a>)) -> Option<Cut> {
        let (interpreter, layout) = (self.interpreter, &self.interpreter.layout);
        let (mut frame, mut count) = (self.innermost, 0);
        // Each listed frame can come with an entry frame and an incomplete frame.
        for _ in 0..4 * MOST_FRAMES {
            // SAFETY: the frame is one of this thread's, and holds its code object.
            unsafe {
                let owner = if layout.minor >= 11 { read(frame + layout.frame.owner) } else { 0u8 };
                if owner >= FIRST_ENTRY_OWNER {
                    visit(Step::Entry { frame });
                } else {
                    let code = read::<usize>(frame + layout.frame.code) & !TAG_BITS;
                    if code == 0
                        || read::<usize>(code + layout.object.ob_type) != interpreter.code_type
                    {
                        return Some(Cut::UnknownPython);
                    }
                    if let Some(offset) = self.offset(frame, code, owner) {
                        if count == MOST_FRAMES {
                            break;
                        }
                        count += 1;
                        let code = Code::at(layout, code);
                        visit(Step::Frame(Running { interpreter, address: frame, code, offset }));
                    }
                    if layout.minor <= 10 || layout.minor == 11 && read::<u8>(frame + IS_ENTRY) != 0
                    {
                        visit(Step::Entry { frame });
                    }
                }
                frame = read(frame + layout.frame.previous);
            }
            if frame == 0 {
                return None;
            }
        }
        Some(Cut::TooDeep)
    }

    /// The frame's place in its bytecode, unless the frame is still being set up.
    ///
    /// # Safety
    /// `frame` must be one of this thread's, with this code object and this owner.
    #[inline(always)]
    unsafe fn offset(&self, frame: usize, code: usize, owner: u8) -> Option<isize> {
        let layout = &self.interpreter.layout;
        // SAFETY: the caller guarantees this.
        unsafe {
            if layout.minor <= 10 {
                let index = read::<i32>(frame + layout.frame.instruction) as isize;
                return Some(if layout.minor == 9 { index } else { 2 * index });
            }
            let bytecode =
                match layout.has_thread_bytecode().then(|| read::<u32>(frame + TLBC_INDEX)) {
                    None | Some(0) => code + layout.code.size,
                    Some(index) => thread_bytecode(code, index as usize),
                };
            let offset =
                read::<usize>(frame + layout.frame.instruction).wrapping_sub(bytecode) as isize;
            let is_complete = offset >= 2 * read::<i32>(code + layout.code.firsttraceable) as isize;
            (is_complete || owner == FRAME_OWNED_BY_GENERATOR).then_some(offset)
        }
    }

    /// In 3.10 and 3.11, an address on the C stack of each call of the evaluation loop, from the innermost outwards.
    pub(super) fn cframes(&self) -> impl Iterator<Item = usize> {
        let layout = &self.interpreter.layout.thread;
        let innermost = self.follow(self.state + layout.cframe);
        std::iter::successors(innermost, |cframe| self.follow(cframe + layout.cframe_previous))
    }
}

/// # Safety
/// One of this thread's frames must be running this copy of the code object's bytecode.
unsafe fn thread_bytecode(code: usize, index: usize) -> usize {
    // Another thread may replace the array with a longer one, and free the old one.
    loop {
        // SAFETY: the array has this index, and Python's allocator keeps a block readable well after freeing it.
        unsafe {
            let array = read::<usize>(code + CO_TLBC);
            fence(Ordering::Acquire);
            let bytecode = read(array + TLBC_ENTRIES + 8 * index);
            fence(Ordering::Acquire);
            if read::<usize>(code + CO_TLBC) == array {
                return bytecode;
            }
        }
    }
}

impl Running<'_> {
    /// The object in a local variable, or in the variable's cell. The frame keeps the object alive.
    #[inline(always)]
    pub(super) fn local(&self, index: u16) -> Option<usize> {
        let layout = &self.interpreter.layout;
        // SAFETY: the index is one that the frame's code object gave, and the frame holds the cell.
        unsafe {
            let slot = self.address + layout.frame.localsplus + 8 * usize::from(index);
            let mut object = read::<usize>(slot) & !TAG_BITS;
            if object != 0
                && read::<usize>(object + layout.object.ob_type) == self.interpreter.cell_type
            {
                object = read(object + layout.object.ob_ref);
            }
            (object != 0).then_some(object)
        }
    }
}

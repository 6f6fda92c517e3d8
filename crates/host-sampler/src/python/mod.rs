//! Reads the stacks of another process's CPython, while its threads go on running.
//!
//! A read can meet a frame that is just changing. Every pointer is checked, and a stack that fails a check is dropped.

mod code;
mod find;

pub(crate) use find::{Found, find};

use crate::stacks::{self, Kept, Stacks};
use crate::system::{Memory, Task};
use code::{Code, Codes};
use kernelscope_record::cpython::layout::{
    CO_TLBC, FIRST_ENTRY_OWNER, Layout, NEXT_THREAD, TAG_BITS, TLBC_ENTRIES, TLBC_INDEX, ThreadList,
};
use kernelscope_symbols::Symbolizer;
use kernelscope_trace::{Activity, StackId, ThreadState};
use std::rc::Rc;

const MOST_FRAMES: usize = 1024;
const MOST_THREADS: usize = 1024;
const MOST_CHECKED_THREADS: usize = 64;
const TRIES: usize = 3;
/// A thread that has no Python state is searched for again after this many samples.
const SEARCH_EVERY: u32 = 32;
/// Where glibc's `struct pthread` has the thread's id.
const PTHREAD_ID: usize = if cfg!(target_arch = "aarch64") { 0xd0 } else { 0x2d0 };

pub(crate) struct Interpreter {
    memory: Memory,
    layout: Layout,
    /// The offsets themselves, in every version.
    threads: ThreadList,
    runtime: usize,
    /// The main interpreter's state, and the address of its collector's flag.
    state: usize,
    collecting: usize,
    codes: Codes,
}

/// Where a thread's state was found before.
#[derive(Default)]
pub(crate) struct ThreadHint {
    /// The state's address, and the `pthread_t` in it.
    state: Option<[usize; 2]>,
    until_search: u32,
}

/// A thread's frames, outermost first, each with its offset in the bytecode.
pub(crate) struct Stack {
    frames: Vec<(Rc<Code>, isize)>,
    /// Identifies the innermost frame's instruction.
    pub(crate) instruction: usize,
}

impl Stack {
    pub(crate) fn intern(
        &self,
        stacks: &mut Stacks,
        symbolizer: &mut Symbolizer,
    ) -> (Option<StackId>, Option<Activity>) {
        // Text that is passed to `exec` is the user's only in a program that is itself such text.
        let is_text = |code: &Code| code.file == "<string>";
        let has_own_text = self.frames.first().is_some_and(|it| is_text(&it.0));
        let is_user = Vec::from_iter(
            self.frames.iter().map(|(code, _)| code.is_user && (has_own_text || !is_text(code))),
        );
        let activity =
            Activity::of_stack(self.frames.iter().map(|(code, _)| code.activity), &is_user);
        let wants_site = !matches!(activity, Some(Activity::Importing | Activity::Compiling));
        let kept =
            stacks::shorten(&is_user, wants_site).into_iter().map(|Kept { position, has_line }| {
                let (code, offset) = &self.frames[position];
                (
                    code.file.as_str(),
                    code.function.as_str(),
                    has_line.then(|| code.line_at(*offset)).flatten(),
                )
            });
        let kept = Vec::from_iter(kept);
        let describe = || {
            let frames =
                kept.iter().map(|&(file, function, line)| symbolizer.python(file, function, line));
            let mut frames = Vec::from_iter(frames);
            symbolizer.finish(&mut frames);
            frames
        };
        (stacks.intern(&kept, describe), activity)
    }
}

impl Interpreter {
    /// False after `exec`, or once Python has shut down.
    pub(crate) fn is_still_there(&self) -> bool {
        self.memory.word(self.runtime + self.threads.interpreters_head + 8) == Some(self.state)
    }

    pub(crate) fn is_collecting(&self) -> bool {
        self.memory.bytes(self.collecting, 4).and_then(|it| it.int(0)) == Some(1)
    }

    /// The stack of the thread with this id in its own PID namespace, if the thread has Python frames.
    pub(crate) fn stack(
        &mut self,
        thread: u32,
        hint: &mut ThreadHint,
        symbolizer: &mut Symbolizer,
    ) -> Option<Stack> {
        hint.state.take_if(|&mut [state, pthread]| {
            self.memory.word(state + self.threads.thread_id) != Some(pthread)
        });
        if hint.state.is_none() {
            hint.until_search = hint.until_search.checked_sub(1).unwrap_or(SEARCH_EVERY);
            hint.state =
                (hint.until_search == SEARCH_EVERY).then(|| self.find_state(thread)).flatten();
        }
        let [state, _] = hint.state?;
        (0..TRIES)
            .find_map(|_| self.walk(state, symbolizer))
            .filter(|stack| !stack.frames.is_empty())
    }

    /// Whether a Python thread other than this one is running.
    pub(crate) fn has_other_running_thread(&self, thread: u32) -> bool {
        let others = self.states().filter(|it| it.0 != thread).take(MOST_CHECKED_THREADS);
        let mut tasks = others.filter_map(|(id, _)| Task::with_own_id(self.memory.0, id));
        tasks.any(|task| task.position().is_some_and(|it| it.state == ThreadState::Running))
    }

    /// Each thread's id, with its state's address and its `pthread_t`.
    fn states(&self) -> impl Iterator<Item = (u32, [usize; 2])> {
        let follow = |address: usize| self.memory.word(address).filter(|&it| it != 0);
        let first = follow(self.state + self.threads.threads_head);
        let states =
            std::iter::successors(first, move |state| follow(state.wrapping_add(NEXT_THREAD)));
        states.take(MOST_THREADS).filter_map(move |state| {
            let pthread = follow(state.wrapping_add(self.threads.thread_id))?;
            let id = self.memory.bytes(pthread.wrapping_add(PTHREAD_ID), 4)?.int(0)?;
            Some((id.cast_unsigned(), [state, pthread]))
        })
    }

    fn find_state(&self, thread: u32) -> Option<[usize; 2]> {
        self.states().find(|it| it.0 == thread).map(|it| it.1)
    }

    fn walk(&mut self, state: usize, symbolizer: &mut Symbolizer) -> Option<Stack> {
        let Self { memory, ref layout, ref mut codes, .. } = *self;
        let holder = match layout.minor {
            11 | 12 => memory.word(state + layout.thread.cframe)?,
            _ => state,
        };
        let mut address = memory.word(holder.wrapping_add(layout.thread.current_frame))?;
        let mut stack = Stack { frames: Vec::new(), instruction: 0 };
        for _ in 0..MOST_FRAMES {
            if address == 0 {
                stack.frames.reverse();
                return Some(stack);
            }
            let frame = memory.bytes(address, layout.frame.localsplus.min(112))?;
            if layout.minor < 11 || *frame.0.get(layout.frame.owner)? < FIRST_ENTRY_OWNER {
                let code_address = frame.word(layout.frame.code)? & !TAG_BITS;
                let code = codes.at(code_address, symbolizer)?;
                let offset = match layout.minor {
                    9 => frame.int(layout.frame.instruction)? as isize,
                    10 => 2 * frame.int(layout.frame.instruction)? as isize,
                    _ => {
                        let bytecode = match layout
                            .has_thread_bytecode()
                            .then(|| frame.int(TLBC_INDEX))
                            .flatten()
                        {
                            None | Some(0) => code_address + layout.code.size,
                            Some(index) => {
                                let entry = TLBC_ENTRIES + 8 * usize::try_from(index).ok()?;
                                memory.word(
                                    memory.word(code_address + CO_TLBC)?.wrapping_add(entry),
                                )?
                            }
                        };
                        frame.word(layout.frame.instruction)?.wrapping_sub(bytecode) as isize
                    }
                };
                code.has_offset(offset).then_some(())?;
                if stack.frames.is_empty() {
                    stack.instruction = code_address.wrapping_add_signed(offset);
                }
                stack.frames.push((code, offset));
            }
            address = frame.word(layout.frame.previous)?;
        }
        None
    }
}

//! Reads the calling thread's CPython frames, whether or not the thread holds the GIL.

mod code;
mod code_deaths;
mod exports;
#[cfg(test)]
mod headers;
mod interpreter;
mod merge;
mod modules;
mod raw;
mod walk;

use super::frame::{Frame, Frames, NativeFrame};
use crate::sys::fork::Held;
use code::{Role, Summaries};
use interpreter::{Interpreter, Python};
use kernelscope_record::stack::Cut;
use modules::Paths;
use raw::mix;
use walk::{Step, Thread};

/// A program can load Python at any time. While it has none, a thread looks again after this many fingerprints, and
/// for each new stack.
const SEARCH_INTERVAL: u32 = 4096;
/// The fingerprint of every stack in a Python whose frames cannot be read.
const UNKNOWN: u64 = 1;

/// One thread's reader.
#[derive(Default)]
pub(super) struct Reader {
    until_search: u32,
    summaries: Summaries,
    paths: Paths,
}

pub(super) struct Described {
    pub(super) stack: Frames<Frame>,
    /// The path of the innermost `torch.nn.Module` that is running.
    pub(super) module: Option<String>,
}

impl Reader {
    /// A hash of the thread's Python files, functions, lines and module path, or 0 if the thread has no Python frames.
    ///
    /// It can lock, allocate and make system calls only to look for Python, or to look up or confirm a module's path.
    #[inline]
    pub(super) fn fingerprint(&mut self) -> u64 {
        match Python::found().or_else(|| self.search_when_due()) {
            None => 0,
            Some(Python::Unknown) => UNKNOWN,
            Some(Python::Known(interpreter)) => self.hash_frames(interpreter),
        }
    }

    #[inline(always)]
    fn search_when_due(&mut self) -> Option<&'static Python> {
        let is_due = self.until_search == 0;
        self.until_search = if is_due { SEARCH_INTERVAL } else { self.until_search - 1 };
        is_due.then(Python::search)?
    }

    #[inline(never)]
    fn hash_frames(&mut self, interpreter: &Interpreter) -> u64 {
        self.paths.begin();
        let Some(thread) = Thread::current(interpreter) else { return 0 };
        let (mut hash, epoch) = (0, interpreter.code_deaths.epoch());
        let cut = thread.walk(|step| {
            let Step::Frame(running) = step else { return };
            let summary = self.summaries.of(running.code, epoch);
            hash = mix(hash, summary.hash.wrapping_add(running.offset as u64));
            match summary.role {
                Role::Other => {}
                Role::CallsModule { local } => self.paths.add_caller(running.local(local)),
                Role::Checkpoints => self.paths.add_checkpoint(),
            }
        });
        if let Some(cut) = cut {
            hash = mix(hash, cut as u64);
        }
        // SAFETY: this thread's frames hold the modules.
        unsafe { self.paths.finish(&interpreter.layout) }.map_or(hash, |path| mix(hash, path))
    }

    /// The stack of the last [`fingerprint`](Self::fingerprint), merged into the native frames.
    #[cold]
    pub(super) fn describe(&mut self, mut native: Frames<NativeFrame>) -> Described {
        let python = Python::found().or_else(|| {
            let python = Python::search()?;
            self.fingerprint();
            Some(python)
        });
        let cut = match python {
            None => native.cut,
            Some(Python::Unknown) => Some(Cut::UnknownPython),
            Some(Python::Known(interpreter)) => {
                if let Some(thread) = Thread::current(interpreter) {
                    let stack = merge::merge(interpreter, &thread, native);
                    return Described { stack, module: self.paths.current() };
                }
                native.frames.retain(|frame| !interpreter.owns(frame.loaded_at));
                native.cut
            }
        };
        let frames = native.frames.into_iter().map(Frame::Native).collect();
        Described { stack: Frames { frames, cut }, module: None }
    }
}

pub(super) fn lock_for_fork(held: &mut Held) {
    modules::lock_for_fork(held);
}

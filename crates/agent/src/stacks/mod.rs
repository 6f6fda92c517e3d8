//! Takes the call stack of each recorded call.
//!
//! At every call, each reader gives a fingerprint of its frames. Only a new combination of fingerprints is described
//! and defined. The result is the id of the call's name, which refers to the stack, so an event needs no more room.

mod autograd;
mod frame;
mod intern;
mod known;
mod native;
mod python;

use crate::recorder::{self, Recorder, ranges};
use crate::sys::fork::{self, ForkAware, Held};
use crate::sys::guard::{contain, quietly};
use crate::sys::threads::AtThreadExit;
use autograd::{Autograd, Phase};
use frame::Frames;
use intern::Labels;
use kernelscope_record::stack::StackMode;
use kernelscope_record::{NameId, StackId};
use known::Known;
use native::{Registers, Unwinder};
use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

/// What decides a call's name.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
struct Key {
    native: u64,
    python: u64,
    call: Option<NameId>,
    labels: Labels,
}

#[derive(Clone, Copy)]
struct Taken {
    name: Option<NameId>,
    stack: Option<StackId>,
}

#[derive(Default)]
struct Readers {
    unwinder: Unwinder,
    python: python::Reader,
    autograd: Autograd,
    /// A thread that forgets a stack describes it again.
    known: Known<Key, Taken>,
}

thread_local! {
    // The variable has no destructor, so it works in the program's own thread-exit and process-exit code.
    static READERS: ManuallyDrop<RefCell<Option<Box<Readers>>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// The name to record for a call that this thread is in: `call`, with the thread's stack.
#[inline(always)]
pub(crate) fn name_with_stack(call: Option<NameId>) -> Option<NameId> {
    match recorder::stack_mode() {
        StackMode::None => call,
        mode => take(mode, call, Registers::here()).and_then(|it| it.name).or(call),
    }
}

/// This thread's stack.
#[inline(always)]
pub(crate) fn current() -> Option<StackId> {
    match recorder::stack_mode() {
        StackMode::None => None,
        mode => take(mode, None, Registers::here())?.stack,
    }
}

/// Gives `None` in a signal handler that has interrupted this function.
#[inline(never)]
fn take(mode: StackMode, call: Option<NameId>, at: Registers) -> Option<Taken> {
    contain(|| {
        READERS.with(|readers| {
            let mut readers = readers.try_borrow_mut().ok()?;
            Some(readers.get_or_insert_with(Readers::new).take(mode, call, at))
        })
    })?
}

impl Readers {
    #[cold]
    fn new() -> Box<Self> {
        extern "C" fn thread_ends(_: *mut c_void) {
            contain(|| {
                quietly(|| READERS.with(|it| drop(it.try_borrow_mut().map(|mut it| it.take()))))
            });
        }
        static IS_WATCHED: AtomicBool = AtomicBool::new(false);
        static AT_EXIT: AtThreadExit = AtThreadExit::new(thread_ends);
        quietly(|| {
            // `watch` takes a lock, which a thread of a fork's child could find held.
            if !IS_WATCHED.swap(true, Ordering::Relaxed) {
                fork::watch::<Self>();
            }
            AT_EXIT.register();
            Box::default()
        })
    }

    #[inline(always)]
    fn take(&mut self, mode: StackMode, call: Option<NameId>, at: Registers) -> Taken {
        let (is_backward, forward) = match self.autograd.phase() {
            Phase::Forward => (false, None),
            Phase::Backward { forward } => (true, forward),
        };
        let key = Key {
            native: if mode == StackMode::All { self.unwinder.fingerprint(at) } else { 0 },
            python: self.python.fingerprint(),
            call,
            labels: Labels { is_backward, forward, operation: ranges::operation() },
        };
        let taken = match self.known.get(&key) {
            Some(known) => known,
            None => self.define(mode, key, at),
        };
        taken.stack.inspect(|&stack| self.autograd.note(stack));
        taken
    }

    #[cold]
    fn define(&mut self, mode: StackMode, key: Key, at: Registers) -> Taken {
        let begin_ns = recorder::now_ns();
        let taken = quietly(|| {
            let native = match mode {
                StackMode::All => self.unwinder.describe(at),
                _ => Frames { frames: Vec::new(), cut: None },
            };
            let stack = intern::stack(self.python.describe(native), key.labels);
            let name = key
                .call
                .zip(stack)
                .and_then(|(call, stack)| recorder::stacks::call_from(call, stack));
            self.known.insert(key, Taken { name, stack });
            Taken { name, stack }
        });
        Recorder::with(|it| it.count_own_work(it.now_ns() - begin_ns));
        taken
    }
}

/// The child defines its parent's stacks again under the same ids, so all that is remembered stays true.
impl ForkAware for Readers {
    fn lock_for_fork(held: &mut Held) {
        native::lock_for_fork(held);
        python::lock_for_fork(held);
    }
}

//! Links each call of PyTorch's backward pass to the line of the forward pass that it differentiates.
//!
//! A differentiable operator makes an autograd *node*, and the autograd engine later says which node it is running. So
//! the agent takes a stack where a node is made. The operator's own launches would not do: a view launches nothing
//! forwards, yet its node fills, copies and adds.

mod callers;
mod creation;
mod libtorch;
mod node;
mod origins;
mod places;

use super::frame::Frame;
use kernelscope_record::StackId;
use libtorch::Libtorch;

/// The pass that a call belongs to.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Phase {
    /// Any call outside a backward pass.
    Forward,
    Backward {
        /// The stack that made the running node or, if that is not known, the stack that started the backward pass.
        forward: Option<StackId>,
    },
}

/// One thread's state.
#[derive(Default)]
pub(super) struct Autograd {
    /// The highest stack that the thread had seen when it last looked for PyTorch.
    newest_stack: Option<StackId>,
    /// Whether the latest call outside a backward pass was about to start one.
    is_starting_backward: bool,
    /// The backward pass of the present call.
    pass: Option<u64>,
}

impl Autograd {
    /// The phase of the call that this thread is making.
    #[inline]
    pub(super) fn phase(&mut self) -> Phase {
        Libtorch::get().map_or(Phase::Forward, |torch| self.phase_in(torch))
    }

    /// Takes the stack of the call whose [`phase`](Self::phase) was just asked for.
    #[inline]
    pub(super) fn note(&mut self, stack: StackId) {
        match Libtorch::get() {
            Some(torch) => self.note_in(torch, stack),
            // A library that was loaded later can only call from a new stack.
            None if Some(stack) > self.newest_stack => self.look_for_pytorch(stack),
            None => {}
        }
    }

    #[cold]
    fn look_for_pytorch(&mut self, stack: StackId) {
        self.newest_stack = Some(stack);
        if let Some(torch) = Libtorch::find() {
            self.note_in(torch, stack);
        }
    }

    fn phase_in(&mut self, torch: &Libtorch) -> Phase {
        self.pass = torch.backward_pass();
        let Some(pass) = self.pass else { return Phase::Forward };
        // The engine runs no node during a pass's final callbacks.
        let node = torch.current_node();
        let caller = callers::of(pass, node.map(|node| node.thread));
        let origin = node.and_then(origins::find).inspect(|origin| origin.place.want_stacks());
        Phase::Backward { forward: origin.and_then(|origin| origin.stack).or(caller) }
    }

    fn note_in(&mut self, torch: &Libtorch, stack: StackId) {
        if creation::is_in_hook() {
            return;
        }
        creation::note_call(stack);
        if let Some(pass) = self.pass {
            return places::note_backward_pass(pass);
        }
        let is_starting = callers::starts_backward(stack);
        if is_starting || self.is_starting_backward {
            self.is_starting_backward = is_starting;
            callers::set_waiting(torch.thread(), is_starting.then_some(stack));
        }
    }
}

/// Takes each new stack's frames, before the stack is [noted](Autograd::note).
pub(super) fn define(stack: StackId, frames: &[Frame]) {
    if frames.iter().any(callers::makes_first_gradients) {
        callers::add_starting_stack(stack);
    }
}

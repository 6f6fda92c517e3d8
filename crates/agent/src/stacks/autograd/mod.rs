//! Links each call of PyTorch's backward pass to the line of the forward pass that it differentiates.
//!
//! A differentiable operator makes an autograd *node*, and the autograd engine later says which node it is running. So
//! the agent takes a stack where a node is made. The operator's own launches would not do: a view launches nothing
//! forwards, yet its node fills, copies and adds.

mod callers;
mod hooks;
mod libtorch;
mod node;
mod origins;
mod places;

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
            Some(_) => self.note_call(stack),
            // A library that was loaded later can only call from a new stack.
            None if Some(stack) > self.newest_stack => self.look_for_pytorch(stack),
            None => {}
        }
    }

    #[cold]
    fn look_for_pytorch(&mut self, stack: StackId) {
        self.newest_stack = Some(stack);
        if Libtorch::find().is_some() {
            self.note_call(stack);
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

    fn note_call(&self, stack: StackId) {
        if hooks::note_call(stack) {
            self.pass.inspect(|&pass| places::note_backward_pass(pass));
        }
    }
}

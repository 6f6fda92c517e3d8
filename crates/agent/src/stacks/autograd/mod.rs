//! Links each call of PyTorch's backward pass to the forward call that it differentiates.
//!
//! A differentiable operator makes an autograd *node* before it launches anything, and each thread numbers its nodes.
//! So the first call after a thread's count has risen is the newest node's forward call, unless that node's operator
//! launched nothing. The autograd engine later says which node it is running.

mod callers;
mod forwards;
mod libtorch;
mod node;

use super::frame::Frame;
use forwards::{Context, NodeId};
use kernelscope_record::StackId;
use libtorch::Libtorch;
use node::{Kind, Kinds, Node};

/// The pass that a call belongs to.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Phase {
    /// Any call outside a backward pass.
    Forward,
    Backward {
        /// The stack of the forward call or, if that is not known, of the call that started the backward pass.
        forward: Option<StackId>,
    },
}

/// One thread's state.
#[derive(Default)]
pub(super) struct Autograd {
    /// The highest stack that the thread had seen when it last looked for PyTorch.
    newest_stack: Option<StackId>,
    /// How many nodes the thread had made when it last stored a forward call.
    stored_count: u64,
    /// Whether the latest call outside a backward pass was about to start one.
    is_starting_backward: bool,
    is_in_backward: bool,
    kinds: Kinds,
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
        let pass = torch.backward_pass();
        self.is_in_backward = pass.is_some();
        let Some(pass) = pass else { return Phase::Forward };
        // The engine runs no node during a pass's final callbacks.
        let node = torch.current_node();
        let caller = callers::of(pass, node.map(|node| node.id.thread));
        Phase::Backward { forward: node.and_then(|node| self.forward_of(node)).or(caller) }
    }

    fn forward_of(&mut self, node: Node) -> Option<StackId> {
        let made_in = |id, wanted: fn(Context) -> bool| {
            forwards::find(id).filter(|it| wanted(it.context)).map(|it| it.stack)
        };
        match self.kinds.of(node) {
            Kind::Operator => made_in(node.id, |context| context.records_gradients),
            Kind::PythonFunction => made_in(node.id, |context| context.is_in_python_function),
            Kind::CopySlices => {
                made_in(NodeId { number: node.id.number.checked_sub(1)?, ..node.id }, |_| true)
            }
            Kind::Unlinked => None,
        }
    }

    fn note_in(&mut self, torch: &Libtorch, stack: StackId) {
        let count = torch.node_count();
        if !self.is_in_backward && count > 0 {
            let is_starting = callers::starts_backward(stack);
            if is_starting || self.is_starting_backward {
                self.is_starting_backward = is_starting;
                callers::set_waiting(torch.thread(), is_starting.then_some(stack));
            }
            if is_starting {
                return;
            }
        }
        if count <= self.stored_count {
            return;
        }
        let context = torch.context();
        // Any other call is in `no_grad`, as an optimiser's is, so that it cannot be a node's forward call.
        if context.records_gradients || context.is_in_python_function {
            self.stored_count = count;
            let id = NodeId { thread: torch.thread(), number: count - 1 };
            forwards::store(id, forwards::Forward { stack, context });
        }
    }
}

/// Takes each new stack's frames, before the stack is [noted](Autograd::note).
pub(super) fn define(stack: StackId, frames: &[Frame]) {
    if frames.iter().any(callers::makes_first_gradients) {
        callers::add_starting_stack(stack);
    }
}

//! Places a call of a backward pass under the line of its forward call.

use super::{after_last, aten_name, function, is_engine, is_in, is_python, split_at_operator};
use crate::{Frame, Owner};

/// A call's stack, with the labels that a backward call can inherit.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Call {
    /// The frames, outermost first.
    pub frames: Vec<Frame>,
    /// The [operator](super::operator).
    pub operator: Option<String>,
    /// The path of the innermost module.
    pub module: Option<String>,
}

/// Gives the frames of `forward` down to its line, and then those of `backward` from the autograd engine inwards.
///
/// `forward` made the autograd node that `backward` runs. Where that stack is not known, `forward` started the
/// backward pass.
pub fn join_backward(forward: Call, mut backward: Call) -> Call {
    let Call { mut frames, operator, module } = forward;
    let engine = engine_position(&backward.frames);
    let inner = &backward.frames[engine..];
    frames.truncate(line_end(&frames));
    // A hook, a custom `backward` or a recomputed checkpoint runs operators and modules of its own.
    let runs_python = split_at_operator(inner).0.iter().any(is_python);
    let operator = operator.filter(|_| !runs_python).or(backward.operator);
    let module = if inner.iter().any(calls_module) { backward.module } else { module };
    frames.extend(backward.frames.drain(engine..));
    Call { frames, operator, module }
}

/// The position after the innermost Python frame, or after the user's C++ that calls the operator.
fn line_end(frames: &[Frame]) -> usize {
    let native = after_last(frames, is_python);
    let operator = frames[native..].iter().position(|it| aten_name(it).is_some() || is_engine(it));
    let callers = &frames[native..][..operator.unwrap_or(0)];
    native + after_last(callers, |it| it.owner == Owner::User)
}

/// Where the frames of the innermost backward pass begin.
fn engine_position(frames: &[Frame]) -> usize {
    let is_entry = |frame: &Frame| match function(frame) {
        "_engine_run_backward" => is_in(frame, "/torch/autograd/graph.py"),
        "backward" | "grad" => is_in(frame, "/torch/autograd/__init__.py"),
        _ => false,
    };
    after_last(frames, is_entry).max(frames.iter().rposition(is_engine).unwrap_or(0))
}

fn calls_module(frame: &Frame) -> bool {
    function(frame).ends_with("_call_impl") && is_in(frame, "/torch/nn/modules/module.py")
}

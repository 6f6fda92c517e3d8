//! Places a call of a backward pass under the line of its forward call.

use super::{after_last, aten_name, function, is_engine, is_in, is_python, node_class};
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
/// Where the forward call is not known, `forward` may be a call of `loss.backward()` itself.
pub fn join_backward(forward: Call, mut backward: Call) -> Call {
    let Call { mut frames, mut operator, mut module } = forward;
    let (outer, inner) = backward.frames.split_at(engine_position(&backward.frames));
    let node = inner.iter().take_while(|it| !is_python(it)).find_map(node_class);
    let is_seed = |it: &Frame| function(it) == "_make_grads" && is_in(it, "/torch/autograd/");
    if let Some(seed) = frames.iter().position(is_seed) {
        if outer.iter().any(is_python) {
            return backward;
        }
        frames.truncate(seed);
        operator = None;
    } else if node.is_some_and(|node| is_of_another_operator(&frames, node)) {
        return backward;
    } else if let Some(apply) = apply_position(&frames).filter(|_| node.is_none()) {
        // The node stands for the whole custom function, and not for the function's first launch.
        module = module.filter(|_| !frames[apply..].iter().any(calls_module));
        frames.truncate(apply);
        operator = None;
    }
    frames.truncate(line_end(&frames));
    // A hook, a custom `backward` or a recomputed checkpoint runs operators and modules of its own.
    let operator = operator.filter(|_| !inner.iter().any(is_python)).or(backward.operator);
    let module = if inner.iter().any(calls_module) { backward.module } else { module };
    frames.extend(backward.frames.drain(outer.len()..));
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

/// Where the innermost custom `torch.autograd.Function` is applied, unless a backward pass runs inside that function.
fn apply_position(frames: &[Frame]) -> Option<usize> {
    let is_apply = |at: &usize| match function(&frames[*at]) {
        "THPFunction_apply" => true,
        "Function.apply" => is_in(&frames[*at], "/torch/autograd/function.py"),
        _ => false,
    };
    (engine_position(frames)..frames.len()).rfind(is_apply)
}

fn calls_module(frame: &Frame) -> bool {
    function(frame).ends_with("_call_impl") && is_in(frame, "/torch/nn/modules/module.py")
}

/// Whether the frames show operators, and none of those makes this class of node. The node's own operator then launched
/// nothing, as for an empty tensor, and the frames belong to a later call.
fn is_of_another_operator(frames: &[Frame], node: &str) -> bool {
    let Some((stem, _)) = node.rsplit_once("Backward") else { return false };
    let makes_node =
        |name: &str| name.trim_end_matches("_forward").replace('_', "").eq_ignore_ascii_case(stem);
    let mut names = frames.iter().filter_map(aten_name).peekable();
    names.peek().is_some() && !names.any(makes_node)
}

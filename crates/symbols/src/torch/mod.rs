//! What PyTorch's frames say about a launch. Frames are outermost first.

mod backward;
mod overloads;

pub use backward::{Call, join_backward};

use crate::{Frame, Language, Owner};

/// The outermost operator around the call, inside the innermost backward pass.
///
/// That is an autograd node such as `AccumulateGrad`, or an operator such as `aten::linear`. A node that runs Python, as
/// for a hook, gives way to that Python's operator. A call outside any operator can have `torch.compile` or `triton`.
pub fn operator(frames: &[Frame]) -> Option<String> {
    let (callers, operators) = split_at_operator(&frames[after_last(frames, is_engine)..]);
    let node = callers[after_last(callers, is_python)..].iter().find_map(node_class);
    let aten = || Some(format!("aten::{}", aten_name(operators.first()?)?));
    node.map(String::from).or_else(aten).or_else(|| compiler(frames).map(String::from))
}

/// Splits before the outermost operator's frame. Python frames after it are a tensor subclass's or a dispatch mode's.
fn split_at_operator(frames: &[Frame]) -> (&[Frame], &[Frame]) {
    frames.split_at(frames.iter().position(|it| aten_name(it).is_some()).unwrap_or(frames.len()))
}

/// The position after the innermost frame that `is_sought`, or zero.
fn after_last(frames: &[Frame], is_sought: impl Fn(&Frame) -> bool) -> usize {
    frames.iter().rposition(is_sought).map_or(0, |at| at + 1)
}

fn is_python(frame: &Frame) -> bool {
    frame.language == Language::Python
}

fn function(frame: &Frame) -> &str {
    frame.function.as_deref().unwrap_or_default()
}

/// Whether this is a Python frame whose path contains `part`.
fn is_in(frame: &Frame, part: &str) -> bool {
    is_python(frame) && frame.file.as_deref().is_some_and(|file| file.contains(part))
}

fn is_engine(frame: &Frame) -> bool {
    function(frame).starts_with("torch::autograd::Engine::")
}

/// The class of the built-in autograd node that a frame runs.
fn node_class(frame: &Frame) -> Option<&str> {
    let class = function(frame).strip_prefix("torch::autograd::")?.strip_suffix("::apply")?;
    let is_manual = ["AccumulateGrad", "CopyBackwards", "CopySlices"].contains(&class);
    class.strip_prefix("generated::").or(is_manual.then_some(class))
}

/// The name of the operator that a frame dispatches, without `aten::`.
fn aten_name(frame: &Frame) -> Option<&str> {
    let function = function(frame);
    let symbol = match function.strip_prefix("at::_ops::") {
        Some(rest) => rest.strip_suffix("::call").or_else(|| rest.strip_suffix("::redispatch")),
        // The dispatcher's own frames are absent where they end in a tail call.
        None => ["torch::autograd::VariableType::", "torch::ADInplaceOrView::"]
            .iter()
            .find_map(|space| function.strip_prefix(space))
            .map(|rest| rest.trim_start_matches("(anonymous namespace)::")),
    }?;
    let is_identifier = symbol.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_identifier.then(|| overloads::operator_of(symbol))
}

/// The compiler whose runtime made the call.
fn compiler(frames: &[Frame]) -> Option<&'static str> {
    let installed = &frames[after_last(frames, |it| is_python(it) && it.owner == Owner::User)..];
    let compilers = [("/torch/_inductor/", "torch.compile"), ("/triton/runtime/", "triton")];
    compilers.iter().find(|it| installed.iter().any(|frame| is_in(frame, it.0))).map(|it| it.1)
}

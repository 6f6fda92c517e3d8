//! What PyTorch's frames say about a launch. Frames are outermost first.

mod backward;
mod overloads;

pub use backward::{Call, join_backward};

use crate::{Frame, Language, Owner};

/// The operator that made the call: the outermost one below the innermost Python frame.
///
/// That is an autograd node such as `SliceBackward0`, or an operator such as `aten::linear`. A call that no such
/// operator made can have `torch.compile` or `triton`.
pub fn operator(frames: &[Frame]) -> Option<String> {
    let native = &frames[after_last(frames, |it| is_python(it) || is_engine(it))..];
    let named = native.iter().find_map(|frame| {
        node_class(frame).map(String::from).or_else(|| Some(format!("aten::{}", aten_name(frame)?)))
    });
    named.or_else(|| compiler(frames).map(String::from))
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

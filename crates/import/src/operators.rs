//! What the names of PyTorch's operators and annotations mean.

use kernelscope_trace::Activity;

const STEP: &str = "ProfilerStep#";
const DATA_LOADER: &str = "enumerate(DataLoader)#";
/// Encloses an autograd node, its hooks and the accumulation of its results.
const NODE: &str = "autograd::engine::evaluate_function: ";
const BUILT_IN_NODE: &str = "torch::autograd::";

/// The name of the autograd node that an operator runs, if it runs one. The oldest traces tell only by the name.
pub(crate) fn node_name(operator: &str, forward_thread: u16) -> Option<&str> {
    let name = operator.strip_prefix(NODE).unwrap_or(operator);
    let name = name.strip_prefix(BUILT_IN_NODE).unwrap_or(name);
    let is_node = name.len() != operator.len()
        || forward_thread != 0
        || name.trim_end_matches(|it: char| it.is_ascii_digit()).ends_with("Backward");
    is_node.then_some(name)
}

/// Whether the dispatcher runs the operator, as it does `aten::linear`. The profiler also lists compiled regions, Triton's
/// kernels and custom autograd functions as operators.
pub(crate) fn is_dispatched(operator: &str) -> bool {
    operator.contains("::")
}

/// Whether an operator is one of PyTorch's own annotations, which have no category of their own in old versions.
pub(crate) fn is_built_in_annotation(operator: &[u8]) -> bool {
    [STEP, DATA_LOADER, "Optimizer."].iter().any(|it| operator.starts_with(it.as_bytes()))
}

/// The number of the step that an annotation marks.
pub(crate) fn step_in(annotation: &str) -> Option<u32> {
    Some(annotation.strip_prefix(STEP)?.parse().unwrap_or(0))
}

/// What a thread is doing within an annotation.
pub(crate) fn activity_in(annotation: &str) -> Option<Activity> {
    match annotation {
        _ if annotation.starts_with(DATA_LOADER) => Some(Activity::LoadingData),
        _ => annotation.ends_with("(dynamo_timed)").then_some(Activity::Compiling),
    }
}

//! What PyTorch's frames say about a launch. Frames are outermost first.

use crate::Frame;

/// The operator that made the call.
pub fn operator(_frames: &[Frame]) -> Option<String> {
    None
}

/// The stack of a backward call, placed under the line of its forward call.
pub fn join_backward(_forward: &[Frame], backward: Vec<Frame>) -> Vec<Frame> {
    backward
}

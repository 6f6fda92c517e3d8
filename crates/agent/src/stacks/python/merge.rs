//! Merges a thread's Python frames into its native frames, in calling order.

use super::interpreter::Interpreter;
use super::walk::{Step, Thread};
use crate::stacks::frame::{Frame, Frames, NativeFrame, PythonFrame};

/// The Python frames that one call of the evaluation loop runs.
struct Evaluation {
    frames: Vec<PythonFrame>,
    /// An address in the call's native frame.
    on_stack: Option<usize>,
}

/// The interpreter's own native frames are left out.
pub(super) fn merge(
    interpreter: &Interpreter,
    thread: &Thread<'_>,
    native: Frames<NativeFrame>,
) -> Frames<Frame> {
    let (mut evaluations, mut frames) = (Vec::new(), Vec::new());
    let cut = thread.walk(|step| match step {
        Step::Frame(running) => frames.push(running.code.frame_at(running.offset)),
        Step::Entry { frame } => {
            evaluations
                .push(Evaluation { frames: std::mem::take(&mut frames), on_stack: Some(frame) });
        }
    });
    if !frames.is_empty() {
        evaluations.push(Evaluation { frames, on_stack: None });
    }
    match interpreter.layout.minor {
        9 => locate(&mut evaluations, evaluation_loops(interpreter, &native.frames)),
        10 | 11 => locate(&mut evaluations, thread.cframes()),
        _ => {}
    }

    let mut merged = Vec::new();
    let mut outer = native.frames.into_iter().peekable();
    let is_kept = |frame: &NativeFrame| !interpreter.owns(frame.loaded_at);
    for evaluation in evaluations {
        // Without an address, the call is the next run of the interpreter's frames.
        let is_inside = |frame: &NativeFrame| match evaluation.on_stack {
            Some(address) => frame.stack_pointer <= address,
            None => is_kept(frame),
        };
        let inside = std::iter::from_fn(|| outer.next_if(is_inside));
        merged.extend(inside.filter(is_kept).map(Frame::Native));
        merged.extend(evaluation.frames.into_iter().map(Frame::Python));
    }
    // Native frames beyond missing Python frames would seem to have called the outermost frame that is there.
    if cut.is_none() {
        merged.extend(outer.filter(is_kept).map(Frame::Native));
    }
    Frames { frames: merged, cut: cut.or(native.cut) }
}

fn locate(evaluations: &mut [Evaluation], mut addresses: impl Iterator<Item = usize>) {
    for evaluation in evaluations {
        evaluation.on_stack = addresses.next();
    }
}

/// 3.9 keeps nothing on the C stack, but calls the evaluation loop once for each Python frame.
fn evaluation_loops(
    interpreter: &Interpreter,
    native: &[NativeFrame],
) -> impl Iterator<Item = usize> {
    let is_loop = |frame: &&NativeFrame| interpreter.evaluation_loop.contains(&frame.loaded_at);
    native.iter().filter(is_loop).map(|frame| frame.stack_pointer)
}

//! Defines a stack that has been described, within the process's budget for stacks.

use super::frame::{Frame, Frames};
use super::python::Described;
use crate::recorder::stacks::{Budget, StackDefinitions, with_definitions};
use kernelscope_record::attributes::{key, put, put_some};
use kernelscope_record::stack::{Cut, RawFrame};
use kernelscope_record::{NameId, StackId};

/// Longer names of files, functions and modules are cut to this size.
const MOST_TEXT_BYTES: usize = 4096;
/// How many of its innermost Python frames and native frames a stack keeps once whole stacks no longer fit.
const SHORT_FRAMES: usize = 12;

/// What is known of a stack besides its frames and its module.
#[derive(Clone, Copy, Default, Eq, Hash, PartialEq)]
pub(super) struct Labels {
    pub(super) is_backward: bool,
    /// The stack of a backward call's forward call.
    pub(super) forward: Option<StackId>,
    /// The name of the compiler's operation that the thread is running.
    pub(super) operation: Option<NameId>,
}

/// The id of a stack. Past the budget for whole stacks a new stack keeps its innermost frames, and past the next
/// budget it keeps none.
pub(super) fn stack(Described { stack, module }: Described, labels: Labels) -> Option<StackId> {
    with_definitions(|definitions| {
        let mut define = |stack: &Frames<Frame>, module, labels, budget| {
            let frames = define_frames(definitions, stack, budget)?;
            define_labels(definitions, frames, module, labels, budget)
        };
        let nothing = Frames { frames: Vec::new(), cut: Some(Cut::TooMany) };
        define(&stack, module.as_deref(), labels, Budget::Whole)
            .or_else(|| define(&shortened(&stack), None, labels, Budget::Short))
            .or_else(|| define(&nothing, None, Labels::default(), Budget::Last))
    })
}

fn shortened(stack: &Frames<Frame>) -> Frames<Frame> {
    let mut counts = [0; 2];
    let is_kept = |frame: &&Frame| {
        let count = &mut counts[usize::from(matches!(frame, Frame::Python(_)))];
        *count += 1;
        *count <= SHORT_FRAMES
    };
    let frames = Vec::from_iter(stack.frames.iter().filter(is_kept).cloned());
    Frames {
        cut: if frames.len() < stack.frames.len() { Some(Cut::TooMany) } else { stack.cut },
        frames,
    }
}

fn bounded(text: &str) -> &str {
    &text[..(0..=MOST_TEXT_BYTES.min(text.len()))
        .rfind(|&end| text.is_char_boundary(end))
        .unwrap_or(0)]
}

fn define_frames(
    definitions: &mut StackDefinitions<'_>,
    stack: &Frames<Frame>,
    budget: Budget,
) -> Option<StackId> {
    let store = |frame| {
        let (code, position) = code_and_position(frame);
        Some(RawFrame { code: definitions.code(code, budget)?, position }.stored())
    };
    let frames: Vec<u64> = stack.frames.iter().rev().map(store).collect::<Option<_>>()?;
    let mut attributes = Vec::new();
    put(&mut attributes, key::FRAMES, &frames[..]);
    put_some(&mut attributes, key::CUT, stack.cut.map(|cut| cut as u64));
    definitions.stack(attributes, budget)
}

fn code_and_position(frame: &Frame) -> (Vec<u8>, u64) {
    let mut code = Vec::new();
    match frame {
        Frame::Native(frame) => {
            put(&mut code, key::LIBRARY, bounded(&frame.object.path));
            put_some(&mut code, key::BUILD_ID, frame.object.build_id.as_deref().map(bounded));
            put_some(&mut code, key::INODE, frame.object.inode);
            (code, frame.address)
        }
        Frame::Python(frame) => {
            put(&mut code, key::FILE, bounded(&frame.file));
            put(&mut code, key::FUNCTION, bounded(&frame.function));
            (code, frame.line.unwrap_or(0).into())
        }
    }
}

/// A model's layers run the same frames, so a stack with labels refers to its frames and does not repeat them.
fn define_labels(
    definitions: &mut StackDefinitions<'_>,
    frames: StackId,
    module: Option<&str>,
    labels: Labels,
    budget: Budget,
) -> Option<StackId> {
    let mut attributes = Vec::new();
    put_some(&mut attributes, key::MODULE, module.map(bounded));
    put_some(
        &mut attributes,
        key::OPERATOR,
        labels.operation.and_then(|it| definitions.text_of(it)).as_deref(),
    );
    put_some(&mut attributes, key::BACKWARD, labels.is_backward.then_some(true));
    put_some(&mut attributes, key::FORWARD, labels.forward.map(|it| u64::from(it.get())));
    if attributes.is_empty() {
        return Some(frames);
    }
    put(&mut attributes, key::FRAMES_OF, u64::from(frames.get()));
    definitions.stack(attributes, budget)
}

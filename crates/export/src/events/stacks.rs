//! Writes each stack's frames once, however many events have that stack.

use crate::frames;
use kernelscope_analysis::sites::{Gap, StackNumber, StackTable};
use kernelscope_analysis::timeline::Entry;
use serde_json::{Value as Json, json};

/// The text of an event's stacks, for the first row that has each.
#[derive(Default)]
pub(super) struct NewStacks {
    pub(super) stack: Option<String>,
    pub(super) replay: Option<String>,
}

/// Which stacks each of the two columns has had, by number.
#[derive(Default)]
pub(super) struct WrittenStacks([Vec<bool>; 2]);

impl WrittenStacks {
    /// The entry's stacks that no earlier row had. They count as written from now on.
    #[inline]
    pub(super) fn take_new(&mut self, entry: &Entry<'_>) -> NewStacks {
        let [stacks, replays] = &mut self.0;
        let text = |written: &mut Vec<bool>, number: StackNumber| {
            let at = number.get() as usize;
            written.resize(written.len().max(at + 1), false);
            (!std::mem::replace(&mut written[at], true))
                .then(|| frames::on_one_line(entry.stacks, number))
        };
        NewStacks {
            stack: entry.callers().stack.and_then(|number| text(stacks, number)),
            replay: entry.callers().replay().and_then(|number| text(replays, number)),
        }
    }
}

/// The JSON export's list of frames.
pub(super) fn frame_rows(table: &StackTable) -> impl Iterator<Item = Json> {
    table.frames().map(|(number, frame)| {
        json!({
            "id": number.get(),
            "language": frames::language(frame),
            "owner": frames::owner(frame),
            "function": frame.function,
            "file": frame.file,
            "line": frame.line,
            "library": frame.library,
            "address": frame.address,
            "unresolved": frame.unresolved.map(|it| Gap::Unresolved(it).words().0),
            "inlined": frame.is_inlined,
        })
    })
}

/// The JSON export's list of stacks.
pub(super) fn stack_rows(table: &StackTable) -> impl Iterator<Item = Json> {
    table.stacks().map(|(number, stack)| {
        let frames = Vec::from_iter(stack.frames.iter().map(|frame| frame.get()));
        json!({
            "id": number.get(),
            "frames": frames,
            "operator": table.label(stack.operator),
            "module": table.label(stack.module),
            "backward": stack.is_backward,
            "cut": stack.cut.map(|cut| Gap::CutAfterSite(cut).words().0),
        })
    })
}

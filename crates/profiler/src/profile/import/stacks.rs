//! Reads a JSON export's lists of frames and stacks.

use super::ContentError;
use kernelscope_analysis::sites::Gap;
use kernelscope_trace::{Frame, Language, Owner, StackLabels};
use serde::Deserialize;

#[derive(Deserialize)]
pub(super) struct FrameRow {
    id: usize,
    language: String,
    owner: String,
    function: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    library: Option<String>,
    address: Option<u64>,
    unresolved: Option<String>,
    inlined: bool,
}

#[derive(Deserialize)]
pub(super) struct StackRow {
    id: usize,
    frames: Vec<usize>,
    operator: Option<String>,
    module: Option<String>,
    backward: bool,
    cut: Option<String>,
}

impl FrameRow {
    fn into_frame(self) -> Frame {
        Frame {
            language: if self.language == "python" { Language::Python } else { Language::Native },
            owner: match self.owner.as_str() {
                "user" => Owner::User,
                "driver" => Owner::Driver,
                _ => Owner::Installed,
            },
            unresolved: self.unresolved.as_deref().and_then(Gap::unresolved_named),
            function: self.function,
            file: self.file,
            line: self.line,
            source_hash: None,
            library: self.library,
            address: self.address,
            is_inlined: self.inlined,
        }
    }
}

/// The stacks in the order of their ids, which count from 1 as a new trace's do.
pub(super) fn join(
    frames: Vec<FrameRow>,
    stacks: Vec<StackRow>,
) -> Result<Vec<(Vec<Frame>, StackLabels)>, ContentError> {
    if !frames.iter().map(|it| it.id).eq(1..=frames.len())
        || !stacks.iter().map(|it| it.id).eq(1..=stacks.len())
    {
        return Err("its frames or its stacks are not in the order of their ids".into());
    }
    let known = Vec::from_iter(frames.into_iter().map(FrameRow::into_frame));
    let stack = |StackRow { frames, operator, module, backward, cut, .. }| {
        let frames: Option<_> =
            frames.iter().map(|id| known.get(id.checked_sub(1)?).cloned()).collect();
        let labels = StackLabels {
            operator,
            module,
            is_backward: backward,
            cut: cut.as_deref().and_then(Gap::cut_named),
        };
        Ok((frames.ok_or("a stack has a frame that is not listed")?, labels))
    };
    stacks.into_iter().map(stack).collect()
}

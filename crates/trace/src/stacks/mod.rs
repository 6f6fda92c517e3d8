//! The call stacks of a trace. A call's name has the id of its stack, and chunks of their own define those ids.

mod chunk;
mod resolve;

pub use chunk::StackChunks;
#[cfg(target_os = "linux")]
pub(crate) use resolve::StackResolver;

use kernelscope_record::stack::Cut;
use kernelscope_record::{ProcessId, StackId};
use kernelscope_symbols::Frame;
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::num::NonZeroU32;
use std::sync::Arc;

/// The stacks that the name of a call refers to.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct CallStacks {
    /// Where the work was asked for. For a node of a graph, that is where the node was captured.
    pub stack: Option<StackId>,
    /// For a node of a graph, where the graph was launched.
    pub replay: Option<StackId>,
}

impl CallStacks {
    pub(crate) fn ids(self) -> impl Iterator<Item = StackId> {
        [self.stack, self.replay].into_iter().flatten()
    }
}

/// What a stack says besides its frames.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct StackLabels {
    /// The framework's operator, such as `aten::linear`.
    pub operator: Option<String>,
    /// The path of the framework's module, such as `layers.3.mlp`.
    pub module: Option<String>,
    /// Whether the call is part of a backward pass.
    pub is_backward: bool,
    /// Why some frames are missing.
    pub cut: Option<Cut>,
}

/// A call stack.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Stack {
    /// The frames, outermost first.
    pub frames: Box<[FrameIndex]>,
    /// What the stack says besides its frames.
    pub labels: StackLabels,
}

macro_rules! indexes {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub struct $name(NonZeroU32);

        impl $name {
            fn at(position: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(position.try_into().unwrap_or(u32::MAX)))
            }

            /// The position in the table, from zero.
            #[inline]
            pub fn position(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )*};
}

indexes! {
    /// A frame of one [`Stacks`].
    FrameIndex;
    /// A stack of one [`Stacks`]. Equal stacks of different processes have the same index.
    StackIndex;
}

/// Distinct values, in the order in which they were first added.
#[derive(Clone, Debug, Default)]
struct Table<T> {
    values: Vec<Arc<T>>,
    positions: FxHashMap<Arc<T>, usize>,
}

impl<T: Eq + Hash> Table<T> {
    fn add(&mut self, value: T) -> usize {
        *self.positions.entry(Arc::new(value)).or_insert_with_key(|value| {
            self.values.push(Arc::clone(value));
            self.values.len() - 1
        })
    }
}

/// Distinct frames and stacks, and the ids that processes have for the stacks.
#[derive(Clone, Debug, Default)]
pub struct Stacks {
    frames: Table<Frame>,
    stacks: Table<Stack>,
    /// An id without a process is valid in every process.
    ids: FxHashMap<(Option<ProcessId>, StackId), StackIndex>,
}

impl Stacks {
    /// The stack that has this id in a process. A damaged or rotated trace can lack the stack.
    pub fn find(&self, process: Option<ProcessId>, id: StackId) -> Option<StackIndex> {
        self.ids.get(&(process, id)).or_else(|| self.ids.get(&(None, id))).copied()
    }

    /// For each stack, whether a call has it. The other stacks are only those of host samples.
    pub fn of_calls(&self) -> Vec<bool> {
        let mut is_sampled = vec![None; self.stacks.values.len()];
        for (&(_, id), index) in &self.ids {
            *is_sampled[index.position()].get_or_insert(true) &=
                id.get() >= crate::HostSamples::FIRST_STACK_ID;
        }
        is_sampled.into_iter().map(|it| it != Some(true)).collect()
    }

    /// A stack of this table.
    pub fn stack(&self, index: StackIndex) -> &Stack {
        &self.stacks.values[index.position()]
    }

    /// A frame of this table.
    pub fn frame(&self, index: FrameIndex) -> &Frame {
        &self.frames.values[index.position()]
    }

    /// The frames of a stack, outermost first.
    pub fn frames_of(&self, index: StackIndex) -> impl DoubleEndedIterator<Item = &Frame> + Clone {
        self.stack(index).frames.iter().map(|&frame| self.frame(frame))
    }

    /// Every stack, in the order of their positions.
    pub fn indexes(&self) -> impl ExactSizeIterator<Item = StackIndex> + use<> {
        (0..self.stacks.values.len()).map(StackIndex::at)
    }

    /// Adds a stack, unless the table has an equal one. The frames are outermost first.
    pub fn add(
        &mut self,
        frames: impl IntoIterator<Item = Frame>,
        labels: StackLabels,
    ) -> StackIndex {
        let frames = frames.into_iter().map(|frame| self.add_frame(frame)).collect();
        self.add_stack(Stack { frames, labels })
    }

    /// The table as the chunks of each process.
    pub(crate) fn chunks(&self) -> Vec<StackChunks> {
        let mut ids =
            Vec::from_iter(self.ids.iter().map(|(&(process, id), &index)| (process, id, index)));
        ids.sort_unstable();
        let of_process = |ids: &[(Option<ProcessId>, StackId, StackIndex)]| {
            let mut chunks = StackChunks::new(ids[0].0);
            for &(_, id, index) in ids {
                chunks.push(
                    id,
                    &Vec::from_iter(self.frames_of(index).cloned()),
                    &self.stack(index).labels,
                );
            }
            chunks
        };
        ids.chunk_by(|a, b| a.0 == b.0).map(of_process).collect()
    }

    fn add_frame(&mut self, frame: Frame) -> FrameIndex {
        FrameIndex::at(self.frames.add(frame))
    }

    fn add_stack(&mut self, stack: Stack) -> StackIndex {
        StackIndex::at(self.stacks.add(stack))
    }
}

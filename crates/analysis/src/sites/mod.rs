//! What the traces' call stacks mean to a user: each stack's site, operator and module.
//!
//! All of that is worked out once for each stack. An event only carries the ids in its [`Callers`].

mod gap;
mod site;

pub use gap::Gap;
pub use site::Site;

use kernelscope_trace::{
    Activity, CallStacks, Cut, Frame, FrameIndex, Framework, Language, Owner, ProcessId,
    StackIndex, StackLabels, Stacks, Trace,
};
use rustc_hash::FxHashMap;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub struct $name(NonZeroU32);

        impl $name {
            fn at(position: usize) -> Self {
                Self(NonZeroU32::MIN.saturating_add(position as u32))
            }

            fn position(self) -> usize {
                self.0.get() as usize - 1
            }

            /// The number, which counts from 1.
            #[inline]
            pub fn get(self) -> u32 {
                self.0.get()
            }
        }
    )*};
}

numbers! {
    /// A stack of one [`StackTable`].
    StackNumber;
    /// A frame of one [`StackTable`].
    FrameNumber;
    /// A site of one [`StackTable`].
    SiteNumber;
    /// The name of an operator or a module in one [`StackTable`].
    LabelNumber;
}

/// The stacks and the sites of an event.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Callers {
    /// Where the work was asked for, which its device time belongs to. For a graph's node, that is its capture.
    pub stack: Option<StackNumber>,
    /// The site of `stack`.
    pub site: Option<SiteNumber>,
    /// Where the call was made, which its host time belongs to. For a graph's node, that is the graph's launch.
    pub call_stack: Option<StackNumber>,
    /// The site of `call_stack`.
    pub call_site: Option<SiteNumber>,
}

impl Callers {
    pub(crate) const NONE: Self =
        Self { stack: None, site: None, call_stack: None, call_site: None };

    /// The stack of a graph's launch, for a node that has another stack from its capture.
    #[inline]
    pub fn replay(self) -> Option<StackNumber> {
        self.call_stack.filter(|_| self.call_stack != self.stack)
    }
}

/// One distinct stack.
#[derive(Clone, Debug)]
pub struct Stack {
    /// The frames, outermost first.
    pub frames: Arc<[FrameNumber]>,
    /// The site. A stack with no frame outside the driver has none.
    pub site: Option<SiteNumber>,
    /// The framework's operator.
    pub operator: Option<LabelNumber>,
    /// The path of the framework's module.
    pub module: Option<LabelNumber>,
    /// Whether the call is part of a backward pass.
    pub is_backward: bool,
    /// Whether any frame is in the user's code.
    pub has_user_frame: bool,
    /// The outermost framework that has a frame.
    pub framework: Option<&'static Framework>,
    /// Why some frames are missing.
    pub cut: Option<Cut>,
    /// What the stack lacks.
    pub gap: Option<Gap>,
}

/// The distinct stacks of the traces of one run. The same traces always give the same numbers.
#[derive(Clone, Default)]
pub struct StackTable {
    /// Each trace's own stacks, and the numbers that those stacks have here.
    traces: Vec<(Arc<Stacks>, Vec<StackNumber>)>,
    stacks: Vec<Stack>,
    /// A trace that has the frame, and the frame's index in that trace.
    frames: Vec<(usize, FrameIndex)>,
    sites: Vec<Site>,
    labels: Vec<String>,
}

/// What a table has been given so far.
#[derive(Default)]
struct Known<'a> {
    frames: FxHashMap<&'a Frame, FrameNumber>,
    /// For each frame.
    frameworks: Vec<Option<&'static Framework>>,
    stacks: FxHashMap<(Arc<[FrameNumber]>, &'a StackLabels), StackNumber>,
    sites: FxHashMap<Site, SiteNumber>,
    labels: FxHashMap<&'a str, LabelNumber>,
}

fn push<T>(list: &mut Vec<T>, item: T) -> usize {
    list.push(item);
    list.len() - 1
}

impl StackTable {
    pub(crate) fn new(traces: &[Trace]) -> Self {
        let (mut table, mut known) = (Self::default(), Known::default());
        for (position, trace) in traces.iter().enumerate() {
            let numbers = table.add_trace(position, trace.stacks(), &mut known);
            table.traces.push((Arc::clone(trace.stacks()), numbers));
        }
        site::label(&mut table.sites);
        table
    }

    fn add_trace<'a>(
        &mut self,
        trace: usize,
        stacks: &'a Stacks,
        known: &mut Known<'a>,
    ) -> Vec<StackNumber> {
        let mut own_frames = FxHashMap::default();
        // A line with a comprehension is in two functions. A sample takes the function that the line's calls have.
        let (of_calls, site_of) =
            (stacks.of_calls(), |index| site::frame_among(stacks.frames_of(index)));
        let called = stacks.indexes().filter(|it| of_calls[it.position()]).filter_map(site_of);
        let lines = FxHashMap::from_iter(
            called.filter_map(|frame| Some(((frame.file.as_ref()?, frame.line?), frame))),
        );
        let called_at = |frame: &'a Frame| lines.get(&(frame.file.as_ref()?, frame.line?)).copied();
        let add = |index: StackIndex| {
            let kernelscope_trace::Stack { frames, labels } = stacks.stack(index);
            let frames = Arc::from_iter(frames.iter().map(|&frame| {
                *own_frames.entry(frame).or_insert_with(|| {
                    let add = || {
                        known.frameworks.push(Framework::of(stacks.frame(frame)));
                        FrameNumber::at(push(&mut self.frames, (trace, frame)))
                    };
                    *known.frames.entry(stacks.frame(frame)).or_insert_with(add)
                })
            }));
            *known.stacks.entry((Arc::clone(&frames), labels)).or_insert_with(|| {
                let frame = site_of(index)
                    .map(|it| called_at(it).filter(|_| !of_calls[index.position()]).unwrap_or(it));
                let site = frame.map(|frame| {
                    let add = |_: &Site| SiteNumber::at(push(&mut self.sites, Site::of(frame)));
                    *known.sites.entry(Site::identity_of(frame)).or_insert_with_key(add)
                });
                let [operator, module] = [&labels.operator, &labels.module].map(|label| {
                    let label = label.as_deref()?;
                    let add = || LabelNumber::at(push(&mut self.labels, label.into()));
                    Some(*known.labels.entry(label).or_insert_with(add))
                });
                let (is_backward, gap) = (labels.is_backward, Gap::of(frame, labels.cut));
                let has_user_frame = frame.is_some_and(|it| it.owner == Owner::User);
                let framework = frames.iter().find_map(|it| known.frameworks[it.position()]);
                let framework =
                    framework.or_else(|| Framework::of_operator(labels.operator.as_deref()?));
                let cut = labels.cut;
                let stack = Stack {
                    frames,
                    site,
                    operator,
                    module,
                    is_backward,
                    has_user_frame,
                    framework,
                    cut,
                    gap,
                };
                StackNumber::at(push(&mut self.stacks, stack))
            })
        };
        stacks.indexes().map(add).collect()
    }

    /// Whether no trace has a stack.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty()
    }

    /// What the stacks of a call in one of a trace's processes stand for. A graph's node whose capture
    /// was not seen belongs to the graph's launch.
    pub(crate) fn callers(
        &self,
        trace: usize,
        process: Option<ProcessId>,
        CallStacks { stack, replay }: CallStacks,
    ) -> Callers {
        let (stacks, numbers) = &self.traces[trace];
        let [own, replayed] =
            [stack, replay].map(|id| Some(numbers[stacks.find(process, id?)?.position()]));
        let (stack, call_stack) = (own.or(replayed), if replay.is_some() { replayed } else { own });
        let [site, call_site] = [stack, call_stack].map(|stack| self.stack(stack?).site);
        Callers { stack, site, call_stack, call_site }
    }

    /// The site of a call's work, and the site of the call itself.
    pub(crate) fn sites_of(
        &self,
        trace: usize,
        process: Option<ProcessId>,
        stacks: CallStacks,
    ) -> [Option<Site>; 2] {
        let Callers { site, call_site, .. } = self.callers(trace, process, stacks);
        [site, call_site].map(|number| self.site(number).cloned())
    }

    /// Every stack, in the order of their numbers.
    pub fn stacks(&self) -> impl Iterator<Item = (StackNumber, &Stack)> {
        self.stacks.iter().enumerate().map(|(at, stack)| (StackNumber::at(at), stack))
    }

    /// Every frame, in the order of their numbers.
    pub fn frames(&self) -> impl Iterator<Item = (FrameNumber, &Frame)> {
        (0..self.frames.len()).map(FrameNumber::at).map(|number| (number, self.frame(number)))
    }

    /// A stack of this table.
    #[inline]
    pub fn stack(&self, number: StackNumber) -> &Stack {
        &self.stacks[number.position()]
    }

    /// A frame of this table.
    pub fn frame(&self, number: FrameNumber) -> &Frame {
        let (trace, index) = self.frames[number.position()];
        self.traces[trace].0.frame(index)
    }

    /// The frames of a stack, outermost first.
    pub fn frames_of(&self, number: StackNumber) -> impl DoubleEndedIterator<Item = &Frame> {
        self.stack(number).frames.iter().map(|&frame| self.frame(frame))
    }

    /// Whether `first` is on an earlier line than `second`, in the function of the user's in which the two stacks part.
    pub(crate) fn precedes(&self, first: StackNumber, second: StackNumber) -> bool {
        let places = |stack| {
            let own = self.frames_of(stack).filter(|frame| frame.owner == Owner::User);
            own.map(|frame| ((&frame.file, &frame.function), frame.line))
        };
        let parting = places(first).zip(places(second)).find(|(a, b)| a != b);
        parting.is_some_and(|(a, b)| a.0 == b.0 && a.1.is_some() && a.1 < b.1)
    }

    /// The Python function that a stack's site called, or else the stack's operator.
    pub(crate) fn callee(&self, number: StackNumber) -> Option<&str> {
        let installed = self.frames_of(number).rev().take_while(|frame| frame.owner != Owner::User);
        // A decorator's wrapper is a local function.
        let called = installed
            .filter(|it| it.function.as_deref().is_none_or(|name| !name.contains("<locals>")))
            .last()
            .filter(|it| it.language == Language::Python && self.stack(number).has_user_frame);
        called.and_then(|it| it.function.as_deref()).or(self.label(self.stack(number).operator))
    }

    /// Whether a framework's compiler made the calls of a stack.
    pub(crate) fn is_compilers(&self, number: StackNumber) -> bool {
        Activity::has_compiler(self.frames_of(number))
    }

    /// The framework that the most stacks go through.
    pub(crate) fn framework(&self) -> Option<&'static Framework> {
        let mut all = Vec::from_iter(self.stacks.iter().filter_map(|it| it.framework));
        all.sort_by_key(|it| it.name);
        all.chunk_by(|a, b| a.name == b.name).max_by_key(|alike| alike.len()).map(|alike| alike[0])
    }

    /// The site with this number, if there is a number.
    pub fn site(&self, number: Option<SiteNumber>) -> Option<&Site> {
        Some(&self.sites[number?.position()])
    }

    /// The operator or the module with this number, if there is a number.
    pub fn label(&self, number: Option<LabelNumber>) -> Option<&str> {
        Some(&self.labels[number?.position()])
    }
}

impl fmt::Debug for StackTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StackTable").field("stacks", &self.stacks.len()).finish_non_exhaustive()
    }
}

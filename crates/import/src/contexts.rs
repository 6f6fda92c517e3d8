//! Works out the frames, the module and the operator inside a span from those around it, and links a backward pass to its
//! forward pass.

use crate::error::Failure;
use crate::operators::{is_dispatched, node_name};
use crate::profile::{Details, Names, name_in};
use crate::python::{Python, module_name};
use crate::records::{Span, SpanKind};
use crate::tables::{Id, Table};
use kernelscope_symbols::Symbolizer;
use kernelscope_trace::{Activity, Frame, Owner, ThreadState};
use rustc_hash::FxHashMap;

/// Past this many distinct paths, new stacks have no frames.
const MOST_PATHS: usize = 400_000;
/// A backward pass finds at least this many of the latest autograd nodes.
const KEPT_NODES: usize = 100_000;
/// A stack keeps this many of its innermost frames, as a recorded stack does.
const MOST_FRAMES: usize = 512;

/// What a stack is made from. `frames` and `module` are paths, and `operator` is a name.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub(crate) struct Context {
    pub(crate) frames: Option<Id>,
    pub(crate) module: Option<Id>,
    pub(crate) operator: Option<Id>,
    pub(crate) is_backward: bool,
    /// Whether there was no room for the frames.
    pub(crate) is_cut: bool,
}

/// All that holds within a span.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scope {
    pub(crate) context: Context,
    /// Whether the operator stays, whatever operators are inside.
    has_final_operator: bool,
    /// The innermost operator and its inputs.
    pub(crate) inputs: Option<(Id, Id)>,
    /// The frames down to the function that the user's innermost frame called.
    pub(crate) sampled_frames: Option<Id>,
    is_in_users_frame: bool,
    pub(crate) activity: Option<Activity>,
    pub(crate) state: Option<ThreadState>,
}

/// The forward call that made an autograd node.
#[derive(Clone, Copy)]
struct Forward {
    thread: u32,
    context: Context,
    has_final_operator: bool,
}

pub(crate) struct Contexts {
    pub(crate) names: Names,
    pub(crate) details: Details,
    /// Each path is a shorter path and a name.
    paths: Table<(Option<Id>, Id)>,
    python: FxHashMap<Id, Python>,
    /// The path of each list of frames in an old trace.
    listed_paths: FxHashMap<Id, Scope>,
    /// By sequence number, for the latest nodes and for the nodes before them. Each thread counts for itself, so a number
    /// has the latest node of up to two threads.
    forwards: [FxHashMap<u64, [Option<Forward>; 2]>; 2],
    /// The threads behind the profiler's own numbers for threads.
    forward_threads: FxHashMap<u16, u32>,
    /// The latest call of `backward()`.
    backward_caller: Context,
    symbolizer: Symbolizer,
}

impl Contexts {
    pub(crate) fn new(names: Names, details: Details) -> Self {
        let (paths, python, listed_paths, forwards, forward_threads, backward_caller, symbolizer) =
            Default::default();
        Self {
            names,
            details,
            paths,
            python,
            listed_paths,
            forwards,
            forward_threads,
            backward_caller,
            symbolizer,
        }
    }

    fn python(&mut self, name: Id) -> &Python {
        self.python
            .entry(name)
            .or_insert_with(|| Python::named(self.names.get(name), &mut self.symbolizer))
    }

    /// Whether the span's scope is needed by later spans, even if the span holds no call.
    pub(crate) fn is_remembered(&mut self, span: &Span) -> bool {
        match span.kind {
            SpanKind::Python => {
                matches!(self.python(span.name), Python::Frame { starts_backward: true, .. })
            }
            _ => span.link.is_some(),
        }
    }

    /// The scope within `span`, which is directly within `outer`.
    pub(crate) fn enter(&mut self, outer: Scope, span: &Span) -> Result<Scope, Failure> {
        match span.kind {
            SpanKind::Python => Ok(self.enter_python(outer, span.name)),
            _ => self.enter_operator(outer, span),
        }
    }

    fn enter_python(&mut self, mut scope: Scope, name: Id) -> Scope {
        match *self.python(name) {
            Python::Frame { frame: Frame { owner, .. }, activity, starts_backward } => {
                let context = &mut scope.context;
                context.frames =
                    self.paths.add((context.frames, name), MOST_PATHS).filter(|_| !context.is_cut);
                context.is_cut = context.frames.is_none();
                let is_users = owner == Owner::User;
                if is_users || scope.is_in_users_frame {
                    scope.sampled_frames = context.frames;
                }
                // A hook or a custom function runs operators of its own. A user's module can run a whole program while it
                // is being imported.
                if is_users {
                    (context.operator, scope.has_final_operator) = (None, false);
                    scope.activity.take_if(|it| *it == Activity::Importing);
                }
                if starts_backward {
                    self.backward_caller = *context;
                }
                Scope {
                    is_in_users_frame: is_users,
                    activity: scope.activity.or(activity),
                    state: None,
                    ..scope
                }
            }
            Python::Module => {
                scope.context.module = self.paths.add((scope.context.module, name), MOST_PATHS);
                scope
            }
            Python::State(state) => Scope { state: Some(state), ..scope },
            Python::Other => scope,
        }
    }

    fn enter_operator(&mut self, mut scope: Scope, span: &Span) -> Result<Scope, Failure> {
        scope.inputs = span.inputs.map(|inputs| (span.name, inputs));
        let name = self.names.get(span.name);
        if let Some(node) = node_name(name, span.forward_thread).map(String::from) {
            let operator = self.names.add(node.as_bytes()).or(Some(span.name));
            let caller =
                if scope.context.frames.is_some() { scope.context } else { self.backward_caller };
            let unlinked = (Context { operator, ..caller }, false);
            let (context, has_final_operator) =
                self.forward_of(span).map_or(unlinked, |it| (it.context, it.has_final_operator));
            let context = Context { is_backward: true, ..context };
            return Ok(Scope { context, has_final_operator, ..scope });
        }
        if !scope.has_final_operator {
            (scope.context.operator, scope.has_final_operator) =
                (Some(span.name), is_dispatched(name));
        }
        if let Some(list) = span.call_stack.filter(|_| !scope.context.is_backward) {
            let Scope { context: Context { frames, is_cut, .. }, sampled_frames, activity, .. } =
                self.listed(list)?;
            scope = Scope {
                context: Context { frames, is_cut, ..scope.context },
                sampled_frames,
                activity,
                ..scope
            };
        }
        if let Some(sequence) = span.link {
            let Scope { context, has_final_operator, .. } = scope;
            self.note_forward(
                sequence,
                Forward { thread: span.thread, context, has_final_operator },
            );
        }
        Ok(scope)
    }

    /// The scope within the frames that an old trace lists.
    fn listed(&mut self, list: Id) -> Result<Scope, Failure> {
        if let Some(&known) = self.listed_paths.get(&list) {
            return Ok(known);
        }
        let mut scope = Scope::default();
        for frame in self.details.get(list).to_owned().rsplit(';').filter(|it| !it.is_empty()) {
            let name = name_in(&mut self.names, frame.as_bytes())?;
            scope = self.enter_python(scope, name);
        }
        Ok(*self.listed_paths.entry(list).or_insert(scope))
    }

    /// Every operator has the number of its thread's next node, so the last operator with a number made that node.
    fn note_forward(&mut self, sequence: u64, forward: Forward) {
        if self.forwards[0].len() >= KEPT_NODES {
            self.forwards.swap(0, 1);
            self.forwards[0].clear();
        }
        let known = self.forwards[0].entry(sequence).or_default();
        *known =
            [Some(forward), known.iter().flatten().copied().find(|it| it.thread != forward.thread)];
    }

    fn forward_of(&mut self, node: &Span) -> Option<Forward> {
        let sequence = node.link?;
        let known =
            self.forwards.iter().filter_map(|nodes| nodes.get(&sequence)).flatten().flatten();
        let first = known.clone().next()?;
        if known.clone().all(|it| it.thread == first.thread) {
            self.forward_threads.entry(node.forward_thread).or_insert(first.thread);
        }
        let thread = *self.forward_threads.get(&node.forward_thread)?;
        known.copied().find(|it| it.thread == thread)
    }

    /// The names along a path, innermost first.
    fn names_along(&self, path: Option<Id>) -> impl Iterator<Item = Id> {
        let step = |path: Option<Id>| path.map(|id| *self.paths.get(id));
        std::iter::successors(step(path), move |it| step(it.0)).map(|it| it.1)
    }

    /// The frames of a path, outermost first, and whether the outermost are left out.
    pub(crate) fn frames(&mut self, path: Option<Id>) -> (Vec<Frame>, bool) {
        let frame = |name| match self.python.get(&name)? {
            Python::Frame { frame, .. } => Some(frame.clone()),
            _ => None,
        };
        let mut frames =
            Vec::from_iter(self.names_along(path).filter_map(frame).take(MOST_FRAMES + 1));
        let is_too_deep = frames.len() > MOST_FRAMES;
        frames.truncate(MOST_FRAMES);
        frames.reverse();
        self.symbolizer.finish(&mut frames);
        (frames, is_too_deep)
    }

    /// A module's path, such as `Block_1.Linear_3`. As in a recorded stack, the root is named only if it is alone.
    pub(crate) fn module(&self, path: Option<Id>) -> Option<String> {
        let names = self.names_along(path).take(MOST_FRAMES);
        let mut names = Vec::from_iter(names.filter_map(|name| module_name(self.names.get(name))));
        names.truncate(names.len().checked_sub(1)?.max(1));
        names.reverse();
        Some(names.join("."))
    }
}

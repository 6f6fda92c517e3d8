//! An operation that is ready to submit, and the steps that it is made of.

use crate::Result;
use crate::backend::{Extent, HostBytes, Layout, Signature};
use crate::engine::{Finished, Handle};
use crate::error::require_name;
use crate::host::{Aligned, HostKernel};
use crate::numeric::Numeric;
use smallvec::SmallVec;
use std::cell::Cell;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A reference to a buffer or a texture.
pub(crate) type MemoryRef = Arc<Memory>;

pub(crate) struct Memory {
    pub(crate) handle: Handle,
    pub(crate) layout: Layout,
    pub(crate) is_mirrored: bool,
}

/// The part of a pipeline that survives reopening the device.
pub(crate) struct Kernel {
    pub(crate) handle: Handle,
    pub(crate) name: String,
    pub(crate) label: usize,
    pub(crate) signature: Signature,
    pub(crate) has_unused_parameters: bool,
    pub(crate) on_host: Option<HostKernel>,
    /// Keeps the source, from which the pipeline is rebuilt.
    pub(crate) _library: Arc<Handle>,
}

/// What a step does to a buffer.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Access {
    /// The step reads the previous contents.
    pub(crate) reads: bool,
    pub(crate) writes: bool,
    /// The step overwrites everything, so the previous contents do not matter.
    pub(crate) replaces: bool,
}

impl Access {
    pub(crate) const READ: Self = Self { reads: true, writes: false, replaces: false };
    pub(crate) const MODIFY: Self = Self { reads: true, writes: true, replaces: false };

    pub(crate) const fn write(is_whole: bool) -> Self {
        Self { reads: false, writes: true, replaces: is_whole }
    }

    /// Combines this access with a later one.
    pub(crate) fn then(self, later: Self) -> Self {
        let reads = self.reads || later.reads && !self.replaces;
        let replaces = !reads && (self.replaces || later.replaces);
        Self { reads, writes: self.writes || later.writes, replaces }
    }
}

#[derive(Clone, Default)]
pub(crate) enum Argument {
    #[default]
    Unset,
    Memory {
        memory: MemoryRef,
        offset: usize,
        access: Access,
    },
    /// A constant's bytes, and their type if they were given as numbers.
    Constant(SmallVec<[u8; 16]>, Option<Numeric>),
    /// This many bytes of threadgroup memory.
    Threadgroup(usize),
}

/// One kernel over one grid. Its arguments have been checked against the kernel's parameters.
#[derive(Clone)]
pub(crate) struct Dispatch {
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) arguments: Vec<Argument>,
    pub(crate) extent: Extent,
}

/// One command for a device. Offsets and ranges are in bytes, and have been checked.
#[derive(Clone)]
pub(crate) enum Step {
    Dispatch(Dispatch),
    /// `mirror` has the same bytes as `data`, for a mirrored buffer.
    Upload {
        to: MemoryRef,
        offset: usize,
        data: Arc<dyn HostBytes>,
        mirror: Option<Arc<Aligned>>,
    },
    Download {
        from: MemoryRef,
        range: Range<usize>,
    },
    Copy {
        from: MemoryRef,
        range: Range<usize>,
        to: MemoryRef,
        offset: usize,
    },
    Fill {
        to: MemoryRef,
        pattern: SmallVec<[u8; 16]>,
    },
    /// The runtime's own zeroing of bytes that were never written.
    Zero {
        to: MemoryRef,
        range: Range<usize>,
    },
    /// A point in a queue: the recording of this event, or else a wait for one.
    Mark(Option<Arc<Handle>>),
}

impl Step {
    #[inline]
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Dispatch(dispatch) => &dispatch.kernel.name,
            Self::Upload { .. } => "upload",
            Self::Download { .. } => "download",
            Self::Copy { .. } => "copy",
            Self::Fill { .. } => "fill",
            Self::Zero { .. } => "zero",
            Self::Mark(_) => "event",
        }
    }

    /// Visits each buffer that the step accesses.
    #[inline]
    pub(crate) fn for_each_use<'a>(&'a self, mut visit: impl FnMut(&'a MemoryRef, Access)) {
        let Self::Dispatch(dispatch) = self else {
            return self.uses_of_transfer().into_iter().flatten().for_each(|it| visit(it.0, it.1));
        };
        for argument in &dispatch.arguments {
            if let Argument::Memory { memory, access, .. } = argument {
                visit(memory, *access);
            }
        }
    }

    /// Out of line, so that a dispatch takes no jump table. The driver's own code evicts the
    /// processor's branch history between dispatches, and each indirect jump is then mispredicted.
    #[inline(never)]
    fn uses_of_transfer(&self) -> [Option<(&MemoryRef, Access)>; 2] {
        let write = |to: &Memory, bytes: usize| Access::write(bytes == to.layout.bytes);
        match self {
            Self::Upload { to, data, .. } => [Some((to, write(to, data.bytes().len()))), None],
            Self::Download { from, .. } => [Some((from, Access::READ)), None],
            Self::Copy { from, range, to, .. } => {
                [Some((from, Access::READ)), Some((to, write(to, range.len())))]
            }
            Self::Fill { to, .. } => [Some((to, Access::write(true))), None],
            Self::Zero { to, .. } => [Some((to, Access::write(false))), None],
            Self::Dispatch(_) | Self::Mark(_) => [None; 2],
        }
    }

    /// The buffer that a transfer writes, and which bytes of it.
    pub(crate) fn written(&self) -> Option<(&MemoryRef, Range<usize>)> {
        match self {
            Self::Upload { to, offset, data, .. } => {
                Some((to, *offset..offset + data.bytes().len()))
            }
            Self::Copy { range, to, offset, .. } => Some((to, *offset..offset + range.len())),
            Self::Fill { to, .. } => Some((to, 0..to.layout.bytes)),
            Self::Zero { to, range } => Some((to, range.clone())),
            Self::Dispatch(_) | Self::Download { .. } | Self::Mark(_) => None,
        }
    }
}

/// Steps that succeed or fail together.
#[derive(Clone, Default)]
pub(crate) struct Job {
    pub(crate) steps: Vec<Step>,
    pub(crate) name: Option<Arc<str>>,
    pub(crate) is_repeatable: bool,
    /// The id of the runtime whose objects the job uses.
    pub(crate) runtime: u64,
    pub(crate) draft: Draft,
}

/// What an encoder has set. It is kept in the job, so that an encoder is cheap to move, and the
/// list's capacity serves the next encoder that reuses the job.
#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub(crate) kernel: Option<Arc<Kernel>>,
    pub(crate) arguments: Vec<Argument>,
    /// The extent of the latest dispatch.
    pub(crate) extent: Extent,
    /// Whether the latest command was a dispatch. That dispatch is not among the steps yet, so that
    /// the final dispatch can be moved there instead of copied.
    pub(crate) is_dispatched: bool,
}

thread_local! {
    static SPARE: Cell<Option<Box<Job>>> = const { Cell::new(None) };
}

impl Job {
    /// An empty job. Reuses this thread's spare allocation, if there is one.
    #[inline]
    pub(crate) fn empty(runtime: u64) -> Box<Self> {
        let mut job = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        (job.name, job.is_repeatable, job.runtime) = (None, false, runtime);
        job
    }

    /// Drops the steps' references to resources, and keeps the allocations for reuse.
    #[inline]
    pub(crate) fn clear(&mut self) {
        while let Some(step) = self.steps.pop() {
            if let Step::Dispatch(Dispatch { mut arguments, .. }) = step {
                arguments.clear();
                self.draft.arguments = arguments;
            }
        }
    }

    /// Stores an empty job as this thread's spare.
    #[inline]
    pub(crate) fn recycle(self: Box<Self>) {
        _ = SPARE.try_with(|spare| spare.set(Some(self)));
    }

    /// Whether the job is the runtime's internal zeroing, which the statistics leave out.
    #[inline]
    pub(crate) fn is_zeroing(&self) -> bool {
        matches!(self.steps.first(), Some(Step::Zero { .. }))
    }

    /// The job's name in logs and metrics.
    #[inline]
    pub(crate) fn label(&self) -> &str {
        self.name.as_deref().unwrap_or_else(|| self.steps.first().map_or("finish", Step::name))
    }

    /// A job of one step that the runtime builds itself, and that is safe to repeat.
    pub(crate) fn of(step: Step, runtime: u64) -> Box<Self> {
        Box::new(Self { steps: vec![step], is_repeatable: true, runtime, ..Self::default() })
    }
}

/// Builds an operation's value from its result.
pub(crate) type Decode<T> = fn(&Finished) -> Result<T>;

/// An operation that gives a `T`, for a [`Stream`](crate::Stream) or a [`Graph`](crate::Graph).
///
/// A [`Buffer`](crate::Buffer)'s transfer methods and an [`Encoder`](crate::Encoder) create it. It
/// keeps the resources that it uses alive. Any error in building it is returned when it is
/// submitted.
#[must_use = "submit it to a Stream, or add it to a Graph"]
pub struct Work<T = ()> {
    pub(crate) job: Result<Box<Job>>,
    pub(crate) decode: Decode<T>,
}

impl Work {
    #[inline]
    pub(crate) fn new(job: Result<Box<Job>>) -> Self {
        Self { job, decode: |_| Ok(()) }
    }
}

impl<T> Work<T> {
    /// Sets the operation's name in logs and metrics. The default is the name of its first kernel.
    pub fn named(mut self, name: &str) -> Self {
        self.job = self.job.and_then(|mut job| {
            require_name(name)?;
            job.name = Some(name.into());
            Ok(job)
        });
        self
    }

    /// Declares that running the operation again gives the right result, even after it has run in
    /// part or in full.
    ///
    /// Once an operation may have started, the runtime retries it or runs it on the CPU only if it
    /// is repeatable. A kernel that reads inputs and writes outputs is repeatable; one that adds to
    /// a buffer is not. Transfers always are.
    #[inline]
    pub fn repeatable(mut self) -> Self {
        if let Ok(job) = &mut self.job {
            job.is_repeatable = true;
        }
        self
    }
}

impl<T> Clone for Work<T> {
    fn clone(&self) -> Self {
        Self { job: self.job.clone(), decode: self.decode }
    }
}

impl<T> fmt::Debug for Work<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Work").field("error", &self.job.as_ref().err()).finish_non_exhaustive()
    }
}

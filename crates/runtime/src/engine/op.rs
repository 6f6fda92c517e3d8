//! An operation in progress, and its result.

use super::Shared;
use super::recovery::Setback;
use crate::backend::{Fence, HostBytes};
use crate::error::require;
use crate::graph::GraphRun;
use crate::work::{Access, Job, Step};
use crate::{DriverError, Error, Place, Result, Stream};
use kernelscope_trace::DeviceTimes;
use quanta::Instant;
use slab::Slab;
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;
use std::time::Duration;

/// A reference to an operation. The operation may since have settled, and its key may have been
/// reused.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct OpRef {
    pub(super) key: usize,
    pub(crate) id: u64,
}

impl OpRef {
    /// An operation on the fast path, which has no key.
    #[inline]
    pub(super) fn unlisted(id: u64) -> Self {
        Self { key: usize::MAX, id }
    }

    /// The operation's key, unless it has settled or is still on the fast path.
    pub(super) fn find(self, ops: &Slab<Op>) -> Option<usize> {
        match self == Self::unlisted(self.id) {
            true => ops.iter().find(|(_, op)| op.id == self.id).map(|(key, _)| key),
            false => self.get(ops).map(|_| self.key),
        }
    }

    /// The operation, unless it has settled.
    #[inline]
    pub(super) fn get(self, ops: &Slab<Op>) -> Option<&Op> {
        ops.get(self.key).filter(|op| op.id == self.id)
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Phase {
    /// Not on a stream: a graph node that is not ready yet, or an operation that only waits for
    /// others.
    Unplaced,
    /// In its stream's held queue on the host.
    Held,
    /// On the device.
    Running,
    /// Finished on the device, and waiting for its predecessors to settle.
    Ended,
    /// Running on the CPU fallback. The operation keeps its place in the held queue.
    OnHost,
}

/// An operation's combined access to one buffer.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub(super) memory: usize,
    pub(super) access: Access,
}

/// The extra state of an operation that is a graph node.
pub(super) struct Node {
    pub(super) run: Arc<GraphRun>,
    pub(super) index: usize,
    pub(super) streams: Arc<[Stream]>,
}

pub(super) struct Op {
    pub(super) id: u64,
    pub(super) job: Box<Job>,
    pub(super) uses: SmallVec<[Use; 4]>,
    pub(super) phase: Phase,
    /// The key of the operation's stream, once it has one.
    pub(super) stream: Option<usize>,
    pub(super) node: Option<Box<Node>>,

    /// The operation's predecessors, and how many of them have not settled.
    pub(super) before: SmallVec<[OpRef; 2]>,
    pub(super) blockers: usize,
    /// The keys of the operation's successors.
    pub(super) after: SmallVec<[usize; 2]>,

    /// The runtime-wide number of the operation's latest attempt, or zero before the first.
    pub(super) issued: u64,
    pub(super) attempts: u32,
    /// One fence for each step that is on the device.
    pub(super) fences: SmallVec<[Box<dyn Fence>; 1]>,
    /// How the latest attempt failed.
    pub(super) fault: Option<DriverError>,
    /// Whether the attempt failed only because another operation failed.
    pub(super) is_bystander: bool,
    pub(super) setback: Option<Box<Setback>>,

    pub(super) device_time: Option<Duration>,
    pub(super) payload: Payload,
    pub(super) submitted: Instant,
    /// The submission time on the caller's clock.
    pub(super) born: Duration,
    pub(super) thread: u32,
    pub(super) outcome: Outcome,
    pub(super) waker: Option<Waker>,
}

impl Op {
    /// Whether the operation records an event or waits for one. Such a marker has no effect to
    /// repeat, and cannot fail.
    #[inline]
    pub(super) fn is_mark(&self) -> bool {
        matches!(self.job.steps.first(), Some(Step::Mark(_)))
    }

    /// Whether the operation is a caller's work, and not an event, a wait or zeroing.
    #[inline]
    pub(super) fn is_work(&self) -> bool {
        !self.job.steps.is_empty() && !self.is_mark() && !self.job.is_zeroing()
    }
}

/// The value that an operation returns.
#[derive(Default)]
pub(crate) enum Payload {
    #[default]
    None,
    /// A download's bytes: a host buffer, and the range within it.
    Bytes(Arc<dyn HostBytes>, Range<usize>),
    Graph(Arc<GraphRun>),
    Moment(Box<Moment>),
}

impl Payload {
    pub(super) fn whole(bytes: Arc<dyn HostBytes>) -> Self {
        let all = 0..bytes.bytes().len();
        Self::Bytes(bytes, all)
    }
}

/// When the device passed an event.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub(super) device_ns: u64,
    pub(super) generation: u64,
    /// The host times that bound the moment.
    pub(super) between: (Instant, Instant),
}

/// The most that the device's clock can have counted within the host's `span`. Garbage is off by far more.
#[inline]
fn longest_ns(span: Duration) -> u64 {
    (2 * span.as_nanos() + 1_000_000).try_into().unwrap_or(u64::MAX)
}

/// A command's duration, unless its times are missing or impossible within the host's `span`.
#[inline]
pub(super) fn duration_ns(times: &DeviceTimes, span: Duration) -> Option<u64> {
    let (start, end) = kernelscope_analysis::device_span(times, longest_ns(span)).ok()?;
    Some(end - start)
}

impl Moment {
    pub(crate) fn since(self, start: Self) -> Result<Duration> {
        let elapsed = self.device_ns.checked_sub(start.device_ns);
        if self.generation != start.generation {
            return Err(Error::NotTimed);
        }
        require!(
            elapsed.is_some() || start.between.0 < self.between.0,
            "the start event came after the end event; swap them"
        );
        let span = self.between.1.saturating_duration_since(start.between.0);
        elapsed
            .filter(|&ns| ns <= longest_ns(span))
            .map(Duration::from_nanos)
            .ok_or(Error::NotTimed)
    }
}

/// An operation's result.
pub(crate) struct Finished {
    pub(crate) outcome: Result<Place>,
    pub(crate) device_time: Option<Duration>,
    pub(crate) host_time: Duration,
    pub(crate) attempts: u32,
    pub(crate) stream_id: Option<u64>,
    pub(crate) payload: Payload,
}

/// Where a result is left, to be read without the lock.
pub(crate) struct Slot {
    finished: OnceLock<Finished>,
    /// Slots are reused, so a reference here saves each ticket from counting one of its own.
    shared: Weak<Shared>,
}

pub(crate) type Outcome = Arc<Slot>;

impl Slot {
    #[cold]
    pub(super) fn of(shared: &Weak<Shared>) -> Outcome {
        Arc::new(Self { finished: OnceLock::new(), shared: shared.clone() })
    }

    #[inline]
    pub(crate) fn get(&self) -> Option<&Finished> {
        self.finished.get()
    }

    #[inline]
    pub(super) fn set(&self, finished: Finished) {
        _ = self.finished.set(finished);
    }
}

#[derive(Clone)]
pub(crate) struct Receipt {
    pub(crate) op: OpRef,
    pub(super) outcome: Outcome,
}

impl Receipt {
    /// The runtime, unless the result is ready. Closing a runtime settles all its operations.
    pub(crate) fn pending_in(&self) -> Option<Arc<Shared>> {
        self.outcome.get().is_none().then(|| self.outcome.shared.upgrade())?
    }

    /// The result, once the operation is not [pending](Self::pending_in).
    pub(crate) fn finished(&self) -> Result<&Finished> {
        self.outcome.get().ok_or(Error::Closed)
    }
}

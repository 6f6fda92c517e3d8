//! Streams, which are queues of operations, and named groups of them.

use crate::engine::{Handle, Shared};
use crate::work::{Job, Step};
use crate::{Event, Graph, GraphReport, Result, Ticket, Work};
use std::sync::Arc;
use std::time::Duration;

/// How urgent a stream's work is.
///
/// The priority is passed to the driver, if the driver accepts priority hints. Otherwise the
/// runtime holds work back while a higher-priority stream has work on the device.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

impl Priority {
    pub(crate) fn name(self) -> &'static str {
        ["low", "normal", "high"][self as usize]
    }
}

/// Whether a stream's operations may overlap.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Order {
    /// Operations run one after another. A retried operation can end up after later operations that
    /// share no buffer with it.
    #[default]
    Serial,
    /// Operations may overlap, if the device allows it and neither writes a buffer that the other
    /// uses.
    Concurrent,
}

impl Order {
    pub(crate) fn name(self) -> &'static str {
        ["serial", "concurrent"][self as usize]
    }
}

/// A queue on the device. A clone is the same stream, and any thread may use it.
///
/// Dropping the last clone lets its work finish, and then frees the queue. If an idle stream's
/// queue was reclaimed, the next operation creates a new one.
#[derive(Clone, Debug)]
pub struct Stream(pub(crate) Arc<Handle>);

impl Stream {
    pub(crate) fn shared(&self) -> &Arc<Shared> {
        &self.0.shared
    }

    /// The stream's `stream_id` in the log.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Adds an operation. This never waits for the device.
    ///
    /// # Errors
    /// Any error in `work` itself, [`Error::Paused`](crate::Error::Paused) and
    /// [`Error::Closed`](crate::Error::Closed). The device's errors come through the ticket.
    #[inline]
    pub fn submit<T>(&self, work: Work<T>) -> Result<Ticket<T>> {
        let receipt = self.shared().submit(self.0.key, work.job?, None)?;
        Ok(Ticket { receipt, decode: work.decode })
    }

    /// Runs a graph on this stream alone. See [`StreamGroup::run`].
    ///
    /// # Errors
    /// As [`StreamGroup::run`].
    pub fn run(&self, graph: Graph) -> Result<Ticket<GraphReport>> {
        graph.run(Arc::new([self.clone()]))
    }

    /// Records `event` at the point where all work submitted to this stream so far has ended.
    ///
    /// # Errors
    /// As [`submit`](Self::submit).
    pub fn record(&self, event: &Event) -> Result<()> {
        let job = Job::of(Step::Mark(Some(event.handle.clone())), event.handle.shared.id);
        event.set(self.shared().submit(self.0.key, job, None)?);
        self.shared().log.event_recorded(event.handle.id, self.id());
        Ok(())
    }

    /// Makes all later work on this stream wait for `event`. The wait is on the device.
    ///
    /// # Errors
    /// As [`submit`](Self::submit), or the event has not been recorded.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        let job = Job::of(Step::Mark(None), event.handle.shared.id);
        self.shared().submit(self.0.key, job, Some(event.receipt()?.op)).map(drop)
    }

    /// Waits until all work submitted to this stream so far has a result.
    ///
    /// # Errors
    /// The stream's first failure since the last call of `finish`.
    pub fn finish(&self) -> Result<()> {
        self.finish_timeout(Duration::MAX)
    }

    /// As [`finish`](Self::finish), for at most `timeout`.
    ///
    /// # Errors
    /// As [`finish`](Self::finish), or [`Error::TimedOut`](crate::Error::TimedOut).
    pub fn finish_timeout(&self, timeout: Duration) -> Result<()> {
        self.shared().finish_stream(self.0.key, timeout)
    }
}

/// Streams for a graph to spread over. A clone is the same group.
#[derive(Clone, Debug)]
pub struct StreamGroup {
    pub(crate) streams: Arc<[Stream]>,
}

impl StreamGroup {
    /// The group's streams, which can also be used individually.
    pub fn streams(&self) -> &[Stream] {
        &self.streams
    }

    /// Runs a graph. This never waits for the device.
    ///
    /// The ticket succeeds once every node has an outcome, even if some nodes failed.
    ///
    /// # Errors
    /// Before anything runs: [`Error::Cycle`](crate::Error::Cycle),
    /// [`Error::UnknownDependency`](crate::Error::UnknownDependency), two nodes with the same name,
    /// and the errors of [`Stream::submit`].
    pub fn run(&self, graph: Graph) -> Result<Ticket<GraphReport>> {
        graph.run(self.streams.clone())
    }
}

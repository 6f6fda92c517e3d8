//! The result of an operation, to wait for or to await.

use crate::Result;
use crate::engine::{Finished, Receipt};
use crate::work::Decode;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

/// Where an operation ran.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Place {
    /// On the backend's device.
    Device,
    /// On the host: a kernel's CPU form, or a transfer with the host's copy of a buffer.
    Fallback,
}

/// An operation that succeeded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Completed<T = ()> {
    /// The operation's value, such as a download's elements.
    pub value: T,
    /// Where the operation ran.
    pub place: Place,
    /// The duration on the device's own clock, if the device gave trustworthy times.
    pub device_time: Option<Duration>,
    /// The time from submission until the runtime saw the result.
    pub host_time: Duration,
    /// How many times the runtime tried the operation on the device.
    pub attempts: u32,
}

impl Finished {
    pub(crate) fn completed<T>(&self, decode: Decode<T>) -> Result<Completed<T>> {
        let Self { device_time, host_time, attempts, .. } = *self;
        let place = self.outcome.clone()?;
        Ok(Completed { value: decode(self)?, place, device_time, host_time, attempts })
    }
}

/// A handle to an operation's result. It is also a future, for any executor.
///
/// Dropping a ticket does not cancel the operation. An unchecked failure is still reported by any
/// operation that uses the failed operation's outputs, and by
/// [`Stream::finish`](crate::Stream::finish).
///
#[doc = setting!()]
/// let fill = stream.submit(x.fill(3.0))?;
/// let download = stream.submit(x.download())?;
///
/// assert_eq!(fill.wait_timeout(Duration::from_secs(60))?.place, Place::Device);
/// assert_eq!(pollster::block_on(download)?.value[0], 3.0);
/// # Ok::<(), Error>(())
/// ```
pub struct Ticket<T = ()> {
    pub(crate) receipt: Receipt,
    pub(crate) decode: Decode<T>,
}

impl<T> Ticket<T> {
    /// Waits for the result. Later calls return the same result.
    ///
    /// # Errors
    /// The operation's own error, once recovery has failed.
    pub fn wait(&self) -> Result<Completed<T>> {
        self.wait_timeout(Duration::MAX)
    }

    /// Waits for the result for at most `timeout`.
    ///
    /// # Errors
    /// As [`wait`](Self::wait), or [`Error::TimedOut`](crate::Error::TimedOut). The operation then
    /// goes on, and can be waited for again.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<Completed<T>> {
        if let Some(shared) = self.receipt.pending_in() {
            shared.wait_for(&self.receipt, timeout)?;
        }
        self.receipt.finished()?.completed(self.decode)
    }

    /// Whether the result is ready.
    pub fn is_done(&self) -> bool {
        self.receipt
            .pending_in()
            .is_none_or(|it| it.wait_for(&self.receipt, Duration::ZERO).is_ok())
    }
}

impl<T> Future for Ticket<T> {
    type Output = Result<Completed<T>>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.receipt.pending_in() {
            Some(shared) if shared.watch(&self.receipt, context.waker()).is_none() => Poll::Pending,
            _ => Poll::Ready(self.receipt.finished().and_then(|it| it.completed(self.decode))),
        }
    }
}

impl<T> fmt::Debug for Ticket<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").field("operation_id", &self.receipt.op.id).finish()
    }
}

//! Events: points in a stream, to wait for and to measure between.

use crate::engine::{EventKind, Handle, Payload, Receipt, Shared};
use crate::error::require;
use crate::log::ms;
use crate::{Error, Result, lock};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A point in a stream. Recording the event again replaces the point.
///
/// An event shows that the work before it has ended, but not whether that work succeeded.
///
#[doc = setting!()]
/// let (other, filled) = (runtime.stream()?, runtime.sync_event()?);
/// stream.submit(x.fill(1.0))?;
/// stream.record(&filled)?;
/// other.wait_for(&filled)?;
/// filled.wait()?;
/// # Ok::<(), Error>(())
/// ```
pub struct Event {
    pub(crate) handle: Arc<Handle>,
    kind: EventKind,
    recording: Mutex<Option<Receipt>>,
}

impl Event {
    pub(crate) fn new(shared: &Arc<Shared>, kind: EventKind) -> Result<Self> {
        Ok(Self { handle: Arc::new(shared.event(kind)?), kind, recording: Mutex::new(None) })
    }

    pub(crate) fn set(&self, receipt: Receipt) {
        *lock(&self.recording) = Some(receipt);
    }

    pub(crate) fn receipt(&self) -> Result<Receipt> {
        let message = "the event has not been recorded; call Stream::record first";
        lock(&self.recording).clone().ok_or_else(|| Error::InvalidArgument(message.into()))
    }

    /// The event's `gpu_event_id` in the log.
    pub fn id(&self) -> u64 {
        self.handle.id
    }

    /// Waits until the stream has passed the event.
    ///
    /// # Errors
    /// The event has not been recorded, or the runtime was closed first.
    pub fn wait(&self) -> Result<()> {
        self.wait_timeout(Duration::MAX)
    }

    /// As [`wait`](Self::wait), for at most `timeout`.
    ///
    /// # Errors
    /// As [`wait`](Self::wait), or [`Error::TimedOut`].
    pub fn wait_timeout(&self, timeout: Duration) -> Result<()> {
        self.handle.shared.wait_for(&self.receipt()?, timeout)?.outcome.clone().map(drop)
    }

    /// Waits for both events, and gives the device's time from `start` to this one.
    ///
    /// # Errors
    /// As [`wait`](Self::wait); either event is not a timing event; `start` came later;
    /// [`Error::NotTimed`].
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        let shared = &self.handle.shared;
        shared.require_own(start.handle.shared.id)?;
        let moment = |event: &Self| {
            require!(event.kind == EventKind::Timing, "a sync event has no time; use timing_event");
            let receipt = event.receipt()?;
            let finished = shared.wait_for(&receipt, Duration::MAX)?;
            finished.outcome.clone()?;
            match &finished.payload {
                Payload::Moment(moment) => Ok(**moment),
                _ => Err(Error::NotTimed),
            }
        };
        let (from, to) = (moment(start)?, moment(self)?);
        let elapsed = to.since(from)?;
        shared.log.elapsed_time_measured(start.id(), self.id(), ms(elapsed));
        Ok(elapsed)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event").field("id", &self.id()).field("kind", &self.kind).finish()
    }
}

/// Two timing events, to record before and after some work.
///
#[doc = setting!()]
/// let pair = runtime.timing_pair()?;
/// stream.record(&pair.start)?;
/// stream.submit(x.fill(1.0))?;
/// stream.record(&pair.end)?;
/// println!("{:?} on the device", pair.elapsed()?);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct TimingPair {
    /// The event to record first.
    pub start: Event,
    /// The event to record last.
    pub end: Event,
}

impl TimingPair {
    /// Waits for both events, and gives the device's time between them.
    ///
    /// # Errors
    /// As [`Event::elapsed_since`].
    pub fn elapsed(&self) -> Result<Duration> {
        self.end.elapsed_since(&self.start)
    }
}

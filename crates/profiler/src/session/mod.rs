//! An open session: the calls that record into it.

mod align;
mod catalog;
mod checks;
mod clocks;
mod encode;
pub mod feed;
mod future;
mod lane;
mod output;
mod packed_spans;
mod pending;
mod probe;
mod publisher;
mod scope;
mod state;
mod stream;
mod work;

pub(crate) use catalog::Catalog;
pub(crate) use encode::{Draft, ORIGIN_NS, Subject, encode, host_time};
pub use future::Profiling;
pub use scope::Scope;
pub(crate) use state::State;
pub use work::DeviceWork;
#[allow(unused_imports, reason = "each GPU API uses some, and a build may have none")]
pub(crate) use work::{
    Completion, Describe, Failure, Kernels, KnownKernel, Markers, Part, Running,
};
#[cfg(feature = "opencl")]
pub(crate) use {checks::Verdict, work::Measured};

use crate::background::{NEVER, Task};
use crate::telemetry::Hub;
use crate::{Kind, MemoryOperation, Operation, Outcome, Profile, ProfiledEvent, Result};
use clocks::Clocks;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

/// The unique id of a session or a recording. It prints as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct SessionId(pub(crate) u64);

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The caller's reference to a session. A profiler holds the state separately, so that the session
/// can tell when the caller drops the last clone.
struct Hold(Arc<State>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.retire();
        self.0.abandon();
    }
}

/// A period of a program's run, during which any number of threads record events.
///
/// A clone is the same session. Once the session has [ended](Self::end), every call that records
/// gives [`Error::Ended`](crate::Error::Ended). Dropping the last clone releases its handles and
/// discards its events, unless it [streams](Self::stream_to) them.
///
/// ```
/// use kernelscope::{Kind, Operation, Session};
/// use std::time::Duration;
///
/// let session = Session::begin("workers")?;
/// let work = || session.record(Operation::new(Kind::Other, "decode"), Duration::from_micros(5));
/// std::thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(work)));
/// assert_eq!(session.end()?.statistics().event_count, 4);
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Clone)]
pub struct Session(Arc<Hold>);

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("name", &self.name()).finish_non_exhaustive()
    }
}

impl Session {
    /// How long [`end`](Self::end) waits for commands.
    const END_TIMEOUT: Duration = Duration::from_secs(10);

    /// Begins a session that belongs to no [`Profiler`](crate::Profiler).
    ///
    /// # Errors
    /// [`Error::BlankName`](crate::Error::BlankName).
    pub fn begin(name: &str) -> Result<Self> {
        Ok(Self::new(Arc::new(State::new(name, Weak::new())?)))
    }

    pub(crate) fn new(state: Arc<State>) -> Self {
        Self(Arc::new(Hold(state)))
    }

    #[inline]
    pub(crate) fn state(&self) -> &State {
        &self.0.0
    }

    /// Publishes the session's events to `hub`. With `keeps`, the session also keeps them for its
    /// profile.
    pub(crate) fn publish_to(&self, hub: &Arc<Hub>, keeps: bool) -> Result<()> {
        self.state().begin_publishing(hub, keeps).map(|()| hub.add_session(&self.0.0))
    }

    /// Writes the session to a trace file from now on, including the events already recorded.
    ///
    /// The session's memory use then stays constant. Ten times a second, a background thread
    /// appends the events that have ended. If a thread records faster than that thread can write,
    /// the recording thread does the writing itself. The file can be opened while the session runs,
    /// and after a crash. Ending or dropping the session finishes the file, and the [`Profile`]
    /// reads its events from the file.
    ///
    /// ```
    /// use kernelscope::{Kind, Operation, Profile, Session};
    /// use std::time::Duration;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("service.kscope");
    ///
    /// let session = Session::begin("service")?;
    /// session.stream_to(&path)?;
    /// session.record(Operation::new(Kind::Other, "decode"), Duration::from_micros(5))?;
    /// assert_eq!(session.end()?, Profile::open(&path)?);
    /// # Ok::<(), kernelscope::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Write`](crate::Error::Write), also if another recording is writing `path`; any other
    /// file there is replaced. [`Error::InvalidArgument`](crate::Error::InvalidArgument) if the session
    /// streams already; [`Error::Ended`](crate::Error::Ended); [`Error::Thread`](crate::Error::Thread).
    pub fn stream_to(&self, path: impl AsRef<Path>) -> Result<()> {
        self.0.0.begin_streaming(path.as_ref())
    }

    /// The session's id.
    pub fn id(&self) -> SessionId {
        self.state().id()
    }

    /// The session's name.
    pub fn name(&self) -> &str {
        &self.state().recording.name
    }

    /// When the session began.
    pub fn start_time(&self) -> SystemTime {
        self.state().start_time
    }

    /// The nanoseconds since the session began. A [`ProfiledEvent`]'s times are on this clock.
    pub fn now_ns(&self) -> i64 {
        encode::relative(self.state().now())
    }

    /// Tracks a command: the session reads its times once it has ended. This neither waits nor
    /// flushes the queue.
    ///
    /// The caller may release its event at once. A command that fails is counted as failed.
    ///
    /// # Errors
    /// Any error in `work` itself, such as a null handle or a queue without profiling.
    pub fn track(&self, work: impl DeviceWork) -> Result<()> {
        let (mut pending, subject) = self.state().take_in(work)?;
        pending.name = subject.event.name;
        self.state().with_lane(|lane| {
            lane.track(pending, self.state());
            Ok(())
        })
    }

    /// Waits for a command, records it, and gives its event.
    ///
    /// The duration and the latency are the device's own measurements. The times are aligned to the
    /// session's clock using only this command. The [`Profile`] aligns all commands together, and
    /// may place this one earlier. A barrier or a migration that had nothing to do may have no
    /// times, and is then [`Outcome::Untimed`].
    ///
    /// # Errors
    /// As [`track`](Self::track); [`Error::CommandFailed`](crate::Error::CommandFailed) and
    /// [`Error::InvalidTimestamps`](crate::Error::InvalidTimestamps), which the session counts;
    /// [`Error::NotCommitted`](crate::Error::NotCommitted).
    pub fn wait(&self, work: impl DeviceWork) -> Result<ProfiledEvent> {
        let (pending, subject) = self.state().take_in(work)?;
        work::await_commit(&*pending.running)?;
        let ending = pending.running.wait();
        self.state().deliver(pending, ending, subject, Clocks::probe)
    }

    /// As [`wait`](Self::wait), but as a future for any executor. Dropping the future cancels the
    /// wait.
    pub fn profile(&self, work: impl DeviceWork) -> Profiling {
        Profiling::new(self.clone(), self.state().take_in(work))
    }

    /// Records work that the host timed, and that has just ended.
    ///
    /// # Errors
    /// A blank name, metadata that cannot be stored, or a duration above 2⁵³ ns (104 days).
    #[inline]
    pub fn record(&self, operation: Operation<'_>, duration: Duration) -> Result<()> {
        let state = self.state();
        let (end, duration_ns) = (state.now(), encode::length_ns(duration)?);
        if operation.subject.is_some() {
            let draft = state.draft(&operation.into_subject())?;
            return state.add(&draft.timed_by_host(end - duration_ns, end));
        }
        let (kind, name) = (operation.kind.stored(), operation.name);
        state.with_lane(|lane| lane.record(state, kind, name, (end - duration_ns, end)))
    }

    /// Times an operation from now until the guard is dropped.
    ///
    /// # Errors
    /// As [`record`](Self::record).
    pub fn scope(&self, operation: Operation<'_>) -> Result<Scope<'_>> {
        Ok(Scope::new(self.state(), self.state().draft(&operation.into_subject())?))
    }

    /// Records a named range from now until the guard is dropped, for
    /// `kernelscope report --range NAME`.
    ///
    /// Ranges may nest and overlap. A range that is still open when the session ends is left out.
    ///
    /// ```
    /// use kernelscope::{Kind, Session};
    ///
    /// let session = Session::begin("video")?;
    /// for _ in 0..3 {
    ///     let _frame = session.range("frame")?;
    ///     // Track the frame's commands here.
    /// }
    /// assert_eq!(session.end()?.statistics().kind(Kind::Range).unwrap().timed, 3);
    /// # Ok::<(), kernelscope::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`record`](Self::record).
    pub fn range(&self, name: &str) -> Result<Scope<'_>> {
        self.scope(Operation::new(Kind::Range, name))
    }

    /// Records an event that the caller measured. The event's process is set to the current
    /// process.
    ///
    /// ```
    /// use kernelscope::{Kind, ProfiledEvent, Session};
    ///
    /// let session = Session::begin("another API")?;
    /// let now = session.now_ns();
    /// session.record_event(&ProfiledEvent::new(Kind::Kernel, "shade", now, now + 1_500))?;
    /// assert_eq!(session.end()?.events().next().unwrap()?.duration_ms(), Some(0.0015));
    /// # Ok::<(), kernelscope::Error>(())
    /// ```
    ///
    /// # Errors
    /// A blank name, an end before the start, a time more than 2⁵³ ns from the session's start, or
    /// any other invalid field.
    pub fn record_event(&self, event: &ProfiledEvent) -> Result<()> {
        self.state().add(&self.state().draft(&Subject::new(event.clone()))?)
    }

    /// Records a memory operation that the caller measured.
    ///
    /// # Errors
    /// As [`record_event`](Self::record_event).
    pub fn record_memory(&self, operation: &MemoryOperation) -> Result<()> {
        let length = operation.duration.map(encode::length_ns).transpose()?.unwrap_or(0) as i64;
        let start_ns = match operation.start_time.map(|it| it.duration_since(self.start_time())) {
            Some(Ok(later)) => encode::length_ns(later)? as i64,
            Some(Err(earlier)) => -(encode::length_ns(earlier.duration())? as i64),
            None => self.now_ns() - length,
        };
        self.record_event(&ProfiledEvent {
            outcome: operation.duration.map_or(Outcome::Untimed, |_| Outcome::Timed),
            bytes: operation.bytes,
            device: operation.device.clone(),
            device_id: operation.device_id.clone(),
            memory: Some(operation.access),
            ..ProfiledEvent::new(operation.kind, &operation.name, start_ns, start_ns + length)
        })
    }

    /// Ends the session, waiting up to 10 seconds for its commands. See [`end_within`](Self::end_within).
    ///
    /// # Errors
    /// [`Error::Write`](crate::Error::Write) or [`Error::Read`](crate::Error::Read), if the session
    /// [streams](Self::stream_to) and its file cannot be finished or read back. Ending it again then
    /// gives the profile of what the file holds.
    pub fn end(&self) -> Result<Profile> {
        self.end_within(Self::END_TIMEOUT)
    }

    /// Ends the session and releases its handles. Commands that do not end within `timeout` are
    /// recorded as unfinished.
    ///
    /// Ending the session again gives the same profile.
    ///
    /// # Errors
    /// As [`end`](Self::end).
    pub fn end_within(&self, timeout: Duration) -> Result<Profile> {
        self.state().end(timeout, &NEVER)
    }

    /// As [`end`](Self::end), but as a future for any executor. See [`end_within_async`](Self::end_within_async).
    ///
    /// # Errors
    /// As [`end`](Self::end); [`Error::Thread`](crate::Error::Thread).
    pub fn end_async(&self) -> impl Future<Output = Result<Profile>> + Send + use<> {
        self.end_within_async(Self::END_TIMEOUT)
    }

    /// As [`end_within`](Self::end_within), but as a future for any executor. Its first poll ends
    /// the recording, and a separate thread waits for the commands and computes the statistics.
    ///
    /// Dropping the future stops the wait, and loses nothing: the session keeps its events and its
    /// pending commands, and the next end gives them all.
    ///
    /// # Errors
    /// As [`end_async`](Self::end_async).
    pub fn end_within_async(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<Profile>> + Send + use<> {
        let session = self.clone();
        async move {
            let ending = session.clone();
            let task = Task::start(move |cancel| ending.state().end(timeout, cancel))?;
            // Set here too, so that nothing is accepted after this poll, however late the thread starts.
            session.state().stop_recording();
            task.await
        }
    }
}

//! Owns sessions: counts them, and finishes those that are left open.

use crate::background::{NEVER, Task};
use crate::session::State;
use crate::striped::lock;
use crate::{Error, Profile, Result, Session, SessionId};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Debug, Default)]
pub(crate) struct SessionList {
    created: u64,
    events_of_closed: u64,
    /// The open sessions, each with its index in the order of creation.
    open: HashMap<SessionId, (u64, Arc<State>)>,
    /// The sessions that are being closed and whose profiles have not been returned yet, by
    /// creation index.
    closing: BTreeMap<u64, Arc<State>>,
}

impl SessionList {
    /// Marks a session as no longer recording.
    pub(crate) fn retire(&mut self, id: SessionId) {
        self.events_of_closed += self.open.remove(&id).map_or(0, |(_, state)| state.events());
    }

    /// Whether this session is being closed, and its profile has not been returned yet.
    pub(crate) fn is_closing(&self, id: SessionId) -> bool {
        self.closing.values().any(|state| state.id() == id)
    }
}

/// Begins sessions and keeps count of them. A program with one session needs only [`Session::begin`].
///
/// Dropping the profiler ends its open sessions at once, and releases every handle that they hold.
/// [`Session::end`] still gives their profiles.
///
/// ```
/// use kernelscope::{Kind, Operation, Profiler};
/// use std::time::Duration;
///
/// let profiler = Profiler::new();
/// let session = profiler.begin("frame 1")?;
/// session.record(Operation::new(Kind::Compile, "blur.cl"), Duration::from_millis(3))?;
///
/// let counts = profiler.statistics();
/// assert_eq!((counts.sessions_created, counts.sessions_open, counts.events_profiled), (1, 1, 1));
/// assert_eq!(profiler.close(Duration::from_secs(1))?[0].name(), Some("frame 1"));
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Profiler {
    session_list: Arc<Mutex<SessionList>>,
}

/// What a [`Profiler`] has done so far.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct ProfilerStatistics {
    /// The number of sessions begun.
    pub sessions_created: u64,
    /// The number of sessions that have been neither ended nor dropped.
    pub sessions_open: u64,
    /// The number of events that all the sessions have accepted.
    pub events_profiled: u64,
}

impl Profiler {
    /// A profiler with no sessions. It loads no driver.
    pub fn new() -> Self {
        Self::default()
    }

    /// Begins a session.
    ///
    /// # Errors
    /// [`Error::BlankName`](crate::Error::BlankName).
    pub fn begin(&self, name: &str) -> Result<Session> {
        let state = Arc::new(State::new(name, Arc::downgrade(&self.session_list))?);
        let mut session_list = lock(&self.session_list);
        session_list.created += 1;
        let place = session_list.created;
        session_list.open.insert(state.id(), (place, state.clone()));
        Ok(Session::new(state))
    }

    /// The counts so far.
    pub fn statistics(&self) -> ProfilerStatistics {
        let session_list = lock(&self.session_list);
        let in_open: u64 = session_list.open.values().map(|(_, state)| state.events()).sum();
        ProfilerStatistics {
            sessions_created: session_list.created,
            sessions_open: session_list.open.len() as u64,
            events_profiled: session_list.events_of_closed + in_open,
        }
    }

    /// Ends the open sessions, waiting up to `timeout` in all for their commands, and gives their
    /// profiles, oldest first.
    ///
    /// # Errors
    /// As [`Session::end`].
    pub fn close(self, timeout: Duration) -> Result<Vec<Profile>> {
        let profiles = end_all(&self.session_list, timeout, &NEVER);
        lock(&self.session_list).closing.clear();
        profiles.into_iter().map(|(_, profile)| profile).collect()
    }

    /// As [`close`](Self::close), but as a future for any executor. A separate thread does the
    /// waiting.
    ///
    /// Dropping the future stops the wait, and loses nothing: the next close gives every profile that
    /// this one would have given.
    ///
    /// # Errors
    /// As [`Session::end_async`].
    pub fn close_async(
        &self,
        timeout: Duration,
    ) -> impl Future<Output = Result<Vec<Profile>>> + Send + use<> {
        let session_list = self.session_list.clone();
        async move {
            let shared = session_list.clone();
            let ended = Task::start(move |cancel| end_all(&shared, timeout, cancel))?.await;
            let (places, profiles): (Vec<_>, Vec<_>) = ended.into_iter().unzip();
            lock(&session_list).closing.retain(|place, _| places.binary_search(place).is_err());
            profiles.into_iter().collect()
        }
    }
}

/// Ends the open sessions, and any left by a cancelled close. Returns each session's creation index
/// and profile, oldest first.
fn end_all(
    session_list: &Mutex<SessionList>,
    timeout: Duration,
    cancel: &AtomicBool,
) -> Vec<(u64, Result<Profile>)> {
    let began = Instant::now();
    let closing = {
        let SessionList { open, closing, .. } = &mut *lock(session_list);
        closing.extend(open.values().cloned());
        closing.clone()
    };
    let end = |state: &State| match cancel.load(Ordering::Relaxed) {
        true => Err(Error::Cancelled),
        false => state.end(timeout.saturating_sub(began.elapsed()), cancel),
    };
    closing.into_iter().map(|(place, state)| (place, end(&state))).collect()
}

impl Drop for Profiler {
    fn drop(&mut self) {
        end_all(&self.session_list, Duration::ZERO, &NEVER);
    }
}

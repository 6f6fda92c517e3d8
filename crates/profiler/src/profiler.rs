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
pub(crate) struct Roster {
    created: u64,
    events_of_closed: u64,
    /// The open sessions, each with its index in the order of creation.
    open: HashMap<SessionId, (u64, Arc<State>)>,
    /// The sessions that are being closed and whose profiles have not been returned yet, by
    /// creation index.
    closing: BTreeMap<u64, Arc<State>>,
}

impl Roster {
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
    roster: Arc<Mutex<Roster>>,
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
        let state = Arc::new(State::new(name, Arc::downgrade(&self.roster))?);
        let mut roster = lock(&self.roster);
        roster.created += 1;
        let place = roster.created;
        roster.open.insert(state.id(), (place, state.clone()));
        Ok(Session::new(state))
    }

    /// The counts so far.
    pub fn statistics(&self) -> ProfilerStatistics {
        let roster = lock(&self.roster);
        let in_open: u64 = roster.open.values().map(|(_, state)| state.events()).sum();
        ProfilerStatistics {
            sessions_created: roster.created,
            sessions_open: roster.open.len() as u64,
            events_profiled: roster.events_of_closed + in_open,
        }
    }

    /// Ends the open sessions, waiting up to `timeout` in all for their commands, and gives their
    /// profiles, oldest first.
    ///
    /// # Errors
    /// As [`Session::end`].
    pub fn close(self, timeout: Duration) -> Result<Vec<Profile>> {
        let profiles = end_all(&self.roster, timeout, &NEVER);
        lock(&self.roster).closing.clear();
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
        let roster = self.roster.clone();
        async move {
            let shared = roster.clone();
            let ended = Task::start(move |cancel| end_all(&shared, timeout, cancel))?.await;
            let (places, profiles): (Vec<_>, Vec<_>) = ended.into_iter().unzip();
            lock(&roster).closing.retain(|place, _| places.binary_search(place).is_err());
            profiles.into_iter().collect()
        }
    }
}

/// Ends the open sessions, and any left by a cancelled close. Returns each session's creation index
/// and profile, oldest first.
fn end_all(
    roster: &Mutex<Roster>,
    timeout: Duration,
    cancel: &AtomicBool,
) -> Vec<(u64, Result<Profile>)> {
    let began = Instant::now();
    let closing = {
        let Roster { open, closing, .. } = &mut *lock(roster);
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
        end_all(&self.roster, Duration::ZERO, &NEVER);
    }
}

//! A guard that times the rest of a block.

use super::{Draft, State};
use crate::Result;
use kernelscope_trace::Status;
use std::time::Duration;

/// Records its operation when dropped. If a panic drops the guard, the operation is recorded as
/// failed.
///
/// ```
/// use kernelscope::{Kind, Operation, Session};
///
/// let session = Session::begin("start-up")?;
/// {
///     let _timing = session.scope(Operation::new(Kind::Compile, "filters.cl"))?;
///     // Build the program here.
/// }
/// session.scope(Operation::new(Kind::Compile, "broken.cl"))?.fail()?;
///
/// let profile = session.end()?;
/// let builds = profile.statistics().kind(Kind::Compile).unwrap();
/// assert_eq!((builds.timed, builds.failed), (1, 1));
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the time ends when this is dropped; bind it to a name such as _timing"]
pub struct Scope<'a> {
    state: &'a State,
    draft: Option<Draft>,
    begin: u64,
}

impl<'a> Scope<'a> {
    pub(super) fn new(state: &'a State, draft: Draft) -> Self {
        Self { state, draft: Some(draft), begin: state.now() }
    }

    /// Records the operation now, and gives its duration.
    ///
    /// # Errors
    /// [`Error::Ended`](crate::Error::Ended). Dropping the guard ignores that error.
    pub fn finish(mut self) -> Result<Duration> {
        self.close(true)
    }

    /// Records the operation as failed, which keeps its time out of the statistics.
    ///
    /// # Errors
    /// As [`finish`](Self::finish).
    pub fn fail(mut self) -> Result<()> {
        self.close(false).map(drop)
    }

    fn close(&mut self, success: bool) -> Result<Duration> {
        let Some(draft) = self.draft.take() else { return Ok(Duration::ZERO) };
        let end = self.state.now();
        let mut draft = draft.timed_by_host(self.begin, end);
        if !success {
            draft.event = draft.event.with_status(Status::new(kernelscope_trace::State::Failed));
        }
        self.state.add(&draft).map(|()| Duration::from_nanos(end - self.begin))
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        drop(self.close(!std::thread::panicking()));
    }
}

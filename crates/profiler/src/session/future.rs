//! Awaits a command on any executor.
//!
//! The future polls on a timer. A driver's callback would cost each launch more, is not called
//! after some failures, and cannot be withdrawn when the future is dropped.

use super::clocks::Clocks;
use super::pending::Pending;
use super::work::{COMMIT_GRACE, pause_after};
use super::{Session, Subject};
use crate::background::Task;
use crate::{Error, ProfiledEvent, Result};
use futures_timer::Delay;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

/// The future of [`Session::profile`]. Dropping it releases the command, and records nothing.
#[derive(Debug)]
#[must_use = "the command is recorded only if this is awaited; Session::track needs no waiting"]
pub struct Profiling {
    session: Session,
    work: Option<Result<(Pending, Subject)>>,
    began: Instant,
    first_polled: Option<Instant>,
    timeout: Duration,
    pause: Option<Delay>,
    /// The task that measures the device's clock. Measuring blocks, so it runs on a separate
    /// thread.
    probe: Option<Task<()>>,
    has_probed: bool,
}

impl Profiling {
    pub(super) fn new(session: Session, work: Result<(Pending, Subject)>) -> Self {
        if let Ok((pending, _)) = &work {
            pending.running.flush();
        }
        Self {
            session,
            work: Some(work),
            began: Instant::now(),
            first_polled: None,
            timeout: Duration::MAX,
            pause: None,
            probe: None,
            has_probed: false,
        }
    }

    /// Gives up with [`Error::TimedOut`] once `timeout` has passed since [`Session::profile`].
    ///
    /// Without a timeout, the future gives up only on a command buffer that is [not
    /// committed](Error::NotCommitted).
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

impl Future for Profiling {
    type Output = Result<ProfiledEvent>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            if let Some(pause) = &mut self.pause {
                ready!(Pin::new(pause).poll(context));
                self.pause = None;
            }
            if let Some(probe) = &mut self.probe {
                ready!(Pin::new(probe).poll(context));
                self.probe = None;
            }
            let spent =
                || Error::InvalidArgument("this future has already given its result".into());
            let (pending, subject) = self.work.take().ok_or_else(spent)??;
            let polled_for = self.first_polled.get_or_insert_with(Instant::now).elapsed();
            let state = self.session.state();
            state.require_open()?;
            // Read first, so that a command is never given up on without a poll after the deadline.
            let waited = self.began.elapsed();
            if let Some(ending) = pending.running.poll() {
                if self.has_probed || !state.clocks.is_probe_due() {
                    return Poll::Ready(state.deliver(pending, ending, subject, Clocks::verdicts));
                }
                let session = self.session.clone();
                self.probe = Task::start(move |_| drop(session.state().clocks.probe())).ok();
                (self.work, self.has_probed) = (Some(Ok((pending, subject))), true);
                continue;
            }
            let is_overdue = self.timeout == Duration::MAX && polled_for >= COMMIT_GRACE;
            if is_overdue && !pending.running.is_committed() {
                return Poll::Ready(Err(Error::NotCommitted));
            }
            let left = self.timeout.checked_sub(waited).ok_or(Error::TimedOut(self.timeout))?;
            self.work = Some(Ok((pending, subject)));
            self.pause = Some(Delay::new(pause_after(waited).min(left)));
        }
    }
}

//! Polls the device and advances the engine: for a caller who waits, and on the supervisor's thread when nobody does.

use super::{Core, Deferred, Finished, Receipt, Shared};
use crate::{Error, Result};
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::{Duration, Instant};

/// A sleep costs about this much, so a shorter wait only yields.
const SPIN: Duration = Duration::from_micros(100);
/// How often the supervisor polls while nothing waits on the host.
const TICK: Duration = Duration::from_millis(1);
/// The longest that the end of a command goes unseen.
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// The longest that the supervisor sleeps before checking whether maintenance is due.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// A thread that only submits advances the engine when a queue of the default depth may be full, but
/// at most once in the lower number of submissions. On NVIDIA's driver a step costs as much as a
/// launch or two.
const STRIDE: RangeInclusive<usize> = 224..=256;
/// The supervisor does not poll while a thread submits this many operations in a tick.
const BUSY: u64 = 16;

/// The pause before the next poll: a sixteenth of the wait so far, which bounds how late an end is seen.
pub(super) fn pause_after(waited: Duration) -> Duration {
    (waited / 16).clamp(Duration::from_micros(10), LONGEST_PAUSE)
}

#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd)]
enum PollMode {
    /// The supervisor may not poll for a long time.
    Asleep,
    /// The supervisor polls every tick.
    Ticking,
    /// The supervisor polls as often as a waiting caller would.
    #[default]
    Polling,
}

#[derive(Default)]
pub(super) struct Supervisor {
    poll_mode: PollMode,
    /// Whether an operation has settled since sleeping threads were last woken.
    pub(super) has_progress: bool,
    /// The id of the submission that is to advance the engine.
    next_step: u64,
    /// Scratch space.
    ended: Vec<usize>,
}

impl Core {
    /// Advances the engine as far as possible without waiting.
    pub(super) fn step(&mut self, shared: &Shared) {
        shared.note_activity();
        self.advance_fast_path();
        let mut ended = std::mem::take(&mut self.supervisor.ended);
        (0..self.streams.busy.len()).for_each(|at| self.collect(self.streams.busy[at], &mut ended));
        let now = self.tick();
        if !ended.is_empty() {
            self.recorder.note_poll_time();
        }
        ended.drain(..).for_each(|key| self.read_ending(key, now));
        self.supervisor.ended = ended;
        loop {
            self.decide_due(now);
            self.handle_loss();
            self.decide_due(now);
            // Serving a stream does not add to the busy list. Only `decide_due` does.
            for at in 0..self.streams.busy.len() {
                let stream = self.streams.busy[at];
                let state = &mut self.streams.all[stream];
                if state.is_broken && state.running.is_empty() {
                    (state.queue, state.is_broken) = (None, false);
                }
                self.serve(stream);
                self.flush(stream);
            }
            if self.due.is_empty() && self.loss.is_none() {
                break;
            }
        }
        self.reap(shared);
        self.retire_idle_streams();
        let pending = self.fast_path.longest_queue(&self.streams) + self.ops.len();
        let stride = STRIDE.end().saturating_sub(pending).max(*STRIDE.start());
        self.supervisor.next_step = self.admitted + stride as u64;
        if std::mem::take(&mut self.supervisor.has_progress) {
            self.notifier.notify_progress();
        }
    }

    /// Follows a submission with a step, if one is due.
    #[inline]
    pub(super) fn pace(&mut self, shared: &Shared) {
        if self.admitted >= self.supervisor.next_step || self.loss.is_some() || !self.due.is_empty()
        {
            self.step(shared);
        } else if self.admitted.is_multiple_of(BUSY) {
            shared.note_activity();
        }
    }

    /// Makes the supervisor poll within a tick, or sooner if something `waits` on the host.
    #[inline]
    pub(super) fn alert_supervisor(&mut self, waits: bool) {
        if self.supervisor.poll_mode < if waits { PollMode::Polling } else { PollMode::Ticking } {
            self.supervisor.poll_mode = PollMode::Polling;
            self.notifier.wake_supervisor();
        }
    }

    fn is_idle(&self) -> bool {
        self.ops.is_empty() && self.fast_path.is_empty()
    }

    pub(super) fn maintain(&mut self) {
        self.reclaim_idle_streams();
        self.trim_event_pools();
        self.log.usage(&self.statistics());
        self.notifier.notify_progress();
    }
}

impl Shared {
    /// Called only under the lock.
    #[inline]
    fn note_activity(&self) {
        self.activity.store(self.activity.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }

    /// Advances the engine until `found` gives something.
    pub(super) fn wait_until<T>(
        &self,
        timeout: Duration,
        mut found: impl FnMut(&mut Core) -> Option<T>,
    ) -> Result<T> {
        let began = Instant::now();
        let mut news = (self.notifier.progress.count(), Duration::ZERO);
        loop {
            let seen = self.notifier.progress.count();
            let mut core = self.lock();
            core.step(self);
            if let Some(found) = found(&mut core) {
                return Ok(found);
            }
            drop(core);
            let waited = began.elapsed();
            // While commands keep ending, the last of them may be near.
            if self.notifier.progress.count() != news.0 {
                news = (self.notifier.progress.count(), waited);
            }
            match timeout.saturating_sub(waited) {
                Duration::ZERO => return Err(Error::TimedOut(timeout)),
                _ if waited < SPIN => std::thread::yield_now(),
                left => self.notifier.progress.sleep(seen, pause_after(waited - news.1).min(left)),
            }
        }
    }

    pub(crate) fn wait_for<'a>(
        &self,
        receipt: &'a Receipt,
        timeout: Duration,
    ) -> Result<&'a Finished> {
        receipt
            .outcome
            .get()
            .map_or_else(|| self.wait_until(timeout, |_| receipt.outcome.get()), Ok)
    }

    /// Returns the result if it is ready. Otherwise arranges for `waker` to be woken when it is.
    pub(crate) fn watch<'a>(&self, receipt: &'a Receipt, waker: &Waker) -> Option<&'a Finished> {
        if receipt.outcome.get().is_none() {
            let (waker, mut core) = (waker.clone(), self.lock());
            core.step(self);
            if receipt.outcome.get().is_none() {
                core.leave_fast_path();
            }
            if let Some(key) = receipt.op.find(&core.ops) {
                match core.ops[key].waker.replace(waker) {
                    Some(earlier) => core.deferred.push(Deferred::Drop(Box::new(earlier))),
                    None => core.watched += 1,
                }
                core.alert_supervisor(true);
            }
        }
        receipt.outcome.get()
    }

    /// Waits until every operation has settled.
    pub(crate) fn drain(&self) -> Result<()> {
        self.wait_until(self.options.drain_timeout, |core| core.is_idle().then_some(()))
    }

    pub(crate) fn maintain(&self) {
        let mut core = self.lock();
        core.step(self);
        core.maintain();
    }

    /// The supervisor thread's main loop.
    pub(super) fn supervise(&self) {
        let (mut maintained, mut changed, mut marks) =
            (self.lock().now, Instant::now(), Default::default());
        loop {
            let seen = [self.notifier.progress.count(), self.notifier.alarm.count()];
            let mut core = self.lock();
            if core.is_closed {
                return;
            }
            core.step(self);
            if core.now.saturating_sub(maintained) >= self.options.maintenance_interval {
                core.maintain();
                maintained = core.now;
            }
            let latest = (core.admitted, core.issued, core.ops.len(), core.fast_path.is_empty());
            if std::mem::replace(&mut marks, latest) != latest {
                changed = Instant::now();
            }
            let must_poll = core.watched != 0
                || core.streams.busy.iter().any(|&it| !core.streams.all[it].held.is_empty());
            let pause = match pause_after(changed.elapsed()) {
                pause if must_poll => pause,
                // A caller's clock can jump, so the supervisor cannot just sleep until maintenance
                // is due.
                pause if core.is_idle() && pause > TICK => {
                    self.options.maintenance_interval.clamp(TICK, LONGEST_SLEEP)
                }
                pause => pause.max(TICK),
            };
            core.supervisor.poll_mode = match must_poll {
                _ if pause > TICK => PollMode::Asleep,
                true => PollMode::Polling,
                false => PollMode::Ticking,
            };
            drop(core);
            match must_poll {
                true => self.notifier.progress.sleep(seen[0], pause),
                false => self.doze(seen[1], pause),
            }
        }
    }

    /// Sleeps. While other threads are advancing the engine, keeps sleeping until maintenance may
    /// be due.
    ///
    /// Taking the lock would slow those threads: a submitting thread holds the lock nearly all the
    /// time, and would make a system call at each unlock to wake the supervisor.
    fn doze(&self, alarms: u64, pause: Duration) {
        let longest = self.options.maintenance_interval.clamp(LONGEST_PAUSE, LONGEST_SLEEP);
        for _ in 0..if pause > TICK { 1 } else { longest.as_millis() } {
            let activity = self.activity.load(Ordering::Relaxed);
            self.notifier.alarm.sleep(alarms, pause);
            if self.activity.load(Ordering::Relaxed) == activity
                || self.notifier.alarm.count() != alarms
            {
                return;
            }
        }
    }
}

//! What happens to an operation that failed, or read data from one that failed: a retry, a fallback or an error.

use super::Core;
use super::loss::DeviceState;
use super::op::{Payload, Phase};
use crate::log::{Log, ms};
use crate::work::Step;
use crate::{DriverError, Error, ErrorClass, Options, Place};
use quanta::Instant;
use std::time::Duration;

/// How many device losses an operation may survive without being blamed for them. The blame is only
/// a guess, and no operation may be at fault.
const MOST_LOSSES: u32 = 8;

/// What to do before trying again.
pub(super) enum Remedy {
    /// Wait until this time.
    Delay(Duration),
    FreeMemory,
    Reopen,
}

/// The retries that one operation or call has left.
#[derive(Default)]
pub(super) struct Retries {
    delays: Option<Box<dyn Iterator<Item = Duration> + Send>>,
    transient: u32,
    pub(super) memory: u32,
    has_reopened: bool,
}

impl Retries {
    /// Spends a retry on `error`, unless there is none left for its class.
    pub(super) fn spend(
        &mut self,
        name: &str,
        error: &DriverError,
        now: Duration,
        (options, log): (&Options, Log),
    ) -> Option<Remedy> {
        match error.class() {
            ErrorClass::Transient if error.is_worth_a_retry() => {
                let delay =
                    self.delays.get_or_insert_with(|| Box::new(options.retry_delays())).next()?;
                self.transient += 1;
                log.error_retry_attempt(
                    self.transient,
                    options.retries,
                    ms(delay),
                    tracing::field::display(error),
                );
                let deadline = now.saturating_add(delay);
                options.clock.as_ref().inspect(|clock| clock.skip_to(deadline));
                Some(Remedy::Delay(deadline))
            }
            ErrorClass::OutOfMemory if self.memory < options.memory_retries => {
                if self.memory == 0 {
                    log.memory_error_recovery(name);
                }
                self.memory += 1;
                Some(Remedy::FreeMemory)
            }
            ErrorClass::DeviceLost if !std::mem::replace(&mut self.has_reopened, true) => {
                Some(Remedy::Reopen)
            }
            _ => None,
        }
    }
}

enum Wait {
    Until(Duration),
    /// Wait for the attempts up to this number to leave the device. The time is when the wait
    /// began, for its timeout.
    Memory(u64, Instant),
}

/// An operation's recovery state.
#[derive(Default)]
pub(super) struct Setback {
    retries: Retries,
    wait: Option<Wait>,
    /// The operation's own last failure on the device.
    fault: Option<DriverError>,
    /// Why the operation will not be sent to the device again.
    pub(super) given_up: Option<Error>,
    pub(super) ran_on_wrong_inputs: bool,
    losses: u32,
}

impl Core {
    fn setback(&mut self, key: usize) -> &mut Setback {
        let op = &mut self.ops[key];
        if op.setback.is_none() {
            op.uses.iter().for_each(|it| self.memories[it.memory].setbacks += 1);
        }
        op.setback.get_or_insert_default()
    }

    /// Puts an operation that has been on the device back among its stream's held operations.
    fn recall(&mut self, key: usize) {
        let op = &mut self.ops[key];
        (op.fault, op.is_bystander, op.device_time, op.payload) =
            (None, false, None, Payload::None);
        if let Some(stream) = op.stream {
            self.streams.all[stream].set_back_at = self.issued;
            self.hold(key, stream);
        }
    }

    /// Deals with an operation's own failure.
    #[cold]
    pub(super) fn set_back(&mut self, key: usize, fault: DriverError, may_have_run: bool) {
        let (op, now) = (&self.ops[key], self.now);
        let name = op.job.label().to_owned();
        let may_repeat = (!may_have_run || op.job.is_repeatable)
            && !op.is_mark()
            && !self.breaker.is_probe(op.id);
        if fault.class() == ErrorClass::DeviceLost && !may_have_run {
            self.note_loss(&name, &fault);
        }
        if may_have_run {
            self.recall(key);
        }
        let mut retries = std::mem::take(&mut self.setback(key).retries);
        let remedy = may_repeat
            .then(|| retries.spend(&name, &fault, now, (&self.options, self.log)))
            .flatten();
        let wait = match remedy {
            Some(Remedy::Delay(deadline)) => Some(Wait::Until(deadline)),
            Some(Remedy::FreeMemory) => Some(Wait::Memory(self.issued, Instant::now())),
            _ => None,
        };
        self.totals.retries += u64::from(wait.is_some());
        let setback = self.setback(key);
        setback.given_up = remedy.is_none().then(|| fault.clone().into());
        (setback.retries, setback.wait, setback.fault) = (retries, wait, Some(fault));
    }

    /// Deals with an operation whose result is invalid because another operation failed.
    #[cold]
    pub(super) fn disrupt(&mut self, key: usize, ran_on_wrong_inputs: bool) {
        let op = &self.ops[key];
        let loss = op.fault.clone().filter(|it| it.class() == ErrorClass::DeviceLost);
        let error =
            || loss.clone().map(Error::from).or(self.lost_input(op)).unwrap_or(Error::Disrupted);
        let given_up = (!op.job.is_repeatable).then(error);
        self.recall(key);
        let setback = self.setback(key);
        (setback.given_up, setback.ran_on_wrong_inputs) =
            (given_up, setback.ran_on_wrong_inputs | ran_on_wrong_inputs);
        setback.losses += u32::from(loss.is_some());
        if let Some(loss) = loss.filter(|_| setback.losses >= MOST_LOSSES) {
            (setback.given_up, setback.fault) = (Some(loss.clone().into()), Some(loss));
        }
    }

    /// Whether an operation in recovery has waited as long as it must.
    fn has_waited(&mut self, key: usize) -> bool {
        let op = &self.ops[key];
        let Some(setback) = &op.setback else { return true };
        // Later operations may have been issued ahead of this one.
        if !op.uses.iter().all(|it| self.memories[it.memory].is_quiet_for(it.access)) {
            return false;
        }
        match setback.wait {
            Some(Wait::Until(deadline)) if self.now < deadline => return false,
            Some(Wait::Memory(pending, since)) => {
                let fronts =
                    self.streams.busy.iter().filter_map(|&it| self.streams.all[it].running.front());
                if since.elapsed() < self.options.drain_timeout
                    && fronts.into_iter().any(|&it| self.ops[it].issued <= pending)
                {
                    return false;
                }
                let count = setback.retries.memory;
                self.shared.upgrade().inspect(|shared| self.free_memory(shared));
                self.log.memory_retry_attempt(count);
            }
            _ => {}
        }
        self.setback(key).wait = None;
        true
    }

    /// Why an operation whose turn has come cannot go to the device.
    fn obstacle(&mut self, key: usize) -> Option<Error> {
        let op = &self.ops[key];
        if let Some(error) =
            op.setback.as_ref().and_then(|it| it.given_up.clone()).or_else(|| self.lost_input(op))
        {
            return Some(error);
        }
        if op.uses.iter().any(|it| it.access.reads && self.memories[it.memory].is_spoiled_for(op)) {
            return Some(
                op.setback
                    .as_ref()
                    .and_then(|it| it.fault.clone())
                    .map_or(Error::Disrupted, Into::into),
            );
        }
        match op.is_mark() {
            true => (!self.breaker.is_closed() || matches!(self.device, DeviceState::Offline(_)))
                .then_some(Error::NotTimed),
            false => self.breaker.admit(op.id, self.now, &self.options).err(),
        }
    }

    /// Handles recovery, lost contents and the breaker for an operation whose turn has come, and
    /// says whether it may now go to the device.
    #[cold]
    pub(super) fn is_cleared_for_device(&mut self, key: usize) -> bool {
        if !self.has_waited(key) {
            return false;
        }
        let op = &self.ops[key];
        if matches!(op.job.steps[..], [Step::Download { ref from, .. }] if self.memories[from.handle.key].device.is_none())
            && self.download_from_host(key)
        {
            return false;
        }
        if let Some(error) = self.obstacle(key) {
            self.give_up(key, error);
            return false;
        }
        let DeviceState::Offline(error) = &self.device else { return true };
        let (error, name) = (error.clone(), self.ops[key].job.label().to_owned());
        let setback = self.setback(key);
        if std::mem::replace(&mut setback.retries.has_reopened, true) {
            setback.fault = Some(error.clone());
            self.give_up(key, error.into());
        } else {
            self.begin_reopening(&name);
        }
        false
    }

    fn give_up(&mut self, key: usize, error: Error) {
        if self.ops[key].is_mark() {
            return self.settle(key, Ok(Place::Device), Instant::now());
        }
        let (id, setback) = (self.ops[key].id, self.setback(key));
        setback.given_up = Some(error.clone());
        // A lost input is not the device's fault, but this operation's own failure may be what lost
        // the input.
        if setback.fault.take().is_some_and(|it| it.class() != ErrorClass::Permanent) {
            self.breaker.fail(id, self.now, &self.options, self.log);
        }
        if error.class() == Some(ErrorClass::Permanent) || !self.fall_back(key, &error) {
            debug_assert_eq!(self.ops[key].phase, Phase::Held);
            self.settle(key, Err(error), Instant::now());
        }
    }
}

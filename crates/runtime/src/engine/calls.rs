//! Recovery for blocking calls, such as an allocation or a compilation.

use super::loss::DeviceState;
use super::recovery::{Remedy, Retries};
use super::{Locked, Shared};
use crate::backend::Device;
use crate::{DriverError, Error, ErrorClass, Result};
use std::sync::Arc;
use std::time::Duration;

/// Why an attempt at a call did not succeed.
pub(super) enum Miss {
    Refused(DriverError),
    /// The device was lost meanwhile, so what the call made is invalid.
    Outdated,
}

impl From<DriverError> for Miss {
    fn from(error: DriverError) -> Self {
        Self::Refused(error)
    }
}

/// The open device, with its generation.
pub(super) struct Opening {
    pub(super) device: Arc<dyn Device>,
    generation: u64,
}

impl Shared {
    /// Takes the lock, unless the device has been lost since `opening`.
    pub(super) fn lock_for(&self, opening: &Opening) -> Result<Locked<'_>, Miss> {
        Some(self.lock()).filter(|core| core.generation == opening.generation).ok_or(Miss::Outdated)
    }

    /// Waits for any reopening to finish. Starts one if the device is offline and `may_reopen` is
    /// set.
    fn opening(&self, name: &str, mut may_reopen: bool) -> Result<Opening> {
        self.wait_until(Duration::MAX, |core| match &core.device {
            _ if core.is_closed => Some(Err(Error::Closed)),
            DeviceState::Ready(device) => {
                Some(Ok(Opening { device: device.clone(), generation: core.generation }))
            }
            DeviceState::Reopening => None,
            DeviceState::Offline(error) => {
                let error =
                    core.breaker.refusal(core.now).or((!may_reopen).then(|| error.clone().into()));
                if error.is_none() {
                    core.begin_reopening(name);
                    may_reopen = false;
                }
                error.map(Err)
            }
        })?
    }

    /// Repeats `attempt` until it succeeds or recovery has nothing left to try.
    pub(super) fn recovering<T>(
        &self,
        name: &str,
        mut attempt: impl FnMut(&Opening) -> Result<T, Miss>,
    ) -> Result<T> {
        let (mut retries, mut may_reopen) = (Retries::default(), true);
        loop {
            let opening = self.opening(name, std::mem::take(&mut may_reopen))?;
            let error = match attempt(&opening) {
                Ok(made) => return Ok(made),
                Err(Miss::Outdated) => continue,
                Err(Miss::Refused(error)) => error,
            };
            let mut core = self.lock();
            if error.class() == ErrorClass::DeviceLost && core.generation == opening.generation {
                core.note_loss(name, &error);
                core.step(self);
            }
            core.tick();
            let remedy =
                retries.spend(name, &error, core.now, (&self.options, self.log)).ok_or(error)?;
            core.totals.retries += u64::from(!matches!(remedy, Remedy::Reopen));
            core.leave_fast_path();
            let pending = core.admitted;
            drop((core, opening));
            match remedy {
                Remedy::Delay(deadline) => self.wait_until(Duration::MAX, |core| {
                    (core.now >= deadline || core.is_closed).then_some(())
                })?,
                Remedy::FreeMemory => {
                    // If the work outlasts the wait, there may still be something to free.
                    _ = self.wait_until(self.options.drain_timeout, |core| {
                        core.ops.iter().all(|(_, op)| op.id > pending).then_some(())
                    });
                    self.lock().free_memory(self);
                    self.log.memory_retry_attempt(retries.memory);
                }
                Remedy::Reopen => {}
            }
        }
    }

    /// As `recovering`, for an object that an operation can create at first use. If the device is
    /// failing, this does nothing, so that work can still reach its CPU fallback.
    pub(super) fn now_or_at_first_use(
        &self,
        name: &str,
        mut attempt: impl FnMut(&Opening) -> Result<(), Miss>,
    ) -> Result<()> {
        let core = self.lock();
        core.require_open()?;
        let Some(device) = core.usable_device() else { return Ok(()) };
        let generation = core.generation;
        drop(core);
        let mut first = attempt(&Opening { device, generation }).err();
        if first.is_none() {
            return Ok(());
        }
        let made = self.recovering(name, |opening| {
            first
                .take()
                .filter(|_| opening.generation == generation)
                .map_or_else(|| attempt(opening), Err)
        });
        match made {
            Err(Error::BreakerOpen(_)) => Ok(()),
            Err(error) if error.class() == Some(ErrorClass::DeviceLost) => Ok(()),
            other => other,
        }
    }
}

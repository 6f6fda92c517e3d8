//! The circuit breaker, which stops sending work to a device that keeps failing.

use crate::log::Log;
use crate::work::Job;
use crate::{BreakerState, Error, Options, Result};
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(super) enum Breaker {
    Closed {
        failures: u32,
    },
    /// After `until`, one operation is let through as the `probe`. If the probe hangs, another is
    /// let through later.
    Open {
        until: Duration,
        probe: Option<u64>,
    },
}

impl Breaker {
    pub(super) const NEW: Self = Self::Closed { failures: 0 };

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        matches!(self, Self::Closed { .. })
    }

    #[inline]
    pub(super) fn is_probe(&self, op: u64) -> bool {
        matches!(*self, Self::Open { probe, .. } if probe == Some(op))
    }

    pub(super) fn state(&self, now: Duration) -> BreakerState {
        match *self {
            Self::Closed { .. } => BreakerState::Closed,
            Self::Open { until, probe: None } if now < until => BreakerState::Open,
            Self::Open { .. } => BreakerState::HalfOpen,
        }
    }

    /// The error to return while the breaker is open.
    pub(super) fn refusal(&self, now: Duration) -> Option<Error> {
        match *self {
            Self::Open { until, .. } if now < until => Some(Error::BreakerOpen(until - now)),
            _ => None,
        }
    }

    pub(super) fn admit(&mut self, op: u64, now: Duration, options: &Options) -> Result<()> {
        if !self.is_closed() && !self.is_probe(op) {
            self.refusal(now).map_or(Ok(()), Err)?;
            *self = Self::Open { until: now.saturating_add(options.breaker_open), probe: Some(op) };
        }
        Ok(())
    }

    /// Zeroing does not reset the failure count, because it can precede each operation that fails.
    #[inline]
    pub(super) fn succeed(&mut self, op: u64, job: &Job, log: Log) {
        if self.is_probe(op) {
            log.circuit_breaker_reset();
        } else if !self.is_closed() || job.is_zeroing() {
            return;
        }
        *self = Self::NEW;
    }

    pub(super) fn fail(&mut self, op: u64, now: Duration, options: &Options, log: Log) {
        match *self {
            Self::Closed { failures } if failures + 1 < options.breaker_failures => {
                *self = Self::Closed { failures: failures + 1 }
            }
            Self::Open { probe, .. } if probe != Some(op) => {}
            _ => {
                *self = Self::Open { until: now.saturating_add(options.breaker_open), probe: None };
                log.circuit_breaker_opened(options.breaker_open.as_secs_f64());
            }
        }
    }

    /// Lets another probe through, if this one has ended without showing whether the device works.
    #[inline]
    pub(super) fn forget(&mut self, op: u64) {
        if self.is_probe(op) {
            *self = Self::Open { until: Duration::ZERO, probe: None };
        }
    }
}

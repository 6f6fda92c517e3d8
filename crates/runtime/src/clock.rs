//! The replaceable clock for retry delays, the circuit breaker and ages.

use crate::lock;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Tells the time for retry delays, the circuit breaker, idleness and ages.
///
/// Time-outs that wait for other threads, and all measurements, stay in real time. The runtime
/// calls its clock while it holds its lock, so a clock must not call the runtime.
pub trait Clock: Debug + Send + Sync {
    /// The time since any fixed moment. It must not go back.
    fn now(&self) -> Duration;

    /// Tells the clock that a retry is waiting for `deadline`. A simulated clock may jump to that
    /// time. This method must not block.
    fn skip_to(&self, deadline: Duration) {
        _ = deadline;
    }
}

/// A clock that moves only when it is told to. A clone is the same clock.
///
/// ```
/// use kernelscope::runtime::{Clock, ManualClock, Options};
/// use std::{sync::Arc, time::Duration};
///
/// let (clock, mut options) = (ManualClock::skipping(), Options::default());
/// options.clock = Some(Arc::new(clock.clone()));
/// clock.advance(Duration::from_secs(30));
/// assert_eq!(clock.now(), Duration::from_secs(30));
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock {
    now: Arc<Mutex<Duration>>,
    skips: bool,
}

impl ManualClock {
    /// A clock at zero, on which a retry waits for [`advance`](Self::advance).
    pub fn new() -> Self {
        Self::default()
    }

    /// A clock at zero that jumps over each retry's delay by itself.
    pub fn skipping() -> Self {
        Self { skips: true, ..Self::default() }
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let mut now = lock(&self.now);
        *now = now.saturating_add(by);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        *lock(&self.now)
    }

    fn skip_to(&self, deadline: Duration) {
        if self.skips {
            let mut now = lock(&self.now);
            *now = deadline.max(*now);
        }
    }
}

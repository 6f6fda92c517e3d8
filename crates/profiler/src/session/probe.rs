//! Remembers what is known of each device's clock, which is measured once in a process.
//!
//! `kernelscope run` fits a clock to the program's enqueue calls, which bound it on both sides. A
//! session sees no such calls, and a command that reaches the session late looks like one on a slow
//! clock. So the session has the driver crate's probe run markers on a private queue.

use super::checks::Verdict;
use super::work::{Markers, Measured, Running};
use crate::striped::lock;
use kernelscope_trace::Device;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

/// After this many probes without a result, only the end of a session tries again.
const MOST_ATTEMPTS: u32 = 2;

/// What the process knows of one device's clock.
#[derive(Debug)]
pub(crate) struct DeviceClock {
    pub(super) device: Device,
    /// Set once the clock has been measured: to `None` if the markers had no usable times.
    verdict: OnceLock<Option<Verdict<Instant>>>,
    attempts: AtomicU32,
    /// Locked during a probe. A marker that timed out stays here, since releasing its queue can block.
    overdue: Mutex<Option<Box<dyn Running>>>,
}

impl DeviceClock {
    pub(crate) fn of(device: &Device) -> Arc<Self> {
        static ALL: Mutex<Vec<Arc<DeviceClock>>> = Mutex::new(Vec::new());
        let mut all = lock(&ALL);
        let is_same = |it: &Device| {
            (&it.api, &it.name, &it.identity) == (&device.api, &device.name, &device.identity)
        };
        all.iter().find(|it| is_same(&it.device)).cloned().unwrap_or_else(|| {
            let (verdict, attempts, overdue) = Default::default();
            let clock = Arc::new(Self { device: device.clone(), verdict, attempts, overdue });
            all.push(clock.clone());
            clock
        })
    }

    pub(super) fn is_measured(&self) -> bool {
        self.verdict.get().is_some()
    }

    /// Whether the clock should be probed before the session ends.
    pub(super) fn is_due(&self) -> bool {
        !self.is_measured() && self.attempts.load(Ordering::Relaxed) < MOST_ATTEMPTS
    }

    pub(super) fn verdict(&self) -> Option<Verdict<Instant>> {
        *self.verdict.get()?
    }

    /// Measures the clock, unless that has been done.
    pub(crate) fn probe(&self, markers: &dyn Markers) {
        let mut overdue = lock(&self.overdue);
        if self.is_measured() {
            return;
        }
        if overdue.as_ref().is_none_or(|marker| marker.poll().is_some()) {
            *overdue = None;
            match markers.measure_clock() {
                Measured::Verdict(verdict) => _ = self.verdict.set(verdict),
                Measured::Overdue(marker) => *overdue = Some(marker),
                Measured::Refused => {}
            }
        }
        self.attempts.fetch_add(1, Ordering::Relaxed);
    }
}

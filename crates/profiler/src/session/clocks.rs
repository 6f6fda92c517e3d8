//! The clocks of the devices that one session has used.

use super::checks::{Verdict, Verdicts};
use super::probe::DeviceClock;
use super::work::Markers;
use super::{ORIGIN_NS, SessionId};
use crate::log;
use crate::striped::lock;
use kernelscope_trace::{Device, DeviceId};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Debug)]
struct SessionClock {
    id: DeviceId,
    clock: Arc<DeviceClock>,
    /// Held until the clock has been measured, or the session ends.
    markers: Option<Arc<dyn Markers>>,
    is_logged: bool,
}

#[derive(Debug)]
pub(super) struct Clocks {
    session: SessionId,
    /// When the session began.
    start: Instant,
    /// The id of the last command's device, so that the next command can skip the lock.
    latest: AtomicU16,
    clocks: Mutex<Vec<SessionClock>>,
}

impl Clocks {
    pub(super) fn new(session: SessionId, start: Instant) -> Self {
        Self { session, start, latest: AtomicU16::new(0), clocks: Mutex::default() }
    }

    /// Registers a command's device. This calls the driver only through `markers`, and never waits.
    #[inline]
    pub(super) fn register(
        &self,
        id: DeviceId,
        device: &Device,
        markers: impl FnOnce() -> Option<Arc<dyn Markers>>,
    ) {
        if self.latest.load(Ordering::Acquire) == id.get() {
            return;
        }
        let mut clocks = lock(&self.clocks);
        if !clocks.iter().any(|it| it.id == id) {
            let clock = DeviceClock::of(device);
            let markers = if clock.is_measured() { None } else { markers() };
            clocks.push(SessionClock { id, clock, markers, is_logged: false });
            self.review(&mut clocks);
        }
        self.latest.store(id.get(), Ordering::Release);
    }

    /// Whether [`probe`](Self::probe) has a clock to measure.
    pub(super) fn is_probe_due(&self) -> bool {
        lock(&self.clocks).iter().any(|it| it.markers.is_some() && it.clock.is_due())
    }

    /// Measures the clocks that are not known yet, which blocks for some milliseconds.
    pub(super) fn probe(&self) -> Verdicts {
        self.probe_those(DeviceClock::is_due)
    }

    /// As [`probe`](Self::probe), for the last time. It releases every queue that is still held.
    pub(super) fn close(&self) {
        self.probe_those(|_| true);
        lock(&self.clocks).iter_mut().for_each(|it| it.markers = None);
    }

    fn probe_those(&self, is_wanted: fn(&DeviceClock) -> bool) -> Verdicts {
        let with_markers = |it: &SessionClock| Some((it.clock.clone(), it.markers.clone()?));
        let unknown: Vec<_> = lock(&self.clocks).iter().filter_map(with_markers).collect();
        for (clock, markers) in unknown.iter().filter(|(clock, _)| is_wanted(clock)) {
            clock.probe(&**markers);
        }
        self.verdicts()
    }

    /// The verdicts so far.
    pub(super) fn verdicts(&self) -> Verdicts {
        self.review(&mut lock(&self.clocks))
    }

    /// Releases the queues of measured clocks, and logs each wrong clock once.
    fn review(&self, clocks: &mut [SessionClock]) -> Verdicts {
        let judged = clocks.iter_mut().filter(|it| it.clock.is_measured()).filter_map(|it| {
            it.markers = None;
            let verdict = match it.clock.verdict()? {
                Verdict::Sound { moment, device_ns } => {
                    Verdict::Sound { moment: self.host_time(moment), device_ns }
                }
                Verdict::WrongRate(rate) => {
                    if !std::mem::replace(&mut it.is_logged, true) {
                        log::clock_distrusted(Some(self.session), &it.clock.device.name, rate);
                    }
                    Verdict::WrongRate(rate)
                }
            };
            Some((it.id, verdict))
        });
        Verdicts(judged.collect())
    }

    /// The session's host time of a moment, which can be before the session.
    fn host_time(&self, moment: Instant) -> i128 {
        let since =
            |later: Instant, earlier| later.saturating_duration_since(earlier).as_nanos() as i128;
        i128::from(ORIGIN_NS) + since(moment, self.start) - since(self.start, moment)
    }
}

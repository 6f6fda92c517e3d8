//! Measures the rate of a device's clock, once in a process.
//!
//! `kernelscope run` fits a clock to the program's enqueue calls, which bound it on both sides. A
//! session sees no call, and a command that is handed over late looks like one on a slow clock. So
//! the session makes calls of its own, markers on a private queue, and gives those to the same fit.

use super::checks::Verdict;
use super::work::{Markers, Running, pause_after};
use crate::striped::lock;
use kernelscope_analysis::clock::{Anchor, Fit};
use kernelscope_trace::{Device, Event, Flags, Kind, State, Status};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

const MARKERS: usize = 10;
/// The time between markers. A clock that looks wrong at the first spacing is measured again at the
/// second, over which even a timer with coarse ticks advances.
const SPACINGS: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(5)];
/// How long a marker may take before the device counts as too busy to measure.
const MARKER_TIMEOUT: Duration = Duration::from_millis(250);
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

    /// Whether a probe is worth its time before the session's end.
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
            if let Some(verdict) = measure(markers, &mut overdue) {
                _ = self.verdict.set(verdict);
            }
        }
        self.attempts.fetch_add(1, Ordering::Relaxed);
    }
}

/// The value for [`DeviceClock::verdict`], unless the driver refuses a call or a marker is `overdue`.
fn measure(
    markers: &dyn Markers,
    overdue: &mut Option<Box<dyn Running>>,
) -> Option<Option<Verdict<Instant>>> {
    let (queue, origin) = (markers.private_queue()?, Instant::now());
    let mut judge = |spacing| {
        let (mut anchors, mut readings) = (Vec::new(), Vec::new());
        for _ in 0..MARKERS {
            std::thread::sleep(spacing);
            let marker = time_marker(&*queue, origin, overdue)?;
            if let Some((anchor, device_ns)) = Anchor::of(&marker).zip(marker.times().end) {
                anchors.push(anchor);
                readings.push((marker.host_begin_ns(), device_ns));
            }
        }
        // The median, since a driver that gives some commands a wrong end does so to markers too.
        readings.sort_by_key(|&(host_ns, device_ns)| i128::from(device_ns) - i128::from(host_ns));
        let sound = readings.get(readings.len() / 2).map(|&(host_ns, device_ns)| Verdict::Sound {
            moment: origin + Duration::from_nanos(host_ns),
            device_ns,
        });
        Some(Fit::new(anchors).and_then(|fit| fit.wrong_rate()).map(Verdict::WrongRate).or(sound))
    };
    match judge(SPACINGS[0])? {
        Some(Verdict::WrongRate(_)) => judge(SPACINGS[1]),
        verdict => Some(verdict),
    }
}

/// Runs a marker, and gives the event that the agent would record of it.
fn time_marker(
    queue: &dyn Markers,
    origin: Instant,
    overdue: &mut Option<Box<dyn Running>>,
) -> Option<Event> {
    let host_ns = |moment: Instant| (moment - origin).as_nanos() as u64;
    let (called, marker, returned) = (Instant::now(), queue.enqueue()?, Instant::now());
    marker.flush();
    let ending = loop {
        let waited = returned.elapsed();
        if let Some(ending) = marker.poll() {
            break ending;
        }
        if waited >= MARKER_TIMEOUT {
            *overdue = Some(marker);
            return None;
        }
        std::thread::sleep(pause_after(waited));
    };
    let event = Event::new(Kind::Queue, Flags::COMMAND, None, host_ns(called));
    let event = event.with_host_end(host_ns(returned)).with_seen(host_ns(Instant::now()));
    Some(event.with_status(Status::new(State::Done)).with_times(&ending.unwrap_or_default()))
}

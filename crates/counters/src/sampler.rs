//! The threads that sample one GPU.

use crate::cupti::Stream;
use crate::sensors::{self, Sensors};
use crate::{Gpu, Unavailable};
use kernelscope_trace::Measurement;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

/// The time between samples of the counters, unless the user picks another. At half this interval,
/// the hosts of some H200s could not decode the samples in time.
pub const DEFAULT_INTERVAL: Duration = Duration::from_micros(500);
/// The intervals that the user may choose.
pub const INTERVALS: RangeInclusive<Duration> =
    Duration::from_micros(50)..=Duration::from_millis(10);

/// The longest that CUPTI may take to start, and to stop.
const TIMEOUT: Duration = Duration::from_secs(12);

/// Reads the clock that a recording's host times are on.
pub type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

/// Calls `step` every `period`, and once more, with true, when the sender of `stop` is dropped.
fn repeat<E>(
    period: Duration,
    stop: &Receiver<()>,
    mut step: impl FnMut(bool) -> Result<(), E>,
) -> Result<(), E> {
    let mut next = Instant::now();
    while stop.recv_timeout(next.saturating_duration_since(Instant::now()))
        == Err(RecvTimeoutError::Timeout)
    {
        next = Instant::now() + period;
        step(false)?;
    }
    step(true)
}

/// A thread that can be abandoned, since a call into NVIDIA's libraries can hang.
#[derive(Debug)]
struct Worker {
    stop: Option<Sender<()>>,
    ended: Receiver<()>,
}

impl Worker {
    /// `work` must return when the sender of its argument is dropped.
    fn spawn(name: &str, work: impl FnOnce(&Receiver<()>) + Send + 'static) -> Self {
        let ((stop, stopped), (end, ended)) = (mpsc::channel(), mpsc::channel());
        drop(thread::Builder::new().name(name.into()).spawn(move || {
            work(&stopped);
            drop(end);
        }));
        Self { stop: Some(stop), ended }
    }

    fn ends_within(&self, patience: Duration) -> bool {
        self.ended.recv_timeout(patience) != Err(RecvTimeoutError::Timeout)
    }
}

fn stops_early(why: &Unavailable) -> Measurement {
    Measurement::Missing(format!("The hardware counters stop early: {why}."))
}

/// Samples a GPU until this value is dropped. Dropping it delivers the last samples, and frees the
/// hardware.
pub struct Sampler {
    // The sensors and the counters have separate threads, since NVML can take longer to answer than
    // the counters can wait.
    sensors: Worker,
    /// `None` if the counters' thread hung while starting.
    counters: Option<Worker>,
    sink: Box<dyn Fn(Measurement) + Send>,
}

impl std::fmt::Debug for Sampler {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Sampler").finish_non_exhaustive()
    }
}

impl Sampler {
    /// Starts sending `sink` the GPU's sensor readings, and its counters every `interval`.
    ///
    /// The result says whether the counters could be started. The sensor readings continue either
    /// way.
    pub fn start(
        gpu: &Gpu,
        interval: Duration,
        clock: &Clock,
        sink: impl Fn(Measurement) + Clone + Send + 'static,
    ) -> (Self, Result<(), Unavailable>) {
        let shared = || (gpu.clone(), clock.clone(), sink.clone());
        let (tell, told) = mpsc::channel();

        let (gpu, clock, sink) = shared();
        let sensors = Worker::spawn("kscope-sensors", move |stop| match Sensors::open(&gpu) {
            Err(why) => sink(Measurement::Missing(why)),
            Ok(mut sensors) => {
                let Ok(()) = repeat(sensors::INTERVAL, stop, |is_last| {
                    sensors.advance(is_last, &clock, &sink);
                    Ok::<_, std::convert::Infallible>(())
                });
            }
        });
        let (gpu, clock, sink) = shared();
        let counters = Worker::spawn("kscope-sampler", move |stop| {
            let started = Stream::start(&gpu, interval, &clock);
            _ = tell.send(started.as_ref().map(drop).map_err(Unavailable::clone));
            let Ok(mut stream) = started else { return };
            if let Err(why) =
                repeat(stream.period(), stop, |is_last| stream.advance(is_last, &clock, &sink))
            {
                sink(stops_early(&why));
            }
        });
        let started = told.recv_timeout(TIMEOUT).unwrap_or_else(|error| match error {
            RecvTimeoutError::Timeout => Err(Unavailable::Hung),
            RecvTimeoutError::Disconnected => Err(Unavailable::NoThread),
        });
        let counters = (started != Err(Unavailable::Hung)).then_some(counters);
        (Self { sensors, counters, sink: Box::new(shared().2) }, started)
    }

    /// Whether a GPU's counters can be sampled now. This briefly claims the GPU's sampler.
    pub fn check(gpu: &Gpu) -> Result<(), Unavailable> {
        Stream::start(gpu, DEFAULT_INTERVAL, &(Arc::new(|| 0_u64) as Clock)).map(drop)
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.counters.iter_mut().chain([&mut self.sensors]).for_each(|it| it.stop = None);
        if !self.sensors.ends_within(sensors::TIMEOUT) {
            (self.sink)(Measurement::Missing(
                "Some readings of power, clocks and temperature are missing, because NVML stopped \
                 answering. Check that nvidia-smi works."
                    .into(),
            ));
        }
        if self.counters.as_ref().is_some_and(|it| !it.ends_within(TIMEOUT)) {
            (self.sink)(stops_early(&Unavailable::Hung));
        }
    }
}

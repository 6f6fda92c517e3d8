//! The threads that sample one GPU.

use crate::cupti::Stream;
use crate::sensors::{self, Sensors};
use crate::{Gpu, Unavailable};
use kernelscope_trace::Measurement;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// The time between samples of the counters, unless the user picks another. An H100's sample takes
/// about 180 µs to decode.
pub const DEFAULT_INTERVAL: Duration = Duration::from_micros(250);
/// What the user may pick.
pub const INTERVALS: RangeInclusive<Duration> =
    Duration::from_micros(50)..=Duration::from_millis(10);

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

/// Reads the sensors until the sender of `stop` is dropped. A call of NVML's can hang, so they are
/// made on a thread that can be left behind.
fn watch_sensors(
    gpu: Gpu,
    clock: Clock,
    sink: impl Fn(Measurement) + Clone + Send + 'static,
    stop: &Receiver<()>,
) {
    let ((end, ended), (done, is_done)) = (mpsc::channel::<()>(), mpsc::channel::<()>());
    let complain = sink.clone();
    let read = move || {
        let _done = done;
        match Sensors::open(&gpu) {
            Err(why) => sink(Measurement::Missing(why)),
            Ok(mut sensors) => {
                let Ok(()) = repeat(sensors::INTERVAL, &ended, |is_last| {
                    sensors.advance(is_last, &clock, &sink);
                    Ok::<_, std::convert::Infallible>(())
                });
            }
        }
    };
    drop(thread::Builder::new().name("kscope-sensors".into()).spawn(read));
    _ = stop.recv();
    drop(end);
    if is_done.recv_timeout(sensors::PATIENCE) == Err(RecvTimeoutError::Timeout) {
        complain(Measurement::Missing(
            "Some readings of power, clocks and temperature are missing, because NVML stopped \
             answering. Check that nvidia-smi works."
                .into(),
        ));
    }
}

/// Samples a GPU until it is dropped. Dropping it delivers the last samples, and frees the hardware.
#[derive(Debug)]
pub struct Sampler {
    stops: Vec<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Sampler {
    /// Starts to give `sink` the GPU's readings, and its counters every `interval`.
    ///
    /// The result tells whether there are counters. The readings go on without them.
    pub fn start(
        gpu: &Gpu,
        interval: Duration,
        clock: &Clock,
        sink: impl Fn(Measurement) + Clone + Send + 'static,
    ) -> (Self, Result<(), Unavailable>) {
        let mut this = Self { stops: Vec::new(), threads: Vec::new() };
        let shared = || (gpu.clone(), clock.clone(), sink.clone());
        let (tell, told) = mpsc::channel();

        // Each has a thread, since NVML can take longer to answer than the counters can wait.
        let (gpu, clock, sink) = shared();
        this.spawn(move |stop| watch_sensors(gpu, clock, sink, stop));
        let (gpu, clock, sink) = shared();
        this.spawn(move |stop| {
            let started = Stream::start(&gpu, interval, &clock);
            _ = tell.send(started.as_ref().map(drop).map_err(Unavailable::clone));
            let Ok(mut stream) = started else { return };
            if let Err(why) =
                repeat(stream.period(), stop, |is_last| stream.advance(is_last, &sink))
            {
                sink(Measurement::Missing(format!("The hardware counters stop early: {why}.")));
            }
        });
        (this, told.recv().unwrap_or(Err(Unavailable::NoThread)))
    }

    /// Whether a GPU's counters can be sampled now. This takes them for a moment.
    pub fn check(gpu: &Gpu) -> Result<(), Unavailable> {
        Stream::start(gpu, DEFAULT_INTERVAL, &(Arc::new(|| 0_u64) as Clock)).map(drop)
    }

    fn spawn(&mut self, work: impl FnOnce(&Receiver<()>) + Send + 'static) {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("kscope-sampler".into());
        self.threads.extend(thread.spawn(move || work(&stopped)));
        self.stops.push(stop);
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.stops.clear();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

//! Times one operation, or many runs of it.

use crate::log::{ms, wants};
use crate::{Error, Result, Stream, Work};
use kernelscope_analysis::Distribution;
use std::time::{Duration, Instant};

/// The times of one run of an operation.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Measurement {
    /// The duration on the device's own clock.
    pub device_time: Duration,
    /// The time from just before submission until the result was available.
    pub host_time: Duration,
    /// The host time beyond the device time, or zero.
    pub overhead: Duration,
}

/// The device times of many runs of an operation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Benchmark {
    /// Each run's time, in order, without the warm-ups.
    pub times: Vec<Duration>,
    /// Their mean.
    pub mean: Duration,
    /// The shortest.
    pub min: Duration,
    /// The longest.
    pub max: Duration,
    /// The 95th percentile, interpolated as NumPy does.
    pub p95: Duration,
    /// How many times are more than 1.5 interquartile ranges outside the quartiles. The other
    /// figures include them.
    pub outliers: usize,
    /// The reciprocal of the mean, in runs a second. `None` if the mean is zero.
    pub operations_per_s: Option<f64>,
}

impl Benchmark {
    fn of(times: Vec<Duration>) -> Option<Self> {
        let ns = |time: &Duration| time.as_nanos() as u64;
        let mut distribution = Distribution::default();
        times.iter().for_each(|time| distribution.add(ns(time), 1));
        let (figures, [low, high]) =
            (distribution.statistics()?, [0.25, 0.75].map(distribution.percentiles()?));
        let fences = low - 1.5 * (high - low)..=high + 1.5 * (high - low);
        let rounded = |ns: f64| Duration::from_nanos(ns.round() as u64);
        Some(Self {
            mean: rounded(figures.mean_ns),
            min: Duration::from_nanos(figures.min_ns),
            max: Duration::from_nanos(figures.max_ns),
            p95: rounded(figures.p95_ns),
            outliers: times.iter().filter(|time| !fences.contains(&(ns(time) as f64))).count(),
            operations_per_s: (figures.mean_ns > 0.0).then(|| 1e9 / figures.mean_ns),
            times,
        })
    }
}

impl Stream {
    /// Runs `work` once, waits for it, and gives its times. Earlier work that it has to wait for
    /// counts as overhead.
    ///
    #[doc = setting!()]
    /// let once = stream.measure(x.fill(1.0))?;
    /// assert_eq!(once.overhead, once.host_time.saturating_sub(once.device_time));
    ///
    /// let often = stream.benchmark(&x.fill(1.0))?;
    /// assert!(often.times.len() == 50 && often.min <= often.p95);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    /// The operation's own error, or [`Error::NotTimed`].
    pub fn measure<T>(&self, work: Work<T>) -> Result<Measurement> {
        let job = work.job?;
        let name = wants(tracing::Level::DEBUG).then(|| job.label().to_owned());
        let began = Instant::now();
        let completed = self.submit(Work::new(Ok(job)))?.wait()?;
        let (host_time, device_time) =
            (began.elapsed(), completed.device_time.ok_or(Error::NotTimed)?);
        let overhead = host_time.saturating_sub(device_time);
        if let Some(name) = name {
            let [device, host, overhead] = [device_time, host_time, overhead].map(ms);
            self.shared().log.operation_measured(&name, device, host, overhead);
        }
        Ok(Measurement { device_time, host_time, overhead })
    }

    /// Measures `work` [`benchmark_runs`](crate::Options::benchmark_runs) times, one after another,
    /// after [`benchmark_warm_ups`](crate::Options::benchmark_warm_ups) runs that do not count.
    ///
    /// # Errors
    /// The error of the first run that fails, as for [`measure`](Self::measure).
    pub fn benchmark<T>(&self, work: &Work<T>) -> Result<Benchmark> {
        let shared = self.shared();
        for _ in 0..shared.options.benchmark_warm_ups {
            self.submit(Work::new(work.job.clone()))?.wait()?;
        }
        let times =
            (0..shared.options.benchmark_runs).map(|_| Ok(self.measure(work.clone())?.device_time));
        let it = Benchmark::of(times.collect::<Result<_>>()?).ok_or(Error::NotTimed)?;
        let session = tracing::field::display(shared.session().id());
        let [mean, min, max, p95] = [it.mean, it.min, it.max, it.p95].map(ms);
        shared.log.profiling_session_completed(session, mean, min, max, p95, it.operations_per_s);
        Ok(it)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_those_worked_out_by_hand() {
        // The quartiles are 11.25 and 15.75, so the fences are 4.5 and 22.5.
        let micros = [12, 4, 10, 23, 11, 13, 22, 14, 15, 16];
        let found = Benchmark::of(micros.map(Duration::from_micros).into()).unwrap();
        assert_eq!(
            [found.mean, found.min, found.max, found.p95].map(|it| it.as_nanos()),
            [14_000, 4_000, 23_000, 22_550]
        );
        assert_eq!((found.outliers, found.operations_per_s), (2, Some(1e9 / 14_000.0)));
    }
}

//! The one implementation of statistics over durations.

use super::Moments;
use hdrhistogram::Histogram;

/// Two digits give 128 buckets to each doubling, so a bucket's middle is within 0.4% of all of it.
const HISTOGRAM_DIGITS: u8 = 2;
/// The most that a histogram can hold. It is 146 years.
const HISTOGRAM_MAX: u64 = u64::MAX / 4;

/// Durations in nanoseconds. Each counts as often as its weight says.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    moments: Moments,
    samples: Vec<u64>,
    weighted: Vec<(u64, u64)>,
    histogram: Option<Box<Histogram<u64>>>,
}

/// The figures of a [`Distribution`] that is not empty.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Statistics {
    pub total_ns: u64,
    pub min_ns: u64,
    pub max_ns: u64,
    pub mean_ns: f64,
    /// The sample standard deviation, which one sample does not have.
    pub stddev_ns: Option<f64>,
    pub p50_ns: f64,
    pub p95_ns: f64,
    pub p99_ns: f64,
    /// Whether the percentiles are exact. If not, they are within 0.5%.
    pub exact: bool,
}

impl Distribution {
    /// Adds a duration.
    #[inline]
    pub fn add(&mut self, ns: u64, weight: u64) {
        self.moments.add(ns, weight);
        self.keep(ns, weight);
    }

    /// Adds durations that each count once.
    #[inline]
    pub(crate) fn add_all(&mut self, durations_ns: &[u32]) {
        self.moments.add_all(durations_ns);
        if self.histogram.is_none() {
            // Growing by powers of two lets the rows use each other's freed memory, and leaves less spare.
            let (kept, needed) = (self.samples.len(), self.samples.len() + durations_ns.len());
            self.samples.reserve_exact(needed.next_power_of_two() - kept);
            return self.samples.extend(durations_ns.iter().map(|&ns| u64::from(ns)));
        }
        // A device's timer is coarse, so short launches often have equal durations.
        for equal in durations_ns.chunk_by(|a, b| a == b) {
            self.keep(equal[0].into(), equal.len() as u64);
        }
    }

    #[inline]
    fn keep(&mut self, ns: u64, weight: u64) {
        match &mut self.histogram {
            // It grows as needed, so with the value capped this cannot fail.
            Some(histogram) => drop(histogram.record_n(ns.min(HISTOGRAM_MAX), weight)),
            None if weight == 1 => self.samples.push(ns),
            None => self.weighted.push((ns, weight)),
        }
    }

    /// How many durations are held one by one.
    #[inline]
    pub(crate) fn kept(&self) -> usize {
        self.samples.len() + self.weighted.len()
    }

    /// Gives up exact percentiles for memory that does not grow.
    pub(crate) fn compact(&mut self) {
        if self.histogram.is_none() {
            self.histogram = Histogram::new(HISTOGRAM_DIGITS).ok().map(Box::new);
            let samples = std::mem::take(&mut self.samples).into_iter().map(|ns| (ns, 1));
            for (ns, weight) in samples.chain(std::mem::take(&mut self.weighted)) {
                self.keep(ns, weight);
            }
        }
    }

    /// The sum of the weights.
    pub(crate) fn weight(&self) -> u64 {
        self.moments.weight()
    }

    /// The function from a fraction to its percentile, unless there are no durations.
    pub fn percentiles(&self) -> Option<impl Fn(f64) -> f64> {
        let (min_ns, max_ns) = self.moments.range_ns()?;
        let (mut samples, mut weighted) = (self.samples.clone(), self.weighted.clone());
        if let Some(histogram) = &self.histogram {
            weighted.extend(histogram.iter_recorded().map(|bucket| {
                let middle = histogram.median_equivalent(bucket.value_iterated_to());
                (middle.clamp(min_ns, max_ns), bucket.count_at_value())
            }));
        }
        if !weighted.is_empty() {
            weighted.extend(samples.drain(..).map(|ns| (ns, 1)));
        }
        samples.sort_unstable();
        weighted.sort_unstable_by_key(|&(ns, _)| ns);
        let at_rank = move |rank: u64| {
            let mut below = 0;
            let reaches = |&&(_, weight): &&(u64, u64)| {
                below += weight;
                below > rank
            };
            let found = samples.get(rank as usize);
            found.or_else(|| Some(&weighted.iter().find(reaches)?.0)).map_or(max_ns, |&ns| ns)
        };
        // NumPy's default: linear between the neighbours of rank p(n - 1).
        Some(move |fraction: f64| {
            let rank = fraction * (self.moments.weight() - 1) as f64;
            let (low, high) = (at_rank(rank as u64), at_rank(rank as u64 + 1));
            low as f64 + (high - low) as f64 * rank.fract()
        })
    }

    /// The figures, unless there are no durations.
    pub fn statistics(&self) -> Option<Statistics> {
        let ((min_ns, max_ns), percentile) = (self.moments.range_ns()?, self.percentiles()?);
        Some(Statistics {
            total_ns: self.moments.total_ns().try_into().unwrap_or(u64::MAX),
            min_ns,
            max_ns,
            mean_ns: self.moments.mean_ns()?,
            stddev_ns: self.moments.sample_variance().map(f64::sqrt),
            p50_ns: percentile(0.5),
            p95_ns: percentile(0.95),
            p99_ns: percentile(0.99),
            exact: self.histogram.is_none(),
        })
    }
}

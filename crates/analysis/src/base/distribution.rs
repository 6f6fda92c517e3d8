//! The one implementation of statistics over durations.

use super::Moments;
use hdrhistogram::Histogram;

/// Two digits give 128 buckets to each doubling, so a bucket's middle is within 0.4% of all of it.
const HISTOGRAM_DIGITS: u8 = 2;
/// The most that a histogram can hold. It is 146 years.
const HISTOGRAM_MAX: u64 = u64::MAX / 4;
const STAGED_SAMPLES: usize = 16;

/// Durations in nanoseconds. Each counts as often as its weight says.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    moments: Moments,
    samples: Vec<u64>,
    /// Samples move from here to the list together. With thousands of lists, each write misses the cache.
    staged: [u64; STAGED_SAMPLES],
    staged_count: usize,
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

    #[inline]
    fn keep(&mut self, ns: u64, weight: u64) {
        match &mut self.histogram {
            // It grows as needed, so with the value capped this cannot fail.
            Some(histogram) => drop(histogram.record_n(ns.min(HISTOGRAM_MAX), weight)),
            None if weight == 1 => {
                self.staged[self.staged_count] = ns;
                self.staged_count = (self.staged_count + 1) % STAGED_SAMPLES;
                if self.staged_count == 0 {
                    self.samples.extend_from_slice(&self.staged);
                }
            }
            None => self.weighted.push((ns, weight)),
        }
    }

    /// Adds all of another distribution.
    pub fn merge(&mut self, other: &Self) {
        self.moments.merge(&other.moments);
        if other.histogram.is_some() {
            self.compact();
        }
        other.for_each_kept(|ns, weight| self.keep(ns, weight));
    }

    fn for_each_kept(&self, mut visit: impl FnMut(u64, u64)) {
        self.samples.iter().chain(&self.staged[..self.staged_count]).for_each(|&ns| visit(ns, 1));
        self.weighted.iter().for_each(|&(ns, weight)| visit(ns, weight));
        if let Some(histogram) = &self.histogram {
            for bucket in histogram.iter_recorded() {
                visit(
                    histogram.median_equivalent(bucket.value_iterated_to()),
                    bucket.count_at_value(),
                );
            }
        }
    }

    /// How many durations are held one by one.
    #[inline]
    pub(crate) fn kept(&self) -> usize {
        self.samples.len() + self.staged_count + self.weighted.len()
    }

    /// Gives up exact percentiles for memory that does not grow.
    pub(crate) fn compact(&mut self) {
        if self.histogram.is_none() {
            self.histogram = Histogram::new(HISTOGRAM_DIGITS).ok().map(Box::new);
            self.samples.extend(&self.staged[..std::mem::take(&mut self.staged_count)]);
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
        let mut sorted = Vec::with_capacity(self.kept());
        self.for_each_kept(|ns, weight| sorted.push((ns.clamp(min_ns, max_ns), weight)));
        sorted.sort_unstable_by_key(|&(ns, _)| ns);
        let at_rank = move |rank: u64| {
            let mut below = 0;
            let reaches = |&&(_, weight): &&(u64, u64)| {
                below += weight;
                below > rank
            };
            sorted.iter().find(reaches).map_or(max_ns, |&(ns, _)| ns)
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

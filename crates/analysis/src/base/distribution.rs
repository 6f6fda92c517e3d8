//! The one implementation of statistics over durations.

use super::Moments;
use hdrhistogram::Histogram;

/// Two digits give 128 buckets to each doubling, so a bucket's middle is within 0.4% of all of it.
const HISTOGRAM_DIGITS: u8 = 2;
/// That holds from two to the power of this many of the histogram's units on.
const PRECISE_BITS: u32 = 7;
const MOST_UNIT: u64 = 1 << 32;
/// The most that a histogram can hold. It is 146 years.
const HISTOGRAM_MAX: u64 = u64::MAX / 4;

/// Durations in nanoseconds. Each counts as often as its weight says.
#[derive(Clone, Debug, Default)]
pub struct Distribution {
    moments: Moments,
    samples: Vec<u64>,
    weighted: Vec<(u64, u64)>,
    histogram: Option<Box<Histogram<u32>>>,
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

/// A histogram that is precise from `least_ns` on. It has no buckets for much shorter durations, which would take most
/// of its memory.
fn histogram_from(least_ns: u64) -> Option<Box<Histogram<u32>>> {
    let unit = 1 << (least_ns.min(MOST_UNIT << PRECISE_BITS) >> PRECISE_BITS).max(1).ilog2();
    let mut histogram = Histogram::new_with_bounds(unit, 2 * unit, HISTOGRAM_DIGITS).ok()?;
    histogram.auto(true);
    Some(histogram.into())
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
            Some(histogram) if ns >> PRECISE_BITS < histogram.low() && histogram.low() > 1 => {
                self.refine(ns, weight)
            }
            Some(histogram) if histogram.len().saturating_add(weight) > u32::MAX.into() => {
                self.spill(ns, weight)
            }
            // It grows as needed, so with the value capped this cannot fail.
            Some(histogram) => drop(histogram.record_n(ns.min(HISTOGRAM_MAX), weight as u32)),
            None if weight == 1 => self.samples.push(ns),
            None => self.weighted.push((ns, weight)),
        }
    }

    /// The middle and the count of each of the histogram's buckets.
    fn buckets(&self) -> impl Iterator<Item = (u64, u64)> {
        let (min_ns, max_ns) = self.moments.range_ns().unwrap_or_default();
        self.histogram.iter().flat_map(move |histogram| {
            histogram.iter_recorded().map(move |bucket| {
                let middle = histogram.median_equivalent(bucket.value_iterated_to());
                (middle.clamp(min_ns, max_ns), bucket.count_at_value().into())
            })
        })
    }

    /// Keeps a duration that is too short for the histogram's unit.
    #[cold]
    fn refine(&mut self, ns: u64, weight: u64) {
        let coarse = Vec::from_iter(self.buckets());
        self.histogram = histogram_from(ns);
        coarse.into_iter().chain([(ns, weight)]).for_each(|(ns, weight)| self.keep(ns, weight));
    }

    /// Keeps a duration that could overflow a bucket's count, by emptying the histogram.
    #[cold]
    fn spill(&mut self, ns: u64, weight: u64) {
        let full = Vec::from_iter(self.buckets());
        self.weighted.extend(full.into_iter().chain([(ns, weight)]));
        self.histogram.iter_mut().for_each(|histogram| histogram.reset());
    }

    /// How many durations are held one by one.
    #[inline]
    pub(crate) fn kept(&self) -> usize {
        self.samples.len() + self.weighted.len()
    }

    /// Gives up exact percentiles for memory that does not grow.
    pub(crate) fn compact(&mut self) {
        if self.histogram.is_none() {
            self.histogram = histogram_from(self.moments.range_ns().map_or(0, |it| it.0));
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
        let (_, max_ns) = self.moments.range_ns()?;
        let (mut samples, mut weighted) = (self.samples.clone(), self.weighted.clone());
        weighted.extend(self.buckets());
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

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// Shorter durations than the histogram began with make it finer, and large weights overflow its counts.
        #[test]
        fn a_histogram_stays_within_half_a_percent(
            durations in prop::collection::vec((any::<u64>(), 14..64_u32, 1..3_u64, any::<bool>()), 2..60),
        ) {
            let [mut exact, mut compact] = [(); 2].map(|()| Distribution::default());
            for (bits, shift, weight, is_heavy) in durations {
                [&mut exact, &mut compact].into_iter().for_each(|it| it.add(bits >> shift, weight << (31 * u32::from(is_heavy))));
                compact.compact();
            }
            let [exact, compact] = [&exact, &compact].map(|it| it.percentiles().unwrap());
            for fraction in [0.0, 0.1, 0.5, 0.95, 1.0] {
                prop_assert!((compact(fraction) - exact(fraction)).abs() <= 0.005 * exact(fraction), "{fraction}");
            }
        }
    }
}

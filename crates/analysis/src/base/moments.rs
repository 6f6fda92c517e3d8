//! The count, total, range and spread of durations, in constant memory.

/// Running sums over durations in nanoseconds. Each counts as often as its weight says.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    weight: u64,
    total: u128,
    range: Option<(u64, u64)>,
    /// The first duration. Squares are taken about it, so huge times with a tiny spread keep it.
    origin: u64,
    squares: f64,
}

impl Moments {
    /// Adds a duration.
    #[inline]
    pub fn add(&mut self, ns: u64, weight: u64) {
        let (min, max) = self.range.unwrap_or_else(|| {
            self.origin = ns;
            (ns, ns)
        });
        self.range = Some((min.min(ns), max.max(ns)));
        self.weight = self.weight.saturating_add(weight);
        self.total = self.total.saturating_add(u128::from(ns) * u128::from(weight));
        let distance = ns.abs_diff(self.origin) as f64;
        self.squares += weight as f64 * distance * distance;
    }

    /// Adds durations that each count once.
    #[inline]
    pub(super) fn add_all(&mut self, durations_ns: &[u32]) {
        let Some((&first, rest)) = durations_ns.split_first() else { return };
        self.add(first.into(), 1);
        let ((mut min, mut max), mut total) = (self.range.unwrap_or_default(), 0);
        for ns in rest.iter().map(|&ns| u64::from(ns)) {
            (min, max, total) = (min.min(ns), max.max(ns), total + ns);
            self.squares += (ns.abs_diff(self.origin) as f64).powi(2);
        }
        self.range = Some((min, max));
        self.weight = self.weight.saturating_add(rest.len() as u64);
        self.total = self.total.saturating_add(total.into());
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: &Self) {
        let Some((other_min, other_max)) = other.range else { return };
        let Some((min, max)) = self.range else { return *self = *other };
        self.range = Some((min.min(other_min), max.max(other_max)));
        let shift = other.above(self.origin) / other.weight as f64;
        self.squares += other.squares_about_mean() + other.weight as f64 * shift * shift;
        self.weight = self.weight.saturating_add(other.weight);
        self.total = self.total.saturating_add(other.total);
    }

    /// The sum of the distances above `origin`, exact until it is rounded.
    fn above(&self, origin: u64) -> f64 {
        self.total.wrapping_sub(u128::from(origin) * u128::from(self.weight)) as i128 as f64
    }

    fn squares_about_mean(&self) -> f64 {
        (self.squares - self.above(self.origin).powi(2) / self.weight as f64).max(0.0)
    }

    /// The sum of the weights.
    pub fn weight(&self) -> u64 {
        self.weight
    }

    /// The sum of the durations.
    pub fn total_ns(&self) -> u128 {
        self.total
    }

    /// The shortest and the longest.
    pub fn range_ns(&self) -> Option<(u64, u64)> {
        self.range
    }

    /// The mean.
    pub fn mean_ns(&self) -> Option<f64> {
        self.range.map(|(min, _)| min as f64 + self.above(min) / self.weight as f64)
    }

    /// The variance of these durations themselves, in ns².
    pub fn population_variance(&self) -> Option<f64> {
        (self.weight > 0).then(|| self.squares_about_mean() / self.weight as f64)
    }

    /// The variance of what these durations are a sample of, in ns². One duration gives none.
    pub(crate) fn sample_variance(&self) -> Option<f64> {
        (self.weight > 1).then(|| self.squares_about_mean() / (self.weight - 1) as f64)
    }
}

//! Statistics for each variant of command, which decide how often the variant is timed.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// How many launches of each variant are always timed.
pub(super) const FIRST_LAUNCHES: u64 = 32;
const PLACES: usize = 1 << 15;
const PROBES: usize = 16;
/// The bounds to which the spread is clamped. A variant that has been steady may not stay so, and
/// an erratic variant must leave samples for the others.
const SPREAD: (f32, f32) = (0.02, 0.25);

/// Threads update these without a lock. A lost update changes a command's chance of being timed,
/// but never the weight that is recorded for that chance, so it cannot bias a total.
#[derive(Debug)]
pub(crate) struct Variant {
    key: AtomicU64,
    /// An estimate: only timed launches write here, so that skipped launches can share the cache
    /// line.
    launches: AtomicU64,
    /// A running mean, or zero until the first launch has ended.
    duration_ns: AtomicU32,
    /// A running mean of the durations' deviation from `duration_ns`, as a fraction of
    /// `duration_ns`.
    spread: AtomicU32,
    importance: AtomicU32,
}

static VARIANTS: [Variant; PLACES] = [const { Variant::new() }; PLACES];

impl Variant {
    const fn new() -> Self {
        let (key, launches) = (AtomicU64::new(0), AtomicU64::new(0));
        let [duration_ns, spread, importance] = [const { AtomicU32::new(0) }; 3];
        Self { key, launches, duration_ns, spread, importance }
    }

    /// The variant with this name and about this size. Sizes are told apart by powers of two only,
    /// so that a kernel whose size always changes does not stay new for ever.
    #[inline]
    pub(super) fn of(name: u32, size: u64) -> &'static Self {
        let key = u64::from(name) << 8 | u64::from(size.leading_zeros() + 1);
        let home = crate::sys::registry::spread(key as usize, PLACES);
        for variant in (0..PROBES).map(|step| &VARIANTS[(home + step) % PLACES]) {
            match variant.key.load(Relaxed) {
                held if held == key => return variant,
                0 if variant.key.compare_exchange(0, key, Relaxed, Relaxed).is_ok() => {
                    return variant;
                }
                _ => {}
            }
        }
        // If the table is full, the variant takes another variant's slot, and both count as new.
        VARIANTS[home].launches.store(0, Relaxed);
        VARIANTS[home].duration_ns.store(0, Relaxed);
        VARIANTS[home].key.store(key, Relaxed);
        &VARIANTS[home]
    }

    /// How much a sample of this variant is worth. `None` if the launch must be timed: it is one of
    /// the first launches, the duration is not known yet, or the duration is at least `long_ns`.
    #[inline]
    pub(super) fn importance(&self, long_ns: u32) -> Option<f32> {
        let is_short = (1..long_ns).contains(&self.duration_ns.load(Relaxed));
        (is_short && self.launches.load(Relaxed) >= FIRST_LAUNCHES)
            .then(|| f32::from_bits(self.importance.load(Relaxed)))
    }

    /// Counts a timed launch, and returns whether to poll now for the end of an earlier launch.
    pub(super) fn timed(&self, weight: u32) -> bool {
        let launches = self.launches.load(Relaxed) + u64::from(weight);
        self.launches.store(launches, Relaxed);
        self.reconsider();
        launches >= FIRST_LAUNCHES
            && launches.is_power_of_two()
            && self.duration_ns.load(Relaxed) == 0
    }

    /// Records a duration. A launch that gave no duration counts as short.
    pub(crate) fn ended(&self, duration_ns: Option<u64>) {
        let new = duration_ns.unwrap_or(0).clamp(1, u32::MAX.into());
        let spread = f32::from_bits(self.spread.load(Relaxed));
        let (mean, spread) = match u64::from(self.duration_ns.load(Relaxed)) {
            0 => (new, SPREAD.0),
            mean => {
                let distance = (new.abs_diff(mean) as f32 / mean as f32).min(1.0);
                ((7 * mean + new) / 8, spread + (distance - spread) / 32.0)
            }
        };
        self.duration_ns.store(mean as u32, Relaxed);
        self.spread.store(spread.to_bits(), Relaxed);
        self.reconsider();
    }

    /// Samples go where durations vary, as in Neyman allocation. The square root is a compromise
    /// between the optimum for the overall total, which favours long commands, and the optimum for
    /// each variant's total, which favours rare commands.
    fn reconsider(&self) {
        let spread = f32::from_bits(self.spread.load(Relaxed)).clamp(SPREAD.0, SPREAD.1);
        let (duration_ns, launches) = (self.duration_ns.load(Relaxed), self.launches.load(Relaxed));
        let importance = spread * (duration_ns as f32 / launches.max(1) as f32).sqrt();
        self.importance.store(importance.to_bits(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The importance after launches that take 10 µs, give or take `swing_ns`.
    fn importance(swing_ns: u64) -> f32 {
        let variant = Variant::new();
        for launch in 0..200 {
            variant.timed(1);
            variant.ended(Some(10_000 - swing_ns + launch % 2 * 2 * swing_ns));
        }
        variant.importance(u32::MAX).unwrap()
    }

    #[test]
    fn draws_follow_the_spread_within_limits() {
        assert!((importance(1000) / importance(500) - 2.0).abs() < 0.1);
        assert!((importance(0) / importance(500) - 0.4).abs() < 0.05);
        assert!(importance(9000) < 1.1 * importance(3000));
    }
}

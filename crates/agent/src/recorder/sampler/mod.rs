//! Chooses which commands to time, when the user has set a budget for the slowdown.
//!
//! Each candidate is timed with probability 1/N. The integer N is fixed before the random draw, and
//! is recorded as the command's weight. So the weighted sums are unbiased, however the probability
//! changes.

mod budget;
mod variants;

pub(crate) use variants::Variant;

use super::meter::{Account, Timing};
use budget::Budget;
use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// Even with nothing to spend, one candidate in this many is timed, so that there is an estimate.
const MAX_WEIGHT: f32 = 4096.0;

/// The budget in parts per million, or zero to time everything.
static OVERHEAD_PPM: AtomicU32 = AtomicU32::new(0);
static SCALE: AtomicU32 = AtomicU32::new(f32::INFINITY.to_bits());
/// Timing every command of this length fits the budget.
static LONG_NS: AtomicU32 = AtomicU32::new(0);
static COUNTS_WITHOUT_STACKS: AtomicBool = AtomicBool::new(false);
static BUDGET: Mutex<Budget> = Mutex::new(Budget::new());

pub(super) fn set_budget(overhead_ppm: u32) {
    OVERHEAD_PPM.store(overhead_ppm, Relaxed);
}

#[inline]
pub(super) fn is_on() -> bool {
    OVERHEAD_PPM.load(Relaxed) != 0
}

/// Whether the budget has no room for the stacks of skipped commands. A report then takes those commands to come from
/// where the sampled commands came from.
#[inline]
pub(crate) fn counts_without_stacks() -> bool {
    COUNTS_WITHOUT_STACKS.load(Relaxed)
}

pub(super) fn lock_for_fork(held: &mut crate::sys::fork::Held) {
    held.lock(&BUDGET);
}

/// What to do with one command.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    pub(crate) timing: Timing,
    pub(crate) weight: u32,
    /// The variant to report the command's duration to.
    pub(crate) variant: Option<&'static Variant>,
    /// Whether the sampler is waiting to learn the duration of an earlier command.
    pub(crate) poll_now: bool,
}

impl Choice {
    #[inline]
    pub(crate) const fn always(timing: Timing) -> Self {
        Self { timing, weight: 1, variant: None, poll_now: false }
    }
}

pub(super) struct Sampler {
    random: Cell<u64>,
    importance: Cell<f32>,
}

impl Sampler {
    pub(super) const fn new() -> Self {
        Self { random: Cell::new(0), importance: Cell::new(0.0) }
    }

    /// Seeds the thread's random number generator.
    pub(super) fn seed(&self, thread: u32) {
        if is_on() {
            self.random.set(RandomState::new().hash_one(thread));
        }
    }

    /// Returns true with probability 1/`weight`. The generator is SplitMix64.
    #[inline]
    fn draw(&self, weight: u32) -> bool {
        let mut bits = self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.random.set(bits);
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits >> 32) * u64::from(weight)) >> 32 == 0
    }

    #[inline(always)]
    pub(super) fn choose(&self, name: u32, size: u64) -> Choice {
        let variant = Variant::of(name, size);
        let (timing, weight) = match variant.importance(LONG_NS.load(Relaxed)) {
            None => (Timing::Required, 1),
            Some(importance) => {
                self.importance.update(|sum| sum + importance);
                let chance = importance * f32::from_bits(SCALE.load(Relaxed));
                let weight = ((1.0 / chance).min(MAX_WEIGHT).ceil() as u32).max(1);
                if !self.draw(weight) {
                    return Choice::always(Timing::Skipped);
                }
                (Timing::Drawn, weight)
            }
        };
        Choice { timing, weight, variant: Some(variant), poll_now: variant.timed(weight) }
    }

    /// Recomputes the process's sampling rate from this thread's latest costs.
    pub(super) fn adapt(&self, now_ns: u64, account: Account) {
        let overhead = f64::from(OVERHEAD_PPM.load(Relaxed)) / 1e6;
        let mut budget = crate::sys::guard::lock(&BUDGET);
        let scale = budget.update(overhead, now_ns, account, self.importance.take().into());
        COUNTS_WITHOUT_STACKS.fetch_or(budget.is_counting_dear(overhead), Relaxed);
        SCALE.store((scale as f32).to_bits(), Relaxed);
        if account.each_ns > 0.0 {
            LONG_NS.store((account.each_ns / overhead) as u32, Relaxed);
        }
    }
}

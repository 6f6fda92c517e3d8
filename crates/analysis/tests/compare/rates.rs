//! How often identical code raises an alarm, and how often a slowdown is caught, under seeded noise.
//!
//! `--nocapture` shows the rates that docs/diff.md gives.

use crate::support::{compare, kernel, row, run};
use kernelscope_analysis::compare::Verdict;
use kernelscope_analysis::report::Report;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

const TRIALS: usize = 5000;
const RUNS: usize = 5;
const OPERATIONS: usize = 10;
/// The standard deviation of an operation's time between runs.
const NOISE: f64 = 0.02;
const SLOWDOWN: f64 = 0.1;

struct Noise {
    random: TestRng,
    /// The quantiles of its distribution, in units of [`NOISE`].
    quantile: fn(f64) -> f64,
    /// The part of the variance that all operations of a run have in common.
    shared: f64,
}

impl Noise {
    fn draw(&mut self) -> f64 {
        (self.quantile)((f64::from(self.random.next_u32()) + 0.5) / 2f64.powi(32))
    }

    fn run(&mut self, slow: Option<usize>) -> Report {
        let common = self.shared.sqrt() * self.draw();
        run((0..OPERATIONS).map(|index| {
            let noise = NOISE * (common + (1.0 - self.shared).sqrt() * self.draw());
            let work = if slow == Some(index) { 1.0 + SLOWDOWN } else { 1.0 };
            kernel(&index.to_string(), (1e6 * (index + 1) as f64 * work * (1.0 + noise)) as u64)
        }))
    }
}

/// In percent of the trials.
#[derive(Debug)]
struct Rates {
    false_alarms: f64,
    caught: f64,
    /// The slow operation's interval has the true change.
    covered: f64,
}

fn rates(name: &str, quantile: fn(f64) -> f64, shared: f64) -> Rates {
    let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[9; 32]);
    let (mut noise, mut counts) = (Noise { random, quantile, shared }, [0; 3]);
    for slow in (0..OPERATIONS).cycle().take(TRIALS) {
        let [base, same, slower] =
            [None, None, Some(slow)].map(|slow| [(); RUNS].map(|()| noise.run(slow)));
        let comparison = compare(&base, &slower);
        let change = &row(&comparison, &slow.to_string()).change;
        let interval = change.change_low_percent.zip(change.change_high_percent);
        counts[0] += u32::from(compare(&base, &same).regressions != Some(0));
        counts[1] += u32::from(change.verdict == Some(Verdict::Regression));
        counts[2] += u32::from(
            interval.is_some_and(|(low, high)| (low..=high).contains(&(100.0 * SLOWDOWN))),
        );
    }
    let [false_alarms, caught, covered] =
        counts.map(|count| 100.0 * f64::from(count) / TRIALS as f64);
    let rates = Rates { false_alarms, caught, covered };
    println!("{name}: {rates:?}");
    assert!(rates.false_alarms <= 1.0 && rates.covered >= 94.0, "{rates:?}");
    rates
}

#[test]
fn normal_noise_meets_both_rates() {
    for (name, shared) in [("independent", 0.0), ("half shared", 0.5), ("shared", 1.0)] {
        assert!(rates(name, |p| Normal::standard().inverse_cdf(p), shared).caught >= 95.0);
    }
}

/// One far-off run widens its side's interval. That costs catches, and must not raise alarms.
#[test]
fn heavy_tails_raise_no_more_alarms() {
    let student = |p| StudentsT::new(0.0, 1.0, 3.0).unwrap().inverse_cdf(p) / 3f64.sqrt();
    assert!(rates("Student's t, 3 degrees of freedom", student, 0.0).caught >= 90.0);
}

/// This is more noise than the rates are promised for: one run in 20 is 20% slower throughout.
#[test]
fn disturbed_runs_raise_no_more_alarms() {
    let disturbed = |p: f64| match p {
        ..0.95 => Normal::standard().inverse_cdf(p / 0.95),
        _ => 10.0 + Normal::standard().inverse_cdf((p - 0.95) / 0.05),
    };
    assert!(rates("disturbed runs", disturbed, 1.0).caught >= 50.0);
}

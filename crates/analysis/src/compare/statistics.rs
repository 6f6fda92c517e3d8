//! Welch's test, Fieller's interval for a ratio of means, and Holm's correction.

use crate::Moments;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The level of the tests, which are two-sided, and what the intervals leave out.
pub(super) const ALPHA: f64 = 0.05;

/// The mean of a side's runs, and the variance of that mean.
#[derive(Clone, Copy, Debug)]
struct Mean {
    value: f64,
    variance: f64,
    freedom: f64,
}

impl Mean {
    fn of(runs: &Moments) -> Option<Self> {
        let count = runs.weight() as f64;
        let variance = runs.sample_variance()? / count;
        Some(Self { value: runs.mean_ns()?, variance, freedom: count - 1.0 })
    }
}

/// Two means, whose variances need not be equal: a slower kernel is usually noisier too.
#[derive(Clone, Copy, Debug)]
pub(super) struct Welch {
    base: Mean,
    new: Mean,
    /// `None` if no run differs from another of its side.
    student: Option<StudentsT>,
}

impl Welch {
    /// Needs two runs a side.
    pub(super) fn of(base: &Moments, new: &Moments) -> Option<Self> {
        let (base, new) = (Mean::of(base)?, Mean::of(new)?);
        let part = |mean: Mean| mean.variance.powi(2) / mean.freedom;
        let freedom = (base.variance + new.variance).powi(2) / (part(base) + part(new));
        Some(Self { base, new, student: StudentsT::new(0.0, 1.0, freedom).ok() })
    }

    /// The chance of a difference this large, either way, if the true means are equal.
    pub(super) fn p_value(&self) -> f64 {
        let difference = (self.new.value - self.base.value).abs();
        match self.student {
            _ if difference == 0.0 => 1.0,
            Some(t) => 2.0 * t.sf(difference / (self.base.variance + self.new.variance).sqrt()),
            None => 0.0,
        }
    }

    /// The ratios r for which the test cannot tell new from r × base. So it excludes 1 exactly when
    /// the p-value is under [`ALPHA`]. It has no bound if the base itself cannot be told from zero.
    pub(super) fn ratio_interval(&self) -> Option<[f64; 2]> {
        let t = self.student.map_or(0.0, |t| t.inverse_cdf(1.0 - ALPHA / 2.0));
        let ratio = self.new.value / self.base.value;
        let [base, new] =
            [self.base, self.new].map(|mean| mean.variance * (t / self.base.value).powi(2));
        (base < 1.0).then(|| {
            let margin = (new * (1.0 - base) + ratio * ratio * base).sqrt();
            [(ratio - margin).max(0.0), ratio + margin].map(|bound| bound / (1.0 - base))
        })
    }
}

/// Raises each p-value so that the chance of any false one under a level is at most that level,
/// however the tests depend on each other.
pub(super) fn holm(mut p_values: Vec<&mut f64>) {
    p_values.sort_by(|a, b| a.total_cmp(b));
    let (tests, mut highest) = (p_values.len(), 0.0);
    for (rank, p_value) in p_values.into_iter().enumerate() {
        highest = (*p_value * (tests - rank) as f64).clamp(highest, 1.0);
        *p_value = highest;
    }
}

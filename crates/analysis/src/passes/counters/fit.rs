//! Shares samples among the kernels in them, by least squares over the whole run. docs/counters.md has the method.

use super::classes::Classes;
use super::groups::Members;
use super::kept::KeptSample;
use super::unknowns::{REST, Terms, Unknowns};
use kernelscope_trace::Counter::{self, *};
use nalgebra::{Cholesky, DMatrix, DVector, Dyn};
use std::collections::BTreeMap;

const COUNTERS: usize = Counter::ALL.len();
/// Each rate is pulled towards the device's mean rate, as strongly as by a sample that holds this much of that kernel alone.
const PRIOR_NS: f64 = 3000.0;
/// In about one sample in 150, an H200's multiprocessors lose most of their counts. A sample is left out if it falls short
/// of the fit by this many median residuals, and by this share of the mean sample.
const OUTLIER: (f64, f64) = (15.0, 0.1);
/// The search for the offset between the commands' clock and the samples' takes steps of these sizes in turn.
const SHIFTS_NS: [f64; 4] = [4000.0, 4000.0, 2000.0, 1000.0];
/// An offset is believed if it leaves at most this share of the residuals.
const BETTER: f64 = 0.97;
/// A best offset of this size may be only the edge of the search.
const MOST_SHIFT_NS: f64 = 10_000.0;
/// The standard deviation of a class's rate from the rate that the class shares with its kernel's other classes.
const SHARED_SPREAD: f64 = 0.3;
/// The largest share of a group's time that may have no rate.
const MOST_UNKNOWN: f64 = 0.02;

/// Whether the multiprocessors count a counter, and not the memory system.
pub(super) fn is_of_multiprocessors(counter: Counter) -> bool {
    !matches!(
        counter,
        DramReadBytes | DramWriteBytes | DramBusyNs | L1ToL2Sectors | L2BusyNs | SwitchCycles
    )
}

/// The standard deviations of the errors that no residual shows: as a share of the figure, and as the time by which a
/// launch's edge is blurred. L2 holds back writes and reads ahead, which blurs the memory system's edges more.
fn model_errors(counter: Counter) -> (f64, f64) {
    if is_of_multiprocessors(counter) { (0.02, 1000.0) } else { (0.05, 2500.0) }
}

/// A group's total of one counter.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amount {
    pub(super) value: f64,
    pub(super) variance: f64,
    /// What the device counts on average in as much time.
    pub(super) usual: f64,
}

struct Solution {
    factor: Cholesky<f64, Dyn>,
    /// A row for each unknown, and a column for each counter.
    rates: DMatrix<f64>,
    /// For each sample, what it counted beyond the fit.
    residuals: Vec<[f64; COUNTERS]>,
}

struct Problem<'a> {
    unknowns: Unknowns<'a>,
    samples: Vec<&'a KeptSample>,
}

impl Problem<'_> {
    fn total(&self, counter: Counter) -> f64 {
        self.samples.iter().map(|it| f64::from(it.values[counter as usize])).sum()
    }

    /// Each counter for a nanosecond of any command.
    fn mean_rates(&self, terms: &[Terms]) -> [f64; COUNTERS] {
        let busy_ns: f64 =
            terms.iter().flatten().filter(|it| self.unknowns.is_rate[it.0]).map(|it| it.1).sum();
        Counter::ALL.map(|counter| self.total(counter) / busy_ns.max(1.0))
    }

    fn terms(&self, shift_ns: f64) -> Vec<Terms> {
        self.samples.iter().map(|sample| self.unknowns.terms(sample, shift_ns)).collect()
    }

    fn solve(&self, shift_ns: f64) -> Option<Solution> {
        let (is_rate, terms, weight) =
            (&self.unknowns.is_rate, self.terms(shift_ns), PRIOR_NS.powi(2));
        let (count, mean_rates) = (is_rate.len(), self.mean_rates(&terms));
        let mut normal = DMatrix::from_diagonal_element(count, count, weight);
        let mut sums = DMatrix::from_fn(COUNTERS, count, |counter, at| {
            f64::from(is_rate[at]) * weight * mean_rates[counter]
        });
        for (terms, sample) in terms.iter().zip(&self.samples) {
            for (position, &(at, ns)) in terms.iter().enumerate() {
                // Terms are in order, and the factorisation reads only the lower triangle.
                let column = &mut normal.as_mut_slice()[at * count..];
                terms[position..]
                    .iter()
                    .for_each(|&(other, other_ns)| column[other] += ns * other_ns);
                let column = sums.as_mut_slice()[at * COUNTERS..].iter_mut();
                column.zip(sample.values).for_each(|(sum, value)| *sum += ns * f64::from(value));
            }
        }
        let factor = normal.cholesky()?;
        let rates = factor.solve(&sums.transpose());
        let residual = |(terms, sample): (&Terms, &&KeptSample)| {
            std::array::from_fn(|counter| {
                let rates = &rates.as_slice()[counter * count..];
                f64::from(sample.values[counter])
                    - terms.iter().map(|&(at, ns)| ns * rates[at]).sum::<f64>()
            })
        };
        let residuals = terms.iter().zip(&self.samples).map(residual).collect();
        Some(Solution { factor, rates, residuals })
    }

    fn drop_outliers(&mut self, solution: &Solution) {
        let least = [ActiveNs, Instructions].map(|counter| {
            let mean = self.total(counter) / self.samples.len() as f64;
            (
                counter as usize,
                -(OUTLIER.0 * solution.median_residual(counter)).max(OUTLIER.1 * mean),
            )
        });
        let mut residuals = solution.residuals.iter();
        self.samples.retain(|_| {
            residuals.next().is_some_and(|it| least.iter().all(|&(at, least)| it[at] >= least))
        });
    }

    /// How badly a solution fits, by the counters that change most sharply between kernels.
    fn misfit(&self, solution: &Solution) -> f64 {
        let squares =
            |counter: Counter| solution.squares(counter).sqrt() / self.total(counter).max(1.0);
        [ActiveNs, Instructions, DramReadBytes].map(squares).iter().sum()
    }

    /// The solution at the offset that fits best, and that offset.
    fn solve_aligned(&self) -> Option<(Solution, f64)> {
        let (mut best, mut best_ns) = (self.solve(0.0)?, 0.0);
        for step_ns in SHIFTS_NS {
            for shift_ns in [best_ns - step_ns, best_ns + step_ns] {
                let other = self.solve(shift_ns)?;
                if self.misfit(&other) < BETTER * self.misfit(&best) {
                    (best, best_ns) = (other, shift_ns);
                }
            }
        }
        Some((best, best_ns)).filter(|_| best_ns.abs() < MOST_SHIFT_NS)
    }
}

impl Solution {
    fn median_residual(&self, counter: Counter) -> f64 {
        let mut sizes = Vec::from_iter(self.residuals.iter().map(|it| it[counter as usize].abs()));
        *sizes.select_nth_unstable_by(self.residuals.len() / 2, f64::total_cmp).1
    }

    fn squares(&self, counter: Counter) -> f64 {
        self.residuals.iter().map(|it| it[counter as usize].powi(2)).sum()
    }
}

/// The rates of one pass's counters on one device.
pub(super) struct Fit<'a> {
    unknowns: Unknowns<'a>,
    rates: DMatrix<f64>,
    /// The inverse of the normal matrix.
    inverse: DMatrix<f64>,
    /// These three are by counter: the mean rate, how far a rate may be from that mean, and a sample's variance.
    mean_rates: [f64; COUNTERS],
    spreads: [f64; COUNTERS],
    noise: [f64; COUNTERS],
    /// How far the commands' times can be off, beyond what the fit corrects.
    clock_error_ns: f64,
}

impl<'a> Fit<'a> {
    /// `None` if the samples are too few, or the commands cannot be placed among them.
    pub(super) fn new(
        classes: &'a Classes,
        samples: Vec<&'a KeptSample>,
        clock_error_ns: u64,
    ) -> Option<Self> {
        let mut problem = Problem { unknowns: Unknowns::new(classes, &samples), samples };
        let count = problem.unknowns.is_rate.len();
        let has_enough = |problem: &Problem<'_>| (problem.samples.len() > 2 * count).then_some(());
        // The worst outliers hide the lesser ones.
        for _ in 0..2 {
            has_enough(&problem)?;
            problem.drop_outliers(&problem.solve(0.0)?);
        }
        has_enough(&problem)?;
        let (solution, shift_ns) = problem.solve_aligned()?;
        let mean_rates = problem.mean_rates(&problem.terms(shift_ns));
        let spreads = std::array::from_fn(|at| {
            let rates =
                problem.samples.iter().map(|it| f64::from(it.values[at] / it.length_ns) / 2.0);
            rates.fold(mean_rates[at], f64::max)
        });
        Some(Self {
            noise: Counter::ALL
                .map(|it| solution.squares(it) / (problem.samples.len() - count) as f64),
            inverse: solution.factor.inverse(),
            rates: solution.rates,
            unknowns: problem.unknowns,
            mean_rates,
            spreads,
            clock_error_ns: (clock_error_ns as f64 - MOST_SHIFT_NS).max(0.0),
        })
    }

    /// A group's total of each counter.
    pub(super) fn amounts(&self, members: &Members) -> Option<[Amount; COUNTERS]> {
        let (mut terms, mut shared) = (BTreeMap::<usize, f64>::new(), Terms::new());
        for (&class, launches) in &members.launches {
            let (class, (at, is_own)) = class.map(|it| (it, self.unknowns.rate_of(it)))?;
            let ns = launches * self.unknowns.classes[class].mean_ns();
            *terms.entry(at).or_default() += ns;
            shared.extend((!is_own).then_some((at, ns)));
        }
        if terms.get(&REST).is_some_and(|&ns| ns > MOST_UNKNOWN * members.total_ns) {
            return None;
        }
        // How the total answers to each unknown's sum. From that follows how much of the samples' noise is in the total, and
        // how much of the prior. The prior's part is large where the samples cannot separate two kernels.
        let mut response = DVector::zeros(self.rates.nrows());
        terms.iter().for_each(|(&at, &ns)| response.axpy(ns, &self.inverse.column(at), 1.0));
        let of_prior = PRIOR_NS.powi(2) * response.norm_squared();
        let of_noise =
            (terms.iter().map(|(&at, ns)| ns * response[at]).sum::<f64>() - of_prior).max(0.0);
        Some(Counter::ALL.map(|counter| {
            let (column, (share, edge_ns)) = (counter as usize, model_errors(counter));
            let (rates, mean_rate) = (self.rates.column(column), self.mean_rates[column]);
            let value = terms.iter().map(|(&at, ns)| ns * rates[at]).sum::<f64>().max(0.0);
            let edges = members.runs * (edge_ns + self.clock_error_ns) * mean_rate;
            let variance = self.noise[column] * of_noise
                + (PRIOR_NS * self.spreads[column]).powi(2) * of_prior
                + shared
                    .iter()
                    .map(|&(at, ns)| (SHARED_SPREAD * ns * rates[at]).powi(2))
                    .sum::<f64>()
                + (share * value).powi(2)
                + edges.powi(2);
            Amount { value, variance, usual: mean_rate * members.total_ns }
        }))
    }
}

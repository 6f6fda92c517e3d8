//! One row's share of the samples, and whether its figures come from its own samples or from a fit.

use super::fit::{Amount, is_of_multiprocessors};
use super::formulas::{Figure, Rates};
use super::lane::GUARD_NS;
use super::occupancy::OccupancyCheck;
use crate::report::{Counters, Limit};
use kernelscope_trace::Counter::{self, *};
use kernelscope_trace::Samples;

/// A figure is measured if its samples cover this much of the kernel's time,
const WHOLE: f64 = 0.9;
/// and else an estimate if they cover this much, and are this many.
const ENOUGH: (f64, u64) = (0.05, 3);
/// A smaller share of the kernel's time changes no figure by much.
const NEGLIGIBLE: f64 = 0.02;
/// A launch under this share of the interval is lost in what the idle device does meanwhile.
const SHORT: f64 = 0.1;
/// Launches that are misplaced by this share of their time can have taken in idle time.
const LOOSE: f64 = 0.005;
/// Past this share, their samples are more likely a neighbour's than their own.
const LOST: f64 = 0.5;
/// Past this share of overlapped time, the multiprocessors' active time and warps cannot be split between kernels.
const MOST_OVERLAP: f64 = 0.1;

pub(super) type Values = [Option<u64>; Counter::ALL.len()];
pub(super) type Amounts = [Option<Amount>; Counter::ALL.len()];

/// What is known of all of one device's samples.
#[derive(Debug, Default)]
pub(super) struct Sampled {
    /// Which counters any of its passes has.
    counted: [bool; Counter::ALL.len()],
    /// The longest interval.
    pub(super) interval_ns: Option<u64>,
    /// The longest stretch of activity beside a launch that no command accounts for.
    pub(super) stray_ns: u64,
    /// The longest stretch of launches in which the device was idle.
    pub(super) hollow_ns: u64,
    pub(super) occupancy: OccupancyCheck,
}

impl Sampled {
    pub(super) fn add(&mut self, table: &Samples) {
        self.interval_ns = self.interval_ns.max(Some(table.interval_ns));
        for (is_counted, counter) in self.counted.iter_mut().zip(Counter::ALL) {
            *is_counted |=
                table.columns.iter().chain(&table.other_columns).any(|it| it == counter.name());
        }
    }

    /// The rates that `rate` gives, less those of faulty counters.
    pub(super) fn rates(&self, rate: impl Fn(Counter) -> Option<Figure>) -> Rates {
        let is_faulty = self.occupancy.faulty_share().is_some();
        let each =
            Counter::ALL.map(|it| rate(it).filter(|_| !(is_faulty && is_of_multiprocessors(it))));
        Rates { each, counted: self.counted }
    }
}

/// How well a row's launches are placed among the samples.
struct Placement {
    is_loose: bool,
    is_lost: bool,
    /// Whether the clock's error could account for all the stray activity beside them.
    explains_strays: bool,
}

#[derive(Debug, Default)]
pub(super) struct Share {
    pub(super) device: Option<usize>,
    launches: f64,
    total_ns: f64,
    /// The longest interval at which it was sampled.
    pub(super) interval_ns: Option<u64>,
    /// The runs of launches that follow each other closely, and when the latest ended.
    bursts: (f64, u64),
    /// The device's activity beside its launches that no command accounts for.
    stray_ns: f64,
    interrupted_ns: f64,
    lost_ns: [f64; Limit::ALL.len()],
    /// For each counter: the row's time in its own samples, their sum, and their number.
    own: [(f64, f64, u64); Counter::ALL.len()],
    /// For each counter, the row's time in the samples that a fit can use.
    fitted_ns: [f64; Counter::ALL.len()],
}

impl Share {
    pub(super) fn launch(&mut self, device: usize, (from_ns, to_ns): (u64, u64)) {
        self.device = Some(device);
        self.launches += 1.0;
        self.total_ns += (to_ns - from_ns) as f64;
        let is_apart = from_ns.abs_diff(self.bursts.1) > GUARD_NS;
        self.bursts = (self.bursts.0 + f64::from(is_apart), to_ns);
    }

    pub(super) fn interrupt(&mut self, launch_ns: u64) {
        self.interrupted_ns += launch_ns as f64;
    }

    pub(super) fn stray(&mut self, ns: u64) {
        self.stray_ns += ns as f64;
    }

    pub(super) fn lose(&mut self, ns: u64, limit: Limit) {
        self.lost_ns[limit as usize] += ns as f64;
    }

    /// Notes that `ns` of the row's time lie in a sample that belongs to the row.
    pub(super) fn cover(&mut self, ns: u64, values: &Values) {
        let counted = self.own.iter_mut().zip(values).filter(|it| it.1.is_some());
        counted.for_each(|(own, _)| own.0 += ns as f64);
    }

    /// Notes that `ns` of the row's time lie in a sample that a fit can use.
    pub(super) fn offer(&mut self, ns: u64, values: &Values) {
        let counted = self.fitted_ns.iter_mut().zip(values).filter(|it| it.1.is_some());
        counted.for_each(|(fitted_ns, _)| *fitted_ns += ns as f64);
    }

    /// Adds a sample that belongs to the row.
    pub(super) fn count(&mut self, values: &Values) {
        for (own, value) in self.own.iter_mut().zip(values) {
            if let Some(value) = *value {
                (own.1, own.2) = (own.1 + value as f64, own.2 + 1);
            }
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted_ns > NEGLIGIBLE * self.total_ns
    }

    fn own_coverage(&self, counter: Counter) -> f64 {
        (self.own[counter as usize].0 / self.total_ns.max(1.0)).min(1.0)
    }

    /// A counter's rate in the samples that are the row's alone.
    fn own_rate(&self, counter: Counter) -> Option<Figure> {
        let ((covered_ns, sum, samples), coverage) =
            (self.own[counter as usize], self.own_coverage(counter));
        let is_enough =
            samples != 0 && coverage >= WHOLE || coverage >= ENOUGH.0 && samples >= ENOUGH.1;
        (is_enough && covered_ns > 0.0).then_some(Figure {
            value: sum / covered_ns,
            coverage,
            error: None,
            is_solved: false,
        })
    }

    fn solved_rate(&self, counter: Counter, amounts: &Amounts) -> Option<Figure> {
        let coverage = (self.fitted_ns[counter as usize] / self.total_ns).min(1.0);
        let is_overlapped = self.lost_ns[Limit::Overlap as usize] > MOST_OVERLAP * self.total_ns;
        let is_sound =
            coverage >= ENOUGH.0 && !(is_overlapped && matches!(counter, ActiveNs | OccupiedNs));
        Figure::solved(
            counter,
            amounts[counter as usize].filter(|_| is_sound)?,
            self.total_ns,
            coverage,
        )
    }

    /// The row's own samples lie in the middle of its launches, so they are preferred only if they hold nearly all the
    /// time that the fit has.
    fn rate(&self, counter: Counter, amounts: &Amounts) -> Option<Figure> {
        // While a launch is interrupted, samples of another context's work look like the launch's.
        (!self.is_interrupted()).then_some(())?;
        match (self.own_rate(counter), self.solved_rate(counter, amounts)) {
            (Some(own), Some(solved)) if own.coverage >= WHOLE * solved.coverage => {
                let error = solved.error.map(|it| it + (own.value - solved.value).abs());
                Some(Figure { error, ..own })
            }
            (own, solved) => solved.or(own),
        }
    }

    /// Within a burst, what one launch loses the next gains. The clock's error is a bound, and mostly a
    /// far one, so the samples must also show work that is out of place. Where rows take turns with no
    /// gap they cannot, so the offset that shows anywhere on the device counts for all.
    fn placement(
        &self,
        device: &Sampled,
        interval_ns: u64,
        clock_error_ns: Option<u64>,
    ) -> Placement {
        let by_clock = |ns: u64| self.bursts.0 * ns.saturating_sub(GUARD_NS) as f64;
        let possible_ns = clock_error_ns.map_or(self.total_ns, by_clock);
        // Stray activity can also be unknown work. It alone shows an offset too small to leave a sample idle.
        let offset_ns = device.hollow_ns.max(device.stray_ns.min(interval_ns));
        let at_most = |ns: f64| ns.min(possible_ns) / self.total_ns;
        Placement {
            is_loose: at_most(self.stray_ns.max(self.bursts.0 * offset_ns as f64)) > LOOSE,
            is_lost: at_most(self.bursts.0 * device.hollow_ns as f64) > LOST,
            explains_strays: self.stray_ns < possible_ns,
        }
    }

    fn limits(
        &self,
        least_coverage: f64,
        interval_ns: u64,
        placement: &Placement,
        device: &Sampled,
    ) -> Vec<Limit> {
        let has_figures = least_coverage > 0.0 || self.fitted_ns[ActiveNs as usize] > 0.0;
        let mut lost_ns = self.lost_ns;
        lost_ns[Limit::NotSampled as usize] +=
            (1.0 - least_coverage) * self.total_ns - self.lost_ns.iter().sum::<f64>();
        let is_short = self.total_ns / self.launches < SHORT * interval_ns as f64;
        // Stray activity that no error of the clock explains is another's work.
        if !placement.explains_strays {
            lost_ns[Limit::SharedDevice as usize] +=
                std::mem::take(&mut lost_ns[Limit::LooseClock as usize]);
        }
        let applies = |&limit: &Limit| match limit {
            Limit::SharedDevice if self.is_interrupted() => true,
            _ if self.is_interrupted() => false,
            Limit::ShortKernels if is_short => true,
            Limit::SharingUnknown => !device.counted[SwitchCycles as usize] && has_figures,
            Limit::LooseClock if placement.is_loose => least_coverage > 0.0,
            _ => least_coverage < WHOLE && lost_ns[limit as usize] > NEGLIGIBLE * self.total_ns,
        };
        Limit::ALL.into_iter().filter(applies).collect()
    }

    /// `None` if its device has no counters. `amounts` are the fit's.
    pub(super) fn figures(
        &self,
        device: &Sampled,
        clock_error_ns: Option<u64>,
        amounts: &Amounts,
    ) -> Option<Counters> {
        let interval_ns = self.interval_ns.or(device.interval_ns)?;
        let placement = self.placement(device, interval_ns, clock_error_ns);
        if placement.is_lost && !self.is_interrupted() {
            let none = device.rates(|_| None).figures(self.total_ns);
            return Some(Counters { limited_by: vec![Limit::LooseClock], interval_ns, ..none });
        }
        let amounts = amounts.map(|it| it.filter(|_| !placement.is_loose));
        let rates = device.rates(|counter| self.rate(counter, &amounts));
        let figures = rates.figures(self.total_ns);
        let (least, own) =
            (figures.coverage.values().copied().reduce(f64::min), self.own_coverage(ActiveNs));
        let least_own =
            least.map_or(own, |least| if figures.solved { least.min(own) } else { least });
        let mut limited_by = self.limits(least_own, interval_ns, &placement, device);
        let estimated = least.is_some() && (figures.solved || !limited_by.is_empty());
        let is_unexplained =
            if least.is_some() { rates.lacks_any() } else { limited_by.is_empty() };
        let is_only_doubt = |it: &Limit| matches!(it, Limit::SharingUnknown | Limit::LooseClock);
        if device.occupancy.faulty_share().is_some() {
            limited_by.push(Limit::FaultyCounters);
        } else if is_unexplained && limited_by.iter().all(is_only_doubt) {
            limited_by.insert(0, Limit::NotSampled);
        }
        Some(Counters { estimated, limited_by, interval_ns, ..figures })
    }
}

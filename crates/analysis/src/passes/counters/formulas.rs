//! The formulas that make a kernel's figures from the rates of the counters.

use super::fit::Amount;
use crate::report::Counters;
use crate::resolve::access::Pattern;
use kernelscope_trace::Counter::{self, *};

/// A unit that is this near its peak is the limit. Nsight Compute draws the line there too.
const SATURATED: f64 = 0.6;
/// Access that is coalesced this well is sequential.
const SEQUENTIAL: f64 = 0.8;
/// Past this share of the words, local memory hides how global memory was read.
const MOST_LOCAL: f64 = 0.1;
const SECTOR_BYTES: f64 = 32.0;
const WORDS_PER_SECTOR: f64 = SECTOR_BYTES / 4.0;
const WARP: f64 = 32.0;
/// A multiprocessor can issue this many instructions in a cycle.
const SCHEDULERS: f64 = 4.0;

/// An error is this many standard deviations, which hold 95% of a normal distribution.
const DEVIATIONS: f64 = 1.96;
/// A solved rate is absent if its error exceeds this share of the rate,
const MOST_ERROR: f64 = 0.6;
/// and also this share of the unit's peak or, for a count, of the device's mean rate.
const MOST_ERROR_OF_PEAK: f64 = 0.15;
const MOST_ERROR_OF_MEAN: f64 = 0.5;
/// A solved ratio is absent if its error exceeds this, and a share with such an error shows no bound.
const MOST_RATIO_ERROR: f64 = 0.3;

const ARITHMETIC: [Counter; 5] =
    [LogicBusyNs, MultiplyBusyNs, SpecialBusyNs, Fp64BusyNs, TensorBusyNs];
const CACHES: [Counter; 3] = [L2BusyNs, L1BusyNs, L1RequestBusyNs];

#[derive(Clone, Copy, Debug)]
pub(super) struct Figure {
    pub(super) value: f64,
    /// The share of the kernel's time that the figure comes from.
    pub(super) coverage: f64,
    /// Half the width of the 95% interval. Only a fit gives one.
    pub(super) error: Option<f64>,
    /// Whether the value is a fit's, and not from the kernel's own samples.
    pub(super) is_solved: bool,
}

impl Figure {
    /// The rate of a total over `total_ns`, unless its error leaves nothing to say.
    pub(super) fn solved(
        counter: Counter,
        amount: Amount,
        total_ns: f64,
        coverage: f64,
    ) -> Option<Self> {
        let [value, error, usual] =
            [amount.value, DEVIATIONS * amount.variance.sqrt(), amount.usual]
                .map(|it| it / total_ns);
        let is_time = counter.name().ends_with("_ns");
        let tolerated = match counter {
            // A kernel cannot run with no instructions, so an interval that reaches zero says nothing.
            Instructions => value.min(MOST_ERROR_OF_MEAN * usual),
            _ if is_time => MOST_ERROR_OF_PEAK,
            _ => MOST_ERROR_OF_MEAN * usual,
        };
        (error <= tolerated.max(MOST_ERROR * value)).then_some(Self {
            value,
            coverage,
            error: Some(error),
            is_solved: true,
        })
    }

    fn times(self, factor: f64) -> Self {
        Self { value: self.value * factor, error: self.error.map(|it| it * factor), ..self }
    }

    /// A figure that is made of this one and another. `error` gives its error from theirs.
    fn with(self, other: Self, value: f64, error: impl FnOnce(f64, f64) -> f64) -> Self {
        Self {
            value,
            coverage: self.coverage.min(other.coverage),
            error: self.error.zip(other.error).map(|(a, b)| error(a, b)),
            is_solved: self.is_solved || other.is_solved,
        }
    }

    fn plus(self, other: Self) -> Self {
        self.with(other, self.value + other.value, f64::hypot)
    }

    fn greater(self, other: Self) -> Self {
        let value = self.value.max(other.value);
        self.with(other, value, |a, b| (self.value + a).max(other.value + b) - value)
    }

    /// The most that a solved figure can be.
    fn high(self) -> f64 {
        self.value + self.error.filter(|_| self.is_solved).unwrap_or(0.0)
    }

    fn at_most_1(self) -> Self {
        Self { value: self.value.min(1.0), ..self }
    }
}

fn ratio(part: Option<Figure>, whole: Option<Figure>) -> Option<Figure> {
    let (part, whole) = part.zip(whole.filter(|it| it.value > 0.0))?;
    let value = (part.value / whole.value).min(1.0);
    let figure = part.with(whole, value, |a, b| a.hypot(value * b) / whole.value);
    match figure.error > Some(MOST_RATIO_ERROR) {
        true => (!figure.is_solved).then_some(Figure { error: None, ..figure }),
        false => Some(figure),
    }
}

/// Each counter for a nanosecond of some launches. For a busy time, that is the share of the peak.
pub(super) struct Rates {
    pub(super) each: [Option<Figure>; Counter::ALL.len()],
    /// Which counters the device can count.
    pub(super) counted: [bool; Counter::ALL.len()],
}

impl Rates {
    fn of(&self, counter: Counter) -> Option<Figure> {
        self.each[counter as usize]
    }

    /// Whether the rate of a counter that the device can count is absent.
    pub(super) fn lacks_any(&self) -> bool {
        self.counted.iter().zip(&self.each).any(|(&is_counted, rate)| is_counted && rate.is_none())
    }

    /// The busiest of some units. Any of `others` may be left out only if the device cannot count it.
    fn busiest(&self, first: Counter, others: &[Counter]) -> Option<Figure> {
        let mut others = others.iter().copied().filter(|&it| self.counted[it as usize]);
        others.try_fold(self.of(first)?, |a, b| Some(a.greater(self.of(b)?))).map(Figure::at_most_1)
    }

    /// The share of what L1 asked of L2 for which nothing had to be read from DRAM.
    fn hit_rate(&self) -> Option<Figure> {
        let missed = self.of(DramReadBytes).map(|it| it.times(1.0 / SECTOR_BYTES));
        ratio(missed, self.of(L1ToL2Sectors)).map(|it| Figure { value: 1.0 - it.value, ..it })
    }

    /// The sectors that would hold the words which were used, over those that L1 moved.
    fn coalescing(&self) -> Option<Figure> {
        let words = self.of(L1Words).filter(|words| words.value > 0.0)?;
        let is_global = WARP * self.of(LocalReads)?.high() <= MOST_LOCAL * words.value;
        ratio(is_global.then(|| words.times(1.0 / WORDS_PER_SECTOR)), self.of(L1ToL2Sectors))
    }

    /// Whether local memory is read too seldom to be the limit, even if each read takes a cycle for each of its threads.
    fn rules_out_bank_conflicts(&self) -> Option<bool> {
        let (reads, instructions, issue) = (
            self.of(LocalReads)?.high(),
            self.of(Instructions)?.value,
            self.of(IssueBusyNs)?.value,
        );
        Some(reads == 0.0 || WARP * reads / instructions * SCHEDULERS * issue < SATURATED)
    }

    fn bound(&self, compute: Figure, memory: Figure) -> &'static str {
        let busiest = compute.greater(memory);
        match busiest.value < SATURATED {
            _ if busiest.high() - busiest.value > MOST_RATIO_ERROR => "unknown",
            true if self.rules_out_bank_conflicts() == Some(true) => "latency",
            true => "unknown",
            false if compute.value > memory.value => "compute",
            false => "memory",
        }
    }

    /// The figures of launches that took `total_ns`.
    pub(super) fn figures(&self, total_ns: f64) -> Counters {
        let Counters { mut coverage, mut errors, .. } = Counters::default();
        let mut note = |name, figure: Option<Figure>| {
            coverage.extend(figure.map(|it| (name, it.coverage)));
            errors.extend(figure.and_then(|it| Some((name, it.error?))));
            figure.map(|it| it.value)
        };
        let (total, whole) =
            (|counter| self.of(counter).map(|it| it.times(total_ns)), |it: f64| it.round() as u64);
        let (share, verdict) =
            (|counter| self.of(counter).map(Figure::at_most_1), |it| Figure { error: None, ..it });
        let (compute, memory) =
            (self.busiest(IssueBusyNs, &ARITHMETIC), self.busiest(DramBusyNs, &CACHES));
        let both = compute.zip(memory);
        let pattern = |it| if it >= SEQUENTIAL { Pattern::Sequential } else { Pattern::Scattered };
        let figures = Counters {
            dram_read_bytes: note("dram_read_bytes", total(DramReadBytes)).map(whole),
            dram_write_bytes: note("dram_write_bytes", total(DramWriteBytes)).map(whole),
            dram_gb_per_s: note(
                "dram_gb_per_s",
                self.of(DramReadBytes).zip(self.of(DramWriteBytes)).map(|(a, b)| a.plus(b)),
            ),
            dram_share_of_peak: note("dram_share_of_peak", share(DramBusyNs)),
            cache_hit_rate: note("cache_hit_rate", self.hit_rate()),
            coalescing_efficiency: note("coalescing_efficiency", self.coalescing()),
            occupancy: note("occupancy", ratio(self.of(OccupiedNs), self.of(ActiveNs))),
            instructions: note("instructions", total(Instructions)).map(whole),
            tensor_share_of_peak: note("tensor_share_of_peak", share(TensorBusyNs)),
            compute_share_of_peak: note("compute_share_of_peak", compute),
            memory_share_of_peak: note("memory_share_of_peak", memory),
            access_pattern: note("access_pattern", self.coalescing().map(verdict))
                .map(|it| pattern(it).name()),
            bound_by: note("bound_by", both.map(|(a, b)| verdict(a.greater(b))))
                .and(both)
                .map(|(a, b)| self.bound(a, b)),
            solved: self.each.iter().flatten().any(|it| it.is_solved),
            cache: "l2",
            coalescing_estimated: true,
            ..Counters::default()
        };
        Counters { solved: figures.solved && !coverage.is_empty(), coverage, errors, ..figures }
    }
}

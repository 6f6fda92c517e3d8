//! One row's share of the samples, and the formulas that make figures of it.

use super::lane::GUARD_NS;
use crate::report::{Counters, Limit};
use crate::resolve::access::Pattern;
use kernelscope_trace::Counter::{self, *};
use kernelscope_trace::Samples;
use std::collections::BTreeMap;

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
/// A unit that is this near its peak is the limit. Nsight Compute draws the line there too.
const SATURATED: f64 = 0.6;
/// Access that is coalesced this well is sequential.
const SEQUENTIAL: f64 = 0.8;
/// Past this share of the words, local memory hides how global memory was read.
const MOST_LOCAL: f64 = 0.1;
const SECTOR_BYTES: f64 = 32.0;
const WORDS_PER_SECTOR: f64 = SECTOR_BYTES / 4.0;
const WARP: f64 = 32.0;

const ARITHMETIC: [Counter; 5] =
    [LogicBusyNs, MultiplyBusyNs, SpecialBusyNs, Fp64BusyNs, TensorBusyNs];
const CACHES: [Counter; 3] = [L2BusyNs, L1BusyNs, L1RequestBusyNs];

type Values = [Option<u64>; Counter::ALL.len()];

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
}

impl Sampled {
    pub(super) fn add(&mut self, table: &Samples) {
        self.interval_ns = self.interval_ns.max(Some(table.interval_ns));
        for (is_counted, counter) in self.counted.iter_mut().zip(Counter::ALL) {
            *is_counted |=
                table.columns.iter().chain(&table.other_columns).any(|it| it == counter.name());
        }
    }

    fn has(&self, counter: Counter) -> bool {
        self.counted[counter as usize]
    }
}

/// How well a row's launches are placed among the samples.
struct Placement {
    is_loose: bool,
    is_lost: bool,
    /// Whether the clock's error could account for all the stray activity beside them.
    explains_strays: bool,
}

/// A number, with the share of the kernel's time that it comes from.
#[derive(Clone, Copy, Debug)]
struct Figure {
    value: f64,
    coverage: f64,
}

impl Figure {
    fn with(self, other: Self, combine: impl FnOnce(f64, f64) -> f64) -> Self {
        let coverage = self.coverage.min(other.coverage);
        Self { value: combine(self.value, other.value), coverage }
    }
}

fn ratio(part: Option<Figure>, whole: Option<Figure>) -> Option<Figure> {
    Some(part?.with(whole.filter(|it| it.value > 0.0)?, |part, whole| (part / whole).min(1.0)))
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

    /// A counter for each nanosecond of the kernel. For a busy time, that is the share of the peak.
    fn rate(&self, counter: Counter) -> Option<Figure> {
        let (covered_ns, sum, samples) = self.own[counter as usize];
        let coverage = (covered_ns / self.total_ns).min(1.0);
        let is_enough =
            samples != 0 && coverage >= WHOLE || coverage >= ENOUGH.0 && samples >= ENOUGH.1;
        // While a launch is interrupted, samples of another context's work look like the launch's.
        (is_enough && covered_ns > 0.0 && !self.is_interrupted())
            .then_some(Figure { value: sum / covered_ns, coverage })
    }

    /// The busiest of some units. Any of `others` may be left out only if the device cannot count it.
    fn busiest(&self, first: Counter, others: &[Counter], device: &Sampled) -> Option<Figure> {
        let mut others = others.iter().copied().filter(|&it| device.has(it));
        let busiest =
            others.try_fold(self.rate(first)?, |a, b| Some(a.with(self.rate(b)?, f64::max)))?;
        Some(Figure { value: busiest.value.min(1.0), ..busiest })
    }

    /// The share of what L1 asked of L2 for which nothing had to be read from DRAM.
    fn hit_rate(&self) -> Option<Figure> {
        let missed =
            self.rate(DramReadBytes).map(|it| Figure { value: it.value / SECTOR_BYTES, ..it });
        ratio(missed, self.rate(L1ToL2Sectors)).map(|it| Figure { value: 1.0 - it.value, ..it })
    }

    /// The sectors that would hold the words which were used, over those that L1 moved.
    fn coalescing(&self) -> Option<Figure> {
        let words = self.rate(L1Words).filter(|words| words.value > 0.0)?;
        let is_global = WARP * self.rate(LocalReads)?.value <= MOST_LOCAL * words.value;
        let ideal = Figure { value: words.value / WORDS_PER_SECTOR, ..words };
        ratio(Some(ideal).filter(|_| is_global), self.rate(L1ToL2Sectors))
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

    fn limits(&self, least_coverage: f64, interval_ns: u64, placement: &Placement) -> Vec<Limit> {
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
            Limit::SharingUnknown => {
                self.own[SwitchCycles as usize].0 == 0.0 && least_coverage > 0.0
            }
            Limit::LooseClock if placement.is_loose => least_coverage > 0.0,
            _ => least_coverage < WHOLE && lost_ns[limit as usize] > NEGLIGIBLE * self.total_ns,
        };
        Limit::ALL.into_iter().filter(applies).collect()
    }

    /// `None` if its device has no counters.
    pub(super) fn figures(
        &self,
        device: &Sampled,
        clock_error_ns: Option<u64>,
    ) -> Option<Counters> {
        let interval_ns = self.interval_ns.or(device.interval_ns)?;
        let none = Counters {
            cache: "l2",
            coalescing_estimated: true,
            interval_ns,
            ..Counters::default()
        };
        let placement = self.placement(device, interval_ns, clock_error_ns);
        if placement.is_lost && !self.is_interrupted() {
            return Some(Counters { limited_by: vec![Limit::LooseClock], ..none });
        }
        let mut coverage = BTreeMap::new();
        let mut note = |name, figure: Option<Figure>| {
            coverage.extend(figure.map(|it| (name, it.coverage)));
            figure.map(|it| it.value)
        };
        let total = |rate: f64| (rate * self.total_ns).round() as u64;
        let (read, written) = (self.rate(DramReadBytes), self.rate(DramWriteBytes));
        let compute = self.busiest(IssueBusyNs, &ARITHMETIC, device);
        let memory = self.busiest(DramBusyNs, &CACHES, device);
        let bound = |lead: f64| match compute.zip(memory) {
            Some((a, b)) if a.value.max(b.value) < SATURATED => "latency",
            _ if lead > 0.0 => "compute",
            _ => "memory",
        };
        let lead = compute.zip(memory).map(|(a, b)| a.with(b, |a, b| a - b));
        let pattern = |it| if it >= SEQUENTIAL { Pattern::Sequential } else { Pattern::Scattered };
        let figures = Counters {
            dram_read_bytes: note("dram_read_bytes", read).map(total),
            dram_write_bytes: note("dram_write_bytes", written).map(total),
            dram_gb_per_s: note(
                "dram_gb_per_s",
                read.zip(written).map(|(a, b)| a.with(b, |a, b| a + b)),
            ),
            dram_share_of_peak: note("dram_share_of_peak", self.rate(DramBusyNs))
                .map(|it| it.min(1.0)),
            cache_hit_rate: note("cache_hit_rate", self.hit_rate()),
            coalescing_efficiency: note("coalescing_efficiency", self.coalescing()),
            occupancy: note("occupancy", ratio(self.rate(OccupiedNs), self.rate(ActiveNs))),
            instructions: note("instructions", self.rate(Instructions)).map(total),
            compute_share_of_peak: note("compute_share_of_peak", compute),
            memory_share_of_peak: note("memory_share_of_peak", memory),
            access_pattern: note("access_pattern", self.coalescing()).map(|it| pattern(it).name()),
            bound_by: note("bound_by", lead).map(bound),
            ..none
        };
        let active = self.own[ActiveNs as usize].0 / self.total_ns.max(1.0);
        let least = coverage.values().copied().reduce(f64::min);
        let mut limited_by = self.limits(least.unwrap_or(active), interval_ns, &placement);
        let estimated = least.is_some() && !limited_by.is_empty();
        let missed_a_pass =
            || Counter::ALL.into_iter().any(|it| device.has(it) && self.rate(it).is_none());
        let is_unexplained = if least.is_some() { missed_a_pass() } else { limited_by.is_empty() };
        let is_only_doubt = |it: &Limit| matches!(it, Limit::SharingUnknown | Limit::LooseClock);
        if is_unexplained && limited_by.iter().all(is_only_doubt) {
            limited_by.insert(0, Limit::NotSampled);
        }
        Some(Counters { estimated, limited_by, coverage, ..figures })
    }
}

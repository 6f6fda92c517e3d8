//! Adds up each row over the runs of each side, and finds how it changed.

use super::FEWEST_RUNS;
use super::model::{Change, Figures, RangeParts};
use super::pairing::Pairing;
use super::places::Place;
use super::samples::{Run, Sample};
use super::statistics::Welch;
use crate::Moments;
use crate::rules::is_device_work;
use kernelscope_trace::Kind;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The times of one command in this many may be missing, and are scaled up from the rest.
const COMMANDS_PER_MISSING_TIME: u64 = 100;

/// One row on one side.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    runs: usize,
    untimed_runs: usize,
    timeless_runs: usize,
    /// The runs in which too many of its commands have no time.
    pub(super) runs_lacking_times: u64,
    counts: Moments,
    times: Moments,
    estimated: bool,
}

impl Tally {
    fn add(&mut self, sample: Sample) {
        self.counts.add(sample.count, 1);
        self.add_time(sample.ns);
        self.estimated |= sample.estimated;
        self.timeless_runs += usize::from(sample.is_timeless);
        self.runs_lacking_times +=
            u64::from(sample.missing_times > sample.count / COMMANDS_PER_MISSING_TIME);
    }

    fn add_time(&mut self, ns: Option<u64>) {
        self.runs += 1;
        match ns {
            Some(ns) => self.times.add(ns, 1),
            None => self.untimed_runs += 1,
        }
    }

    /// A run that never did something spent no time on it, and that is a measurement.
    fn add_absences(&mut self, all_runs: usize) {
        let absences = (all_runs - self.runs) as u64;
        if absences != 0 {
            self.counts.add(0, absences);
            if self.untimed_runs < self.runs {
                self.times.add(0, absences);
            }
        }
    }

    fn is_timeless(&self) -> bool {
        self.timeless_runs != 0 && self.timeless_runs + self.untimed_runs == self.runs
    }

    fn mean_ns(&self) -> Option<f64> {
        self.times.mean_ns().filter(|_| !self.is_timeless())
    }

    fn figures(&self) -> Option<Figures> {
        (self.runs != 0).then(|| Figures {
            runs: self.runs,
            untimed_runs: self.untimed_runs,
            count: self.counts.mean_ns(),
            total_ns: self.mean_ns(),
            is_timeless: self.is_timeless(),
            estimated: self.estimated,
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Tallies {
    pub(super) rows: Vec<[Tally; 2]>,
    /// For the rows of ranges, the device's part and the host's.
    ranges: FxHashMap<usize, [[Tally; 2]; 2]>,
    /// The part of the total that each place has.
    pub(super) groups: BTreeMap<Place, [Tally; 2]>,
    pub(super) total: [Tally; 2],
    pub(super) wall: [Tally; 2],
}

impl Tallies {
    pub(super) fn of(sides: &[Vec<Run>; 2], pairing: &Pairing) -> Self {
        let mut all =
            Self { rows: vec![Default::default(); pairing.rows.len()], ..Self::default() };
        for (side, runs) in sides.iter().enumerate() {
            for run in runs {
                for (row, sample) in by_row(run, pairing) {
                    all.rows[row][side].add(sample);
                    if pairing.rows[row].key.kind == Kind::Range {
                        let [device, host] = all.ranges.entry(row).or_default();
                        let part = |ns| Sample { count: sample.count, ns, ..Sample::default() };
                        device[side].add(part(sample.device_ns));
                        host[side].add(part(sample.host_ns));
                    }
                }
                all.wall[side].add_time(run.wall_ns);
            }
            let rows = all.rows.iter_mut().chain(all.ranges.values_mut().flatten());
            rows.for_each(|row| row[side].add_absences(runs.len()));
        }
        // A row that is timed in only some runs would move the total by being left out of the others.
        let is_in_total = |row: usize| {
            let key = &pairing.rows[row].key;
            is_device_work(key.kind, key.on_device)
                && all.rows[row].iter().all(|it| it.untimed_runs == 0)
        };
        for (total, runs) in all.total.iter_mut().zip(sides) {
            for run in runs {
                let parts = run.samples.iter().filter(|it| is_in_total(pairing.row_of[it.0]));
                parts.map(|it| it.1).reduce(Sample::plus).into_iter().for_each(|it| total.add(it));
            }
            total.add_absences(runs.len());
        }
        for (side, runs) in sides.iter().enumerate() {
            for run in runs {
                let mut sums = BTreeMap::<&Place, Sample>::new();
                for (row, sample) in by_row(run, pairing).filter(|it| is_in_total(it.0)) {
                    if let Some(place) = &pairing.rows[row].key.place {
                        sums.entry(place)
                            .and_modify(|sum| *sum = sum.plus(sample))
                            .or_insert(sample);
                    }
                }
                for (place, sum) in sums {
                    all.groups.entry(place.clone()).or_default()[side].add(sum);
                }
            }
        }
        for group in all.groups.values_mut() {
            group.iter_mut().zip(sides).for_each(|(tally, runs)| tally.add_absences(runs.len()));
        }
        all
    }

    /// `None` for a row that is no range.
    pub(super) fn range_parts(&self, row: usize) -> Option<RangeParts> {
        let [device_time, host_time] = self.ranges.get(&row)?.each_ref().map(change);
        Some(RangeParts { device_time, host_time, is_profiler_cost: false })
    }
}

fn by_row(run: &Run, pairing: &Pairing) -> impl Iterator<Item = (usize, Sample)> {
    let mut rows = FxHashMap::<usize, Sample>::default();
    for &(key, sample) in &run.samples {
        rows.entry(pairing.row_of[key]).and_modify(|sum| *sum = sum.plus(sample)).or_insert(sample);
    }
    rows.into_iter()
}

/// Whether every count of one side is above every count of the other. Some vary from run to run.
pub(super) fn count_changed([base, new]: &[Tally; 2]) -> bool {
    let ranges = base.counts.range_ns().zip(new.counts.range_ns());
    ranges.is_some_and(|(base, new)| base.1 < new.0 || new.1 < base.0)
}

/// The change, as yet without a verdict.
pub(super) fn change([base, new]: &[Tally; 2]) -> Change {
    let means = base.mean_ns().filter(|&ns| ns > 0.0).zip(new.mean_ns());
    let test = means.and_then(|_| Welch::of(&base.times, &new.times));
    let interval = test.and_then(|test| test.ratio_interval());
    let is_enough = base.times.weight().min(new.times.weight()) >= FEWEST_RUNS as u64;
    Change {
        base: base.figures(),
        new: new.figures(),
        change_percent: means.map(|(base, new)| 100.0 * (new - base) / base),
        change_low_percent: interval.map(|[low, _]| 100.0 * (low - 1.0)),
        change_high_percent: interval.map(|[_, high]| 100.0 * (high - 1.0)),
        p_value: test.filter(|_| is_enough).map(|test| test.p_value()),
        adjusted_p_value: None,
        verdict: None,
    }
}

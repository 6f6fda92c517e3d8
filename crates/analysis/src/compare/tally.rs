//! Adds up each row over the runs of each side, and finds how it changed.

use super::FEWEST_RUNS;
use super::model::{Change, Figures};
use super::pairing::Pairing;
use super::samples::{Run, Sample};
use super::statistics::Welch;
use crate::Moments;
use crate::rules::is_device_work;
use rustc_hash::FxHashMap;

/// One row on one side.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    runs: usize,
    untimed_runs: usize,
    counts: Moments,
    times: Moments,
    estimated: bool,
}

impl Tally {
    fn add(&mut self, sample: Sample) {
        self.counts.add(sample.count, 1);
        self.add_time(sample.ns);
        self.estimated |= sample.estimated;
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

    fn figures(&self) -> Option<Figures> {
        (self.runs != 0).then(|| Figures {
            runs: self.runs,
            untimed_runs: self.untimed_runs,
            count: self.counts.mean_ns(),
            total_ns: self.times.mean_ns(),
            estimated: self.estimated,
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Tallies {
    pub(super) rows: Vec<[Tally; 2]>,
    pub(super) total: [Tally; 2],
    pub(super) wall: [Tally; 2],
}

impl Tallies {
    pub(super) fn of(sides: &[Vec<Run>; 2], pairing: &Pairing) -> Self {
        let mut all =
            Self { rows: vec![Default::default(); pairing.rows.len()], ..Self::default() };
        for (side, runs) in sides.iter().enumerate() {
            for run in runs {
                by_row(run, pairing).for_each(|(row, sample)| all.rows[row][side].add(sample));
                all.wall[side].add_time(run.wall_ns);
            }
            all.rows.iter_mut().for_each(|row| row[side].add_absences(runs.len()));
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
        all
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
    let means = base.times.mean_ns().filter(|&ns| ns > 0.0).zip(new.times.mean_ns());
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

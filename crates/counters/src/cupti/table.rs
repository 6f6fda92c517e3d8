//! Converts the hardware's samples for a trace: checks them, moves them to the host's clock, and
//! merges idle samples.

use super::image::Raw;
use super::plan::{Pass, Unit};
use kernelscope_trace::{Counter, Sample, Samples};

const ENOUGH_TO_JUDGE: u64 = 10;

#[derive(Debug)]
pub(super) struct Table {
    pass: Pass,
    samples: Samples,
    /// What to add to CUPTI's times.
    shift: u64,
    last_ns: u64,
    /// How many samples the table received, and how many it kept.
    counts: (u64, u64),
    /// The idle samples since the last busy sample, merged: start, end and values.
    idle: Option<(u64, u64, Vec<u64>)>,
}

impl Table {
    /// A table for `pass`, which is one of `all`.
    pub(super) fn new(
        device: &str,
        interval_ns: u64,
        pass: &Pass,
        all: &[Pass],
        shift: u64,
    ) -> Self {
        let names: Vec<_> = pass.0.iter().map(|column| column.counter.name()).collect();
        let mut samples = Samples::new(device, interval_ns, &names);
        let is_other = |&it: &Counter| {
            pass.position(it).is_none() && all.iter().any(|pass| pass.position(it).is_some())
        };
        let others = Counter::ALL.into_iter().filter(is_other);
        samples.other_columns = others.map(|it| it.name().into()).collect();
        Self { pass: pass.clone(), samples, shift, last_ns: 0, counts: (0, 0), idle: None }
    }

    /// Whether most of the samples so far were garbage.
    pub(super) fn is_unsound(&self) -> bool {
        self.counts.0 >= ENOUGH_TO_JUDGE && 2 * self.counts.1 < self.counts.0
    }

    fn values(&self, raw: &Raw) -> Option<Vec<u64>> {
        let value = |(at, &value): (usize, &f64)| {
            let value = match self.pass.0[at].unit {
                Unit::Count => value,
                Unit::PercentOfPeak => value / 100.0 * raw.to_ns.wrapping_sub(raw.from_ns) as f64,
            };
            (value >= 0.0 && value.is_finite()).then_some(value.round() as u64)
        };
        raw.values.iter().enumerate().map(value).collect()
    }

    /// Adds a sample, unless it is garbage. The first sample always is, because it covers the
    /// setup.
    pub(super) fn add(&mut self, raw: &Raw) {
        self.counts.0 += 1;
        if self.counts.0 == 1 {
            return;
        }
        let lengths = 1..=4 * self.samples.interval_ns;
        let is_sound = lengths.contains(&raw.to_ns.wrapping_sub(raw.from_ns));
        // CUPTI rounds each timestamp separately.
        let is_next = raw.from_ns.saturating_add(self.samples.interval_ns / 2) >= self.last_ns;
        let Some(values) = (is_sound && is_next).then(|| self.values(raw)).flatten() else {
            return;
        };
        let [from_ns, to_ns] = [raw.from_ns, raw.to_ns].map(|ns| ns.wrapping_add(self.shift));
        let is_zero = |counter| self.pass.position(counter).is_none_or(|at| values[at] == 0);
        let is_idle = is_zero(Counter::ActiveNs) && is_zero(Counter::SwitchCycles);
        self.last_ns = raw.to_ns;
        self.counts.1 += 1;
        match &mut self.idle {
            Some((_, until, sums)) if is_idle && *until == from_ns => {
                sums.iter_mut().zip(values).for_each(|(sum, it)| *sum = sum.saturating_add(it));
                *until = to_ns;
            }
            _ => {
                self.end_idle();
                match is_idle {
                    true => self.idle = Some((from_ns, to_ns, values)),
                    false => self.samples.push(Sample { from_ns, to_ns, values: &values }),
                }
            }
        }
    }

    fn end_idle(&mut self) {
        if let Some((from_ns, to_ns, values)) = self.idle.take() {
            self.samples.push(Sample { from_ns, to_ns, values: &values });
        }
    }

    /// The samples since the last call, if there are any.
    pub(super) fn take(&mut self) -> Option<Samples> {
        self.end_idle();
        Some(self.samples.take()).filter(|samples| samples.rows().len() != 0)
    }
}

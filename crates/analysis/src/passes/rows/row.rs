//! The running totals of one kind, name and device.

use crate::base::{Distribution, Sampled, has_bandwidth};
use crate::outcome::Outcome;
use crate::report::Operation;
use crate::row_index::Key;
use kernelscope_trace::{Event, Flags};

/// Durations that are kept one by one. Past this, large rows turn into histograms.
const EXACT_SAMPLES: u64 = 1 << 20;
/// A row with fewer durations than this takes little memory as it is.
const WORTH_COMPACTING: usize = 1024;
/// Among this many rows, even a row with this many durations takes too much.
const CROWD: (usize, usize) = (1 << 14, 96);

#[derive(Debug, Default)]
pub(crate) struct Row {
    on_device: bool,
    timed: u64,
    untimed: u64,
    failed: u64,
    unfinished: u64,
    invalid: u64,
    /// The timed batches of copies, and the copies in them.
    batches: u64,
    batched: u64,
    bytes: Option<u64>,
    /// The bytes and the time of the commands that have both.
    moved: (f64, f64),
    durations: Distribution,
    /// What the timed commands took, each counted once.
    timed_ns: u64,
    sampled: Sampled,
}

impl Row {
    #[inline(always)]
    pub(crate) fn add(&mut self, event: &Event, outcome: &Outcome, bytes: Option<u64>) {
        self.on_device |= event.flags().has(Flags::COMMAND);
        if let Some(bytes) = bytes {
            self.bytes = Some(self.bytes.unwrap_or(0).saturating_add(bytes));
        }
        if matches!(outcome, Outcome::Failed | Outcome::Unfinished) {
            self.sampled.lose(event.status().weight());
        }
        let tally = match outcome {
            Outcome::Timed(timing) => {
                let (ns, weight) = (timing.duration_ns, event.status().weight());
                self.durations.add(ns, weight.into());
                self.timed_ns = self.timed_ns.saturating_add(ns);
                if weight > 1 {
                    self.sampled.add(ns, weight);
                }
                if let Some(copies) = event.copies() {
                    self.batches += 1;
                    self.batched = self.batched.saturating_add(copies);
                }
                if let Some(bytes) = bytes {
                    self.moved.0 += f64::from(weight) * bytes as f64;
                    self.moved.1 += f64::from(weight) * ns as f64;
                }
                &mut self.timed
            }
            Outcome::Untimed => {
                if event.flags().has(Flags::SKIPPED) {
                    self.sampled.skip(event.count());
                }
                &mut self.untimed
            }
            Outcome::Failed | Outcome::Refused => &mut self.failed,
            Outcome::Unfinished => &mut self.unfinished,
            Outcome::Invalid => &mut self.invalid,
        };
        *tally = tally.saturating_add(event.count());
    }

    /// Adds launches that the device timed, each of which stands for itself alone.
    pub(super) fn add_launches(&mut self, durations_ns: &[u32]) {
        (self.on_device, self.timed) = (true, self.timed.saturating_add(durations_ns.len() as u64));
        self.timed_ns =
            self.timed_ns.saturating_add(durations_ns.iter().map(|&ns| u64::from(ns)).sum());
        self.durations.add_all(durations_ns);
    }

    /// Keeps a large row from growing, once all rows together have had `samples` durations.
    #[inline]
    pub(crate) fn bound_memory(&mut self, samples: u64) {
        self.bound_memory_among(samples, 1);
    }

    /// [`bound_memory`](Self::bound_memory), for one of this many rows.
    #[inline]
    pub(super) fn bound_memory_among(&mut self, samples: u64, rows: usize) {
        let least = if rows > CROWD.0 { CROWD.1 } else { WORTH_COMPACTING };
        if samples > EXACT_SAMPLES && self.durations.kept() >= least {
            self.durations.compact();
        }
    }

    /// What the commands that were skipped are estimated to have taken.
    pub(crate) fn skipped_ns(&self, operation: &Operation) -> u64 {
        operation.total_ns.map_or(0, |total| total - self.timed_ns)
    }

    /// How much longer than their median the skipped commands can have been, within the confidence interval.
    pub(crate) fn slack_ns(&self, operation: &Operation) -> u64 {
        let usual_ns = self.sampled.skipped_that_ran() * operation.p50_ns.unwrap_or(0.0);
        let high_ns = operation.total_high_ns.map_or(0, |high| high - self.timed_ns);
        high_ns.saturating_sub(usual_ns as u64)
    }

    /// The finished row, and whether its percentiles are exact.
    pub(crate) fn finish(&self, key: Key, labels: &[String]) -> (Operation, bool) {
        let Self { on_device, timed, untimed, failed, unfinished, invalid, bytes, moved, .. } =
            *self;
        let figures = self.durations.statistics();
        let rest = figures
            .and_then(|it| self.sampled.estimate((it.mean_ns, it.stddev_ns.unwrap_or(it.mean_ns))));
        let with_timed = |rest_ns: f64| self.timed_ns.saturating_add(rest_ns.round() as u64);
        let total_ns = figures.map(|_| with_timed(rest.map_or(0.0, |rest| rest.ns)));
        let mean_ns = match rest {
            None if !self.sampled.has_draws() => figures.map(|it| it.mean_ns),
            _ => total_ns.map(|ns| ns as f64 / (timed as f64 + self.sampled.skipped_that_ran())),
        };
        let percentile = rest.and_then(|_| self.durations.percentiles());
        let [[p50_low_ns, p50_high_ns], [p95_low_ns, p95_high_ns], [p99_low_ns, p99_high_ns]] =
            [0.5, 0.95, 0.99].map(|fraction| {
                let bounds =
                    self.sampled.percentile_bounds(fraction, self.durations.weight() as f64);
                bounds.map(|bound| Some(percentile.as_ref()?(bound?)))
            });
        let operation = Operation {
            kind: key.kind,
            name: key.name,
            role: key.role,
            device: key.device.map(|device| labels[device as usize].clone()),
            short_name: None,
            rank: None,
            communicates: false,
            rank_wait_ns: None,
            launch: None,
            device_ns: None,
            host_ns: None,
            page_fault_ns: None,
            label: None,
            variant: None,
            queue: None,
            process: None,
            thread: None,
            site: None,
            operator: None,
            module: None,
            remainder: false,
            mixes_variants: false,
            on_device,
            count: [timed, untimed, failed, unfinished, invalid]
                .into_iter()
                .fold(0, u64::saturating_add),
            timed,
            untimed,
            failed,
            unfinished,
            invalid,
            batches: self.batches,
            batched: self.batched,
            estimated: rest.is_some(),
            total_ns,
            steady_ns: None,
            total_low_ns: rest.map(|rest| with_timed(rest.low_ns)),
            total_high_ns: rest.map(|rest| with_timed(rest.high_ns)),
            min_ns: figures.map(|it| it.min_ns),
            mean_ns,
            max_ns: figures.map(|it| it.max_ns),
            stddev_ns: figures.and_then(|it| it.stddev_ns),
            p50_ns: figures.map(|it| it.p50_ns),
            p95_ns: figures.map(|it| it.p95_ns),
            p99_ns: figures.map(|it| it.p99_ns),
            p50_low_ns,
            p50_high_ns,
            p95_low_ns,
            p95_high_ns,
            p99_low_ns,
            p99_high_ns,
            bytes,
            gb_per_s: (has_bandwidth(key.kind) && moved.1 > 0.0).then(|| moved.0 / moved.1),
            call_mean_ns: None,
            call_max_ns: None,
            latency_mean_ns: None,
            latency_max_ns: None,
            first_launches: None,
            counters: None,
            stacks: Vec::new(),
        };
        (operation, figures.is_none_or(|it| it.exact))
    }
}

//! What an operation's commands cost to launch, with first launches apart.

use super::{Draft, Pass, without_overlays};
use crate::base::slot;
use crate::report::FirstLaunches;
use crate::resolve::{Novelty, ResolvedEvent};
use kernelscope_trace::Error;

/// A weighted mean, and a maximum.
#[derive(Clone, Copy, Default)]
struct Figure {
    total: u128,
    weight: u64,
    max: u64,
}

impl Figure {
    #[inline]
    fn add(&mut self, ns: Option<u64>, weight: u32) {
        if let Some(ns) = ns {
            self.total += u128::from(ns) * u128::from(weight);
            (self.weight, self.max) = (self.weight + u64::from(weight), self.max.max(ns));
        }
    }

    fn mean_and_max(self) -> (Option<f64>, Option<u64>) {
        (self.weight != 0).then(|| (self.total as f64 / self.weight as f64, self.max)).unzip()
    }

    fn total(self) -> Option<u64> {
        (self.weight != 0).then(|| self.total.try_into().unwrap_or(u64::MAX))
    }
}

/// By row. First launches are rare, and are kept apart so that the other launches touch less memory.
#[derive(Default)]
pub(super) struct LaunchCosts {
    /// The calls and the latencies.
    repeats: Vec<[Figure; 2]>,
    /// How many first launches there were, and their calls, latencies and durations.
    firsts: Vec<(u64, [Figure; 3])>,
}

impl Pass for LaunchCosts {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        for event in without_overlays(events) {
            let Some(row) = event.row else { continue };
            if event.setting.novelty == Novelty::First {
                let (count, figures) = slot(&mut self.firsts, row);
                *count += 1;
                let times = [event.call_ns(), event.latency_ns, event.duration_ns()];
                figures.iter_mut().zip(times).for_each(|(figure, ns)| figure.add(ns, 1));
            } else if event.ran_ns.is_some() {
                let [call, latency] = slot(&mut self.repeats, row);
                call.add(event.call_ns(), event.weight);
                latency.add(event.latency_ns, event.weight);
            }
        }
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        for ([call, latency], row) in self.repeats.iter().zip(&mut draft.report.operations) {
            (row.call_mean_ns, row.call_max_ns) = call.mean_and_max();
            (row.latency_mean_ns, row.latency_max_ns) = latency.mean_and_max();
        }
        for (&(count, figures), row) in self.firsts.iter().zip(&mut draft.report.operations) {
            let [call_ns, latency_ns, total_ns] = figures.map(Figure::total);
            row.first_launches =
                (count != 0).then_some(FirstLaunches { count, call_ns, latency_ns, total_ns });
        }
        Ok(())
    }
}

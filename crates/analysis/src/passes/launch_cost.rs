//! What an operation's commands cost to launch, with first launches apart.

use super::{Draft, Pass, without_overlays};
use crate::base::slot;
use crate::report::{FirstLaunches, Operation};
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

#[derive(Default)]
struct LaunchCost {
    call: Figure,
    latency: Figure,
    firsts: u64,
    /// The calls, latencies and durations of the first launches.
    first: [Figure; 3],
}

impl LaunchCost {
    #[inline]
    fn add(&mut self, event: &ResolvedEvent) {
        if event.setting.novelty == Novelty::First {
            self.firsts += 1;
            let times = [event.call_ns(), event.latency_ns, event.duration_ns()];
            self.first.iter_mut().zip(times).for_each(|(figure, ns)| figure.add(ns, 1));
        } else if event.ran_ns.is_some() {
            self.call.add(event.call_ns(), event.weight);
            self.latency.add(event.latency_ns, event.weight);
        }
    }

    fn describe(&self, operation: &mut Operation) {
        (operation.call_mean_ns, operation.call_max_ns) = self.call.mean_and_max();
        (operation.latency_mean_ns, operation.latency_max_ns) = self.latency.mean_and_max();
        let [call_ns, latency_ns, total_ns] = self.first.map(Figure::total);
        operation.first_launches = (self.firsts != 0).then_some(FirstLaunches {
            count: self.firsts,
            call_ns,
            latency_ns,
            total_ns,
        });
    }
}

/// One for each row.
#[derive(Default)]
pub(super) struct LaunchCosts(Vec<LaunchCost>);

impl Pass for LaunchCosts {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        for event in without_overlays(events) {
            if let Some(row) = event.row {
                slot(&mut self.0, row).add(event);
            }
        }
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        self.0.iter().zip(&mut draft.report.operations).for_each(|(cost, row)| cost.describe(row));
        Ok(())
    }
}

//! Counts what has happened, and summarises the state for statistics and health checks.

use super::loss::DeviceState;
use super::{Core, Shared};
use crate::log::ms;
use crate::{BreakerState, DriverError, Resource, ResourceKind, Statistics};
use std::collections::VecDeque;
use std::time::Duration;

/// How many recent operations the health check judges. A lifetime rate would hide a bad hour.
const RECENT: usize = 1000;

#[derive(Default)]
pub(super) struct Totals {
    operations: u64,
    failures: u64,
    time: Duration,
    /// The numbers of the recent operations that failed.
    recent_failures: VecDeque<u64>,
    pub(super) retries: u64,
    pub(super) device_recoveries: u64,
    pub(super) fallbacks: u64,
}

fn success_percent(operations: u64, failures: u64) -> Option<f64> {
    (operations != 0).then(|| 100.0 * (operations - failures) as f64 / operations as f64)
}

impl Totals {
    #[inline]
    pub(super) fn add(&mut self, succeeded: bool, time: Duration) {
        (self.operations, self.time) = (self.operations + 1, self.time.saturating_add(time));
        if !succeeded {
            self.failures += 1;
            if self.recent_failures.len() == RECENT {
                self.recent_failures.pop_front();
            }
            self.recent_failures.push_back(self.operations);
        }
    }

    fn recent_percent(&self) -> Option<f64> {
        let recent = self.operations.min(RECENT as u64);
        let failures =
            self.recent_failures.iter().filter(|&&it| it > self.operations - recent).count();
        success_percent(recent, failures as u64)
    }
}

/// What a health check needs to know.
pub(crate) struct Survey {
    pub(crate) offline: Option<DriverError>,
    pub(crate) breaker: BreakerState,
    /// The names of stuck operations and unused resources, for messages.
    pub(crate) stuck: Vec<String>,
    pub(crate) unused: Vec<String>,
    pub(crate) recent_percent: Option<f64>,
    pub(crate) events: usize,
}

impl Core {
    /// The callers' operations that have not settled, oldest first.
    pub(super) fn active(&self) -> Vec<&super::op::Op> {
        let is_probe = |stream: usize| self.streams.all[stream].tracked.is_hidden;
        let mut active: Vec<_> = self
            .ops
            .iter()
            .map(|(_, op)| op)
            .filter(|op| op.is_work() && !op.stream.is_some_and(is_probe))
            .collect();
        active.sort_unstable_by_key(|op| op.id);
        active
    }

    pub(super) fn resources(&self) -> Vec<Resource> {
        let mut resources: Vec<_> = self.all_tracked().map(|it| it.resource.clone()).collect();
        resources.sort_unstable_by_key(|it| it.id);
        resources
    }

    pub(super) fn statistics(&self) -> Statistics {
        let Totals { operations, failures, time, retries, device_recoveries, fallbacks, .. } =
            self.totals;
        let count = |kind| self.all_tracked().filter(|it| it.resource.kind == kind).count();
        Statistics {
            operations,
            failures,
            success_percent: success_percent(operations, failures),
            mean_ms: (operations != 0).then(|| ms(time) / operations as f64),
            active_operations: self.active().len(),
            retries,
            device_recoveries,
            fallbacks,
            breaker: self.breaker.state(self.now),
            resources: self.all_tracked().count() - self.events.live.len(),
            buffers: count(ResourceKind::Buffer),
            textures: count(ResourceKind::Texture),
            pipelines: count(ResourceKind::Pipeline),
            streams: self.streams.slots,
            memory_bytes: self.pool.allocated_bytes - self.pool.spare_bytes,
            pooled_bytes: self.pool.spare_bytes,
            events: self.events.live.len(),
            events_created: self.events.created,
            events_reused: self.events.reused,
            event_reuse_ratio: self.events.reuse_ratio(),
            uptime_s: self.opened.elapsed().as_secs_f64(),
        }
    }

    fn survey(&self) -> Survey {
        let is_older = |since: Duration, age| self.now.saturating_sub(since) > age;
        let stuck =
            self.active().into_iter().filter(|op| is_older(op.born, self.options.stuck_after));
        let unused = self.all_tracked().filter(|it| match it.resource.kind {
            // An idle stream is reclaimed anyway, and a library is used through its pipelines.
            ResourceKind::Queue | ResourceKind::Event => false,
            ResourceKind::Library
                if self
                    .pipelines
                    .iter()
                    .any(|(_, pipeline)| pipeline.library == it.resource.id) =>
            {
                false
            }
            _ => is_older(it.last_used, self.options.unused_after),
        });
        Survey {
            offline: if let DeviceState::Offline(why) = &self.device {
                Some(why.clone())
            } else {
                None
            },
            breaker: self.breaker.state(self.now),
            stuck: stuck.map(|op| format!("{:?}", op.job.label())).collect(),
            unused: unused.map(|it| it.resource.to_string()).collect(),
            recent_percent: self.totals.recent_percent(),
            events: self.events.live.len(),
        }
    }
}

impl Shared {
    fn inspect<T>(&self, at: impl FnOnce(&Core) -> T) -> T {
        let mut core = self.lock();
        core.step(self);
        core.leave_fast_path();
        at(&core)
    }

    pub(crate) fn statistics(&self) -> Statistics {
        self.inspect(Core::statistics)
    }

    pub(crate) fn resources(&self) -> Vec<Resource> {
        self.inspect(Core::resources)
    }

    pub(crate) fn survey(&self) -> Survey {
        self.inspect(Core::survey)
    }
}

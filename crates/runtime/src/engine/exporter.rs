//! Exports a runtime's events and its state to the live metrics.

use super::Shared;
use crate::{BreakerState, Error, Health, Result, Statistics};
use kernelscope_profiler::feed::{self, RuntimeFigures};
use kernelscope_profiler::{Session, Telemetry};
use std::sync::Arc;

const BREAKER: [(BreakerState, &str); 3] = [
    (BreakerState::Closed, "closed"),
    (BreakerState::Open, "open"),
    (BreakerState::HalfOpen, "half_open"),
];
const HEALTH: [Health; 5] =
    [Health::Healthy, Health::Warning, Health::Degraded, Health::Critical, Health::Offline];

/// The session that sends each of the runtime's events to the live metrics, even when the profile is full.
pub(super) struct Exporter(pub(super) Session);

impl Exporter {
    pub(super) fn open(telemetry: &Telemetry, name: &str) -> Result<Self> {
        telemetry.session(name).map(Self).map_err(Error::profiler)
    }

    /// Publishes the events that a caller adds to one of the runtime's sessions.
    pub(super) fn watch(&self, session: &Session) -> Result<()> {
        feed::publish_beside(session, &self.0).map_err(Error::profiler)
    }
}

impl Shared {
    pub(super) fn publish_state(self: &Arc<Self>, telemetry: &Telemetry) {
        let (this, last) = (Arc::downgrade(self), self.last_figures.clone());
        let gauges = move || last.get().cloned().or_else(|| Some(this.upgrade()?.figures()));
        feed::publish_runtime(telemetry, &self.options.name, gauges);
    }

    /// Keeps a closed runtime's counts for one more scrape or export, without its breaker or health
    /// state.
    pub(super) fn publish_end(&self, statistics: &Statistics) {
        _ = self.last_figures.set(counts(statistics));
    }

    fn figures(&self) -> RuntimeFigures {
        let (it, health) = (self.statistics(), self.health_without_probing());
        RuntimeFigures {
            breaker: BREAKER.map(|(state, name)| (name, state == it.breaker)).into(),
            health: HEALTH.map(|state| (state.name(), state == health)).into(),
            ..counts(&it)
        }
    }
}

fn counts(it: &Statistics) -> RuntimeFigures {
    RuntimeFigures {
        successes: it.operations - it.failures,
        failures: it.failures,
        active_operations: it.active_operations as u64,
        retries: it.retries,
        device_recoveries: it.device_recoveries,
        fallbacks: it.fallbacks,
        ..RuntimeFigures::default()
    }
}

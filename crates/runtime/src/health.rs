//! Checks whether the device works and the runtime is being used properly.

use crate::engine::{Shared, Survey};
use crate::error::require;
use crate::{
    BreakerState, DeviceInfo, Error, Pipeline, Resource, Result, Runtime, Source, Statistics,
    Stream, lock,
};
use serde::Serialize;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// A runtime's health, from best to worst.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Health {
    /// There is no issue.
    Healthy,
    /// Work is unaffected: resources are unused, events are near their limit, or the runtime is
    /// paused.
    Warning,
    /// Some work is affected: operations are stuck, or too many fail.
    Degraded,
    /// The device is not working: the probe failed, or the breaker is open.
    Critical,
    /// The device was lost and cannot be reopened.
    Offline,
}

impl Health {
    /// The name used in logs and reports.
    pub fn name(self) -> &'static str {
        ["healthy", "warning", "degraded", "critical", "offline"][self as usize]
    }
}

/// One thing that a health check found.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HealthIssue {
    /// `offline`, `breaker_open`, `probe_failed`, `stuck_operations`, `low_success_rate`,
    /// `unused_resources`, `high_event_usage` or `paused`.
    pub id: &'static str,
    /// The issue's severity.
    pub severity: Health,
    /// A sentence for people.
    pub message: String,
}

/// The result of a health check.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HealthReport {
    /// The worst issue's severity.
    pub health: Health,
    /// The issues, worst first.
    pub issues: Vec<HealthIssue>,
    /// How long the probe took from its submission to its checked result, if it succeeded.
    pub probe_ms: Option<f64>,
}

/// A full description of a runtime, for a bug report or a status page.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnostics {
    /// The device.
    pub device: DeviceInfo,
    /// A fresh health check.
    pub check: HealthReport,
    /// The runtime's statistics.
    pub statistics: Statistics,
    /// The live resources.
    pub resources: Vec<Resource>,
}

impl Diagnostics {
    /// The diagnostics as one line of JSON, with the fields' names as keys.
    pub fn to_json(&self) -> String {
        // No field can fail to serialise.
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// The stream and the pipeline that health checks use. No statistic counts them.
#[derive(Debug)]
pub(crate) struct Probe {
    stream: Stream,
    pipeline: Pipeline,
}

const PROBE: &str = "kernelscope_probe";
const PROBE_THREADS: usize = 64;

fn probe_source() -> Source {
    let opencl = "kernel void kernelscope_probe(global uint *out, uint seed) {
        out[get_global_id(0)] = seed ^ (uint)get_global_id(0);
    }";
    let metal = "kernel void kernelscope_probe(device uint *out [[buffer(0)]], constant uint &seed [[buffer(1)]],
                                               uint i [[thread_position_in_grid]]) {
        out[i] = seed ^ i;
    }";
    Source::new().opencl(opencl).metal(metal).cpu(PROBE, 2, |arguments| {
        let seed = arguments.constant::<u32>(1)?;
        (0..).zip(arguments.output(0)?).for_each(|(thread, out): (u32, _)| *out = seed ^ thread);
        Ok(())
    })
}

/// The first few of `all`, and the number of the rest.
fn some_of(all: &[String]) -> String {
    let more = all.len().saturating_sub(3);
    all[..all.len() - more].join(", ")
        + &if more == 0 { String::new() } else { format!(" and {more} more") }
}

fn worst(issues: &[HealthIssue]) -> Health {
    issues.first().map_or(Health::Healthy, |worst| worst.severity)
}

impl Shared {
    /// What is wrong, worst first.
    fn issues(&self, probe_failure: Option<String>, is_paused: bool) -> Vec<HealthIssue> {
        let options = &self.options;
        let Survey { offline, breaker, stuck, unused, recent_percent, events } = self.survey();

        let mut issues = Vec::new();
        let mut note = |id, severity, message| issues.push(HealthIssue { id, severity, message });
        if let Some(why) = offline {
            note("offline", Health::Offline, format!("the device cannot be reopened: {why}"));
        }
        if breaker != BreakerState::Closed {
            note("breaker_open", Health::Critical, "the device has failed repeatedly".into());
        }
        if let Some(why) = probe_failure {
            note("probe_failed", Health::Critical, format!("the probe kernel failed: {why}"));
        }
        if !stuck.is_empty() {
            let message =
                format!("unfinished after {:?}: {}", options.stuck_after, some_of(&stuck));
            note("stuck_operations", Health::Degraded, message);
        }
        if let Some(percent) = recent_percent.filter(|&it| it < options.healthy_percent) {
            note(
                "low_success_rate",
                Health::Degraded,
                format!("{percent:.1}% of recent operations succeeded"),
            );
        }
        if !unused.is_empty() {
            let message = format!("unused for {:?}: {}", options.unused_after, some_of(&unused));
            note("unused_resources", Health::Warning, message);
        }
        if events > options.event_warning {
            let message = format!("{events} of {} events are alive", options.max_events);
            note("high_event_usage", Health::Warning, message);
        }
        if is_paused {
            note(
                "paused",
                Health::Warning,
                "the runtime is paused, so the device was not probed".into(),
            );
        }
        issues
    }

    /// The health that a check would find, if its probe gave the same result as the last one.
    pub(crate) fn health_without_probing(&self) -> Health {
        let failure = self.probe_failed.load(Ordering::Relaxed).then(String::new);
        worst(&self.issues(failure, self.is_paused()))
    }
}

impl Runtime {
    /// Runs a kernel whose result no earlier run can have left in memory, and checks it.
    fn probe(&self) -> Result<Duration> {
        let (shared, mut kept) = (&self.shared, lock(&self.probe));
        let Probe { stream, pipeline } = match &mut *kept {
            Some(probe) => probe,
            none => {
                let library = shared.compile(probe_source())?;
                library.hide();
                let pipeline = crate::Library(library.into()).pipeline(PROBE)?;
                pipeline.0.handle.hide();
                none.insert(Probe { stream: Stream(shared.probe_stream().into()), pipeline })
            }
        };
        let (out, seed) = (crate::Buffer::<u32>::hidden(shared, PROBE_THREADS)?, fastrand::u32(..));
        let mut encoder = self.encoder();
        encoder.pipeline(pipeline)?.bind(0, out.output())?.constant(1, seed)?;
        encoder.dispatch([PROBE_THREADS, 1, 1], [1; 3])?;
        let began = std::time::Instant::now();
        let (kernel, download) =
            (stream.submit(encoder.end().repeatable())?, stream.submit(out.download())?);
        let found = download.wait_timeout(shared.options.probe_timeout);
        // The kernel's own error says more than the download's.
        let found = found.map_err(|error| match error {
            Error::ContentsLost { .. } => kernel.wait().err().unwrap_or(error),
            other => other,
        })?;
        let is_right =
            (0..).zip(found.value).all(|(thread, found): (u32, _)| found == seed ^ thread);
        require!(is_right, "the device gave a wrong result");
        Ok(began.elapsed())
    }

    /// Runs a probe kernel on the device, unless the runtime is paused, and looks for other trouble.
    ///
    /// The probe is retried like any operation, but never uses the CPU fallback. Once an open
    /// breaker's wait is over, the probe can be the operation that closes the breaker.
    ///
    #[doc = setting!()]
    /// assert_eq!(runtime.check_health().health, Health::Healthy);
    /// assert!(runtime.diagnostics().to_json().contains(r#""health":"healthy""#));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn check_health(&self) -> HealthReport {
        let probed = if self.is_paused() { Err(Error::Paused) } else { self.probe() };
        let failure = probed.as_ref().err();
        let failure = failure.filter(|it| !matches!(it, Error::BreakerOpen(_) | Error::Paused));
        self.shared.probe_failed.store(failure.is_some(), Ordering::Relaxed);
        let issues =
            self.shared.issues(failure.map(Error::to_string), matches!(probed, Err(Error::Paused)));
        if !issues.is_empty() {
            self.shared.log.health_check_failed(issues.len());
        }
        HealthReport { health: worst(&issues), issues, probe_ms: probed.ok().map(crate::log::ms) }
    }

    /// Checks health, and gathers everything else that describes the runtime.
    pub fn diagnostics(&self) -> Diagnostics {
        let (check, statistics, device) =
            (self.check_health(), self.statistics(), self.device().clone());
        let log = self.shared.log;
        log.usage(&statistics);
        log.diagnostic_report_generated(
            check.health.name(),
            device.architecture.name(),
            statistics.active_operations,
        );
        Diagnostics { device, check, statistics, resources: self.resources() }
    }
}

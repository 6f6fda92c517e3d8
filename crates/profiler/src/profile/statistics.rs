//! A profile's figures, in types that the library can keep stable.

use crate::{KernelCounters, Kind};
use kernelscope_analysis::timeline::{Overview, Totals};
use std::time::Duration;

/// The figures of a [`Profile`](crate::Profile) or a [`Reader`](crate::Reader), as `kernelscope report` computes them.
///
/// ```
/// use kernelscope::{Kind, Operation, Session};
/// use std::time::Duration;
///
/// let session = Session::begin("builds")?;
/// for ns in [100, 200, 600] {
///     session.record(Operation::new(Kind::Compile, "blur.cl"), Duration::from_nanos(ns))?;
/// }
/// let profile = session.end()?;
/// let times = profile.statistics().operation(Kind::Compile, "blur.cl").unwrap().durations.unwrap();
/// assert_eq!((times.total_ns, times.mean_ns, times.median_ns), (900, 300.0, 200.0));
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Statistics {
    /// The time from the start of the recording to its end.
    pub wall_time: Option<Duration>,
    /// The number of events, excluding calls that a driver refused.
    pub event_count: u64,
    /// The share of the wall time in which any device was busy, from 0 to 100. It is `None` if a limit on
    /// the trace's size or the session's events ended the timing early.
    pub utilization_percent: Option<f64>,
    /// Whether the utilisation includes an estimate for commands that sampling skipped.
    pub utilization_estimated: bool,
    /// Each device, by name.
    pub devices: Vec<DeviceUse>,
    /// One summary for each kind.
    pub by_kind: Vec<Summary>,
    /// One summary for each kind and name, in that order.
    pub by_name: Vec<Summary>,
}

/// How long one device was busy. A device that has no timed command has no figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DeviceUse {
    /// The device's name.
    pub name: String,
    /// The device's [id](crate::ProfiledEvent::device_id).
    pub id: Option<String>,
    /// The time within the session in which at least one of the device's commands ran.
    pub busy: Option<Duration>,
    /// `busy` as a share of the wall time, from 0 to 100, unless a limit ended the timing early.
    pub utilization_percent: Option<f64>,
}

/// The figures of one kind, or of one kind and name, over all threads and devices.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// The kind.
    pub kind: Kind,
    /// The name, or `None` in the summary of a whole kind.
    pub name: Option<String>,
    /// The number of events: the sum of the five counts that follow.
    pub count: u64,
    /// The events that gave a trusted duration.
    pub timed: u64,
    /// The events that were only counted.
    pub untimed: u64,
    /// The events that ended in an error.
    pub failed: u64,
    /// The events that had not ended when the session did.
    pub unfinished: u64,
    /// The events with missing or impossible timestamps.
    pub invalid: u64,
    /// The statistics of the timed events, if there are any. A batch of copies gives one duration.
    pub durations: Option<Durations>,
    /// The part of a kernel's or a migration's time in which page faults were being served.
    pub page_fault_ns: Option<u64>,
    /// The bytes worked on, for the kinds that move, map, allocate or release memory.
    pub bytes: Option<u64>,
    /// The bytes of the timed transfers over their time, in 10⁹ bytes a second.
    pub gb_per_s: Option<f64>,
    /// The hardware counters of a named kernel that ran on one device, if that device was sampled.
    pub counters: Option<KernelCounters>,
}

/// The distribution of some durations. Percentiles interpolate at rank p(n − 1), as NumPy's do.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Durations {
    /// The sum.
    pub total_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// The mean.
    pub mean_ns: f64,
    /// The median.
    pub median_ns: f64,
    /// The 95th percentile.
    pub p95_ns: f64,
    /// The 99th percentile.
    pub p99_ns: f64,
    /// The sample standard deviation, which needs at least two durations.
    pub stddev_ns: Option<f64>,
    /// The standard deviation over the mean.
    pub coefficient_of_variation: Option<f64>,
    /// Whether the percentiles are exact. Past about a million events they are within 0.5%.
    pub percentiles_exact: bool,
    /// Whether only a sample was timed, so that the total is scaled from it.
    pub estimated: bool,
}

impl Durations {
    fn of(totals: &Totals) -> Option<Self> {
        let row = &totals.row;
        Some(Self {
            total_ns: row.total_ns?,
            min_ns: row.min_ns?,
            max_ns: row.max_ns?,
            mean_ns: row.mean_ns?,
            median_ns: row.p50_ns?,
            p95_ns: row.p95_ns?,
            p99_ns: row.p99_ns?,
            stddev_ns: row.stddev_ns,
            coefficient_of_variation: totals.coefficient_of_variation(),
            percentiles_exact: totals.exact,
            estimated: row.estimated,
        })
    }
}

impl Summary {
    pub(crate) fn of(totals: &Totals, is_named: bool) -> Self {
        let row = &totals.row;
        Self {
            kind: Kind::of(row.kind),
            name: is_named.then(|| row.name.clone()),
            count: row.count,
            page_fault_ns: row.page_fault_ns,
            timed: row.timed,
            untimed: row.untimed,
            failed: row.failed,
            unfinished: row.unfinished,
            invalid: row.invalid,
            durations: Durations::of(totals),
            bytes: row.bytes,
            gb_per_s: row.gb_per_s,
            counters: row.counters.as_deref().map(KernelCounters::of),
        }
    }
}

impl Statistics {
    pub(crate) fn of(overview: &Overview) -> Self {
        let devices = overview.devices.iter().map(|(name, used)| DeviceUse {
            name: name.clone(),
            id: overview.device_ids.get(name).cloned(),
            busy: used.busy_ns.map(Duration::from_nanos),
            utilization_percent: used.utilization_percent,
        });
        Self {
            wall_time: overview.report.wall_ns.map(Duration::from_nanos),
            event_count: overview.event_count,
            utilization_percent: overview.any_device.utilization_percent,
            utilization_estimated: overview.any_device.estimated,
            devices: devices.collect(),
            by_kind: overview.by_kind.iter().map(|it| Summary::of(it, false)).collect(),
            by_name: overview.by_name.iter().map(|it| Summary::of(it, true)).collect(),
        }
    }

    /// The summary of a kind, if there was any event of it.
    pub fn kind(&self, kind: Kind) -> Option<&Summary> {
        self.by_kind.iter().find(|it| it.kind == kind)
    }

    /// The summary of a kind and name, if there was any event of it. Ranges that differ only in a
    /// labelled id, such as `request id=7`, share one summary.
    pub fn operation(&self, kind: Kind, name: &str) -> Option<&Summary> {
        let name = &*kernelscope_analysis::row_name(kind.stored(), name);
        self.by_name.iter().find(|it| it.kind == kind && it.name.as_deref() == Some(name))
    }
}

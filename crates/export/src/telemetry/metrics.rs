//! The metrics, with their names and labels. The names and labels are a stable interface.
#![cfg_attr(not(all(feature = "otlp", feature = "prometheus")), allow(dead_code))]

use kernelscope_analysis::live::{Bucket, DeviceTotals, Series, Snapshot};

/// Every figure that is published at one moment.
#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// The operations and the devices.
    pub totals: Snapshot,
    /// The runtimes, each with a unique name.
    pub runtimes: Vec<RuntimeFigures>,
}

/// The state and the counters that a runtime reports.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs, reason = "each field is explained by its metric's help text")]
pub struct RuntimeFigures {
    pub name: String,
    /// Each state, with whether it is the current state. The list is empty once the runtime has closed.
    pub breaker: Vec<(&'static str, bool)>,
    pub health: Vec<(&'static str, bool)>,
    pub successes: u64,
    pub failures: u64,
    pub active_operations: u64,
    pub retries: u64,
    pub device_recoveries: u64,
    pub fallbacks: u64,
}

pub(super) type Labels = Vec<(&'static str, String)>;
type Points<T> = fn(&Figures) -> Vec<(Labels, T)>;

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Counter(Points<f64>),
    Gauge(Points<f64>),
    Histogram(Points<Vec<Bucket>>),
}

#[derive(Debug)]
pub(super) struct Metric {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) kind: Kind,
}

pub(super) const METRICS: &[Metric] = &[
    Metric {
        name: "kernelscope_operation_duration_seconds",
        help: "How long operations took: commands by the device's clock, and calls by the host's.",
        kind: Kind::Histogram(|figures| {
            let points = of_series(figures, |it| (it.timed != 0).then(|| it.buckets.to_vec()));
            marked_if_estimated(figures, points)
        }),
    },
    Metric {
        name: "kernelscope_operations_total",
        help: "Commands and calls that the driver accepted, by what became of them.",
        kind: Kind::Counter(|figures| {
            split(of_series(figures, |it| Some(it.outcomes())), "outcome", |count| count as f64)
        }),
    },
    Metric {
        name: "kernelscope_operation_bytes_total",
        help: "Bytes that operations moved, filled, mapped, allocated or freed.",
        kind: Kind::Counter(|figures| of_series(figures, |it| Some(it.bytes? as f64))),
    },
    Metric {
        name: "kernelscope_refused_calls_total",
        help: "Calls that the driver refused.",
        kind: Kind::Counter(|figures| of_series(figures, |it| Some(it.refused as f64))),
    },
    // If an operation's first call fails, its series never reads zero, so `increase()` misses the failure.
    Metric {
        name: "kernelscope_errors_total",
        help: "Refused calls and failed commands, of all operations. It is there from the start.",
        kind: Kind::Counter(|figures| {
            let series = &figures.totals.series;
            let sum =
                |of: fn(&Series) -> u64| series.iter().fold(0.0, |sum, it| sum + of(it) as f64);
            let sums = [("refused", sum(|it| it.refused)), ("failed", sum(|it| it.failed))];
            split(vec![(Vec::new(), sums)], "error", |sum| sum)
        }),
    },
    Metric {
        name: "kernelscope_device_busy_seconds_total",
        help: "Time during which the device ran a command. Its rate is the device's utilisation.",
        kind: Kind::Counter(|figures| {
            marked_if_estimated(figures, of_devices(figures, |it| Some(it.busy_ns? as f64 / 1e9)))
        }),
    },
    Metric {
        name: "kernelscope_device_memory_bytes",
        help: "Device memory that is allocated and not yet freed.",
        kind: Kind::Gauge(|figures| {
            let mut points = of_devices(figures, |it| Some(it.memory_bytes? as f64));
            points.extend(figures.totals.shared_memory_bytes.map(|it| (Vec::new(), it as f64)));
            points
        }),
    },
    Metric {
        name: "kernelscope_device_clock_wrong",
        help: "1 if the device's clock was found to stand still, or not to count nanoseconds.",
        kind: Kind::Gauge(|figures| of_devices(figures, |it| Some(it.is_clock_wrong.into()))),
    },
    Metric {
        name: "kernelscope_dropped_events_total",
        help: "Events that were lost for want of room, and are in no other metric.",
        kind: Kind::Counter(|figures| vec![(Vec::new(), figures.totals.dropped as f64)]),
    },
    Metric {
        name: "kernelscope_recording_failed",
        help: "1 once a failure has turned recording off in any process.",
        kind: Kind::Gauge(|figures| vec![(Vec::new(), figures.totals.failure.is_some().into())]),
    },
    Metric {
        name: "kernelscope_runtime_breaker_state",
        help: "1 for the state that the circuit breaker is in.",
        kind: Kind::Gauge(|all| {
            split(of_runtimes(all, |it| it.breaker.clone()), "state", f64::from)
        }),
    },
    Metric {
        name: "kernelscope_runtime_health",
        help: "1 for the runtime's health.",
        kind: Kind::Gauge(|all| {
            split(of_runtimes(all, |it| it.health.clone()), "state", f64::from)
        }),
    },
    Metric {
        name: "kernelscope_runtime_results_total",
        help: "Submitted operations that have their result, after any recovery.",
        kind: Kind::Counter(|all| {
            let results =
                |it: &RuntimeFigures| [("success", it.successes), ("failure", it.failures)];
            split(of_runtimes(all, results), "result", |count| count as f64)
        }),
    },
    Metric {
        name: "kernelscope_runtime_active_operations",
        help: "Submitted operations that have no result yet.",
        kind: Kind::Gauge(|all| of_runtimes(all, |it| it.active_operations as f64)),
    },
    Metric {
        name: "kernelscope_runtime_retries_total",
        help: "Retries after transient errors and after freeing memory.",
        kind: Kind::Counter(|all| of_runtimes(all, |it| it.retries as f64)),
    },
    Metric {
        name: "kernelscope_runtime_device_recoveries_total",
        help: "Times that a lost device was reopened.",
        kind: Kind::Counter(|all| of_runtimes(all, |it| it.device_recoveries as f64)),
    },
    Metric {
        name: "kernelscope_runtime_fallbacks_total",
        help: "Operations that were given to the CPU fallback.",
        kind: Kind::Counter(|all| of_runtimes(all, |it| it.fallbacks as f64)),
    },
];

fn device_labels(device: &DeviceTotals) -> Labels {
    let identity = device.label.identity.clone().map(|it| ("device_id", it));
    [("device", device.label.name.clone())].into_iter().chain(identity).collect()
}

fn of_devices(figures: &Figures, value: fn(&DeviceTotals) -> Option<f64>) -> Vec<(Labels, f64)> {
    figures.totals.devices.iter().filter_map(|it| Some((device_labels(it), value(it)?))).collect()
}

fn of_series<T>(figures: &Figures, value: impl Fn(&Series) -> Option<T>) -> Vec<(Labels, T)> {
    let point = |series: &Series| {
        let mut labels = vec![("kind", series.kind.clone()), ("name", series.name.clone())];
        let device = series.device.and_then(|at| figures.totals.devices.get(at));
        labels.extend(device.into_iter().flat_map(device_labels));
        Some((labels, value(series)?))
    };
    figures.totals.series.iter().filter_map(point).collect()
}

fn of_runtimes<T>(figures: &Figures, value: impl Fn(&RuntimeFigures) -> T) -> Vec<(Labels, T)> {
    figures.runtimes.iter().map(|it| (vec![("runtime", it.name.clone())], value(it))).collect()
}

/// Splits each point into one point per part. `label` is added, with the part's name as its value.
fn split<T>(
    points: Vec<(Labels, impl IntoIterator<Item = (&'static str, T)>)>,
    label: &'static str,
    number: fn(T) -> f64,
) -> Vec<(Labels, f64)> {
    let mut all = Vec::new();
    for (labels, parts) in points {
        let with = |part: &str| [&labels[..], &[(label, part.into())]].concat();
        all.extend(parts.into_iter().map(|(part, value)| (with(part), number(value))));
    }
    all
}

fn marked_if_estimated<T>(figures: &Figures, mut points: Vec<(Labels, T)>) -> Vec<(Labels, T)> {
    if figures.totals.estimated {
        points.iter_mut().for_each(|(labels, _)| labels.push(("estimated", "true".into())));
    }
    points
}

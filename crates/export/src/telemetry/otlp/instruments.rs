//! Updates the SDK's instruments from the figures, just before each export.
//!
//! The SDK does not accept an aggregated histogram. So each bucket's new durations are recorded at their
//! mean, which keeps the bucket's count and the sum as measured. The minimum and the maximum are not sent.

use crate::telemetry::metrics::{Kind, Labels, METRICS, Metric};
use crate::telemetry::{Figures, Source};
use kernelscope_analysis::live::{BOUNDS_NS, Bucket};
use opentelemetry::metrics::{Counter, Histogram, MeterProvider};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::metrics::{
    Aggregation, Instrument, InstrumentKind, SdkMeterProvider, Stream,
};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// More points than the live metrics allow any metric, so the SDK never merges points into an overflow point.
const MAX_POINTS: usize = 10_000;

pub(super) fn view(instrument: &Instrument) -> Option<Stream> {
    let mut stream = Stream::builder().with_cardinality_limit(MAX_POINTS);
    if instrument.kind() == InstrumentKind::Histogram {
        stream = stream.with_aggregation(Aggregation::ExplicitBucketHistogram {
            boundaries: BOUNDS_NS.map(|ns| ns as f64 / 1e9).into(),
            record_min_max: false,
        });
    }
    stream.build().ok()
}

fn unit(metric: &Metric) -> &'static str {
    match metric.name.trim_end_matches("_total").rsplit('_').next() {
        Some("seconds") => "s",
        Some("bytes") => "By",
        _ => "",
    }
}

fn attributes(labels: Labels) -> Vec<KeyValue> {
    labels.into_iter().map(|(name, value)| KeyValue::new(name, value)).collect()
}

/// Adds the difference between two snapshots to an instrument.
type Updater = Box<dyn Fn(&Figures, &Figures) + Send + Sync>;

pub(super) struct Instruments {
    source: Source,
    updaters: Vec<Updater>,
    latest: Mutex<Figures>,
}

impl std::fmt::Debug for Instruments {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Instruments").finish_non_exhaustive()
    }
}

fn count(counter: &Counter<f64>, [earlier, now]: [Vec<(Labels, f64)>; 2]) {
    let earlier = FxHashMap::from_iter(earlier);
    for (labels, value) in now {
        // A counter falls only if a new runtime has the name of a runtime that was forgotten.
        let before = earlier.get(&labels).copied().filter(|&it| it <= value).unwrap_or(0.0);
        counter.add(value - before, &attributes(labels));
    }
}

fn replay(histogram: &Histogram<f64>, [earlier, now]: [Vec<(Labels, Vec<Bucket>)>; 2]) {
    let earlier = FxHashMap::from_iter(earlier);
    for (labels, buckets) in now {
        let before = earlier.get(&labels);
        let bound = histogram.bind(&attributes(labels));
        for (at, bucket) in buckets.into_iter().enumerate() {
            let new = bucket.since(before.map(|it| it[at]).unwrap_or_default());
            if let Some(mean_ns) = new.mean_ns() {
                (0..new.count).for_each(|_| bound.record(mean_ns / 1e9));
            }
        }
    }
}

impl Instruments {
    pub(super) fn register(provider: &SdkMeterProvider, source: Source) -> Arc<Self> {
        let scope = InstrumentationScope::builder("kernelscope");
        let meter =
            provider.meter_with_scope(scope.with_version(env!("CARGO_PKG_VERSION")).build());
        let updater = |metric: &Metric| -> Option<Updater> {
            let Metric { name, help, kind } = *metric;
            match kind {
                Kind::Counter(points) => {
                    let counter = meter.f64_counter(name).with_description(help);
                    let counter = counter.with_unit(unit(metric)).build();
                    Some(Box::new(move |from, to| count(&counter, [from, to].map(points))))
                }
                Kind::Histogram(points) => {
                    let histogram = meter.f64_histogram(name).with_description(help);
                    let histogram = histogram.with_unit(unit(metric)).build();
                    Some(Box::new(move |from, to| replay(&histogram, [from, to].map(points))))
                }
                Kind::Gauge(_) => None,
            }
        };
        let updaters = METRICS.iter().filter_map(updater).collect();
        let this = Arc::new(Self { latest: Mutex::new(source()), source, updaters });

        // Callbacks run in the order of registration, before anything is collected.
        let mut is_first = true;
        for metric in METRICS {
            let Kind::Gauge(points) = metric.kind else { continue };
            let (this, refreshes) = (Arc::downgrade(&this), std::mem::take(&mut is_first));
            let gauge = meter.f64_observable_gauge(metric.name).with_description(metric.help);
            let gauge = gauge.with_unit(unit(metric)).with_callback(move |gauge| {
                let Some(this) = this.upgrade() else { return };
                if refreshes {
                    this.refresh();
                }
                for (labels, value) in points(&this.latest()) {
                    gauge.observe(value, &attributes(labels));
                }
            });
            gauge.build();
        }
        this
    }

    fn latest(&self) -> MutexGuard<'_, Figures> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Brings the counters and the histograms up to date.
    pub(super) fn refresh(&self) {
        let (mut latest, now) = (self.latest(), (self.source)());
        self.updaters.iter().for_each(|updater| updater(&latest, &now));
        *latest = now;
    }
}

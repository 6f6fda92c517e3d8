//! The metrics in Prometheus's text format.

mod server;

pub use server::{Server, listen};

use super::Figures;
use super::metrics::{Kind, Labels, METRICS, Metric};
use kernelscope_analysis::live::{BOUNDS_NS, Bucket};
use prometheus::proto::{self, MetricType};

/// The response body for a scrape.
pub fn text(figures: &Figures) -> String {
    let families: Vec<_> = METRICS.iter().filter_map(|metric| family(metric, figures)).collect();
    // The encoder refuses only a family with no name or no points.
    prometheus::TextEncoder::new().encode_to_string(&families).unwrap_or_default()
}

fn family(metric: &Metric, figures: &Figures) -> Option<proto::MetricFamily> {
    let (kind, points) = match metric.kind {
        Kind::Counter(points) => (
            MetricType::COUNTER,
            each(points(figures), |point, value| {
                let mut counter = proto::Counter::default();
                counter.set_value(value);
                point.set_counter(counter);
            }),
        ),
        Kind::Gauge(points) => (
            MetricType::GAUGE,
            each(points(figures), |point, value| {
                let mut gauge = proto::Gauge::default();
                gauge.set_value(value);
                point.set_gauge(gauge);
            }),
        ),
        Kind::Histogram(points) => (
            MetricType::HISTOGRAM,
            each(points(figures), |point, buckets| point.set_histogram(histogram(&buckets))),
        ),
    };
    (!points.is_empty()).then(|| {
        let mut family = proto::MetricFamily::default();
        family.set_name(metric.name.into());
        family.set_help(metric.help.into());
        family.set_field_type(kind);
        family.set_metric(points);
        family
    })
}

fn each<T>(points: Vec<(Labels, T)>, fill: fn(&mut proto::Metric, T)) -> Vec<proto::Metric> {
    let pair = |(name, value): (&str, String)| {
        let mut pair = proto::LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value);
        pair
    };
    let point = |(labels, value): (Labels, T)| {
        let mut point = proto::Metric::from_label(labels.into_iter().map(pair).collect());
        fill(&mut point, value);
        point
    };
    points.into_iter().map(point).collect()
}

fn histogram(buckets: &[Bucket]) -> proto::Histogram {
    let (mut histogram, mut cumulative) = (proto::Histogram::default(), 0);
    let bounded = BOUNDS_NS.iter().zip(buckets).map(|(&bound_ns, bucket)| {
        cumulative += bucket.count;
        let mut bounded = proto::Bucket::default();
        bounded.set_upper_bound(bound_ns as f64 / 1e9);
        bounded.set_cumulative_count(cumulative);
        bounded
    });
    histogram.set_bucket(bounded.collect());
    histogram.set_sample_count(buckets.iter().map(|it| it.count).sum());
    histogram.set_sample_sum(buckets.iter().map(|it| it.total_ns).sum::<u128>() as f64 / 1e9);
    histogram
}

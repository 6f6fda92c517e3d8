//! Operation metrics and their registry.

use crate::support::{assert_close, seeded};
use kernelscope::{MetricsRegistry, OperationMetrics};
use proptest::prelude::*;
use std::time::Duration;

#[test]
fn no_executions_give_no_figures() {
    let it = OperationMetrics::new("idle").snapshot();
    assert_eq!(
        (it.executions, it.total, it.success_percent, it.variance_ms2),
        (0, Duration::ZERO, None, None)
    );
    assert_eq!(
        ([it.mean, it.min, it.max], it.to_string().as_str()),
        ([None; 3], "idle: 0 executions")
    );
}

#[test]
fn threads_lose_no_execution() {
    let registry = MetricsRegistry::new();
    let work = || {
        (1..=5000).for_each(|us| registry.record("shared", Duration::from_micros(us), us % 4 != 0))
    };
    std::thread::scope(|scope| (0..24).for_each(|_| _ = scope.spawn(work)));
    let it = registry.report().remove(0);
    assert_eq!((it.executions, it.successes, it.success_percent), (120_000, 90_000, Some(75.0)));
    assert_eq!(
        [it.min, it.mean, it.max],
        [1_000, 2_500_500, 5_000_000].map(|ns| Some(Duration::from_nanos(ns)))
    );
    assert_close(it.variance_ms2.unwrap(), (5000.0 * 5000.0 - 1.0) / 12.0 / 1e6);
}

#[test]
fn a_reset_keeps_the_metrics_that_callers_hold() {
    let registry = MetricsRegistry::new();
    let held = registry.get("held");
    held.record(Duration::from_secs(9), false);
    registry.reset();
    held.record(Duration::from_secs(1), true);
    let it = registry.report().remove(0);
    assert_eq!((it.executions, it.successes, it.max), (1, 1, Some(Duration::from_secs(1))));
}

#[test]
fn absurd_use_saturates() {
    let registry = MetricsRegistry::new();
    registry.record("for ever", Duration::MAX, false);
    for _ in 0..200 {
        registry.merge(&registry);
        registry.record("for ever", Duration::MAX, false);
    }
    assert_eq!(
        (registry.report()[0].executions, registry.report()[0].total),
        (u64::MAX, Duration::MAX)
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn merged_parts_give_the_exact_figures_however_large_the_times(
        runs in prop::collection::vec((0..50_u64, any::<bool>(), 0..3_usize), 1..80),
        base in prop_oneof![Just(0), 0..1_u64 << 62],
    ) {
        let parts = [(); 3].map(|()| MetricsRegistry::new());
        runs.iter().for_each(|&(ns, success, part)| parts[part].record("op", Duration::from_nanos(base + ns), success));
        let whole = MetricsRegistry::new();
        parts.iter().for_each(|part| whole.merge(part));
        let it = whole.report().remove(0);

        let (count, sum) = (runs.len() as u64, runs.iter().map(|it| it.0).sum::<u64>());
        let squares: u64 = runs.iter().map(|it| it.0 * it.0).sum();
        assert_close(it.variance_ms2.unwrap(), (count * squares - sum * sum) as f64 / (count * count) as f64 / 1e12);
        prop_assert_eq!(it.total.as_nanos(), u128::from(base) * u128::from(count) + u128::from(sum));
        prop_assert_eq!((it.executions, it.successes), (count, runs.iter().filter(|it| it.1).count() as u64));
        prop_assert_eq!(it.min, runs.iter().map(|it| Duration::from_nanos(base + it.0)).min());
    }
}

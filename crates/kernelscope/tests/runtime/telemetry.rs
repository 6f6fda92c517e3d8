//! A runtime's live metrics.

use crate::support::*;
use kernelscope::runtime::*;
use kernelscope::{Kind, Operation, Telemetry};
use kernelscope_testkit::metric;
use std::collections::BTreeSet;
use std::time::Duration;

fn published(change: impl FnOnce(&mut Options)) -> (Telemetry, Rig) {
    let telemetry = Telemetry::new().unwrap();
    let rig = Rig::with(|options| {
        options.telemetry = Some(telemetry.clone());
        change(options);
    });
    (telemetry, rig)
}

#[test]
fn every_command_counts_once_whatever_the_profile_keeps() {
    for room in [250_000, 10] {
        let (telemetry, rig) = published(|options| options.session_events = room);
        let (buffer, mut kernel_ns) = (rig.ramp(Storage::Private), 0);
        for _ in 0..2 {
            (0..50).for_each(|_| _ = rig.run(rig.push_digit(&buffer, 0)));
            rig.session().record(Operation::new(Kind::Other, "own"), Duration::ZERO).unwrap();
            let profile = rig.take_profile().unwrap();
            let kernels = profile.statistics().kind(Kind::Kernel).unwrap();
            kernel_ns += kernels.durations.map_or(0, |it| it.total_ns);
        }
        let page = telemetry.prometheus_text();
        let timed = |part| metric(&page, "operations_total", &[part, r#"outcome="timed""#]);
        let counts = [r#"kind="kernel""#, r#"name="upload""#, r#"name="own""#].map(timed);
        assert_eq!(counts, [100.0, 1.0, 2.0].map(Some), "{page}");
        let seconds = metric(&page, "operation_duration_seconds_sum", &[r#"kind="kernel""#]);
        assert_eq!((seconds.unwrap() * 1e9).round() == kernel_ns as f64, room > 100);
        let Statistics { memory_bytes, pooled_bytes, .. } = rig.statistics();
        let held = metric(&page, "device_memory_bytes", &[]);
        assert_eq!(held, Some((memory_bytes + pooled_bytes) as f64));
    }
}

#[test]
fn the_breaker_and_the_health_follow_a_bad_day() {
    let (telemetry, rig) = published(|options| options.healthy_percent = 0.0);
    let expect = |breaker: &str, health: &str| {
        let page = telemetry.prometheus_text();
        for (name, state) in [("runtime_breaker_state", breaker), ("runtime_health", health)] {
            let found =
                [&[&*format!("state={state:?}")][..], &[]].map(|it| metric(&page, name, it));
            assert_eq!(found, [Some(1.0); 2], "{state}: {page}");
        }
    };
    expect("closed", "healthy");
    rig.fail_on_device(3);
    expect("open", "critical");
    rig.advance(30);
    expect("half_open", "critical");
    rig.run(rig.blank().fill(0));
    rig.lose_device();
    expect("closed", "healthy");
    rig.inject(Fault::refuse(ErrorClass::Permanent), Call::Dispatch);
    rig.check_health();
    expect("closed", "critical");
    rig.faults.clear();
    rig.check_health();
    expect("closed", "healthy");

    let page = telemetry.prometheus_text();
    let typed = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let manual = include_str!("../../../../docs/fleets.md").lines();
    let listed = manual.filter(|line| line.starts_with("| `kernelscope_"));
    let listed: BTreeSet<_> = listed.filter_map(|line| line.split('`').nth(1)).collect();
    assert_eq!(typed.collect::<BTreeSet<_>>(), listed);

    let last = rig.close().statistics;
    let page = telemetry.prometheus_text();
    let found = [
        metric(&page, "runtime_results_total", &["failure"]),
        metric(&page, "runtime_retries_total", &[]),
        metric(&page, "runtime_device_recoveries_total", &[]),
        metric(&page, "runtime_health", &[]),
    ];
    assert_eq!(found, [Some(3.0), Some(last.retries as f64), Some(1.0), None]);
}

#[test]
fn two_runtimes_of_one_name_are_told_apart() {
    let (telemetry, first) = published(|_| ());
    let open = || Rig::with(|options| options.telemetry = Some(telemetry.clone()));
    let healthy = |name: &str| {
        metric(&telemetry.prometheus_text(), "runtime_health", &[&format!("runtime={name:?}")])
    };
    let _second = open();
    first.run(first.blank().fill(0));
    drop(first);
    assert_eq!(["runtime", "runtime #2"].map(healthy), [None, Some(1.0)]);
    let third = open();
    third.run(third.blank().fill(0));
    let results = metric(&telemetry.prometheus_text(), "runtime_results_total", &[r#""runtime""#]);
    assert_eq!(results, Some(2.0));
    assert_eq!(["runtime", "runtime #2", "runtime #3"].map(healthy), [Some(1.0), Some(1.0), None]);
}

#[test]
fn the_counters_of_errors_are_at_zero_before_the_first() {
    let counts = |telemetry: &Telemetry| {
        let page = telemetry.prometheus_text();
        ["refused", "failed"].map(|error| metric(&page, "errors_total", &[error]))
    };
    assert_eq!(counts(&Telemetry::new().unwrap()), [Some(0.0); 2]);
    let (telemetry, rig) = published(|_| ());
    let x = rig.ramp(Storage::Private);
    let page = telemetry.prometheus_text();
    assert_eq!(metric(&page, "refused_calls_total", &[r#"name="upload""#]), Some(0.0));
    rig.fail_once();
    rig.inject(Fault::fail(ErrorClass::Transient).run(1, 2), Call::Download);
    rig.read(&x);
    assert_eq!(counts(&telemetry), [Some(1.0), Some(2.0)]);
}

#[cfg(all(target_os = "linux", not(metal_stand_in)))]
#[test]
fn an_otlp_setting_that_is_ignored_is_logged() {
    use kernelscope_testkit::{Driver, isolated};
    let variables = [("OTEL_SDK_DISABLED", "yes"), ("OTEL_METRICS_EXPORTER", "none")];
    isolated(Driver::Absent, &variables, || {
        let log = log::Log::default();
        let send = || Telemetry::new().unwrap().send_otlp(None).unwrap();
        log.during(tracing::level_filters::LevelFilter::WARN, send);
        let [warning] = &log.of(5900)[..] else { panic!("{:?}", log.lines()) };
        assert!(warning["fields"]["reason"].as_str().unwrap().starts_with("OTEL_SDK_DISABLED is"));
    });
}

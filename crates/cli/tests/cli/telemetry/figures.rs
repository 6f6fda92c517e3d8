//! The live figures are the report's, whatever the program and the driver do.

use std::collections::BTreeSet;

use super::samples::{Samples, count_in};
use super::{Served, expect_served_like_the_report};
use crate::support::{Scene, TRACE, argv, number, unix, wait_until, workload};

cases! {
    every_transfer on pocl, gpu => like_the_report("enqueues buffers");
    threads on null, gpu => like_the_report("clwork threads 20000");
    refusals on pocl => like_the_report("refusals");
    ranges on null => like_the_report("ranges frames");
    work_that_never_ends on pocl, gpu => like_the_report("clwork stuck");
    a_crash on null => like_the_report("clwork die kill");
    processes on null => like_the_report("forks before-first-use");
    busy_time on pocl, null, gpu => busy_time_is_the_reports();
}

fn like_the_report(scene: &Scene, line: &str) {
    expect_served_like_the_report(scene, &workload(line));
}

#[test]
fn a_drivers_faults_are_judged_alike() {
    for fault in ["backwards", "zero", "unwritten", "unavailable", "failed", "early-start", "drift"]
    {
        like_the_report(&Scene::null().with("NULLCL_FAULT", fault), "clwork storm 20000");
    }
}

fn busy_time_is_the_reports(scene: &Scene) {
    let (served, report) = Served::after(scene, &[], &workload("clwork threads 2000"));
    let samples = served.scrape_when(|it| it.count() >= count_in(&report));
    let live_ns = 1e9 * samples.sum("device_busy_seconds_total", &[]).unwrap();
    let ratio = live_ns / number(&report.list("devices")[0], "busy_ns") as f64;
    // Overlaps move by the difference between two fits of the clock.
    assert!((0.95..1.05).contains(&ratio), "{ratio}: {report}");
}

#[test]
fn each_duration_is_in_its_bucket() {
    let scene = Scene::null().with("NULLCL_KERNEL_NS", "20000");
    let (served, _) = Served::after(&scene, &[], &workload("clwork storm 100"));
    let samples = served.scrape_when(|it| it.kernels() == 100);
    for bucket in samples.of("operation_duration_seconds_bucket", &[("name", "tick")]) {
        let bound: f64 = bucket.labels["le"].parse().unwrap();
        assert_eq!(bucket.value, if bound >= 20e-6 { 100.0 } else { 0.0 }, "{bucket:?}");
    }
    assert_eq!(samples.sum("device_busy_seconds_total", &[]), Some(0.002));
}

#[test]
fn memory_is_in_use_until_its_process_ends() {
    let script = argv(&["sh", "-c", r#""$0"; cat"#]);
    let scene = Scene::null();
    let mut served = Served::start(&scene, &[], &[script, workload("stepper")].concat());
    served.running.step(1);
    let samples = served.scrape_when(|it| it.kernels() == 1);
    let allocated = samples.sum("operation_bytes_total", &[("kind", "allocate")]);
    assert!(allocated > Some(0.0) && samples.sum("device_memory_bytes", &[]) == allocated);
    served.running.send("end");
    served.scrape_when(|it| it.sum("device_memory_bytes", &[]) == Some(0.0));
}

#[test]
fn memory_goes_with_an_exec() {
    let scene = Scene::null().with("STEPPER_EXEC", "1");
    let mut served = Served::start(&scene, &[], &workload("stepper"));
    (0..3).for_each(|_| served.running.step(1));
    let allocations = |it: &Samples| it.sum("operations_total", &[("kind", "allocate")]);
    let samples = served.scrape_when(|it| allocations(it) == Some(4.0));
    let allocated = samples.sum("operation_bytes_total", &[("kind", "allocate")]).unwrap();
    assert_eq!(samples.sum("device_memory_bytes", &[]), Some(allocated / 4.0));
}

#[test]
fn work_behind_an_open_range_shows_at_once_and_counts_once() {
    let scene = Scene::null().with("STEPPER_RANGE", "all");
    let mut served = Served::start(&scene, &["-o", TRACE], &workload("stepper"));
    for (kernels, so_far) in [(3, 3), (4, 7), (5000, 5007), (1, 5008)] {
        served.running.step(kernels);
        assert_eq!(served.scrape_when(|it| it.kernels() >= so_far).kernels(), so_far);
    }
    assert_eq!(scene.report().row("range", "all")["unfinished"], 1);
}

#[test]
fn under_a_budget_counts_are_exact_and_times_say_that_they_are_estimates() {
    let scene = Scene::null().with("NULLCL_KERNEL_NS", "100");
    let mut served = Served::start(&scene, &["--max-overhead", "5"], &workload("stepper"));
    for so_far in [500_000, 1_000_000] {
        served.running.step(500_000);
        assert_eq!(served.scrape_when(|it| it.kernels() >= so_far).kernels(), so_far);
    }
    let samples = served.scrape_when(|_| true);
    let timed = samples.sum("operations_total", &[("name", "tick"), ("outcome", "timed")]);
    assert!(timed < Some(500_000.0), "{timed:?}");
    for (metric, labels) in [
        ("operation_duration_seconds_sum", &[("name", "tick"), ("estimated", "true")][..]),
        ("device_busy_seconds_total", &[("estimated", "true")]),
    ] {
        let seconds = samples.sum(metric, labels).unwrap();
        assert!((0.05..0.2).contains(&seconds), "{metric}: {seconds}");
    }
}

#[test]
fn a_size_limit_does_not_touch_them() {
    let scene = Scene::null();
    let (served, _) =
        Served::after(&scene, &["--max-size", "20kB"], &workload("clwork storm 200000"));
    let samples = served.scrape_when(|it| it.kernels() >= 200_000);
    let timed = samples.sum("operation_duration_seconds_count", &[("name", "tick")]);
    assert_eq!(timed, Some(200_000.0));
}

#[test]
fn ten_thousand_names_are_capped_and_still_add_up() {
    let scene = Scene::null();
    let (served, report) = Served::after(&scene, &[], &workload("catalogue 10000 3"));
    let samples = served.scrape_when(|it| it.count() >= count_in(&report));
    let counts = samples.of("operations_total", &[]);
    let names: BTreeSet<_> = counts.iter().map(|it| &it.labels["name"]).collect();
    assert!((257..=270).contains(&names.len()) && samples.0.len() < 10_000, "{}", names.len());
    assert_eq!((samples.kernels(), samples.count()), (30_000, count_in(&report)));
    let other = samples.sum("operations_total", &[("kind", "kernel"), ("name", "other")]);
    assert!(other > Some(29_000.0), "{other:?}");
    let total_ns: u64 = report.of_kind("kernel").iter().map(|row| number(row, "total_ns")).sum();
    let seconds = samples.sum("operation_duration_seconds_sum", &[("kind", "kernel")]);
    assert_eq!((seconds.unwrap() * 1e9).round(), total_ns as f64);
}

#[test]
fn events_that_are_lost_are_counted_and_the_memory_is_no_longer_given() {
    // The program gets the regions that it has by then, and can make no more.
    let script = argv(&["sh", "-c", r#"echo $$; exec "$0""#]);
    let program = [script, workload("stepper")].concat();
    let scene = Scene::null();
    let mut served = Served::start(&scene, &["--no-trace"], &program);
    served.running.await_lines(1);
    served.running.step(1000);
    let pid = served.running.stdout().lines().next().unwrap().parse().unwrap();
    unix::limit_file_size_of(pid, 100_000);
    let launcher = served.running.id();
    unix::signal(launcher, libc::SIGSTOP);
    served.running.step(200_000);
    unix::signal(launcher, libc::SIGCONT);
    let dropped = |it: &Samples| it.sum("dropped_events_total", &[]).unwrap() as u64;
    let samples = served.scrape_when(|it| it.kernels() + dropped(it) >= 201_000);
    assert!(dropped(&samples) > 0 && samples.of("device_memory_bytes", &[]).is_empty());
}

#[test]
fn a_process_that_is_left_behind_is_still_served() {
    let scene = Scene::null();
    let script = r#"mkfifo line; "$0" <>line >/dev/null & echo 5 >line"#;
    let program = [argv(&["sh", "-c", script]), workload("stepper")].concat();
    let mut served = Served::start(&scene, &["-o", TRACE], &program);
    served.running.finish().expect_status(0);
    std::fs::write(scene.path("line"), "7\n").unwrap();
    assert_eq!(served.scrape_when(|it| it.kernels() >= 12).kernels(), 12);
    std::fs::write(scene.path("line"), "end\n").unwrap();
    wait_until("it has gone", || std::net::TcpStream::connect(&served.address).is_err());
    scene.report().expect_timed("tick", 12);
}

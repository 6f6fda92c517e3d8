//! A driver's wrong timestamps are counted and named, and never become a statistic.

use serde_json::Value;

use crate::support::{Report, Scene, TRACE, number, text};

const KERNEL_NS: u64 = 20_000;
const LAUNCHES: u64 = 5000;

fn storm_with(fault: &str) -> Report {
    let scene =
        Scene::null().with("NULLCL_FAULT", fault).with("NULLCL_KERNEL_NS", KERNEL_NS.to_string());
    scene.record(&format!("clwork storm {LAUNCHES}"));
    scene.report()
}

#[track_caller]
fn expect_durations(row: &Value, timed: u64, ns: u64, within_ns: u64) {
    assert_eq!((number(row, "count"), number(row, "timed")), (LAUNCHES, timed), "{row}");
    assert!(
        ["min_ns", "max_ns"].iter().all(|key| number(row, key).abs_diff(ns) <= within_ns),
        "{row}"
    );
}

#[test]
fn one_in_ten_is_invalid_and_the_statistics_do_not_move() {
    for fault in ["backwards", "zero", "unwritten", "unavailable"] {
        let report = storm_with(fault);
        let row = report.row("kernel", "tick");
        expect_durations(row, LAUNCHES / 10 * 9, KERNEL_NS, 0);
        assert_eq!(number(row, "invalid"), LAUNCHES / 10, "{fault}: {report}");
        assert_eq!(report.warnings(), ["invalid_timestamps"], "{fault}");
    }
}

#[test]
fn commands_that_end_in_an_error_are_failed() {
    let report = storm_with("failed");
    let row = report.row("kernel", "tick");
    expect_durations(row, LAUNCHES / 10 * 9, KERNEL_NS, 0);
    assert_eq!((number(row, "failed"), number(row, "invalid")), (LAUNCHES / 10, 0), "{report}");
    assert_eq!(report.warnings(), ["failed_commands"]);
    assert!(
        text(&report.list("warnings")[0], "message").contains("CL_OUT_OF_RESOURCES"),
        "{report}"
    );
}

#[test]
fn a_start_before_the_submission_keeps_its_duration() {
    let report = storm_with("early-start");
    expect_durations(report.row("kernel", "tick"), LAUNCHES, KERNEL_NS, 0);
    assert_eq!(report.warnings(), ["timestamp_order"]);
}

#[test]
fn an_offset_and_drifting_clock_is_fitted_without_a_warning() {
    let scene = Scene::null().with("NULLCL_FAULT", "drift");
    scene.record("clwork storm 1000000");
    let report = scene.report();
    report.expect_timed("tick", 1_000_000);
    assert!(report.warnings().is_empty(), "{report}");
    let device = &report.list("devices")[0];
    assert!((device["clock_drift_ppm"].as_f64().unwrap() - 100.0).abs() < 10.0, "{device}");
    // Unfitted, the drift alone would come to more than this.
    assert!(
        number(device, "clock_error_ns") < number(&report.json, "wall_ns") / 20_000,
        "{device}"
    );
    // The drift is at its worst at the two ends of the run.
    for window in [["--to", "tick#1000"], ["--from", "tick#999001"]] {
        let export = [&["export", TRACE, "--format", "json", "-o", "-"], &window[..]].concat();
        let exported = scene.kernelscope(&export).run().expect_status(0).json();
        let events = exported["events"].as_array().unwrap();
        let kernels = Vec::from_iter(events.iter().filter(|it| it["name"] == "tick"));
        assert_eq!(kernels.len(), 1000);
        for kernel in kernels {
            let span = number(kernel, "call_begin_ns")..number(&report.json, "wall_ns");
            assert!(span.contains(&number(kernel, "start_ns")), "{kernel}");
        }
    }
}

#[test]
fn ticks_given_as_nanoseconds_get_a_warning_with_the_factor() {
    let report = storm_with("scaled");
    expect_durations(report.row("kernel", "tick"), LAUNCHES, KERNEL_NS * 3 / 125, 1);
    assert_eq!(report.warnings(), ["clock_scale"]);
    assert!(text(&report.list("warnings")[0], "message").contains("41.7"), "{report}");
}

#[test]
fn a_clock_that_stands_still_gives_no_figure_however_short_the_run() {
    let scene = Scene::null().with("NULLCL_FAULT", "stopped");
    for line in ["extensions without-platform", "clwork pipeline 1", "ranges frames"] {
        scene.record(line);
        let report = scene.report();
        let commands =
            Vec::from_iter(report.list("operations").iter().filter(|it| it["on_device"] == true));
        assert!(
            !commands.is_empty() && commands.iter().all(|it| it["timed"] == 0),
            "{line}: {report}"
        );
        assert!(report.warns("clock_scale"), "{line}: {report}");
        let device = &report.list("devices")[0];
        assert!(
            device["busy_ns"].is_null() && device["clock_error_ns"].is_null(),
            "{line}: {device}"
        );
    }
    let report = scene.report();
    assert_eq!(report.row("range", "frame")["device_ns"], Value::Null);
    // It has no command, so nothing was left unmeasured.
    assert_eq!(report.row("range", "pause")["device_ns"], 0);
}

cases! {
    a_healthy_driver_raises_no_warning on null, pocl, gpu => is_healthy();
}

fn is_healthy(scene: &Scene) {
    for line in ["clwork storm 20000", "clwork threads 2000", "clwork pipeline 10"] {
        scene.record(line);
        let report = scene.report();
        assert!(report.warnings().is_empty(), "{line}: {report}");
        let device = &report.list("devices")[0];
        assert!(number(device, "busy_ns") <= number(&report.json, "wall_ns"), "{line}: {device}");
        assert!(device["clock_error_ns"].is_u64(), "{line}: {device}");
    }
}

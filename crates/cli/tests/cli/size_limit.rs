//! `--max-size`: the trace stays within it, and counts and bytes stay right.

use crate::support::{Report, Scene, TRACE, argv, number, unix, workload};

fn limited(scene: &Scene, limit: u64, words: &[std::ffi::OsString]) -> Report {
    scene
        .profiled_with(&["-o", TRACE, "--max-size", &limit.to_string()], words)
        .run()
        .expect_status(0);
    assert_eq!(scene.files(), [TRACE]);
    assert!(scene.path(TRACE).metadata().unwrap().len() <= limit);
    scene.report()
}

#[test]
fn counts_stay_right_past_the_limit() {
    for limit in [16_000, 100_000, 1_000_000] {
        let report = limited(&Scene::null(), limit, &workload("clwork threads 100000"));
        let row = report.row("kernel", "tick");
        assert_eq!(number(row, "count"), 800_000, "{report}");
        assert!((limit / 100..800_000).contains(&number(row, "timed")), "{report}");
        assert_eq!((report.warnings(), report.dropped()), (vec!["size_limit"], 0));
    }
}

#[test]
fn busy_time_is_given_as_no_share_of_the_run() {
    let scene = Scene::null();
    limited(&scene, 16_000, &workload("clwork storm 100000"));
    let table = scene.kernelscope(&["report", TRACE, "-o", "-"]).run().expect_status(0).stdout;
    let busy = table.lines().find(|line| line.trim_start().starts_with("busy "));
    assert!(!busy.unwrap().contains('%'), "{table}");
    let json = scene.kernelscope(&["export", TRACE, "--format", "json", "-o", "-"]).run().json();
    let statistics = &json["statistics"];
    assert!(number(statistics, "busy_ns") > 0 && statistics["utilization_percent"].is_null());
    assert_eq!(scene.files(), [TRACE]);
}

#[test]
fn bytes_and_refusals_of_later_processes_are_counted() {
    let script = argv(&[
        "sh",
        "-c",
        "\"$0\" storm 100000; \"$0\" pipeline 7; \"$0\" pipeline 3; \"$0\" observe",
    ]);
    let report = limited(&Scene::pocl(), 50_000, &[script, workload("clwork")].concat());
    let read = report.row("device_to_host", "clEnqueueReadBuffer");
    assert_eq!((number(read, "untimed"), number(read, "bytes")), (10, 10 << 24), "{report}");
    assert!(read["gb_per_s"].is_null() && read["device"].is_string(), "{read}");
    assert_eq!(report.list("errors")[0]["code"], "CL_INVALID_WORK_GROUP_SIZE");
}

#[test]
fn names_that_do_not_fit_are_counted_under_one() {
    let report = limited(&Scene::null(), 100_000, &workload("catalogue 10000 20"));
    assert_eq!(
        report.of_kind("kernel").iter().map(|row| number(row, "count")).sum::<u64>(),
        200_000
    );
    assert!(number(report.row("kernel", "(other kernels)"), "count") > 0);
}

#[test]
fn a_trace_under_the_limit_is_whole() {
    let report = limited(&Scene::null(), 1_000_000, &workload("clwork storm 10000"));
    report.expect_timed("tick", 10_000);
    assert!(report.warnings().is_empty(), "{report}");
}

#[test]
fn counts_are_right_while_live_and_after_a_kill() {
    let scene = Scene::null();
    let mut running =
        scene.profiled_with(&["-o", TRACE, "--max-size", "50kB"], &workload("stepper")).start();
    for step in 1..=4 {
        running.step(250_000);
        assert_eq!(scene.report().counts("tick"), [step * 250_000]);
    }
    running.step(100_000);
    unix::signal(-running.id(), libc::SIGKILL);
    running.wait();
    assert_eq!(scene.report().counts("tick"), [1_100_000]);
}

#[test]
fn a_size_must_be_one() {
    for (wrong, hint) in [("big", "500MB"), ("10", "at least 16kB"), ("99999999999TB", "500MB")] {
        let outcome = Scene::null().kernelscope(&["run", "--max-size", wrong, "true"]).run();
        assert!(outcome.expect_status(125).stderr.contains(hint), "{wrong}");
    }
}

//! `run --sync` leaves a crash one suspect, and never deadlocks a correct program.

use crate::hangs::{only, suspects, words};
use crate::support::{Report, Scene, TRACE, number, workload};

cases! {
    without_it_every_unfinished_command_is_a_suspect on pocl => lists_all();
    a_crash_has_one_suspect on pocl => names_one();
    user_events_and_callbacks on pocl => waits_only_where_it_can("late-gates", 2 + 7);
    a_kernel_that_waits_for_the_host on pocl => waits_only_where_it_can("handshake", 2 + 1 + 7);
}

const WAIT: &str = "kernelscope --sync";

fn record(scene: &Scene, line: &str, status: i32) -> (Report, String) {
    let run =
        scene.profiled_with(&["--sync", "-o", TRACE], &workload(line)).run().expect_status(status);
    (scene.report(), words(&run.stderr))
}

fn lists_all(scene: &Scene) {
    let run = scene.profiled(&workload("hangs gated-wild-kernel")).run();
    let summary = words(&run.expect_status(128 + libc::SIGSEGV).stderr);
    let diagnosis = only(&scene.report());
    // The first two may have been seen to end while the driver compiled the third.
    let suspects = suspects(&diagnosis);
    assert!(
        suspects.len() >= 2 && ["tick", "tick", "wild", "tick"].ends_with(&suspects),
        "{diagnosis}"
    );
    assert!(summary.contains("1 × wild") && summary.contains("run --sync"), "{summary}");
    assert!(!summary.contains("Oldest") && !summary.contains("is behind"), "{summary}");
}

fn names_one(scene: &Scene) {
    let (report, summary) = record(scene, "hangs wild-kernel", 128 + libc::SIGSEGV);
    assert_eq!(suspects(&only(&report)), ["wild"]);
    assert!(
        summary.contains("Kernel wild on queue 1 was the only unfinished command"),
        "{summary}"
    );
}

fn waits_only_where_it_can(scene: &Scene, scenario: &str, waits: u64) {
    let (report, _) = record(scene, &format!("hangs {scenario}"), 0);
    assert_eq!(number(report.row("wait", WAIT), "count"), waits, "{report}");
    assert!(report.list("diagnoses").is_empty(), "{report}");
}

#[test]
fn the_report_says_so_and_blames_no_wait_on_the_program() {
    let scene = Scene::null().with("NULLCL_KERNEL_NS", "2000");
    let (report, summary) = record(&scene, "clwork storm 20000", 0);
    report.expect_timed("tick", number(report.row("wait", WAIT), "count"));
    assert_eq!(report.json["recordings"][0]["sync"], true);
    assert_eq!(report.warnings(), ["sync"]);
    assert!(summary.contains("with a wait after each launch"), "{summary}");
    assert!(report.list("findings").is_empty(), "{report}");
}

#[test]
fn a_budget_is_refused() {
    let scene = Scene::null();
    let job = scene.profiled_with(&["--sync", "--max-overhead", "5"], &workload("clwork storm 1"));
    assert!(job.run().expect_status(125).stderr.contains("cannot be used with"));
}

//! Every process of a program goes into the one trace, whatever it does to its own state.

use std::fs;

use crate::support::{
    Report, Scene, TRACE, Truth, argv, check_ending, matches_truth, number, wait_until, workload,
};

cases! {
    fork_before_first_use on pocl, pocl_toolkit, null, gpu => every_process_is_recorded();
    fork_with_an_idle_child on pocl, null => matches_truth("forks idle-child");
    fork_with_inherited_handles on null, null_toolkit => matches_truth("forks working-child");
    fork_beside_a_busy_thread on null => matches_truth("forks beside-busy-thread");
    fork_during_a_fork on null => matches_truth("forks during-fork");
    fork_in_a_signal_handler on null => children_that_exit_lose_nothing();
    fork_in_a_signal_handler_that_returns on null => children_that_return_are_recorded();
    exec_after_first_use on pocl, pocl_toolkit, gpu => matches_truth("forks exec-after-use");
    programs_of_a_script on pocl, null_toolkit, gpu => script_is_one_recording();
    background_child on pocl, null => run_returns_and_the_trace_is_finished_later();

    closing_descriptors on null, null_toolkit => matches_truth("upheaval close-descriptors");
    closing_descriptors_first on null => matches_truth("upheaval close-descriptors first");
    changing_folder on null => matches_truth("upheaval change-folder");
    changing_folder_first on null, null_toolkit => matches_truth("upheaval change-folder first");
    clearing_the_environment on null => matches_truth("upheaval clear-environment");
}

fn every_process_is_recorded(scene: &Scene) {
    let report = matches_truth(scene, "forks before-first-use").report;
    assert_eq!(number(&report.list("recordings")[0], "processes"), 4);
}

fn script_is_one_recording(scene: &Scene) {
    let script = r#"echo 10 | "$0" & echo 20 | "$0"; wait; echo 30 | "$0""#;
    let program = [argv(&["sh", "-c", script]), workload("stepper")].concat();
    let report = check_ending(scene, &program, 0).report;
    assert_eq!(number(&report.list("recordings")[0], "processes"), 3);
}

fn run_returns_and_the_trace_is_finished_later(scene: &Scene) {
    let mut running = scene.profiled(&workload("forks background")).start();
    running.finish().expect_status(0);
    let early = scene.report();
    fs::write(scene.path("go"), "").unwrap();
    early.expect_timed("tick", 50);
    assert!(!early.complete() && early.warns("in_progress"), "{early}");

    wait_until("the regions are gone", || scene.files() == ["go", TRACE]);
    let report = scene.report();
    report.expect_timed("tock", 100);
    Truth::parse(&running.stdout()).expect_in(&report);
    assert!(report.complete(), "{report}");
}

/// Runs a program whose signal handler forks, and checks that the parent's launches are all there, once each.
fn fork_in_handler(scene: &Scene, line: &str) -> (Report, u64) {
    let run = scene.record(line).expect_status(0);
    let ticks = run.stdout.trim().parse().unwrap();
    let report = scene.report();
    assert_eq!(number(report.row("kernel", "tick"), "failed"), 0);
    (report, ticks)
}

fn children_that_exit_lose_nothing(scene: &Scene) {
    let (report, ticks) = fork_in_handler(scene, "forks from-handler");
    report.expect_timed("tick", ticks);
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
}

/// Each child also repeats what was left of its parent's 20 launches.
fn children_that_return_are_recorded(scene: &Scene) {
    let (report, ticks) = fork_in_handler(scene, "forks returning-from-handler");
    report.expect_timed("tock", 5 * 300);
    let timed = number(report.row("kernel", "tick"), "timed");
    assert!((ticks..=ticks + 20 * 300).contains(&timed), "{timed} of {ticks}");
    assert!(report.warnings().iter().all(|&id| id == "dropped"), "{report}");
}

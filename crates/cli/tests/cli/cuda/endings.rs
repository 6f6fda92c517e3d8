//! What becomes of CUDA work when the program, or CUPTI, ends badly.

use super::machine::{Machine, program};
use super::tour;
use crate::support::{Report, TRACE, number, unix, wait_until};

fn kernels(report: &Report, key: &str) -> u64 {
    report.of_kind("kernel").iter().map(|row| number(row, key)).sum()
}

#[test]
fn what_still_runs_at_exit_is_unfinished() {
    let report = Machine::new("unfinished").record("init work");
    assert_eq!([kernels(&report, "timed"), kernels(&report, "unfinished")], [12, 4], "{report}");
    assert!(report.warnings().is_empty(), "{report}");
}

#[test]
fn a_fault_is_listed_and_its_kernels_have_no_times() {
    let report = Machine::new("faulty").record("init work");
    assert_eq!([kernels(&report, "count"), kernels(&report, "timed")], [11, 0], "{report}");
    let error = &report.list("errors")[0];
    assert!(error["call"] == "cudaDeviceSynchronize" && error["code"] == "CUDA error 700");
}

#[test]
fn a_kill_keeps_what_was_flushed_and_claims_no_more() {
    let machine = Machine::new("tour-13");
    let script = crate::support::argv(&["sh", "-c", r#"echo $$; exec "$@""#, "sh"]);
    let words = [script, program(false, "init work pause")].concat();
    let mut running = machine.scene.profiled(&words).start();
    running.await_lines(1);
    wait_until("the work has been flushed", || {
        let report = machine.scene.report_on(&[TRACE]);
        // The launches that were captured have no commands to wait for.
        let captured = report.rows("other", "cudaLaunchKernel");
        kernels(&report, "timed") == tour::KERNELS && captured.iter().any(|it| it["count"] == 3)
    });
    unix::signal(running.stdout().trim().parse().unwrap(), libc::SIGKILL);
    let said = running.wait().expect_status(137).stderr;
    let report = machine.scene.report();
    tour::expect_commands(&report);
    assert_eq!(report.warnings(), ["killed", "cuda_unflushed"]);
    assert!(!said.contains("Every command") && report.list("diagnoses").is_empty(), "{said}");
}

#[test]
fn an_end_without_exit_is_not_called_complete() {
    let report = Machine::new("unfinished").record("init work _exit");
    assert!(!report.complete() && report.warnings() == ["cuda_unflushed"], "{report}");
}

#[test]
fn a_forked_child_leaves_the_parents_work_alone() {
    tour::expect_all(&Machine::new("tour-13").record("init work fork"));
}

#[test]
fn a_flush_that_hangs_does_not_keep_the_program() {
    let machine = Machine::new("tour-13").with("STANDIN_FAULT", "hang 0 cuptiActivityFlushAll");
    assert_eq!(machine.record("init work").warnings(), ["cuda_unflushed"]);
}

#[test]
fn what_cupti_drops_is_counted() {
    let report = Machine::new("tour-13").with("STANDIN_DROPPED", "17").record("init work");
    assert!(report.dropped() == 17 && !report.complete(), "{report}");
}

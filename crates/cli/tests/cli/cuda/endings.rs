//! What becomes of CUDA work when the program ends without `exit`, or CUPTI ends early.

use std::process::Command;

use super::machine::{Machine, correlation_of, expect_missed, program};
use super::programs::Run;
use super::tour;
use crate::support::{Report, TRACE, number, unix, wait_until};

/// The ways of `cuwork waits`, in which a program can learn that its kernels have finished.
const WAYS: std::ops::Range<u32> = 0..9;

fn kernels(report: &Report, key: &str) -> u64 {
    report.of_kind("kernel").iter().map(|row| number(row, key)).sum()
}

#[test]
fn what_still_runs_at_exit_is_unfinished() {
    let report = Machine::new("unfinished").record("init work");
    assert_eq!([kernels(&report, "timed"), kernels(&report, "unfinished")], [12, 4], "{report}");
    assert!(report.warnings().is_empty(), "{report}");
}

#[track_caller]
fn expect_nothing_lost(run: &Run, is_signalled: bool) {
    let report = &run.report;
    report.expect_timed("spin", 200);
    assert_eq!(report.warnings(), if is_signalled { &["killed"][..] } else { &[] });
    assert!(
        report.complete() != is_signalled && (is_signalled || report.list("diagnoses").is_empty()),
        "{report}"
    );
}

#[test]
fn what_was_waited_for_survives_any_end() {
    for (way, end) in WAYS.flat_map(|way| ["_exit", "exec", "term", "kill"].map(|end| (way, end))) {
        let run = Run::replayed(&[], &format!("waits-{way}"), &format!("init work {end}"));
        expect_nothing_lost(&run, matches!(end, "term" | "kill"));
    }
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn what_was_waited_for_survives_any_end_on_a_gpu() {
    for (way, end) in WAYS.zip(["quits", "execs", "terminated"].into_iter().cycle()) {
        expect_nothing_lost(&Run::on_gpu(&[], &format!("cuwork {end} {way}")), end == "terminated");
    }
}

#[test]
fn a_kill_leaves_every_launch_counted_and_named() {
    let wait = correlation_of("waits-0", "cudaDeviceSynchronize", 0);
    let machine = Machine::new("waits-0").with("STANDIN_UNTIL", wait);
    machine.scene.profiled(&program(false, "init work kill")).run().expect_status(137);
    assert_eq!(machine.scene.report().row("kernel", "spin")["count"], 200);

    let report = Run::replayed(&[], "unfinished", "init work kill").report;
    let unfinished =
        ["tick", "spin", "tock"].map(|it| number(report.row("kernel", it), "unfinished"));
    assert_eq!((unfinished, report.warnings()), ([0, 1, 3], vec!["killed", "cuda_unflushed"]));
}

#[test]
fn a_kill_of_an_idle_program_loses_nothing() {
    let machine = Machine::new("tour-13");
    let (mut running, id) = machine.start("init work pause");
    wait_until("the work is done", || {
        !machine.scene.report_on(&[TRACE]).rows("free", "cudaFreeHost").is_empty()
    });
    wait_until("the last call has returned", || {
        machine.scene.report_on(&[TRACE]).list("diagnoses")[0]["cause"] == "nothing_outstanding"
    });
    unix::signal(id, libc::SIGKILL);
    running.wait().expect_status(137);
    tour::expect_commands(&machine.scene.report());
}

/// The program waits for a kernel of 1 ms again and again, and for the last half a long kernel runs beside those.
#[test]
fn a_long_kernel_holds_back_no_other_streams_times() {
    let launches =
        super::machine::saved("beside").iter().filter(|it| it.is_kernel()).count() as u64;
    for per_buffer in ["10", "1000000"] {
        let machine = Machine::new("beside").with("STANDIN_PER_BUFFER", per_buffer);
        machine.scene.profiled(&program(false, "init work kill")).run().expect_status(137);
        let report = machine.scene.report();
        assert_eq!([kernels(&report, "timed"), kernels(&report, "unfinished")], [launches - 1, 1]);
    }
    // At an exit, the records that were held back come too.
    let report = Machine::new("beside").record("init work");
    assert_eq!([kernels(&report, "timed"), kernels(&report, "unfinished")], [launches - 1, 1]);
}

#[track_caller]
fn expect_all_that_overtook(run: &Run) {
    run.report.expect_timed("tick", 50);
    assert_eq!(run.report.row("kernel", "spin")["unfinished"], 1);
}

#[test]
fn what_overtook_a_long_kernel_survives_any_end() {
    for end in ["_exit", "exec", "term", "kill"] {
        expect_all_that_overtook(&Run::replayed(&[], "overtakes", &format!("init work {end}")));
    }
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn what_overtook_a_long_kernel_survives_any_end_on_a_gpu() {
    expect_all_that_overtook(&Run::on_gpu(&[], "cuwork overtakes 1"));
}

/// The program has spent the budget for padding by the time of its long kernel. The agent then ends the buffer once
/// that kernel has held it for 20 to 40 ms, which takes longer on a busy machine.
#[test]
fn with_no_budget_a_long_kernel_holds_back_only_a_moments_times() {
    let report = Run::replayed(&[], "overtakes-late", "init work kill").report;
    assert_eq!([kernels(&report, "count"), kernels(&report, "unfinished")], [3400, 1], "{report}");
    assert!(kernels(&report, "untimed") <= 200, "{report}");
}

#[track_caller]
fn expect_all_but_the_long_kernel(report: &Report) {
    assert_eq!([kernels(report, "timed"), kernels(report, "unfinished")], [3399, 1], "{report}");
}

#[test]
fn with_no_budget_an_ordinary_end_loses_nothing() {
    for end in ["_exit", "quick_exit", "call-exit", "exec", "term", "fork term", "no-exec _exit"] {
        let run = Run::replayed(&[], "overtakes-late", &format!("init work {end}"));
        expect_all_but_the_long_kernel(&run.report);
        assert_eq!(run.report.warnings().contains(&"killed"), end.ends_with("term"));
    }
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn with_no_budget_an_ordinary_end_loses_nothing_on_a_gpu() {
    for end in ["quits", "execs", "terminated"] {
        let report = Run::on_gpu(&[], &format!("cuwork {end}_late 400")).report;
        expect_all_but_the_long_kernel(&report);
    }
}

#[test]
fn the_program_never_sees_the_agents_sigterm_handler() {
    for (steps, printed) in [("actions", "default\n"), ("handle term", "own handler\n")] {
        let machine = Machine::new("overtakes-late");
        let output = machine.scene.profiled(&program(false, &format!("init work {steps}"))).run();
        assert_eq!(output.expect_status(0).stdout, printed);
        expect_all_but_the_long_kernel(&machine.scene.report());
    }
}

/// The library's constructor runs before its calls can be redirected.
#[test]
fn a_library_that_is_loaded_later_never_sees_the_agents_sigterm_handler() {
    const SOURCE: &str = r#"
        #include <signal.h>
        #include <unistd.h>
        __attribute__((constructor)) static void check(void) {
            if (signal(SIGTERM, SIG_DFL) != SIG_DFL) _exit(9);
        }"#;
    let machine = Machine::new("overtakes-late");
    let [source, library] = ["late.c", "late.so"].map(|name| machine.path(name));
    std::fs::write(&source, SOURCE).unwrap();
    let built =
        Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&library, &source]).status();
    assert!(built.unwrap().success());
    let steps = format!("init work load={} await-handler term", library.display());
    machine.scene.profiled(&program(false, &steps)).run().expect_status(143);
    expect_all_but_the_long_kernel(&machine.scene.report());
}

#[test]
fn sigterm_ends_a_program_that_unblocks_it_only_while_waiting() {
    let machine = Machine::new("overtakes-late");
    machine.scene.profiled(&program(false, "init work suspend")).run().expect_status(143);
    expect_all_but_the_long_kernel(&machine.scene.report());
}

#[test]
fn a_function_pointer_that_the_program_has_set_is_left_alone() {
    let output = Machine::new("overtakes-late").run(false, "own-exit init work call-exit");
    assert_eq!(output.stdout, "own handler\n");
}

#[test]
fn an_end_without_exit_is_not_called_complete_while_kernels_run() {
    let report = Machine::new("unfinished").record("init work _exit");
    assert!(!report.complete() && report.warnings() == ["cuda_unflushed"], "{report}");
    assert_eq!([kernels(&report, "timed"), kernels(&report, "unfinished")], [12, 4], "{report}");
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

#[track_caller]
fn expect_failure(report: &Report, words: &str) {
    let failure = report.list("warnings").iter().find(|it| it["id"] == "recorder_failed");
    assert!(
        !report.complete() && failure.is_some_and(|it| it.to_string().contains(words)),
        "{report}"
    );
}

#[test]
fn a_cupti_that_stops_is_named() {
    let from = correlation_of("waits-0", "cudaLaunchKernel", 150);
    let report = Machine::new("waits-0").with("STANDIN_STOP", &from).record("init work");
    expect_failure(&report, "CUPTI stopped by itself (error 8: Out of memory)");
    assert_eq!([kernels(&report, "count"), kernels(&report, "unfinished")], [150, 0], "{report}");

    let report = Machine::new("waits-0").with("STANDIN_SILENT", &from).record("init work");
    expect_failure(&report, "CUPTI gave no record of some kernels");
    assert_eq!([kernels(&report, "timed"), kernels(&report, "untimed")], [150, 50], "{report}");

    // An earlier message does not hide this one.
    let machine =
        Machine::new("managed").with("STANDIN_STOP", correlation_of("managed", "cudaFree", 0));
    let report = machine
        .with("STANDIN_FAULT", "28 0 cuptiActivityConfigureUnifiedMemoryCounter")
        .record("init work");
    ["managed memory are missing", "CUPTI stopped by itself"]
        .into_iter()
        .for_each(|it| expect_failure(&report, it));

    let machine = Machine::new("waits-0").with("STANDIN_FAULT", "999 2 cuptiActivityFlushAll");
    expect_missed(&machine.record("init work"), &["cuptiActivityFlushAll gave error 999"]);
}

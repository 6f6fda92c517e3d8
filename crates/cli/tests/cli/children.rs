//! A descendant that crashes or is killed is reported, and one that ends in an ordinary way is not.

use libc::{SIGABRT, SIGKILL, SIGSEGV, SIGTERM};
use serde_json::Value;

use crate::support::{Report, Running, Scene, Truth, argv, text, unix, wait_until, workload};

cases! {
    abort on pocl, null, gpu => is_reported("abort", SIGABRT);
    fault on null, null_toolkit => is_reported("fault", SIGSEGV);
    kill on null => is_reported("kill", SIGKILL);
    killed_after_a_fork on null, null_toolkit => forked_child_is_reported();
}

/// Whether Linux tells how a process ended after its parent has reaped it, which it does from 6.16.
fn kernel_keeps_exit_status() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|it| it.parse().ok()).collect();
    version[..2] >= [6, 16][..]
}

/// Runs a workload two shells down, each of which hides its status.
fn start_hidden(scene: &Scene, line: &str) -> Running {
    let shell = argv(&["sh", "-c", "\"$@\"; true", "sh"]);
    scene.profiled(&[shell.clone(), shell, workload(line)].concat()).start()
}

fn leaked(report: &Report) -> &Value {
    &report.json["memory"]["allocations"]["leaked_bytes"]
}

#[track_caller]
fn expect_killed(report: &Report, name: &str, signal: i32) {
    assert!(
        report.json["memory"]["allocations"].is_object() && leaked(report).is_null(),
        "{report}"
    );
    if kernel_keeps_exit_status() {
        assert!(!report.complete() && report.warnings() == ["killed"], "{report}");
        let message = text(&report.list("warnings")[0], "message");
        assert!(message.starts_with(&format!("Signal {signal} ended {name}")), "{message}");
    }
}

fn is_reported(scene: &Scene, how: &str, signal: i32) {
    start_hidden(scene, &format!("clwork die {how}")).finish().expect_status(0);
    let report = scene.report();
    report.expect_timed("tick", 1000);
    expect_killed(&report, "clwork", signal);
    if kernel_keeps_exit_status() {
        let cause = if signal == SIGKILL { "nothing_outstanding" } else { "crash_in_program" };
        assert_eq!(report.list("diagnoses")[0]["cause"], cause, "{}", report.json["diagnoses"]);
    }
}

fn forked_child_is_reported(scene: &Scene) {
    let (bare, run) =
        (scene.bare(&workload("forks killed-child")).run(), scene.record("forks killed-child"));
    assert_eq!(run.stdout, bare.stdout);
    let report = scene.report();
    Truth::parse(&run.stdout).expect_in(&report);
    expect_killed(&report, "forks", SIGKILL);
}

#[test]
fn ordinary_ends_are_complete() {
    for line in ["clwork storm 1000", "clwork die _exit", "clwork die exec"] {
        let scene = Scene::null();
        start_hidden(&scene, line).finish().expect_status(0);
        let report = scene.report();
        assert!(report.complete() && report.warnings().is_empty(), "{line}: {report}");
        if line.contains("storm") || kernel_keeps_exit_status() {
            assert_eq!(leaked(&report), 256, "{line}");
        }
    }
}

/// Starts a workload below a shell, and gives its process id.
fn start_worker(scene: &Scene, line: &str) -> (Running, i32) {
    let script = r#"sh -c 'echo $$; exec "$@"' sh "$@"; true"#;
    let running =
        scene.profiled(&[argv(&["sh", "-c", script, "sh"]), workload(line)].concat()).start();
    running.await_lines(1);
    let worker = running.stdout().lines().next().unwrap().parse().unwrap();
    (running, worker)
}

#[test]
fn a_worker_that_is_terminated_after_its_work_is_no_crash_and_no_leak() {
    let scene = Scene::null();
    let (mut running, worker) = start_worker(&scene, "stepper");
    running.step(100);
    unix::signal(worker, SIGTERM);
    running.wait().expect_status(0);
    let report = scene.report();
    report.expect_timed("tick", 100);
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    assert!(leaked(&report).is_null(), "{report}");
}

#[test]
fn a_worker_that_is_terminated_with_commands_unfinished_is_reported() {
    let scene = Scene::pocl();
    let (mut running, worker) = start_worker(&scene, "hangs user-event");
    wait_until("the worker hangs", || {
        scene.report().list("diagnoses").iter().any(|it| it["cause"] == "user_event")
    });
    unix::signal(worker, SIGTERM);
    running.wait().expect_status(0);
    expect_killed(&scene.report(), "hangs", SIGTERM);
}

#[test]
fn crashes_are_counted_past_those_that_are_named() {
    let scene = Scene::null();
    let script = argv(&["sh", "-c", "for i in $(seq 20); do \"$@\"; done; true", "sh"]);
    let program = [script, workload("clwork die kill")].concat();
    let run = scene.profiled_with(&["--no-trace"], &program).run().expect_status(0);
    if kernel_keeps_exit_status() {
        assert_eq!(run.stderr.matches("Signal 9 ended clwork").count(), 8, "{run:?}");
        assert!(run.stderr.contains("Signals ended 12 more"), "{run:?}");
    }
}

#[test]
fn an_orphan_that_crashes_is_reported_on_any_kernel() {
    let scene = Scene::null();
    let script = r#"exec 3<&0; (sh -c 'echo $$; exec "$0"' "$0" <&3 &); until [ -e done ]; do sleep 0.05; done"#;
    let mut running =
        scene.profiled(&[argv(&["sh", "-c", script]), workload("stepper")].concat()).start();
    running.await_lines(1);
    running.step(10);
    let orphan = running.stdout().lines().next().unwrap().parse().unwrap();
    unix::signal(orphan, SIGKILL);
    std::fs::write(scene.path("done"), "").unwrap();
    running.wait().expect_status(0);
    wait_until("the trace is finished", || !scene.report().warns("in_progress"));
    let report = scene.report();
    assert!(!report.complete() && report.warnings() == ["killed"], "{report}");
}

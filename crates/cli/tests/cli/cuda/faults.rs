//! A kernel that faults: what happened comes first, and then every command that could have caused it.

use serde_json::Value;

use super::machine::{Machine, program};
use super::programs::{Run, twice};
use crate::support::{number, text};

twice! {
    assert: "asserts" of "cuwork asserts" => an_assert_has_the_unfinished_kernels_as_suspects;
    illegal_address: "faulty" of "cuwork faulty" => an_illegal_address_is_named;
    pytorch: "torch-fault" of "python fault" => pytorchs_bad_index_is_the_first_suspect;
    synced ["--sync"]: "asserts" of "cuwork asserts" => |run| has_one_suspect(run, "insist");
    pytorch_synced ["--sync"]: "torch-fault" of "python fault" => |run| has_one_suspect(run, "indexSelect");
}

/// The fault's diagnosis, once the summary is found to open with `what`.
#[track_caller]
fn fault<'a>(run: &'a Run, what: &str) -> &'a Value {
    let (summary, diagnosis) = (run.summary(), &run.report.list("diagnoses")[0]);
    assert_eq!(diagnosis["cause"], "device_fault", "{diagnosis}");
    let opening = summary.find(&format!("Fault {what}"));
    assert!(opening.is_some() && opening < summary.find("Program "), "{summary}");
    diagnosis
}

fn suspects(diagnosis: &Value) -> Vec<&str> {
    diagnosis["suspects"].as_array().unwrap().iter().map(|it| text(it, "name")).collect()
}

fn an_assert_has_the_unfinished_kernels_as_suspects(run: &Run) {
    let diagnosis = fault(run, "A kernel hit a device-side assert. cudaDeviceSynchronize reported");
    // A memset is unfinished too, but cannot assert.
    assert_eq!(suspects(diagnosis), ["insist", "tack", "tack", "tack"]);
    assert!(
        text(diagnosis, "message").contains("Kernel insist on stream 7 was the first"),
        "{diagnosis}"
    );
    assert!(run.report.list("diagnoses").len() == 1 && !run.summary().contains("hang"));
    // Nothing had waited for `spin`, which ran just before.
    run.report.expect_timed("spin", 1);
    run.report.expect_timed("tock", 20);
    assert_eq!(run.report.row("wait", "cudaDeviceSynchronize")["timed"], 2);
    let calls: Vec<_> = run.report.list("errors").iter().map(|it| text(it, "call")).collect();
    assert_eq!(calls, ["cudaDeviceSynchronize", "cudaFree"]);
}

fn an_illegal_address_is_named(run: &Run) {
    let diagnosis = fault(run, "The device hit an illegal memory access.");
    assert_eq!(suspects(diagnosis), ["stray", "tack", "tack", "tack"]);
    run.report.expect_timed("tick", 10);
    assert_eq!(run.report.row("kernel", "stray")["timed"], 0);
    let error = &run.report.list("errors")[0];
    assert!(
        error["call"] == "cudaDeviceSynchronize" && error["code"] == "CUDA_ERROR_ILLEGAL_ADDRESS"
    );
}

fn the_unfinished_kernel_is_the_only_suspect(run: &Run) {
    assert_eq!(suspects(fault(run, "The device hit an illegal memory access.")), ["stray"]);
}

#[test]
fn a_fault_that_the_program_ignores_is_found_at_its_exit() {
    let machine = Machine::new("ignores-fault").with("STANDIN_UNREPORTED", "700");
    the_unfinished_kernel_is_the_only_suspect(&Run::of(
        &machine.scene,
        &[],
        &program(false, "init work"),
    ));
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_fault_that_the_program_ignores_is_found_at_its_exit_on_a_gpu() {
    the_unfinished_kernel_is_the_only_suspect(&Run::on_gpu(&[], "cuwork ignores_fault"));
}

fn pytorchs_bad_index_is_the_first_suspect(run: &Run) {
    let diagnosis = fault(run, "A kernel hit a device-side assert.");
    assert!(suspects(diagnosis)[0].contains("indexSelect"), "{diagnosis}");
    // Each of the 41 steps up to the fault has four products.
    let products =
        run.report.of_kind("kernel").into_iter().filter(|it| text(it, "name").contains("gemm"));
    assert_eq!(products.map(|it| number(it, "timed")).sum::<u64>(), 4 * 41);
    // The wait that returned the error is a wait.
    let wait_ns = number(run.report.row("wait", "cudaDeviceSynchronize"), "total_ns");
    let parts = &run.report.json["wall_time"];
    let waited_ns = number(parts, "kernel_wait_ns") + number(parts, "unknown_wait_ns");
    assert!(wait_ns > 50_000_000 && waited_ns > wait_ns / 10 * 9, "{wait_ns} in {parts}");
}

fn has_one_suspect(run: &Run, kernel: &str) {
    let diagnosis = fault(run, "A kernel hit a device-side assert.");
    assert!(matches!(suspects(diagnosis)[..], [only] if only.contains(kernel)), "{diagnosis}");
}

#[test]
fn diff_judges_nothing_after_a_device_fault() {
    let machine = Machine::new("faulty");
    let scene = &machine.scene;
    for trace in ["base", "new"] {
        scene.profiled_with(&["-o", trace], &program(false, "init work")).run().expect_status(0);
    }
    let gate = ["diff", "--base", "base", "--new", "new", "--fail-above", "5"];
    let gate = scene.kernelscope(&gate).run().expect_status(2);
    assert!(gate.stderr.contains("1 base run and 1 new run hit a device fault"), "{gate:?}");
    assert!(gate.stdout.contains("such as base: The device hit"), "{gate:?}");
}

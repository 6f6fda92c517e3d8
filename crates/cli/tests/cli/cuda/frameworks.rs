//! PyTorch, Triton and JAX on a GPU, with the `python3` that has them.

use serde_json::{Value, json};

use super::machine::expect_missed;
use super::programs::python;
use crate::support::{Report, Scene, TRACE, number, text};

cases! {
    alone_transformer on gpu => agrees_with_pytorchs_profiler();
    proton on gpu => proton_keeps_its_results();
    triton on gpu => a_triton_kernel_is_recorded();
    jax on gpu => jax_is_recorded();
    workers on gpu => processes_are_recorded();
    pool_workers on gpu => workers_that_skip_exit_lose_nothing();
    jax_worker on gpu => a_jax_program_that_skips_exit_loses_nothing();
    nccl on gpu => nccls_ranges_end();
    after_opencl on gpu => cuda_is_recorded_after_opencl();
}

fn record(scene: &Scene, scenario: &str) -> (Value, Report) {
    let scene = scene.with("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    let outcome = scene.profiled(&python(scenario)).run().expect_status(0);
    println!("{}", outcome.stderr);
    let window: &[_] = if scenario == "train" { &["--range", "step"] } else { &[] };
    (outcome.json(), scene.report_on(&[&[TRACE], window].concat()))
}

fn launches_of(report: &Report, word: &str) -> u64 {
    let rows = report.of_kind("kernel").into_iter().filter(|row| text(row, "name").contains(word));
    rows.map(|row| number(row, "timed")).sum()
}

/// PyTorch's figures are from under kernelscope, so this also shows that they are intact there.
fn agrees_with_pytorchs_profiler(scene: &Scene) {
    let (theirs, yielded) = record(scene, "train-profiled");
    expect_missed(&yielded, &["torch.profiler"]);
    assert!(number(yielded.row("range", "warm-up"), "device_ns") > 0);
    assert!(yielded.row("range", "step")["device_ns"].is_null());
    let ours = record(scene, "train").1;
    assert!(ours.complete() && ours.warnings().is_empty(), "{ours}");

    let rows = [theirs.as_object().unwrap().values().collect(), ours.of_kind("kernel")];
    let [their_counts, our_counts] = rows.each_ref().map(|rows| {
        let mut counts: Vec<_> = rows.iter().map(|row| number(row, "count")).collect();
        counts.sort_unstable();
        counts
    });
    assert_eq!(our_counts, their_counts);
    let [their_ns, our_ns] = rows.map(|it| it.iter().map(|it| number(it, "total_ns")).sum::<u64>());
    let launches: u64 = our_counts.iter().sum();
    println!(
        "{launches} launches of {} kernels: {our_ns} ns, against {their_ns}",
        our_counts.len()
    );
    assert!((our_ns as f64 / their_ns as f64 - 1.0).abs() < 0.03);
    // The backward pass is launched from another thread.
    assert!(number(ours.row("range", "step"), "device_ns") >= our_ns);
}

fn proton_keeps_its_results(scene: &Scene) {
    let (own, report) = record(scene, "proton");
    expect_missed(&report, &["CUPTI client of its own"]);
    assert_eq!((number(&own, "count"), launches_of(&report, "MulFunctor")), (50, 100), "{report}");
}

fn a_triton_kernel_is_recorded(scene: &Scene) {
    let (own, report) = record(scene, "triton");
    assert!(own["value"] == 30 && report.warnings().is_empty(), "{report}");
    report.expect_timed("raise_by_one", 30);
    assert_eq!(report.row("kernel", "raise_by_one")["launch"]["grid"], json!([16, 1, 1]));
}

fn jax_is_recorded(scene: &Scene) {
    let (own, report) = record(scene, "jax");
    assert!(own["platform"] == "gpu" && report.warnings().is_empty(), "{report}");
    assert_eq!(launches_of(&report, "add"), 40, "{report}");
}

fn processes_are_recorded(scene: &Scene) {
    let (own, report) = record(scene, "workers");
    assert!(own["statuses"] == json!([0, 0, 0]) && report.warnings().is_empty(), "{report}");
    assert_eq!(launches_of(&report, "_add"), 300, "{report}");
}

fn workers_that_skip_exit_lose_nothing(scene: &Scene) {
    let (own, report) = record(scene, "pool-workers");
    assert!(own["status"] == 0 && report.complete() && report.warnings().is_empty(), "{report}");
    assert_eq!(launches_of(&report, "_add"), 600, "{report}");
}

fn a_jax_program_that_skips_exit_loses_nothing(scene: &Scene) {
    assert_eq!(launches_of(&record(scene, "jax-worker").1, "add"), 40);
}

fn nccls_ranges_end(scene: &Scene) {
    let report = record(scene, "nccl").1;
    let ranges = report.of_kind("range");
    assert!(ranges.iter().any(|it| text(it, "name").starts_with("NCCL:ncclCommInit")), "{report}");
    assert!(ranges.iter().all(|it| it["timed"] == it["count"]), "{report}");
}

fn cuda_is_recorded_after_opencl(scene: &Scene) {
    let (own, report) = record(scene, "after-opencl");
    assert!(number(&own, "platforms") > 0 && report.warnings().is_empty(), "{report}");
    assert_eq!(launches_of(&report, "_add"), 100, "{report}");
}

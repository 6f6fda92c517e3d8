//! `--max-overhead`: counts stay exact, and totals are estimates that say so.
//!
//! The draws differ from run to run, so the bounds here are several times the intervals' width. The
//! intervals' coverage has a seeded test beside the estimator, and a benchmark.

use serde_json::Value;

use crate::support::{Outcome, Report, Scene, TRACE, number, workload};

/// A driver whose kernels take a nanosecond for each item, and whose events are dear, as NVIDIA's are.
fn dear_events() -> Scene {
    Scene::null()
        .with("NULLCL_KERNEL_NS", "0")
        .with("NULLCL_ITEM_NS", "1")
        .with("NULLCL_EVENT_NS", "3000")
}

fn within(scene: &Scene, percent: &str, line: &str) -> (Outcome, Report) {
    let job = scene.profiled_with(&["-o", TRACE, "--max-overhead", percent], &workload(line));
    (job.run().expect_status(0), scene.report())
}

#[track_caller]
fn expect_close(row: &Value, truth: &Value) {
    let (total, truth_ns) = (number(row, "total_ns"), number(truth, "items"));
    let width = number(row, "total_high_ns") - number(row, "total_low_ns");
    assert_eq!(number(row, "count"), number(truth, "launches"), "{row}");
    let error = total.abs_diff(truth_ns);
    assert!(error <= truth_ns / 20, "truth {truth_ns}: {row}");
    // The interval must admit the error, and be narrow enough to be of use.
    assert!(error <= 2 * width && width < truth_ns / 4, "truth {truth_ns}: {row}");
}

#[test]
fn short_kernels_are_sampled_and_long_and_rare_ones_are_exact() {
    let (outcome, report) = within(&dear_events(), "10", "mixed 1 200000");
    let truth = outcome.json();
    for name in ["short_kernel", "medium_kernel"] {
        expect_close(report.row("kernel", name), &truth[name]);
    }
    let short = report.row("kernel", "short_kernel");
    assert!(number(short, "timed") < number(short, "count") / 4, "{short}");
    for name in ["long_kernel", "rare_kernel"] {
        report.expect_timed(name, number(&truth[name], "launches"));
        assert_eq!(report.row("kernel", name)["total_ns"], truth[name]["items"]);
    }
    assert_eq!(report.list("devices")[0]["busy_estimated"], true);
    assert!(outcome.stderr.contains("total estimated as"), "{}", outcome.stderr);
    assert!(!report.warns("untimed") && report.complete(), "{report}");
}

#[test]
fn a_periodic_program_does_not_alias_with_the_draws() {
    let (outcome, report) = within(&dear_events(), "30", "mixed 1 200000 periodic");
    expect_close(report.row("kernel", "short_kernel"), &outcome.json()["short_kernel"]);
}

#[test]
fn the_default_is_exact_and_suggests_a_budget_when_that_would_help() {
    let scene = dear_events();
    let outcome = scene.record("clwork storm 50000");
    let report = scene.report();
    report.expect_timed("tick", 50_000);
    assert!(outcome.stderr.contains("--max-overhead"), "{}", outcome.stderr);
    // The events alone are known to have cost this much, and the estimate's range must reach it.
    let (cost, events_ns) = (&report.json["overhead"], 50_000 * 3000);
    assert!(
        number(cost, "low_ns") < number(cost, "high_ns")
            && number(cost, "high_ns") > events_ns / 10 * 9,
        "{cost}"
    );

    let quiet = scene.record("clwork storm 10");
    assert!(
        quiet.stderr.contains("estimated cost") && !quiet.stderr.contains("--max-overhead"),
        "{}",
        quiet.stderr
    );
}

#[test]
fn commands_with_the_programs_own_event_are_always_timed() {
    let (outcome, report) = within(&dear_events(), "1", "clwork pipeline 50");
    report.expect_timed("scale", 50);
    assert_eq!(report.row("kernel", "scale")["total_ns"], outcome.json()["scale_ns"]);
    let (_, report) = within(&dear_events(), "1", "clwork storm-self-timed 20000");
    report.expect_timed("tick", 20_000);
}

#[test]
fn a_budget_that_first_launches_exceed_gets_a_warning() {
    let (_, report) = within(&dear_events(), "1", "catalogue 2000 20");
    assert!(report.warns("over_budget"), "{report}");
    assert!(report.of_kind("kernel").iter().all(|row| row["timed"] == 20));
}

cases! {
    counts_stay_exact_over_threads on null, pocl, gpu => counts_threads();
    long_launches_are_caught_or_warned_of on pocl, gpu => has_spikes();
    a_healthy_sampled_run_has_no_time_unaccounted on null, pocl, gpu => accounts_for_all();
}

fn has_spikes(scene: &Scene) {
    let (_, report) = within(scene, "0.1", "mixed 1 12000 spiky");
    let row = report.row("kernel", "spiky_kernel");
    // A spike has three million times the work of the rest, and a draw seldom catches one.
    let is_caught = number(row, "max_ns") > 100_000_000;
    assert!(is_caught || report.warns("unaccounted_time"), "{report}");
}

fn accounts_for_all(scene: &Scene) {
    for line in ["clwork storm 20000", "clwork threads 2000", "clwork pipeline 40"] {
        let (_, report) = within(scene, "2", line);
        assert!(!report.warns("unaccounted_time"), "{line}: {report}");
    }
}

fn counts_threads(scene: &Scene) {
    let (_, report) = within(scene, "2", "clwork threads 20000");
    assert_eq!(report.counts("tick"), [160_000]);
    assert_eq!(report.row("kernel", "tick")["estimated"], true, "{report}");
}

#[test]
fn a_budget_must_be_a_sensible_percentage() {
    for wrong in ["0", "nan", "five", "1e9", ""] {
        let outcome = Scene::null().kernelscope(&["run", "--max-overhead", wrong, "true"]).run();
        assert!(outcome.expect_status(125).stderr.contains("percentage"), "{wrong}");
    }
}

#[test]
fn skipped_commands_are_counted_after_a_crash() {
    let scene = dear_events();
    let job =
        scene.profiled_with(&["-o", TRACE, "--max-overhead", "1"], &workload("clwork die kill"));
    job.run().expect_status(128 + libc::SIGKILL);
    let report = scene.report();
    let row = report.row("kernel", "tick");
    assert_eq!((number(row, "count"), number(row, "unfinished")), (1000, 0), "{report}");
    assert!(number(row, "untimed") > 0, "{report}");
}

#[test]
fn sampling_and_a_size_limit_keep_counts_together() {
    let scene = dear_events();
    let options = ["-o", TRACE, "--max-overhead", "20", "--max-size", "16kB"];
    scene.profiled_with(&options, &workload("clwork storm 3000000")).run().expect_status(0);
    let report = scene.report();
    assert_eq!((report.counts("tick"), report.dropped()), (vec![3_000_000], 0));
    assert!(report.warns("size_limit"), "{report}");
}

#[test]
fn no_budget_is_suggested_where_the_events_are_the_programs_own() {
    let outcome = Scene::null().record("clwork storm-self-timed 500000");
    assert!(
        outcome.stderr.contains("estimated cost") && !outcome.stderr.contains("--max-overhead"),
        "{outcome:?}"
    );
}

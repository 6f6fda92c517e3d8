//! A program that nvcc built, on a GPU.

use std::ffi::OsString;

use kernelscope_testkit::cuda_program;

use super::tour;
use crate::support::{Report, Scene, TRACE, argv, number, text, workload};

cases! {
    everything on gpu => tour_is_recorded();
    graph on gpu => counts("graph 100", &[("tick", 100), ("tock", 100), ("tack", 100)]);
    threads on gpu => counts("threads 20000", &[("tick", 160_000)]);
    forks on gpu => counts("forks", &[("tick", 20)]);
    unfinished on gpu => running_kernels_are_unfinished();
    fault on gpu => a_fault_is_named();
    with_opencl on gpu => both_apis_share_the_device();
    alone_killed on gpu => a_kill_loses_little("killed 1550");
    alone_killed_behind_a_long_kernel on gpu => a_kill_loses_little("behind 1550");
    alone_findings on gpu => findings_come_and_go();
    alone_counters on gpu => counters_apply();
}

fn cuwork(line: &str) -> Vec<OsString> {
    [vec![cuda_program("cuwork").into()], argv(&line.split(' ').collect::<Vec<_>>())].concat()
}

fn record(scene: &Scene, line: &str) -> Report {
    println!("{}", scene.profiled(&cuwork(line)).run().expect_status(0).stderr);
    scene.report()
}

fn tour_is_recorded(scene: &Scene) {
    let report = record(scene, "tour");
    tour::expect_all(&report);
    let inside = ["spin", "tock", tour::REVERSE];
    let window = scene.report_on(&[TRACE, "--range", "kernels"]);
    let total_ns: u64 = inside.map(|it| number(window.row("kernel", it), "total_ns")).iter().sum();
    assert_eq!(number(report.row("range", "kernels"), "device_ns"), total_ns);
}

fn counts(scene: &Scene, line: &str, kernels: &[(&str, u64)]) {
    let report = record(scene, line);
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    kernels.iter().for_each(|&(name, count)| report.expect_timed(name, count));
}

fn running_kernels_are_unfinished(scene: &Scene) {
    let report = record(scene, "unfinished");
    let unfinished =
        ["tick", "spin", "tock"].map(|it| number(report.row("kernel", it), "unfinished"));
    assert_eq!(unfinished, [0, 1, 3], "{report}");
}

fn a_fault_is_named(scene: &Scene) {
    let report = record(scene, "faulty");
    assert_eq!(report.list("errors")[0]["code"], "CUDA_ERROR_ILLEGAL_ADDRESS");
    assert_eq!(number(report.row("kernel", "stray"), "timed"), 0);
}

fn both_apis_share_the_device(scene: &Scene) {
    let script = argv(&["sh", "-c", r#""$0" graph 100 && "$@""#]);
    let words = [script, cuwork("graph")[..1].to_vec(), workload("clwork storm 500")].concat();
    scene.profiled(&words).run().expect_status(0);
    let report = scene.report();
    report.expect_timed("tick", 600);
    assert_eq!(report.list("devices")[0]["api"], "cuda+opencl");
}

/// The program waits for a kernel about every millisecond, so the kernels that are lost give the time.
fn a_kill_loses_little(scene: &Scene, line: &str) {
    let seen = number(&scene.profiled(&cuwork(line)).run().expect_status(137).json(), "seen");
    let report = scene.report();
    let kept = number(report.row("kernel", "spin"), "timed");
    println!("{line}: {} of {seen} kernels were lost", seen - kept);
    assert!(kept > seen * 3 / 4 && report.warns("cuda_unflushed"), "{kept} of {seen}: {report}");
}

fn findings_come_and_go(scene: &Scene) {
    for (line, expected) in [
        ("pageable 200", &["pageable_copies"][..]),
        ("pinned 200", &[]),
        ("paced 30000", &["graph_candidates"]),
        ("graph 10000", &[]),
    ] {
        let report = record(scene, line);
        let ids = report.list("findings").iter().map(|it| text(it, "id"));
        let own = ids.filter(|id| ["pageable_copies", "graph_candidates"].contains(id));
        assert_eq!(own.collect::<Vec<_>>(), expected, "{line}");
    }
}

fn counters_apply(scene: &Scene) {
    const ITEMS: u64 = 1 << 28;
    let words = [cuda_program("accesses").into(), ITEMS.to_string().into()];
    let outcome = scene.profiled_with(&["--counters", "-o", TRACE], &words).run().expect_status(0);
    println!("{}", outcome.stderr);
    let report = scene.report();
    let read = number(&report.row("kernel", "stride8")["counters"], "dram_read_bytes");
    assert!((read as f64 / (32 * ITEMS) as f64 - 1.0).abs() < 0.03, "{read}");
}

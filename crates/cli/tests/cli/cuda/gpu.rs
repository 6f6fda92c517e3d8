//! A program that nvcc built, on a GPU.

use kernelscope_testkit::{cuda_program, has_cuda_12};

use super::programs::cuwork;
use super::tour;
use crate::support::{Report, Scene, TRACE, argv, number, text, workload};

cases! {
    everything on gpu => tour_is_recorded();
    graph on gpu => counts("graph 100", &[("tick", 100), ("tock", 100), ("tack", 100)]);
    threads on gpu => counts("threads 20000", &[("tick", 160_000)]);
    forks on gpu => counts("forks", &[("tick", 20)]);
    unfinished on gpu => running_kernels_are_unfinished();
    with_opencl on gpu => both_apis_share_the_device();
    alone_killed on gpu => a_kill_loses_little("killed 1550", "spin", 0);
    alone_killed_behind_a_long_kernel on gpu => a_kill_loses_little("behind 1550", "spin", 0);
    alone_killed_while_never_idle on gpu => a_kill_loses_little("never_idle 1000", "count_after", 100);
    alone_entangled on gpu => a_flush_needs_no_thread_that_is_blocked_in_the_driver();
    alone_large_graph on gpu => counts("large_graph 100000", &[("tick", 100_000)]);
    alone_replays on gpu => memory_is_flat_over_30_million_kernels_of_a_graph();
    alone_persistent on gpu => an_endless_kernel_holds_nothing_up();
    alone_findings on gpu => findings_come_and_go();
    alone_counters on gpu => counters_apply();
}

fn record(scene: &Scene, line: &str) -> Report {
    println!("{}", scene.profiled(&cuwork(line)).run().expect_status(0).stderr);
    scene.report()
}

fn tour_is_recorded(scene: &Scene) {
    let report = record(scene, "tour");
    tour::expect_all_of(&report, has_cuda_12());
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

fn both_apis_share_the_device(scene: &Scene) {
    let script = argv(&["sh", "-c", r#""$0" graph 100 && "$@""#]);
    let words = [script, cuwork("graph")[..1].to_vec(), workload("clwork storm 500")].concat();
    scene.profiled(&words).run().expect_status(0);
    let report = scene.report();
    report.expect_timed("tick", 600);
    assert_eq!(report.list("devices")[0]["api"], "cuda+opencl");
}

/// Each kernel takes a millisecond, so those that lack times give the time that is lost.
fn a_kill_loses_little(scene: &Scene, line: &str, kernel: &str, most_ms: u64) {
    let own = scene.profiled(&cuwork(line)).run().expect_status(137).json();
    let (seen, report) = (number(&own, "seen"), scene.report());
    let row = report.row("kernel", kernel);
    let launched = own["launched"].as_u64().unwrap_or(seen + u64::from(line.starts_with("behind")));
    let lost = seen.saturating_sub(number(row, "timed"));
    println!("{line}: {lost} of {seen} finished kernels lack times");
    assert!(row["count"] == launched && lost <= most_ms, "{own}: {report}");
}

fn a_flush_needs_no_thread_that_is_blocked_in_the_driver(scene: &Scene) {
    for way in 0..4 {
        counts(scene, &format!("entangled {way}"), &[("spin_until", 1)]);
    }
}

fn memory_is_flat_over_30_million_kernels_of_a_graph(scene: &Scene) {
    let own = scene.profiled(&cuwork("replays 30000")).run().expect_status(0).json();
    println!("{own}");
    let growth = |key: &str| own[key][1].as_i64().unwrap() - own[key][0].as_i64().unwrap();
    assert!(growth("host_mib") <= 8 && growth("device_mib") <= 0, "{own}");
    let report = scene.report();
    // CUPTI gives a few of these kernels a start from seconds before their call. Those must be counted, and not timed.
    let (ticks, warnings) = (report.row("kernel", "tick"), report.warnings());
    let [timed, invalid] = ["timed", "invalid"].map(|key| number(ticks, key));
    assert!(report.complete() && timed + invalid == 30_000_000 && invalid <= 30, "{report}");
    assert!(warnings.iter().all(|&id| id == "invalid_timestamps"), "{report}");
}

fn an_endless_kernel_holds_nothing_up(scene: &Scene) {
    let outcome = scene.profiled(&cuwork("persistent 500000")).run().expect_status(0);
    println!("{}{}", outcome.stdout, outcome.stderr);
    let report = scene.report();
    let ticks = report.row("kernel", "tick");
    assert!(ticks["count"] == 500_000 && number(ticks, "timed") > 495_000, "{report}");
    assert!(report.row("kernel", "spin")["untimed"] == 1 && report.warns("untimed"), "{report}");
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

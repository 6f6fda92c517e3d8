//! Memory stays bounded however many programs and names come and go, and totals stay right.

use serde_json::Value;

use crate::hangs::words;
use crate::support::{Report, Scene, TRACE, number, text};

/// The kernels that a process defines with their variants. It defines as many again without.
const CAP: u64 = 1 << 15;

/// Records a scenario, and gives the size of the program's heap in MiB.
fn record(scene: &Scene, scenario: &str, count: u64) -> u64 {
    number(&scene.record(&format!("churn {scenario} {count}")).json(), "heap_kib") >> 10
}

#[track_caller]
fn expect_warning(report: &Report, words: &str) {
    assert_eq!(report.warnings(), ["kernel_limit"]);
    let message = text(&report.list("warnings")[0], "message");
    assert!(message.contains(words) && report.complete(), "{message}");
}

#[test]
fn programs_past_the_cap_keep_their_kernels_names() {
    let scene = Scene::null();
    let heap_mib = record(&scene, "programs", 80_000);
    assert!(heap_mib < 10, "{heap_mib} MiB");
    let report = scene.report();
    report.expect_timed("tick", 80_000);
    report.expect_timed("tock", 1);
    expect_warning(&report, "not told apart in 47,233 launches");
}

#[test]
fn long_options_reach_the_cap_sooner() {
    let scene = Scene::null();
    let heap_mib = record(&scene, "long-options", 5000);
    assert!(heap_mib < 24, "{heap_mib} MiB");
    let report = scene.report_on(&[TRACE, "--by", "variant"]);
    let (rest, variants): (Vec<&Value>, Vec<_>) =
        report.rows("kernel", "tick").into_iter().partition(|row| row["remainder"] == true);
    assert!((2000..2100).contains(&variants.len()), "{} variants", variants.len());
    assert_eq!((rest.len(), text(rest[0], "label")), (1, "variant not recorded"));
    assert_eq!(number(rest[0], "timed") + variants.len() as u64, 5000);
}

/// It reads the table, since the JSON of so many rows takes long to parse.
#[test]
fn names_past_the_cap_share_a_row_also_over_several_traces() {
    let (scene, other) = (Scene::null(), Scene::null());
    let run = scene.record("churn names 70000");
    assert!(words(&run.stderr).contains("(other kernels) holds 4,464 launches"), "{}", run.stderr);
    other.record("churn names 1000");
    let report = scene.kernelscope(&["report", TRACE, other.path(TRACE).to_str().unwrap()]);
    let table = report.run().expect_status(0).stdout;
    let section = table.split("\n\n").find(|it| it.starts_with("On the device")).unwrap();
    let rows = |start: &'static str| section.lines().filter(move |row| row.starts_with(start));
    assert_eq!(rows("kernel_").count() as u64, 2 * CAP);
    let others: Vec<_> = rows("(other kernels)  ").map(words).collect();
    assert!(others[0].starts_with("(other kernels) 5,464 54.6 µs"), "{others:?}");
}

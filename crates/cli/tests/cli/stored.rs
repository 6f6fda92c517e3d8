//! Every release opens, whole, the traces that earlier ones stored. These files are never remade.
//!
//! Each `.json` is what the recorded program itself printed.

use std::path::Path;

use crate::support::{Report, Scene, number};

pub(crate) fn stored(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(name).to_str().unwrap().into()
}

fn open(name: &str) -> (Report, serde_json::Value) {
    let truth = std::fs::read_to_string(stored(&format!("{name}.json"))).unwrap();
    let report = Scene::null().report_on(&[&stored(&format!("{name}.kscope"))]);
    (report, serde_json::from_str(&truth).unwrap())
}

#[test]
fn version_1_with_transfers_and_a_refusal() {
    let (report, truth) = open("v1-pipeline");
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    assert_eq!(report.row("kernel", "scale")["total_ns"], truth["scale_ns"]);
    for kind in ["host_to_device", "device_to_device", "device_to_host"] {
        let row = report.of_kind(kind)[0];
        assert_eq!(row["total_ns"], truth[format!("{kind}_ns")]);
        assert_eq!(number(row, "bytes"), number(&truth, "rounds") * number(&truth, "bytes_each"));
    }
    assert_eq!(report.list("errors")[0]["detail"], "kernel=tick, global=64, local=7, dimensions=1");
}

#[test]
fn version_1_with_sampling_and_a_size_limit() {
    let (report, truth) = open("v1-sampled");
    assert!(report.complete() && report.warns("size_limit"), "{report}");
    for kernel in ["short_kernel", "medium_kernel", "long_kernel"] {
        assert_eq!(report.row("kernel", kernel)["count"], truth[kernel]["launches"]);
    }
    assert_eq!(report.row("kernel", "short_kernel")["estimated"], true);
}

#[test]
fn version_1_with_regions_left_by_a_kill() {
    let (report, truth) = open("v1-killed");
    assert!(report.warns("cut_short"), "{report}");
    report.expect_timed("tick", number(&truth, "tick"));
}

#[test]
fn version_1_that_discarded_its_start() {
    let (report, truth) = open("v1-rotated");
    assert_eq!((report.warnings(), report.complete()), (vec!["start_discarded"], true));
    assert!(number(&report.json["discarded"], "events") > 0);
    assert_eq!(report.row("kernel", "scale")["total_ns"], truth["scale_ns"]);
}

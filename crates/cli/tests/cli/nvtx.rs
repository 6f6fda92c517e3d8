//! NVTX's ranges, through NVIDIA's own header, and the device's time under each.

use kernelscope_testkit::nvtx_program;
use serde_json::Value;

use crate::support::{Scene, TRACE, check_ending, number, text};

const KERNEL_NS: u64 = 1000;

#[test]
fn each_range_has_the_commands_that_were_queued_in_it() {
    let scene = Scene::null().with("NULLCL_KERNEL_NS", KERNEL_NS.to_string());
    let report = check_ending(&scene, &[nvtx_program("nvtx").into()], 0).report;
    let expected = [
        // A thread with a range of its own is not in another's. One with none is.
        ("outer", 1 + 2 + 4 + 8 + 16 + 32),
        ("wide é", 2),
        ("(unnamed)", 4),
        ("library:solve", 8),
        ("handed over", 16 + 32),
        ("other thread", 64),
    ];
    assert_eq!(report.of_kind("range").len(), expected.len() + 2, "{report}");
    assert_eq!(report.row("range", "many")["timed"], 100);
    assert_eq!(report.row("range", "never ended")["unfinished"], 1);
    for (name, launches) in expected {
        let row = report.row("range", name);
        assert_eq!(
            [number(row, "timed"), number(row, "device_ns")],
            [1, launches * KERNEL_NS],
            "{row}"
        );
    }
    scene.report_on(&[TRACE, "--range", "library:solve"]).expect_timed("tick", 8);

    let table = scene.kernelscope(&["report", TRACE]).run().expect_status(0).stdout;
    let row = table.lines().find(|line| line.starts_with("other thread")).unwrap();
    assert!(table.contains("on device") && row.contains("64.0 µs"), "{table}");
}

#[test]
fn a_range_outlasts_any_number_that_are_nested_in_it() {
    let scene = Scene::null().with("NULLCL_KERNEL_NS", KERNEL_NS.to_string());
    scene.profiled(&[nvtx_program("nvtx").into(), "3000".into()]).run().expect_status(0);
    let report = scene.report();
    assert_eq!(number(report.row("range", "nested"), "count"), 3000, "{report}");
    assert_eq!(number(report.row("range", "outer"), "device_ns"), 63 * KERNEL_NS, "{report}");
}

#[test]
fn the_payload_extension_begins_names_and_ends_ranges() {
    let scene = Scene::null().with("NULLCL_KERNEL_NS", KERNEL_NS.to_string());
    let report = check_ending(&scene, &[nvtx_program("nvtx_payloads").into()], 0).report;
    let expected = [
        ("library:init", 1, 1),
        ("library:registered", 1, 2),
        ("library:pointer", 1, 3),
        ("library:fixed", 1, 4),
        ("library:wide é", 1, 5),
        ("library:counted", 1, 6),
        ("library:packed", 1, 7),
        ("library:(unnamed)", 4, 16),
        ("library:started", 1, 8),
        ("library:attached", 1, 9),
        ("other extensions", 1, 10),
        ("guarded", 1, 11),
    ];
    assert_eq!(report.of_kind("range").len(), expected.len(), "{report}");
    for (name, count, launches) in expected {
        let row = report.row("range", name);
        let figures = ["count", "timed", "device_ns"].map(|key| number(row, key));
        assert_eq!(figures, [count, count, launches * KERNEL_NS], "{row}");
    }
}

/// Records `rounds` of names with ids, and checks the rows and the windows of those.
fn ranges_with_ids(rounds: u64) -> Scene {
    let scene = Scene::null().with("NULLCL_KERNEL_NS", KERNEL_NS.to_string());
    let program = [nvtx_program("nvtx_ids").into(), rounds.to_string().into()];
    scene.profiled(&program).run().expect_status(0);
    let report = scene.report();
    let expected = [
        ("TSL:XlaPass:#name=cse#", rounds, 0),
        ("aten::add", rounds, 1 + 2 + 3),
        ("layer 1", 1, 1),
        ("layer 2", 1, 2),
    ];
    assert_eq!(report.of_kind("range").len(), expected.len());
    for (name, count, launches) in expected {
        let row = report.row("range", name);
        let figures = ["timed", "device_ns"].map(|key| number(row, key));
        assert_eq!(figures, [count, launches * KERNEL_NS], "{row}");
    }
    scene.report_on(&[TRACE, "--range", "aten::add"]).expect_timed("tick", 6);
    scene.report_on(&[TRACE, "--range", "aten::add, seq = 2, op_id = 52"]).expect_timed("tick", 2);
    scene
}

#[test]
fn ranges_that_differ_only_in_an_id_share_a_row() {
    let scene = ranges_with_ids(10);
    let export = ["export", TRACE, "--format", "json", "-o", "events.json"];
    scene.kernelscope(&export).run().expect_status(0);
    let export = std::fs::read(scene.path("events.json")).unwrap();
    let export: Value = serde_json::from_slice(&export).unwrap();
    let names = |list: &Value| -> Vec<String> {
        let ranges = list.as_array().unwrap().iter().filter(|it| it["kind"] == "range");
        ranges.map(|it| text(it, "name").into()).collect()
    };
    let rows = ["TSL:XlaPass:#name=cse#", "aten::add", "layer 1", "layer 2"];
    assert_eq!(names(&export["statistics"]["by_name"]), rows);
    assert_eq!(names(&export["events"])[1], "aten::add, seq = 0, op_id = 50");
}

#[test]
fn ids_do_not_use_up_the_names() {
    ranges_with_ids(70_000);
}

#[test]
fn another_tool_keeps_its_place() {
    let scene = Scene::null().with("NVTX_INJECTION64_PATH", "/another/tool.so");
    let outcome = scene.profiled(&[nvtx_program("nvtx").into()]).run().expect_status(0);
    assert!(outcome.stderr.contains("NVTX_INJECTION64_PATH is set"), "{outcome:?}");
    assert!(scene.report().of_kind("range").is_empty());
}

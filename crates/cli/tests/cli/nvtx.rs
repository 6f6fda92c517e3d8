//! NVTX's ranges, through NVIDIA's own header, and the device's time under each.

use kernelscope_testkit::nvtx_program;

use crate::support::{Scene, TRACE, check_ending, number};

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
    assert_eq!(report.of_kind("range").len(), expected.len(), "{report}");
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
fn another_tool_keeps_its_place() {
    let scene = Scene::null().with("NVTX_INJECTION64_PATH", "/another/tool.so");
    let outcome = scene.profiled(&[nvtx_program("nvtx").into()]).run().expect_status(0);
    assert!(outcome.stderr.contains("NVTX_INJECTION64_PATH is set"), "{outcome:?}");
    assert!(scene.report().of_kind("range").is_empty());
}

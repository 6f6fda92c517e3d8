//! Named ranges, marked from C, C++ and Rust. The Python package has its own tests.

use std::env::current_exe;
use std::fs;

use kernelscope::{Format, Kind, Operation, ProfiledEvent, Range, Session};

use crate::support::{Scene, TRACE, argv, check, check_ending, matches_truth, number, workload};

cases! {
    nested_and_before_the_first_call on pocl, null, null_toolkit, gpu => check("ranges frames");
    on_threads_that_end on pocl, null => matches_truth("ranges threads");
    across_a_fork on null => forked();
    misused on null => misuse();
    left_open_by_a_crash on pocl, null => crash();
}

fn forked(scene: &Scene) {
    matches_truth(scene, "ranges fork");
    scene.report_on(&[TRACE, "--range", "parent"]).expect_timed("tick", 8);
}

fn misuse(scene: &Scene) {
    assert_eq!(matches_truth(scene, "ranges misuse").truth.saw("errno_kept"), 1);
    let window = [TRACE, "--range", "outer\x1b[2J"];
    scene.report_on(&window).expect_timed("tick", 3);
    let table =
        scene.kernelscope(&[&["report"], &window[..]].concat()).run().expect_status(0).stdout;
    assert!(table.contains(r"range outer\u{1b}[2J") && !table.contains('\x1b'), "{table}");
}

fn crash(scene: &Scene) {
    check_ending(scene, &workload("ranges crash"), 137);
    let report = scene.report_on(&[TRACE, "--range", "doomed"]);
    report.expect_timed("tick", 10_000);
    assert!(report.warns("open_range"), "{report}");
}

#[test]
fn a_range_has_its_own_table_and_is_no_time_in_the_driver() {
    let scene = Scene::null();
    let summary = scene.record("ranges frames").stderr;
    assert!(
        summary.lines().any(|it| it.starts_with("Ranges") && !it.contains("share")),
        "{summary}"
    );
    let report = scene.report_on(&[TRACE, "--range", "pause"]);
    let pause_ns = number(report.row("range", "pause"), "total_ns");
    assert!(pause_ns >= 19_000_000, "{report}");
    assert_eq!([&report.json["wall_ns"], &report.json["wall_time"]["host_ns"]], [pause_ns; 2]);
    assert_eq!(report.warnings(), ["empty_window"]);
}

#[test]
fn the_header_is_strict_c_and_cpp_and_needs_no_library() {
    let scene = Scene::null();
    fs::write(scene.path("kernelscope.h"), include_str!("../../../../include/kernelscope.h"))
        .unwrap();
    let body =
        r#"int main(void) { kernelscope_range_begin("only"); kernelscope_range_end(); return 0; }"#;
    fs::write(scene.path("marks.c"), format!("#include \"kernelscope.h\"\n{body}\n")).unwrap();
    let builds =
        [("cc -std=c99", 1), ("c++ -x c++ -std=c++11", 1), ("cc -DKERNELSCOPE_DISABLE", 0)];
    for (compiler, ranges) in builds {
        let line = format!("{compiler} -Wall -Wextra -pedantic -Werror marks.c -o marks -ldl");
        scene.bare(&argv(&line.split(' ').collect::<Vec<_>>())).run().expect_status(0);
        let program = [scene.path("marks").into()];
        scene.bare(&program).run().expect_status(0);
        scene.profiled(&program).run().expect_status(0);
        assert_eq!(scene.report().rows("range", "only").len(), ranges, "{compiler}");
    }
}

/// The test runs itself under the profiler, as the program that marks.
#[test]
fn rust_guards_end_their_own_ranges_in_any_order() {
    let first = Range::begin("first");
    let second = Range::begin("second");
    drop(first);
    drop(Range::begin("late"));
    drop(second);
    if std::env::var_os("MARKS_ONLY").is_some() {
        return;
    }
    let scene = Scene::null().with("MARKS_ONLY", "1");
    let own_test = argv(&["--exact", "ranges::rust_guards_end_their_own_ranges_in_any_order"]);
    scene
        .profiled(&[vec![current_exe().unwrap().into()], own_test].concat())
        .run()
        .expect_status(0);
    let late_within = |name| scene.report_on(&[TRACE, "--range", name]).rows("range", "late").len();
    assert_eq!(["first", "second"].map(late_within), [0, 1]);
}

#[test]
fn a_session_holds_ranges() {
    let (scene, session) = (Scene::null(), Session::begin("frames").unwrap());
    let step = || {
        let before = session.now_ns();
        while session.now_ns() == before {}
        drop(session.scope(Operation::new(Kind::Compile, "step")).unwrap());
        let after = session.now_ns();
        while session.now_ns() == after {}
    };
    for _ in 0..3 {
        step();
        let _frame = session.range("frame").unwrap();
        step();
    }
    session.record_event(&ProfiledEvent::new(Kind::Range, "measured", 0, 1)).unwrap();
    session.end().unwrap().export(scene.path(TRACE), Format::Trace).unwrap();
    assert_eq!(scene.report().row("range", "measured")["on_device"], false);
    let report = scene.report_on(&[TRACE, "--range", "frame"]);
    assert_eq!(report.row("compile", "step")["count"], 3);
    assert_eq!(report.json["wall_ns"], report.row("range", "frame")["total_ns"]);
}

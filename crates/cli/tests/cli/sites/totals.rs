//! Each site's totals, the table by line, and rows that are split by site.

use std::collections::BTreeSet;

use kernelscope_trace::{
    CallStacks, Cut, Frame, Owner, StackLabels, State, Unresolved, source_hash,
};
use serde_json::{Value, json};

use super::program::{PID, Program, native, python, training};
use super::{expect_text, fields, step, table};
use crate::stored::stored;
use crate::support::{Scene, TRACE, number};

const TOTALS: [&str; 7] =
    ["site", "launches", "copies", "device_ns", "waits", "wait_ns", "allocated_bytes"];

#[test]
fn each_site_has_its_launches_waits_and_allocations() {
    let scene = Scene::no_driver();
    training(&scene, TRACE);
    let report = scene.report();
    assert_eq!(
        fields(report.list("sites"), &TOTALS),
        json!([
            [step(41), 20, 0, 850_000, 0, 0, 4096],
            [step(42), 10, 0, 100_000, 0, 0, 0],
            [step(57), 0, 10, 50_000, 10, 30_000, 0],
        ])
    );
    assert_eq!(report.json["stacks"]["gaps"], json!([]));
    expect_text(
        &table(&scene, &[TRACE]),
        "GPU busy, by line, in the whole run total share launches copies\n\
         train.py:41 step backward 650 µs 65% 10\n\
         train.py:41 step forward 200 µs 20% 10\n\
         train.py:42 step 100 µs 10% 10\n\
         train.py:57 step 50.0 µs 5% 10\n\n\
         Host waiting, by line total share waits\n\
         train.py:57 step 30.0 µs 100% 10\n",
    );
}

#[test]
fn a_window_and_several_traces_have_their_own_totals() {
    let scene = Scene::no_driver();
    training(&scene, TRACE);
    let mut other = Program::new(&scene, "other");
    let [new, known] = [7, 42].map(|line| other.line(line));
    other.launch(new, "fill", 1_000);
    other.launch(known, "clamp", 2_000);
    other.exit();
    let times =
        |arguments| fields(scene.report_on(arguments).list("sites"), &["site", "device_ns"]);
    assert_eq!(
        times(&[TRACE, "other"]),
        json!([[step(41), 850_000], [step(42), 102_000], [step(57), 50_000], [step(7), 1_000]])
    );
    assert_eq!(times(&[TRACE, "--to", "clamp#1"]), json!([[step(41), 20_000], [step(42), 10_000]]));
}

#[test]
fn rows_are_split_by_site_operator_module_or_thread() {
    let scene = Scene::no_driver();
    training(&scene, TRACE);
    for (by, gemm, clamp, line) in [
        ("site", vec![(step(41), 850_000)], step(42), "gemm (train.py:41) 20 850 µs"),
        (
            "operator",
            vec![(json!("aten::linear"), 850_000)],
            json!("aten::relu"),
            "(no operator) 50.0 µs 5% 10",
        ),
        ("module", vec![(json!("layers.0"), 850_000)], json!("layers.1"), "layers.0 850 µs 85% 20"),
        (
            "thread",
            vec![(json!(PID + 1), 650_000), (json!(PID), 200_000)],
            json!(PID),
            "thread 71 650 µs 65% 10",
        ),
    ] {
        let report = scene.report_on(&[TRACE, "--by", by]);
        assert_eq!(fields(report.rows("kernel", "gemm"), &[by, "total_ns"]), json!(gemm));
        assert_eq!(report.row("kernel", "clamp")[by], clamp);
        expect_text(&table(&scene, &[TRACE, "--by", by]), line);
    }
}

#[test]
fn a_graphs_kernels_belong_to_their_capture() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let (capture, replay) = (program.line(10).stack, program.line(20).stack);
    program.launch(CallStacks { stack: capture, replay }, "captured", 9_000);
    program.launch(CallStacks { stack: None, replay }, "added", 4_000);
    program.exit();
    let times = fields(scene.report().list("sites"), &["site", "device_ns"]);
    assert_eq!(times, json!([[step(10), 9_000], [step(20), 4_000]]));
}

#[test]
fn sampled_sites_add_up_to_the_estimate_and_untimed_ones_have_no_time() {
    for counts_have_stacks in [true, false] {
        let scene = Scene::no_driver();
        let mut program = Program::new(&scene, TRACE);
        let [slow, fast, untimed] = [1, 2, 3].map(|line| program.line(line));
        for (from, ns, weight) in [(slow, 100_000, 10), (fast, 1_000, 50)].repeat(4) {
            program.launch_sampled(from, "scale", ns, weight);
            let from = if counts_have_stacks { from } else { CallStacks::default() };
            program.skip(from, "scale", u64::from(weight) - 1);
        }
        program.launch_untimed(untimed, "other", State::Untimed);
        program.exit();
        let report = scene.report();
        assert_eq!(number(report.row("kernel", "scale"), "total_ns"), 4_200_000);
        assert_eq!(
            fields(
                report.list("sites"),
                &["site", "launches", "device_ns", "estimated", "untimed"]
            ),
            json!([
                [step(1), 40, 4_000_000, true, 0],
                [step(2), 200, 200_000, true, 0],
                [step(3), 1, null, false, 1]
            ])
        );
        assert_eq!(report.json["stacks"]["gaps"], json!([]));
        expect_text(&table(&scene, &[TRACE]), "train.py:1 step ~4.00 ms 95% 40\n");
    }
}

#[test]
fn a_missing_line_is_explained_by_its_one_cause() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let (driver, blas) = (
        native(Owner::Driver, "/lib/libcuda.so", "cu"),
        native(Owner::Installed, "/lib/blas.so", "dot"),
    );
    let solve = native(Owner::User, "/bin/app", "solve");
    let stripped = Frame {
        function: None,
        address: Some(0x1a),
        unresolved: Some(Unresolved::Stripped),
        ..solve.clone()
    };
    for (frame, cut, ns) in [
        (solve, None, 50_000),
        (stripped, None, 25_000),
        (blas, Some(Cut::NoUnwindTables), 15_000),
        (python("/src/train.py", 3, "step"), Some(Cut::TooDeep), 6_000),
    ] {
        let from =
            program.stack(&[frame, driver.clone()], &StackLabels { cut, ..StackLabels::default() });
        program.launch(from, "scale", ns);
    }
    program.launch(CallStacks::default(), "scale", 4_000);
    program.exit();
    let report = scene.report();
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    assert_eq!(
        fields(report.list("sites"), &["site"]),
        json!([
            [{"file": null, "line": null, "function": "solve", "library": "/bin/app"}],
            [{"file": null, "line": null, "function": null, "library": "/bin/app", "address": 0x1a}],
            [{"file": null, "line": null, "function": "dot", "library": "/lib/blas.so"}],
            [step(3)],
        ])
    );
    let stacks = &report.json["stacks"];
    assert_eq!(stacks["without_site"]["device_ns"], 4_000);
    assert_eq!(
        fields(stacks["gaps"].as_array().unwrap(), &["cause", "hides_line", "device_ns"]),
        json!([
            ["no_debug_info", true, 50_000],
            ["stripped", true, 25_000],
            ["no_unwind_tables", true, 15_000],
            ["too_deep", false, 6_000],
            ["missing", true, 4_000],
        ])
    );
    let table = table(&scene, &[TRACE]);
    expect_text(&table, "solve 50.0 µs 50% 1\napp+0x1a 25.0 µs 25% 1\n");
    expect_text(
        &table,
        "No line is known for 50% of the GPU time: the code has no debug information. Build it with -g.",
    );
}

#[test]
fn source_text_is_shown_only_on_standard_output_and_only_if_unchanged() {
    let scene = Scene::no_driver();
    let path = scene.path("model.py");
    std::fs::write(&path, "def step():\r\n\ty = hidden(x)  # \x1b[2J\r\n").unwrap();
    let mut program = Program::new(&scene, TRACE);
    let site =
        Frame { source_hash: source_hash(&path), ..python(path.to_str().unwrap(), 2, "step") };
    let from = program.through(site, &StackLabels::default());
    program.launch(from, "scale", 1_000);
    program.exit();
    expect_text(&table(&scene, &[TRACE]), r"model.py:2 y = hidden(x) # \u{1b}[2J 1.00 µs");
    for file in ["out.txt", "out.json", "out.html"] {
        scene.kernelscope(&["report", TRACE, "--by", "site", "-o", file]).run().expect_status(0);
        let text = std::fs::read_to_string(scene.path(file)).unwrap();
        assert!(text.contains("model.py") && !text.contains("hidden(x)"), "{file}");
    }
    std::fs::write(&path, "def step():\n\ty = other(x)\n").unwrap();
    expect_text(&table(&scene, &[TRACE]), "model.py:2 step 1.00 µs");
}

#[test]
fn different_rows_never_look_alike() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let places = [
        ("/a/model.py", "f"),
        ("/b/model.py", "f"),
        ("/b/model.py", "<lambda>"),
        ("/b/util.py", "f"),
    ];
    for (index, (file, function)) in (1..).zip(places) {
        let from = program.through(python(file, 5, function), &StackLabels::default());
        let long = "implicit_gemm_f32f32_tf32f32_nhwckrsc";
        program.launch(
            from,
            &format!("sm90_{long}_tile{index}28_{long}_cudnn"),
            9_000 - index * 1_000,
        );
    }
    program.exit();
    let table = table(&scene, &[TRACE]);
    let labels =
        ["a/model.py:5 f 8", "b/model.py:5 in f 7", "b/model.py:5 in <lambda> 6", "util.py:5 f 5"];
    labels.iter().for_each(|label| expect_text(&table, &format!("\n{label}")));
    for section in table.split("\n\n").filter(|it| it.contains("sm90")) {
        let names =
            BTreeSet::from_iter(section.lines().skip(1).filter_map(|line| line.split(' ').next()));
        assert!(names.len() == 4 && section.contains("…328…"), "{table}");
    }
}

#[test]
fn a_trace_without_stacks_says_so_only_when_asked() {
    let (scene, trace) = (Scene::no_driver(), stored("v1-pipeline.kscope"));
    let report = scene.report_on(&[&trace]);
    assert_eq!((&report.json["sites"], &report.json["stacks"]), (&json!([]), &Value::Null));
    assert!(!table(&scene, &[&trace]).contains("line"));
    let split = scene.kernelscope(&["report", &trace, "--by", "site"]).run().expect_status(0);
    expect_text(&split.stderr, "no stacks were recorded");
}

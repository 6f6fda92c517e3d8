//! Stacks in the exports of events, as outside readers see them.

use kernelscope_trace::CallStacks;
use serde_json::{Value, json};

use super::program::{Program, training};
use super::{fields, step};
use crate::export::readers::{ask, export_to};
use crate::perfetto::load_with;
use crate::support::{Scene, TRACE, number};

/// Two launches of a graph, whose nodes were captured at lines 1 and 2, from line 9.
pub(super) fn graph(scene: &Scene) {
    let mut program = Program::new(scene, TRACE);
    let [first, second, launch] = [1, 2, 9].map(|line| program.line(line));
    let nodes = [first, second].map(|node| CallStacks { replay: launch.stack, ..node });
    (0..2).for_each(|_| program.launch_graph(&nodes, "node", 1_000));
    program.exit();
}

#[test]
fn json_lists_each_stack_and_frame_once() {
    let scene = Scene::no_driver();
    training(&scene, TRACE);
    let export = scene
        .kernelscope(&["export", TRACE, "--format", "json", "-o", "-"])
        .run()
        .expect_status(0)
        .json();
    let list = |key: &str| export[key].as_array().unwrap();
    assert_eq!((list("stacks").len(), list("frames").len()), (4, 6));
    let event = &list("events")[3];
    assert_eq!(
        fields([event], &["name", "site", "operator", "module", "backward", "replay_stack_id"]),
        json!([["gemm", step(41), "aten::linear", "layers.0", true, null]])
    );
    let by_id = |key: &str, id: &Value| list(key).iter().find(|it| it["id"] == *id).unwrap();
    let frames = by_id("stacks", &event["stack_id"])["frames"].as_array().unwrap();
    assert_eq!(
        fields(
            frames.iter().map(|id| by_id("frames", id)),
            &["function", "line", "language", "owner"]
        ),
        json!([
            ["<module>", 9, "python", "user"],
            ["step", 41, "python", "user"],
            ["at::run", null, "native", "installed"],
            ["cuLaunchKernel", null, "native", "driver"],
        ])
    );
}

#[test]
fn parquet_and_csv_have_each_stack_in_its_first_row() {
    let text = |line| {
        format!(
            "<module> (/src/main.py:9);step (/src/train.py:{line});at::run (libtorch.so);cuLaunchKernel (libcuda.so)"
        )
    };
    let query = |scene: &Scene, query| {
        crate::parquet::check(scene, &[TRACE]);
        ask(scene, include_str!("../parquet/query.py"), &[query]).remove(0)
    };
    let scene = Scene::no_driver();
    training(&scene, TRACE);
    let rows = query(
        &scene,
        "select any_value(site_line) as line, any_value(operator) as op, any_value(backward) as back,
            any_value(stack) as stack, count(stack) as texts, sum(duration_ns) filter (on_device) as ns
        from 'out.parquet' group by stack_id order by ns desc limit 2",
    );
    assert_eq!(
        fields(&rows, &["line", "op", "back", "stack", "texts", "ns"]),
        json!([
            [41, "aten::linear", true, text(41), 1, 650_000],
            [41, "aten::linear", false, text(41), 1, 200_000]
        ])
    );
    let scene = Scene::no_driver();
    graph(&scene);
    assert_eq!(
        fields(
            &query(&scene, "select stack, replay_stack, replay_stack_id as id from 'out.parquet'"),
            &["stack", "replay_stack", "id"]
        ),
        json!([[text(1), text(9), 3], [text(2), null, 3], [null, null, 3], [null, null, 3]])
    );
}

#[test]
fn perfetto_has_a_graphs_launch_once_and_each_slices_own_stack() {
    let scene = Scene::no_driver();
    graph(&scene);
    let query = "select name, extract_arg(arg_set_id, 'debug.site') as site,
            extract_arg(arg_set_id, 'debug.stack') as stack, count(*) as count
        from slice where category != 'kernelscope' group by 1, 2, 3 order by 2";
    let rows = load_with(&scene, &[TRACE], query).extra;
    assert_eq!(
        fields(&rows, &["name", "site", "count"]),
        json!([
            ["node", "train.py:1 in step", 2],
            ["node", "train.py:2 in step", 2],
            ["cudaGraphLaunch", "train.py:9 in step", 2]
        ])
    );
    let frames = "cuLaunchKernel (libcuda.so)\nat::run (libtorch.so)\nstep (/src/train.py:1)\n<module> (/src/main.py:9)";
    assert_eq!(rows[0]["stack"], frames);
}

#[test]
fn no_export_repeats_a_long_stack_for_each_event() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let frames = Vec::from_iter(
        (1..500).map(|line| super::program::python("/src/deep.py", line, "descend")),
    );
    let from = program.stack(&frames, &Default::default());
    (0..2_000).for_each(|_| program.launch(from, "scale", 1_000));
    program.exit();
    assert_eq!(number(&scene.report().list("sites")[0]["site"], "line"), 499);
    for format in ["json", "csv", "perfetto", "parquet"] {
        export_to(&scene, "out", format, &[TRACE]);
        let bytes = scene.path("out").metadata().unwrap().len();
        assert!(bytes < 2_000 * 1_000, "{format}: {bytes}");
    }
}

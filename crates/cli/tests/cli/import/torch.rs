//! A trace that PyTorch's CPU build has just written, against PyTorch's own table.

use std::collections::BTreeMap;
use std::fs;

use kernelscope_testkit::pytorch;
use serde_json::json;

use super::{events, origin};
use crate::support::{Scene, number, text};

#[test]
fn operators_shapes_modules_and_steps_match_the_profilers_own() {
    let scene = Scene::no_driver();
    fs::write(scene.path("train.py"), include_str!("train.py")).unwrap();
    let table = scene.bare(&[pytorch().into(), "train.py".into()]).run().expect_status(0).json();
    scene.kernelscope(&["report", "cpu.json"]).run().expect_complaint(2, "ProfilerActivity.CUDA");

    let (kernels, mut rows) = (events(&scene, "gpu.json", "gemm"), BTreeMap::<_, [u64; 2]>::new());
    for kernel in &kernels {
        let key = ["inputs_of", "input_shapes"].map(|key| text(&kernel["metadata"], key)).join(" ");
        let [count, ns] = rows.entry(key).or_default();
        (*count, *ns) = (*count + 1, *ns + number(kernel, "duration_ns"));
    }
    assert!(rows.len() >= 4, "{rows:?}");
    assert_eq!(json!(rows), table);

    let layer = |number, direction| {
        format!("forward aten::linear Block_{number}.Linear_{number}{direction}")
    };
    // The first layer's input needs no gradient.
    let step = [
        layer(0, ""),
        layer(1, ""),
        layer(1, " backward"),
        layer(1, " backward"),
        layer(0, " backward"),
    ];
    assert_eq!(Vec::from_iter(kernels.iter().map(origin)), [&step[..]; 3].concat());
    assert_eq!(kernels[0]["site"]["file"], "train.py");
    assert_eq!(scene.report_on(&["gpu.json"]).json["steps"]["count"], 3);
}

//! The traces of PyTorch's profiler, read by every command.

mod dialects;
mod figures;
mod files;
mod torch;

use std::fs;

use serde_json::Value;

use crate::support::{Report, Scene};

const FILE: &str = "torch.json";

fn scene_with(contents: impl AsRef<[u8]>) -> Scene {
    let scene = Scene::no_driver();
    fs::write(scene.path(FILE), contents).unwrap();
    scene
}

fn report(contents: impl AsRef<[u8]>) -> Report {
    scene_with(contents).report_on(&[FILE])
}

/// The exported events of a file that have this name.
fn events(scene: &Scene, file: &str, name: &str) -> Vec<Value> {
    let export = scene
        .kernelscope(&["export", file, "--format", "json", "-o", "-"])
        .run()
        .expect_status(0)
        .json();
    export["events"].as_array().unwrap().iter().filter(|it| it["name"] == name).cloned().collect()
}

/// Where an event came from, as `function operator module`, with `-` for what is absent.
fn origin(event: &Value) -> String {
    let parts = [&event["site"]["function"], &event["operator"], &event["module"]];
    let direction = if event["backward"] == true { " backward" } else { "" };
    parts.map(|it| it.as_str().unwrap_or("-")).join(" ") + direction
}

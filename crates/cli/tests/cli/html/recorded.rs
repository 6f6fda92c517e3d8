//! The pages of PyTorch programs that were recorded on an H100. Their traces are in `tests/recorded/`.

use super::{browse, make, make_comparison};
use crate::support::{Scene, argv};

const FIREFOX_RUNNER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/firefox.mjs");

fn recorded(name: &str) -> String {
    format!("{}/tests/recorded/{name}.kscope", env!("CARGO_MANIFEST_DIR"))
}

/// A ResNet that saves a checkpoint in every twentieth step.
fn with_training() -> Scene {
    let scene = Scene::no_driver();
    make(&scene, "training", &[&recorded("checkpoint")]);
    scene
}

/// A network without tensor cores, and then with them.
fn add_comparison(scene: &Scene) {
    make_comparison(
        scene,
        "diff",
        &["--base", &recorded("fp32"), "--new", &recorded("fp32_mended")],
    );
}

#[test]
fn the_answer_leads_to_its_evidence() {
    let (scene, trace) = (with_training(), recorded("checkpoint"));
    scene.kernelscope(&["export", &trace, "-o", "training.events.json"]).run().expect_status(0);
    scene
        .kernelscope(&["report", &trace, "--by", "module", "-o", "training.modules.json"])
        .run()
        .expect_status(0);
    make(&scene, "slow", &[&trace, "--steps", "19..21"]);
    browse(
        &scene,
        &[
            "training:firstScreen,stall,evidence,everyEvent,keysKeepTheTime,flame,links,lines,narrow",
            "slow",
        ],
    );
}

#[test]
fn the_view_is_in_the_address_and_a_notebook_needs_none() {
    browse(&with_training(), &["training:address,backToThePlace,notebook"]);
}

#[test]
fn ranks_are_side_by_side() {
    let scene = Scene::no_driver();
    make(&scene, "ddp", &[&recorded("ddp")]);
    browse(&scene, &["ddp:firstScreen,ranks,evidence,narrow"]);
}

#[test]
fn a_finding_is_about_more_kernels_than_it_names() {
    let scene = Scene::no_driver();
    make(&scene, "fp32", &[&recorded("fp32")]);
    browse(&scene, &["fp32:evidence,everyProduct"]);
}

/// The launches and their stacks were recorded. The samples of the counters are made up, from a random rate for each kernel.
#[test]
fn the_counters_of_many_kernels_can_be_read() {
    let scene = Scene::no_driver();
    make(&scene, "transformer", &[&recorded("transformer_counters")]);
    browse(&scene, &["transformer:manyKernels"]);
}

#[test]
fn a_comparison_shows_where_the_time_changed() {
    let scene = Scene::no_driver();
    add_comparison(&scene);
    for (trace, report) in [("fp32", "base.json"), ("fp32_mended", "new.json")] {
        scene.kernelscope(&["report", &recorded(trace), "-o", report]).run().expect_status(0);
    }
    browse(&scene, &["diff:mended,narrow"]);
}

#[test]
fn both_pages_work_in_firefox() {
    let scene = with_training();
    add_comparison(&scene);
    scene.bare(&argv(&["node", FIREFOX_RUNNER, "training", "diff"])).run().expect_status(0);
}

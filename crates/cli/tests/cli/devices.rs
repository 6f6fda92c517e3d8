//! Work is attributed to the right device, and `devices` lists what there is.

use std::collections::BTreeSet;
use std::fs;

use kernelscope_testkit::Loader;
use serde_json::Value;

use crate::support::{Scene, argv, matches_truth, text};

cases! {
    two_platforms on both, both_toolkit => each_device_has_its_row();
    sub_devices on pocl, pocl_toolkit => matches_truth("devices sub-devices");
    listing on pocl, both, both_toolkit, gpu => lists_the_device_that_runs_the_work();
    nothing_to_list on no_driver, no_driver_toolkit => names_a_remedy();
}

fn names<'a>(entries: impl IntoIterator<Item = &'a Value>, key: &str) -> BTreeSet<&'a str> {
    entries.into_iter().map(|entry| text(entry, key)).collect()
}

fn listed(scene: &Scene) -> Vec<Value> {
    let listing = scene.kernelscope(&["devices", "--format", "json"]).run().expect_status(0).json();
    assert_eq!(listing["format_version"], 1);
    listing["devices"].as_array().unwrap().clone()
}

fn each_device_has_its_row(scene: &Scene) {
    let report = matches_truth(scene, "devices every-platform").report;
    assert_eq!(report.counts("tick"), [10, 20]);
    let devices = names(report.list("devices"), "name");
    assert_eq!(devices.len(), 2);
    assert_eq!(names(report.rows("kernel", "tick"), "device"), devices);
}

#[test]
fn two_devices_of_one_platform() {
    each_device_has_its_row(&Scene::pocl().with("POCL_DEVICES", "pthread basic"));
}

fn lists_the_device_that_runs_the_work(scene: &Scene) {
    scene.record("clwork storm 10");
    let report = scene.report();
    let used = &report.list("devices")[0];
    let same = |device: &Value| device["name"] == used["name"] && device["api"] == used["api"];
    let device = listed(scene).into_iter().find(same);
    assert_eq!(device.expect("the device is listed")["timing"]["available"], true);
    let table = scene.kernelscope(&["devices"]).run().expect_status(0).stdout;
    assert!(table.contains(text(used, "name")), "{table}");
}

#[test]
fn the_listing_agrees_with_clinfo() {
    let scene = Scene::both();
    let clinfo = scene.bare(&argv(&["clinfo", "--list"])).run().expect_status(0).stdout;
    let lines = clinfo.lines().filter(|line| line.contains("Device #"));
    let expected: BTreeSet<_> = lines.map(|line| line.split_once(": ").unwrap().1).collect();
    assert_eq!(expected.len(), 2, "{clinfo}");
    assert_eq!(names(&listed(&scene), "name"), expected);
}

/// `devices` goes by the variables that a loader's file names, so edited copies can stand for older ones.
#[test]
fn only_a_loader_with_no_way_in_gets_a_remedy() {
    let recording_under = |loader: &[u8]| {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("libOpenCL.so.1"), loader).unwrap();
        listed(&Scene::null().with("LD_LIBRARY_PATH", folder.path()))[0]["recording"].take()
    };
    let mut loader = fs::read(Loader::Debian.library()).unwrap();
    for list in ["OPENCL_LAYERS", "OCL_ICD_LAYERS", "OCL_ICD_FILENAMES"].map(str::as_bytes) {
        while let Some(start) = loader.windows(list.len()).position(|bytes| bytes == list) {
            loader[start] = b'_';
        }
    }
    let without_lists = recording_under(&loader);
    assert_eq!(without_lists["available"], false);
    assert!(text(&without_lists, "remedy").contains("ocl-icd 2.2.14"), "{without_lists}");

    loader.extend(b"OCL_ICD_LAYERS");
    assert_eq!(recording_under(&loader)["available"], true);
}

fn names_a_remedy(scene: &Scene) {
    assert!(listed(scene).is_empty());
    let table = scene.kernelscope(&["devices"]).run().expect_status(0).stdout;
    assert!(table.to_lowercase().contains("install"), "{table}");
}

#[test]
fn timing_is_available_only_with_a_sound_clock() {
    let timing = |scene: Scene| listed(&scene)[0]["timing"].take();
    for sound in [Scene::pocl(), Scene::null(), Scene::null().with("NULLCL_FAULT", "drift")] {
        assert_eq!(timing(sound)["available"], true);
    }
    for (fault, reason) in [("stopped", "does not advance"), ("scaled", "times the host's rate")] {
        let timing = timing(Scene::null().with("NULLCL_FAULT", fault));
        assert_eq!(timing["available"], false, "{fault}");
        assert!(text(&timing, "remedy").contains(reason), "{timing}");
    }
}

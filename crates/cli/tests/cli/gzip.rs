//! A gzipped trace reads as the trace itself, whatever its name.

use std::fs;

use crate::support::{Scene, TRACE, argv, unix, workload};

/// Compresses a file and gives it its old name again.
fn compress(scene: &Scene, name: &str) {
    scene.bare(&argv(&["gzip", name])).run().expect_status(0);
    fs::rename(scene.path(&format!("{name}.gz")), scene.path(name)).unwrap();
}

#[test]
fn every_command_gives_the_same_output() {
    let scene = Scene::null();
    for trace in [TRACE, "again"] {
        scene.profiled_with(&["-o", trace], &workload("ranges frames")).run().expect_status(0);
    }
    let outputs = || {
        let commands: [&[&str]; 4] = [
            &["report", TRACE, "again", "--range", "frame"],
            &["report", TRACE, "--format", "html"],
            &["export", TRACE, "again", "--format", "json", "-o", "-"],
            &["diff", "--base", TRACE, "--new", "again"],
        ];
        commands.map(|words| scene.kernelscope(words).run().expect_status(0).stdout)
    };
    let plain = outputs();
    compress(&scene, TRACE);
    compress(&scene, "again");
    assert!(outputs() == plain);
    scene.kernelscope(&["report", TRACE, "-o", "again"]).run().expect_complaint(2, "is a trace");
}

#[test]
fn a_cut_archive_gives_its_start_and_another_file_an_error() {
    let scene = Scene::null();
    scene.record("clwork storm 300000");
    compress(&scene, TRACE);
    let bytes = fs::read(scene.path(TRACE)).unwrap();
    fs::write(scene.path("half"), &bytes[..bytes.len() / 2]).unwrap();
    let half = scene.report_on(&["half"]);
    assert!(half.warns("cut_short") && (1..300_000).contains(&half.counts("tick")[0]), "{half}");

    fs::write(scene.path("stub"), &bytes[..5]).unwrap();
    fs::write(scene.path("notes"), "no trace, but long enough for one").unwrap();
    compress(&scene, "notes");
    for (file, why) in [("stub", "gzip data is damaged"), ("notes", "not a kernelscope trace")] {
        scene.kernelscope(&["report", file]).run().expect_complaint(2, why);
    }
    let job =
        scene.kernelscope(&["report", TRACE]).set(|it| it.env("TMPDIR", scene.path("absent")));
    job.run().expect_complaint(2, "set TMPDIR");
}

#[test]
fn the_regions_of_a_killed_recording_are_still_found() {
    let scene = Scene::null();
    let mut killed = scene.profiled(&workload("stepper")).start();
    killed.step(500);
    unix::signal(-killed.id(), libc::SIGKILL);
    killed.wait();
    scene.bare(&argv(&["gzip", TRACE])).run().expect_status(0);
    scene.report_on(&[&format!("{TRACE}.gz")]).expect_timed("tick", 500);
}

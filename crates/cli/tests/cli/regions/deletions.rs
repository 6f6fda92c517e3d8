//! A job cannot cut its processes off from their regions by deleting or renaming folders.

use std::fs::{self, File};

use super::{REGIONS, expect_all, region_bytes, script};
use crate::support::{Running, Scene, TRACE, unix, wait_until, workload};
use crate::telemetry::Tmux;

#[test]
fn a_job_may_rename_the_regions_while_the_launcher_is_stopped() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(10);
    unix::signal(running.id(), libc::SIGSTOP);
    fs::rename(scene.path(REGIONS), scene.path("moved")).unwrap();
    running.step(100_000);
    unix::signal(running.id(), libc::SIGCONT);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 100_010);
}

#[test]
fn a_process_that_reaches_neither_the_regions_nor_the_launcher_is_reported() {
    let scene = Scene::null();
    let job =
        format!(r#"kill -STOP $PPID; trap "kill -CONT $PPID" EXIT; rm -r {REGIONS}; "$0" storm 3"#);
    scene.profiled(&script(&job, "clwork")).run().expect_status(0);
    let report = scene.report();
    assert!(!report.complete() && report.to_string().contains("was stopped"), "{report}");
}

#[test]
fn a_job_may_delete_or_rename_the_regions() {
    let emptying = format!("find {REGIONS} -type f -delete");
    for upset in [format!("rm -r {REGIONS}"), emptying, format!("mv {REGIONS} moved")] {
        let scene = Scene::null();
        let job = format!(r#""$0" storm 1000; {upset}; "$0" storm 20000; "$0" storm 3"#);
        scene.profiled(&script(&job, "clwork")).run().expect_status(0);
        expect_all(&scene, TRACE, 21_003);
        assert_eq!(scene.files(), [TRACE], "after {upset}");
    }
}

#[test]
fn a_job_may_put_a_copy_in_the_place_of_the_regions() {
    let scene = Scene::null();
    let job = format!(
        r#""$0" storm 10; cp -a {REGIONS} copy; rm -r {REGIONS}; mv copy {REGIONS}; "$0" storm 20000"#
    );
    scene.profiled(&script(&job, "clwork")).run().expect_status(0);
    expect_all(&scene, TRACE, 20_010);
}

/// A deletion fails only if its folder changes, so this covers every moment at which a job could delete.
#[test]
fn no_folder_gains_or_loses_an_entry_while_the_job_runs() {
    let scene = Scene::null();
    // An earlier trace with its regions is there to be replaced.
    let mut killed = scene.profiled(&workload("stepper")).start();
    killed.step(10);
    unix::signal(-killed.id(), libc::SIGKILL);
    killed.wait();
    let job = script(
        r#"echo; read go; for i in $(seq 20); do "$0" storm 20000; done >/dev/null; echo; cat"#,
        "clwork",
    );
    let mut running = scene.profiled_with(&["-o", TRACE, "--max-size", "100kB"], &job).start();
    running.await_lines(1);
    let changed = || scene.path(REGIONS).metadata().unwrap().modified().unwrap();
    let names = || Vec::from_iter(scene.files().into_iter().filter(|name| name != "tmux"));
    let before = (names(), changed());
    running.send("go");
    running.await_lines(2);
    wait_until("the regions are gone", || region_bytes(&scene) == 0);
    Tmux::top(&scene).await_text("400,000");
    assert_eq!(scene.report().counts("tick").iter().sum::<u64>(), 400_000);
    assert_eq!((names(), changed()), before);
    running.finish().expect_status(0);
    assert_eq!(names(), [TRACE]);
}

#[test]
fn a_job_may_delete_its_folder_while_other_processes_record() {
    for round in 0..10 {
        let scene = Scene::null();
        fs::create_dir(scene.path("job")).unwrap();
        let job = format!(
            r#"seq 20 | xargs -P2 -I{{}} "$0" storm 3000 & sleep 0.0{round}; rm -r job; wait $!"#
        );
        scene
            .profiled_with(&["-o", "job/t.kscope"], &script(&job, "clwork"))
            .run()
            .expect_status(0);
        expect_all(&scene, "job/t.kscope", 60_000);
    }
}

#[test]
fn a_folder_that_the_job_has_emptied_stays_empty() {
    let scene = Scene::null();
    fs::create_dir(scene.path("job")).unwrap();
    // The second run has an earlier trace to replace.
    for _ in 0..2 {
        let job = r#""$0" storm 2; rm -r job/*; "$0" storm 20000; rmdir job; "$0" storm 3"#;
        scene.profiled_with(&["-o", "job/t.kscope"], &script(job, "clwork")).run().expect_status(0);
        expect_all(&scene, "job/t.kscope", 20_005);
    }
}

#[test]
fn a_folder_that_is_half_deleted_gets_no_new_file() {
    let scene = Scene::null();
    let job = format!(
        r#"rm {REGIONS}/arena* {REGIONS}/backup {REGIONS}/counts {REGIONS}/totals; "$0" storm 20000; rm -r {REGIONS}/control {REGIONS}/recording-*; rmdir {REGIONS}"#
    );
    scene.profiled(&script(&job, "clwork")).run().expect_status(0);
    expect_all(&scene, TRACE, 20_000);
}

#[test]
fn regions_that_are_deleted_before_the_launcher_looks_are_recorded() {
    let scene = Scene::null();
    let job = format!(
        r#"kill -STOP $PPID; trap "kill -CONT $PPID" EXIT
        for i in $(seq 8); do "$0" storm 3; done; rm -r {REGIONS}"#
    );
    scene.profiled(&script(&job, "clwork")).run().expect_status(0);
    expect_all(&scene, TRACE, 24);
}

#[test]
fn a_job_may_rename_the_traces_folder() {
    let scene = Scene::null();
    fs::create_dir(scene.path("job")).unwrap();
    let job = script(r#""$0" storm 1000; mv job done; "$0" storm 20000"#, "clwork");
    scene.profiled_with(&["-o", "job/t.kscope"], &job).run().expect_status(0);
    expect_all(&scene, "done/t.kscope", 21_000);
    assert!(!scene.path("done/t.kscope.regions").exists());
}

/// Has `stepper` run 20,123 kernels, with the regions deleted early on.
fn step_past_a_deletion(scene: &Scene) -> Running {
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(100);
    wait_until("the folder is deleted", || fs::remove_dir_all(scene.path(REGIONS)).is_ok());
    running.step(20_000);
    wait_until("the deleted regions are stored", || scene.report().counts("tick") == [20_100]);
    running.step(23);
    running
}

#[test]
fn a_recording_can_be_watched_after_its_regions_were_deleted() {
    let scene = Scene::null();
    let mut running = step_past_a_deletion(&scene);
    scene.report().expect_timed("tick", 20_123);
    Tmux::top(&scene).await_text("20,123");
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 20_123);
}

#[test]
fn a_recording_survives_a_kill_after_its_regions_were_deleted() {
    let scene = Scene::null();
    let mut running = step_past_a_deletion(&scene);
    unix::signal(running.id(), libc::SIGKILL);
    running.step(10_000);
    running.finish().expect_status(128 + libc::SIGKILL);
    scene.report().expect_timed("tick", 30_123);
    let trace = File::open(scene.path(TRACE)).unwrap();
    kernelscope_trace::spool_of(&trace, &scene.path(TRACE)).remove().unwrap();
    // A later run removes the link to the substitute.
    scene.record("clwork storm 1");
}

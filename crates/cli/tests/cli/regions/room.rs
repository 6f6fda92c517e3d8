//! Regions take room only for work in flight.

use super::{disk_bytes, expect_all, region_bytes, script};
use crate::support::{Scene, TRACE, binary, unix, wait_until, workload};

#[test]
fn a_short_process_takes_little_room_and_gives_it_back() {
    let scene = Scene::null();
    let job = r#"kill -STOP $PPID; seq 500 | xargs -P4 -I{} "$0" storm 3 >/dev/null; echo; cat"#;
    let mut running = scene.profiled(&script(job, "clwork")).start();
    running.await_lines(1);
    let each = disk_bytes(&scene) / 500;
    assert!((1..=40 << 10).contains(&each), "{each} bytes a process");
    unix::signal(running.id(), libc::SIGCONT);
    wait_until("the regions are gone", || region_bytes(&scene) == 0);
    wait_until("the disk has its space back", || disk_bytes(&scene) < 2_500_000);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 1500);
}

#[test]
fn a_command_that_stays_pending_holds_a_small_region() {
    let scene = Scene::null().with("STEPPER_STRAGGLERS", "1");
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(600_000);
    // Regions of the full size would take 77 MB.
    wait_until("the other regions are gone", || region_bytes(&scene) < 30_000_000);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 600_000);
}

#[test]
fn thousands_of_live_threads_are_all_recorded() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("crowd 5000")).start();
    running.await_lines(1);
    assert!(disk_bytes(&scene) < 32_000_000, "{} bytes", disk_bytes(&scene));
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 5000);
}

#[test]
fn exec_gives_the_regions_back() {
    let scene = Scene::null().with("STEPPER_EXEC", "1");
    let mut running = scene.profiled(&workload("stepper")).start();
    (0..50).for_each(|_| running.step(10));
    wait_until("only the last image has regions", || region_bytes(&scene) < 100_000);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 500);
}

#[test]
fn children_in_pid_namespaces_give_their_regions_back_with_unshare() {
    let (scene, unshare) = (Scene::null(), "unshare --map-root-user --pid --fork");
    let job =
        format!(r#"for i in $(seq 20); do {unshare} "$0" storm 3 >/dev/null; done; echo; cat"#);
    let mut running = scene.profiled(&script(&job, "clwork")).start();
    running.await_lines(1);
    wait_until("the regions are gone", || region_bytes(&scene) == 0);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 60);
}

#[test]
fn children_in_time_namespaces_have_the_launchers_time_with_unshare() {
    let in_namespace =
        |days: u32| format!("unshare --map-root-user --fork --time --monotonic {}", days * 86_400);
    for (launcher, child) in [("env".into(), in_namespace(1)), (in_namespace(2), in_namespace(1))] {
        let scene = Scene::null();
        let job = format!(
            r#"{launcher} "$1" run -o {TRACE} -- sh -ec '"$0" storm 5; {child} "$0" storm 5' "$0""#
        );
        scene
            .bare(&[script(&job, "clwork"), vec![binary().into()]].concat())
            .run()
            .expect_status(0);
        expect_all(&scene, TRACE, 10);
        let mut trace = kernelscope_trace::Trace::open(scene.path(TRACE)).unwrap();
        let run = trace.recording().unwrap().start_ns..trace.ending().end_ns.unwrap();
        let mut batch = kernelscope_trace::Batch::default();
        while trace.read(&mut batch).unwrap() {
            assert!(batch.events().iter().all(|event| run.contains(&event.host_begin_ns())));
        }
    }
}

#[test]
fn a_child_made_without_the_handlers_of_fork_keeps_its_regions() {
    let scene = Scene::null().with("STEPPER_CLONE", "1");
    let mut running = scene.profiled(&script(r#""$0" | cat"#, "stepper")).start();
    let trace_bytes = || scene.path(TRACE).metadata().unwrap().len();
    (0..2).for_each(|_| running.step(10));
    let before = trace_bytes();
    running.step(10);
    wait_until("the launcher has seen that the parent ended", || trace_bytes() > before);
    running.step(10);
    running.finish().expect_status(0);
    scene.report().expect_timed("tick", 40);
}

//! One path, one machine, and things that go on around a recording: earlier runs, daemons, shells.

use std::fs;

use crate::support::{Scene, TRACE, argv, binary, number, unix, wait_until, workload};

fn script(text: &str, program: &str) -> Vec<std::ffi::OsString> {
    [argv(&["sh", "-c", text]), workload(program)].concat()
}

#[test]
fn a_program_that_outlived_its_launcher_stays_out_of_the_next_trace() {
    let scene = Scene::null();
    let mut earlier = scene.profiled(&workload("stepper")).start();
    earlier.step(1000);
    unix::signal(earlier.id(), libc::SIGKILL);
    earlier.wait();
    let mut later = scene.profiled(&workload("stepper")).start();
    later.step(7);
    earlier.step(50_000);
    later.finish().expect_status(0);
    let report = scene.report();
    assert_eq!((report.of_kind("kernel").len(), report.counts("tick")), (1, vec![7]), "{report}");
    assert_eq!(scene.files(), [TRACE]);
}

#[test]
fn a_daemon_that_was_left_behind_does_not_hold_the_path() {
    let scene = Scene::null();
    let leaves_daemon = script(
        "(until [ -e stop ] || [ ! -d \"$PWD\" ]; do sleep 0.1; done) & \"$0\" storm 10",
        "clwork",
    );
    scene.profiled(&leaves_daemon).run().expect_status(0);
    assert!(scene.report().warns("in_progress"));
    scene.record("clwork storm 20");
    fs::write(scene.path("stop"), "").unwrap();
    assert_eq!(scene.report().counts("tick"), [20]);
}

#[test]
fn deleting_the_regions_keeps_what_was_recorded() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    let empty = || scene.path(TRACE).metadata().unwrap().len() < 1000;
    running.step(1000);
    wait_until("the launcher has found the regions", || !empty());
    running.step(500);
    fs::remove_dir_all(scene.path(&format!("{TRACE}.regions"))).unwrap();
    running.finish().expect_status(0);
    let report = scene.report();
    report.expect_timed("tick", 1500);
    assert!(report.complete(), "{report}");
}

#[test]
fn memory_counts_for_as_long_as_its_process_lives() {
    let scene = Scene::null();
    // The first process allocates, and then idles until the second has come and gone.
    let both = "{ echo 1; until [ -s first ]; do sleep 0.05; done; echo 1 | \"$0\" >second; } | \"$0\" >first";
    scene.profiled(&script(both, "stepper")).run().expect_status(0);
    assert_eq!(number(&scene.report().json, "peak_memory_bytes"), 2 * 256);
}

#[test]
fn ctrl_c_stops_a_shell_loop() {
    let scene = Scene::null();
    let looping =
        argv(&["bash", "-c", "for i in 1 2; do \"$0\" run -o t -- \"$1\"; echo went on; done"]);
    let mut running =
        scene.bare(&[looping, vec![binary().into()], workload("stepper")].concat()).start();
    running.step(10);
    unix::signal(-running.id(), libc::SIGINT);
    let outcome = running.finish().expect_status(128 + libc::SIGINT);
    assert!(!outcome.stdout.contains("went on") && outcome.stderr.contains("tick"), "{outcome:?}");
}

#[test]
fn a_watchdogs_abort_reaches_the_program() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(10);
    unix::signal(running.id(), libc::SIGABRT);
    running.wait().expect_status(128 + libc::SIGABRT);
    assert_eq!(scene.report().list("recordings")[0]["signal"], libc::SIGABRT);
}

#[test]
fn a_report_to_standard_output_by_name_appends_as_the_shell_asked() {
    let scene = Scene::null();
    scene.record("clwork storm 10");
    let appends =
        argv(&["sh", "-c", "echo earlier >log; \"$0\" report \"$1\" -o /dev/stdout >>log"]);
    scene.bare(&[appends, vec![binary().into(), TRACE.into()]].concat()).run().expect_status(0);
    let log = fs::read_to_string(scene.path("log")).unwrap();
    assert!(log.starts_with("earlier\n") && log.contains("tick"), "{log}");
}

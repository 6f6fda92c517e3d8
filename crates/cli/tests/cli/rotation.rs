//! `--keep last`: the trace stays within its size, holds the latest work, and says what it lacks.

use std::ffi::OsString;
use std::fs;

use kernelscope::{Format, Profile};
use serde_json::Value;

use crate::stored::stored;
use crate::support::{Job, Report, Scene, TRACE, argv, number, text, unix, wait_until, workload};

const ROTATED: &str = "v1-rotated.kscope";

fn rotating(scene: &Scene, limit: u64, words: &[OsString]) -> Job {
    scene.profiled_with(&["-o", TRACE, "--max-size", &limit.to_string(), "--keep", "last"], words)
}

fn shell(script: &str, program: &str) -> Vec<OsString> {
    [argv(&["sh", "-c", script]), workload(program)].concat()
}

fn trace_bytes(scene: &Scene) -> u64 {
    scene.path(TRACE).metadata().unwrap().len()
}

fn kept_events(report: &Report) -> u64 {
    report
        .list("operations")
        .iter()
        .chain(report.list("errors"))
        .map(|row| number(row, "count"))
        .sum()
}

/// The events that a report covers, and those that it says were discarded.
fn all_events(report: &Report) -> u64 {
    kept_events(report) + report.json["discarded"]["events"].as_u64().unwrap_or(0)
}

/// The events of `stepper`, which waits after each thousand launches.
fn stepper_events(scene: &Scene, thousands: u64) -> u64 {
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(1000);
    running.finish().expect_status(0);
    all_events(&scene.report()) + (thousands - 1) * 1001
}

cases! {
    the_last_part_is_kept on null, pocl, gpu => keeps_the_last_part();
}

fn keeps_the_last_part(scene: &Scene) {
    const LIMIT: u64 = 50_000;
    let script = shell("\"$0\" storm 25000; \"$0\" pipeline 2", "clwork");
    scene.profiled(&script).run().expect_status(0);
    let whole = scene.report();
    let run = rotating(scene, LIMIT, &script).run().expect_status(0);
    assert!(run.stderr.contains("The start of the run was discarded"), "{run:?}");
    assert_eq!(scene.files(), [TRACE]);
    assert!((LIMIT * 9 / 10..=LIMIT).contains(&trace_bytes(scene)));

    let report = scene.report();
    assert_eq!((report.warnings(), report.complete()), (vec!["start_discarded"], true));
    assert_eq!(all_events(&report), all_events(&whole), "{report}{whole}");
    assert!((1000..25_000).contains(&report.counts("tick")[0]), "{report}");
    report.expect_timed("scale", 2);

    let (json, window) = (&report.json, &report.json["window"]);
    let (from_ns, wall_ns) = (number(&json["discarded"], "whole_from_ns"), number(json, "wall_ns"));
    assert_eq!((number(window, "from_ns"), number(window, "run_ns")), (from_ns, from_ns + wall_ns));
    let parts = ["host", "driver", "kernel_wait", "transfer_wait", "unknown_wait", "compilation"];
    let parts = parts.map(|part| number(&json["wall_time"], &format!("{part}_ns")));
    assert_eq!(parts.iter().sum::<u64>(), wall_ns);
    assert_eq!(json["memory"]["allocations"]["count"], 2);
    let of_the_start = |report: &Report| {
        let (json, allocations) = (&report.json, &report.json["memory"]["allocations"]);
        [
            &json["peak_memory_bytes"],
            &json["devices"][0]["peak_memory_bytes"],
            &json["overhead"],
            &allocations["peak_bytes"],
            &allocations["by_segment"][0]["leaked_bytes"],
            &report.row("kernel", "tick")["first_launches"],
        ]
        .map(Value::is_null)
    };
    assert_eq!((of_the_start(&report), of_the_start(&whole)), ([true; 6], [false; 6]));
}

#[test]
fn a_trace_under_the_limit_is_whole() {
    let scene = Scene::null();
    rotating(&scene, 1_000_000, &workload("clwork storm 10000")).run().expect_status(0);
    let report = scene.report();
    report.expect_timed("tick", 10_000);
    assert!(report.warnings().is_empty() && trace_bytes(&scene) < 500_000, "{report}");
    assert!(report.json["discarded"].is_null() && report.json["window"].is_null());
}

#[test]
fn a_kill_doubles_nothing_of_a_quiet_process() {
    let scene = Scene::null();
    let expected = stepper_events(&scene, 1) + stepper_events(&scene, 100);
    let script = shell("(echo 1000; exec sleep 600) | \"$0\" & exec \"$0\"", "stepper");
    let mut running = rotating(&scene, 100_000, &script).start();
    running.await_lines(1);
    wait_until("the quiet process is in the trace", || trace_bytes(&scene) > 4000);
    running.step(100_000);
    wait_until("the trace has rotated", || scene.report().warns("start_discarded"));
    unix::signal(-running.id(), libc::SIGKILL);
    running.wait();
    let report = scene.report();
    assert_eq!(report.warnings(), ["cut_short", "regions_remain", "start_discarded"]);
    assert_eq!(all_events(&report), expected, "{report}");
    assert_eq!(report.list("recordings")[0]["processes"], 1);
}

#[test]
fn a_call_that_has_hung_since_before_the_kept_part_is_diagnosed() {
    let scene = Scene::null();
    let script = "NULLCL_BUILD_NS=600000000000 \"$0\" endless-build & exec \"$1\"";
    let words = [shell(script, "hangs"), workload("stepper")].concat();
    let mut running = rotating(&scene, 50_000, &words).start();
    let is_building = |report: &Report| {
        let mut diagnoses = report.list("diagnoses").iter();
        diagnoses.any(|it| it["cause"] == "building")
    };
    running.await_lines(1);
    wait_until("the build has begun", || is_building(&scene.report()));
    running.step(50_000);
    wait_until("the trace has rotated", || scene.report().warns("start_discarded"));
    unix::signal(-running.id(), libc::SIGKILL);
    running.wait();
    let report = scene.report();
    assert!(is_building(&report), "{}", report.json["diagnoses"]);
    assert_eq!(report.json["wall_time"]["compilation_ns"], report.json["wall_ns"]);
}

#[test]
fn a_backlog_does_not_push_out_the_latest_work() {
    let scene = Scene::null();
    let expected = stepper_events(&scene, 200);
    let mut running = rotating(&scene, 100_000, &workload("stepper")).start();
    running.step(1000);
    unix::signal(running.id(), libc::SIGSTOP);
    running.step(199_000);
    unix::signal(running.id(), libc::SIGCONT);
    running.finish().expect_status(0);
    let report = scene.report();
    assert!(report.counts("tick")[0] > 3000 && all_events(&report) == expected, "{report}");
}

#[test]
fn a_trace_that_cannot_grow_rotates_in_the_room_that_it_has() {
    let scene = Scene::null();
    let expected = stepper_events(&scene, 100);
    let mut running = rotating(&scene, 200_000, &workload("stepper")).start();
    running.step(1000);
    unix::limit_file_size_of(running.id(), 64 << 10);
    running.step(99_000);
    running.finish().expect_status(0);
    let report = scene.report();
    assert_eq!((report.warnings(), all_events(&report)), (vec!["start_discarded"], expected));
    assert!(scene.files() == [TRACE] && trace_bytes(&scene) <= 64 << 10);
}

#[test]
fn a_trace_can_be_read_while_it_rotates_and_after_a_kill_in_full_flight() {
    let scene = Scene::null().with("NULLCL_KERNEL_NS", "2000");
    let mut running = rotating(&scene, 50_000, &workload("clwork storm 1000000000")).start();
    wait_until("the trace is full", || {
        scene.path(TRACE).metadata().is_ok_and(|it| it.len() > 45_000)
            && scene.report().warns("start_discarded")
    });
    for _ in 0..3 {
        assert_eq!(scene.report().warnings(), ["in_progress", "start_discarded"]);
        let export = scene.kernelscope(&["export", TRACE, "--format", "json", "-o", "-"]);
        let export = export.run().expect_status(0).json();
        let events = export["events"].as_array().unwrap();
        assert_eq!(export["statistics"]["event_count"], events.len());
        assert!(!events.is_empty() && !export["warnings"].to_string().contains("damaged"));
    }
    unix::signal(-running.id(), libc::SIGKILL);
    running.wait();
    let report = scene.report();
    assert_eq!(report.warnings(), ["cut_short", "regions_remain", "start_discarded"]);
    assert!(report.counts("tick")[0] > 1000 && trace_bytes(&scene) <= 50_000, "{report}");
}

#[test]
fn exports_and_the_page_cover_what_the_report_does() {
    let (scene, trace) = (Scene::null(), stored(ROTATED));
    let report = scene.report_on(&[&trace]);
    let export = |format| scene.kernelscope(&["export", &trace, "--format", format, "-o", "-"]);
    let json = export("json").run().expect_status(0).json();
    assert_eq!(json["discarded"], report.json["discarded"]);
    assert_eq!(json["statistics"]["wall_ns"], report.json["wall_ns"]);
    assert_eq!(json["statistics"]["busy_ns"], report.json["devices"][0]["busy_ns"]);
    let csv = export("csv").run().expect_status(0);
    assert_eq!(csv.stdout.lines().count() as u64, 1 + kept_events(&report));
    assert!(csv.stderr.contains("discarded"), "{}", csv.stderr);

    let has_memory_track = |trace: &str| {
        let words = ["export", trace, "--format", "perfetto", "-o", "out"];
        scene.kernelscope(&words).run().expect_status(0);
        String::from_utf8_lossy(&fs::read(scene.path("out")).unwrap()).contains("in use")
    };
    assert!(!has_memory_track(&trace) && has_memory_track(&stored("v1-pipeline.kscope")));
    let page = scene.kernelscope(&["report", &trace, "--format", "html"]).run().expect_status(0);
    assert!(page.stdout.contains("start_discarded") && page.stdout.contains("\"held\":[]"));
}

#[test]
fn windows_and_comparisons_keep_to_what_is_whole() {
    let (scene, trace) = (Scene::null(), stored(ROTATED));
    let report = scene.report_on(&[&trace]);
    let early = scene.report_on(&[&trace, "--from", "1us"]);
    for key in ["operations", "wall_ns", "discarded"] {
        assert_eq!(early.json[key], report.json[key]);
    }
    let frames = scene.report_on(&[&trace, "--range", "frame"]);
    assert_eq!((frames.counts("tick"), frames.counts("tock")), (vec![20], vec![10]));
    assert!(text(&frames.list("warnings")[0], "message").contains("whole from"));

    for (window, why) in [(["--to", "1us"], "whole from"), (["--from", "tick#1"], "numbered")] {
        scene
            .kernelscope(&[&["report", &trace], &window[..]].concat())
            .run()
            .expect_complaint(2, why);
    }
    let diff = ["diff", "--base", &trace, "--new", &stored("v1-pipeline.kscope")];
    scene.kernelscope(&diff).run().expect_complaint(2, "--keep last");
    scene.kernelscope(&[&diff[..], &["--from", "20ms"]].concat()).run().expect_status(0);
}

#[test]
fn the_library_passes_on_what_was_discarded() {
    let (scene, trace) = (Scene::null(), stored(ROTATED));
    let (report, profile) = (scene.report_on(&[&trace]), Profile::open(&trace).unwrap());
    assert_eq!(profile.events().count() as u64, kept_events(&report));
    profile.export(scene.path("events.json"), Format::Json).unwrap();
    for profile in [profile, Profile::open_json(scene.path("events.json")).unwrap()] {
        profile.export(scene.path(TRACE), Format::Trace).unwrap();
        let copy = scene.report();
        assert_eq!(copy.warnings(), ["start_discarded"]);
        for key in ["discarded", "wall_ns"] {
            assert_eq!(copy.json[key], report.json[key]);
        }
    }
}

#[test]
fn keep_needs_a_size() {
    let outcome = Scene::null().kernelscope(&["run", "--keep", "last", "true"]).run();
    assert!(outcome.expect_status(125).stderr.contains("--max-size"));
}

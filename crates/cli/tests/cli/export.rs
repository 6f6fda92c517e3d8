//! `export`: its events agree with the report, and with what the library reads from the same trace.

mod conduct;
pub(crate) mod made;
pub(crate) mod readers;

use std::fs;
use std::time::Duration;

use kernelscope::{Format, Kind, Operation, Profile, ProfiledEvent, Session};
use serde_json::{Value, json};

use crate::support::{Report, Scene, TRACE, number, workload};
use readers::{expect_sums, export_to};

fn export(scene: &Scene, traces: &[&str], format: &str) -> String {
    export_to(scene, "out", format, traces);
    fs::read_to_string(scene.path("out")).unwrap()
}

fn events(json: &str) -> Vec<Value> {
    serde_json::from_value(serde_json::from_str::<Value>(json).unwrap()["events"].take()).unwrap()
}

/// Expects the events to add up to each of the report's rows, and to be in order in every way.
fn agree(events: &[Value], report: &Report) {
    expect_sums(events, report);
    for event in events.iter().filter(|it| it["outcome"] != "refused") {
        let [call, queued, start, end] =
            ["call_begin_ns", "queued_ns", "start_ns", "end_ns"].map(|key| event[key].as_i64());
        assert_eq!(end.zip(start).map(|(end, start)| end - start), event["duration_ns"].as_i64());
        assert_eq!(start.is_some(), event["outcome"] == "timed", "{event}");
        assert!(queued <= start && start.is_none_or(|_| call <= start), "{event}");
        assert!(event["call_end_ns"].as_i64().is_none_or(|end| call <= Some(end)), "{event}");
    }
    assert!(events.iter().filter_map(|it| it["call_begin_ns"].as_i64()).is_sorted());
}

/// Holds the command's exports of the scene's trace against the report, and the library's against them.
pub(crate) fn check(scene: &Scene) -> Vec<Value> {
    let (json, profile) =
        (export(scene, &[TRACE], "json"), Profile::open(scene.path(TRACE)).unwrap());
    let found = events(&json);
    agree(&found, &scene.report());
    for (format, by_command) in
        [(Format::Json, &json), (Format::Csv, &export(scene, &[TRACE], "csv"))]
    {
        let mut by_library = Vec::new();
        profile.export_to(&mut by_library, format).unwrap();
        assert!(by_library == by_command.as_bytes(), "the two {format:?} exports differ");
    }
    let back = Profile::read_json(json.as_bytes()).unwrap();
    back.events().zip(profile.events()).for_each(|(a, b)| assert_eq!(a.unwrap(), b.unwrap()));
    assert_eq!(back, profile);
    found
}

fn exports(scene: &Scene, line: &str) {
    scene.profiled(&workload(line)).run();
    assert!(!check(scene).is_empty());
}

cases! {
    threads on null, pocl, gpu => exports("clwork threads 2000");
    buffers on pocl, gpu => exports("enqueues buffers");
    images on pocl => exports("enqueues images");
    processes on null => exports("forks working-child");
    refusals on pocl => exports("refusals");
    a_build_that_outlasts_its_call on pocl => exports("builds notify");
    unfinished_work on pocl => exports("clwork stuck");
    a_crash on null => exports("clwork die segv");
}

#[test]
fn faulty_timestamps_are_judged_as_the_report_judges_them() {
    for fault in ["backwards", "zero", "unavailable", "failed", "early-start", "drift", "scaled"] {
        let scene = Scene::null().with("NULLCL_FAULT", fault);
        scene.record("clwork storm 1000");
        let latencies = check(&scene).iter().filter(|it| !it["latency_ns"].is_null()).count();
        assert_eq!(latencies == 0, fault == "early-start", "{fault}");
    }
}

#[test]
fn sampled_and_counted_launches_carry_their_weights_and_counts() {
    let scene = Scene::null().with("NULLCL_EVENT_NS", "3000");
    let record = |options: [&str; 2]| {
        let job = scene.profiled_with(
            &[&["-o", TRACE], &options[..]].concat(),
            &workload("clwork storm 20000"),
        );
        job.run().expect_status(0);
        check(&scene)
    };
    let sampled = record(["--max-overhead", "10"]);
    assert!(sampled.iter().any(|it| number(it, "weight") > 1));
    assert!(sampled.iter().all(|it| (it["weight"] == 0) == (it["outcome"] == "untimed")));
    assert!(sampled.iter().any(|it| it["weight"] == 0 && number(it, "count") > 1));
    assert!(record(["--max-size", "20000"]).iter().any(|it| number(it, "count") > 1));
}

#[test]
fn a_count_that_a_crash_left_open_has_no_end() {
    let scene = Scene::null().with("NULLCL_EVENT_NS", "3000");
    let job =
        scene.profiled_with(&["-o", TRACE, "--max-overhead", "1"], &workload("clwork die kill"));
    job.run().expect_status(128 + libc::SIGKILL);
    let found = check(&scene);
    let counts: Vec<_> = found.iter().filter(|it| it["weight"] == 0).collect();
    assert!(counts.iter().all(|it| it["outcome"] == "untimed"), "{counts:?}");
    assert!(counts.last().unwrap()["call_end_ns"].is_null(), "{counts:?}");
}

#[test]
fn work_from_before_a_session_is_no_part_of_its_busy_time() {
    let (scene, session) = (Scene::no_driver(), Session::begin("late").unwrap());
    for (start, end) in [(-9_000_000_000, -5_000_000_000), (-4_000_000_000, 700), (800, 900)] {
        let mut event = ProfiledEvent::new(Kind::Kernel, "early", start, end);
        event.device = Some("device".into());
        session.record_event(&event).unwrap();
    }
    let profile = session.end().unwrap();
    profile.export(scene.path(TRACE), Format::Trace).unwrap();
    assert_eq!(profile.statistics().devices[0].busy, Some(Duration::from_nanos(800)));
    let device = scene.report().list("devices")[0].clone();
    assert!(device["busy_ns"] == 800 && device["api"].is_null(), "{device}");
}

#[test]
fn a_recorded_programs_transfers_have_memory_profiles() {
    let scene = Scene::pocl();
    scene.record("clwork pipeline 3");
    let profile = Profile::open(scene.path(TRACE)).unwrap();
    let transfers: Vec<_> = profile
        .memory_operations()
        .map(Result::unwrap)
        .filter(|it| it.kind.is_transfer())
        .collect();
    assert_eq!(transfers.len(), 9);
    for it in transfers {
        assert_eq!(
            (it.bytes, it.access.pattern),
            (Some(16 << 20), Some(kernelscope::AccessPattern::Sequential))
        );
        assert!(
            it.access.segment.is_some()
                && it.access.queue_depth < Some(9)
                && it.access.queue_depth.is_some()
        );
        assert!((profile.start_time()..profile.end_time()).contains(&it.start_time), "{it:?}");
    }
}

#[test]
fn several_traces_share_one_clock() {
    let scene = Scene::null();
    for (trace, line) in [("a", "clwork storm 10"), ("b", "clwork storm 20")] {
        scene.profiled_with(&["-o", trace], &workload(line)).run().expect_status(0);
    }
    let json = export(&scene, &["b", "a"], "json");
    let found = events(&json);
    agree(&found, &scene.report_on(&["a", "b"]));
    let kernels: Vec<_> = found.iter().filter(|it| it["kind"] == "kernel").collect();
    let runs = kernels.chunk_by(|a, b| a["process"] == b["process"]).map(<[_]>::len);
    assert_eq!(runs.collect::<Vec<_>>(), [10, 20]);
    assert!(Profile::read_json(json.as_bytes()).unwrap_err().to_string().contains("on its own"));
}

#[test]
fn a_saved_session_is_reported_with_its_own_statistics() {
    let (scene, session) = (Scene::no_driver(), Session::begin("saved").unwrap());
    for step in 0..1000 {
        session
            .record_event(&ProfiledEvent::new(
                Kind::Kernel,
                "step",
                900 * step,
                901 * step + step % 7,
            ))
            .unwrap();
    }
    session.record(Operation::new(Kind::Compile, "build"), Duration::from_millis(3)).unwrap();
    let profile = session.end().unwrap();
    profile.export(scene.path(TRACE), Format::Trace).unwrap();

    let (report, it) = (scene.report(), profile.statistics().by_name[0].durations.unwrap());
    let keys =
        ["total_ns", "min_ns", "max_ns", "mean_ns", "p50_ns", "p95_ns", "p99_ns", "stddev_ns"];
    assert_eq!(
        json!(keys.map(|key| &report.row("kernel", "step")[key])),
        json!([
            it.total_ns,
            it.min_ns,
            it.max_ns,
            it.mean_ns,
            it.median_ns,
            it.p95_ns,
            it.p99_ns,
            it.stddev_ns
        ])
    );
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    assert_eq!(check(&scene).len(), 1001);
}

#[test]
fn a_failure_names_the_path_and_overwrites_nothing() {
    let scene = Scene::null();
    scene.record("clwork storm 1000");
    fs::write(scene.path("kept"), "before").unwrap();
    let to = |trace, output| scene.kernelscope(&["export", trace, "--format", "csv", "-o", output]);
    to(TRACE, TRACE).run().expect_complaint(2, "is an input");
    to("absent", "kept").run().expect_complaint(2, "absent");
    to(TRACE, "no/folder").run().expect_complaint(2, "no/folder");
    assert_eq!(fs::read(scene.path("kept")).unwrap(), b"before");
    assert_eq!(scene.files(), ["kept", TRACE]);
}

//! What sessions log, as a user's JSON subscriber would write it.

use crate::gpu::Gpu;
use crate::log::Log;
use kernelscope::{Export, Format, Session};
use kernelscope_testkit::{Driver, isolated};
use serde_json::{Value, json};
use std::sync::atomic::AtomicBool;
use tracing::level_filters::LevelFilter;

fn logged(fault: &str, test: impl FnOnce(&Log, &Session)) {
    isolated(Driver::Null, &[("NULLCL_FAULT", fault)], || {
        let log = Log::default();
        log.during(LevelFilter::INFO, || test(&log, &Session::begin("logged").unwrap()));
    });
}

/// Some fields of each event with this id.
fn fields(log: &Log, id: u64, names: &[&str]) -> Value {
    let pick =
        |line: &Value| names.iter().map(|&name| line["fields"][name].clone()).collect::<Value>();
    log.of(id).iter().map(pick).collect()
}

/// Tracks ten launches, waits for ten more, and ends the session.
fn launch_twenty(session: &Session) {
    let gpu = Gpu::new();
    (0..10).for_each(|_| session.track(gpu.command(&gpu.launch(None))).unwrap());
    (0..10).for_each(|_| drop(session.wait(gpu.command(&gpu.launch(None)))));
    session.end().unwrap();
}

#[test]
fn the_beginning_the_end_and_each_export_are_logged() {
    logged("", |log, session| {
        let folder = tempfile::tempdir().unwrap();
        let [trace, csv, bad] =
            ["trace", "csv", "no/folder"].map(|it| folder.path().canonicalize().unwrap().join(it));
        session.stream_to(&trace).unwrap();
        launch_twenty(session);
        let profile = session.end().unwrap();
        pollster::block_on(profile.export_async(&csv, Format::Csv)).unwrap();
        profile
            .export_to(Vec::new(), Export::new(Format::Json).cancelled_by(&AtomicBool::new(true)))
            .unwrap_err();
        let error = profile.export(&bad, Format::Trace).unwrap_err().to_string();

        let lines = log.lines();
        let ids = lines.iter().map(|line| line["fields"]["event_id"].as_u64().unwrap());
        assert_eq!(ids.collect::<Vec<_>>(), [6000, 6300, 6001, 6200, 6201, 6202]);
        for line in &lines {
            assert_eq!(line["target"], "kernelscope::session");
            assert_eq!(line["fields"]["session_id"], session.id().to_string());
        }
        assert_eq!(
            fields(log, 6001, &["session", "events", "unfinished"]),
            json!([["logged", 20, 0]])
        );
        assert_eq!(fields(log, 6300, &["path"]), json!([[trace]]));
        assert_eq!(fields(log, 6200, &["format", "path"]), json!([["csv", csv]]));
        assert_eq!(fields(log, 6201, &["format", "path"]), json!([["json", null]]));
        assert_eq!(fields(log, 6202, &["format", "error"]), json!([["trace", error]]));
    });
}

#[test]
fn each_failed_command_is_logged() {
    logged("failed", |log, session| {
        launch_twenty(session);
        let failure = json!(["touch", -5, "CL_OUT_OF_RESOURCES"]);
        assert_eq!(fields(log, 6100, &["command", "code", "code_name"]), json!([failure, failure]));
        assert_eq!(fields(log, 6001, &["failed", "invalid"]), json!([[2, 0]]));
    });
}

#[test]
fn each_distrusted_command_is_logged() {
    logged("backwards", |log, session| {
        launch_twenty(session);
        let fault = json!(["touch", "end_before_start"]);
        assert_eq!(fields(log, 6101, &["command", "reason"]), json!([fault, fault]));
        assert_eq!(fields(log, 6002, &["warning"]), json!([["invalid_timestamps"]]));
    });
}

#[test]
fn a_stopped_clock_is_logged_once_and_so_is_each_of_its_commands() {
    logged("stopped", |log, session| {
        launch_twenty(session);
        assert_eq!(fields(log, 6102, &["rate"]), json!([[0.0]]));
        assert_eq!(
            fields(log, 6101, &["command", "reason"]),
            json!(vec![["touch", "clock_stopped"]; 20])
        );
    });
}

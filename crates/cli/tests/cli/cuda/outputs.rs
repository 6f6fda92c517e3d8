//! The page, the exports and `diff`, on the records that an H200 gave.

use std::collections::BTreeSet;
use std::fs;

use kernelscope::{Format, Profile};
use serde_json::{Value, json};

use super::machine::Machine;
use super::tour::REVERSE;
use crate::support::{TRACE, number, text};
use crate::{export, html, parquet, perfetto};

fn recorded(saved: &str) -> Machine {
    let machine = Machine::new(saved);
    machine.run(false, "init work");
    machine
}

/// The output of a comparison of two recordings.
fn diff(saved: &str, options: &[&str]) -> String {
    let machine = recorded(saved);
    fs::rename(machine.scene.path(TRACE), machine.scene.path("base")).unwrap();
    machine.run(false, "init work");
    let words = [&["diff", "--base", "base", "--new", TRACE], options].concat();
    machine.scene.kernelscope(&words).run().expect_status(0).stdout
}

#[test]
fn the_page_has_short_names_launches_and_one_call_for_a_graph() {
    let (tour, transformer) = (recorded("tour-13"), recorded("transformer"));
    // One launch then differs from the others of its kernel only in its shared memory.
    let json = tour.scene.kernelscope(&["export", TRACE, "--format", "json", "-o", "-"]).run();
    let mut json = json.expect_status(0).json();
    let launch = json["events"].as_array_mut().unwrap().iter_mut().find(|it| it["name"] == REVERSE);
    launch.unwrap()["shared_memory_bytes"] = 1024.into();
    let edited = Profile::read_json(json.to_string().as_bytes()).unwrap();
    edited.export(tour.scene.path("edited"), Format::Trace).unwrap();
    let table = tour.scene.kernelscope(&["report", "edited"]).run().stdout;
    assert!(table.contains("whose grids, blocks or shared memory differ"), "{table}");
    let split = ["edited", "--by", "variant"];
    assert_eq!(tour.scene.report_on(&split).rows("kernel", REVERSE).len(), 2);

    let trace = transformer.scene.path(TRACE);
    html::make(&tour.scene, "tour", &[TRACE]);
    html::make(&tour.scene, "transformer", &[trace.to_str().unwrap()]);
    html::make(&tour.scene, "variants", &split);
    html::browse(&tour.scene, &["tour:launch,graph", "transformer:shortNames", "variants"]);
}

#[test]
fn every_output_says_stream() {
    let scene = recorded("tour-13").scene;
    assert!(crate::meaning::stated_roles(&scene, "CUDA").is_empty());
    let table = |by| scene.kernelscope(&["report", TRACE, "--memory", "--by", by]).run().stdout;
    let by_stream = table("stream");
    assert_eq!(by_stream, table("queue"));
    assert!(by_stream.contains("stream 7") && by_stream.contains("\nStream "), "{by_stream}");
    assert!(by_stream.contains("\nmanaged ") && !by_stream.contains("\nshared "), "{by_stream}");
    assert!(!by_stream.contains("queue ") && !by_stream.contains("Queue"), "{by_stream}");
}

#[test]
fn events_have_the_reports_latency_registers_and_shared_memory() {
    let machine = recorded("tour-13");
    let (events, report) = (export::check(&machine.scene), machine.scene.report());
    let named = |name: &str| events.iter().filter(|it| it["name"] == name).collect::<Vec<_>>();
    let latencies = |name| named(name).into_iter().map(|it| number(it, "latency_ns"));
    for (kind, name) in [("fill", "memset"), ("device_to_device", "memcpy DtoD")] {
        assert_eq!(latencies(name).sum::<u64>(), number(report.row(kind, name), "latency_max_ns"));
    }
    let row = report.row("kernel", REVERSE);
    assert_eq!(latencies(REVERSE).skip(1).max(), row["latency_max_ns"].as_u64());
    assert!(named("cudaMalloc").iter().all(|it| it["latency_ns"].is_null()));
    let read = Profile::open(machine.scene.path(TRACE)).unwrap().events();
    let read = read.map(|it| it.unwrap().latency().map(|latency| latency.as_nanos() as u64));
    assert_eq!(
        Vec::from_iter(read),
        Vec::from_iter(events.iter().map(|it| it["latency_ns"].as_u64()))
    );

    let resources = |it: &Value| json!([it["registers"], it["shared_memory_bytes"]]);
    assert!(named(REVERSE).into_iter().all(|it| resources(it) == resources(&row["launch"])));
    assert_eq!(resources(named("memset")[0]), json!([null, null]));
    parquet::check(&machine.scene, &[TRACE]);
}

#[test]
fn another_apis_command_that_is_read_back_has_no_latency_from_its_call() {
    let machine = recorded("tour-13");
    let export = ["export", TRACE, "--format", "json", "-o", "-"];
    let mut json = machine.scene.kernelscope(&export).run().expect_status(0).json();
    // The fills become OpenCL's, on a device that both APIs used.
    json["statistics"]["devices"][0]["api"] = "cuda+opencl".into();
    for fill in json["events"].as_array_mut().unwrap().iter_mut().filter(|it| it["kind"] == "fill")
    {
        (fill["call"], fill["latency_ns"]) = ("clEnqueueFillBuffer".into(), ().into());
    }
    let edited = Profile::read_json(json.to_string().as_bytes()).unwrap();
    edited.export(machine.scene.path(TRACE), Format::Trace).unwrap();
    let json = machine.scene.kernelscope(&export).run().expect_status(0).json();
    let fill = json["events"].as_array().unwrap().iter().find(|it| it["kind"] == "fill").unwrap();
    assert!(fill["outcome"] == "timed" && fill["latency_ns"].is_null(), "{fill}");
    let events = json["events"].as_array().unwrap();
    assert!(events.iter().any(|it| it["kind"] == "kernel" && it["latency_ns"].is_u64()));
}

#[test]
fn an_export_that_is_read_back_loses_no_column() {
    let machine = recorded("transformer");
    let exported = |profile: &Profile, format| {
        let mut bytes = Vec::new();
        profile.export_to(&mut bytes, format).unwrap();
        String::from_utf8(bytes).unwrap()
    };
    let profile = Profile::open(machine.scene.path(TRACE)).unwrap();
    let back = Profile::read_json(exported(&profile, Format::Json).as_bytes()).unwrap();
    let [before, after] = [&profile, &back].map(|it| exported(it, Format::Csv));
    assert!(before.lines().count() > 100 && before.len() == after.len());
    before.lines().zip(after.lines()).for_each(|(before, after)| assert_eq!(before, after));
}

#[test]
fn perfetto_has_short_names_and_one_call_for_a_graph() {
    let query = "select extract_arg(arg_set_id, 'debug.shared_memory_bytes') as shared,
        extract_arg(arg_set_id, 'debug.latency_ns') > 0 as waited from slice where name glob 'reverse<*'";
    let loaded = perfetto::load_with(&recorded("tour-13").scene, &[TRACE], query);
    let wholes = loaded.named("reverse<float, 128>").into_iter().map(|it| text(it, "whole_name"));
    assert_eq!(wholes.collect::<Vec<_>>(), [REVERSE; 5]);
    assert_eq!(loaded.extra, vec![json!({"shared": 768, "waited": 1}); 5]);
    let ids = |name, key| loaded.named(name).iter().map(|it| number(it, key)).collect::<Vec<_>>();
    assert!(loaded.named("tack").iter().all(|it| text(it, "track").starts_with("stream ")));
    assert_eq!(ids("cudaGraphLaunch", "id").len(), 4);
    assert_eq!(ids("tack", "launched_by"), ids("cudaGraphLaunch", "id"));
}

#[test]
fn diff_labels_variants_by_grid_and_block() {
    let json = diff("tour-13", &["--by", "variant", "--format", "json"]);
    let json: Value = serde_json::from_str(&json).unwrap();
    let rows =
        |name| json["operations"].as_array().unwrap().iter().filter(move |it| it["name"] == name);
    let labels: BTreeSet<_> = rows("tock").map(|it| text(it, "label")).collect();
    assert_eq!(labels, ["grid 1, block 64", "grid 2, block 32"].into());
    assert_eq!(
        rows(REVERSE).map(|it| text(it, "short_name")).collect::<Vec<_>>(),
        ["reverse<float, 128>"]
    );
}

#[test]
fn diff_tells_apart_names_that_are_cut_alike() {
    let table = diff("transformer", &[]);
    let wanted = ["<sum_functor>", "…<bfloat16_copy_kernel_cuda>", "flash_bprop", "flash_fprop"];
    assert!(wanted.iter().all(|it| table.contains(it)), "{table}");
}

#[test]
fn live_metrics_are_the_reports() {
    for saved in ["tour-13", "transformer"] {
        let program = super::machine::program(false, "init work");
        crate::telemetry::expect_served_like_the_report(&Machine::new(saved).scene, &program);
    }
}

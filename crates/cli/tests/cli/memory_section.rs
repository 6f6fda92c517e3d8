//! The report's memory section, against what each workload is written to do and against the export.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Scene, TRACE, Truth, number, text, workload};

const KIB: u64 = 1024;
const COMMANDS: [&str; 4] = ["fill", "map", "unmap", "migrate"];
const ALLOCATED: [&str; 5] = ["count", "bytes", "peak_bytes", "leaked_count", "leaked_bytes"];

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn pick(object: &Value, keys: &[&str]) -> Value {
    keys.iter().map(|&key| object[key].clone()).collect()
}

fn rows(value: &Value, keys: &[&str]) -> Value {
    list(value).iter().map(|row| pick(row, keys)).collect()
}

fn table(scene: &Scene, options: &[&str]) -> String {
    scene.kernelscope(&[&["report", TRACE], options].concat()).run().expect_status(0).stdout
}

/// The section, once it has been held against the sums of the exported events.
fn section(scene: &Scene, arguments: &[&str]) -> Value {
    let memory = scene.report_on(arguments).json["memory"].take();
    let export =
        scene.kernelscope(&[&["export", "--format", "json", "-o", "-"], arguments].concat());
    let export: Value = serde_json::from_str(&export.run().expect_status(0).stdout).unwrap();
    let events = list(&export["events"]).iter().filter(|it| !it["memory"].is_null());

    let (mut sums, mut depths) = (BTreeMap::<String, u64>::new(), Vec::new());
    let mut add =
        |key: String, by: &Value| *sums.entry(key).or_default() += by.as_u64().unwrap_or(0);
    assert_eq!(memory.is_null(), events.clone().next().is_none());
    for event in events {
        let (kind, count, access) = (text(event, "kind"), &event["count"], &event["memory"]);
        let is_transfer = kind.contains("_to_");
        if is_transfer {
            let size = event["bytes"].as_u64().filter(|_| count == 1);
            let classes = [256 << 20, 16 << 20, 1 << 20, 64 * KIB, 4 * KIB, 0];
            let from = json!(size.and_then(|size| classes.into_iter().find(|&it| it <= size)));
            add(format!("{kind} {from} count"), count);
            add(format!("{kind} {from} timed"), &json!(u64::from(event["outcome"] == "timed")));
            add(format!("{kind} {from} bytes"), &event["bytes"]);
            add(format!("{kind} {from} total_ns"), &event["duration_ns"]);
            add(
                format!("pattern {}", access["access_pattern"].as_str().unwrap_or("unknown")),
                count,
            );
        }
        if is_transfer || COMMANDS.contains(&kind) {
            depths.extend(access["queue_depth"].as_u64());
            add(format!("depth {}", access["queue_depth"].is_u64()), count);
        } else if kind == "allocate" {
            add(format!("{} count", access["segment"]), count);
            add(format!("{} bytes", access["segment"]), &event["bytes"]);
        }
    }
    let mut expect = |key: String, found: &Value| {
        assert_eq!(
            found.as_u64().unwrap_or(0),
            sums.remove(&key).unwrap_or(0),
            "{key} in {memory}"
        );
    };
    for row in list(&memory["transfers"]) {
        for key in ["count", "timed", "bytes", "total_ns"] {
            expect(format!("{} {} {key}", text(row, "kind"), row["size_from_bytes"]), &row[key]);
        }
    }
    for key in ["sequential", "strided", "random", "unknown"] {
        expect(format!("pattern {key}"), &memory["access_patterns"][key]);
    }
    for row in list(&memory["allocations"]["by_segment"]) {
        for key in ["count", "bytes"] {
            expect(format!("{} {key}", row["segment"]), &row[key]);
        }
    }
    let depth = &memory["queue_depth"];
    expect("depth true".into(), &depth["known"]);
    expect("depth false".into(), &depth["unknown"]);
    assert_eq!(sums, BTreeMap::new(), "{memory}");
    assert_eq!(depth["max"].as_u64().as_ref(), depths.iter().max());
    let total = depth["mean"].as_f64().map(|mean| (mean * depths.len() as f64).round() as u64);
    assert_eq!(total, depths.into_iter().reduce(|a, b| a + b));
    memory
}

fn agrees(scene: &Scene, line: &str) {
    scene.profiled(&workload(line)).run();
    assert!(section(scene, &[TRACE]).is_object());
    let table = table(scene, &["--memory"]);
    assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
}

fn has_the_figures_of_traffic(scene: &Scene) {
    let truth = Truth::parse(&scene.record("memory traffic").stdout);
    truth.expect_in(&scene.report());
    let memory = section(scene, &[TRACE]);
    assert_eq!(
        rows(
            &memory["transfers"],
            &["kind", "size_from_bytes", "size_below_bytes", "timed", "bytes"]
        ),
        json!([
            ["host_to_device", 0, 4 * KIB, 5, 5 * (4 * KIB - 1)],
            ["host_to_device", 4 * KIB, 64 * KIB, 4, 16 * KIB],
            ["host_to_device", 64 * KIB, 1 << 20, 3, 192 * KIB],
            ["device_to_host", 1 << 20, 16 << 20, 2, 2 << 20],
        ])
    );
    // Each buffer's first transfer is sequential, and its first jump could begin either pattern.
    let patterns = json!({"sequential": 7, "strided": 3, "random": 2, "unknown": 2});
    assert_eq!(memory["access_patterns"], patterns);
    let depth = &memory["queue_depth"];
    assert_eq!(pick(depth, &["max", "known", "unknown"]), json!([11, 14, 0]));
    assert_eq!((14.0 * depth["mean"].as_f64().unwrap()).round(), f64::from((0..12).sum::<u32>()));
    let allocations = &memory["allocations"];
    assert_eq!(pick(allocations, &ALLOCATED), json!([5, 2383 * KIB, 2348 * KIB, 2, 130 * KIB]));
    assert_eq!(
        rows(&allocations["by_segment"], &["segment", "peak_bytes", "leaked_bytes"]),
        json!([
            ["global", 2348 * KIB, 100 * KIB],
            ["constant", 5 * KIB, 0],
            ["pinned", 30 * KIB, 30 * KIB]
        ])
    );
}

fn releases_everything(scene: &Scene, line: &str) {
    let truth = Truth::parse(&scene.record(line).stdout);
    assert_eq!(
        pick(&section(scene, &[TRACE])["allocations"], &ALLOCATED[1..]),
        json!([truth.saw("allocated_bytes"), truth.saw("peak_bytes"), 0, 0])
    );
}

fn counts_what_a_list_of_pointers_left(scene: &Scene) {
    scene.record("memory svm-list");
    let figures = pick(&section(scene, &[TRACE])["allocations"], &ALLOCATED);
    assert_eq!(figures, json!([5, 31 * KIB, 31 * KIB, 2, 17 * KIB]));
    assert_eq!(scene.report().warnings(), [""; 0]);
}

cases! {
    svm_list on pocl => counts_what_a_list_of_pointers_left();
    traffic on pocl => has_the_figures_of_traffic();
    retained_and_viewed_buffers on pocl, gpu => releases_everything("memory buffers");
    images_and_svm on pocl, gpu => releases_everything("memory images-and-svm");
    buffer_commands on pocl, gpu => agrees("enqueues buffers");
    image_commands on pocl => agrees("enqueues images");
    svm_commands on pocl => agrees("enqueues svm");
    threads on pocl => agrees("clwork threads 200");
    processes on null => agrees("forks working-child");
    unfinished_work on pocl => agrees("clwork stuck");
}

#[test]
fn a_pipelines_times_are_those_that_it_measured_itself() {
    let scene = Scene::pocl();
    let truth: Value = serde_json::from_str(&scene.record("clwork pipeline 3").stdout).unwrap();
    let memory = section(&scene, &[TRACE]);
    assert_eq!(list(&memory["transfers"]).len(), 3);
    for row in list(&memory["transfers"]) {
        let ns = number(&truth, &format!("{}_ns", text(row, "kind")));
        let bytes = 3 * number(&truth, "bytes_each");
        assert_eq!(pick(row, &["bytes", "total_ns", "estimated"]), json!([bytes, ns, false]));
        assert!((row["gb_per_s"].as_f64().unwrap() * ns as f64 - bytes as f64).abs() < 1.0);
    }
}

#[test]
fn a_window_has_its_own_transfers_and_leaks() {
    let scene = Scene::pocl();
    scene.record("memory traffic");
    let within = |window: &[&str]| section(&scene, &[&[TRACE], window].concat());
    let (early, late) =
        (within(&["--to", "tick#1"]), within(&["--from", "tick#1", "--to", "tock#1"]));
    // What is released after the window is no leak, and what was held before it adds to its peak.
    assert_eq!(
        pick(&early["allocations"], &ALLOCATED),
        json!([3, 2348 * KIB, 2348 * KIB, 1, 100 * KIB])
    );
    assert_eq!(
        pick(&late["allocations"], &ALLOCATED),
        json!([2, 35 * KIB, 2183 * KIB, 1, 30 * KIB])
    );
    assert_eq!(rows(&late["transfers"], &["kind", "count"]), json!([["device_to_host", 2]]));
    assert_eq!([&early["queue_depth"]["max"], &late["queue_depth"]["max"]], [11, 0]);
    assert_eq!(within(&["--from", "tick#1", "--to", "tick#1"]), Value::Null);
}

#[test]
fn a_range_has_the_buffers_of_its_occurrences() {
    let scene = Scene::pocl();
    scene.record("ranges frames");
    let memory = section(&scene, &[TRACE, "--range", "frame"]);
    assert_eq!(pick(&memory["allocations"], &["count", "leaked_count"]), json!([5, 0]));
}

#[test]
fn traces_add_up_and_one_that_was_killed_hides_the_leaks() {
    let scene = Scene::pocl();
    for (trace, line) in
        [("a", "memory traffic"), ("b", "memory traffic"), ("c", "clwork die kill")]
    {
        scene.profiled_with(&["-o", trace], &workload(line)).run();
    }
    let memory = section(&scene, &["b", "a"]);
    let doubled = json!([10, 4766 * KIB, 2348 * KIB, 4, 260 * KIB]);
    assert_eq!(pick(&memory["allocations"], &ALLOCATED), doubled);
    assert_eq!([&memory["access_patterns"]["strided"], &memory["queue_depth"]["max"]], [6, 11]);
    assert_eq!(
        pick(&section(&scene, &["a", "c"])["allocations"], &ALLOCATED[3..]),
        json!([null, null])
    );
}

#[test]
fn what_a_child_held_when_it_crashed_in_a_call_is_no_leak() {
    let scene = Scene::null();
    scene.record("hangs child-crashes");
    let allocations = &section(&scene, &[TRACE])["allocations"];
    assert_eq!(pick(allocations, &ALLOCATED), json!([3, 768, 768, null, null]));
}

fn churn_with(options: [&str; 2]) -> Value {
    let scene = Scene::null().with("NULLCL_EVENT_NS", "3000");
    let job =
        scene.profiled_with(&[&["-o", TRACE], &options[..]].concat(), &workload("memory churn"));
    job.run().expect_status(0);
    let memory = section(&scene, &[TRACE]);
    let total = |key| list(&memory["transfers"]).iter().map(|row| number(row, key)).sum::<u64>();
    assert_eq!([total("count"), total("bytes")], [20_000, 20_000 * 256]);
    let counted = list(&memory["transfers"]).last().unwrap();
    assert_eq!(
        pick(counted, &["size_from_bytes", "total_ns", "gb_per_s"]),
        json!([null, null, null])
    );
    assert!(number(&memory["queue_depth"], "unknown") >= number(counted, "count"), "{memory}");
    memory
}

#[test]
fn skipped_transfers_make_no_jumps_of_those_around_them() {
    let memory = churn_with(["--max-overhead", "5"]);
    assert_eq!(memory["transfers"][0]["estimated"], true, "{memory}");
    assert_eq!(pick(&memory["access_patterns"], &["strided", "random"]), json!([0, 0]));
    assert_eq!(pick(&memory["allocations"], &ALLOCATED), json!([1000, 5_120_000, 5120, 0, 0]));
}

#[test]
fn past_a_size_limit_peak_and_leaks_are_not_known() {
    let allocations = &churn_with(["--max-size", "20000"])["allocations"];
    assert_eq!(pick(allocations, &ALLOCATED), json!([1000, 5_120_000, null, null, null]));
}

#[test]
fn the_summary_has_one_line_and_the_flag_adds_the_rest() {
    let scene = Scene::pocl();
    let summary = scene.record("memory traffic").stderr;
    let totals =
        "\nMemory   14 transfers (2.33 MB), 5 allocations (2.44 MB), 2 never released (133 kB)\n";
    let (plain, whole) = (table(&scene, &[]), table(&scene, &["--memory"]));
    assert!(summary.contains(totals) && plain.contains(totals), "{summary}\n{plain}");
    let added =
        whole.strip_prefix(&plain).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "host to device under 4 KiB 5 5 20.5 kB",
        "device to host 1 MiB to 16 MiB 2 2 2.10 MB",
        "7 sequential, 3 strided, 2 random, 2 not known",
        "mean 4.7, max 11, over 14 memory commands",
        "pinned 1 30.7 kB 30.7 kB 1 30.7 kB all 5 2.44 MB 2.40 MB 2 133 kB",
    ] {
        assert!(added.contains(part), "no {part} in:\n{whole}");
    }
    let empty = table(&scene, &["--memory", "--from", "tick#1", "--to", "tick#1"]);
    assert!(empty.ends_with("No memory operation was recorded.\n"), "{empty}");
}

//! Exports: what outside readers make of them, reading them back, and what a failure leaves.

use crate::support::{ask_python, assert_reads_back, events, exported, profile_of, seeded};
use kernelscope::{Error, Export, Format, Kind, Outcome, Profile, ProfiledEvent, Value};
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

const FORMATS: [Format; 3] = [Format::Json, Format::Csv, Format::Trace];

fn plain(count: i64) -> impl Iterator<Item = ProfiledEvent> {
    (0..count).map(|at| ProfiledEvent::new(Kind::Kernel, "plain", at, at + 10))
}

const READERS: &str = r#"
import csv, duckdb, json, sys
with open(sys.argv[1], newline="", encoding="utf-8") as file:
    rows = list(csv.DictReader(file, strict=True))
odd = [row for row in rows if row["kind"] != "kernel"]
duckdb.execute("set enable_progress_bar = false")
table = duckdb.read_csv(sys.argv[1])
found = table.filter("kind != 'kernel'").select("name, start_ns, bytes, metadata").fetchall()
print(json.dumps({
    "python": [len(rows), [[it["name"], int(it["start_ns"]), int(it["bytes"]), json.loads(it["metadata"])] for it in odd]],
    "duckdb": [len(table), [[name, start, int(size), json.loads(notes)] for name, start, size, notes in found]],
    "absent": [sum(row["queued_ns"] == "" for row in rows), len(table.filter("queued_ns is null"))],
    "total": table.sum("duration_ns").fetchall()[0][0],
}))"#;

#[test]
fn python_and_duckdb_read_awkward_rows_after_many_plain_ones() {
    let names = [
        ("a,b \"c\"\r\nd\ne", ""),
        ("畳み込み é", ""),
        ("=1+1", "'"),
        ("+1", "'"),
        ("-1", "'"),
        ("@SUM(A1)", "'"),
        ("\t=1", "'"),
        ("'quoted", "'"),
    ];
    let start = (1 << 53) - 11;
    let odd = names.map(|(name, _)| {
        let mut event =
            ProfiledEvent::new(Kind::HostToDevice, name, start, start + 10).with("a,\"b\"", name);
        event.bytes = Some(4096);
        event
    });
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("events.csv");
    profile_of(plain(30_000).chain(odd)).export(&path, Format::Csv).unwrap();

    let rows = names
        .map(|(name, guard)| json!([format!("{guard}{name}"), start, 4096, {"a,\"b\"": name}]));
    let expected = json!({"python": [30_008, rows], "duckdb": [30_008, rows], "absent": [30_008, 30_008], "total": 300_080});
    assert_eq!(ask_python(READERS, &path), expected);
    assert!(fs::read(&path).unwrap().ends_with(b"\r\n"));
}

#[test]
fn json_has_the_identity_the_statistics_and_the_events() {
    let profile = profile_of(plain(3));
    let json: serde_json::Value =
        serde_json::from_slice(&exported(&profile, Format::Json)).unwrap();
    assert_eq!(
        [&json["id"], &json["name"]],
        [&json!(profile.id().unwrap().to_string()), &json!("test")]
    );
    let row = &json["statistics"]["by_name"][0];
    assert_eq!(
        json!([row["name"], row["total_ns"], row["coefficient_of_variation"]]),
        json!(["plain", 30, 0.0])
    );
    let last = json["events"][2].as_object().unwrap();
    assert_eq!(
        json!([last["start_ns"], last["duration_ns"], last["queued_ns"], last["bytes"]]),
        json!([2, 10, null, null])
    );
}

#[test]
fn a_latency_from_the_call_survives_on_a_device_with_two_apis() {
    let mut launch = ProfiledEvent::new(Kind::Kernel, "launch", 50, 60);
    launch.device = Some("gpu".into());
    let export = exported(&profile_of([launch.clone(), launch]), Format::Json);
    let mut json: serde_json::Value = serde_json::from_slice(&export).unwrap();
    json["statistics"]["devices"][0]["api"] = json!("cuda+opencl");
    // Neither event has a queued time, and the calls' names say nothing about their APIs.
    for (index, begin_ns, latency_ns) in [(0, 10, Some(40)), (1, 20, None)] {
        let event = &mut json["events"][index];
        (event["call"], event["latency_ns"]) = (json!("launch"), json!(latency_ns));
        (event["call_begin_ns"], event["call_end_ns"]) = (json!(begin_ns), json!(30));
    }
    let imported = Profile::read_json(json.to_string().as_bytes()).unwrap();
    assert_reads_back(&imported);
    for profile in [profile_of(events(&imported)), imported] {
        let latencies = Vec::from_iter(events(&profile).iter().map(ProfiledEvent::latency));
        assert_eq!(latencies, [Some(std::time::Duration::from_nanos(40)), None]);
    }
}

#[test]
fn profiles_that_differ_in_one_event_are_not_equal() {
    let profile = profile_of(plain(3).map(|it| it.with("size", "small")));
    let json = String::from_utf8(exported(&profile, Format::Json)).unwrap();
    assert_ne!(Profile::read_json(json.replacen("small", "large", 1).as_bytes()).unwrap(), profile);
}

#[test]
fn a_failed_export_names_the_path_and_leaves_what_was_there() {
    let (folder, profile) = (tempfile::tempdir().unwrap(), profile_of(plain(3)));
    let (kept, nowhere) = (folder.path().join("kept"), folder.path().join("missing/out"));
    fs::write(&kept, "before").unwrap();
    for format in FORMATS {
        let stop = AtomicBool::new(true);
        assert!(matches!(
            profile.export(&kept, Export::new(format).cancelled_by(&stop)),
            Err(Error::Cancelled)
        ));
        let error = profile.export(&nowhere, format).unwrap_err();
        assert!(
            matches!(error, Error::Write { .. })
                && error.to_string().contains(nowhere.to_str().unwrap())
        );
        assert!(matches!(
            profile.export_to(&mut [0; 20][..], format),
            Err(Error::Write { path: None, .. })
        ));
    }
    assert_eq!(
        (fs::read(&kept).unwrap(), fs::read_dir(&folder).unwrap().count()),
        (b"before".to_vec(), 1)
    );
}

#[test]
fn an_export_stops_soon_after_it_is_cancelled() {
    struct Impatient<'a>(usize, &'a AtomicBool);
    impl io::Write for Impatient<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            self.1.store(self.0 > 1000, Ordering::Relaxed);
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let profile = profile_of(plain(30_000).map(|it| it.clone().with("at", it.start_ns.unwrap())));
    for format in FORMATS {
        let stop = AtomicBool::new(false);
        let mut out = Impatient(0, &stop);
        assert!(matches!(
            profile.export_to(&mut out, Export::new(format).cancelled_by(&stop)),
            Err(Error::Cancelled)
        ));
        assert!(out.0 < exported(&profile, format).len() / 10);
    }
}

#[test]
fn a_profile_does_not_overwrite_its_input_by_any_name() {
    let folder = tempfile::tempdir().unwrap();
    let [trace, json, link] = ["a.kscope", "a.json", "link"].map(|name| folder.path().join(name));
    let profile = profile_of(plain(3));
    profile.export(&trace, Format::Trace).unwrap();
    profile.export(&json, Format::Json).unwrap();
    std::os::unix::fs::symlink(&trace, &link).unwrap();
    for (opened, output) in [(Profile::open(&trace), &link), (Profile::open_json(&json), &json)] {
        assert!(matches!(
            opened.unwrap().export(output, Format::Csv),
            Err(Error::OverwritesInput(_))
        ));
    }
    assert_eq!(
        [Profile::open(&trace).unwrap(), Profile::open_json(&json).unwrap()],
        [profile.clone(), profile]
    );
}

#[test]
fn bad_input_is_an_error_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("input");
    let json = String::from_utf8(exported(&profile_of(plain(1)), Format::Json)).unwrap();
    let changed = |from: &str, to: &str| json.replace(from, to);
    for (content, complaint) in [
        (json[..json.len() - 9].to_owned(), "not a whole JSON export"),
        (changed("\"format_version\": 1", "\"format_version\": 2"), "upgrade"),
        (changed("\"kernel\"", "\"teleport\""), "teleport"),
        (changed("\"end_ns\":10", "\"end_ns\":-1"), "not before it"),
    ] {
        fs::write(&path, content).unwrap();
        let said = Profile::open_json(&path).unwrap_err().to_string();
        assert!(said.contains(complaint) && said.contains(path.to_str().unwrap()), "{said}");
    }
    let said = || Profile::open(&path).unwrap_err().to_string();
    let of_json =
        "input: it is JSON, but not a trace of PyTorch's profiler: no `traceEvents` were found";
    assert!(said().ends_with(of_json), "{}", said());
    fs::write(&path, "neither a trace nor JSON").unwrap();
    assert!(said().ends_with("input: it is not a kernelscope trace"), "{}", said());
}

#[test]
fn a_trace_that_was_cut_short_stays_incomplete_in_every_copy() {
    let folder = tempfile::tempdir().unwrap();
    let [cut, copy] = ["cut", "copy"].map(|name| folder.path().join(name));
    let whole = exported(&profile_of(plain(5000)), Format::Trace);
    fs::write(&cut, &whole[..whole.len() / 2]).unwrap();
    let profile = Profile::open(&cut).unwrap();
    assert!(!profile.is_complete() && (1..5000).contains(&events(&profile).len()));
    profile.export(&copy, Format::Trace).unwrap();
    assert_eq!(Profile::open(&copy).unwrap(), profile);
    assert_reads_back(&profile);
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        "(?s).{0,8}".prop_map(Value::from),
        prop::collection::vec(any::<u64>(), 0..3).prop_map(Value::from),
    ]
}

prop_compose! {
    fn any_event()(
        kind in select(&[Kind::Kernel, Kind::HostToDevice, Kind::DeviceToHost, Kind::Map, Kind::Allocate, Kind::Compile][..]),
        outcome in prop_oneof![
            3 => Just(Outcome::Timed),
            1 => select(&[Outcome::Untimed, Outcome::Failed, Outcome::Unfinished, Outcome::Invalid, Outcome::Refused][..]),
        ],
        name in "[a-c](?s).{0,2}",
        (start, length) in (prop_oneof![-5..5_i64, -1_i64 << 50..1 << 50], prop_oneof![0..5_i64, 0..1_i64 << 50]),
        (waits, bytes) in ([maybe(-2..9_i64), maybe(-2..9_i64)], maybe(1..u64::MAX)),
        (device, queue, on_device) in (maybe("[xy]"), maybe(1..3_u32), any::<bool>()),
        metadata in prop::collection::btree_map("(?s).{0,4}", any_value(), 0..3),
    ) -> ProfiledEvent {
        let mut event = ProfiledEvent::new(kind, name, start, start + length);
        [event.queued_ns, event.submitted_ns] = waits.map(|wait| Some(start - wait?));
        (event.outcome, event.bytes, event.metadata) = (outcome, bytes, metadata);
        (event.device, event.queue, event.on_device) = (device, queue, on_device);
        event
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_session_keeps_its_events_and_reads_back_equal(given in prop::collection::vec(any_event(), 0..20)) {
        let profile = profile_of(given.clone());
        let essence = |events: &[ProfiledEvent]| {
            let mut all: Vec<_> = events.iter().map(|it| {
                let times = (it.outcome == Outcome::Timed).then_some((it.start_ns, it.end_ns));
                format!("{:?}", (it.kind, &it.name, it.outcome, times, it.bytes, &it.metadata, &it.device))
            }).collect();
            all.sort();
            all
        };
        prop_assert_eq!(essence(&events(&profile)), essence(&given));
        prop_assert!(profile.statistics().utilization_percent.is_none_or(|it| (0.0..=100.0).contains(&it)));
        assert_reads_back(&profile);
    }
}

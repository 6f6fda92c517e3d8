//! Pools, managed memory, batches of copies and correlation ids, in every output of a made CUDA trace.

use kernelscope_trace::{
    BufferId, Detail, DeviceId, DeviceTimes, Event, EventId, Flags, Kind, QueueId, Segment, State,
    Status,
};
use serde_json::{Value, json};

use crate::export::made::Made;
use crate::support::{Scene, TRACE};
use crate::{export, html, parquet, perfetto};

const US: u64 = 1000;
const MIB: u64 = 1 << 20;
/// Past 32 bits.
const CORRELATION: u64 = 5_000_000_000;

fn ran(event: Event, [start, end]: [u64; 2]) -> Event {
    let times = DeviceTimes { start: Some(start), end: Some(end), ..Default::default() };
    event.with_device(DeviceId::new(1)).with_times(&times)
}

fn moved(bytes: u64) -> Detail {
    Detail::Move { bytes, from: None, to: None }
}

/// An allocation from a pool, a batch of 16 copies, and a graph of two kernels, of which `touch` faults.
fn scene() -> Scene {
    let (scene, mut made) = (Scene::no_driver(), Made::default());
    let memory = |bytes, id, segment| Detail::Memory {
        bytes,
        buffer: BufferId::new(id),
        segment: Some(segment),
        flags: 0,
    };
    let call = made.name("cudaMallocAsync");
    let block =
        made.event(Kind::Allocate, Flags::NONE, "cudaMallocAsync", call, [10 * US, 90 * US]);
    let pool = made.event(Kind::Allocate, Flags::NONE, "memory pool", None, [50 * US; 2]);
    let pool = pool.with_thread(0).with_status(Status::new(State::Untimed));
    let allocations = [
        block.with_detail(memory(MIB, 1, Segment::FromPool)),
        pool.with_detail(memory(32 * MIB, 0, Segment::Pool)),
    ];
    made.events.extend(allocations.map(|it| it.with_device(DeviceId::new(1))));

    let call = made.name("cudaMemcpyBatchAsync");
    let batch =
        made.event(Kind::HostToDevice, Flags::COMMAND, "memcpy HtoD", call, [100 * US, 110 * US]);
    let batch = batch.with_queue(QueueId::new(1)).with_detail(moved(MIB)).with_copies(16);
    made.events.push(ran(batch, [120 * US, 620 * US]).with_id(Some(EventId::correlated(1))));

    let nodes = [("touch", 1, [1000 * US, 9000 * US]), ("after", 1, [9000 * US, 9500 * US])];
    made.launch([700 * US, 720 * US], &nodes);
    for node in made.events.iter_mut().rev().take(2) {
        *node = node.with_id(Some(EventId::correlated(CORRELATION)));
    }
    let mut by_driver = |kind, name, span, detail| {
        let event = made.event(kind, Flags::COMMAND, name, None, span).with_thread(0);
        made.events.push(ran(event.with_detail(detail), span));
    };
    for at in (1..9).map(|ms| 1000 * US * ms) {
        by_driver(
            Kind::Migrate,
            "managed HtoD on fault",
            [at + 100 * US, at + 300 * US],
            moved(65_536),
        );
        by_driver(Kind::PageFault, "GPU page faults", [at, at + 900 * US], Detail::None);
    }
    made.save(&scene, TRACE, 0);
    made.save(&scene, "again", 1);
    scene
}

#[test]
fn the_table_says_it_in_words() {
    let table = scene().kernelscope(&["report", TRACE, "--memory"]).run().expect_status(0).stdout;
    for words in [
        "peak memory 33.6 MB",
        "16 transfers (1.05 MB), 1 allocation (1.05 MB), pools held up to 33.6 MB",
        "└ page faults on managed memory were being served for 7.20 ms (90%) of this time",
        "└ 1.60 ms served page faults and has no share",
        "└ 16 copies were timed in 1 batch;",
        "held by pools",
        "handed out by pools",
        "cudaMemPrefetchAsync",
    ] {
        assert!(table.contains(words), "{words} is not in\n{table}");
    }
    let shares = table
        .lines()
        .skip_while(|it| !it.starts_with("On the device"))
        .take_while(|it| !it.is_empty());
    let shares = shares
        .filter(|it| !it.contains('└'))
        .flat_map(str::split_whitespace)
        .filter(|it| it.ends_with('%'));
    assert_eq!(shares.collect::<Vec<_>>(), ["88.9%", "5.6%", "5.6%"], "{table}");
}

#[test]
fn a_window_has_the_faults_of_its_kernels_whenever_they_ran() {
    let report = scene().report_on(&[TRACE, "--to", "800us"]);
    assert_eq!(report.row("kernel", "touch")["page_fault_ns"], 7200 * US);
}

#[test]
fn a_diff_counts_no_time_twice() {
    let diff = scene()
        .kernelscope(&["diff", "--base", TRACE, "--new", "again", "--format", "json"])
        .run()
        .json();
    assert_eq!(diff["total"]["base"]["total_ns"].as_f64(), Some(9e6), "{diff}");
    let migrations =
        diff["operations"].as_array().unwrap().iter().find(|it| it["kind"] == "migrate");
    assert_eq!(migrations.unwrap()["base"]["total_ns"], Value::Null, "{diff}");
}

#[test]
fn the_exports_and_the_library_agree() {
    let scene = scene();
    let events = export::check(&scene);
    let correlated = events.iter().filter(|it| !it["correlation"].is_null());
    assert_eq!(
        correlated.map(|it| json!([it["name"], it["correlation"], it["count"]])).collect::<Value>(),
        json!([["memcpy HtoD", 1, 16], ["touch", CORRELATION, 1], ["after", CORRELATION, 1]])
    );
    parquet::check(&scene, &[TRACE]);

    let profile = kernelscope::Profile::open(scene.path(TRACE)).unwrap();
    let kernels = profile.statistics().kind(kernelscope::Kind::Kernel).unwrap();
    assert_eq!(kernels.page_fault_ns, Some(7200 * US));
    let mut json = Vec::new();
    profile.export_to(&mut json, kernelscope::Format::Json).unwrap();
    let back = kernelscope::Profile::read_json(&json[..]).unwrap().to_string();
    assert!(back.contains("peak memory 33.6 MB"), "{back}");
}

#[test]
fn perfetto_has_a_track_for_each() {
    let query = "select extract_arg(arg_set_id, 'debug.correlation') as id from slice where category = 'kernel'
        union all select max(value) from counter";
    let loaded = perfetto::load_with(&scene(), &[TRACE], query);
    let figures: Vec<_> = loaded.extra.iter().map(|it| it["id"].as_f64().unwrap() as u64).collect();
    assert_eq!(figures, [CORRELATION, CORRELATION, 32 * MIB]);
    for (name, track) in [
        ("GPU page faults", "page faults"),
        ("managed HtoD on fault", "migrations"),
        ("memory pool (untimed)", "memory pools"),
    ] {
        assert_eq!(loaded.named(name)[0]["track"], track);
    }
    assert_eq!(loaded.named("touch")[0]["launched_by"], loaded.named("after")[0]["launched_by"]);
}

#[test]
fn the_page_shows_them() {
    let scene = scene();
    html::make(&scene, "made", &[TRACE]);
    html::browse(&scene, &["made:driverActivity,everyRow"]);
}

//! The Perfetto export, as Perfetto's own engine reads it.

use std::collections::BTreeSet;

use kernelscope::{Format, Kind, ProfiledEvent, Session};
use kernelscope_trace::{Measurement, Sample, Samples};
use serde_json::{Value, json};

use crate::export::made::{END_NS, GPU, Made, PID};
use crate::export::readers::{HOSTILE_NAMES, ask, expect_sums, export_to, record_rank};
use crate::stored::stored;
use crate::support::{Scene, TRACE, argv, number, text, workload};

const PROBLEMS: &str = "select name, value from stats where value > 0 and severity != 'info'";
/// The engine loses rows in a chain of outer joins on its own tables, so the joins are on copies.
const SLICES: &str = "
    with threads as materialized (
        select t.id, tid, upid from thread_track t join thread using (utid)
    ), owners as materialized (
        select t.id, tid, pid, p.name as process
        from (select * from threads union all select id, null, upid from process_track) t
        join process p on p.upid = t.upid
    ), queues as materialized (
        select t.id, up.name as parent from track t join track up on up.id = t.parent_id
        where t.name glob 'queue *' or t.name glob 'stream *' or t.name glob 'commands*'
            or t.name in ('page faults', 'migrations', 'memory pools')
    ), flows as materialized (select slice_in, slice_out from flow)
    select s.id, category as kind, s.name, ts, dur, depth, t.name as track,
        extract_arg(arg_set_id, 'debug.outcome') as outcome,
        extract_arg(arg_set_id, 'debug.name') as whole_name,
        extract_arg(arg_set_id, 'debug.count') as count,
        extract_arg(arg_set_id, 'debug.bytes') as bytes,
        coalesce(extract_arg(arg_set_id, 'debug.device'), parent) as device,
        parent, process, pid, tid, slice_out as launched_by
    from slice s join track t on t.id = track_id
    left join owners on owners.id = track_id
    left join queues on queues.id = track_id
    left join flows on slice_in = s.id
    order by s.id";
const COUNTERS: &str = "
    select t.name, t.unit, c.ts, c.value from counter c join counter_track t on t.id = c.track_id
    order by t.name, c.ts, c.id";

pub(crate) struct Loaded {
    slices: Vec<Value>,
    counters: Vec<Value>,
    /// The rows of the test's own query.
    pub(crate) extra: Vec<Value>,
}

impl Loaded {
    pub(crate) fn named(&self, name: &str) -> Vec<&Value> {
        self.slices.iter().filter(|it| it["name"] == name).collect()
    }

    /// The given fields of each slice of a name.
    fn fields(&self, name: &str, keys: &[&str]) -> Value {
        let fields = |it: &Value| keys.iter().map(|&key| it[key].clone()).collect::<Value>();
        self.named(name).into_iter().map(fields).collect()
    }

    fn launcher(&self, slice: &Value) -> &Value {
        &self.slices[number(slice, "launched_by") as usize]
    }

    fn counter(&self, name: &str) -> Vec<(u64, f64)> {
        let own = self.counters.iter().filter(|it| it["name"] == name);
        own.map(|it| (number(it, "ts"), it["value"].as_f64().unwrap())).collect()
    }

    fn peak(&self, name: &str) -> Option<f64> {
        self.counter(name).into_iter().map(|it| it.1).reduce(f64::max)
    }
}

/// A slice as a row of the other exports, unless it is a command's call or a note.
fn as_event(slice: &Value) -> Option<Value> {
    let mut event = slice.clone();
    event["count"] = slice["count"].as_u64().unwrap_or(1).into();
    match slice["outcome"].as_str() {
        Some(outcome) => {
            event["name"] =
                text(slice, "name").strip_suffix(&format!(" ({outcome})")).unwrap().into()
        }
        None if slice["kind"] == "call" || slice["kind"] == "kernelscope" => return None,
        None => {
            (event["outcome"], event["duration_ns"]) = ("timed".into(), number(slice, "dur").into())
        }
    }
    if let Some(whole) = slice["whole_name"].as_str() {
        event["name"] = whole.into();
    }
    Some(event)
}

/// Loads the export of `arguments`, and holds it against their report.
pub(crate) fn load_with(scene: &Scene, arguments: &[&str], query: &str) -> Loaded {
    export_to(scene, "out", "perfetto", arguments);
    let (script, host) = (include_str!("perfetto/query.py"), include_str!("perfetto/engine.cjs"));
    let tables = ask(scene, script, &[host, "out", PROBLEMS, SLICES, COUNTERS, query]);
    let [problems, slices, counters, extra] = tables.try_into().unwrap();
    assert_eq!(problems, [Value::Null; 0]);
    let (loaded, report) = (Loaded { slices, counters, extra }, scene.report_on(arguments));
    expect_sums(&loaded.slices.iter().filter_map(as_event).collect::<Vec<_>>(), &report);
    for slice in loaded.slices.iter().filter(|it| !it["launched_by"].is_null()) {
        let call = loaded.launcher(slice);
        assert!(call["kind"] == "call" && call["pid"] == slice["pid"], "{call} to {slice}");
        assert!(number(call, "ts") <= number(slice, "ts"), "{call} to {slice}");
    }
    for id in report.warnings() {
        assert!(!loaded.named(&format!("warning: {id}")).is_empty(), "{id}");
    }
    loaded
}

fn load(scene: &Scene, arguments: &[&str]) -> Loaded {
    load_with(scene, arguments, "select 1")
}

fn as_json(scene: &Scene, trace: &str) -> Value {
    scene.kernelscope(&["export", trace, "--format", "json", "-o", "-"]).run().json()
}

/// Also expects each command to be where the JSON export has it, at the end of a flow from its call.
fn loads(scene: &Scene, line: &str) -> Loaded {
    scene.profiled(&workload(line)).run();
    let loaded = load(scene, &[TRACE]);
    let json = as_json(scene, TRACE);
    let ran = json["events"].as_array().unwrap().iter();
    let ran = ran.filter(|it| it["on_device"] == true && it["outcome"] == "timed").map(|it| {
        let queue = format!("queue {}", it["queue"]);
        json!([queue, it["start_ns"], it["duration_ns"], it["call"], it["call_begin_ns"]])
    });
    let drawn =
        loaded.slices.iter().filter(|it| !it["parent"].is_null() && it["outcome"].is_null());
    let drawn = drawn.map(|it| {
        let call = loaded.launcher(it);
        json!([it["track"], it["ts"], it["dur"], call["name"], call["ts"]])
    });
    let [ran, drawn] = [ran.collect::<Vec<_>>(), drawn.collect()]
        .map(|all| all.iter().map(Value::to_string).collect::<BTreeSet<_>>());
    assert_eq!(ran.symmetric_difference(&drawn).next(), None);
    assert!(!ran.is_empty());
    loaded
}

cases! {
    threads on null, gpu => loads("clwork threads 500");
    out_of_order_queue on pocl => loads("ordering out-of-order");
    any_order on pocl, gpu => loads("ordering any-order");
    buffers on pocl, gpu => loads("enqueues buffers");
    processes on null => loads("forks working-child");
    a_build_that_outlasts_its_call on pocl => loads("builds notify");
}

#[test]
fn what_has_no_duration_is_marked_and_given_none() {
    let stuck = loads(&Scene::pocl(), "clwork stuck");
    let marks =
        stuck.slices.iter().filter(|it| it["outcome"] == "unfinished" && it["kind"] == "kernel");
    let marks: Vec<_> =
        marks.map(|it| json!([it["track"], it["dur"], stuck.launcher(it)["name"]])).collect();
    assert_eq!(marks, [json!(["queue 2, not timed", 0, "clEnqueueNDRangeKernel"])]);

    for (fault, name) in [("failed", "tick (failed)"), ("backwards", "tick (invalid)")] {
        let faulty = loads(&Scene::null().with("NULLCL_FAULT", fault), "clwork storm 100");
        assert_eq!(faulty.fields(name, &["dur"]), json!(vec![[0]; 10]));
    }
}

#[test]
fn a_range_that_a_crash_left_open_has_no_end() {
    let loaded = loads(&Scene::null(), "ranges crash");
    assert_eq!(loaded.fields("doomed (unfinished)", &["dur", "depth"]), json!([[-1, 0]]));
}

#[test]
fn sampled_and_counted_launches_are_all_accounted_for() {
    let loaded = load(&Scene::null(), &[&stored("v1-sampled.kscope")]);
    assert!(loaded.named("short_kernel (untimed)").iter().any(|it| it["count"].as_u64() > Some(1)));
}

#[test]
fn ranges_hold_their_calls_and_a_window_keeps_the_memory_from_before() {
    let scene = Scene::null();
    let whole = loads(&scene, "ranges frames");
    assert_eq!(whole.fields("inner", &["depth"]), json!(vec![[1]; 5]));
    assert!(whole.named("tock").iter().all(|it| whole.launcher(it)["depth"] == 2));
    assert_eq!(whole.named("clEnqueueNativeKernel (refused)").len(), 1);
    let peak = |window: &[&str]| scene.report_on(window).json["peak_memory_bytes"].as_f64();
    assert_eq!(whole.peak("memory in use"), peak(&[TRACE]));
    assert_eq!(whole.counter("memory in use").last().unwrap().1, 0.0);

    for window in [&[TRACE, "--range", "inner"][..], &[TRACE, "--from", "tock#1", "--to", "tock#2"]]
    {
        let part = load(&scene, window);
        assert_eq!((part.named("tick").len(), part.named("window begins").len()), (0, 1));
        assert_eq!(part.peak("memory in use"), peak(window));
        assert!(peak(window) > Some(4096.0) && peak(window) < peak(&[TRACE]));
    }
}

#[test]
fn a_slice_says_what_it_worked_on() {
    let scene = Scene::null();
    scene.record("ranges variants");
    let query = "select key, display_value as value from args where arg_set_id in (
        select arg_set_id from slice where name = 'tick' order by ts limit 1)";
    let arguments = load_with(&scene, &[TRACE], query).extra;
    let value = |key| arguments.iter().find(|it| it["key"] == key).map(|it| text(it, "value"));
    assert_eq!(
        ["debug.global_size", "debug.local_size", "debug.build_options", "debug.bytes"].map(value),
        [Some("[8, 8]"), Some("[2, 2]"), Some("-D TILE=8 -cl-mad-enable"), None]
    );
    assert!(value("debug.latency_ns").is_some() && value("debug.program_hash").is_some());
}

#[test]
fn hostile_names_are_exact() {
    let scene = Scene::null();
    scene.profiled(&[workload("names"), argv(&HOSTILE_NAMES)].concat()).run().expect_status(0);
    let loaded = load(&scene, &[TRACE]);
    assert!(HOSTILE_NAMES.iter().all(|name| !loaded.named(name).is_empty()));
}

#[test]
fn names_outlast_the_table_that_interns_them() {
    let (scene, mut made) = (Scene::no_driver(), Made::default());
    let names: Vec<_> = (0..600).map(|it| format!("{it}{}", "x".repeat(30_000))).collect();
    for (at, name) in (1..).zip(&names) {
        let [call, run] = [0, 5].map(|ns| [10 * at + ns, 10 * at + ns + 2]);
        made.launch(call, &[(name, 1, run), ("usual", 2, run)]);
    }
    made.save(&scene, "node", 0);
    assert_eq!(load(&scene, &["node"]).named("launch").len(), 600);
}

#[test]
fn merged_ranks_are_named() {
    let scene = Scene::null();
    record_rank(&scene, 0, "clwork storm 10");
    record_rank(&scene, 1, "clwork storm 20");
    let loaded = load(&scene, &["rank1", "rank0"]);
    let expected = [vec![["clwork (rank 0)"]; 10], vec![["clwork (rank 1)"]; 20]].concat();
    assert_eq!(loaded.fields("tick", &["process"]), json!(expected));
}

#[test]
fn equal_pids_on_two_hosts_stay_two_processes() {
    let (scene, mut made) = (Scene::no_driver(), Made::default());
    made.launch([10, 20], &[("work", 1, [30, 40])]);
    made.save(&scene, "east", 0);
    made.save(&scene, "west", 1);
    let loaded = load(&scene, &["east", "west"]);
    let west = format!("made (rank 1, west, pid {PID})");
    assert_eq!(
        loaded.fields("work", &["ts", "process", "device"]),
        json!([[30, "made (rank 0, east)", "Card on east"], [1_000_000_030, west, "Card on west"]])
    );
    assert_eq!(loaded.fields("launch", &["tid"]), json!([[PID], [1 << 22]]));
}

#[test]
fn every_overlap_keeps_its_own_times() {
    let (scene, mut made, mut expected) = (Scene::no_driver(), Made::default(), Vec::new());
    // Coarse times make many begin and end together.
    let mut random = fastrand::Rng::with_seed(1);
    for step in 1..1000 {
        let (call, start) = (100 * step, 100 * (step + random.u64(0..30)));
        let [run_ns, range_ns] = [(); 2].map(|()| 100 * random.u64(0..20));
        made.range("phase", [call, call + range_ns]);
        made.launch([call, call + 100], &[("work", 1, [start, start + run_ns])]);
        expected.extend([
            ("phase", call, range_ns),
            ("launch", call, 100),
            ("work", start, run_ns),
        ]);
    }
    made.save(&scene, "node", 0);
    let loaded = load(&scene, &["node"]);
    let found = loaded.slices.iter().filter(|it| it["kind"] != "kernelscope");
    let mut found: Vec<_> =
        found.map(|it| (text(it, "name"), number(it, "ts"), number(it, "dur"))).collect();
    [&mut found, &mut expected].into_iter().for_each(|all| all.sort_unstable());
    assert!(found == expected);
    assert!(loaded.named("work").iter().all(|it| it["depth"] == 0 && it["track"] == "stream 1"));
    let launchers: BTreeSet<_> =
        loaded.named("work").iter().map(|it| number(it, "launched_by")).collect();
    assert_eq!(launchers.len(), 999);
}

#[test]
fn a_graphs_launch_is_one_call_with_a_flow_to_each_kernel() {
    let (scene, mut made) = (Scene::no_driver(), Made::default());
    for at in (1..=100).map(|replay| 1000 * replay) {
        let nodes =
            [("a", 1, [at, at + 90]), ("b", 2, [at + 5, at + 70]), ("c", 1, [at + 90, at + 99])];
        made.launch([at, at + 20], &nodes);
    }
    made.save(&scene, "node", 0);
    let loaded = load(&scene, &["node"]);
    let calls = loaded.fields("launch", &["id"]);
    assert_eq!(loaded.named("launch").len(), 100);
    for node in ["a", "b", "c"] {
        assert_eq!(loaded.fields(node, &["launched_by"]), calls);
    }
}

#[test]
fn work_from_before_a_session_is_kept() {
    let (scene, session) = (Scene::no_driver(), Session::begin("late").unwrap());
    for (start, end) in [(-9000, -5000), (-4000, 700)] {
        let mut event = ProfiledEvent::new(Kind::Kernel, "early", start, end);
        event.device = Some("device".into());
        event.metadata.insert("batch".into(), 7u64.into());
        session.record_event(&event).unwrap();
    }
    session.end().unwrap().export(scene.path(TRACE), Format::Trace).unwrap();
    let query = "select extract_arg(arg_set_id, 'debug.metadata.batch') as batch from slice where name = 'early'";
    let loaded = load_with(&scene, &[TRACE], query);
    assert_eq!(loaded.fields("early", &["ts", "dur"]), json!([[0, 4000], [5000, 4700]]));
    assert_eq!(loaded.fields("recording begins", &["ts"]), json!([[9000]]));
    assert_eq!(loaded.extra, [json!({"batch": 7}), json!({"batch": 7})]);
}

#[test]
fn counters_become_rates_and_their_gaps_are_marked() {
    let (scene, mut made) = (Scene::no_driver(), Made::default());
    made.launch([10, 20], &[("work", 1, [30, 40])]);
    let mut counters = Samples::new(GPU, 250_000, &["dram_read_bytes", "dram_busy_ns"]);
    for (from_ns, values) in
        [(0, [500_000, 125_000]), (250_000, [0, 0]), (900_000, [250_000, 250_000])]
    {
        counters.push(Sample { from_ns, to_ns: from_ns + 250_000, values: &values });
    }
    let mut readings =
        Samples::new(GPU, 100_000_000, &["power_mw", "throttling", "of_a_later_release"]);
    readings.push(Sample { from_ns: 500, to_ns: 500, values: &[350_500, 2, 9] });
    made.measurements = vec![Measurement::Counters(counters), Measurement::Readings(readings)];
    made.save(&scene, "node", 0);

    let loaded = load(&scene, &["node"]);
    assert_eq!(loaded.counter("DRAM read"), [(0, 2.0), (250_000, 0.0), (900_000, 1.0)]);
    assert_eq!(loaded.counter("DRAM busy"), [(0, 50.0), (250_000, 0.0), (900_000, 100.0)]);
    let gaps = json!([[500_000, 400_000], [1_150_000, END_NS - 1_150_000]]);
    assert_eq!(loaded.fields("not sampled", &["ts", "dur"]), gaps);
    let sensors = ["power", "throttled by power", "throttled by temperature", "of_a_later_release"];
    assert_eq!(sensors.map(|it| loaded.peak(it).unwrap()), [350.5, 0.0, 1.0, 9.0]);
    assert!(loaded.counters.iter().any(|it| it["name"] == "power" && it["unit"] == "W"));
}

#[test]
fn an_h100s_tracks_agree_with_its_report() {
    let (scene, trace) = (Scene::no_driver(), stored("v1-counters.kscope"));
    let (loaded, report) = (load(&scene, &[&trace]), scene.report_on(&[&trace]));
    let json = as_json(&scene, &trace);
    let readings = json["readings"].as_array().unwrap().iter();
    let clocks = readings.map(|it| (number(it, "time_ns"), number(it, "clock_mhz") as f64));
    assert_eq!(loaded.counter("clock"), clocks.collect::<Vec<_>>());
    assert!(loaded.peak("power") > Some(100.0));
    // Five of its samples have them active for longer than the sample lasts.
    assert!((99.0..102.0).contains(&loaded.peak("multiprocessors active").unwrap()));
    let gaps = loaded.named("not sampled").into_iter().filter(|it| number(it, "ts") > 0);
    assert_eq!(gaps.count(), 5);

    let (read, mut compared) = (loaded.counter("DRAM read"), 0);
    for row in
        report.of_kind("kernel").into_iter().filter(|it| it["counters"]["estimated"] == false)
    {
        let Some(bytes) = row["counters"]["dram_read_bytes"].as_f64().filter(|&it| it > 1e9) else {
            continue;
        };
        let spans = loaded.named(text(row, "name")).into_iter();
        let spans: Vec<_> =
            spans.map(|it| number(it, "ts")..number(it, "ts") + number(it, "dur")).collect();
        let during = read.iter().filter(|it| spans.iter().any(|span| span.contains(&it.0)));
        let rates: Vec<f64> = during.map(|it| it.1).collect();
        let drawn = rates.iter().sum::<f64>() / rates.len() as f64 * number(row, "total_ns") as f64;
        assert!((drawn / bytes - 1.0).abs() < 0.15, "{drawn} for {row}");
        compared += 1;
    }
    assert!(compared > 0);
}

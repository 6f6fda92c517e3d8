//! Reports and exports of a part of a run.

use kernelscope::{Format, Kind, ProfiledEvent, Session};
use serde_json::{Value, json};

use crate::support::{Report, Scene, TRACE, number, text, unix, workload};

cases! {
    by_range on pocl, null, gpu => range();
    by_launch on pocl, null, gpu => launches();
}

fn within(scene: &Scene, window: &str) -> Report {
    scene.report_on(&[TRACE].into_iter().chain(window.split(' ')).collect::<Vec<_>>())
}

fn export(scene: &Scene, format: &str, window: &str) -> String {
    let line = format!("export {TRACE} -o - --format {format} {window}");
    scene.kernelscope(&line.split(' ').collect::<Vec<_>>()).run().expect_status(0).stdout
}

#[track_caller]
fn expect_refusal(scene: &Scene, window: &str, reason: &str) {
    for command in ["report", "export --format csv -o out"] {
        let line = format!("{command} {TRACE} {window}");
        let run = scene.kernelscope(&line.split(' ').collect::<Vec<_>>()).run().expect_status(2);
        assert!(run.stdout.is_empty() && run.stderr.contains(reason), "{run:?}");
        assert!(!scene.path("out").exists());
    }
}

#[track_caller]
fn expect_parts_to_add_up(report: &Report) {
    let parts = ["host", "driver", "kernel_wait", "transfer_wait", "unknown_wait", "compilation"];
    let parts = parts.map(|part| number(&report.json["wall_time"], &format!("{part}_ns")));
    assert_eq!(parts.iter().sum::<u64>(), number(&report.json, "wall_ns"));
}

fn range(scene: &Scene) {
    scene.record("ranges frames");
    let (whole, report) = (scene.report(), within(scene, "--range frame"));
    report.expect_timed("tick", 20);
    report.expect_timed("tock", 10);
    assert_eq!(report.json["window"]["occurrences"], 5);
    within(scene, "--range frame#5").expect_timed("tick", 4);
    expect_refusal(scene, "--range frame#6", "5");
    assert_eq!(report.json["window"]["run_ns"], whole.json["wall_ns"]);
    assert_eq!(report.json["wall_ns"], whole.row("range", "frame")["total_ns"]);
    expect_parts_to_add_up(&report);
    assert!(report.of_kind("compile").is_empty() && report.warnings().is_empty(), "{report}");
    assert_eq!([&whole, &report].map(|it| it.list("errors").len()), [1, 0]);
    // The two kernels' buffers are from before the window, and the large one is gone by then.
    assert_eq!(whole.json["peak_memory_bytes"], 512 + (1 << 20));
    assert_eq!(report.json["peak_memory_bytes"], 512 + 4096);
    assert_eq!(within(scene, "--range pause").json["peak_memory_bytes"], 512);
    assert!(whole.json["window"].is_null() && report.json["overhead"].is_null());

    let exported: Value = serde_json::from_str(&export(scene, "json", "--range frame")).unwrap();
    let events = exported["events"].as_array().unwrap();
    let counted: u64 = report.list("operations").iter().map(|row| number(row, "count")).sum();
    assert_eq!([events.len() as u64, number(&exported["statistics"], "event_count")], [counted; 2]);
    let ticks = events.iter().filter(|it| it["name"] == "tick").map(|it| number(it, "duration_ns"));
    assert_eq!(report.row("kernel", "tick")["total_ns"], ticks.sum::<u64>());
    assert_eq!(exported["window"], report.json["window"]);
    assert_eq!(export(scene, "csv", "--range frame").lines().count() as u64, counted + 1);
}

fn launches(scene: &Scene) {
    scene.record("ranges frames");
    let steady = within(scene, "--from tick#11");
    steady.expect_timed("tick", 25);
    expect_parts_to_add_up(&steady);
    assert_eq!(steady.json["wall_time"]["before_first_call_ns"], 0);
    let part = within(scene, "--from tick#11 --to tick#20");
    part.expect_timed("tick", 10);
    part.expect_timed("tock", 4);
    within(scene, "--from tock#3 --to tock#3").expect_timed("tock", 1);

    let time = format!("{}ns", number(&steady.json["window"], "from_ns"));
    let [before, after] = ["--to", "--from"].map(|edge| within(scene, &format!("{edge} {time}")));
    before.expect_timed("tick", 10);
    after.expect_timed("tick", 25);
    let wall_ns = |report: &Report| number(&report.json, "wall_ns");
    assert_eq!(wall_ns(&before) + wall_ns(&after), wall_ns(&scene.report()));
    let table = scene.kernelscope(&["report", TRACE, "--from", "tick#11"]).run().stdout;
    assert!(table.contains("\nWindow   from tick#11 ("), "{table}");
}

#[test]
fn busy_time_is_cut_at_the_edges_and_names_may_hold_a_hash() {
    let (scene, session) = (Scene::null(), Session::begin("exact").unwrap());
    for start in [1000, 3000, 5000] {
        let mut launch = ProfiledEvent::new(Kind::Kernel, "a#1", start, start + 1000);
        launch.device = Some("device".into());
        session.record_event(&launch).unwrap();
    }
    while session.now_ns() < 10_000 {}
    session.end().unwrap().export(scene.path(TRACE), Format::Trace).unwrap();
    for (window, count, wall_ns, busy_ns) in [
        ("--from 1.5us --to 3250ns", 1, 1750, 750),
        ("--from a#1#2 --to a#1#3", 2, 3000, 2000),
        ("--from 0 --to a#1#1", 1, 2000, 1000),
    ] {
        let report = within(&scene, window);
        report.expect_timed("a#1", count);
        let exported: Value = serde_json::from_str(&export(&scene, "json", window)).unwrap();
        for run in [&report.json, &exported["statistics"]] {
            let found = json!([run["wall_ns"], run["devices"][0]["busy_ns"]]);
            assert_eq!(found, json!([wall_ns, busy_ns]), "{window}");
        }
    }
}

#[test]
fn findings_are_the_windows_and_a_release_outside_it_is_no_leak() {
    let leaks = |scene: &Scene, window| {
        within(scene, window).list("findings").iter().any(|it| it["id"] == "memory_leak")
    };
    let (leaky, tidy) = (Scene::null(), Scene::null());
    leaky.record("ranges leaky");
    tidy.record("ranges tidy");
    assert!(leaks(&leaky, "--range round") && !leaks(&leaky, "--to tick#3"));
    assert!(!leaks(&tidy, "--range round"));
}

#[test]
fn a_window_that_is_not_there_is_explained() {
    let scene = Scene::null();
    scene.record("ranges frames");
    for (window, reason) in [
        ("--range fame", "no range is named 'fame'; the run has 'frame', 'inner'"),
        ("--from tack#1", "no kernel is named 'tack'; the run has 'tick', 'tock'"),
        ("--to tick#36", "launched 35 times"),
        ("--from tick#0", "counted from 1"),
        ("--from 15", "with its unit"),
        ("--from=-1s", "with its unit"),
        ("--from NaNs", "with its unit"),
        ("--from tick#5 --to tick#4", "is reversed"),
        ("--from 2ms --to 1ms", "is reversed"),
        ("--from 1ms --to 1ms", "is empty"),
        ("--from 100h", "is empty"),
        ("--range frame --to 1s", "cannot be used with"),
    ] {
        expect_refusal(&scene, window, reason);
    }
}

#[test]
fn launches_are_not_numbered_across_damage() {
    let scene = Scene::null();
    scene.record("ranges flood");
    within(&scene, "--from tick#499991").expect_timed("tick", 10);
    let mut bytes = std::fs::read(scene.path(TRACE)).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0xff;
    std::fs::write(scene.path(TRACE), bytes).unwrap();
    expect_refusal(&scene, "--from tick#499991", "cannot be numbered");
}

#[test]
fn several_traces_have_one_numbering_and_one_start() {
    let scene = Scene::null();
    for trace in [TRACE, "later.kscope"] {
        scene.profiled_with(&["-o", trace], &workload("ranges frames")).run().expect_status(0);
    }
    within(&scene, "later.kscope --from tick#31 --to tick#40").expect_timed("tick", 10);
    let report = within(&scene, "later.kscope --range frame --by process");
    assert_eq!(report.counts("tick"), [20, 20]);
    expect_parts_to_add_up(&report);
}

#[test]
fn under_a_budget_a_range_is_exact_and_a_skipped_launch_is_refused() {
    let scene = Scene::null().with("NULLCL_EVENT_NS", "5000");
    let options = ["-o", TRACE, "--max-overhead", "1"];
    scene.profiled_with(&options, &workload("ranges flood")).run().expect_status(0);
    let report = within(&scene, "--range burst");
    assert_eq!(report.counts("tick"), [200_000]);
    assert!(!report.warns("window_edges") && report.json["wall_time"].is_null(), "{report}");
    within(&scene, "--to tick#20").expect_timed("tick", 20);
    expect_refusal(&scene, "--from tick#400000", "only counted");

    let exported: Value = serde_json::from_str(&export(&scene, "json", "--range burst")).unwrap();
    let events = exported["events"].as_array().unwrap();
    let group = events.iter().max_by_key(|it| number(it, "count")).unwrap();
    let report = within(&scene, &format!("--from {}ns", number(group, "call_begin_ns") + 1));
    let warning = report.list("warnings").iter().find(|it| it["id"] == "window_edges").unwrap();
    assert!(text(warning, "message").contains("off by up to"), "{report}");
}

#[test]
fn what_a_size_limit_only_counted_is_never_divided() {
    let scene = Scene::null();
    let options = ["-o", TRACE, "--max-size", "500kB"];
    scene.profiled_with(&options, &workload("ranges flood")).run().expect_status(0);
    let early = within(&scene, "--to tick#100");
    early.expect_timed("tick", 100);
    assert!(!early.warns("size_limit"), "{early}");
    expect_parts_to_add_up(&early);
    let late = within(&scene, "--from tick#101");
    assert!(late.counts("tick") == [499_900] && late.warns("size_limit"), "{late}");

    let exported = export(&scene, "json", "--from tick#101");
    let count = exported.lines().find(|it| it.contains(r#""outcome":"untimed""#)).unwrap();
    let count: Value = serde_json::from_str(count.trim_end_matches(',')).unwrap();
    let inside_ns = number(&count, "call_begin_ns") + 1;
    expect_refusal(&scene, &format!("--to {inside_ns}ns"), "has only counts");
    expect_refusal(&scene, "--from tick#499999", "only counted");
    expect_refusal(&scene, "--range burst", "size limit");
}

#[test]
fn a_million_occurrences_take_little_memory_and_add_up() {
    let scene = Scene::null();
    scene.record("ranges million");
    let job = || scene.kernelscope(&["report", TRACE, "--range", "step", "--format", "json"]);
    let limited =
        job().set(|it| unix::limit(it, libc::RLIMIT_DATA, 128 << 20)).run().expect_status(0);
    let report = Report::parse(&limited.stdout);
    report.expect_timed("tick", 500_000);
    assert!(report.counts("tock").is_empty(), "{report}");
    assert_eq!(report.json["window"]["occurrences"], 1_000_000);
    assert_eq!(report.json["wall_ns"], report.row("range", "step")["total_ns"]);
    expect_parts_to_add_up(&report);
    let in_memory = job().set(|it| it.env("TMPDIR", scene.path("absent"))).run().expect_status(0);
    assert_eq!(in_memory.stdout, limited.stdout);
}

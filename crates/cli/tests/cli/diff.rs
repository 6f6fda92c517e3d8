//! `kernelscope diff`.

mod rates;
mod soundness;

use std::ffi::OsString;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Outcome, Scene, argv, text, unix, workload};

type Settings<'a> = &'a [(&'a str, &'a str)];

/// The null driver's kernels take exactly this long.
const USUAL: Settings = &[("NULLCL_KERNEL_NS", "1000")];
const SLOWER: Settings = &[("NULLCL_KERNEL_NS", "1100")];
const WHOLE: [&str; 2] = ["--steps", "all"];
const GATE: [&str; 2] = ["--fail-above", "5"];

fn record(scene: &Scene, trace: &str, program: &[OsString], settings: Settings) -> Outcome {
    let job = scene.profiled_with(&["-o", trace], program);
    job.set(|command| command.envs(settings.iter().copied())).run()
}

/// Records the fewest runs that can be judged, and gives their traces.
fn runs(scene: &Scene, name: &str, program: &[OsString], settings: Settings) -> Vec<String> {
    let traces = [1, 2, 3].map(|run| format!("{name}-{run}.kscope"));
    for trace in &traces {
        record(scene, trace, program, settings).expect_status(0);
    }
    traces.into()
}

fn sides(scene: &Scene, base: (&str, Settings), new: (&str, Settings)) -> [Vec<String>; 2] {
    [("base", base), ("new", new)]
        .map(|(name, (line, settings))| runs(scene, name, &workload(line), settings))
}

fn diff(scene: &Scene, [base, new]: &[Vec<String>; 2], options: &[&str]) -> Outcome {
    let job = scene.kernelscope(&[&["diff"], options].concat());
    job.set(|command| command.arg("--base").args(base).arg("--new").args(new)).run()
}

#[track_caller]
fn gated(scene: &Scene, sides: &[Vec<String>; 2], options: &[&str], status: i32) -> Value {
    let options = [&GATE, &["--format", "json"], options].concat();
    diff(scene, sides, &options).expect_status(status).json()
}

#[track_caller]
fn row<'a>(comparison: &'a Value, name: &str) -> &'a Value {
    let mut rows = comparison["operations"].as_array().unwrap().iter();
    rows.find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {comparison}"))
}

fn warnings(comparison: &Value) -> Vec<&str> {
    comparison["warnings"].as_array().unwrap().iter().map(|it| text(it, "id")).collect()
}

#[track_caller]
fn expect_line(output: &str, words: &str) {
    let has = |line: &str| line.split_whitespace().eq(words.split(' '));
    assert!(output.lines().any(has), "no line {words:?} in\n{output}");
}

#[test]
fn a_slowdown_fails_only_above_the_threshold_and_only_when_asked() {
    let scene = Scene::null();
    let mut sides = sides(&scene, ("names tick", USUAL), ("names tick", SLOWER));
    let comparison = gated(&scene, &sides, &WHOLE, 1);
    let figures = |ns: f64| json!({"runs": 3, "untimed_runs": 0, "count": 30.0, "total_ns": ns, "estimated": false});
    let mut tick = row(&comparison, "tick").clone();
    for bound in ["change_low_percent", "change_high_percent"] {
        let percent = tick.as_object_mut().unwrap().remove(bound).unwrap();
        assert!((percent.as_f64().unwrap() - 10.0).abs() < 1e-9, "{bound} is {percent}");
    }
    let expected = json!({
        "kind": "kernel", "name": "tick", "short_name": null, "device": "null", "label": null, "variant": null,
        "site": null, "base_site": null, "operator": null, "module": null, "thread": null,
        "on_device": true, "program_changed": null, "count_changed": false,
        "base": figures(30_000.0), "new": figures(33_000.0),
        "change_percent": 10.0, "adjusted_p_value": 0.0, "verdict": "regression",
    });
    assert_eq!(tick, expected);
    assert!(comparison["regressions"] == 2 && warnings(&comparison).is_empty(), "{comparison}");

    let table = diff(&scene, &sides, &WHOLE).expect_status(0).stdout;
    assert_eq!(diff(&scene, &sides, &["--steps", "all", "-o", "-"]).expect_status(0).stdout, table);
    expect_line(&table, "Base 3 runs of names on null (driver null)");
    expect_line(&table, "tick 30 30.0 µs 33.0 µs +10.0% +10.0% to +10.0% regression");
    diff(&scene, &sides, &["--fail-above", "10%"]).expect_status(0);
    diff(
        &scene,
        &sides,
        &["--steps", "all", "--fail-above", "0", "--format", "markdown", "-o", "diff.md"],
    )
    .expect_complaint(1, "2 regressions above 0%");
    expect_line(
        &fs::read_to_string(scene.path("diff.md")).unwrap(),
        "| `tick` | 30 | 30.0 µs | 33.0 µs | +10.0% | +10.0% to +10.0% | **regression** |",
    );
    sides.reverse();
    assert_eq!(row(&gated(&scene, &sides, &[], 0), "tick")["verdict"], "improvement");
}

#[test]
fn operations_come_go_and_change_in_count() {
    let scene = Scene::null();
    let sides = sides(&scene, ("names tick went", USUAL), ("names came tick", USUAL));
    let table = diff(&scene, &sides, &[GATE, WHOLE].concat()).expect_status(1).stdout;
    let result = "Result 1 regression above 5%, 1 operation added, 1 operation removed, 1 count \
                  changed. Overall: device time 0.0%, wall time ";
    assert!(Vec::from_iter(table.split_whitespace()).join(" ").contains(result), "{table}");
    expect_line(&table, "came 30 - 30.0 µs - - added");
    expect_line(&table, "went 60 60.0 µs - - - removed");
    expect_line(&table, "└ count 30 → 60, each 1.00 µs → 1.00 µs");
}

#[test]
fn a_wait_that_moves_to_the_next_range_is_no_regression() {
    let (scene, settings) = (Scene::null(), [USUAL[0], ("NULLCL_WAIT_NS", "100000000")]);
    let sides = sides(&scene, ("ranges waits-early", &settings), ("ranges waits-late", &settings));
    let comparison = gated(&scene, &sides, &[], 0);
    let [launch, collect] = ["launch", "collect"].map(|name| row(&comparison, name));
    assert_eq!(launch["device_time"]["new"]["total_ns"], 10_000.0);
    let ns = |change: &Value| change["new"]["total_ns"].as_f64().unwrap();
    assert!(ns(collect) - ns(&collect["host_time"]) >= 0.99e8, "{collect}");
    let table = diff(&scene, &sides, &[]).stdout;
    expect_line(&table, "launch (device) 1 10.0 µs 10.0 µs 0.0% 0.0% to 0.0%");
    assert!(table.contains("collect (host)") && !table.contains("collect (device)"), "{table}");
}

#[test]
fn a_wait_that_moves_within_a_window_is_no_regression() {
    let scene = Scene::null();
    let settings = [USUAL[0], ("NULLCL_WAIT_NS", "5000000"), ("NULLCL_CALL_NS", "2000")];
    let sides = sides(&scene, ("ranges frame-early", &settings), ("ranges frame-late", &settings));
    let verdict = |window: &[&str]| {
        let comparison = diff(&scene, &sides, &[&["--format", "json"], window].concat()).json();
        row(&comparison, "late")["verdict"].clone()
    };
    for window in [["--range", "frame"], ["--from", "tock#1"]] {
        assert_eq!(verdict(&window), verdict(&[]), "{window:?}");
    }
}

#[test]
fn an_edited_program_is_paired_by_variant() {
    let scene = Scene::null();
    let sides = sides(&scene, ("names tick", USUAL), ("clwork storm 30", SLOWER));
    let comparison = gated(&scene, &sides, &["--by", "variant"], 1);
    let tick = row(&comparison, "tick");
    assert!(tick["program_changed"] == true && tick["change_percent"] == 10.0, "{tick}");
}

#[test]
fn too_few_runs_are_shown_and_not_judged() {
    let scene = Scene::null();
    let [base, new] = sides(&scene, ("names tick", USUAL), ("names tick", SLOWER));
    let sides = [base, new[..1].into()];
    let why = "too few runs to judge: 3 base runs and 1 new run";
    assert!(diff(&scene, &sides, &GATE).expect_status(2).stderr.contains(why));
    assert!(gated(&scene, &sides, &[], 2)["regressions"].is_null());
    let table = diff(&scene, &sides, &WHOLE).expect_status(0).stdout;
    assert!(table.contains(why), "{table}");
    expect_line(&table, "tick 30 30.0 µs 33.0 µs +10.0% -");
}

#[test]
fn a_recording_counts_once() {
    let scene = Scene::null();
    let [base, mut new] = sides(&scene, ("names tick", USUAL), ("names tick", SLOWER));
    fs::copy(scene.path(&new[0]), scene.path(&new[2])).unwrap();
    new.push(new[1].clone());
    let complaints = diff(&scene, &[base.clone(), new], &GATE).expect_status(2).stderr;
    assert_eq!(complaints.matches("is counted once").count(), 2, "{complaints}");
    assert!(complaints.contains("and 2 new runs"), "{complaints}");
    diff(&scene, &[base.clone(), base], &[]).expect_complaint(2, "not both");
}

#[test]
fn the_ranks_of_a_job_are_one_run() {
    let scene = Scene::null();
    let mut sides = ["base", "new"].map(|side| {
        let rank = |rank| {
            runs(&scene, &format!("{side}{rank}"), &workload("names tick"), &[("PMI_RANK", rank)])
        };
        ["0", "1"].map(rank).concat()
    });
    let base = &gated(&scene, &sides, &WHOLE, 0)["total"]["base"];
    assert!(base["runs"] == 3 && base["count"] == 60.0, "{base}");
    sides[0].pop();
    diff(&scene, &sides, &[])
        .expect_complaint(2, "in --base: rank 0 has 3 traces and rank 1 has 2");
}

#[test]
fn other_devices_and_drivers_are_paired_with_a_warning() {
    let (null, pocl) = (Scene::null(), Scene::pocl());
    let new = runs(&pocl, "new", &workload("names tick"), &[]);
    let new = new.iter().map(|trace| pocl.path(trace).display().to_string()).collect();
    let sides = [runs(&null, "base", &workload("names tick"), USUAL), new];
    let comparison =
        diff(&null, &sides, &["--format", "json", "--steps", "all"]).expect_status(0).json();
    assert_eq!(warnings(&comparison), ["devices_differ", "drivers_differ"]);
    let tick = row(&comparison, "tick");
    assert!(tick["device"].is_null() && tick["change_percent"].is_f64(), "{tick}");
}

#[test]
fn unsound_runs_are_named() {
    let scene = Scene::null();
    let sides = sides(&scene, ("clwork storm 1000", USUAL), ("clwork storm 1000", USUAL));
    let [base, new] = &sides;
    record(&scene, &base[0], &workload("clwork die kill"), USUAL).expect_status(137);
    let faulty = [USUAL[0], ("NULLCL_FAULT", "backwards")];
    record(&scene, &base[1], &workload("clwork storm 1000"), &faulty).expect_status(0);
    let bytes = fs::read(scene.path(&new[0])).unwrap();
    fs::write(scene.path(&new[0]), &bytes[..bytes.len() - 1]).unwrap();
    let comparison = gated(&scene, &sides, &[], 2);
    for id in ["killed", "invalid_timestamps", "cut_short"] {
        assert!(warnings(&comparison).contains(&id), "{id} in {comparison}");
    }
    assert!(comparison.to_string().contains("In 1 base run, base-1.kscope: Signal 9"));
    let table = diff(&scene, &sides, &[]).stdout;
    expect_line(&table, "tick 1,000 ~1.00 ms 1.00 ms 0.0% 0.0% to 0.0%");
}

#[test]
fn sampling_on_one_side_is_warned_of() {
    let scene = Scene::null().with("NULLCL_EVENT_NS", "2000");
    let program = workload("clwork storm 20000");
    scene.profiled_with(&["-o", "new", "--max-overhead", "1"], &program).run().expect_status(0);
    record(&scene, "base", &program, &[]).expect_status(0);
    let comparison = gated(&scene, &["base", "new"].map(|it| vec![it.into()]), &[], 2);
    assert!(warnings(&comparison).contains(&"sampling_differs"), "{comparison}");
    assert_eq!(row(&comparison, "tick")["new"]["estimated"], true);
}

#[test]
fn a_window_is_found_in_each_run() {
    let scene = Scene::null();
    let sides = sides(&scene, ("clwork storm 40", USUAL), ("clwork storm 20", USUAL));
    let comparison = gated(&scene, &sides, &["--from", "tick#6", "--to", "tick#15"], 0);
    assert_eq!(
        comparison["window"],
        json!({"from": "tick#6", "to": "tick#15", "range": null, "steps": null})
    );
    assert!(["base", "new"].iter().all(|side| row(&comparison, "tick")[side]["count"] == 10.0));
    assert_eq!(warnings(&gated(&scene, &sides, &["--to", "1h"], 0)), ["time_window"]);
    diff(&scene, &sides, &["--to", "tick#30"])
        .expect_complaint(2, "new-1.kscope: there is no tick#30");
}

#[test]
fn bad_input_is_explained() {
    let scene = Scene::null();
    let mut sides = sides(&scene, ("names tick", USUAL), ("names tick", USUAL));
    for threshold in ["-1", "nan", "inf", "five"] {
        let outcome = diff(&scene, &sides, &["--fail-above", threshold]).expect_status(2);
        assert!(outcome.stderr.contains("give a percentage"), "{outcome:?}");
    }
    diff(&scene, &sides, &["-o", &sides[1][0]]).expect_complaint(2, "is an input");
    fs::write(scene.path("notes"), "no trace, but long enough for one").unwrap();
    for path in ["notes", "missing"] {
        sides[1][0] = path.into();
        diff(&scene, &sides, &[]).expect_complaint(2, path);
    }
}

#[test]
fn names_stay_text() {
    let long = "long".repeat(100);
    let names = ["</td><img src=x onerror=a()>", "a|b`c", "line\nforged", "\x1b[2J\u{202e}", &long];
    let (scene, program) = (Scene::null(), [workload("names"), argv(&names)].concat());
    let sides = [runs(&scene, "base", &program, USUAL), runs(&scene, "new", &program, SLOWER)];
    let comparison = gated(&scene, &sides, &[], 1);
    assert!(names.iter().all(|name| row(&comparison, name)["verdict"] == "regression"));
    let [table, markdown, json] =
        ["table", "markdown", "json"].map(|it| diff(&scene, &sides, &["--format", it]).stdout);
    for output in [&table, &markdown, &json] {
        assert!(!output.contains(['\x1b', '\u{202e}']) && !output.contains("\nforged"), "{output}");
    }
    assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
    let joined: String = table.split_whitespace().collect();
    assert!(joined.contains(&long), "a regression's name is cut in {table}");
    assert!(markdown.contains("\n| `</td><img src=x onerror=a()>` | "), "{markdown}");
    assert!(markdown.contains("\n| a\\|b\\`c | "), "{markdown}");
}

#[test]
fn there_can_be_more_traces_than_open_files() {
    let scene = Scene::null();
    let side = |name: &str| {
        let part = |part| runs(&scene, &format!("{name}{part}"), &workload("names tick"), USUAL);
        Vec::from_iter((0..5).flat_map(part))
    };
    let (base, new) = (side("base"), side("new"));
    let job = scene.kernelscope(&["diff", "--format", "json"]).set(|command| {
        unix::limit(command, libc::RLIMIT_NOFILE, 12)
            .arg("--base")
            .args(base)
            .arg("--new")
            .args(new)
    });
    assert_eq!(job.run().expect_status(0).json()["new"]["runs"], 15);
}

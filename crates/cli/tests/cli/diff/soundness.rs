//! The gate is not fooled by a run that is three times slower a launch, and lacks work or times.

use kernelscope_record::control::{Control, Field};
use kernelscope_record::spool::{Access, Spool};

use super::{GATE, Settings, USUAL, diff, gated, record, row, runs, warnings};
use crate::support::{Scene, argv, unix, workload};

#[test]
fn an_unsound_run_on_either_side_gives_status_2_and_the_reason() {
    let scene = Scene::null();
    let storm = workload("clwork storm 30000");
    let sound = runs(&scene, "sound", &storm, USUAL);
    let failing =
        [argv(&["sh", "-c", r#""$@"; exit 3"#, "sh"]), workload("clwork storm 10")].concat();
    let slow = ("NULLCL_KERNEL_NS", "3000");
    let fault = |name| [slow, ("NULLCL_FAULT", name)];
    let cases: [(&str, _, Settings); 5] = [
        ("ended by a signal", workload("clwork die kill"), &[slow]),
        ("exited with an error status", failing, &[slow]),
        ("used no GPU", argv(&["true"]), &[]),
        ("used a device whose clock cannot be trusted", storm.clone(), &fault("scaled")),
        (
            "had no time for more than 1% of the commands named tick",
            storm.clone(),
            &fault("backwards"),
        ),
    ];
    let expect_refusal = |reason: &str| {
        let unsound = Vec::from(["a", "b", "c"].map(String::from));
        for (sides, side) in
            [([sound.clone(), unsound.clone()], "new"), ([unsound, sound.clone()], "base")]
        {
            let gate = diff(&scene, &sides, &GATE).expect_status(2);
            assert!(
                gate.stderr.contains(&format!("cannot judge: 3 {side} runs {reason}")),
                "{gate:?}"
            );
            let verdicts = ["improvement", "regression", "removed", "added"];
            assert!(verdicts.iter().all(|it| !gate.stdout.contains(it)), "{gate:?}");
            diff(&scene, &sides, &[]).expect_status(0);
        }
    };
    for (reason, program, settings) in cases {
        for trace in ["a", "b", "c"] {
            record(&scene, trace, &program, settings);
        }
        expect_refusal(reason);
    }
    for trace in ["a", "b", "c"] {
        scene.profiled_with(&["-o", trace, "--max-size", "16kB"], &storm).run().expect_status(0);
    }
    expect_refusal("reached the trace's size limit");
}

#[test]
fn a_rank_that_is_missing_from_every_new_run_is_no_improvement() {
    let scene = Scene::null();
    let rank = |name, rank| runs(&scene, name, &workload("names tick"), &[("PMI_RANK", rank)]);
    let sides = [[rank("base0", "0"), rank("base1", "1")].concat(), rank("new1", "1")];
    let gate = diff(&scene, &sides, &GATE).expect_status(2);
    assert!(
        gate.stderr.contains("different ranks (base: 2 traces; new: 1 trace (rank 1))"),
        "{gate:?}"
    );
}

#[test]
fn a_window_without_commands_is_not_judged() {
    let scene = Scene::null();
    let sides = ["base", "new"].map(|side| runs(&scene, side, &workload("ranges frames"), USUAL));
    let gate = diff(&scene, &sides, &["--fail-above", "5", "--range", "pause"]).expect_status(2);
    assert!(gate.stderr.contains("enqueued no command in the window"), "{gate:?}");
}

#[test]
fn a_child_that_fails_unseen_stops_the_gate_unless_it_does_in_every_run() {
    let scene = Scene::null();
    let job = |name, script| {
        runs(&scene, name, &[argv(&["sh", "-c", script]), workload("batches")].concat(), USUAL)
    };
    let sound = job("sound", r#""$0" 10 1 -w; "$0" 10 1 -w"#);
    let [failing, again] = ["failing", "again"]
        .map(|it| job(it, r#""$0" 10 1 -w; BATCHES_STATUS=3 "$0" 5 1 -w; true"#));
    let gate = diff(&scene, &[sound, failing.clone()], &GATE).expect_status(2);
    let reason = "3 new runs had a child process that used the GPU and exited with status 3";
    assert!(gate.stderr.contains(reason), "{gate:?}");
    diff(&scene, &[failing, again], &GATE).expect_status(0);
}

#[test]
fn fewer_and_slower_launches_pass_only_if_they_were_fused() {
    let scene = Scene::null();
    let job = |name, line, ns| runs(&scene, name, &workload(line), &[("NULLCL_KERNEL_NS", ns)]);
    let base = job("base", "batches 100 64 -w 10", "1000");
    for (line, status, ids) in [
        ("batches 10 64 -w 1", 2, vec![]),
        ("batches 10 64 -DEDITED 1", 2, vec![]),
        ("batches 10 640 -w 1", 0, vec![]),
        ("batches 10 64 -w 10", 0, vec!["fewer_launches"]),
    ] {
        let sides = [base.clone(), job("new", line, "3000")];
        // The ranges' host time is a few microseconds of noise, which a high threshold keeps out.
        let comparison = diff(&scene, &sides, &["--fail-above", "150", "--format", "json"]);
        let comparison = comparison.expect_status(status).json();
        let others = warnings(&comparison).into_iter().filter(|&id| id != "steps_differ");
        assert_eq!(Vec::from_iter(others), ids, "{line}");
        let is_in_doubt =
            comparison["obstacle"].as_str().is_some_and(|it| it.contains("3.00 times"));
        assert_eq!(is_in_doubt, status == 2, "{comparison}");
    }
    let sides =
        [job("base", "batches 100 64 -w", "1000"), job("new", "batches 10 64 -DK=10", "3000")];
    for by in ["name", "variant"] {
        assert_eq!(gated(&scene, &sides, &["--by", by], 0)["total"]["verdict"], "improvement");
    }
}

#[test]
fn runs_that_dropped_events_are_no_improvement() {
    let scene = Scene::null();
    let base = runs(&scene, "base", &workload("clwork storm 50010"), USUAL);
    let new = ["a", "b", "c"].map(|trace| {
        let job = scene.profiled_with(&["-o", trace], &workload("stepper"));
        let mut running = job.set(|command| command.env("NULLCL_KERNEL_NS", "3000")).start();
        running.step(10);
        // With the launcher stopped, the program's regions soon reach this lower cap.
        unix::signal(running.id(), libc::SIGSTOP);
        let control = Control::open(&Spool::beside(&scene.path(trace)), Access::Write).unwrap();
        control.set(Field::RegionCapBytes, 1 << 20);
        running.step(50_000);
        unix::signal(running.id(), libc::SIGCONT);
        running.finish().expect_status(0);
        trace.to_owned()
    });
    let comparison = gated(&scene, &[base, new.into()], &[], 2);
    let (obstacle, tick) = (comparison["obstacle"].as_str().unwrap(), row(&comparison, "tick"));
    assert!(obstacle.contains("3 new runs dropped events"), "{obstacle}");
    // What was recorded adds up to less than the base, although each launch is three times slower.
    assert!(tick["change_percent"].as_f64().unwrap() < 0.0 && tick["verdict"].is_null(), "{tick}");
}

//! Steps are found without marks, select windows, and are what `diff` compares.

use kernelscope_testkit::{program_with_lines, script};
use serde_json::{Value, json};

use crate::idle::stalls;
use crate::support::{Outcome, Report, Scene, TRACE, number, text, workload};

cases! {
    slow on pocl => slow_steps_have_their_numbers_and_causes();
    windows on pocl => steps_select_a_window_in_every_command();
    missing on null => steps_that_the_run_lacks_are_refused();
    new_sync on null => a_new_wait_in_every_step_fails_the_gate();
    steady on null => diff_compares_the_steady_steps();
    outside on null => a_slowdown_outside_the_steady_steps_fails_the_gate();
    frameworks on gpu => first_findings_name_the_planted_causes();
}

fn slow_steps_have_their_numbers_and_causes(scene: &Scene) {
    let run = scene.profiled(&stalls("checkpoint")).run().expect_status(0);
    let (line, steps) = (&run.json()["line"], &scene.report().json["steps"]);
    let slow = steps["slow"].as_array().unwrap()[..4].iter();
    let mut slow =
        Vec::from_iter(slow.map(|it| (number(it, "step"), text(it, "cause"), &it["site"]["line"])));
    slow.sort_by_key(|it| it.0);
    assert_eq!(slow, [10, 20, 30, 40].map(|step| (step, "sleep", line)));
    assert_eq!(number(steps, "count"), 41);
    assert!(run.stderr.contains("every 10 steps") && run.stderr.lines().count() <= 40, "{run:?}");
}

fn steps_select_a_window_in_every_command(scene: &Scene) {
    scene.profiled(&stalls("checkpoint")).run().expect_status(0);
    let steady = number(&scene.report().json["steps"], "steady_count");
    for (steps, count, stalls) in
        [("10", 1, 1), ("11..19", 9, 0), (" 1 .. 41 ", 41, 4), ("41", 1, 0), ("Steady", steady, 4)]
    {
        let report = scene.report_on(&[TRACE, "--steps", steps]);
        report.expect_timed("tick", count);
        assert_eq!(number(&report.json["steps"], "steady_count"), count, "{steps}");
        assert_eq!((number(&report.json, "wall_ns") + 10_000_000) / 300_000_000, stalls, "{steps}");
        let csv = scene
            .kernelscope(&["export", TRACE, "--steps", steps, "--format", "csv", "-o", "-"])
            .run();
        assert_eq!(
            csv.stdout.lines().filter(|it| it.contains(",tick,")).count() as u64,
            count,
            "{steps}"
        );
    }
}

fn record(scene: &Scene, scenario: &str, trace: &str) {
    scene
        .profiled_with(&["-o", trace], &[program_with_lines("stalls").into(), scenario.into()])
        .run()
        .expect_status(0);
}

fn steps_that_the_run_lacks_are_refused(scene: &Scene) {
    let report = |steps| scene.kernelscope(&["report", TRACE, "--steps", steps]).run();
    record(scene, "with_reads", TRACE);
    report("29..31").expect_complaint(2, "there is no step 31: the run has steps 1 to 30");
    for steps in ["0", "5..2", "fast", "1..", "99999999999999999999"] {
        assert!(report(steps).expect_status(2).stderr.contains("such as 10..20"), "{steps}");
    }
    scene.record("clwork storm 3");
    report("steady").expect_complaint(2, "the run has no steps");
}

fn diff(scene: &Scene, base: &str, new: &str, options: &[&str]) -> Outcome {
    scene
        .kernelscope(
            &[&["diff", "--format", "json", "--base", base, "--new", new], options].concat(),
        )
        .run()
}

fn a_new_wait_in_every_step_fails_the_gate(scene: &Scene) {
    [("without_reads", "a"), ("without_reads", "b"), ("with_reads", "c")]
        .iter()
        .for_each(|it| record(scene, it.0, it.1));
    let gate = |base, new| diff(scene, base, new, &["--fail-on-new-sync"]);
    assert_eq!(gate("a", "b").expect_status(0).json()["new_syncs"]["sites"], json!([]));
    gate("c", "a").expect_status(0);
    let failed = gate("a", "c").expect_status(1);
    assert_eq!(failed.json()["new_syncs"]["sites"][0]["site"]["function"], "reading");
    assert!(
        failed.stderr.contains("stalls.c:") && failed.stderr.contains("(1 wait a step)"),
        "{failed:?}"
    );
    scene.record("clwork storm 3");
    assert!(gate("a", TRACE).expect_status(2).stderr.contains("has no steps"));
}

fn diff_compares_the_steady_steps(scene: &Scene) {
    [("with_reads", "a"), ("with_reads", "b")].iter().for_each(|it| record(scene, it.0, it.1));
    let count = |comparison: &Value, name: &str| {
        let row = comparison["operations"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap();
        row["new"]["count"].as_f64().unwrap()
    };
    let steady = diff(scene, "a", "b", &[]).expect_status(0).json();
    let [first, last] = [0, 1].map(|end| steady["window"]["steps"][end].as_f64().unwrap());
    assert!(first >= 2.0 && last == 29.0, "{steady}");
    assert_eq!(
        (count(&steady, "tick"), count(&steady, "clBuildProgram")),
        (2.0 * (last - first + 1.0), 1.0)
    );
    assert_eq!(count(&diff(scene, "a", "b", &["--steps", "all"]).json(), "tick"), 61.0);

    scene.profiled_with(&["-o", "c"], &workload("clwork storm 20000")).run().expect_status(0);
    scene.record("clwork storm 30000");
    assert!(diff(scene, "c", TRACE, &[]).stdout.contains("steps_differ"));
    let shared = diff(scene, "c", TRACE, &["--steps", "steady"]).json();
    assert!(
        shared["operations"].as_array().unwrap().iter().all(|it| it["count_changed"] == false),
        "{shared}"
    );
}

fn a_slowdown_outside_the_steady_steps_fails_the_gate(scene: &Scene) {
    let scene = &scene.with("NULLCL_STEP_NS", "1000");
    let runs = |scenario: &str| {
        [1, 2, 3].map(|run| format!("{scenario}{run}")).map(|trace| {
            scene
                .profiled_with(&["-o", &trace], &workload(&format!("habits slow-end{scenario}")))
                .run()
                .expect_status(0);
            trace
        })
    };
    let (base, new) = (runs(" mended"), runs(""));
    let gate = |options: &[&str]| {
        let job = scene.kernelscope(&[&["diff", "--fail-above", "5"], options].concat());
        job.set(|command| command.arg("--base").args(&base).arg("--new").args(&new)).run()
    };
    assert!(gate(&[]).expect_status(1).stdout.contains("outside the steady steps grew"));
    gate(&["--steps", "steady"]).expect_status(0);
}

/// Each job of causes.py, and the finding that it must get first.
const JOBS: [(&str, &str); 10] = [
    ("item", "hidden_sync"),
    ("loader", "data_loading"),
    ("generate", "host_bound"),
    ("fp32", "unused_tensor_cores"),
    ("oom", "out_of_memory"),
    ("checkpoint", "periodic_stall"),
    ("garbage", "garbage_collection"),
    ("compiled", "cold_cache"),
    ("jax_shapes", "recompilation"),
    ("jax_print", "hidden_sync"),
];

/// Prints each remedy's saving beside the bound that the finding claimed.
fn first_findings_name_the_planted_causes(scene: &Scene) {
    let cache = scene.path("cache");
    let scene = &scene.with("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    let (script, scene) = (script("causes"), &scene.with("TORCHINDUCTOR_CACHE_DIR", cache));
    let record = |job: &str, version: &str| {
        let trace = format!("{job}-{version}");
        let program = ["python3".into(), script.clone().into(), job.into(), version.into()];
        let run = scene.profiled_with(&["-o", &trace], &program).run();
        println!("{trace}:{}", run.stderr.split("\nProgram").last().unwrap());
        scene.report_on(&[&trace])
    };
    let (healthy, reports) = std::thread::scope(|scope| {
        let threads = JOBS.map(|(job, _)| {
            scope.spawn(move || ["planted", "mended"].map(|version| record(job, version)))
        });
        (record("healthy", "planted"), threads.map(|it| it.join().unwrap()))
    });
    assert_eq!(healthy.json["findings"], json!([]));
    let (source, mut faults) = (std::fs::read_to_string(&script).unwrap(), Vec::new());
    let step_ms = |it: &Report| {
        Some(
            it.json["steps"]["steady_ns"].as_f64()?
                / it.json["steps"]["steady_count"].as_f64()?
                / 1e6,
        )
    };
    for ((job, id), [planted, mended]) in JOBS.into_iter().zip(reports) {
        let line = source.lines().position(|it| it.ends_with(&format!("  # {job}"))).unwrap() + 1;
        let (first, idle) = (&planted.json["findings"][0], &planted.json["idle"]);
        let unknown =
            idle["causes"].as_array().unwrap().iter().filter(|it| it["cause"] == "unknown");
        let unknown = unknown.map(|it| number(it, "steady_ns")).sum::<u64>() as f64
            / number(idle, "steady_ns") as f64;
        let (claimed, steps) = (&first["saving_per_step_ns"], [&planted, &mended].map(step_ms));
        println!("{job}: claimed {claimed} ns a step; steps of {steps:?} ms; {unknown:.3} unknown");
        // A second run still traces the model.
        let remains = mended.list("findings").iter().any(|it| it["id"] == id) && id != "cold_cache";
        if first["id"] != id || first["site"]["line"] != line || unknown > 0.1 || remains {
            faults.push(job);
        }
    }
    assert!(faults.is_empty(), "{faults:?}");
}

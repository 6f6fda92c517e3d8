//! The gate is not fooled by a run that is three times slower a launch, and lacks work or times.

use super::{GATE, Settings, USUAL, diff, record, runs};
use crate::support::{Scene, argv, workload};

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

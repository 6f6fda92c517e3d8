//! `--counters` beside the other options of `run`.

use super::machine::{Machine, expect_the_true_figures, sensors};
use crate::support::{Scene, TRACE, argv, number, text, workload};

#[test]
fn the_size_limit_holds_and_does_not_hide_a_warning() {
    let machine = Machine::failing("crash", 1, "cuptiPmSamplingStop")
        .with("NULLCL_KERNEL_NS", "1000")
        .with("NULLCL_KERNEL_LOG", "");
    let mut running = machine.job(&["--max-size", "16kB"], &workload("stepper")).start();
    running.step(100_000);
    running.finish().expect_status(0);
    assert!(machine.scene.path(TRACE).metadata().unwrap().len() <= 16_000);
    let report = machine.scene.report();
    assert_eq!(report.counts("tick"), [100_000]);
    assert_eq!(report.warnings(), ["counters_missing", "size_limit"]);
    assert!(text(&report.list("warnings")[0], "message").contains("crashed"), "{report}");
}

#[test]
fn samples_that_near_the_size_limit_end_say_so_and_leave_room_for_times() {
    let machine = Machine::new();
    let options = ["-o", TRACE, "--counters", "--max-size", "16kB"];
    let mut running = machine.scene.profiled_with(&options, &workload("stepper")).start();
    running.step(8);
    running.finish().expect_status(0);
    assert!(machine.scene.path(TRACE).metadata().unwrap().len() <= 16_000);
    let report = machine.scene.report();
    report.expect_timed("tick", 8);
    assert!(report.json["warnings"].to_string().contains("raise --max-size"), "{report}");
}

#[test]
fn counters_and_sensors_cover_the_part_that_is_kept() {
    let machine = Machine::new();
    let script = "NULLCL_KERNEL_NS=1000 NULLCL_KERNEL_LOG= \"$0\" 10 5000 >/dev/null; exec \"$1\"";
    let words = [argv(&["sh", "-c", script]), workload("catalogue"), workload("stepper")].concat();
    let mut running = machine.job(&["--max-size", "50kB", "--keep", "last"], &words).start();
    running.step(0);
    std::thread::sleep(std::time::Duration::from_millis(10));
    running.step(8);
    running.finish().expect_status(0);
    assert!(machine.scene.path(TRACE).metadata().unwrap().len() <= 50_000);
    let report = machine.scene.report();
    assert_eq!(report.warnings(), ["start_discarded"], "{report}");
    report.expect_timed("tick", 8);
    expect_the_true_figures(&report);
    assert!(number(sensors(&report), "read_ns") <= number(&report.json, "wall_ns"));
}

#[test]
fn wrong_options_are_refused_before_the_program_runs() {
    for (options, hint) in [
        ("--counters --counter-interval 49us", "from 50us to 10ms"),
        ("--counters --counter-interval 11ms", "from 50us to 10ms"),
        ("--counters --counter-interval 250", "from 50us to 10ms"),
        ("--counters --counter-interval NaNms", "from 50us to 10ms"),
        ("--counter-interval 1ms", "--counters"),
        ("--counters --max-overhead 5", "cannot be used with"),
    ] {
        let (scene, options) = (Scene::null(), options.split(' ').collect::<Vec<_>>());
        let outcome = scene.profiled_with(&options, &argv(&["echo"])).run().expect_status(125);
        assert!(outcome.stderr.contains(hint) && outcome.stdout.is_empty(), "{outcome:?}");
        assert!(scene.files().is_empty());
    }
}

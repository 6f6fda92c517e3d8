//! Stacks are in the trace however the recording ends or is limited, and take bounded memory.

use std::collections::BTreeMap;

use kernelscope_testkit::nvtx_program;
use kernelscope_trace::{Cut, Kind};

use super::recorded::{count, counts};
use crate::support::{Running, Scene, TRACE, number, text, unix};

cases! {
    whole on null, pocl => each_launch_has_its_caller(&[]);
    sampled on null => each_launch_has_its_caller(&["--max-overhead", "50"]);
    sampled_tightly on null => skipped_launches_go_to_the_callers_of_the_sampled();
    none on null => no_stacks_are_taken_on_request();
    live_and_killed on null => stacks_are_read_from_the_regions();
    rotated on null => stacks_outlast_the_events_that_they_were_stored_with();
    crowded on null => late_stacks_displace_early_ones();
    limited on null => stacks_leave_room_for_events();
    endless on null => memory_is_flat_under_ever_new_stacks();
    operations on null => a_launch_has_the_innermost_operation();
}

fn start(scene: &Scene, options: &[&str], steps: &[&str]) -> Running {
    let options = [options, &["-o", TRACE]].concat();
    let mut running = scene.profiled_with(&options, &[nvtx_program("callers").into()]).start();
    steps.iter().for_each(|step| running.send(step));
    running.await_lines(steps.len());
    running
}

fn kernels_by_caller(scene: &Scene) -> BTreeMap<String, u64> {
    count(scene, |call| {
        let caller = call.caller(call.stack).unwrap_or("nowhere".into());
        (call.kind == Kind::Kernel).then(|| format!("{} from {caller}", call.name))
    })
}

fn pairs(count: u64) -> BTreeMap<String, u64> {
    counts([("tick from first_caller", count), ("tock from second_caller", count)])
}

fn each_launch_has_its_caller(scene: &Scene, options: &[&str]) {
    start(scene, options, &["pair 20000"]).finish().expect_status(0);
    assert_eq!(kernels_by_caller(scene), pairs(20_000));
    let others = count(scene, |call| {
        matches!(call.kind, Kind::Wait | Kind::Allocate)
            .then(|| format!("{}", call.caller(call.stack).is_some()))
    });
    assert_eq!(Vec::from_iter(others.keys()), ["true"]);
}

fn skipped_launches_go_to_the_callers_of_the_sampled(scene: &Scene) {
    start(scene, &["--max-overhead", "1"], &["pair 100000"]).finish().expect_status(0);
    assert!(kernels_by_caller(scene)["tick from nowhere"] > 50_000);
    let report = scene.report();
    let launching = report.list("sites").iter().filter(|it| it["launches"] != 0);
    let found = launching.map(|it| (text(&it["site"], "function").into(), number(it, "launches")));
    assert_eq!(
        BTreeMap::from_iter(found),
        counts([("first_caller", 100_000), ("second_caller", 100_000)])
    );
}

fn no_stacks_are_taken_on_request(scene: &Scene) {
    start(scene, &["--stacks", "none"], &["pair 10"]).finish().expect_status(0);
    assert_eq!(
        kernels_by_caller(scene),
        counts([("tick from nowhere", 10), ("tock from nowhere", 10)])
    );
}

fn stacks_are_read_from_the_regions(scene: &Scene) {
    let mut running = start(scene, &[], &["pair 0"]);
    unix::signal(running.id(), libc::SIGSTOP);
    running.send("pair 10");
    running.await_lines(2);
    assert_eq!(kernels_by_caller(scene), pairs(10));
    unix::signal(-running.id(), libc::SIGKILL);
    running.wait();
    assert_eq!(kernels_by_caller(scene), pairs(10));
}

fn stacks_outlast_the_events_that_they_were_stored_with(scene: &Scene) {
    start(scene, &["--max-size", "64kB", "--keep", "last"], &["pair 200000"])
        .finish()
        .expect_status(0);
    let found = kernels_by_caller(scene);
    assert!(found.keys().eq(pairs(0).keys()) && found.values().sum::<u64>() < 100_000, "{found:?}");
    assert!(scene.path(TRACE).metadata().unwrap().len() <= 64_000);
}

fn late_stacks_displace_early_ones(scene: &Scene) {
    let options = ["--max-size", "64kB", "--keep", "last"];
    start(scene, &options, &["novel 8000", "pair 200000"]).finish().expect_status(0);
    let found = kernels_by_caller(scene);
    assert!(found.keys().eq(pairs(0).keys()) && !scene.report().warns("damaged"), "{found:?}");
}

fn stacks_leave_room_for_events(scene: &Scene) {
    for keep in ["first", "last"] {
        start(scene, &["--max-size", "32kB", "--keep", keep], &["novel 20000"])
            .finish()
            .expect_status(0);
        assert!(number(scene.report().row("kernel", "tick"), "timed") > 300, "{}", scene.report());
        assert!(scene.path(TRACE).metadata().unwrap().len() <= 32_000);
    }
}

fn memory_is_flat_under_ever_new_stacks(scene: &Scene) {
    let outcome =
        start(scene, &[], &["pair 1", "novel 60000", "novel 60000"]).finish().expect_status(0);
    let kib = Vec::from_iter(outcome.stdout.lines().map(|it| it.parse::<i64>().unwrap()));
    assert!(kib[1] - kib[0] < 32 << 10 && kib[2] - kib[1] < 4 << 10, "{kib:?}");
    assert_eq!(
        kernels_by_caller(scene),
        counts([("tick from first_caller", 120_001), ("tock from second_caller", 1)])
    );
    let cuts =
        count(scene, |call| Some(format!("{:?}", call.stacks.stack(call.stack?).labels.cut?)));
    assert!(cuts[&format!("{:?}", Cut::TooMany)] > 60_000, "{cuts:?}");
}

fn a_launch_has_the_innermost_operation(scene: &Scene) {
    start(scene, &[], &["operations 3"]).finish().expect_status(0);
    let found = count(scene, |call| {
        let operator = call.stacks.stack(call.stack?).labels.operator.as_deref();
        (call.kind == Kind::Kernel)
            .then(|| format!("{} in {}", call.name, operator.unwrap_or("none")))
    });
    let expected = [
        ("tick in jit(f)/exp", 6),
        ("tick in while.1", 3),
        ("tick in none", 3),
        ("tock in none", 3),
    ];
    assert_eq!(found, counts(expected));
}

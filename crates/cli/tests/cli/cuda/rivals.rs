//! A program that starts a CUPTI client of its own gets just what it would have without kernelscope.

use kernelscope_testkit::StandIn;

use super::machine::{Machine, expect_missed, program};
use super::tour;
use crate::support::Report;

fn keeps_its_results(machine: &Machine, is_linked: bool, steps: &str) -> Report {
    let bare = machine.scene.bare(&program(is_linked, steps)).run().expect_status(0).stdout;
    assert_eq!(bare, format!("{} kernels, 0 others\n", tour::KERNELS));
    assert_eq!(machine.run(is_linked, steps).stdout, bare);
    let report = machine.scene.report();
    expect_missed(&report, &["CUPTI client of its own", "turn that profiler off"]);
    report
}

#[test]
fn through_a_library_that_it_is_linked_to() {
    let report = keeps_its_results(&Machine::new("tour-13"), true, "init work client count");
    tour::expect_commands(&report);
}

#[test]
fn through_one_that_it_opens_later() {
    let steps = "init work load=libcupti.so.13 client count";
    tour::expect_commands(&keeps_its_results(&Machine::new("tour-13"), false, steps));
}

#[test]
fn through_another_copy() {
    let machine = Machine::new("tour-13");
    let other = machine.install(StandIn::OldActivity, "own/libcupti.so.12");
    let steps = format!("init work load={other} client count");
    tour::expect_commands(&keeps_its_results(&machine, false, &steps));
}

#[test]
fn before_cuda_has_started() {
    let report = keeps_its_results(&Machine::new("tour-13"), true, "client init count");
    assert!(report.list("operations").is_empty(), "{report}");
}

#[test]
fn a_copy_that_is_only_loaded_is_no_rival() {
    let machine = Machine::new("tour-13");
    let other = machine.install(StandIn::OldActivity, "own/libcupti.so.12");
    tour::expect_all(&machine.record(&format!("init load={other} work")));
}

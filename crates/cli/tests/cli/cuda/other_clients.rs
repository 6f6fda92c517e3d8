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
    let machine = Machine::new("tour-12");
    let other = machine.install(StandIn::OldActivity, "own/libcupti.so.12");
    let steps = format!("init work load={other} client count");
    let report = keeps_its_results(&machine, false, &steps);
    expect_missed(&report, &[&format!("set KERNELSCOPE_CUPTI to {other}")]);
    tour::expect_commands(&report);
}

#[test]
fn through_the_copy_that_tritons_profiler_will_open() {
    let machine = Machine::new("tour-13");
    let proton = machine.install(StandIn::Nvml, "triton/_C/libproton.so");
    let own = machine.install(StandIn::Activity, "triton/backends/nvidia/lib/cupti/libcupti.so");
    let steps = format!("load=libcupti.so.13 load={proton} init load={own} client count");
    keeps_its_results(&machine, false, &steps);
}

#[test]
fn before_cuda_has_started() {
    let report = keeps_its_results(&Machine::new("tour-13"), true, "client init count");
    assert!(report.list("operations").is_empty(), "{report}");
}

#[test]
fn with_a_subscription_of_its_own() {
    let report =
        keeps_its_results(&Machine::new("tour-13"), true, "init work subscribe client count");
    tour::expect_commands(&report);
    let machine = Machine::new("tour-13");
    machine.run(true, "subscribe init work");
    expect_missed(&machine.scene.report(), &["another profiler", "cuptiSubscribe gave error 39"]);
}

#[test]
fn a_copy_that_is_only_loaded_is_no_client() {
    let machine = Machine::new("tour-13");
    let other = machine.install(StandIn::OldActivity, "own/libcupti.so.12");
    tour::expect_all(&machine.record(&format!("init load={other} work")));
}

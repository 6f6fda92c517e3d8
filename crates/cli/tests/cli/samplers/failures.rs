//! A sampler, a program or a launcher that ends badly.

use super::machine::{Machine, counters, expect_near, expect_the_true_figures, expect_warning};
use crate::support::{argv, unix};

const DECODE: &str = "cuptiPmSamplingDecodeData";

#[test]
fn a_sampler_that_crashes_as_it_starts() {
    for call in ["cuInit", "cuptiPmSamplingEnable"] {
        Machine::failing("crash", 1, call).expect_no_counters("crashed", "nvidia-smi");
    }
}

#[test]
fn a_sampler_that_crashes_or_fails_midway_leaves_an_estimate() {
    for (what, cause, remedy) in
        [("crash", "crashed", "nvidia-smi"), ("999", "stop early", "CUPTI")]
    {
        let machine = Machine::failing(what, 12, DECODE);
        let mut running = machine.start();
        running.step(2);
        machine.await_log("fault", 1);
        running.step(2);
        let (report, _) = machine.finish(running, 4);
        expect_warning(&report, cause, remedy);
        expect_the_true_figures(&report);
        assert_eq!(counters(&report)["limited_by"][0], "not_sampled");
        expect_near(&counters(&report)["coverage"], "dram_read_bytes", 0.5, 0.1);
    }
}

#[test]
fn a_sampler_that_hangs_at_the_end_is_killed() {
    let machine = Machine::failing("hang", 1, "cuptiPmSamplingDisable");
    let (report, _) = machine.run(2);
    expect_warning(&report, "hung", "nvidia-smi");
    expect_the_true_figures(&report);
    machine.await_no_sampler();
}

#[test]
fn sampling_goes_on_after_an_overflow_and_at_twice_the_interval_after_another() {
    for (uses, starts, interval_ns) in [("2", 2, 4_000_000), ("2-3", 3, 8_000_000)] {
        let machine = Machine::new().with("STANDIN_FAULT", format!("8 {uses} {DECODE}"));
        let mut running = machine.start();
        machine.await_log("start", starts);
        running.step(4);
        let (report, _) = machine.finish(running, 4);
        expect_warning(&report, "were lost", "longer");
        expect_the_true_figures(&report);
        assert_eq!(counters(&report)["interval_ns"], interval_ns);
        assert_eq!((machine.log("enable").len(), machine.log("disable").len()), (starts, starts));
    }
}

#[test]
fn samples_that_are_garbage_are_not_left_out_in_silence() {
    Machine::new()
        .with("STANDIN_NEGATIVE", "1")
        .expect_no_counters("impossible", "CUPTI that matches");
}

#[test]
fn ctrl_c_ends_the_program_and_keeps_its_counters() {
    let machine = Machine::new();
    let mut running = machine.start();
    running.step(2);
    unix::signal(-running.id(), libc::SIGINT);
    running.wait().expect_status(130);
    let report = machine.scene.report();
    assert_eq!(report.warnings(), ["killed"]);
    expect_the_true_figures(&report);
    assert_eq!(machine.log("disable").len(), 1);
}

#[test]
fn a_killed_launcher_leaves_its_samples_and_no_sampler() {
    for (machine, given_back) in
        [(Machine::new(), 1), (Machine::failing("hang", 1, "cuptiPmSamplingStop"), 0)]
    {
        let mut running = machine.start();
        running.step(2);
        machine.await_samples();
        unix::signal(-running.id(), libc::SIGKILL);
        running.wait();
        machine.await_no_sampler();
        assert_eq!(machine.log("disable").len(), given_back);
        expect_the_true_figures(&machine.scene.report());
    }
}

#[test]
fn the_programs_output_and_status_are_its_own() {
    let machine = Machine::new();
    let outcome = machine.job(&[], &argv(&["sh", "-c", "echo out; exit 7"])).run().expect_status(7);
    assert_eq!(outcome.stdout, "out\n");
    machine.job(&[], &argv(&["./absent"])).run().expect_complaint(127, "absent");
    machine.await_no_sampler();
}

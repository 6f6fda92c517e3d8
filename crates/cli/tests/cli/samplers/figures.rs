//! The stand-ins' figures reach the report, the summary and the export.

use std::fs;

use kernelscope_analysis::units::bytes;
use kernelscope_trace::Trace;
use serde_json::{Value, json};

use super::machine::{
    Machine, counters, expect_near, expect_the_true_figures, has_loose_clock, sensors,
};
use crate::support::{TRACE, number, workload};

#[test]
fn counters_and_sensors_reach_the_report_and_the_export() {
    let machine = Machine::new();
    let (report, outcome) = machine.run(8);
    assert!(report.warnings().is_empty(), "{report}");
    expect_the_true_figures(&report);
    assert_eq!(counters(&report)["interval_ns"], 4_000_000);
    assert_eq!(counters(&report)["estimated"], has_loose_clock(&report));
    let read = sensors(&report);
    expect_near(read, "energy_j", 200e-9 * number(read, "read_ns") as f64, 0.2);
    expect_near(read, "power_mean_w", 200.0, 0.2);
    let watts = format!("{:.0} W", read["power_mean_w"].as_f64().unwrap());
    for (key, truth) in [
        ("power_max_w", json!(200.0)),
        ("clock_mean_mhz", json!(1500.0)),
        ("max_clock_mhz", json!(2000)),
        ("memory_clock_mean_mhz", json!(2600.0)),
        ("temperature_max_c", json!(61)),
        ("memory_used_max_bytes", json!(3_000_000_000u64)),
        ("throttled_by", json!(["power"])),
    ] {
        assert_eq!(read[key], truth, "{key}");
    }
    // With the rates checked above, that is 384 GB and 96 GB.
    assert_eq!(number(report.row("kernel", "tick"), "total_ns"), 400_000_000);
    let [read, written] =
        ["dram_read_bytes", "dram_write_bytes"].map(|key| bytes(number(counters(&report), key)));
    for part in [&*watts, &read, &written, "memory", "held at 1500 of 2000 MHz by power"] {
        assert!(outcome.stderr.contains(part), "no {part} in {}", outcome.stderr);
    }
    assert_eq!((machine.log("enable").len(), machine.log("disable").len()), (1, 1));

    let export = ["export", TRACE, "--format", "json", "-o", "out.json"];
    machine.scene.kernelscope(&export).run().expect_status(0);
    let export: Value =
        serde_json::from_slice(&fs::read(machine.scene.path("out.json")).unwrap()).unwrap();
    let readings = export["readings"].as_array().unwrap();
    assert!(readings.len() >= 2 && readings.iter().all(|it| it["power_mw"] == 200_000));
    assert!(readings.iter().map(|it| it["time_ns"].as_i64().unwrap()).is_sorted());
}

#[test]
fn the_first_sample_is_left_out_however_short_the_set_up_was() {
    let machine = Machine::new();
    machine.run(1);
    let tables = Trace::open(machine.scene.path(TRACE)).unwrap().counters().map(Result::unwrap);
    let greatest = tables.filter_map(|it| it.rows().flat_map(|row| row.values).max().copied());
    assert_eq!(greatest.max(), Some(960 * 4_000_000));
}

#[test]
fn passes_take_turns() {
    let (report, _) = Machine::new().with("STANDIN_PER_PASS", "9").run(40);
    assert!(report.warnings().is_empty(), "{report}");
    expect_the_true_figures(&report);
    assert_eq!(counters(&report)["estimated"], true);
    expect_near(&counters(&report)["coverage"], "dram_read_bytes", 0.5, 0.4);
}

#[test]
fn a_run_that_ends_before_a_units_pass_has_no_bound() {
    // All but the last of the stand-in's metrics fit the first pass.
    let machine = Machine::new().with("STANDIN_PER_PASS", "15");
    let (report, _) = machine.run(2);
    let has_rotated = machine.log("start").len() > 1;
    assert!(has_rotated || counters(&report)["bound_by"].is_null(), "{report}");
    assert_eq!(counters(&report)["limited_by"][0], "not_sampled", "{report}");
}

#[test]
fn of_several_gpus_only_the_programs_is_sampled() {
    let machine = Machine::new().with("STANDIN_GPUS", "3").with("NULLCL_UUID", "2");
    let mut running = machine.start();
    running.step(1);
    machine.await_log("start", 1);
    running.step(6);
    let (report, _) = machine.finish(running, 7);
    assert!(report.warnings().is_empty(), "{report}");
    expect_the_true_figures(&report);
    assert_eq!(machine.log("enable").iter().map(|it| it.1).collect::<Vec<_>>(), [1]);
    assert_eq!(sensors(&report)["power_max_w"], 201.0);
}

#[test]
fn the_summary_of_many_kernels_with_counters_fits_a_screen() {
    let machine =
        Machine::new().with("NULLCL_KERNEL_NS", "100000").with("NULLCL_LAUNCH_NS", "20000");
    let summary = machine.job(&[], &workload("catalogue 50 20")).run().expect_status(0).stderr;
    assert!(summary.contains("DRAM read") && summary.lines().count() <= 40, "{summary}");
    assert!(summary.lines().all(|line| line.chars().count() <= 100), "{summary}");
    assert!(summary.contains("… 48 more kernels"), "{summary}");
    // The two options do not go together.
    assert!(!summary.contains("--max-overhead"), "{summary}");
}

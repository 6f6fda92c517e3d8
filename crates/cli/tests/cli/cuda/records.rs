//! The records that an H200 gave, decoded.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use kernelscope_testkit::StandIn;
use serde_json::Value;

use super::machine::{Machine, correlation_of, program, saved};
use super::tour;
use crate::support::{TRACE, argv, number, text, workload};

fn events(machine: &Machine) -> Vec<Value> {
    let export = machine.scene.kernelscope(&["export", TRACE, "--format", "json", "-o", "-"]);
    export.run().expect_status(0).json()["events"].as_array().unwrap().clone()
}

#[test]
fn cupti_13() {
    tour::expect_all(&Machine::new("tour-13").record("init work"));
}

#[test]
fn cupti_12() {
    let machine = Machine::bare("tour-12").with("STANDIN_CUDA", "12040");
    machine.install(StandIn::OldActivity, "loaded/libcupti.so.12");
    tour::expect_all(&machine.record("init work"));
}

#[test]
fn each_command_has_its_call_wherever_buffers_end_and_however_they_come_back() {
    for (per_buffer, reverse) in [("1000", "0"), ("1", "0"), ("1", "1"), ("2", "1"), ("3", "1")] {
        let machine = Machine::new("tour-13").with("STANDIN_PER_BUFFER", per_buffer);
        let machine = machine.with("STANDIN_REVERSE", reverse);
        tour::expect_all(&machine.record("init work"));
        let mut calls = BTreeMap::<_, u64>::new();
        let events = events(&machine);
        let kernels = || events.iter().filter(|it| it["kind"] == "kernel");
        kernels().for_each(|it| *calls.entry(text(it, "call")).or_default() += 1);
        let expected = [("cuLaunchKernel", 1), ("cudaGraphLaunch", 12), ("cudaLaunchKernel", 13)];
        assert_eq!(calls, expected.into());
        let distinct = |key| kernels().map(|it| number(it, key)).collect::<BTreeSet<_>>().len();
        assert_eq!([distinct("thread"), distinct("queue")], [2, 4]);
    }
}

#[test]
fn each_command_has_the_correlation_id_that_cupti_gave_its_call() {
    let machine = Machine::new("tour-13");
    machine.record("init work");
    let events = events(&machine);
    let tacks = events.iter().filter(|it| it["name"] == "tack");
    let expected = (0..4).map(|nth| correlation_of("tour-13", "cudaGraphLaunch", nth));
    assert!(tacks.map(|it| it["correlation"].to_string()).eq(expected));
}

#[test]
fn an_allocation_without_a_call_has_its_bytes_and_no_duration() {
    let machine = Machine::edited("tour-13", |line| !line.name().ends_with("llocAsync"));
    let report = machine.record("init work");
    let row = report.row("allocate", "by the driver");
    assert!(row["untimed"] == 1 && row["total_ns"].is_null() && row["bytes"] == 3 << 20, "{row}");
    let whole = Machine::new("tour-13").record("init work");
    assert_eq!(report.json["memory"]["allocations"], whole.json["memory"]["allocations"]);
}

#[test]
fn variants_and_windows_go_by_cudas_terms() {
    let machine = Machine::new("tour-13");
    machine.record("init work");
    let split = machine.scene.report_on(&[TRACE, "--by", "variant"]);
    let labels = split.rows("kernel", "tock").into_iter().map(|it| text(it, "label"));
    assert_eq!(labels.collect::<BTreeSet<_>>(), ["grid 1, block 64", "grid 2, block 32"].into());
    for name in ["reverse", "reverse<float, 128>", tour::REVERSE] {
        let from = machine.scene.report_on(&[TRACE, "--from", &format!("{name}#4")]);
        from.expect_timed(tour::REVERSE, 2);
    }
}

/// Each kernel's symbol, with its launches and their total time.
fn saved_kernels(name: &str) -> BTreeMap<String, [u64; 2]> {
    let mut kernels = BTreeMap::new();
    for record in saved(name).iter().filter(|it| it.is_kernel()) {
        let [count, ns] = kernels.entry(record.name().into()).or_insert([0; 2]);
        (*count, *ns) = (*count + 1, *ns + record.word(24) - record.word(16));
    }
    kernels
}

#[test]
fn a_transformers_kernels_are_whole_in_the_json_and_short_in_the_table() {
    let machine = Machine::new("transformer");
    let report = machine.record("init work");
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    let (saved, rows) = (saved_kernels("transformer"), report.of_kind("kernel"));
    assert_eq!(rows.len(), saved.len());
    let theirs = Command::new("c++filt").args(saved.keys()).output().unwrap().stdout;
    // Two demanglers space and spell lambdas differently, so this goes by the function and the times.
    let function = |name: &str| {
        name.replace("(anonymous namespace)", "").split(['<', '(']).next().unwrap().to_owned()
    };
    for (name, &[count, ns]) in String::from_utf8(theirs).unwrap().lines().zip(saved.values()) {
        let is_it = |row: &&Value| row["count"] == count && row["total_ns"] == ns;
        let mut like = rows.iter().copied().filter(is_it);
        assert!(
            like.any(|row| function(text(row, "name")) == function(name)),
            "{name} in {report}"
        );
    }

    let table = machine.scene.kernelscope(&["report", TRACE]).run().expect_status(0).stdout;
    assert!(table.lines().all(|it| it.chars().count() <= 100) && !table.contains("::"), "{table}");
    assert!(table.contains("…<bfloat16_copy_kernel_cuda>"), "{table}");
    let shown = rows.iter().map(|row| row["short_name"].as_str().unwrap_or(text(row, "name")));
    assert_eq!(shown.collect::<BTreeSet<_>>().len(), rows.len(), "{table}");
}

#[test]
fn processes_and_both_apis_share_one_trace() {
    let machine = Machine::new("tour-13");
    let script = r#""$0" init work & "$0" init work; wait; "$@""#;
    let cuda = program(false, "init")[..1].to_vec();
    let words = [argv(&["sh", "-c", script]), cuda, workload("clwork storm 100")].concat();
    machine.scene.profiled(&words).run().expect_status(0);
    let report = machine.scene.report();
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    assert_eq!(report.counts("tick"), [22, 100]);
    assert_eq!(report.list("recordings")[0]["processes"], 3);
}

#[test]
fn a_budget_is_said_not_to_apply() {
    let (machine, options) = (Machine::new("tour-13"), ["-o", TRACE, "--max-overhead", "5"]);
    machine.scene.profiled_with(&options, &program(false, "init work")).run().expect_status(0);
    let report = machine.scene.report();
    assert_eq!(report.warnings(), ["budget_ignored"]);
    tour::expect_commands(&report);
}

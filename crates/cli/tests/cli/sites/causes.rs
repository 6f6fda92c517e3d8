//! The sites of findings, refused calls, suspects, open calls and held memory.

use kernelscope_trace::Kind::{Allocate, Free};
use serde_json::json;

use super::program::Program;
use super::{expect_text, fields, step, table};
use crate::support::{Scene, TRACE};

#[test]
fn a_finding_has_the_site_with_most_of_its_evidence() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let [weights, launch, wait, leak, scratch, rare, often] =
        [1, 2, 3, 4, 5, 6, 7].map(|line| program.line(line));
    program.memory(weights, Allocate, 1, 1 << 30);
    for round in 0..300 {
        program.memory(leak, Allocate, 10 + round, 1 << 20);
        program.memory(scratch, Allocate, 2, 8 << 20);
        for _ in 0..3 {
            program.launch(launch, "scale", 100_000);
            program.wait(wait, 100_000);
        }
        program.memory(scratch, Free, 2, 8 << 20);
        [rare, often, often].into_iter().for_each(|from| program.download(from, 4, 40_000));
    }
    program.exit();
    let report = scene.report();
    for (id, line) in
        [("wait_per_launch", 3), ("memory_leak", 4), ("small_transfers", 7), ("transfer_bound", 0)]
    {
        let site = report.list("findings").iter().find(|it| it["id"] == id).map(|it| &it["site"]);
        assert_eq!(
            site,
            (line != 0).then(|| step(line)).as_ref(),
            "{id}: {}",
            report.json["findings"]
        );
    }
    expect_text(&table(&scene, &[TRACE]), "Mainly at train.py:7 in step.");
}

#[test]
fn memory_is_attributed_at_the_peak_at_an_error_and_at_the_end() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let [weights, batch, cache, other] = [1, 2, 3, 4].map(|line| program.line(line));
    program.memory(weights, Allocate, 1, 1_000);
    program.memory(batch, Allocate, 2, 5_000);
    program.memory(other, Free, 2, 5_000);
    program.memory(cache, Allocate, 3, 2_000);
    program.memory(cache, Allocate, 4, 500);
    for from in [batch, other, batch] {
        program.refuse(from, "cudaMalloc", "cudaErrorMemoryAllocation", None);
    }
    program.memory(other, Free, 3, 2_000);
    program.refuse(other, "cudaFree", "cudaErrorInvalidValue", None);
    program.exit();
    let report = scene.report();
    let keys = ["site", "at_peak_bytes", "at_out_of_memory_bytes", "leaked_count", "leaked_bytes"];
    assert_eq!(
        fields(report.json["memory"]["sites"].as_array().unwrap(), &keys),
        json!([
            [step(2), 5_000, 0, 0, 0],
            [step(1), 1_000, 1_000, 1, 1_000],
            [step(3), 0, 2_500, 1, 500]
        ])
    );
    assert_eq!(report.json["peak_memory_bytes"], 6_000);
    assert_eq!(
        fields(report.list("errors"), &["call", "site", "count"]),
        json!([["cudaMalloc", step(2), 2], ["cudaMalloc", step(4), 1], ["cudaFree", step(4), 1]])
    );
    let table = table(&scene, &[TRACE, "--memory"]);
    expect_text(&table, "when memory ran out: 2.50 kB from train.py:3, 1.00 kB from train.py:1\n");
    expect_text(&table, "cudaMalloc gave cudaErrorMemoryAllocation at train.py:2 in step, 2 times");
    expect_text(&table, "\ntrain.py:3 0 B 2.50 kB 1 500 B\n");
}

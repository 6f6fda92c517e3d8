//! The sites of findings, refused calls, suspects, open calls and held memory.

use kernelscope_trace::Kind::{Allocate, Free};
use kernelscope_trace::{CallStacks, Exit, State};
use serde_json::json;

use super::program::Program;
use super::{expect_text, fields, step, table};
use crate::support::{Scene, TRACE};

#[test]
fn a_finding_has_the_site_with_most_of_its_evidence() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let [weights, launch, wait, leak, scratch, rare, often] =
        [1, 2, 3, 4, 5, 6, 7].map(|line| program.direct_line(line));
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
    for (id, line) in [("wait_per_launch", 3), ("memory_leak", 4), ("small_transfers", 7)] {
        let site = report.list("findings").iter().find(|it| it["id"] == id).map(|it| &it["site"]);
        assert_eq!(site, Some(&step(line)), "{id}: {}", report.json["findings"]);
    }
    expect_text(&table(&scene, &[TRACE]), "The largest part is at train.py:7 in step.");
}

#[test]
fn slow_launches_are_blamed_on_their_own_site() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let [usual, rare, growing] = [1, 2, 3].map(|line| program.line(line));
    for round in 0..100 {
        program.launch(usual, "scale", 1_000_000);
        program.launch(rare, "scale", if round == 50 { 50_000_000 } else { 1_000_000 });
        program.launch(growing, "attend", 500_000 + round * 20_000);
    }
    program.exit();
    assert_eq!(
        fields(scene.report().list("findings"), &["id", "site"]),
        json!([["slowing", step(3)], ["outliers", step(2)]])
    );
}

#[test]
fn a_build_that_another_line_repeats_is_a_repeat() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    for line in [1, 2] {
        let from = program.line(line);
        program.build(from, 50_000_000);
    }
    program.exit();
    assert_eq!(
        fields(scene.report().list("findings"), &["id", "site"]),
        json!([["repeated_compilation", step(2)]])
    );
}

#[test]
fn memory_is_attributed_at_the_peak_at_an_error_and_at_the_end() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let [weights, batch, cache, other] = [1, 2, 3, 4].map(|line| program.direct_line(line));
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

#[test]
fn what_a_caching_allocator_holds_at_the_end_is_not_leaked() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let (pooled, direct) = (program.line(1), program.direct_line(2));
    program.memory(pooled, Allocate, 1, 5_000);
    program.memory(direct, Allocate, 2, 300);
    program.exit();
    let memory = &scene.report().json["memory"]["allocations"];
    assert_eq!([&memory["cached_bytes"], &memory["leaked_bytes"]], [5_000, 300], "{memory}");
}

#[test]
fn a_hang_has_the_sites_of_its_open_call_and_its_kernel() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let [capture, replay, wait] = [1, 2, 3].map(|line| program.line(line));
    program.launch_untimed(CallStacks { replay: replay.stack, ..capture }, "spin", State::Queued);
    program.hang(wait);
    program.end(Exit::Signal(9));
    let report = scene.report();
    let call = &report.list("diagnoses")[0]["open_calls"][0];
    assert_eq!([&call["site"], &call["waits_for"]["steps"][0]["site"]], [&step(3), &step(1)]);
    let table = table(&scene, &[TRACE]);
    expect_text(&table, "in cudaDeviceSynchronize at train.py:3 in step, called");
    expect_text(&table, "kernel spin on stream 1 at train.py:1 in step,");
}

#[test]
fn each_suspect_of_a_fault_has_its_site() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let [first, second, wait] = [1, 2, 3].map(|line| program.line(line));
    for (from, name) in [(first, "gather"), (second, "gather"), (second, "clamp")] {
        program.launch_untimed(from, name, State::Queued);
    }
    program.refuse(wait, "cudaDeviceSynchronize", "cudaErrorAssert", Some("a device-side assert"));
    program.end(Exit::Code(1));
    let report = scene.report();
    let suspects =
        fields(report.list("diagnoses")[0]["suspects"].as_array().unwrap(), &["name", "site"]);
    assert_eq!(suspects, json!([["gather", step(1)], ["gather", step(2)], ["clamp", step(2)]]));
    expect_text(
        &table(&scene, &[TRACE]),
        "Suspects 2 × gather at train.py:1 in step and 1 other site\n1 × clamp at train.py:2 in step\n",
    );
}

//! Functions that a program fetches by name are recorded, and behave as the driver's own.

use crate::support::{Report, Scene, TRACE, Truth, check, matches_truth, number, text, workload};

cases! {
    enqueue_fetched_with_a_platform on null, null_toolkit, null_wheel => is_counted("with-platform");
    enqueue_fetched_without_a_platform on null, both, null_wheel, both_wheel => is_counted("without-platform");
    queues_from_the_khr_function on null, null_toolkit, opencl_1_2 => are_timed_unnoticed();

    usm_commands on pocl_7, pocl_7_toolkit, pocl_7_wheel => usm_copies_show_their_directions();
    usm_rectangles on pocl_7 => matches_truth("usm rectangles");
    usm_memory on pocl_7 => usm_is_held_by_segment();
    usm_blocking_calls on pocl_7 => are_waits();
    usm_refusals on pocl_7 => usm_refusals_are_listed();

    replays on pocl, pocl_toolkit, pocl_7, pocl_7_wheel => each_replay_is_a_command();
    replay_lengths on pocl, pocl_7 => a_replay_spans_its_own_commands();
    replay_out_of_order on pocl => matches_truth("command_buffer out-of-order");
    refused_replay on pocl, pocl_7 => a_refused_replay_holds_nothing_up();

    vendors_memory on null => vendors_memory_is_held_by_segment();
    vendors_commands on null => vendors_commands_have_the_drivers_times();
}

fn is_counted(scene: &Scene, scenario: &str) {
    let checked = check(&scene.with("CLWORK_PLATFORM", "NULL"), &format!("extensions {scenario}"));
    let report = &checked.report;
    assert_eq!(checked.truth.saw("counter"), 7);
    assert!(report.warns("extension_enqueues"), "{report}");
    assert_eq!(report.row("other", "clEnqueueCountUpNULL")["device"], "null");
    let [refusal] = report.list("errors") else { panic!("not one refusal in {report}") };
    assert_eq!(refusal["call"], "clEnqueueCountUpNULL");
    assert_eq!(refusal["code"], "CL_INVALID_VALUE");
}

fn are_timed_unnoticed(scene: &Scene) {
    let truth = matches_truth(scene, "extensions khr-queues").truth;
    assert_eq!(["no_list", "plain", "profiled"].map(|queue| truth.saw(queue)), [0, 0, 2]);
}

/// Each segment's peak, of memory that was all released.
fn peaks(report: &Report) -> Vec<(&str, u64)> {
    let allocations = &report.json["memory"]["allocations"];
    assert_eq!(allocations["leaked_count"], 0, "{allocations}");
    let segments = allocations["by_segment"].as_array().unwrap();
    segments.iter().map(|it| (text(it, "segment"), number(it, "peak_bytes"))).collect()
}

fn usm_copies_show_their_directions(scene: &Scene) {
    matches_truth(scene, "usm commands");
    let table = scene.kernelscope(&["report", TRACE]).run().expect_status(0).stdout;
    for (direction, bytes) in
        [("HtoD", "192 B"), ("DtoH", "544 B"), ("DtoD", "1.02 kB"), ("HtoH", "256 B")]
    {
        let name = format!("clEnqueueMemcpyINTEL {direction}");
        assert!(table.lines().any(|row| row.starts_with(&name) && row.contains(bytes)), "{table}");
    }
}

fn usm_is_held_by_segment(scene: &Scene) {
    let report = matches_truth(scene, "usm memory").report;
    assert_eq!(peaks(&report), [("global", 3000), ("pinned", 40_000), ("shared", 500_000)]);
    assert_eq!(report.json["peak_memory_bytes"], 543_000);
    assert_eq!(report.list("devices")[0]["peak_memory_bytes"], 503_000);
}

/// The program is killed after each call, so only that call can have had the kernel's times read.
fn are_waits(scene: &Scene) {
    for call in ["copy", "free"] {
        scene.profiled(&workload(&format!("usm blocking-{call}"))).run().expect_status(137);
        let report = scene.report();
        report.expect_timed("spin", 1);
        assert!(number(&report.json["wall_time"], "kernel_wait_ns") > 0, "{call}: {}", report.json);
    }
}

fn usm_refusals_are_listed(scene: &Scene) {
    let report = check(scene, "usm refusals").report;
    let mut calls = Vec::from_iter(report.list("errors").iter().map(|it| text(it, "call")));
    calls.sort_unstable();
    let expected = [
        "clDeviceMemAllocINTEL",
        "clEnqueueMemcpyINTEL",
        "clMemFreeINTEL",
        "clSetKernelArgMemPointerINTEL",
    ];
    assert_eq!(calls, expected);
    assert_eq!(peaks(&report), [("global", 1000)]);
}

const REPLAY: &str = "clEnqueueCommandBufferKHR";

fn each_replay_is_a_command(scene: &Scene) {
    let checked = matches_truth(scene, "command_buffer replays");
    assert_eq!(checked.truth.saw("result"), 5);
    let by_queue = scene.report_on(&[TRACE, "--by", "queue"]);
    let mut rows = by_queue.rows("kernel", REPLAY);
    rows.sort_by_key(|row| number(row, "queue"));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| number(row, "timed"))), [4, 1]);
    assert!(rows.iter().all(|row| row["device"] == by_queue.list("devices")[0]["name"]));
}

/// The program prints bounds on the replay's length, from the host's clock.
fn a_replay_spans_its_own_commands(scene: &Scene) {
    for scenario in ["behind-a-kernel", "behind-a-user-event", "behind-a-barrier"] {
        let output = scene.record(&format!("command_buffer {scenario}")).stdout;
        let truth = Truth::parse(&output);
        let report = scene.report();
        let ns = number(report.row("kernel", REPLAY), "total_ns") as i64;
        let bounds = truth.saw("at_least_ns")..=truth.saw("at_most_ns");
        assert!(bounds.contains(&ns), "{scenario}: {ns} ns is outside {bounds:?}");
        assert!(report.warnings().is_empty(), "{report}");
    }
}

fn a_refused_replay_holds_nothing_up(scene: &Scene) {
    let report = check(scene, "command_buffer refused").report;
    let [refusal] = report.list("errors") else { panic!("not one refusal in {report}") };
    assert_eq!([&refusal["call"], &refusal["code"]], [REPLAY, "CL_INVALID_OPERATION"]);
}

fn vendors_memory_is_held_by_segment(scene: &Scene) {
    let report = matches_truth(scene, "extensions vendors-memory").report;
    assert_eq!(
        peaks(&report),
        [("global", 5000), ("pinned", 2000), ("host", 8000), ("shared", 16_000)]
    );
}

fn vendors_commands_have_the_drivers_times(scene: &Scene) {
    let scene = scene.with("NULLCL_KERNEL_NS", "12345");
    let report = matches_truth(&scene, "extensions vendors-commands").report;
    assert_eq!(report.row("kernel", REPLAY)["total_ns"], 12345);
}

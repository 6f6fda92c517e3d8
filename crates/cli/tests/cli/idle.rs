//! Idle time has the cause and the line that a program planted, and as much time as the program measured.

use std::ffi::OsString;

use kernelscope_testkit::{cpython, program_as_library, program_with_lines, python, script};
use serde_json::Value;

use crate::findings::is_of_other_tests;
use crate::support::{Report, Scene, TRACE, number, text};

cases! {
    host_compute on pocl => in_python("host_compute", "host_compute", "host_bound");
    sleep on pocl => in_python("sleep", "sleep", "host_blocked");
    io on pocl => in_python("io", "io", "host_blocked");
    writes_to_the_page_cache on pocl => in_python("cached_writes", "io", "host_blocked");
    before_a_read on pocl => computing_before_a_read_is_no_input();
    beside_a_collector on pocl => in_python("beside_a_collector", "host_compute", "host_bound");
    dying_code on pocl => the_programs_strings_stay_out_of_the_trace();
    uneven_sleep on pocl => a_stall_saves_only_what_the_slow_steps_add();
    lock on pocl => in_python("lock", "lock", "host_blocked");
    garbage_collection on pocl => in_python("garbage_collection", "garbage_collection", "garbage_collection");
    descheduled on pocl => in_python("descheduled", "descheduled", "host_blocked");
    data_loading on pocl => in_python("data_loading", "data_loading", "data_loading");
    compilation on pocl => in_python("compilation", "compilation", "recompilation");
    sync on pocl => in_python("sync", "sync", "hidden_sync");
    checkpoint on pocl => in_python("checkpoint", "sleep", "periodic_stall");
    beside_a_waiting_thread on pocl => in_python("beside_a_waiting_thread", "host_compute", "host_bound");
    without_a_loop on pocl => in_python("no_loop", "sleep", "host_blocked");
    native_sleep on pocl => in_c("sleep", "host_blocked");
    native_compute on pocl => in_c("host_compute", "host_bound");
    launch_overhead on pocl => tiny_kernels_from_python_are_launch_bound();
    start_up on pocl => start_up_has_the_imports();
    every_python on null => stacks_and_the_collector_are_read_in_every_python();
    without_stacks on pocl => causes_need_no_stacks();
    behind_a_shell_with_unshare on pocl => a_process_in_a_pid_namespace_is_sampled();
}

pub(crate) fn stalls(scenario: &str) -> Vec<OsString> {
    vec![python().into(), script("stalls").into(), scenario.into()]
}

/// The time of a cause at a line, or at any line.
fn time_of(report: &Report, cause: &str, line: Option<&Value>) -> f64 {
    let parts = report.json["idle"]["causes"].as_array().unwrap().iter();
    let parts = parts
        .filter(|it| it["cause"] == cause && line.is_none_or(|line| it["site"]["line"] == *line));
    parts.map(|it| number(it, "ns") as f64).sum()
}

fn check_sums(report: &Report) {
    let idle = &report.json["idle"];
    let parts: u64 = idle["causes"].as_array().unwrap().iter().map(|it| number(it, "ns")).sum();
    assert_eq!(parts, number(idle, "total_ns"));
    assert_eq!(
        parts + number(&report.list("devices")[0], "busy_ns"),
        number(&report.json, "wall_ns")
    );
}

fn check(scene: &Scene, program: &[OsString], cause: &str) -> (Report, Value) {
    let truth = scene.profiled(program).run().expect_status(0).json();
    let report = scene.report();
    let ratio = time_of(&report, cause, Some(&truth["line"])) / number(&truth, "ns") as f64;
    // Time in a call of the driver's goes to that call, even without a processor.
    let in_calls = matches!(cause, "sync" | "compilation");
    let slack = if in_calls {
        number(&truth, "waited_ns") as f64 / number(&truth, "ns") as f64
    } else {
        0.0
    };
    assert!(
        (0.9..1.1 * (1.0 + slack)).contains(&ratio),
        "{ratio} of {truth}: {}",
        report.json["idle"]
    );
    check_sums(&report);
    (report, truth)
}

fn check_finding(report: &Report, truth: &Value, id: &str) {
    let is_other_tests = |it: &&Value| is_of_other_tests(it) && id != "host_blocked";
    let first = report.list("findings").iter().find(|it| !is_other_tests(it)).unwrap();
    assert_eq!(
        (text(first, "id"), &first["site"]["line"]),
        (id, &truth["line"]),
        "{}",
        report.json["findings"]
    );
}

fn in_python(scene: &Scene, scenario: &str, cause: &str, finding: &str) {
    let (report, truth) = check(scene, &stalls(scenario), cause);
    check_finding(&report, &truth, finding);
    assert_eq!(report.json["steps"].is_null(), scenario == "no_loop");
}

fn computing_before_a_read_is_no_input(scene: &Scene) {
    let (report, truth) = check(scene, &stalls("before_a_read"), "host_compute");
    check_finding(&report, &truth, "host_bound");
    let share = time_of(&report, "io", Some(&truth["line"])) / number(&truth, "ns") as f64;
    assert!(share < 0.03, "{share}: {}", report.json["idle"]);
}

fn in_c(scene: &Scene, cause: &str, finding: &str) {
    let program = [program_with_lines("stalls").into(), cause.into()];
    if cause == "host_compute" {
        let truth = scene.profiled(&program).run().expect_status(0).json();
        let report = scene.report();
        if let Some(missing) = report.json["idle"]["missing"].as_str() {
            let ratio = time_of(&report, cause, Some(&Value::Null)) / number(&truth, "ns") as f64;
            assert!(
                missing.contains("perf events") && (0.9..1.1).contains(&ratio),
                "{ratio}: {missing}"
            );
            return;
        }
    }
    let (report, truth) = check(scene, &program, cause);
    check_finding(&report, &truth, finding);
}

fn tiny_kernels_from_python_are_launch_bound(scene: &Scene) {
    scene.profiled(&stalls("array_loop")).run().expect_status(0);
    let report = scene.report();
    let (steps, findings) = (&report.json["steps"], report.list("findings"));
    assert_eq!(number(steps, "count"), 3000);
    let finding = findings
        .iter()
        .find(|it| it["id"] == "launch_bound")
        .unwrap_or_else(|| panic!("{findings:?}"));
    let stated = text(finding, "message")
        .split("the device idled ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap();
    let claimed_us = number(finding, "saving_per_step_ns") as f64 / 4e3;
    // Other tests can take the processor, and that time is not the launches'.
    let each_us = |ns: u64| ns as f64 / number(steps, "steady_count") as f64 / 4e3;
    let parts = report.json["idle"]["causes"].as_array().unwrap().iter();
    let own = parts.filter(|it| it["cause"] == "launch_overhead" || it["cause"] == "host_compute");
    let least_us = 0.9 * each_us(own.map(|it| number(it, "steady_ns")).sum());
    let most_us = 1.1 * each_us(number(&report.json["idle"], "steady_ns"));
    for gap_us in [claimed_us, stated.parse().unwrap()] {
        assert!((least_us..most_us).contains(&gap_us), "{finding} {least_us} {most_us}");
    }
    check_sums(&report);
}

fn start_up_has_the_imports(scene: &Scene) {
    let package = scene.path("lib/site-packages");
    std::fs::create_dir_all(&package).unwrap();
    std::fs::write(package.join("slow.py"), "sum(range(40_000_000))").unwrap();
    let code = "import runpy, sys, time
began = time.perf_counter_ns()
import slow, pyopencl
print(time.perf_counter_ns() - began, file=sys.stderr)
del sys.argv[0]
runpy.run_path(sys.argv[0])";
    let mut program = stalls("sleep");
    program.splice(1..1, ["-c".into(), code.into()]);
    let scene = scene.with("PYTHONPATH", package);
    let run = scene.profiled(&program).run().expect_status(0);
    let truth_ns: f64 = run.stderr.lines().next().unwrap().parse().unwrap();
    let report = scene.report();
    let imports_ns = number(&report.json["idle"]["start_up"], "imports_ns");
    assert!(
        imports_ns as f64 > 0.9 * truth_ns
            && imports_ns < number(&report.json["steps"], "start_up_ns"),
        "{run:?}"
    );
    assert!(run.stderr.contains("(imports ") && run.stderr.contains("then 30 steps"), "{run:?}");
}

fn stacks_and_the_collector_are_read_in_every_python(scene: &Scene) {
    for version in ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"] {
        let mut program = stalls("garbage_collection");
        program[0] = cpython(version).join("bin/python").into();
        program.push(program_as_library("stalls").into());
        check(scene, &program, "garbage_collection");
    }
}

fn causes_need_no_stacks(scene: &Scene) {
    let truth = scene
        .profiled_with(&["-o", TRACE, "--stacks", "none"], &stalls("sleep"))
        .run()
        .expect_status(0)
        .json();
    let ratio = time_of(&scene.report(), "sleep", Some(&Value::Null)) / number(&truth, "ns") as f64;
    assert!((0.9..1.1).contains(&ratio), "{ratio}");
}

fn a_process_in_a_pid_namespace_is_sampled(scene: &Scene) {
    let wrapper = crate::support::argv(&[
        "unshare",
        "--map-root-user",
        "--pid",
        "--fork",
        "sh",
        "-c",
        r#""$@"; true"#,
        "sh",
    ]);
    check(scene, &[wrapper, stalls("lock")].concat(), "lock");
}

fn the_programs_strings_stay_out_of_the_trace(scene: &Scene) {
    scene.profiled(&stalls("dying_code")).run().expect_status(0);
    let trace = kernelscope_trace::Trace::open(scene.path(TRACE)).unwrap();
    let stacks = format!("{:?}", trace.stacks());
    assert!(stacks.contains("dying_code") && !stacks.contains("SECRET"), "{stacks}");
}

fn a_stall_saves_only_what_the_slow_steps_add(scene: &Scene) {
    scene.profiled(&stalls("uneven_sleep")).run().expect_status(0);
    let report = scene.report();
    let stall = report.list("findings").iter().find(|it| it["id"] == "periodic_stall").unwrap();
    let saving_ms = number(stall, "saving_per_step_ns") as f64 / 1e6;
    assert!((22.0..32.0).contains(&saving_ms), "{stall}");
}

//! Which CUPTI is loaded, and what is said when none will do.

use std::fs;
use std::process::Command;

use kernelscope_testkit::StandIn;

use super::machine::{Machine, expect_missed, program};
use super::tour;

const IN_ENVIRONMENT: &str =
    "environment/lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13";

#[test]
fn the_programs_own_comes_first_then_the_toolkits_then_an_environments() {
    let order = [
        "chosen/any-name.so",
        "site/nvidia/cuda_cupti/lib/libcupti.so.12",
        "toolkit/extras/CUPTI/lib64/libcupti.so.13",
        IN_ENVIRONMENT,
    ];
    for (first, &expected) in order.iter().enumerate() {
        let mut machine = Machine::bare("tour-13");
        order[first..].iter().for_each(|it| drop(machine.install(StandIn::Activity, it)));
        let chosen = (first == 0).then_some(("KERNELSCOPE_CUPTI", order[0]));
        for (name, within) in
            chosen.into_iter().chain([("CUDA_HOME", "toolkit"), ("VIRTUAL_ENV", "environment")])
        {
            let path = machine.path(within);
            machine = machine.with(name, path);
        }
        let runtime =
            machine.install(StandIn::Nvml, "site/nvidia/cuda_runtime/lib/libcudart.so.12");
        machine.run(false, &format!("load={runtime} init"));
        assert_eq!(machine.attached(), [fs::canonicalize(machine.path(expected)).unwrap()]);
    }
}

#[test]
fn one_that_the_program_has_loaded_is_the_one() {
    let machine = Machine::new("tour-13");
    let own = machine.install(StandIn::OldActivity, "own/libcupti.so.12");
    tour::expect_all(&machine.record(&format!("load={own} init work")));
    assert_eq!(machine.attached(), [fs::canonicalize(own).unwrap()]);
}

#[test]
fn none_is_loaded_for_opencl_until_the_program_uses_cuda() {
    let with_opencl = |machine: Machine| {
        machine.install(StandIn::OpenCl, "loaded/libnvidia-opencl.so.1");
        machine
    };
    for machine in [Machine::new("tour-13"), Machine::bare("tour-13")].map(with_opencl) {
        let report = machine.record("load=libcuda.so.1 opencl _exit");
        assert!(report.complete() && machine.attached().is_empty(), "{report}");
        assert_eq!(report.warnings(), ["no_gpu_work"]);
    }
    for steps in ["opencl init work", "init opencl work"] {
        tour::expect_all(&with_opencl(Machine::new("tour-13")).record(steps));
    }
}

#[test]
fn one_that_is_newer_than_the_driver_is_passed_over() {
    let report = Machine::new("tour-13").with("STANDIN_CUDA", "11080").record("init work");
    expect_missed(&report, &["was not found", "`pip install nvidia-cuda-cupti-cu12`"]);
}

#[test]
fn one_that_is_older_than_the_programs_static_runtime_is_named() {
    let machine = Machine::bare("tour-12");
    machine.install(StandIn::OldActivity, "loaded/libcupti.so.12");
    assert!(machine.record("init work").complete());

    let (mut words, copy) = (program(false, "init work"), machine.path("built-with-13"));
    let (unused, new_call) = (b"cuptiActivityRegisterCall", b"cudaMemPrefetchBatchAsync");
    let mut bytes = fs::read(&words[0]).unwrap();
    let at = bytes.windows(unused.len()).position(|it| it == unused).unwrap();
    bytes[at..][..unused.len()].copy_from_slice(new_call);
    fs::write(machine.path("edited"), bytes).unwrap();
    // Another process writes the program, so that no test's fork holds it open.
    assert!(
        Command::new("install").arg(machine.path("edited")).arg(&copy).status().unwrap().success()
    );
    words[0] = copy.into();
    machine.scene.profiled(&words).run().expect_status(0);
    expect_missed(&machine.scene.report(), &["built with CUDA 13", "only CUPTI 12"]);

    let chosen = machine.path("loaded/libcupti.so.12");
    let machine = machine.with("KERNELSCOPE_CUPTI", chosen.to_str().unwrap());
    machine.scene.profiled(&words).run().expect_status(0);
    expect_missed(&machine.scene.report(), &["built with CUDA 13", "only CUPTI 12"]);
}

#[test]
fn whatever_is_wrong_the_program_runs_and_a_warning_has_the_remedy() {
    let fault = |what| ("STANDIN_FAULT", what);
    for ((variable, value), words) in [
        (("KERNELSCOPE_CUPTI", "/no/such/file"), ["KERNELSCOPE_CUPTI", "Correct or unset"]),
        (("KERNELSCOPE_CUPTI", "libc.so.6"), ["KERNELSCOPE_CUPTI", "Correct or unset"]),
        (("STANDIN_VERSION", "17"), ["other than 12 or 13", "Build the program with"]),
        (("STANDIN_VERSION", "130900"), ["other than 12 or 13", "API version 130900"]),
        (("STANDIN_VERSION", "140000"), ["other than 12 or 13", "Build the program with"]),
        (
            fault("999 0 cuptiGetVersion"),
            ["cuptiGetVersion gave error 999", "Build the program with"],
        ),
        (fault("1 0 cuptiEnableCallback"), ["cuptiEnableCallback", "matches the driver"]),
        (
            fault("39 1 cuptiActivityRegisterCallbacks"),
            ["another profiler", "one profiler at a time"],
        ),
        (fault("35 3 cuptiActivityEnable"), ["does not allow this user", "Run as root"]),
        (fault("15 1 cuptiActivityEnable"), ["error 15", "matches the driver"]),
    ] {
        let machine = Machine::new("tour-13").with(variable, value);
        machine.run(true, "init work");
        let report = machine.scene.report();
        expect_missed(&report, &words);
        assert!(report.list("operations").is_empty(), "{report}");
    }
}

#[test]
fn a_call_that_the_driver_is_too_old_to_have_is_left_out() {
    let machine = Machine::new("tour-13").with("STANDIN_FAULT", "1 2 cuptiEnableCallback");
    let report = machine.record("init work");
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    report.expect_timed("tick", 11);
}

#[test]
fn another_tool_keeps_its_place() {
    let machine = Machine::new("tour-13").with("CUDA_INJECTION64_PATH", "/another/tool.so");
    let words = crate::support::argv(&["printenv", "CUDA_INJECTION64_PATH"]);
    let outcome = machine.scene.profiled(&words).run().expect_status(0);
    assert_eq!(outcome.stdout, "/another/tool.so\n");
    assert!(outcome.stderr.contains("CUDA work will not be recorded"), "{outcome:?}");
}

#[test]
fn the_inner_of_two_kernelscopes_records() {
    let machine = Machine::new("tour-13");
    let inner = crate::support::argv(&["run", "-o", "inner.kscope", "--"]);
    let words = [vec![crate::support::binary().into()], inner, program(false, "init work")];
    machine.scene.profiled(&words.concat()).run().expect_status(0);
    tour::expect_all(&machine.scene.report_on(&["inner.kscope"]));
}

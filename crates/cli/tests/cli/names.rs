//! Kernel names stay with their kernels, and stay text.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::support::{
    Scene, TRACE, Truth, argv, check_ending, matches_truth, number, text, workload,
};

cases! {
    reused_addresses on pocl, null, null_toolkit => a_reused_handle_gets_its_new_name();
}

fn a_reused_handle_gets_its_new_name(scene: &Scene) {
    matches_truth(scene, "names tick tock");
    // How many rounds this takes differs between runs, so it has no bare run to agree with.
    let scene = scene.with("NAMES_AWAIT_REUSE", "1");
    let truth = Truth::parse(&scene.record("names tick tock").stdout);
    truth.expect_in(&scene.report());
    assert_eq!((truth.saw("address_reused"), truth.saw("wrong_properties")), (1, 0));
}

#[track_caller]
fn expect_plain_text(table: &str) {
    let steers_the_terminal = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
    assert!(!table.contains(steers_the_terminal), "{table:?}");
    assert!(!table.lines().any(|line| line.starts_with("forged")), "{table}");
    assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
}

#[test]
fn hostile_names_are_exact_in_json_and_inert_in_tables() {
    let long = "long".repeat(250);
    let hostile = [
        "quote\"and\\backslash",
        "line\nforged row",
        "\x1b[2J\x1b]0;title\x07",
        "back\x08\r\t\x7f",
        "c1\u{9b}31m",
        "reversed\u{202e}txet",
        "核函数🚀",
        "%s%n{}",
        &long,
    ];
    let scene = Scene::null();
    let program = [workload("names"), argv(&hostile)].concat();
    check_ending(&scene, &program, 0);
    expect_plain_text(&scene.kernelscope(&["report", TRACE]).run().expect_status(0).stdout);
    expect_plain_text(&scene.profiled(&program).run().expect_status(0).stderr);
}

#[test]
fn a_name_that_is_not_utf_8_is_still_counted() {
    let scene = Scene::null();
    let name = OsString::from_vec(b"caf\xe9".to_vec());
    scene.profiled(&[workload("names"), vec![name]].concat()).run().expect_status(0);
    scene.report().expect_timed("caf\u{fffd}", 30);
}

/// Symbols as DPC++ makes them, and what a table shows for each.
const SYCL_KERNELS: [(&str, &str); 13] = [
    ("_ZTS4vadd", "vadd"),
    ("_ZTSN4sycl3_V16detail19__pf_kernel_wrapperI4vaddEE", "vadd<__pf_kernel_wrapper>"),
    ("_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE_clES2_E6MatMul", "MatMul"),
    ("_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE_clES2_EUlNS0_2idILi1EEEE_", "main::lambda1"),
    ("_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE0_clES2_EUlNS0_2idILi1EEEE_", "main::lambda2"),
    (
        "_ZTSN4sycl3_V16detail18RoundedRangeKernelINS0_4itemILi1ELb1EEELi1EZ4mainEUlNS0_2idILi1EEEE0_EE",
        "main::lambda2<RoundedRangeKernel>",
    ),
    ("_ZTSZN3app5solveIfEEvRN4sycl3_V15queueEEUlNS2_2idILi1EEEE_", "solve::lambda1<float>"),
    ("_ZTSN10simulation7physics5fluid11step_kernelE", "step_kernel<fluid>"),
    ("_ZTSN10simulation7physics5cloth11step_kernelE", "step_kernel<cloth>"),
    (
        "_ZTSN4dpnp6tensor7kernels3add18add_strided_kernelIlllNS0_12offset_utils27ThreeOffsets_StridedIndexerEEE",
        "add_strided_kernel<long>",
    ),
    (
        "_ZTSN4dpnp6tensor7kernels3add18add_strided_kernelIdddNS0_12offset_utils27ThreeOffsets_StridedIndexerEEE",
        "add_strided_kernel<double>",
    ),
    (
        "_ZTSN4dpnp6tensor7kernels24custom_reduction_wrapperINS1_13reduction_krnIfNS0_7MaximumIfEEEEEE",
        "reduction_krn<Maximum>",
    ),
    ("_ZTSnonsense", "_ZTSnonsense"),
];

#[test]
fn sycl_kernels_are_demangled_and_told_apart() {
    let scene = Scene::null();
    let program = [workload("names"), argv(&SYCL_KERNELS.map(|(symbol, _)| symbol))].concat();
    scene.profiled(&program).run().expect_status(0);
    let report = scene.report();
    // The nth kernel is launched n times a round.
    let mut rows = report.of_kind("kernel");
    rows.sort_by_key(|row| number(row, "count"));
    let shown = rows.iter().map(|row| row["short_name"].as_str().unwrap_or(text(row, "name")));
    assert_eq!(Vec::from_iter(shown), SYCL_KERNELS.map(|(_, shown)| shown));
    assert_eq!(rows[7]["name"], "simulation::physics::fluid::step_kernel");

    let export = scene.kernelscope(&["export", TRACE, "--format", "perfetto", "-o", "out"]);
    export.run().expect_status(0);
    let exported = std::fs::read(scene.path("out")).unwrap();
    assert!(String::from_utf8_lossy(&exported).contains("step_kernel<cloth>"));

    let from_a_launch = scene.report_on(&[TRACE, "--from", "MatMul#88"]);
    assert_eq!(from_a_launch.counts(text(rows[2], "name")), [3]);
}

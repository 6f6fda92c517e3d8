//! Kernel names stay with their kernels, and stay text.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::support::{Scene, TRACE, Truth, argv, check_ending, matches_truth, workload};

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

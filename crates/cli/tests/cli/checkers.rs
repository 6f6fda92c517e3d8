//! A program under a sanitizer or Valgrind has the status that it has bare: its own mistakes, and no others.

use std::ffi::OsString;

use kernelscope_testkit::sanitized_program;

use crate::support::{Scene, argv, workload};

cases! {
    no_race on null => sanitized("thread", "clean", 0);
    a_race on null => sanitized("thread", "race", 66);
    no_address_error on null => sanitized("address", "clean", 0);
    a_leak on null => sanitized("address", "leak-buffer", 1);
    valgrind_finds_nothing on null => under_valgrind("clean", 0);
    valgrind_finds_a_buffer on null => under_valgrind("leak-buffer", 9);
    valgrind_finds_a_queue on null => under_valgrind("leak-queue", 9);
}

fn sanitized(scene: &Scene, sanitizer: &str, mistake: &str, status: i32) {
    // Older sanitizers cannot start with as much address randomisation as newer kernels have.
    let program = vec![sanitized_program("checked", sanitizer).into(), mistake.into()];
    ends_as_bare(scene, &[argv(&["setarch", "-R"]), program].concat(), status);
}

fn under_valgrind(scene: &Scene, mistake: &str, status: i32) {
    let valgrind = argv(&["valgrind", "-q", "--leak-check=full", "--error-exitcode=9"]);
    ends_as_bare(scene, &[valgrind, workload(&format!("checked {mistake}"))].concat(), status);
}

fn ends_as_bare(scene: &Scene, program: &[OsString], status: i32) {
    scene.bare(program).run().expect_status(status);
    let run = scene.profiled(program).run().expect_status(status);
    assert!(!run.stderr.contains("possibly lost"), "{}", run.stderr);
    scene.report().expect_timed("tick", 6000);
}

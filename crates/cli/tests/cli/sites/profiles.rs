//! Folded stacks and pprof's format.

use kernelscope_trace::{CallStacks, StackLabels};

use super::expect_text;
use super::program::{Program, python, training};
use crate::stored::stored;
use crate::support::{Scene, TRACE, number};

fn folded(scene: &Scene, arguments: &[&str]) -> String {
    let words = [&["export", "--format", "folded", "-o", "-"], arguments].concat();
    scene.kernelscope(&words).run().expect_status(0).stdout
}

#[test]
fn folded_stacks_end_in_the_kernel_and_its_device_time() {
    let scene = Scene::no_driver();
    training(&scene, TRACE);
    let line = |line, rest| {
        format!(
            "<module> (/src/main.py:9);step (/src/train.py:{line});at::run (libtorch.so);\
             cuLaunchKernel (libcuda.so);{rest}\n"
        )
    };
    let expected = [
        line(41, "[aten::linear, backward];gemm 650000"),
        line(41, "[aten::linear];gemm 200000"),
        line(42, "[aten::relu];clamp 100000"),
        line(57, "cudaMemcpyAsync 50000"),
    ];
    scene.kernelscope(&["export", TRACE, "-o", "out.folded"]).run().expect_status(0);
    assert_eq!(std::fs::read_to_string(scene.path("out.folded")).unwrap(), expected.concat());
    assert_eq!(folded(&scene, &[TRACE, "--to", "gemm#1"]), line(41, "[aten::linear];gemm 20000"));
}

#[test]
fn no_name_breaks_a_folded_line() {
    let scene = Scene::no_driver();
    let mut program = Program::new(&scene, TRACE);
    let from = program.stack(&[python("/a b;c\n.py", 1, "# f")], &StackLabels::default());
    program.launch(from, "layer; 12", 3_000);
    program.launch(CallStacks::default(), " ", 2_000);
    program.exit();
    assert_eq!(
        folded(&scene, &[TRACE]),
        "(no stack);_ 2000\n_# f (/a b:c\\n.py:1);layer:_12 3000\n"
    );
}

#[test]
fn without_stacks_a_profile_has_the_reports_totals() {
    let (scene, trace) = (Scene::no_driver(), stored("v1-sampled.kscope"));
    let total_ns = number(scene.report_on(&[&trace]).row("kernel", "short_kernel"), "total_ns");
    expect_text(&folded(&scene, &[&trace]), &format!("short_kernel {total_ns}\n"));
}

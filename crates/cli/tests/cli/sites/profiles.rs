//! Folded stacks and pprof's format.

use kernelscope_testkit::pprof;
use kernelscope_trace::{CallStacks, StackLabels};

use super::program::{Program, python, training};
use super::{expect_text, squeezed};
use crate::stored::stored;
use crate::support::{Scene, TRACE, argv, number};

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

#[test]
fn pprof_reads_the_lines_the_stacks_and_the_labels() {
    let scene = Scene::no_driver();
    training(&scene, TRACE);
    scene.kernelscope(&["export", TRACE, "-o", "out.pb.gz"]).run().expect_status(0);
    let ask = |options: &[&str]| {
        let words = [vec![pprof().into()], argv(options), argv(&["out.pb.gz"])].concat();
        let outcome = scene.bare(&words).run().expect_status(0);
        assert_eq!(outcome.stderr, "");
        squeezed(&outcome.stdout)
    };
    let lines = ask(&["-top", "-lines", "-unit=ns"]);
    for part in [
        "Type: device_time",
        "\n850000ns 85.00% 85.00% 850000ns 85.00% gemm\n",
        " 850000ns 85.00% step /src/train.py:41\n",
        " 1000000ns 100% <module> /src/main.py:9\n",
    ] {
        expect_text(&lines, part);
    }
    let backward = ask(&["-traces", "-sample_index=commands", "-tagfocus=backward=true"]);
    for part in [
        "\nmodule: layers.0\n",
        "\noperator: aten::linear\n",
        "\n10 gemm\ncuLaunchKernel\nat::run\nstep\n<module>\n",
    ] {
        expect_text(&backward, part);
    }
    assert_eq!(backward.matches("gemm").count(), 1, "{backward}");
}

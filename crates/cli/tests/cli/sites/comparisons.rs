//! `diff` by site, operator, module and thread.

use kernelscope_trace::{Frame, StackLabels};
use serde_json::{Value, json};

use super::program::{PID, Program, labels, python};
use super::{expect_text, fields, squeezed};
use crate::stored::stored;
use crate::support::{Outcome, Scene};

/// A line that launches a kernel ten times, for this many microseconds each.
type Line = (u32, &'static str, u64);

/// Writes three runs of each side, whose times differ a little, and compares them.
fn diff(scene: &Scene, options: &[&str], run: impl Fn(&mut Program, usize, u64)) -> Outcome {
    let names = [["b0", "b1", "b2"], ["n0", "n1", "n2"]];
    for (side, names) in names.iter().enumerate() {
        for (noise_ns, name) in (0..).step_by(10).zip(names) {
            let mut program = Program::new(scene, name);
            run(&mut program, side, noise_ns);
            program.exit();
        }
    }
    let words =
        [&["diff", "--fail-above", "5", "--base"], &names[0][..], &["--new"], &names[1], options];
    scene.kernelscope(&words.concat()).run()
}

/// Compares two versions of one function. Each run has a checkout of its own.
fn versions(options: &[&str], files: [&str; 2], sides: [&[Line]; 2]) -> Outcome {
    diff(&Scene::no_driver(), options, |program, side, noise_ns| {
        for &(line, kernel, us) in sides[side] {
            let path = format!("/ci/{side}{noise_ns}/src/{}", files[side]);
            let site = Frame { source_hash: Some(side as u64), ..python(&path, line, "step") };
            let from = program.through(site, &StackLabels::default());
            (0..10).for_each(|_| program.launch(from, kernel, us * 1_000 + noise_ns));
        }
    })
}

/// Each row's kernel, its line in the base and in the new runs, and its verdict, in the order of the lines.
fn pairs(files: [&str; 2], sides: [&[Line]; 2], status: i32) -> Value {
    let comparison =
        versions(&["--by", "site", "--format", "json"], files, sides).expect_status(status).json();
    let mut rows = comparison["operations"].as_array().unwrap().clone();
    rows.sort_by_key(|row| (row["site"]["line"].as_u64(), row["name"].to_string()));
    rows.iter()
        .map(|row| {
            json!([row["name"], row["base_site"]["line"], row["site"]["line"], row["verdict"]])
        })
        .collect()
}

const SAME: &str = "within_threshold";
const FILE: [&str; 2] = ["train.py"; 2];

#[test]
fn lines_that_only_moved_are_the_same_sites() {
    // The new line 20 is the old line 10, although the old line 20 launched the same kernel.
    let sides: [&[Line]; 2] =
        [&[(10, "gemm", 10), (20, "gemm", 90)], &[(20, "gemm", 10), (30, "gemm", 90)]];
    for files in [FILE, ["train.py", "renamed.py"]] {
        assert_eq!(pairs(files, sides, 0), json!([["gemm", 10, 20, SAME], ["gemm", 20, 30, SAME]]));
    }
}

#[test]
fn added_removed_and_reordered_lines_leave_the_others_paired() {
    let base: &[Line] =
        &[(1, "gemm", 500), (2, "gemm", 300), (3, "fill", 5), (4, "sum", 50), (5, "max", 70)];
    let new: &[Line] =
        &[(1, "gemm", 2), (4, "gemm", 500), (5, "gemm", 300), (7, "max", 70), (8, "sum", 50)];
    assert_eq!(
        pairs(FILE, [base, new], 0),
        json!([
            ["gemm", null, 1, "added"],
            ["fill", 3, 3, "removed"],
            ["gemm", 1, 4, SAME],
            ["gemm", 2, 5, SAME],
            ["max", 5, 7, SAME],
            ["sum", 4, 8, SAME],
        ])
    );
}

#[test]
fn a_slower_line_fails_where_its_kernels_total_does_not() {
    let sides: [&[Line]; 2] =
        [&[(10, "gemm", 10), (11, "gemm", 900)], &[(13, "gemm", 20), (14, "gemm", 900)]];
    versions(&[], FILE, sides).expect_status(0);
    assert_eq!(
        pairs(FILE, sides, 1),
        json!([["gemm", 10, 13, "regression"], ["gemm", 11, 14, SAME]])
    );
    let table = squeezed(&versions(&["--by", "site"], FILE, sides).stdout);
    expect_text(&table, "Result 1 regression above 5%");
    expect_text(&table, "By line count base new change 95% interval\ntrain.py:13 10 100 µs 200 µs");
    expect_text(&table, "regression\n└ was line 10\n");
}

#[test]
fn a_place_that_changed_to_a_slower_kernel_is_a_regression() {
    for (by, label) in [("site", "train.py:12"), ("operator", "aten::conv2d"), ("module", "stem")] {
        let outcome = diff(
            &Scene::no_driver(),
            &["--by", by, "--format", "json"],
            |program, side, noise_ns| {
                let mut at = |line, operator, module| {
                    let site = python("/src/train.py", line + 2 * side as u32, "step");
                    program.through(site, &labels(operator, module, false))
                };
                let (convolution, linear) =
                    (at(10, "aten::conv2d", "stem"), at(11, "aten::linear", "head"));
                program.launch(
                    convolution,
                    ["winograd", "direct"][side],
                    [10_000, 20_000][side] + noise_ns,
                );
                program.launch(linear, "gemm", 900_000 + noise_ns);
            },
        );
        let comparison = outcome.expect_status(1).json();
        assert_eq!(comparison["regressions"], 1);
        assert_eq!(
            fields([&comparison["groups"][0]], &["label", "verdict"]),
            json!([[label, "regression"]])
        );
    }
}

#[test]
fn threads_are_paired_by_what_they_do() {
    let outcome = diff(
        &Scene::no_driver(),
        &["--by", "thread", "--format", "json"],
        |program, side, noise_ns| {
            let from = program.line(1);
            // The workers' ids, and the order in which the workers began, differ from run to run.
            let [decoder, resizer] =
                if noise_ns == 10 { [200, 100] } else { [300 + side as u32, 400] };
            let work = [
                (PID, "gemm", 900),
                (decoder, "decode", 10),
                (resizer, "resize", 5),
                (resizer, "gemm", [10, 20][side]),
            ];
            for (thread, kernel, us) in work {
                program.thread = thread;
                program.launch(from, kernel, us * 1_000 + noise_ns);
            }
        },
    );
    assert_eq!(
        fields(
            outcome.expect_status(1).json()["operations"].as_array().unwrap(),
            &["name", "thread", "label", "verdict"]
        ),
        json!([
            ["gemm", 3, "thread #3", "regression"],
            ["gemm", 1, "main thread #1", SAME],
            ["decode", 2, "thread #2", SAME],
            ["resize", 3, "thread #3", SAME],
        ])
    );
}

#[test]
fn a_run_without_stacks_cannot_be_compared_by_site() {
    let scene = Scene::no_driver();
    super::program::training(&scene, "new");
    let words = ["diff", "--by", "site", "--base", &stored("v1-pipeline.kscope"), "--new", "new"];
    scene.kernelscope(&words).run().expect_complaint(2, "no stacks were recorded");
}

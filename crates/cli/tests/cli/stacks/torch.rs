//! PyTorch's operators and backward passes, on its CPU build. The operators launch through the null driver.

use std::collections::BTreeSet;

use kernelscope_symbols::{Frame, torch};
use kernelscope_testkit::{pytorch, torch_launcher};

use super::torch_launches::{Launch, Pytorch};
use crate::support::Scene;

fn on_cpu() -> Pytorch {
    let last_arguments = vec![torch_launcher().into()];
    Pytorch { scene: Scene::null(), python: pytorch().into(), last_arguments }
}

/// The backward launches of `torch_lines.py autograd`.
const BACKWARD_LINES: &[&str] = &[
    "accumulate: AccumulateGrad",
    "block-first in block-second in recomputed: aten::tanh",
    "block-first in recomputed: aten::tanh",
    "block-first in reentrant: aten::tanh",
    "block-second in recomputed: aten::erf",
    "block-second in reentrant: aten::erf",
    "custom-backward in custom: aten::mul",
    "empty: aten::gather",
    "first-thread: aten::log",
    "given: AccumulateGrad",
    "hook in hooked: aten::abs",
    "hooked: aten::exp",
    "identity-backward in identity: aten::neg",
    "in-place-view: aten::mul_",
    "in-place: aten::mul_",
    "second-thread: aten::sqrt",
    "select: aten::select",
    "slice: aten::slice",
    "twice: aten::sin",
];

fn backward_summaries(launches: &[Launch]) -> BTreeSet<String> {
    launches.iter().filter(|it| it.is_backward).map(Launch::summary).collect()
}

pub(super) fn expect_backward_lines(launches: &[Launch]) {
    assert_eq!(Vec::from_iter(backward_summaries(launches)), BACKWARD_LINES);
}

#[test]
fn every_launch_agrees_with_pytorchs_profiler() {
    assert_eq!(on_cpu().agreement("small", |_| 1), [1.0; 2]);
}

#[test]
fn a_backward_launch_has_its_forward_line_or_else_the_line_of_backward() {
    expect_backward_lines(&on_cpu().record(&[], "torch_lines", &["autograd"]));
}

#[test]
fn the_engines_own_thread_has_those_lines_too() {
    let found = backward_summaries(&on_cpu().record(&[], "torch_lines", &["device_thread"]));
    let expected = [
        "device in forward: aten::exp",
        "device in given: AccumulateGrad",
        "device in scalar: AccumulateGrad",
        "device in two-roots: AccumulateGrad",
    ];
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn python_frames_are_enough_for_the_forward_line() {
    let launches = on_cpu().record(&["--stacks", "python"], "torch_lines", &["autograd"]);
    let found = backward_summaries(&launches);
    for expected in BACKWARD_LINES {
        let place = expected.split(':').next().unwrap();
        assert!(found.contains(&format!("{place}: no operator")), "{place}: {found:#?}");
    }
}

#[test]
fn a_compiled_models_backward_pass_has_the_line_of_the_call() {
    let launches = on_cpu().record(&[], "torch_lines", &["compiled"]);
    let products = launches.iter().filter(|it| it.operator.as_deref() == Some("aten::mm"));
    let backward = Vec::from_iter(products.filter(|it| it.is_backward));
    assert!(backward.len() >= 14 && backward.iter().all(|it| it.is_at("model")));
}

#[test]
fn every_operator_loses_its_overload() {
    let pytorch = on_cpu();
    let job = pytorch.scene.bare(&pytorch.command("torch_lines", &["operators"]));
    let names = job.run().expect_status(0).json();
    assert!(names.as_object().unwrap().len() > 3000);
    for (function, name) in names.as_object().unwrap() {
        let frame = Frame { function: Some(function.clone()), ..Frame::default() };
        assert_eq!(torch::operator(&[frame]).as_deref(), name.as_str(), "{function}");
    }
}

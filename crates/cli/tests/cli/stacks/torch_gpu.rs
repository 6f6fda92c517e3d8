//! PyTorch and Triton on a GPU, where the backward pass has a thread of its own. `--nocapture` shows the shares.

use super::torch::expect_backward_lines;
use super::torch_launches::{Launch, Pytorch, print_shares};
use crate::support::Scene;

fn on_gpu() -> Pytorch {
    Pytorch { scene: Scene::gpu(), python: "python3".into(), last_arguments: Vec::new() }
}

fn agrees_with_pytorchs_profiler(job: &str) {
    let shares = on_gpu().agreement(job, |launch| launch.device_ns);
    assert!(shares.iter().all(|&share| share >= 0.95), "{shares:?}");
}

fn record(program: &str) -> Vec<Launch> {
    let launches = on_gpu().record(&[], "torch_lines", &[program]);
    let describe = |it: &Launch| {
        let pass = if it.is_backward { "backward" } else { "forward" };
        (format!("{}, {pass}, replayed at {:?}", it.summary(), it.replay_marks), it.device_ns)
    };
    print_shares(program, launches.iter().map(describe));
    launches
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn resnet_training() {
    agrees_with_pytorchs_profiler("resnet");
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn gpt2_generation() {
    agrees_with_pytorchs_profiler("generate");
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn transformer_training() {
    agrees_with_pytorchs_profiler("small");
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn hard_cases_have_their_forward_lines() {
    expect_backward_lines(&record("autograd"));
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_compiled_model_with_cuda_graphs_has_the_line_of_the_call() {
    let kernels = Vec::from_iter(record("compiled").into_iter().filter(|it| it.is_kernel));
    // Only the model runs in graphs. The sum's launches and `backward`'s own are outside them.
    let is_replayed = |it: &Launch| !it.replay_marks.is_empty();
    let is_right = |it: &Launch| {
        it.is_at("model") || (!is_replayed(it) && (it.is_at("loss") || it.is_at("backward")))
    };
    let right_ns: u64 = kernels.iter().filter(|it| is_right(it)).map(|it| it.device_ns).sum();
    let share = right_ns as f64 / kernels.iter().map(|it| it.device_ns).sum::<u64>() as f64;
    let replayed = [false, true].map(|is_backward| {
        kernels.iter().filter(|it| is_replayed(it) && it.is_backward == is_backward).count()
    });
    println!("right line: {share:.4}; replayed forwards and backwards: {replayed:?}");
    assert!(share >= 0.95 && replayed.iter().all(|&count| count > 500));
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_triton_kernel_has_the_users_line() {
    let launches = record("triton");
    let own = launches.iter().filter(|it| it.kernel == "raise_by_one");
    assert_eq!(Vec::from_iter(own.map(Launch::summary)), ["triton: triton"; 30]);
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_graphs_kernels_have_their_capture_lines() {
    let launches = record("graph");
    let replayed = launches.iter().filter(|it| it.is_kernel && it.replay_marks == ["replay"]);
    let found = Vec::from_iter(replayed.map(|it| (it.summary(), it.is_backward)));
    let [first, second] = ["captured-first: aten::exp", "captured-second: aten::tanh"];
    for (summary, is_backward) in [(first, false), (second, false), (second, true), (first, true)] {
        let count = found.iter().filter(|it| it.0 == summary && it.1 == is_backward).count();
        assert_eq!(count, 30, "{summary}, backward: {is_backward}");
    }
    assert_eq!(found.len(), 120);
}

//! A replayed node has the stack of its capture, and XLA's kernels have their operations.

use kernelscope_testkit::{cuda_program, has_cuda_12, script};
use kernelscope_trace::Kind;

use super::recorded::{count, counts};
use crate::support::Scene;

cases! {
    captured on gpu => a_node_has_its_capture_and_its_replay();
    xla on gpu => jax_kernels_have_a_line_and_an_operation();
}

fn a_node_has_its_capture_and_its_replay(scene: &Scene) {
    scene.profiled(&[cuda_program("cugraphs").into()]).run().expect_status(0);
    let found = count(scene, |call| {
        let [captured, replayed] =
            [call.stack, call.replay].map(|it| call.caller(it).unwrap_or("none".into()));
        matches!(call.kind, Kind::Kernel | Kind::Fill | Kind::DeviceToDevice)
            .then(|| format!("{}: {captured}, {replayed}", call.name))
    });
    let expected = match has_cuda_12() {
        false => counts([
            ("spin: launches_spin, none", 1),
            ("tick: captures_tick, replays", 30),
            ("memset: captures_fill, replays", 30),
            ("memcpy DtoD: captures_copy, replays", 30),
            ("tock: captures_tock, replays", 20),
            ("tack: captures_tack, replays", 10),
        ]),
        // Its CUPTI does not report updated nodes, so those have the stack of their replay.
        true => counts([
            ("spin: launches_spin, none", 1),
            ("tick: captures_tick, replays", 20),
            ("memset: captures_fill, replays", 20),
            ("memcpy DtoD: captures_copy, replays", 20),
            ("tock: captures_tock, replays", 20),
            ("tick: replays, none", 10),
            ("memset: replays, none", 10),
            ("memcpy DtoD: replays, none", 10),
            ("tack: replays, none", 10),
        ]),
    };
    assert_eq!(found, expected);
}

fn jax_kernels_have_a_line_and_an_operation(scene: &Scene) {
    let scene = scene.with("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    scene
        .profiled(&["python3".into(), script("frameworks").into(), "jax-layers".into()])
        .run()
        .expect_status(0);
    let found = count(&scene, |call| {
        let operator = call.stacks.stack(call.stack?).labels.operator.as_deref().unwrap_or("none");
        (call.kind == Kind::Kernel)
            .then(|| format!("{:?} {operator} {}", call.caller(call.stack), call.name))
    });
    println!("{found:#?}");
    for layer in ["first", "second"] {
        let of_layer = found
            .iter()
            .filter(|it| it.0.starts_with(&format!("Some(\"jax_layers\") jit(forward)/{layer}")));
        assert!(of_layer.map(|it| it.1).sum::<u64>() >= 40, "{layer}");
    }
}

//! Compiling kernels, and all that an encoder can give one.

use crate::support::kernels::{GROUP, UNDECLARED, broken, compile, dispatch_over, source};
use crate::support::*;
use kernelscope::runtime::*;
use std::fmt::Debug;

fn flip<T: Texel + Debug + PartialEq>(
    rig: &Rig,
    channels: u32,
    texel: fn(u8) -> T,
    reverse: fn(&mut T),
) {
    let mut texels: Vec<_> = (0..35).map(texel).collect();
    let (from, to) = (rig.texture::<T>(7, 5).unwrap(), rig.texture::<T>(7, 5).unwrap());
    let mut encoder = rig.encoder();
    encoder.pipeline(&rig.kernels.flip).unwrap().constant(2, channels).unwrap();
    encoder.bind(0, from.input()).unwrap().bind(1, to.output()).unwrap();
    encoder.dispatch([7, 1, 1], [1, 5, 1]).unwrap();
    rig.submit(from.upload(&texels));
    rig.submit(encoder.end());
    assert_eq!(rig.run(from.download()).value, texels);
    texels.chunks_mut(7).for_each(<[T]>::reverse);
    texels.iter_mut().for_each(reverse);
    assert_eq!((rig.run(to.download()).value, to.size()), (texels, [7, 5]));
}

pub(super) fn every_texel_goes_through_a_kernel(rig: &Rig) {
    flip(rig, 1, |n| f32::from(n) - 2.5, |_| ());
    flip(rig, 4, |n| [f32::from(n), -1.5, 1e9, f32::from(n) / 8.0], |it| it.reverse());
    flip(rig, 4, |n| [n, 255 - n, 0, 7 * n], |it| it.reverse());
}

/// A number of elements that is both an aligned offset and whole threadgroups.
fn offset_step(rig: &Rig) -> usize {
    rig.device().limits.offset_alignment.max(4 * GROUP) / 4
}

pub(super) fn offsets_constants_and_threadgroups_reach_the_kernel(rig: &Rig) {
    let step = offset_step(rig);
    let (x, y) = (rig.buffer::<u32>(3 * step).unwrap(), rig.buffer::<u32>(3 * step).unwrap());
    let numbers: Vec<_> = (0..3 * step as u32).collect();
    rig.submit(x.upload(&numbers));
    rig.submit(y.fill(9));
    let mut encoder = rig.encoder();
    encoder.pipeline(&rig.kernels.affine).unwrap();
    encoder.bind(0, x.input().at(step)).unwrap().bind(1, y.output().at(2 * step)).unwrap();
    encoder.constant(2, 3_u32).unwrap().bytes(3, &1000_u32.to_ne_bytes()).unwrap();
    dispatch_over(&mut encoder, step);
    rig.submit(encoder.end());
    let tail = numbers[step..2 * step].iter().map(|x| 3 * x + 1000).collect();
    assert_eq!(rig.read(&y), [vec![9; 2 * step], tail].concat());

    let (x, mut encoder) = (rig.ramp(Storage::Private), rig.encoder());
    encoder.pipeline(&rig.kernels.reverse_groups).unwrap().bind(0, x.in_out()).unwrap();
    encoder.threadgroup_memory(1, 4 * GROUP).unwrap();
    dispatch_over(&mut encoder, LEN);
    rig.submit(encoder.end());
    assert_eq!(rig.read(&x), each(|i| i ^ (GROUP as u32 - 1)));

    let (out, mut encoder) = (rig.buffer::<u32>(12 * 6 * 8).unwrap(), rig.encoder());
    encoder.pipeline(&rig.kernels.locate).unwrap().bind(0, out.output()).unwrap();
    encoder.dispatch([3, 2, 4], [4, 3, 2]).unwrap();
    rig.submit(encoder.end());
    let along_x = [0, 1, 2, 3, 10, 11, 12, 13, 20, 21, 22, 23];
    let plane = [0, 1, 2, 10, 11, 12].map(|y| along_x.map(|x| 100 * y + x)).concat();
    let planes =
        [0, 1, 10, 11, 20, 21, 30, 31].map(|z| plane.iter().map(move |xy| 10_000 * z + xy));
    assert_eq!(rig.read(&out), planes.into_iter().flatten().collect::<Vec<u32>>());
}

pub(super) fn an_encoder_runs_its_dispatches_in_order(rig: &Rig) {
    for order in [Order::Serial, Order::Concurrent] {
        let (x, y, mut encoder) = (rig.ramp(Storage::Private), rig.blank(), rig.encoder());
        encoder.pipeline(&rig.kernels.affine).unwrap();
        encoder.bind(0, x.input()).unwrap().bind(1, y.output()).unwrap();
        encoder.constant(2, 2_u32).unwrap().constant(3, 1_u32).unwrap();
        dispatch_over(&mut encoder, LEN);
        encoder.pipeline(&rig.kernels.push_digit).unwrap().bind(0, y.in_out()).unwrap();
        encoder.constant(1, 4_u32).unwrap();
        dispatch_over(&mut encoder, LEN);
        dispatch_over(&mut encoder, LEN);
        encoder.constant(1, 5_u32).unwrap();
        dispatch_over(&mut encoder, LEN);
        // No dispatch follows this, so none may see it.
        encoder.constant(1, 6_u32).unwrap();
        assert_eq!(encoder.commands(), 14);
        rig.stream_with(Priority::Normal, order).unwrap().submit(encoder.end()).unwrap();
        assert_eq!(rig.read(&y), each(|i| 1000 * (2 * i + 1) + 445), "{order:?}");
    }
}

pub(super) fn a_compile_error_has_the_compilers_text(rig: &Rig) {
    let error = assert_class(compile(rig, broken()), ErrorClass::Permanent);
    // The CPU has no compiler, and can only miss its own form.
    let words = if rig.device().backend == "cpu" { "Source::cpu" } else { UNDECLARED };
    assert!(error.text().contains(words) && error.to_string().contains(words), "{error}");
    if rig.device().backend == "opencl" {
        assert_eq!((error.call(), error.code()), ("clBuildProgram", Some(-11)));
    }
    if rig.device().backend == "metal" {
        assert_eq!((error.call(), error.code()), ("newLibraryWithSource", Some(3)));
    }
    assert_class(compile(rig, Source::new()), ErrorClass::Permanent);

    let library = compile(rig, source()).unwrap();
    let error = assert_class(library.pipeline("absent"), ErrorClass::Permanent);
    assert!(error.text().contains("absent"), "{error}");
    assert_eq!(library.pipeline("affine").unwrap().name(), "affine");
    assert_eq!((rig.statistics().retries, rig.statistics().breaker), (0, BreakerState::Closed));
}

pub(super) fn an_encoder_refuses_before_the_driver_sees(rig: &Rig) {
    let (limits, x) = (&rig.device().limits, rig.ramp(Storage::Private));
    let (image, mut encoder) = (rig.texture::<f32>(64, 64).unwrap(), rig.encoder());
    assert_fails!(encoder.dispatch([1; 3], [1; 3]), Error::MissingPipeline);
    encoder.pipeline(&rig.kernels.push_digit).unwrap().bind(0, x.in_out()).unwrap();
    assert_fails!(encoder.dispatch([1; 3], [1; 3]), Error::MissingArgument { index: 1, .. });
    encoder.constant(1, 7_u32).unwrap();

    assert_invalid(encoder.bind(limits.max_arguments, x.input()), "index");
    assert_invalid(encoder.constant(usize::MAX, 0_u32), "index");
    assert_invalid(encoder.bind(0, x.input().at(LEN)), "beyond");
    assert_invalid(encoder.bind(0, x.input().at(usize::MAX)), "beyond");
    let bytes = rig.buffer::<u8>(LEN).unwrap();
    assert_invalid(encoder.bind(0, bytes.input().at(1)), "multiple");
    assert_invalid(encoder.bind(0, image.input().at(1024)), "texture");
    for size in [0, limits.max_constant_bytes + 1] {
        assert_invalid(encoder.bytes(1, &vec![0; size]), "constant");
    }
    for size in [0, limits.max_threadgroup_bytes + 1] {
        assert_invalid(encoder.threadgroup_memory(1, size), "threadgroup memory");
    }
    for group in [[0, 1, 1], [1, 1, limits.max_threadgroup[2] + 1], limits.max_threadgroup] {
        assert_invalid(encoder.dispatch([1; 3], group), "threadgroup");
    }
    for grid in [[1, 0, 1], [usize::MAX, 1, 1], [1 << 31, 1, 1]] {
        assert_invalid(encoder.dispatch(grid, [2, 1, 1]), "grid");
    }

    let mut other = rig.encoder();
    other.pipeline(&rig.kernels.affine).unwrap();
    other.bind(0, x.input()).unwrap().bind(1, x.output()).unwrap();
    other.constant(2, 1_u32).unwrap().constant(3, 1_u32).unwrap();
    assert_invalid(other.dispatch([1; 3], [1; 3]), "bound twice");
    // A closure does not say what it takes.
    if rig.device().backend != "cpu" {
        assert_invalid(other.constant(1, 8_u64).unwrap().dispatch([1; 3], [1; 3]), "a buffer");
        other.bind(1, x.output()).unwrap();
        assert_invalid(other.bind(0, image.input()).unwrap().dispatch([1; 3], [1; 3]), "a buffer");
    }
    assert_invalid(rig.stream.submit(other.end()), "dispatched nothing");
    assert_eq!((rig.faults.calls(Call::Dispatch), encoder.commands()), (0, 3));

    dispatch_over(&mut encoder, LEN);
    rig.submit(encoder.end());
    assert_eq!(rig.read(&x), each(|i| 10 * i + 7));
}

/// A backend may leave out an argument that the kernel had at its last launch.
pub(super) fn each_launch_of_a_kernel_has_its_own_arguments(rig: &Rig) {
    let step = offset_step(rig);
    let buffers = [(); 2].map(|()| rig.buffer::<u32>(3 * step).unwrap());
    let mut expected = [(); 2].map(|()| vec![0; 3 * step]);
    buffers.iter().for_each(|it| _ = rig.submit(it.fill(0)));
    // Each changes at most one thing, and most go back to what was there before.
    let launches =
        [(0, 0, 1), (0, 0, 1), (0, 0, 2), (1, 0, 2), (0, 0, 2), (0, 1, 2), (0, 2, 2), (0, 0, 2)];
    for (buffer, third, digit) in launches {
        let mut encoder = rig.encoder();
        encoder.pipeline(&rig.kernels.push_digit).unwrap();
        encoder.bind(0, buffers[buffer].in_out().at(third * step)).unwrap();
        dispatch_over(encoder.constant::<u32>(1, digit).unwrap(), step);
        rig.submit(encoder.end());
        expected[buffer][third * step..][..step].iter_mut().for_each(|it| *it = 10 * *it + digit);
    }
    assert_eq!(buffers.each_ref().map(|it| rig.read(it)), expected);
}

pub(super) fn launches_at_many_offsets_can_be_under_way_together(rig: &Rig) {
    const PLACES: usize = 8;
    let device = rig.device();
    let step = offset_step(rig);
    // Enough that a real GPU falls behind.
    let is_fast = device.backend == "opencl" && device.architecture == Architecture::Discrete;
    let threads = if is_fast { 1 << 22 } else { PLACES * step };
    let mut random = 1_usize;
    for launches in [2, 3, 5, 12, 12, 12, 40, 300] {
        let x = rig.buffer::<u32>(threads + PLACES * step).unwrap();
        let mut expected = vec![0_u32; PLACES * step];
        rig.submit(x.fill(0));
        for digit in 1..=launches {
            random = random * 75 % 65_537;
            let (at, mut encoder) = (random % PLACES * step, rig.encoder());
            encoder.pipeline(&rig.kernels.push_digit).unwrap().bind(0, x.in_out().at(at)).unwrap();
            dispatch_over(encoder.constant::<u32>(1, digit).unwrap(), threads);
            rig.submit(encoder.end());
            expected[at..].iter_mut().for_each(|it| *it = it.wrapping_mul(10).wrapping_add(digit));
        }
        assert_eq!(rig.read(&x)[..expected.len()], expected, "{launches} launches");
    }
}

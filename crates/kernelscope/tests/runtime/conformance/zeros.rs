//! Memory that was never written holds zeros, whatever its allocation held before.

use crate::support::kernels::{GROUP, dispatch_over};
use crate::support::*;
use kernelscope::Kind;
use kernelscope::runtime::*;

/// A new buffer, in the pooled memory of one that was full of ones.
fn reused<T: Pod>(rig: &Rig, len: usize, storage: Storage, ones: T) -> Buffer<T> {
    let old = rig.buffer_in(len, storage).unwrap();
    rig.run(old.upload(&vec![ones; len]));
    drop(old);
    let pooled = rig.statistics().pooled_bytes;
    let new = rig.buffer_in(len, storage).unwrap();
    assert_eq!(rig.statistics().pooled_bytes + (len * size_of::<T>()) as u64, pooled);
    new
}

fn dirty(rig: &Rig) -> Buffer<u32> {
    reused(rig, LEN, Storage::Private, u32::MAX)
}

/// The zeroing commands since the last profile, and their bytes.
fn zeroed(rig: &Rig) -> Option<(u64, u64)> {
    let profile = rig.take_profile().unwrap();
    profile.statistics().operation(Kind::Fill, "zero").map(|it| (it.count, it.bytes.unwrap()))
}

/// A kernel that is declared to write all of `y`, and writes only its first threadgroup's elements.
fn write_the_start(rig: &Rig, x: &Buffer<u32>, y: &Buffer<u32>) -> Work {
    let mut encoder = rig.encoder();
    encoder.pipeline(&rig.kernels.affine).unwrap();
    encoder.bind(0, x.input()).unwrap().bind(1, y.output()).unwrap();
    dispatch_over(encoder.constant(2, 0_u32).unwrap().constant(3, 7_u32).unwrap(), GROUP);
    encoder.end().repeatable()
}

fn only_the_start() -> Vec<u32> {
    each(|i| if i < GROUP as u32 { 7 } else { 0 })
}

pub(super) fn no_reader_sees_leftovers(rig: &Rig) {
    assert_eq!(rig.read(&rig.blank()), [0; LEN]);
    for storage in [Storage::Private, Storage::Mirrored, Storage::Shared, Storage::Managed] {
        assert_eq!(rig.read(&reused(rig, LEN, storage, u32::MAX)), [0; LEN], "{storage:?}");
        let bytes = reused(rig, 37, storage, u8::MAX);
        rig.submit(bytes.upload_at(5, &[1; 3]));
        rig.submit(bytes.upload_at(16, &[1; 4]));
        let is_written = |at| (5..8).contains(&at) || (16..20).contains(&at);
        assert_eq!(rig.read(&bytes), Vec::from_iter((0..37).map(|at| u8::from(is_written(at)))));
    }

    let (x, from, to) = (rig.ramp(Storage::Private), dirty(rig), dirty(rig));
    rig.submit(from.upload_at(0, &[9]));
    rig.submit(from.copy_range_to(0..10, &to, 20));
    assert_eq!(rig.read(&to), each(|i| if i == 20 { 9 } else { 0 }));

    let (input, output) = (dirty(rig), dirty(rig));
    let (other, concurrent) =
        (rig.stream().unwrap(), rig.stream_with(Priority::Normal, Order::Concurrent).unwrap());
    concurrent.submit(rig.affine(&input, &to, 1, 3)).unwrap();
    other.submit(rig.affine(&input, &from, 1, 4)).unwrap();
    other.submit(write_the_start(rig, &x, &output)).unwrap();
    assert_eq!([rig.read(&to), rig.read(&from)], [[3; LEN], [4; LEN]]);
    assert_eq!(rig.read(&output), only_the_start());

    let (summed, mut graph) = (dirty(rig), Graph::new());
    graph.add("patch", &[], summed.upload_at(1, &[5]));
    graph.add("digit", &["patch"], rig.push_digit(&summed, 2));
    done(&rig.group("zeros").unwrap().run(graph).unwrap());
    assert_eq!(rig.read(&summed), each(|i| if i == 1 { 52 } else { 2 }));

    let old = rig.texture::<[u8; 4]>(5, 3).unwrap();
    rig.run(old.upload(&[[255; 4]; 15]));
    drop(old);
    assert_ne!(rig.statistics().pooled_bytes, 0);
    assert_eq!(rig.run(rig.texture::<[u8; 4]>(5, 3).unwrap().download()).value, [[0; 4]; 15]);
}

pub(super) fn only_what_is_read_unwritten_is_zeroed(rig: &Rig) {
    let [uploaded, filled, copied, chunked, half] = [(); 5].map(|()| dirty(rig));
    rig.submit(uploaded.upload(&[1; LEN]));
    rig.submit(filled.fill(1));
    rig.submit(filled.copy_to(&copied));
    for first in [192, 0, 128, 64] {
        rig.submit(chunked.upload_at(first, &[1; 64]));
        assert_eq!(rig.run(chunked.download_range(first..first + 64)).value, [1; 64]);
    }
    for buffer in [&uploaded, &filled, &copied, &chunked] {
        rig.submit(rig.push_digit(buffer, 2));
        assert_eq!(rig.read(buffer), [12; LEN]);
    }
    assert_eq!(zeroed(rig), None);

    let before = rig.statistics().operations;
    rig.submit(half.upload_at(0, &[1; LEN / 2]));
    (0..2).for_each(|digit| _ = rig.run(rig.push_digit(&half, digit)));
    assert_eq!((zeroed(rig), rig.statistics().operations - before), (Some((1, 512)), 3));

    let scattered = dirty(rig);
    (0..LEN).step_by(2).for_each(|at| _ = rig.submit(scattered.upload_at(at, &[1])));
    assert_eq!(rig.read(&scattered), each(|i| 1 - i % 2));
}

pub(super) fn no_failure_uncovers_leftovers(rig: &Rig) {
    let x = rig.ramp(Storage::Mirrored);
    for class in [ErrorClass::Transient, ErrorClass::Permanent, ErrorClass::DeviceLost] {
        for fault in [Fault::refuse(class), Fault::fail(class)] {
            let y = dirty(rig);
            rig.inject(fault.nth(1), Call::Zero);
            rig.submit(write_the_start(rig, &x, &y));
            assert_eq!(rig.read(&y), only_the_start(), "{class:?}");
            rig.stream.finish_timeout(PATIENCE).unwrap();
        }
    }

    // The kernel is on the device before the upload is known to have failed.
    let y = dirty(rig);
    rig.inject(Fault::fail(ErrorClass::Permanent).nth(1), Call::Upload);
    rig.submit(y.upload(&[1; LEN]));
    rig.submit(write_the_start(rig, &x, &y));
    assert_eq!(rig.read(&y), only_the_start());

    let partly = dirty(rig);
    rig.run(partly.upload_at(0, &[1]));
    rig.inject(Fault::fail(ErrorClass::Permanent).nth(1), Call::Zero);
    assert_fails!(rig.try_run(partly.download()), Error::ContentsLost { .. });

    let (unread, read, lost) = (dirty(rig), dirty(rig), rig.ramp(Storage::Private));
    rig.read(&read);
    rig.lose_device();
    // It leaves its ones in the pool, and in memory that the driver may give out again.
    drop(dirty(rig));
    rig.submit(write_the_start(rig, &x, &lost));
    assert_eq!(rig.read(&lost), only_the_start());
    assert_eq!([rig.read(&unread), rig.read(&read)], [[0; LEN]; 2]);
}

//! Uploads, downloads, copies and fills.

use crate::support::*;
use kernelscope::runtime::*;
use kernelscope::{AccessPattern, Segment};

/// Does the same to two buffers and to two vectors.
fn mimic<const SIZE: usize>(rig: &Rig, len: usize) {
    let mut random = fastrand::Rng::with_seed(SIZE as u64);
    let mut element = || -> [u8; SIZE] { std::array::from_fn(|_| random.u8(..)) };
    let mut a: Vec<_> = (0..len).map(|_| element()).collect();
    let (patch, mut b) = ([element(), element(), element()], vec![element(); len]);
    let (x, y) = (rig.buffer(len).unwrap(), rig.buffer(len).unwrap());

    rig.submit(x.upload(&a));
    rig.submit(y.fill(b[0]));
    rig.submit(x.upload_at(len - 3, &patch));
    a[len - 3..].copy_from_slice(&patch);
    rig.submit(x.copy_range_to(len - 11..len, &y, 5));
    b[5..16].copy_from_slice(&a[len - 11..]);
    assert!(rig.read(&x) == a && rig.read(&y) == b, "{len} elements of {SIZE} bytes");
    assert_eq!(rig.run(y.download_range(3..18)).value, b[3..18]);
    assert_eq!(rig.run(x.download_range(len - 1..len)).value, [patch[2]]);

    rig.submit(y.copy_to(&x));
    assert!(rig.read(&x) == b, "{len} elements of {SIZE} bytes");
}

pub(super) fn ranges_of_any_element_size_arrive_whole(rig: &Rig) {
    let sizes =
        [mimic::<1>, mimic::<2>, mimic::<3>, mimic::<4>, mimic::<8>, mimic::<12>, mimic::<16>];
    for size in sizes {
        // A discrete device stages the longer one in pinned memory.
        size(rig, 37);
        size(rig, 70_001);
    }
}

pub(super) fn every_storage_holds_what_is_written(rig: &Rig) {
    let all = [Storage::Private, Storage::Mirrored, Storage::Shared, Storage::Managed];
    for (digit, storage) in (1..).zip(all) {
        let (x, y) = (rig.ramp(storage), rig.buffer_in(LEN, storage).unwrap());
        rig.submit(rig.push_digit(&x, digit));
        rig.submit(x.upload_at(1, &[7]));
        rig.submit(y.fill(digit));
        assert_eq!(rig.read(&y), [digit; LEN], "{storage:?}");
        rig.submit(x.copy_to(&y));
        assert_eq!(rig.read(&y), each(|i| if i == 1 { 7 } else { 10 * i + digit }), "{storage:?}");
    }
}

pub(super) fn each_transfer_has_its_segment_and_pattern(rig: &Rig) {
    let (private, shared) = (rig.ramp(Storage::Private), rig.ramp(Storage::Shared));
    let image = rig.texture::<f32>(2, 2).unwrap();
    // The allocations are in an earlier profile.
    rig.take_profile().unwrap();
    rig.run(image.upload(&[1.0; 4]));
    rig.run(shared.fill(1));
    rig.run(shared.download());
    rig.run(shared.copy_to(&private));
    (1..4).for_each(|row| _ = rig.run(private.upload_at(row * 16, &[1; 4])));

    let profile = rig.take_profile().unwrap();
    let found = Vec::from_iter(profile.memory_operations().map(|it| it.unwrap().access));
    let segments = Vec::from_iter(found.iter().map(|it| it.segment.unwrap()));
    assert_eq!(segments[..3], [Segment::Image, Segment::Pinned, Segment::Pinned]);
    assert_eq!(segments[3..], [Segment::Global; 4]);
    assert_eq!(found[6].pattern, Some(AccessPattern::Strided));
}

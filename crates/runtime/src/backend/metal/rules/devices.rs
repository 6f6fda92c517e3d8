//! A device's limits, the choice of storage mode, and how to find a device again after it was
//! unplugged.

use crate::Storage;
use crate::backend::{Architecture, Layout, Limits, Shape};

/// The number of entries in a kernel's buffer table and in its threadgroup memory table. The
/// texture table is larger.
pub(crate) const SLOTS: usize = 31;

pub(crate) fn architecture(is_apple_silicon: bool, has_unified_memory: bool) -> Architecture {
    match (is_apple_silicon, has_unified_memory) {
        (_, false) => Architecture::Discrete,
        (true, true) => Architecture::AppleSilicon,
        (false, true) => Architecture::Integrated,
    }
}

/// Metal reports only these three limits. The others are the same on every Mac.
pub(crate) fn limits(
    architecture: Architecture,
    max_buffer_bytes: u64,
    max_threadgroup: [usize; 3],
    max_threadgroup_bytes: usize,
) -> Limits {
    Limits {
        max_buffer_bytes,
        max_texture_side: 16_384,
        max_arguments: SLOTS,
        max_constant_bytes: 4096,
        max_threadgroup,
        max_threadgroup_bytes,
        // Enough for any type, and on an Intel Mac for the `constant` address space.
        offset_alignment: if architecture == Architecture::AppleSilicon { 16 } else { 256 },
    }
}

/// Metal's storage modes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Mode {
    Shared,
    Managed,
    Private,
}

/// Private memory can be filled only by a blit, which an allocation must not wait for. So memory
/// with initial contents is managed, which is just as close to the device.
pub(crate) fn mode(layout: &Layout, has_contents: bool, architecture: Architecture) -> Mode {
    let is_private = !matches!(layout.storage, Storage::Shared | Storage::Managed);
    match layout.shape {
        _ if is_private && !has_contents => Mode::Private,
        // Only Apple's GPUs have shared textures.
        Shape::Texture { .. } => Mode::Managed,
        _ if layout.storage == Storage::Shared || architecture.has_unified_memory() => Mode::Shared,
        Shape::Buffer => Mode::Managed,
    }
}

/// Which of `listed` is `wanted`, by registry id and name. A GPU that is plugged in again has a new
/// id. A different model is not accepted, because the runtime's limits and profiles describe the
/// original device.
pub(crate) fn find(wanted: &(u64, String), listed: &[(u64, String)]) -> Option<usize> {
    let same = listed.iter().position(|it| it.0 == wanted.0);
    same.or_else(|| listed.iter().position(|it| it.1 == wanted.1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Format;
    use Architecture::*;

    #[test]
    fn memory_and_maker_give_the_architecture() {
        let found =
            [(true, true), (false, true), (false, false)].map(|it| architecture(it.0, it.1));
        assert_eq!(found, [AppleSilicon, Integrated, Discrete]);
        assert_eq!(found.map(|it| limits(it, 1, [1; 3], 1).offset_alignment), [16, 256, 256]);
    }

    #[test]
    fn contents_and_unified_memory_change_the_mode() {
        let texture = Shape::Texture { size: [1, 1], format: Format::R32Float };
        let cases = [
            (Shape::Buffer, Storage::Private, false, [Mode::Private, Mode::Private]),
            (Shape::Buffer, Storage::Private, true, [Mode::Shared, Mode::Managed]),
            (Shape::Buffer, Storage::Shared, false, [Mode::Shared, Mode::Shared]),
            (Shape::Buffer, Storage::Managed, false, [Mode::Shared, Mode::Managed]),
            (texture, Storage::Private, false, [Mode::Private, Mode::Private]),
            (texture, Storage::Private, true, [Mode::Managed, Mode::Managed]),
            (texture, Storage::Shared, false, [Mode::Managed, Mode::Managed]),
        ];
        for (shape, storage, has_contents, modes) in cases {
            let layout = Layout { bytes: 4, shape, storage };
            let found = [Integrated, Discrete].map(|it| mode(&layout, has_contents, it));
            assert_eq!(found, modes, "{layout:?}, {has_contents}");
        }
    }

    #[test]
    fn a_device_is_found_by_its_id_and_then_by_its_model() {
        let listed = [(1, "a".into()), (2, "b".into()), (3, "b".into())];
        let found = [(3, "b"), (9, "b"), (9, "c")].map(|it| find(&(it.0, it.1.into()), &listed));
        assert_eq!(found, [Some(2), Some(1), None]);
    }
}

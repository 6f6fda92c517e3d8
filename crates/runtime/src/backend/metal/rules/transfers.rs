//! Which copies and fills a blit can do, and how kernels do the rest.

/// The most bytes of one dispatch, so that its kernel can count in 32 bits.
const PIECE: usize = 1 << 30;
/// A binding offset alignment that every device accepts.
const BINDING_ALIGNMENT: usize = 256;

/// On macOS a blit's offsets and size must be multiples of 4.
pub(crate) fn can_blit(from: usize, to: usize, bytes: usize) -> bool {
    (from | to | bytes).is_multiple_of(4)
}

/// The byte that a blit can fill with in place of `pattern`.
pub(crate) fn blit_value(pattern: &[u8], bytes: usize) -> Option<u8> {
    let first = *pattern.first()?;
    (can_blit(0, 0, bytes) && pattern.iter().all(|&it| it == first)).then_some(first)
}

/// A pattern of 1, 2, 4, 8 or 16 bytes, repeated to 16.
pub(crate) fn widened(pattern: &[u8]) -> [u8; 16] {
    std::array::from_fn(|at| pattern[at % pattern.len()])
}

/// One dispatch's part of a transfer. Each pair holds the source's value and the destination's.
#[derive(Debug, Eq, PartialEq)]
pub(crate) struct Piece {
    /// The offsets at which the buffers are bound.
    pub(crate) offsets: [usize; 2],
    /// The distance from each binding offset to the first byte.
    pub(crate) skips: [u32; 2],
    pub(crate) bytes: u32,
}

pub(crate) fn pieces(starts: [usize; 2], bytes: usize) -> impl Iterator<Item = Piece> {
    let skips = starts.map(|start| start % BINDING_ALIGNMENT);
    (0..bytes).step_by(PIECE).map(move |done| Piece {
        offsets: [0, 1].map(|side| starts[side] - skips[side] + done),
        skips: skips.map(|it| it as u32),
        bytes: PIECE.min(bytes - done) as u32,
    })
}

/// The size of the staging buffer for `bytes`. Rounding to a few sizes makes reuse likely, and
/// wastes less than a quarter.
pub(crate) fn staging_size(bytes: usize) -> Option<usize> {
    bytes.max(1).checked_next_multiple_of((bytes.checked_next_power_of_two()? / 8).max(4096))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blit_needs_whole_words_and_one_byte_to_fill_with() {
        let copies = [(4, 8, 12), (1, 8, 12), (4, 2, 12), (4, 8, 13)];
        assert_eq!(copies.map(|it| can_blit(it.0, it.1, it.2)), [true, false, false, false]);
        let fills = [(&[7, 7][..], 8), (&[7, 7], 6), (&[7, 8], 8)];
        assert_eq!(fills.map(|it| blit_value(it.0, it.1)), [Some(7), None, None]);
        assert_eq!(widened(&[1, 2, 3, 4]), [1, 2, 3, 4].repeat(4)[..]);
    }

    #[test]
    fn pieces_are_bound_at_aligned_offsets_and_cover_every_byte() {
        let expected = [
            Piece { offsets: [256, 5 << 30], skips: [1, 255], bytes: 1 << 30 },
            Piece { offsets: [256 + PIECE, 6 << 30], skips: [1, 255], bytes: 3 },
        ];
        assert_eq!(pieces([257, (5 << 30) + 255], PIECE + 3).collect::<Vec<_>>(), expected);
        assert_eq!(pieces([0, 0], PIECE).count(), 1);
    }

    #[test]
    fn staging_sizes_are_few_and_never_too_small() {
        let sizes = [0, 4097, (1 << 20) + 1, usize::MAX].map(staging_size);
        assert_eq!(sizes, [Some(4096), Some(8192), Some(5 << 18), None]);
    }
}

//! Bit-packs a block of signed 64-bit numbers as their minimum and each number's offset from it.
//!
//! The block is the minimum (zigzag LEB128), a byte with the width in bits, and the offsets at that
//! width, lowest bit first, padded to a byte. Existing bit-packing crates support only 32 bits.

use kernelscope_record::varint;

/// Blocks are small, so that one outlier widens few neighbours.
pub(super) const BLOCK: usize = 16;

#[inline]
pub(super) fn put(out: &mut Vec<u8>, values: &[u64; BLOCK]) {
    let least = values.iter().map(|&value| value as i64).min().unwrap_or(0) as u64;
    let spread = values.iter().fold(0, |bits, value| bits | value.wrapping_sub(least));
    let width = 64 - spread.leading_zeros() as usize;
    varint::put(out, varint::zigzag(least));
    out.push(width as u8);
    if width == 0 {
        return;
    }
    let start = out.len();
    out.resize(start + 8 * BLOCK + 8, 0);
    let packed = &mut out[start..];
    // Up to seven bits are pending from the previous value, so a wide value is written in two
    // halves.
    let (mut held, mut bits, mut at) = (0, 0, 0);
    let mut add = |distance: u64, width: usize| {
        held |= distance << bits;
        packed[at..at + 8].copy_from_slice(&held.to_le_bytes());
        bits += width;
        (at, held, bits) = (at + bits / 8, held >> (bits & !7), bits & 7);
    };
    let distances = values.map(|value| value.wrapping_sub(least));
    match width {
        ..=14 => distances.as_chunks().0.iter().for_each(|[a, b, c, d]| {
            add(a | b << width | c << (2 * width) | d << (3 * width), 4 * width);
        }),
        15..=56 => distances.into_iter().for_each(|distance| add(distance, width)),
        _ => distances.into_iter().for_each(|distance| {
            add(distance & 0xffff_ffff, 32);
            add(distance >> 32, width - 32);
        }),
    }
    out.truncate(start + BLOCK / 8 * width);
}

#[inline]
pub(super) fn take(input: &mut &[u8], values: &mut [u64; BLOCK]) -> Option<()> {
    let least = varint::unzigzag(varint::take(input)?);
    let width = usize::from(*input.split_off_first().filter(|&&width| width <= 64)?);
    if width == 0 {
        *values = [least; BLOCK];
        return Some(());
    }
    let whole = *input;
    let packed = input.split_off(..BLOCK / 8 * width)?;
    let mask = ((1u128 << width) - 1) as u64;
    // Loads run past the block, so near the end of the input they come from a copy.
    let mut padded;
    let window: &[u8; 8 * BLOCK + 16] = match whole.first_chunk() {
        Some(window) => window,
        None => {
            padded = [0; 8 * BLOCK + 16];
            padded[..packed.len()].copy_from_slice(packed);
            &padded
        }
    };
    for (index, value) in values.iter_mut().enumerate() {
        let (bytes, shift) = (&window[index * width / 8..], index * width % 8);
        let distance = match width {
            ..=56 => u64::from_le_bytes(*bytes.first_chunk()?) >> shift,
            _ => (u128::from_le_bytes(*bytes.first_chunk()?) >> shift) as u64,
        };
        *value = least.wrapping_add(distance & mask);
    }
    Some(())
}

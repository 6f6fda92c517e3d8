//! Reads Python's `str` objects.

use super::layout::ObjectLayout;

/// Where a string's characters are.
#[derive(Clone, Copy)]
pub struct Characters {
    /// The first character.
    pub address: usize,
    /// The size of all characters.
    pub size_bytes: usize,
    /// The bytes of each character: 1, 2 or 4.
    pub width: usize,
}

impl Characters {
    /// Locates the characters of the `str` at `string`. `word` reads an aligned word.
    pub fn of(
        layout: &ObjectLayout,
        string: usize,
        mut word: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Self> {
        let state = word(string + layout.str_state)? >> layout.str_kind_bit;
        let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
        let address = match (is_compact, is_ascii) {
            (true, true) => string + layout.ascii_size,
            (true, false) => string + layout.compact_size,
            (false, _) => word(string + layout.compact_size)?,
        };
        let size_bytes = word(string + layout.str_length)?.checked_mul(width)?;
        (width.is_power_of_two() && address != 0).then_some(Self { address, size_bytes, width })
    }
}

/// Converts characters of `width` bytes each to UTF-8.
///
/// Python keeps each byte of a file name that it could not decode as a surrogate, so those become bytes again.
pub fn decode(characters: &[u8], width: usize) -> String {
    let mut text = Vec::with_capacity(characters.len());
    for character in characters.chunks_exact(width) {
        let mut code = [0; 4];
        code[..width].copy_from_slice(character);
        match u32::from_le_bytes(code) {
            escaped @ 0xdc80..=0xdcff => text.push(escaped as u8),
            code => {
                let character = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
                text.extend(character.encode_utf8(&mut [0; 4]).bytes());
            }
        }
    }
    String::from_utf8_lossy(&text).into_owned()
}

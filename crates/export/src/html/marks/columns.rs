//! Lists of whole numbers, in a form that deflates well. `page/timeline/unpack.js` reads them.
//!
//! A number is zigzag-encoded, and then cut into groups of seven bits, the lowest first. A group's byte has its high bit
//! set if more groups follow. The low bits of a time are noise and the high bits are not, so the first bytes, the second
//! bytes and all later bytes go to three *planes*, which deflate apart.

#[derive(Default)]
pub(super) struct Column {
    pub(super) planes: [Vec<u8>; 3],
}

impl Column {
    #[inline]
    pub(super) fn push(&mut self, number: i64) {
        let (mut rest, mut plane) = (((number << 1) ^ (number >> 63)) as u64, 0);
        while rest >= 0x80 {
            self.planes[plane].push(rest as u8 | 0x80);
            (rest, plane) = (rest >> 7, (plane + 1).min(2));
        }
        self.planes[plane].push(rest as u8);
    }

    /// Adds a count, a size or an index. An absent one is -1.
    pub(super) fn push_unsigned(&mut self, number: Option<u64>) {
        self.push(number.map_or(-1, |it| i64::try_from(it).unwrap_or(i64::MAX)));
    }
}

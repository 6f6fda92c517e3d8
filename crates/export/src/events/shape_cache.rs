//! Caches the encoded parts of a row or a label that are the same for every event of one [`Shape`].

use kernelscope_analysis::timeline::{Entry, Shape};
use rustc_hash::FxHashMap;
use std::io;

/// Holds two parts for each shape, and is emptied when it outgrows `MAX_BYTES`.
#[derive(Default)]
pub(super) struct ShapeCache<const MAX_BYTES: usize> {
    /// The offsets in `bytes` of the first part, of the second part, and of the second part's end.
    offsets: FxHashMap<Shape, [usize; 3]>,
    bytes: Vec<u8>,
    selected: [usize; 3],
}

impl<const MAX_BYTES: usize> ShapeCache<MAX_BYTES> {
    /// Selects the parts of `entry`. For a new shape, `encode` appends both and returns the second part's offset.
    #[inline]
    pub(super) fn select(
        &mut self,
        entry: &Entry<'_>,
        encode: impl FnOnce(&mut Vec<u8>) -> io::Result<usize>,
    ) -> io::Result<()> {
        let shape = entry.shape();
        if let Some(&offsets) = shape.and_then(|shape| self.offsets.get(&shape)) {
            self.selected = offsets;
            return Ok(());
        }
        if self.bytes.len() > MAX_BYTES {
            self.offsets.clear();
            self.bytes.clear();
        }
        self.selected = [self.bytes.len(), encode(&mut self.bytes)?, self.bytes.len()];
        self.offsets.extend(shape.map(|shape| (shape, self.selected)));
        Ok(())
    }

    /// The selected parts.
    #[inline]
    pub(super) fn parts(&self) -> [&[u8]; 2] {
        let [start, middle, end] = self.selected;
        [&self.bytes[start..middle], &self.bytes[middle..end]]
    }
}

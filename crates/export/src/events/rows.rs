//! Turns a timeline into rows of text.

use super::columns::{Cell, visit_context, visit_identity, visit_times};
use super::relay::{self, BLOCK_BYTES, Deliver};
use super::{Input, Stopped};
use kernelscope_analysis::timeline::{Entry, Shape};
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// The most text that is remembered of the shapes seen.
const REMEMBERED_BYTES: usize = 16 << 20;

/// How one format spells a row.
pub(super) trait Dialect {
    /// What comes before the first row, and before each of the others.
    const OPENINGS: [&[u8]; 2];
    /// Appends a field, and a comma.
    fn field(out: &mut Vec<u8>, entry: &Entry<'_>, key: &str, cell: Cell<'_>) -> io::Result<()>;
    /// Appends the memory fields and the ids, and ends the row.
    fn finish(out: &mut Vec<u8>, entry: &Entry<'_>) -> io::Result<()>;
}

/// Most of a row is the same for every launch of a kernel, so that part is spelt once.
#[derive(Default)]
struct Remembered {
    /// Where a shape's identity begins, where its context does, and where that ends.
    places: FxHashMap<Shape, [usize; 3]>,
    text: Vec<u8>,
}

impl Remembered {
    #[inline]
    fn parts<D: Dialect>(&mut self, entry: &Entry<'_>) -> io::Result<[&[u8]; 2]> {
        let shape = entry.shape();
        let [start, middle, end] = match shape.and_then(|shape| self.places.get(&shape)) {
            Some(&place) => place,
            None => {
                if self.text.len() > REMEMBERED_BYTES {
                    self.places.clear();
                    self.text.clear();
                }
                let (start, text) = (self.text.len(), &mut self.text);
                visit_identity(entry, |key, cell| D::field(text, entry, key, cell))?;
                let middle = text.len();
                visit_context(entry, |key, cell| D::field(text, entry, key, cell))?;
                let place = [start, middle, text.len()];
                self.places.extend(shape.map(|shape| (shape, place)));
                place
            }
        };
        Ok([&self.text[start..middle], &self.text[middle..end]])
    }
}

fn spell<D: Dialect>(
    Input { traces, timeline, .. }: &mut Input<'_>,
    deliver: Deliver<'_, Vec<u8>>,
) -> Result<(), Stopped> {
    let (mut remembered, mut block, mut opening) =
        (Remembered::default(), Vec::new(), D::OPENINGS[0]);
    while let Some(entry) = timeline.next(traces)? {
        let [identity, context] = remembered.parts::<D>(&entry)?;
        block.extend_from_slice(std::mem::replace(&mut opening, D::OPENINGS[1]));
        block.extend_from_slice(identity);
        visit_times(&entry, |key, cell| D::field(&mut block, &entry, key, cell))?;
        block.extend_from_slice(context);
        D::finish(&mut block, &entry)?;
        if block.len() >= BLOCK_BYTES {
            deliver(&mut block)?;
        }
    }
    deliver(&mut block)
}

pub(super) fn write<D: Dialect>(out: &mut dyn Write, input: Input<'_>) -> Result<(), Stopped> {
    relay::bytes(out, input, spell::<D>)
}

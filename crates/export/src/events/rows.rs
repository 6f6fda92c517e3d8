//! Writes events as rows of text, for CSV and JSON.

use super::columns::{Cell, visit_context, visit_identity, visit_times};
use super::pipeline::{self, BLOCK_BYTES};
use super::shape_cache::ShapeCache;
use super::stacks::{NewStacks, WrittenStacks};
use super::{Input, Stopped};
use kernelscope_analysis::sites::StackNumber;
use kernelscope_analysis::timeline::Entry;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry as Slot;
use std::io::{self, Write};

/// How one format writes a row.
pub(super) trait Dialect {
    /// The text before the first row, and the text before each later row.
    const ROW_PREFIXES: [&[u8]; 2];
    /// Appends a field, and a comma.
    fn field(out: &mut Vec<u8>, entry: &Entry<'_>, key: &str, cell: Cell<'_>) -> io::Result<()>;
    /// Appends the fields about the event's stacks, each with a comma.
    fn callers(out: &mut Vec<u8>, entry: &Entry<'_>, new: NewStacks) -> io::Result<()>;
    /// Appends the memory fields, the ids and the fields in `callers`, and ends the row.
    fn finish(out: &mut Vec<u8>, entry: &Entry<'_>, callers: &[u8]) -> io::Result<()>;
}

/// The fields about stacks, formatted once for each stack.
#[derive(Default)]
struct CallerFields {
    known: FxHashMap<[Option<StackNumber>; 2], Vec<u8>>,
    written: WrittenStacks,
    first: Vec<u8>,
}

impl CallerFields {
    #[inline]
    fn of<D: Dialect>(&mut self, entry: &Entry<'_>) -> io::Result<&[u8]> {
        match self.known.entry([entry.callers().stack, entry.callers().call_stack]) {
            Slot::Occupied(slot) => Ok(slot.into_mut()),
            Slot::Vacant(slot) => {
                D::callers(slot.insert(Vec::new()), entry, NewStacks::default())?;
                self.first.clear();
                D::callers(&mut self.first, entry, self.written.take_new(entry))?;
                Ok(&self.first)
            }
        }
    }
}

pub(super) fn write<D: Dialect>(out: &mut dyn Write, input: Input<'_>) -> Result<(), Stopped> {
    pipeline::write_blocks(out, input, |events, deliver| {
        // Most of a row is the same for every launch of a kernel, so that text is formatted once.
        let mut cache = ShapeCache::<{ 16 << 20 }>::default();
        let mut callers = CallerFields::default();
        let (mut block, mut prefix) = (Vec::new(), D::ROW_PREFIXES[0]);
        while let Some(entry) = &events.next_event()? {
            cache.select(entry, |text| {
                visit_identity(entry, |key, cell| D::field(text, entry, key, cell))?;
                let context_start = text.len();
                visit_context(entry, |key, cell| D::field(text, entry, key, cell))?;
                Ok(context_start)
            })?;
            let [identity, context] = cache.parts();
            block.extend_from_slice(std::mem::replace(&mut prefix, D::ROW_PREFIXES[1]));
            block.extend_from_slice(identity);
            visit_times(entry, |key, cell| D::field(&mut block, entry, key, cell))?;
            block.extend_from_slice(context);
            D::finish(&mut block, entry, callers.of::<D>(entry)?)?;
            if block.len() >= BLOCK_BYTES {
                deliver(&mut block)?;
            }
        }
        deliver(&mut block)
    })
}

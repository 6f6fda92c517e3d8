//! Collects one row group in memory. Cells that follow from an event's shape are stored once for each shape.
//!
//! Every value is stored as one word: an integer, a float's bits, 0 or 1, or an index into the group's [`Pool`].

use crate::events::columns::{
    self, CALLERS, COLLECTIVE, CONTEXT, Cell, IDENTITY, IDS, MEMORY, SITE, STACKS, TIMES,
};
use crate::events::json::put_metadata;
use crate::events::stacks::WrittenStacks;
use kernelscope_analysis::timeline::{Entry, Shape};
use kernelscope_trace::Interner;
use kernelscope_trace::attributes::Value;
use parquet::data_type::ByteArray;
use rustc_hash::FxHashMap;
use std::io;
use std::ops::Range;

const MAX_ROWS: usize = 1 << 17;
/// A group ends early at this size if its events all differ, for example in their metadata.
const MAX_SHAPE_BYTES: usize = 16 << 20;
/// About what a pooled value takes besides its content.
const OVERHEAD_BYTES: usize = 96;

/// The columns that have one cell for each shape. The extra one is `origin_unix_ns`.
const SHAPE_COLUMNS: usize =
    IDENTITY.len() + CONTEXT.len() + SITE.len() + CALLERS.len() + COLLECTIVE.len() + 1;

/// The distinct texts and lists. A list is stored as the little-endian bytes of its elements.
#[derive(Default)]
pub(super) struct Pool {
    pub(super) values: Vec<ByteArray>,
    numbers: Interner<Vec<u8>>,
    bytes: usize,
}

impl Pool {
    fn intern(&mut self, value: &[u8]) -> i64 {
        let index = self.numbers.intern(value) as usize - 1;
        if index == self.values.len() {
            self.bytes += 2 * value.len() + OVERHEAD_BYTES;
            self.values.push(value.into());
        }
        index as i64
    }

    /// The word for a cell, or `None` for a null.
    #[inline(always)]
    fn word(&mut self, entry: &Entry<'_>, cell: Cell<'_>) -> io::Result<Option<i64>> {
        Ok(match cell {
            Cell::Absent => None,
            Cell::Value(Value::Signed(number)) => Some(number),
            // A number that does not fit is null, because a wrapped or capped number would look valid.
            Cell::Value(Value::Unsigned(number)) => number.try_into().ok(),
            Cell::Value(Value::Float(number)) => Some(number.to_bits() as i64),
            Cell::Value(Value::Bool(truth)) => Some(truth.into()),
            Cell::Value(Value::Text(text)) => Some(self.intern(text.as_bytes())),
            Cell::Value(Value::List(list)) => {
                Some(self.intern(&Vec::from_iter(list.iter().flat_map(|it| it.to_le_bytes()))))
            }
            Cell::Metadata => {
                let mut json = Vec::new();
                put_metadata(&mut json, entry)?;
                Some(self.intern(&json))
            }
        })
    }
}

/// One column's cells, laid out as the Parquet writer takes them. Adding a null costs nothing.
pub(super) struct Column {
    /// Parquet's definition level for each row: 1 if the row has a value, or else 0.
    pub(super) levels: Vec<i16>,
    pub(super) words: Vec<i64>,
}

impl Default for Column {
    fn default() -> Self {
        Self { levels: vec![0; MAX_ROWS], words: Vec::new() }
    }
}

impl Column {
    #[inline(always)]
    pub(super) fn push(&mut self, row: usize, word: Option<i64>) {
        if let Some(word) = word {
            self.levels[row] = 1;
            self.words.push(word);
        }
    }

    #[inline]
    pub(super) fn fill(&mut self, rows: Range<usize>, word: Option<i64>) {
        if let Some(word) = word {
            self.words.resize(self.words.len() + rows.len(), word);
            self.levels[rows].fill(1);
        }
    }

    pub(super) fn clear(&mut self) {
        self.levels.fill(0);
        self.words.clear();
    }
}

#[derive(Default)]
pub(super) struct Group {
    /// The columns that have one cell for each row.
    pub(super) row_columns: [Column; TIMES.len() + MEMORY.len() + IDS.len() + STACKS.len()],
    /// The cells of each shape.
    pub(super) shapes: Vec<[Option<i64>; SHAPE_COLUMNS]>,
    /// Each run of rows that have one shape: the index in `shapes`, and the rows.
    pub(super) runs: Vec<(usize, Range<usize>)>,
    pub(super) rows: usize,
    pub(super) pool: Pool,
    shape_indices: FxHashMap<Shape, usize>,
    last_shape: Option<Shape>,
}

impl Group {
    pub(super) fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.pool.bytes + size_of_val(&*self.shapes) >= MAX_SHAPE_BYTES
    }

    pub(super) fn clear(&mut self) {
        self.row_columns.iter_mut().for_each(Column::clear);
        self.shapes.clear();
        self.runs.clear();
        self.shape_indices.clear();
        (self.pool, self.rows, self.last_shape) = Default::default();
    }

    #[inline]
    pub(super) fn add(
        &mut self,
        entry: &Entry<'_>,
        origin_unix_ns: Option<u64>,
        written: &mut WrittenStacks,
    ) -> io::Result<()> {
        let (row, shape) = (self.rows, entry.shape());
        self.rows += 1;
        match self.runs.last_mut() {
            Some((_, rows)) if shape.is_some() && shape == self.last_shape => rows.end += 1,
            _ => {
                let known = shape.and_then(|shape| self.shape_indices.get(&shape).copied());
                let index =
                    known.map_or_else(|| self.add_shape(entry, origin_unix_ns, written), Ok)?;
                self.runs.push((index, row..row + 1));
                self.last_shape = shape;
            }
        }
        let (times, rest) = self.row_columns.split_at_mut(TIMES.len());
        let (memory, ids) = rest.split_at_mut(MEMORY.len());
        columns::visit_times(entry, filler(times, row, &mut self.pool, entry))?;
        if let Some(access) = entry.access {
            columns::visit_memory(access, filler(memory, row, &mut self.pool, entry))?;
        }
        columns::visit_ids(entry, filler(ids, row, &mut self.pool, entry))
    }

    #[inline(never)]
    fn add_shape(
        &mut self,
        entry: &Entry<'_>,
        origin_unix_ns: Option<u64>,
        written: &mut WrittenStacks,
    ) -> io::Result<usize> {
        // A stack's first row is always the first row of a shape.
        let stacks = &mut self.row_columns[TIMES.len() + MEMORY.len() + IDS.len()..];
        columns::visit_stacks(
            written.take_new(entry),
            filler(stacks, self.rows - 1, &mut self.pool, entry),
        )?;
        let (mut cells, mut next) = ([None; SHAPE_COLUMNS], 0);
        let mut push = |_, cell: Cell<'_>| {
            cells[next] = self.pool.word(entry, cell)?;
            next += 1;
            Ok(())
        };
        columns::visit_identity(entry, &mut push)?;
        columns::visit_context(entry, &mut push)?;
        columns::visit_site(entry, &mut push)?;
        columns::visit_callers(entry, &mut push)?;
        columns::visit_collective(entry.collective(), &mut push)?;
        push("origin_unix_ns", origin_unix_ns.into())?;
        let index = self.shapes.len();
        self.shapes.push(cells);
        self.shape_indices.extend(entry.shape().map(|shape| (shape, index)));
        Ok(index)
    }
}

/// A visitor that puts each cell in the next of `columns`. A closure passed by reference would not be inlined.
#[inline(always)]
fn filler(
    columns: &mut [Column],
    row: usize,
    pool: &mut Pool,
    entry: &Entry<'_>,
) -> impl FnMut(&'static str, Cell<'_>) -> io::Result<()> {
    let mut next = 0;
    #[inline(always)]
    move |_, cell| {
        columns[next].push(row, pool.word(entry, cell)?);
        next += 1;
        Ok(())
    }
}

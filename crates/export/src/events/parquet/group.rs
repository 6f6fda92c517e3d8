//! Gathers one row group in memory. What follows from an event's shape is kept once for all of that shape.

use super::schema::{Per, columns};
use crate::events::columns::{
    CONTEXT, Cell, IDENTITY, MEMORY, TIMES, visit_context, visit_identity, visit_ids, visit_memory,
    visit_times,
};
use crate::events::json::put_metadata;
use kernelscope_analysis::timeline::{Entry, Shape};
use kernelscope_trace::attributes::Value;
use parquet::data_type::ByteArray;
use rustc_hash::FxHashMap;
use std::io;

const MOST_ROWS: usize = 1 << 17;
/// Events that all differ, in their metadata for example, end a group at this size.
const MOST_SHARED_BYTES: usize = 16 << 20;
/// About what a text or a list takes besides its content.
const OVERHEAD_BYTES: usize = 96;

/// A cell that outlives its event. Texts and lists are positions in the group's [`Pool`].
#[derive(Clone, Copy, Debug)]
pub(super) enum Kept {
    Null,
    Integer(i64),
    Float(f64),
    Bool(bool),
    Text(usize),
    List(usize),
}

#[derive(Default)]
pub(super) struct Pool {
    pub(super) texts: Vec<ByteArray>,
    pub(super) lists: Vec<Vec<u64>>,
    positions: FxHashMap<Vec<u8>, usize>,
    bytes: usize,
}

impl Pool {
    fn text(&mut self, text: &[u8]) -> Kept {
        Kept::Text(self.positions.get(text).copied().unwrap_or_else(|| {
            self.bytes += 2 * text.len() + OVERHEAD_BYTES;
            self.positions.insert(text.into(), self.texts.len());
            self.texts.push(text.to_vec().into());
            self.texts.len() - 1
        }))
    }

    #[inline(always)]
    fn keep(&mut self, entry: &Entry<'_>, cell: Cell<'_>) -> io::Result<Kept> {
        Ok(match cell {
            Cell::Absent => Kept::Null,
            Cell::Value(Value::Signed(number)) => Kept::Integer(number),
            // Wrapped or capped, it would pass for another number.
            Cell::Value(Value::Unsigned(it)) => it.try_into().map_or(Kept::Null, Kept::Integer),
            Cell::Value(Value::Float(number)) => Kept::Float(number),
            Cell::Value(Value::Bool(truth)) => Kept::Bool(truth),
            Cell::Value(Value::Text(text)) => self.text(text.as_bytes()),
            Cell::Value(Value::List(list)) => {
                self.bytes += size_of_val(&*list) + OVERHEAD_BYTES;
                self.lists.push(list.into_owned());
                Kept::List(self.lists.len() - 1)
            }
            Cell::Metadata => {
                let mut json = Vec::new();
                put_metadata(&mut json, entry)?;
                self.text(&json)
            }
        })
    }
}

pub(super) struct Group {
    /// The columns that have a cell for each row, and those that have one for each shape.
    pub(super) own: Vec<Vec<Kept>>,
    pub(super) shared: Vec<Vec<Kept>>,
    /// Each row's position in the shared columns.
    pub(super) shapes: Vec<u32>,
    pub(super) pool: Pool,
    positions: FxHashMap<Shape, u32>,
}

impl Default for Group {
    fn default() -> Self {
        let empty = |per| columns().filter(|it| it.2 == per).map(|_| Vec::new()).collect();
        let (shapes, pool, positions) = Default::default();
        Self { own: empty(Per::Row), shared: empty(Per::Shape), shapes, pool, positions }
    }
}

impl Group {
    pub(super) fn rows(&self) -> usize {
        self.shapes.len()
    }

    pub(super) fn is_full(&self) -> bool {
        let cells = self.shared.len() * self.shared[0].len();
        self.rows() >= MOST_ROWS || self.pool.bytes + cells * size_of::<Kept>() >= MOST_SHARED_BYTES
    }

    pub(super) fn clear(&mut self) {
        self.own.iter_mut().chain(&mut self.shared).for_each(Vec::clear);
        self.shapes.clear();
        self.positions.clear();
        self.pool = Pool::default();
    }

    #[inline]
    pub(super) fn add(&mut self, entry: &Entry<'_>, origin_unix_ns: Option<u64>) -> io::Result<()> {
        let shape = entry.shape();
        let position = match shape.and_then(|shape| self.positions.get(&shape)) {
            Some(&position) => position,
            None => {
                let position = self.shared[0].len() as u32;
                let (identity, rest) = self.shared.split_at_mut(IDENTITY.len());
                let (context, origin) = rest.split_at_mut(CONTEXT.len());
                visit_identity(entry, filler(identity, &mut self.pool, entry))?;
                visit_context(entry, filler(context, &mut self.pool, entry))?;
                origin[0].push(self.pool.keep(entry, origin_unix_ns.into())?);
                self.positions.extend(shape.map(|shape| (shape, position)));
                position
            }
        };
        self.shapes.push(position);
        let (times, rest) = self.own.split_at_mut(TIMES.len());
        let (memory, ids) = rest.split_at_mut(MEMORY.len());
        visit_ids(entry, filler(ids, &mut self.pool, entry))?;
        visit_times(entry, filler(times, &mut self.pool, entry))?;
        visit_memory(entry.access.unwrap_or_default(), filler(memory, &mut self.pool, entry))
    }
}

/// A visitor that adds each cell to the next of `columns`. Behind a reference it would not be inlined.
#[inline(always)]
fn filler(
    columns: &mut [Vec<Kept>],
    pool: &mut Pool,
    entry: &Entry<'_>,
) -> impl FnMut(&'static str, Cell<'_>) -> io::Result<()> {
    let mut next = 0;
    #[inline(always)]
    move |_, cell| {
        columns[next].push(pool.keep(entry, cell)?);
        next += 1;
        Ok(())
    }
}

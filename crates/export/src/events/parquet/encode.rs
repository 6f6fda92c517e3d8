//! Encodes a row group as Parquet's column chunks.

use super::group::{Column, Group};
use super::schema::{self, Per};
use crate::events::columns::ColumnType;
use bytes::Bytes;
use parquet::column::writer::{
    ColumnCloseResult, ColumnWriter, ColumnWriterImpl, get_column_writer,
};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use rustc_hash::FxHashMap;

type File = SerializedFileWriter<Vec<u8>>;

const BATCH_ROWS: usize = 1024;

/// The row count and the value of a column in which every row has the same cell.
type Constant = (usize, Option<Vec<u8>>);

/// Most columns are constant within a row group, such as the host, the device and all-null columns.
/// The encoder reuses such a column's encoded chunk for as long as the column stays the same.
#[derive(Default)]
pub(super) struct Encoder {
    /// The latest constant chunk, by the column's index.
    constants: FxHashMap<usize, (Constant, Bytes, ColumnCloseResult)>,
    /// A per-shape column, expanded to one cell for each row.
    expanded: Column,
}

impl Encoder {
    /// Appends `group` to `file`, and flushes the file.
    pub(super) fn write(&mut self, file: &mut File, group: &Group) -> Result<()> {
        let descriptors = file.schema_descr().clone();
        let mut row_group = file.next_row_group()?;
        for (index, (column_type, per)) in schema::layout().enumerate() {
            let constant = constant(group, column_type, per);
            let cached =
                self.constants.get(&index).filter(|(key, ..)| Some(key) == constant.as_ref());
            if let Some((_, bytes, metadata)) = cached {
                row_group.append_column(bytes, metadata.clone())?;
                continue;
            }
            let column = match per {
                Per::Row(position) => &group.row_columns[position],
                Per::Shape(position) => {
                    self.expanded.clear();
                    for (shape, rows) in &group.runs {
                        self.expanded.fill(rows.clone(), group.shapes[*shape][position]);
                    }
                    &self.expanded
                }
            };
            // The range of a text column that varies is slow to find, and seldom lets a query skip the group.
            let properties =
                schema::properties(column_type != ColumnType::Text || constant.is_some());
            let mut sink = TrackedWrite::new(Vec::new());
            let pages = Box::new(SerializedPageWriter::new(&mut sink));
            let mut writer = get_column_writer(descriptors.column(index), properties, pages);
            write_column(&mut writer, column, group)?;
            let metadata = writer.close()?;
            let bytes = Bytes::from(sink.into_inner()?);
            row_group.append_column(&bytes, metadata.clone())?;
            self.constants.extend(constant.map(|key| (index, (key, bytes, metadata))));
        }
        row_group.close()?;
        Ok(file.flush()?)
    }
}

/// A column's content, if the column is constant.
fn constant(group: &Group, column_type: ColumnType, per: Per) -> Option<Constant> {
    let word = match per {
        Per::Row(position) => group.row_columns[position].words.is_empty().then_some(None)?,
        Per::Shape(position) => {
            let first = group.shapes.first()?[position];
            group.shapes.iter().all(|cells| cells[position] == first).then_some(first)?
        }
    };
    // An index into the pool means nothing in the next group.
    let value = word.map(|word| match column_type {
        ColumnType::Text | ColumnType::List => group.pool.values[word as usize].data().to_vec(),
        _ => word.to_le_bytes().to_vec(),
    });
    Some((group.rows, value))
}

fn write_column(writer: &mut ColumnWriter<'_>, column: &Column, group: &Group) -> Result<usize> {
    let (levels, words) = (&column.levels[..group.rows], column.words.iter().copied());
    let pooled = words.clone().map(|word| &group.pool.values[word as usize]);
    match writer {
        ColumnWriter::ByteArrayColumnWriter(writer) => write_texts(writer, levels, pooled),
        ColumnWriter::Int64ColumnWriter(writer) => match writer.get_descriptor().max_rep_level() {
            0 => writer.write_batch(&column.words, Some(levels), None),
            _ => write_lists(writer, levels, pooled),
        },
        ColumnWriter::DoubleColumnWriter(writer) => {
            let values = Vec::from_iter(words.map(|word| f64::from_bits(word as u64)));
            writer.write_batch(&values, Some(levels), None)
        }
        ColumnWriter::BoolColumnWriter(writer) => {
            writer.write_batch(&Vec::from_iter(words.map(|word| word != 0)), Some(levels), None)
        }
        _ => Err(ParquetError::General("a column has a type that no event has".into())),
    }
}

fn write_texts<'a>(
    writer: &mut ColumnWriterImpl<'_, ByteArrayType>,
    levels: &[i16],
    mut texts: impl Iterator<Item = &'a ByteArray>,
) -> Result<usize> {
    let mut batch = vec![ByteArray::from(""); BATCH_ROWS];
    levels.chunks(BATCH_ROWS).try_fold(0, |written, levels| {
        let batch = &mut batch[..levels.iter().sum::<i16>() as usize];
        // Cloning a text changes an atomic count, so a slot that already holds the right text is left alone.
        let slots = batch.iter_mut().zip(&mut texts);
        let stale = slots.filter(|(slot, text)| !std::ptr::eq(slot.data(), text.data()));
        stale.for_each(|(slot, text)| *slot = text.clone());
        Ok(written + writer.write_batch(batch, Some(levels), None)?)
    })
}

fn write_lists<'a>(
    writer: &mut ColumnWriterImpl<'_, Int64Type>,
    row_levels: &[i16],
    mut lists: impl Iterator<Item = &'a ByteArray>,
) -> Result<usize> {
    // The lower definition levels are those of `row_levels`: 0 for a null list, and 1 for an empty list.
    const NULL_ELEMENT: i16 = 2;
    let (mut elements, mut levels, mut repetitions) = (Vec::new(), Vec::new(), Vec::new());
    for &level in row_levels {
        let list = (level != 0).then(|| lists.next()).flatten().map_or(&[][..], ByteArray::data);
        if list.is_empty() {
            levels.push(level);
            repetitions.push(0);
        }
        for (index, &bytes) in list.as_chunks::<8>().0.iter().enumerate() {
            let element = i64::try_from(u64::from_le_bytes(bytes)).ok();
            elements.extend(element);
            levels.push(NULL_ELEMENT + i16::from(element.is_some()));
            repetitions.push(i16::from(index != 0));
        }
    }
    writer.write_batch(&elements, Some(&levels), Some(&repetitions))
}

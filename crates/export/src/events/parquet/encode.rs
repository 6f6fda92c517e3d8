//! Hands a gathered row group to the Parquet writer, column by column.

use super::group::{Group, Kept, Pool};
use super::schema::{Per, columns};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{ByteArrayType, DataType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::SerializedFileWriter;

/// Rows are spelt out this many at a time, so that they stay in the cache.
const STRIDE: usize = 1024;

/// One column of a group.
#[derive(Clone, Copy)]
struct Cells<'a> {
    kept: &'a [Kept],
    /// Each row's position in `kept`, unless that is the row's own number.
    positions: Option<&'a [u32]>,
}

impl Cells<'_> {
    fn for_each_stride(self, mut write: impl FnMut(&[Kept]) -> Result<usize>) -> Result<()> {
        let Some(positions) = self.positions else {
            return self.kept.chunks(STRIDE).try_for_each(|stride| write(stride).map(drop));
        };
        let mut stride = Vec::new();
        positions.chunks(STRIDE).try_for_each(|positions| {
            stride.clear();
            stride.extend(positions.iter().map(|&position| self.kept[position as usize]));
            write(&stride).map(drop)
        })
    }
}

/// Fills in the definition levels, which say which cells have a value.
fn define(levels: &mut Vec<i16>, stride: &[Kept]) {
    levels.clear();
    levels.extend(stride.iter().map(|cell| i16::from(!matches!(cell, Kept::Null))));
}

fn scalars<T: DataType>(
    writer: &mut ColumnWriterImpl<'_, T>,
    cells: Cells<'_>,
    value: impl Fn(Kept) -> Option<T::T>,
) -> Result<()> {
    let (mut values, mut levels) = (Vec::new(), Vec::new());
    cells.for_each_stride(|stride| {
        define(&mut levels, stride);
        values.clear();
        values.extend(stride.iter().filter_map(|&cell| value(cell)));
        writer.write_batch(&values, Some(&levels), None)
    })
}

fn texts(
    writer: &mut ColumnWriterImpl<'_, ByteArrayType>,
    cells: Cells<'_>,
    pool: &Pool,
) -> Result<()> {
    // Copying a text changes an atomic count, so a slot that holds the right one is left alone.
    let (mut values, mut held) = (vec![Default::default(); STRIDE], [None; STRIDE]);
    let mut levels = Vec::new();
    cells.for_each_stride(|stride| {
        define(&mut levels, stride);
        let mut count = 0;
        for &cell in stride {
            let Kept::Text(position) = cell else { continue };
            if held[count].replace(position) != Some(position) {
                values[count] = pool.texts[position].clone();
            }
            count += 1;
        }
        writer.write_batch(&values[..count], Some(&levels), None)
    })
}

fn lists(
    writer: &mut ColumnWriterImpl<'_, Int64Type>,
    cells: Cells<'_>,
    pool: &Pool,
) -> Result<()> {
    // The definition levels of a list that may be null, and whose elements may be.
    const NO_LIST: i16 = 0;
    const EMPTY: i16 = 1;
    const NO_ELEMENT: i16 = 2;
    const ELEMENT: i16 = 3;
    let (mut values, mut levels, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
    cells.for_each_stride(|stride| {
        values.clear();
        levels.clear();
        repeats.clear();
        for &cell in stride {
            let list = if let Kept::List(at) = cell { Some(&pool.lists[at]) } else { None };
            if list.is_none_or(Vec::is_empty) {
                levels.push(if list.is_some() { EMPTY } else { NO_LIST });
                repeats.push(0);
            }
            for (index, &element) in list.into_iter().flatten().enumerate() {
                let element = i64::try_from(element).ok();
                values.extend(element);
                levels.push(if element.is_some() { ELEMENT } else { NO_ELEMENT });
                repeats.push(i16::from(index != 0));
            }
        }
        writer.write_batch(&values, Some(&levels), Some(&repeats))
    })
}

fn column(writer: &mut ColumnWriter<'_>, cells: Cells<'_>, pool: &Pool) -> Result<()> {
    match writer {
        ColumnWriter::Int64ColumnWriter(it) if it.get_descriptor().max_rep_level() > 0 => {
            lists(it, cells, pool)
        }
        ColumnWriter::Int64ColumnWriter(it) => {
            scalars(it, cells, |cell| if let Kept::Integer(it) = cell { Some(it) } else { None })
        }
        ColumnWriter::DoubleColumnWriter(it) => {
            scalars(it, cells, |cell| if let Kept::Float(it) = cell { Some(it) } else { None })
        }
        ColumnWriter::BoolColumnWriter(it) => {
            scalars(it, cells, |cell| if let Kept::Bool(it) = cell { Some(it) } else { None })
        }
        ColumnWriter::ByteArrayColumnWriter(it) => texts(it, cells, pool),
        _ => Err(ParquetError::General("a column has a type that no event has".into())),
    }
}

/// Appends `group` to the file, and flushes that.
pub(super) fn row_group(file: &mut SerializedFileWriter<Vec<u8>>, group: &Group) -> Result<()> {
    let (mut own, mut shared) = (group.own.iter(), group.shared.iter());
    let mut all = columns().filter_map(|(_, _, per)| match per {
        Per::Row => Some(Cells { kept: own.next()?, positions: None }),
        Per::Shape => Some(Cells { kept: shared.next()?, positions: Some(&group.shapes) }),
    });
    let mut rows = file.next_row_group()?;
    while let Some((cells, mut writer)) = all.next().zip(rows.next_column()?) {
        column(writer.untyped(), cells, &group.pool)?;
        writer.close()?;
    }
    rows.close()?;
    Ok(file.flush()?)
}

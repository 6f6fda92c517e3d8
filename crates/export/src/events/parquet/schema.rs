//! The file's columns, with their types and encodings.
//!
//! Spark has no unsigned 64-bit integer and no timestamp in nanoseconds, so every integer is a plain
//! signed one of 64 bits.

use crate::events::columns::{
    CALLERS, COLLECTIVE, CONTEXT, ColumnType, IDENTITY, IDS, MEMORY, SITE, STACKS, TIMES,
};
use parquet::basic::{Compression, Encoding};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type;
use std::sync::Arc;

/// Each separately exported file counts its times from its own origin, which this column gives.
const ORIGIN: &[(&str, ColumnType)] = &[("origin_unix_ns", ColumnType::Integer)];

/// Where a row group stores a column: at an index among its per-row columns, or among a shape's cells.
#[derive(Clone, Copy)]
pub(super) enum Per {
    Row(usize),
    Shape(usize),
}

/// The names and types of the columns, in the file's order.
fn columns() -> impl Iterator<Item = (&'static str, ColumnType)> {
    [IDENTITY, TIMES, CONTEXT, MEMORY, IDS, ORIGIN, SITE, CALLERS, STACKS, COLLECTIVE]
        .concat()
        .into_iter()
}

/// The type and the storage of each column, in the file's order.
pub(super) fn layout() -> impl Iterator<Item = (ColumnType, Per)> {
    let (per_row, per_shape) = (
        [TIMES, MEMORY, IDS, STACKS].concat(),
        [IDENTITY, CONTEXT, SITE, CALLERS, COLLECTIVE, ORIGIN].concat(),
    );
    columns().filter_map(move |column| {
        let find = |list: &[(&str, ColumnType)]| list.iter().position(|&other| other == column);
        Some((column.1, find(&per_row).map(Per::Row).or(find(&per_shape).map(Per::Shape))?))
    })
}

pub(super) fn schema() -> Result<Arc<Type>> {
    let fields = columns().map(|(name, column_type)| match column_type {
        ColumnType::Integer => format!("optional int64 {name};"),
        ColumnType::Float => format!("optional double {name};"),
        ColumnType::Bool => format!("optional boolean {name};"),
        ColumnType::Text => format!("optional binary {name} (STRING);"),
        ColumnType::List => {
            format!("optional group {name} (LIST) {{ repeated group list {{ optional int64 element; }} }}")
        }
    });
    parse_message_type(&format!("message event {{ {} }}", fields.collect::<String>())).map(Arc::new)
}

pub(super) fn properties(has_statistics: bool) -> Arc<WriterProperties> {
    let statistics =
        if has_statistics { EnabledStatistics::Chunk } else { EnabledStatistics::None };
    // A page index stays in memory until the footer is written, so it would grow with the file.
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(statistics)
        .set_offset_index_disabled(true);
    // Times and ids seldom repeat, but lie close to those of the row before.
    for &(name, column_type) in TIMES.iter().chain(IDS) {
        builder = builder.set_column_dictionary_enabled(name.into(), false);
        if column_type == ColumnType::Integer {
            builder = builder.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    Arc::new(builder.build())
}

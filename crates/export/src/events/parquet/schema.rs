//! The file's columns, with their types and encodings.
//!
//! Spark has no unsigned 64-bit integer and no timestamp in nanoseconds, so every integer is a plain
//! signed one of 64 bits.

use crate::events::columns::{CONTEXT, IDENTITY, IDS, MEMORY, Sort, TIMES};
use parquet::basic::{Compression, Encoding};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::Type;
use std::sync::Arc;

/// Files that were exported one by one each count their times from a start of their own.
const ORIGIN: &[(&str, Sort)] = &[("origin_unix_ns", Sort::Integer)];

/// Whether each row has its own cell in a column, or all rows of one shape share one.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Per {
    Row,
    Shape,
}

const SECTIONS: [(&[(&str, Sort)], Per); 6] = [
    (IDENTITY, Per::Shape),
    (TIMES, Per::Row),
    (CONTEXT, Per::Shape),
    (MEMORY, Per::Row),
    (IDS, Per::Row),
    (ORIGIN, Per::Shape),
];

/// The columns, in the file's order.
pub(super) fn columns() -> impl Iterator<Item = (&'static str, Sort, Per)> {
    SECTIONS.into_iter().flat_map(|(list, per)| list.iter().map(move |it| (it.0, it.1, per)))
}

pub(super) fn schema() -> Result<Arc<Type>> {
    let fields = columns().map(|(name, sort, _)| match sort {
        Sort::Integer => format!("optional int64 {name};"),
        Sort::Float => format!("optional double {name};"),
        Sort::Bool => format!("optional boolean {name};"),
        Sort::Text => format!("optional binary {name} (STRING);"),
        Sort::List => {
            format!("optional group {name} (LIST) {{ repeated group list {{ optional int64 element; }} }}")
        }
    });
    parse_message_type(&format!("message event {{ {} }}", fields.collect::<String>())).map(Arc::new)
}

pub(super) fn properties() -> Arc<WriterProperties> {
    // A page index would be held until the footer, and so grow with the file.
    let mut builder = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    // Times and ids seldom repeat, but lie close to those of the row before.
    for &(name, sort) in TIMES.iter().chain(IDS) {
        builder = builder.set_column_dictionary_enabled(name.into(), false);
        if sort == Sort::Integer {
            builder = builder.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
        }
    }
    Arc::new(builder.build())
}

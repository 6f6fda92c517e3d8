//! Events as a Parquet file, one to a row.

mod encode;
mod group;
mod schema;

use super::relay::{self, Deliver};
use super::{FORMAT_VERSION, Input, Stopped};
use group::Group;
use kernelscope_analysis::report::Report;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use serde_json::json;
use std::io::{self, Write};

fn gather(
    Input { traces, timeline, .. }: &mut Input<'_>,
    deliver: Deliver<'_, Group>,
) -> Result<(), Stopped> {
    let (mut group, origin_unix_ns) = (Group::default(), timeline.origin_unix_ns());
    while let Some(entry) = timeline.next(traces)? {
        group.add(&entry, origin_unix_ns)?;
        if group.is_full() {
            deliver(&mut group)?;
        }
    }
    if group.rows() == 0 { Ok(()) } else { deliver(&mut group) }
}

/// What a reader needs to know before it trusts the rows.
fn notes(report: &Report) -> KeyValue {
    let notes = json!({
        "format_version": FORMAT_VERSION,
        "complete": report.complete,
        "dropped": report.dropped,
        "discarded": report.discarded,
        "warnings": report.warnings,
        "window": report.window,
    });
    KeyValue::new("kernelscope".into(), notes.to_string())
}

/// Writes the events, and in the footer what `report` says of their completeness.
pub fn write_parquet(
    out: &mut dyn Write,
    report: &Report,
    input: Input<'_>,
) -> Result<(), Stopped> {
    // Each row group passes through memory, which keeps a failed write an error of the system's.
    let start = || SerializedFileWriter::new(Vec::new(), schema::schema()?, schema::properties());
    let mut file = start().map_err(io::Error::from)?;
    relay::pieces(input, 0, gather, |group| {
        encode::row_group(&mut file, group).map_err(io::Error::from)?;
        group.clear();
        out.write_all(file.inner())?;
        file.inner_mut().clear();
        Ok(())
    })?;
    file.append_key_value_metadata(notes(report));
    Ok(out.write_all(&file.into_inner().map_err(io::Error::from)?)?)
}

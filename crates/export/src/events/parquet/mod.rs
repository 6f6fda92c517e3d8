//! Events as a Parquet file, one to a row.

mod encode;
mod group;
mod schema;

use super::pipeline::{self, Deliver};
use super::{FORMAT_VERSION, Input, Stopped};
use group::Group;
use kernelscope_analysis::reader::Events;
use kernelscope_analysis::report::Report;
use parquet::file::metadata::KeyValue;
use parquet::file::writer::SerializedFileWriter;
use serde_json::json;
use std::io::{self, Write};

fn collect_groups(events: &mut Events, deliver: Deliver<'_, Group>) -> Result<(), Stopped> {
    let (mut group, origin_unix_ns) = (Group::default(), events.timeline.origin_unix_ns());
    let mut written = super::stacks::WrittenStacks::default();
    while let Some(entry) = events.next_event()? {
        group.add(&entry, origin_unix_ns, &mut written)?;
        if group.is_full() {
            deliver(&mut group)?;
        }
    }
    if group.rows == 0 { Ok(()) } else { deliver(&mut group) }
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

/// Writes the events, and puts the report's warnings and completeness in the footer.
pub fn write_parquet(out: &mut dyn Write, input: Input<'_>) -> Result<(), Stopped> {
    let (reader, mut encoder) = (input.reader, encode::Encoder::default());
    // The file is buffered one row group at a time, so that a failed write gives the system's own error.
    let start = |schema| SerializedFileWriter::new(Vec::new(), schema, schema::properties(true));
    let mut file = schema::schema().and_then(start).map_err(io::Error::from)?;
    pipeline::run(input, 0, collect_groups, |group| {
        encoder.write(&mut file, group).map_err(io::Error::from)?;
        group.clear();
        out.write_all(file.inner())?;
        file.inner_mut().clear();
        Ok(())
    })?;
    file.append_key_value_metadata(notes(reader.report()?));
    Ok(out.write_all(&file.into_inner().map_err(io::Error::from)?)?)
}

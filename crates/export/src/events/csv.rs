//! Events as RFC 4180 CSV, one to a row.

use super::columns::{
    CALLERS, COLLECTIVE, CONTEXT, Cell, IDENTITY, IDS, MEMORY, SITE, STACKS, TIMES,
};
use super::columns::{
    visit_callers, visit_collective, visit_ids, visit_memory, visit_site, visit_stacks,
};
use super::json::{put_metadata, put_value};
use super::rows::{self, Dialect};
use super::stacks::NewStacks;
use super::{Input, Stopped};
use kernelscope_analysis::timeline::Entry;
use kernelscope_trace::attributes::Value;
use std::io::{self, Write};
use std::sync::LazyLock;

/// Whether a spreadsheet would run this text as a formula. Text that already begins with an apostrophe
/// gets another, so that removing one apostrophe always gives the original.
fn needs_apostrophe(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n', '\''])
        || text.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Quotes the field from `start` to the end of `out`, if the field needs quotes.
fn quote(out: &mut Vec<u8>, start: usize) {
    static RULES: LazyLock<csv_core::Writer> = LazyLock::new(|| {
        csv_core::WriterBuilder::new().terminator(csv_core::Terminator::CRLF).build()
    });
    if RULES.should_quote(&out[start..]) {
        let field = out.split_off(start);
        out.resize(start + 2 * field.len() + 2, b'"');
        let (_, _, written) = csv_core::quote(&field, &mut out[start + 1..], b'"', b'"', true);
        out.truncate(start + written + 2);
    }
}

struct Csv;

impl Dialect for Csv {
    const ROW_PREFIXES: [&[u8]; 2] = [b"", b""];

    #[inline(always)]
    fn field(out: &mut Vec<u8>, entry: &Entry<'_>, _: &str, cell: Cell<'_>) -> io::Result<()> {
        let start = out.len();
        let is_number =
            !matches!(cell, Cell::Metadata | Cell::Value(Value::Text(_) | Value::List(_)));
        match cell {
            Cell::Absent => {}
            Cell::Metadata => put_metadata(out, entry)?,
            Cell::Value(Value::Text(text)) => {
                out.extend(needs_apostrophe(&text).then_some(b'\''));
                out.extend_from_slice(text.as_bytes());
            }
            Cell::Value(value) => put_value(out, &value)?,
        }
        if !is_number {
            quote(out, start);
        }
        out.push(b',');
        Ok(())
    }

    fn callers(out: &mut Vec<u8>, entry: &Entry<'_>, new: NewStacks) -> io::Result<()> {
        visit_site(entry, |key, cell| Self::field(out, entry, key, cell))?;
        visit_callers(entry, |key, cell| Self::field(out, entry, key, cell))?;
        visit_stacks(new, |key, cell| Self::field(out, entry, key, cell))
    }

    #[inline]
    fn finish(out: &mut Vec<u8>, entry: &Entry<'_>, callers: &[u8]) -> io::Result<()> {
        visit_memory(entry.access.unwrap_or_default(), |key, cell| {
            Self::field(out, entry, key, cell)
        })?;
        visit_ids(entry, |key, cell| Self::field(out, entry, key, cell))?;
        out.extend_from_slice(callers);
        visit_collective(entry.collective(), |key, cell| Self::field(out, entry, key, cell))?;
        out.pop();
        out.extend_from_slice(b"\r\n");
        Ok(())
    }
}

/// Writes a header, and then the events.
pub fn write_csv(out: &mut dyn Write, input: Input<'_>) -> Result<(), Stopped> {
    // Readers guess the quote character from the first rows, and those may have no other quoted field.
    let columns =
        [IDENTITY, TIMES, CONTEXT, MEMORY, IDS, SITE, CALLERS, STACKS, COLLECTIVE].concat();
    let names: Vec<&str> = columns.iter().map(|column| column.0).collect();
    let header = format!("\"{}\"\r\n", names.join("\",\""));
    out.write_all(header.as_bytes())?;
    rows::write::<Csv>(out, input)
}

//! The chunks that hold a [`Measurement`].

use super::chunk::{self, Header};
use crate::{Measurement, Samples};
use kernelscope_record::attributes::{put, text, unsigned};
use kernelscope_record::varint::{self, unzigzag, zigzag};

/// The most columns in a table.
const MAX_COLUMNS: usize = 256;
/// The most numbers in a table.
const MAX_CELLS: usize = 1 << 20;

impl Measurement {
    /// The chunk that stores the measurement.
    pub fn chunk(&self) -> Vec<u8> {
        match self {
            Self::Counters(samples) => encode(chunk::COUNTERS, samples),
            Self::Readings(samples) => encode(chunk::READINGS, samples),
            Self::Missing(why) => {
                let mut body = Vec::new();
                put(&mut body, "message", why.as_str());
                Header::of_kind(chunk::MISSING).frame(&body)
            }
        }
    }
}

/// Predicts a cell: a row starts where the previous row ended, and its length and values repeat the
/// previous row's.
fn prediction(cells: &[u64], at: usize, width: usize) -> u64 {
    let above = |at: usize| at.checked_sub(width).map_or(0, |at| cells[at]);
    match at % width {
        0 => above(at + 1),
        1 => cells[at - 1].wrapping_add(above(at).wrapping_sub(above(at - 1))),
        _ => above(at),
    }
}

fn encode(kind: u16, samples: &Samples) -> Vec<u8> {
    let (mut about, mut body, mut cells) = (Vec::new(), Vec::new(), Vec::new());
    put(&mut about, "device", samples.device.as_str());
    put(&mut about, "interval_ns", samples.interval_ns);
    put(&mut about, "columns", samples.columns.join(",").as_str());
    if !samples.other_columns.is_empty() {
        put(&mut about, "other_columns", samples.other_columns.join(",").as_str());
    }
    for (at, cell) in samples.cells.iter().enumerate() {
        let expected = prediction(&samples.cells, at, samples.width());
        varint::put(&mut cells, zigzag(cell.wrapping_sub(expected)));
    }
    varint::put_bytes(&mut body, &about);
    varint::put_bytes(&mut body, &cells);
    let first_ns = samples.rows().next().map_or(0, |row| row.from_ns);
    let last_ns = samples.rows().next_back().map_or(0, |row| row.to_ns);
    Header { first_ns, last_ns, ..Header::of_kind(kind) }.frame(&body)
}

pub(crate) fn decode_samples(mut body: &[u8]) -> Option<Samples> {
    let (about, mut cells) = (varint::take_bytes(&mut body)?, varint::take_bytes(&mut body)?);
    let columns = text(about, "columns")?;
    let columns: Vec<&str> = columns.split_terminator(',').take(MAX_COLUMNS + 1).collect();
    let count = cells.iter().filter(|&&byte| byte < 0x80).count();
    if columns.len() > MAX_COLUMNS || count > MAX_CELLS || count % (2 + columns.len()) != 0 {
        return None;
    }
    let mut samples =
        Samples::new(&text(about, "device")?, unsigned(about, "interval_ns")?, &columns);
    let others = text(about, "other_columns").unwrap_or_default();
    samples.other_columns =
        others.split_terminator(',').take(MAX_COLUMNS).map(Into::into).collect();
    for at in 0..count {
        let expected = prediction(&samples.cells, at, samples.width());
        samples.cells.push(expected.wrapping_add(unzigzag(varint::take(&mut cells)?)));
    }
    cells.is_empty().then_some(samples)
}

pub(crate) fn decode_missing(body: &[u8]) -> Option<String> {
    text(body, "message")
}

//! Counters and readings come back as they were written, and damage to them costs only its chunk.

use crate::support::*;
use kernelscope_trace::*;
use proptest::prelude::*;
use proptest::sample::Index;

fn table(columns: usize, cells: impl IntoIterator<Item = u64>) -> Samples {
    let names: Vec<_> = (0..columns).map(|at| format!("é{at}")).collect();
    let mut table = Samples::new("gpu", 250, &names.iter().map(String::as_str).collect::<Vec<_>>());
    for row in cells.into_iter().collect::<Vec<_>>().chunks_exact(2 + columns) {
        table.push(Sample { from_ns: row[0], to_ns: row[1], values: &row[2..] });
    }
    table
}

/// A trace whose measurements follow its start, and come before 300 launches.
fn trace_with(measurements: &[Measurement]) -> Vec<u8> {
    let mut bytes = write(&launches(300));
    let at = chunks(&bytes)[0].end;
    bytes.splice(at..at, measurements.iter().flat_map(Measurement::chunk));
    bytes
}

fn tables(reader: SampleReader) -> Vec<Samples> {
    reader.map(Result::unwrap).collect()
}

fn three() -> [Samples; 3] {
    [1000, 2000, 3000].map(|from| table(3, from..from + 100))
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_table_comes_back(columns in 0..20usize, cells in prop::collection::vec(number(), 0..200)) {
        let (mut counters, readings) = (table(columns, cells.clone()), table(1, cells));
        counters.other_columns = table(columns / 2, []).columns;
        let all = [Measurement::Counters(counters.clone()), Measurement::Readings(readings.clone())];
        let trace = Trace::from_bytes(trace_with(&all)).unwrap();
        prop_assert_eq!(trace.condition(), &Condition::default());
        prop_assert_eq!(tables(trace.counters()), [counters]);
        prop_assert_eq!(tables(trace.readings()), [readings]);
    }

    #[test]
    fn a_changed_byte_is_reported_and_costs_only_its_table(at: Index, flip in 1..=255u8) {
        let mut bytes = trace_with(&three().map(Measurement::Counters));
        let place = chunks(&bytes)[2].clone();
        bytes[place.start + at.index(place.len())] ^= flip;
        let (mut trace, [first, _, last]) = (Trace::from_bytes(bytes).unwrap(), three());
        prop_assert_eq!(tables(trace.counters()), [first, last]);
        prop_assert_eq!(read(&mut trace), launches(300));
        let condition = Condition { damaged_bytes: place.len() as u64, ..Condition::default() };
        prop_assert_eq!(trace.condition(), &condition);
    }

    #[test]
    fn a_forged_table_with_right_checksums_spares_the_others(edits in prop::collection::vec(any::<(Index, u8)>(), 1..6)) {
        let mut bytes = trace_with(&three().map(Measurement::Readings));
        let place = chunks(&bytes)[2].clone();
        for (at, value) in edits {
            bytes[place.start + HEADER_BYTES + at.index(place.len() - HEADER_BYTES)] = value;
        }
        reseal(&mut bytes[place]);
        let (trace, [first, _, last]) = (Trace::from_bytes(bytes).unwrap(), three());
        let found = tables(trace.readings());
        prop_assert_eq!((found.first(), found.last()), (Some(&first), Some(&last)));
        prop_assert_eq!(found.len() == 2, trace.condition().is_damaged());
    }
}

#[test]
fn tables_come_by_their_first_times() {
    let [a, b, c] = three();
    let trace = Trace::from_bytes(trace_with(&[c, a, b].map(Measurement::Counters))).unwrap();
    assert_eq!(trace.counters().unread_from_ns(), Some(1000));
    assert_eq!(tables(trace.counters()), three());
}

#[test]
fn a_reason_that_two_devices_share_is_given_once_and_is_no_damage() {
    let reasons = ["Denied.", "In use.", "Denied."].map(|why| Measurement::Missing(why.into()));
    let trace = Trace::from_bytes(trace_with(&reasons)).unwrap();
    assert_eq!(trace.missing(), ["Denied.", "In use."]);
    assert_eq!(trace.condition(), &Condition::default());
}

#[test]
fn tables_past_the_limits_are_refused() {
    for (columns, rows, fits) in
        [(256, 1, true), (257, 1, false), (2, 1 << 18, true), (2, (1 << 18) + 1, false)]
    {
        let large = table(columns, vec![0; rows * (2 + columns)]);
        let mut trace = Trace::from_bytes(trace_with(&[Measurement::Counters(large)])).unwrap();
        assert_eq!((trace.counters().count() == 1, trace.condition().is_damaged()), (fits, !fits));
        assert_eq!(read(&mut trace), launches(300));
    }
}

#[test]
fn a_table_that_ends_within_a_row_or_a_number_is_refused() {
    // Two of the five cells become one number, or all become one that never ends.
    for (from_end, continued) in [(2, 1), (5, 5)] {
        let mut bytes = trace_with(&[Measurement::Counters(table(3, [0; 5]))]);
        let place = chunks(&bytes)[1].clone();
        bytes[place.end - from_end..][..continued].fill(0x80);
        reseal(&mut bytes[place]);
        let trace = Trace::from_bytes(bytes).unwrap();
        assert!(trace.counters().count() == 0 && trace.condition().is_damaged());
    }
}

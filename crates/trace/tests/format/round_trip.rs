//! What is written comes back exactly, and a reader passes over what a later release may add.

use crate::support::*;
use kernelscope_trace::attributes::{self, Value};
use kernelscope_trace::*;
use proptest::prelude::*;

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_records_come_back(records in prop::collection::vec(any_record(), 0..600)) {
        let mut trace = Trace::from_bytes(write(&records)).unwrap();
        let sorted = |mut all: Vec<Owned>| {
            all.sort_by_key(|it| (it.event.0, it.waits.clone(), it.attributes.clone()));
            all
        };
        prop_assert_eq!(sorted(read(&mut trace)), sorted(records));
        prop_assert_eq!((trace.recording(), trace.ending()), (Some(&recording()), &ending()));
        prop_assert_eq!(trace.condition(), &Condition::default());
    }

    #[test]
    fn a_chunk_read_in_parts_is_the_whole_chunk(records in prop::collection::vec(any_record(), 1..250)) {
        let mut trace = Trace::from_bytes(write(&records)).unwrap();
        let (mut whole, mut part) = (Batch::default(), Batch::default());
        trace.peek(0, &mut whole).unwrap();
        let (mut chunk, mut expected) = (trace.open_chunk(0, &mut part).unwrap(), whole.records());
        while !chunk.is_finished() {
            let start_ns = chunk.part_starts_ns(32).first().copied();
            chunk.read(32, &mut part);
            prop_assert_eq!(start_ns, part.events().iter().map(Event::host_begin_ns).min());
            let wanted = Vec::from_iter(expected.by_ref().take(32));
            let found = Vec::from_iter(part.records());
            prop_assert!(found == wanted);
        }
        prop_assert_eq!(expected.next(), None);
    }

    #[test]
    fn any_attributes_come_back(key: String, text: String, list: Vec<u64>, signed: i64, float in -1e300..1e300, truth: bool) {
        let values =
            [Value::Text(text.into()), Value::List(list.into()), Value::Signed(signed), Value::Float(float), Value::Bool(truth)];
        let mut bytes = Vec::new();
        values.iter().for_each(|value| attributes::put(&mut bytes, &key, value.clone()));
        prop_assert!(attributes::pairs(&bytes).eq(values.map(|value| (key.as_str(), value))));
    }
}

#[test]
fn times_of_every_width_come_back() {
    let at_width =
        |width: u64| (0..16).map(move |row| (u64::MAX >> (63 - width)) / 15 * (row * 7 % 16));
    let mut records = launches(64 * 16);
    for (record, span) in records.iter_mut().zip((0..64).flat_map(at_width)) {
        record.event = record.event.with_host_end(record.event.host_begin_ns().wrapping_add(span));
    }
    assert_eq!(read(&mut Trace::from_bytes(write(&records)).unwrap()), records);
}

#[test]
fn the_largest_records_are_split_over_chunks_that_the_reader_accepts() {
    let mut records = launches(150);
    for record in &mut records {
        record.waits = (0..Record::MAX_WAITS as u64)
            .map(|wait| wait.wrapping_mul(0x9e37_79b9_7f4a_7c15))
            .collect();
        record.attributes = vec![7; Record::MAX_ATTRIBUTE_BYTES];
        record.event = record.event.with_tail(Record::MAX_WAITS, Record::MAX_ATTRIBUTE_BYTES);
    }
    assert!(read(&mut Trace::from_bytes(write(&records)).unwrap()) == records);
}

#[test]
fn events_of_an_unknown_kind_are_skipped_and_counted() {
    let mut records = launches(10);
    records[3].event.0[0] |= 0xf0;
    records[3].waits = vec![1, 2];
    let mut trace = Trace::from_bytes(write(&records)).unwrap();
    records.remove(3);
    assert_eq!(read(&mut trace), records);
    assert_eq!(trace.condition(), &Condition { unknown_events: 1, ..Condition::default() });
}

#[test]
fn a_chunk_of_an_unknown_kind_is_skipped_unless_it_is_required() {
    let records = launches(10);
    let with_flags = |flags: u8| {
        let mut bytes = write(&records);
        let place = chunks(&bytes)[1].clone();
        let mut novel = bytes[place.clone()].to_vec();
        (novel[8], novel[10]) = (99, flags);
        reseal(&mut novel);
        bytes.splice(place.start..place.start, novel);
        Trace::from_bytes(bytes)
    };
    let mut trace = with_flags(0).unwrap();
    assert_eq!((read(&mut trace), trace.condition()), (records.clone(), &Condition::default()));
    assert!(matches!(with_flags(1), Err(Problem::NewerFeature)));
}

#[test]
fn a_later_version_or_feature_is_refused() {
    let with = |at: usize| {
        let mut bytes = write(&[]);
        bytes[at] = 2;
        Trace::from_bytes(bytes).unwrap_err()
    };
    assert!(matches!((with(8), with(12)), (Problem::NewerVersion(2), Problem::NewerFeature)));
}

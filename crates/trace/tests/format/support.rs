//! Arbitrary records, and traces made of them.

use kernelscope_trace::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Owned {
    pub(crate) event: Event,
    pub(crate) waits: Vec<u64>,
    pub(crate) attributes: Vec<u8>,
}

impl Owned {
    pub(crate) fn record(&self) -> Record<'_> {
        Record { event: &self.event, waits: &self.waits, attributes: &self.attributes }
    }
}

/// Numbers of every width, and the extremes.
pub(crate) fn number() -> impl Strategy<Value = u64> {
    prop_oneof![
        Just(0),
        Just(u64::MAX),
        (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
    ]
}

pub(crate) fn any_record() -> impl Strategy<Value = Owned> {
    let states = [State::Queued, State::Done, State::Untimed, State::Failed, State::Refused];
    let fixed = (
        prop::sample::select(Kind::ALL),
        prop::sample::select(states.to_vec()),
        1..9u32,
        any::<i32>(),
    );
    let tail = (prop::collection::vec(number(), 0..3), prop::collection::vec(any::<u8>(), 0..12));
    let numbers =
        (prop::array::uniform10(number()), prop::array::uniform4(prop::option::of(number())));
    (fixed, numbers, tail).prop_map(
        |((kind, state, name, code), (words, times), (waits, attributes))| {
            let [queued, submitted, start, end] = times;
            let mut event = Event::new(kind, Flags::COMMAND, NameId::new(1), words[0]);
            event.0[2..8].copy_from_slice(&words[1..7]);
            let event = event
                .with_name(NameId::new(name))
                .with_status(Status::new(state).with_code(code).with_weight(words[7] as u32))
                .with_times(&DeviceTimes { queued, submitted, start, end })
                .with_host_end(words[8])
                .with_seen(words[9])
                .with_tail(waits.len(), attributes.len());
            Owned { event, waits, attributes }
        },
    )
}

/// Launches whose ids are 1 to `count`, in time order.
pub(crate) fn launches(count: u64) -> Vec<Owned> {
    let launch = |id: u64| {
        let event =
            Event::new(Kind::Kernel, Flags::COMMAND, NameId::new(1), 1000 * id + id * id % 300);
        let event = event.with_name(NameId::new(2 + id as u32 % 7)).with_id(EventId::new(id));
        Owned {
            event: event.with_status(Status::new(State::Done)),
            waits: Vec::new(),
            attributes: Vec::new(),
        }
    };
    (1..=count).map(launch).collect()
}

pub(crate) fn name(id: NameId) -> Name {
    Name {
        text: format!("name\n\"{}", id.get()),
        program_hash: Some(u64::MAX),
        options: Some("-D é".into()),
        registers: Some(255),
        role: Some(CallRole::Link),
        shared_bytes: Some(0),
    }
}

pub(crate) fn recording() -> Recording {
    Recording {
        id: 7,
        name: "program".into(),
        rank: Some(3),
        start_unix_ns: 1 << 60,
        ..Recording::default()
    }
}

pub(crate) fn ending() -> Ending {
    Ending { end_ns: Some(9), exit: Some(Exit::Signal(6)), dropped: 4, ..Ending::default() }
}

pub(crate) fn write(records: &[Owned]) -> Vec<u8> {
    let mut dictionary = Dictionary::default();
    (1..9).filter_map(NameId::new).for_each(|id| dictionary.define_name(id, &name(id)));
    let mut writer = Writer::new(Vec::new(), &recording()).unwrap();
    writer.write(ProcessId::new(1), &dictionary, records.iter().map(Owned::record)).unwrap();
    writer.finish(&ending()).unwrap()
}

/// Every record, after `check` has seen its batch.
pub(crate) fn read_with(trace: &mut Trace, check: impl Fn(&Batch)) -> Vec<Owned> {
    let (mut batch, mut all) = (Batch::default(), Vec::new());
    while trace.read(&mut batch).unwrap() {
        check(&batch);
        all.extend(batch.records().map(|it| Owned {
            event: *it.event,
            waits: it.waits.into(),
            attributes: it.attributes.into(),
        }));
    }
    all
}

/// Every record of a trace from [`write`]. Each batch must define the names that it uses.
pub(crate) fn read(trace: &mut Trace) -> Vec<Owned> {
    read_with(trace, |batch| {
        for id in batch.events().iter().flat_map(|event| [event.call(), event.name()]).flatten() {
            assert_eq!(batch.dictionary.name(id), Some(name(id)));
        }
    })
}

pub(crate) const HEADER_BYTES: usize = 48;

/// Where each chunk lies, found as docs/trace-format.md says.
pub(crate) fn chunks(bytes: &[u8]) -> Vec<std::ops::Range<usize>> {
    let (mut at, mut all) = (16, Vec::new());
    while at < bytes.len() {
        let body = u32::from_le_bytes(bytes[at + 12..at + 16].try_into().unwrap()) as usize;
        all.push(at..at + HEADER_BYTES + body);
        at += HEADER_BYTES + body;
    }
    all
}

/// Makes an edited chunk's checksums right again.
pub(crate) fn reseal(chunk: &mut [u8]) {
    let body = crc32fast::hash(&chunk[HEADER_BYTES..]);
    chunk[40..44].copy_from_slice(&body.to_le_bytes());
    let header = crc32fast::hash(&chunk[..44]);
    chunk[44..48].copy_from_slice(&header.to_le_bytes());
}

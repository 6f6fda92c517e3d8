use super::*;
use kernelscope_record::spool::Spool;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const LIMIT_BYTES: u64 = 32_000;
const EVENT_BYTES: usize = 1500;

struct Writer {
    ring: Ring,
    file: TraceFile,
    _folder: tempfile::TempDir,
}

impl Writer {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = TraceFile::new(tempfile::tempfile().unwrap(), &Spool::at(folder.path()));
        let ring = Ring::begin(&file, &[0; 200], LIMIT_BYTES).unwrap();
        Self { ring, file, _folder: folder }
    }

    /// Stores a chunk, and the stacks that it displaces.
    fn store(&mut self, kind: u16, bytes: usize, last_ns: u64) {
        let (events, process) = (u32::from(kind == chunk::EVENTS), ProcessId::new(1));
        let header = Header { events, process, last_ns, ..Header::of_kind(kind) };
        let mut queue = vec![header.frame(&vec![0; bytes])];
        for _ in 0..1000 {
            let Some(chunk) = queue.pop() else { return };
            self.ring.store(&self.file, &chunk, 0).unwrap();
            queue.extend(self.ring.take_displaced_stacks());
        }
        panic!("the stacks keep displacing each other");
    }

    fn total(&self, part: fn(&Contents) -> u64) -> u64 {
        self.ring.stretches.iter().map(|(_, contents)| part(contents)).sum()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// Each round stores some stacks and a chunk of events. Some of those chunks are far ahead of the backlog.
    #[test]
    fn stacks_leave_room_for_events(
        rounds in prop::collection::vec((0..3usize, 20..500usize, 0..300usize, 0..60u8), 200),
    ) {
        let mut writer = Writer::new();
        for (round, (chunks, stack_bytes, more_bytes, dice)) in (1..).zip(rounds) {
            (0..chunks).for_each(|_| writer.store(chunk::STACKS, stack_bytes, 0));
            writer.store(chunk::EVENTS, EVENT_BYTES + more_bytes, round + if dice == 0 { 1000 } else { 0 });
            let kept = writer.total(|it| it.events);
            prop_assert!(kept >= round.min(6), "{kept} chunks in round {round}");
        }
    }
}

#[test]
fn few_stacks_are_never_lost() {
    let mut writer = Writer::new();
    for round in 1..500 {
        if round % 20 == 1 {
            writer.store(chunk::STACKS, 100, 0);
        }
        writer.store(chunk::EVENTS, EVENT_BYTES + round as usize * 37 % 300, round);
    }
    assert_eq!((writer.total(|it| it.stacks.len() as u64), writer.ring.stack_losses), (25, 0));
}

#[test]
fn the_samples_of_a_long_pause_leave_room_for_events() {
    let mut writer = Writer::new();
    (1..100).for_each(|round| writer.store(chunk::EVENTS, EVENT_BYTES, round));
    (100..1000).for_each(|round| writer.store(chunk::HOST_SAMPLES, 300, round));
    assert!(writer.total(|it| it.events) >= 10 && writer.total(|it| it.host_sample_bytes) > 4000);
}

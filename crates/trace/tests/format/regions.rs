//! However a program, its launcher and a reader interleave, the reader sees each record once.

use crate::support::*;
use kernelscope_record::control::Control;
use kernelscope_record::region::{MAX_BYTES, RegionWriter, Role, Slot, SpareMappings};
use kernelscope_record::spool::{Access, Spool};
use kernelscope_trace::*;
use proptest::prelude::*;
use std::collections::BTreeMap;
use std::fs::{self, File};

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// One of two threads appends so many records, and leaves the first open or not.
    Append(usize, u64, bool),
    Close(State),
    Collect,
    Checkpoint,
    Read,
}

pub(crate) fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        4 => (0..2usize, 1..3000u64, any::<bool>()).prop_map(|(thread, count, open)| Step::Append(thread, count, open)),
        2 => prop::sample::select(vec![State::Done, State::Withdrawn]).prop_map(Step::Close),
        3 => Just(Step::Collect),
        1 => Just(Step::Checkpoint),
        1 => Just(Step::Read),
    ]
}

/// Uses regions as the agent does, and knows what it wrote.
pub(crate) struct Program {
    spool: Spool,
    control: Control,
    threads: [Option<RegionWriter>; 2],
    sealed: Vec<RegionWriter>,
    unsettled: Vec<RegionWriter>,
    open: Vec<(u64, Slot)>,
    pub(crate) states: BTreeMap<u64, State>,
}

impl Program {
    /// Begins a recording at `path`, and gives both of its sides.
    pub(crate) fn begin(path: &std::path::Path, recording: &Recording) -> (Self, Collector) {
        let spool = Spool::beside(path);
        fs::create_dir(spool.folder()).unwrap();
        let file = File::create(path).unwrap();
        let collector = Collector::begin(file, spool.clone(), recording).unwrap();
        let control = Control::open(&spool, Access::Write).unwrap();
        let (threads, sealed, unsettled, open, states) = Default::default();
        (Self { spool, control, threads, sealed, unsettled, open, states }, collector)
    }

    /// Takes any step but a reader's.
    pub(crate) fn take(&mut self, step: &Step, collector: &mut Collector) {
        match *step {
            Step::Append(thread, count, open) => {
                let first = open.then(|| self.append(thread, State::Queued));
                self.open.extend(first);
                (0..count).for_each(|_| _ = self.append(thread, State::Done));
            }
            Step::Close(state) => {
                if let Some((id, slot)) = self.open.pop() {
                    slot.close(Status::new(state));
                    self.states.insert(id, state);
                }
            }
            Step::Collect => _ = collector.collect().unwrap(),
            Step::Checkpoint => collector.checkpoint(|_| false).unwrap(),
            Step::Read => {}
        }
    }

    fn append(&mut self, thread: usize, state: State) -> (u64, Slot) {
        let id = self.states.len() as u64 + 1;
        let event = Event::new(Kind::Kernel, Flags::COMMAND, None, id).with_id(EventId::new(id));
        let record = Record {
            event: &event.with_status(Status::new(state)),
            waits: &[id; 2][..id as usize % 3],
            attributes: &[],
        };
        self.states.insert(id, state);
        loop {
            if let Some(slot) =
                self.threads[thread].as_mut().and_then(|region| region.append(record))
            {
                return (id, slot);
            }
            match self.threads[thread].take() {
                Some(full) if self.sealed.len() >= 3 => self.unsettled.push(full),
                Some(mut full) => {
                    full.seal();
                    self.sealed.push(full);
                }
                None => {}
            }
            for settled in self.unsettled.extract_if(.., |region| !region.has_open()) {
                settled.retire(&mut SpareMappings::new());
            }
            let reused = self
                .sealed
                .iter_mut()
                .position(RegionWriter::reuse)
                .map(|at| self.sealed.remove(at));
            let new = || {
                RegionWriter::create(
                    &self.spool,
                    &self.control,
                    ProcessId::new(1).unwrap(),
                    Role::Events,
                    MAX_BYTES >> (id % 3),
                    &mut SpareMappings::new(),
                )
                .unwrap()
            };
            self.threads[thread] = Some(reused.unwrap_or_else(new));
        }
    }

    #[track_caller]
    fn expect_in(&self, path: &std::path::Path) -> Condition {
        let mut trace = Trace::open(path).unwrap();
        let found = read_with(&mut trace, |_| ());
        let mut found: Vec<_> = found
            .iter()
            .map(|it| (it.event.id().unwrap().get(), it.event.status().state().unwrap()))
            .collect();
        found.sort_unstable();
        let written = self
            .states
            .iter()
            .map(|(&id, &state)| (id, state))
            .filter(|it| it.1 != State::Withdrawn);
        assert!(found.into_iter().eq(written));
        trace.condition().clone()
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn each_record_is_read_once(steps in prop::collection::vec(step(), 1..40)) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.kscope");
        let (mut program, mut collector) = Program::begin(&path, &recording());
        for step in steps {
            match step {
                Step::Read => prop_assert!(!program.expect_in(&path).is_damaged()),
                _ => program.take(&step, &mut collector),
            }
        }
        prop_assert!(program.expect_in(&path).cut_short);
        collector.finish().unwrap();
        prop_assert_eq!(program.expect_in(&path), Condition::default());
        prop_assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn a_slot_may_outlive_its_region() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.kscope");
    let (mut program, _collector) = Program::begin(&path, &recording());
    let (_, slot) = program.append(0, State::Queued);
    program.threads[0].take().unwrap().vacate(&mut SpareMappings::new());
    slot.close(Status::new(State::Done));
    // The record is as it was when the region was given up.
    program.expect_in(&path);
}

#[test]
fn the_trace_keeps_the_cause_of_each_loss() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.kscope");
    let (program, mut collector) = Program::begin(&path, &recording());
    let losses: BTreeMap<_, _> = Loss::ALL.iter().copied().zip(1..).collect();
    losses.iter().for_each(|(&cause, &events)| program.control.count_dropped(cause, events));
    let stored = || Trace::open(&path).unwrap().ending().clone();
    assert_eq!(stored().dropped_by_cause, losses);
    collector.finish().unwrap();
    assert_eq!((stored().dropped, stored().dropped_by_cause), (losses.values().sum(), losses));
}

#[test]
fn regions_that_were_deleted_unread_are_stored() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.kscope");
    let (mut program, mut collector) = Program::begin(&path, &recording());
    program.take(&Step::Append(0, 30_000, false), &mut collector);
    fs::remove_dir_all(program.spool.folder()).unwrap();
    collector.finish().unwrap();
    assert_eq!(program.expect_in(&path), Condition::default());
}

#[test]
fn a_damaged_arena_is_reported() {
    // Within the table, within a region, and in every region's header.
    for (length, zeroed) in [(100, 0..0), (300_000, 0..0), (usize::MAX, 65_536..usize::MAX)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("t.kscope");
        let (mut program, mut collector) = Program::begin(&path, &recording());
        program.take(&Step::Append(0, 5000, false), &mut collector);
        let [arena, ..] = program.spool.arenas();
        let mut bytes = fs::read(&arena).unwrap();
        bytes.truncate(length);
        bytes.iter_mut().take(zeroed.end).skip(zeroed.start).for_each(|byte| *byte = 0);
        fs::write(arena, bytes).unwrap();
        assert!(Trace::open(&path).unwrap().condition().is_damaged(), "{length}");
    }
}

//! A trace that keeps its last part: within its size, whole from the time that it gives, and with
//! every record either in it once or counted as discarded.

use crate::regions::{Program, Step, step};
use crate::support::*;
use kernelscope_record::spool::Spool;
use kernelscope_trace::*;
use proptest::prelude::*;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// Where the two layouts are, and how long each is, as docs/trace-format.md says.
const LAYOUTS: [usize; 2] = [16, 1056];
const LAYOUT_BYTES: usize = 1040;

fn begin(limit: u64) -> (TempDir, PathBuf, Program, Collector) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.kscope");
    let recording = Recording { max_size_bytes: Some(limit), keeps_last: true, ..recording() };
    let (program, collector) = Program::begin(&path, &recording);
    (folder, path, program, collector)
}

/// The ids that a sound trace holds, which are also the events' times, and what it has discarded.
#[track_caller]
fn ids(mut trace: Trace) -> (Vec<u64>, Discarded) {
    let found = read_with(&mut trace, |_| ());
    assert!(!trace.condition().is_damaged(), "{:?}", trace.condition());
    let mut ids: Vec<_> = found.iter().map(|it| it.event.id().unwrap().get()).collect();
    ids.sort_unstable();
    assert!(ids.is_sorted_by(|a, b| a < b), "a record is doubled");
    (ids, trace.ending().discarded.unwrap_or_default())
}

/// Expects all that was written from the trace's own time on, and gives how many events it knows of.
#[track_caller]
fn expect_whole(program: &Program, path: &Path) -> u64 {
    let (ids, Discarded { events, whole_from_ns }) = ids(Trace::open(path).unwrap());
    let written = program.states.range(whole_from_ns..).filter(|it| *it.1 != State::Withdrawn);
    assert!(ids.iter().filter(|&&id| id >= whole_from_ns).eq(written.map(|it| it.0)));
    ids.len() as u64 + events
}

#[track_caller]
fn expect_all_accounted_for(program: &Program, path: &Path) {
    let written = program.states.values().filter(|&&state| state != State::Withdrawn);
    assert_eq!(expect_whole(program, path), written.count() as u64);
}

/// Takes a step, and checks what a kill during the step's last write would have left.
fn take_and_tear(program: &mut Program, collector: &mut Collector, step: &Step, path: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let (copy, before) = (folder.path().join("copy.kscope"), fs::read(path).unwrap());
    let regions = Spool::beside(&copy);
    fs::create_dir(regions.folder()).unwrap();
    for entry in fs::read_dir(Spool::beside(path).folder()).unwrap().flatten() {
        fs::copy(entry.path(), regions.folder().join(entry.file_name())).unwrap();
    }
    program.take(step, collector);
    let mut bytes = fs::read(path).unwrap();
    if bytes != before {
        let sequence = |&at: &usize| u64::from_le_bytes(*bytes[at + 48..].first_chunk().unwrap());
        let later = LAYOUTS.into_iter().max_by_key(sequence).unwrap();
        bytes[later + LAYOUT_BYTES / 2] ^= 1;
        fs::write(&copy, bytes).unwrap();
        expect_whole(program, &copy);
    }
}

proptest! {
    #![proptest_config(seeded(20))]

    #[test]
    fn each_record_is_kept_or_counted(
        limit in Recording::MIN_SIZE_BYTES..60_000,
        steps in prop::collection::vec(step(), 10..40),
    ) {
        let (folder, path, mut program, mut collector) = begin(limit);
        for step in steps {
            match step {
                Step::Read => expect_all_accounted_for(&program, &path),
                Step::Collect => take_and_tear(&mut program, &mut collector, &step, &path),
                _ => program.take(&step, &mut collector),
            }
            prop_assert!(path.metadata().unwrap().len() <= limit);
        }
        expect_all_accounted_for(&program, &path);
        collector.finish().unwrap();
        expect_all_accounted_for(&program, &path);
        prop_assert_eq!(Trace::open(&path).unwrap().condition().clone(), Condition::default());
        prop_assert!(path.metadata().unwrap().len() <= limit);
        prop_assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

fn record(program: &mut Program, collector: &mut Collector, thousands: u64) {
    for _ in 0..thousands {
        program.take(&Step::Append(0, 1000, false), collector);
        program.take(&Step::Checkpoint, collector);
        program.take(&Step::Collect, collector);
    }
}

#[test]
fn most_of_the_size_stays_in_use() {
    const LIMIT: u64 = 100_000;
    let (_folder, path, mut program, mut collector) = begin(LIMIT);
    record(&mut program, &mut collector, 50);
    for _ in 0..60 {
        record(&mut program, &mut collector, 1);
        let bytes = fs::read(&path).unwrap();
        let word = |at: usize| u64::from_le_bytes(*bytes[at..].first_chunk().unwrap());
        let body = LAYOUTS.into_iter().max_by_key(|at| word(at + 48)).unwrap() + 48;
        let used: u64 = (0..40).map(|stretch| word(body + 32 + 24 * stretch + 16)).sum();
        assert_ne!(word(body + 16), 0, "nothing has been discarded");
        assert!(used > LIMIT * 3 / 4, "{used} bytes are in use");
    }
}

#[test]
fn an_open_trace_stays_as_it_was_while_the_file_is_overwritten() {
    let (_folder, path, mut program, mut collector) = begin(30_000);
    record(&mut program, &mut collector, 20);
    let lock = File::open(&path).unwrap();
    lock.lock().unwrap();
    let (then, held) = (ids(Trace::open(&path).unwrap()), Trace::open(&path).unwrap());
    record(&mut program, &mut collector, 20);
    assert!(held.condition().live && ids(Trace::open(&path).unwrap()).1.whole_from_ns > 20_000);
    assert_eq!(ids(held), then);
}

#[test]
fn samples_make_way_too_and_reasons_stay() {
    let (_folder, path, mut program, mut collector) = begin(30_000);
    collector.add_measurements(&mut Measurement::Missing("why".into()).chunk());
    for from_ns in (0..40).map(|round| 1000 * round) {
        record(&mut program, &mut collector, 1);
        let mut table = Samples::new("device", 1000, &["column"]);
        table.push(Sample { from_ns, to_ns: from_ns + 1000, values: &[1] });
        collector.add_measurements(&mut Measurement::Counters(table).chunk());
    }
    collector.finish().unwrap();
    let trace = Trace::open(&path).unwrap();
    let whole_from_ns = trace.ending().discarded.unwrap().whole_from_ns;
    let ends: Vec<_> =
        trace.counters().map(|it| it.unwrap().rows().next().unwrap().to_ns).collect();
    let due: Vec<_> = (1..=40).map(|it| 1000 * it).filter(|&ns| ns >= whole_from_ns).collect();
    assert!(!due.is_empty() && ends.ends_with(&due) && ends.len() < 40, "{ends:?}");
    assert_eq!(trace.missing(), ["why"]);
}

#[test]
fn damage_is_still_damage() {
    let (_folder, path, mut program, mut collector) = begin(30_000);
    record(&mut program, &mut collector, 20);
    collector.finish().unwrap();
    let bytes = fs::read(&path).unwrap();
    let wiped = |range: std::ops::Range<usize>| {
        let mut bytes = bytes.clone();
        bytes[range].fill(0);
        bytes
    };
    let both_layouts = LAYOUTS[0] + 48..LAYOUTS[1] + 64;
    for spoilt in [wiped(10_000..15_000), wiped(both_layouts), bytes[..20_000].to_vec()] {
        let mut trace = Trace::from_bytes(spoilt).unwrap();
        assert!(!read_with(&mut trace, |_| ()).is_empty() && trace.condition().is_damaged());
    }
}

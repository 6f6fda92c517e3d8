//! Decides which row each event belongs in, however the rows are split.

use super::merged::Merged;
use super::row::{Key, Row};
use super::tally::name_of;
use crate::names;
use crate::report::{self, Operation};
use crate::rules::{row_name, subject_key};
use kernelscope_trace::attributes::OTHER_KERNELS;
use kernelscope_trace::{Batch, Detail, Event, Flags, Kind, Name, QueueId, WorkSize};
use rustc_hash::FxHashMap;

/// A program can give each launch a size of its own. Past this many for one build of a kernel, the
/// rest share a row.
const MOST_SIZES: usize = 256;
/// So they do past this many rows in all, and so do further queues.
const MOST_ROWS: usize = 4096;
/// The most kernel names, range names, builds and rows of variants, over all processes.
const MOST_NAMES: usize = 1 << 16;
/// The recorder has the same name for the ranges past its own cap.
const OTHER_RANGES: &str = "(other names)";

/// What splits the rows of one kind, name and device.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum By {
    /// Nothing.
    #[default]
    Name,
    /// A kernel's program, build options and work sizes.
    Variant,
    /// The queue.
    Queue,
    /// The process.
    Process,
}

/// All that a name says of a kernel, but for the text.
type Build = Name;

/// Which of a key's events a row has. Builds and processes go by their positions.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Part {
    /// Those that the split does not apply to.
    Whole,
    Variant(usize, Option<WorkSize>),
    OtherSizes(usize),
    Queue(usize, QueueId),
    Process(usize),
    /// Those that were only counted, or are past the limit on rows.
    Remainder,
}

/// What a kind, device and name of one process stand for.
#[derive(Clone, Copy, Debug, Default)]
struct Subject {
    key: usize,
    build: usize,
    kept: Kept,
}

/// What is kept of a kernel. It is less than all once the recorder or the report has met a cap.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
enum Kept {
    #[default]
    All,
    NameOnly,
    Nothing,
}

/// One process's subjects, by kind, device and name, packed.
#[derive(Debug, Default)]
pub(super) struct Subjects {
    all: FxHashMap<u64, Subject>,
    last: (u64, Subject),
}

#[derive(Debug)]
struct Entry {
    row: Row,
    key: usize,
    part: Part,
    /// The build and the sizes of its first launch that has any.
    variant: Option<(usize, Option<WorkSize>)>,
    /// Whether later ones differ from that in their build, their global size and their local size.
    differs: [bool; 3],
}

#[derive(Debug, Default)]
pub(super) struct Rows {
    by: By,
    entries: Vec<Entry>,
    keys: FxHashMap<Key, usize>,
    /// How many of the keys are of kernels, and of ranges.
    kernels: usize,
    ranges: usize,
    builds: FxHashMap<Build, usize>,
    parts: FxHashMap<(usize, Part), usize>,
    /// The rows with sizes of their own, by key and build.
    sizes: FxHashMap<(usize, usize), usize>,
}

fn position_in<T: Eq + std::hash::Hash>(all: &mut FxHashMap<T, usize>, item: T) -> usize {
    let next = all.len();
    *all.entry(item).or_insert(next)
}

fn in_order<T>(all: FxHashMap<T, usize>) -> Vec<T> {
    let mut all: Vec<_> = all.into_iter().collect();
    all.sort_unstable_by_key(|&(_, position)| position);
    all.into_iter().map(|(item, _)| item).collect()
}

impl Rows {
    pub(super) fn new(by: By) -> Self {
        Self { by, ..Self::default() }
    }

    /// The row of an event, with its position. `subjects` are those of its process.
    #[inline]
    pub(super) fn of(
        &mut self,
        subjects: &mut Subjects,
        batch: &Batch,
        (event, kind): (&Event, Kind),
        (process, device): (usize, Option<usize>),
        merged: &mut Merged,
    ) -> (usize, &mut Row) {
        let packed = subject_key(event, kind);
        if subjects.last.0 != packed {
            let subject = subjects.all.entry(packed);
            subjects.last =
                (packed, *subject.or_insert_with(|| self.subject(batch, event, kind, device)));
        }
        let subject = subjects.last.1;
        match subject.kept {
            Kept::All => {}
            Kept::NameOnly => merged.variants = merged.variants.saturating_add(event.count()),
            Kept::Nothing => merged.names = merged.names.saturating_add(event.count()),
        }
        let position = match self.by {
            By::Name => subject.key,
            _ => self.split(subject, event, process),
        };
        let entry = &mut self.entries[position];
        if kind == Kind::Kernel && !is_past_limit(event) {
            let variant = (subject.build, work_size(event));
            let first = entry.variant.get_or_insert(variant);
            if *first != variant {
                let sizes = [first.1, variant.1];
                entry.differs[0] |= first.0 != variant.0;
                let [a, b] = sizes.each_ref().map(|it| it.as_ref().map(WorkSize::global));
                entry.differs[1] |= a != b;
                let [a, b] = sizes.map(|it| it.map(|size| size.local_key()));
                entry.differs[2] |= a != b;
            }
        }
        (position, &mut entry.row)
    }

    #[cold]
    fn subject(
        &mut self,
        batch: &Batch,
        event: &Event,
        kind: Kind,
        device: Option<usize>,
    ) -> Subject {
        let mut build = name_of(batch, event.name());
        build.options.take_if(|it| it.is_empty());
        let name = row_name(kind, &std::mem::take(&mut build.text)).into_owned();
        let is_merged = event.name().is_some_and(|id| batch.dictionary.is_merged(id));
        let kept = match is_merged {
            true if name == OTHER_KERNELS => Kept::Nothing,
            true => Kept::NameOnly,
            false => Kept::All,
        };
        let (key, has_own_name) = self.key(Key { kind, name, device, role: build.role });
        let has_room = self.builds.len() < MOST_NAMES || self.builds.contains_key(&build);
        let kept = match kept {
            _ if kind == Kind::Kernel && !has_own_name => Kept::Nothing,
            Kept::All if kind == Kind::Kernel && !has_room => Kept::NameOnly,
            kept => kept,
        };
        let build = if kept == Kept::All { build } else { Build::default() };
        if self.by == By::Name && key == self.entries.len() {
            self.add(key, Part::Whole);
        }
        Subject { key, build: position_in(&mut self.builds, build), kept }
    }

    /// A key's position, and whether there was room for its name.
    fn key(&mut self, mut key: Key) -> (usize, bool) {
        let capped = match key.kind {
            Kind::Kernel => Some((&mut self.kernels, OTHER_KERNELS)),
            Kind::Range => Some((&mut self.ranges, OTHER_RANGES)),
            _ => None,
        };
        let mut has_room = true;
        if let Some((count, others)) = capped
            && key.name != others
            && !self.keys.contains_key(&key)
        {
            has_room = *count < MOST_NAMES;
            match has_room {
                true => *count += 1,
                false => key.name = others.into(),
            }
        }
        (position_in(&mut self.keys, key), has_room)
    }

    fn add(&mut self, key: usize, part: Part) -> usize {
        let row = Row::default();
        self.entries.push(Entry { row, key, part, variant: None, differs: [false; 3] });
        self.entries.len() - 1
    }

    #[inline(never)]
    fn split(
        &mut self,
        Subject { key, build, kept }: Subject,
        event: &Event,
        process: usize,
    ) -> usize {
        let wanted = match (self.by, event.queue()) {
            (By::Variant, _) if event.kind() != Some(Kind::Kernel) => Part::Whole,
            _ if is_past_limit(event) => Part::Remainder,
            (By::Variant, _) if kept != Kept::All => Part::Remainder,
            (By::Variant, _) => Part::Variant(build, work_size(event)),
            (By::Queue, Some(queue)) => Part::Queue(process, queue),
            (By::Process, _) => Part::Process(process),
            _ => Part::Whole,
        };
        if let Some(&position) = self.parts.get(&(key, wanted)) {
            return position;
        }
        let is_full = self.entries.len() >= MOST_ROWS;
        let part = match wanted {
            Part::Variant(..)
                if self.entries.len() >= MOST_NAMES && !self.sizes.contains_key(&(key, build)) =>
            {
                Part::Remainder
            }
            Part::Variant(..) => match self.sizes.entry((key, build)).or_default() {
                sizes if *sizes >= MOST_SIZES || is_full && *sizes != 0 => Part::OtherSizes(build),
                sizes => {
                    *sizes += 1;
                    wanted
                }
            },
            Part::Queue(..) if is_full => Part::Remainder,
            _ => wanted,
        };
        self.parts.get(&(key, part)).copied().unwrap_or_else(|| {
            let position = self.add(key, part);
            self.parts.insert((key, part), position);
            position
        })
    }

    /// The operations in the order of their rows. `visit` gets each with its row, its device's
    /// position, and whether its percentiles are exact.
    pub(super) fn finish(
        self,
        devices: &[String],
        processes: &[Option<report::Process>],
        mut visit: impl FnMut(&Operation, &Row, Option<usize>, bool),
    ) -> Vec<Operation> {
        let (keys, builds) = (in_order(self.keys), in_order(self.builds));
        let variant = |build: usize, size: Option<WorkSize>| report::Variant {
            program_hash: builds[build].program_hash.map(|hash| format!("{hash:016x}")),
            build_options: builds[build].options.clone(),
            global_size: size.map(|size| size.global().into()),
            local_size: size.and_then(|size| size.local()),
        };
        let finish = |Entry { row, key, part, variant: first, differs }| {
            let key: &Key = &keys[key];
            let (mut operation, exact) = row.finish(key.clone(), devices);
            operation.mixes_variants = differs.contains(&true);
            operation.launch =
                first.and_then(|(build, size)| launch(&builds[build], size, differs));
            operation.remainder = matches!(part, Part::OtherSizes(_) | Part::Remainder);
            match part {
                Part::Whole | Part::Remainder => {}
                Part::Variant(build, size) => operation.variant = Some(variant(build, size)),
                Part::OtherSizes(build) => operation.variant = Some(variant(build, None)),
                Part::Process(process) => operation.process.clone_from(&processes[process]),
                Part::Queue(process, queue) => {
                    operation.process.clone_from(&processes[process]);
                    operation.queue = Some(queue.get());
                }
            }
            visit(&operation, &row, key.device, exact);
            operation
        };
        let mut operations: Vec<_> = self.entries.into_iter().map(finish).collect();
        names::shorten(&mut operations);
        operations
    }
}

/// `None` for a kernel whose API reports no registers.
fn launch(build: &Build, size: Option<WorkSize>, differs: [bool; 3]) -> Option<report::Launch> {
    let [other_build, other_global, other_local] = differs;
    let along = |sizes: &[u64], axis: usize| sizes.get(axis).map_or(1, |&it| it.max(1));
    let block = size.and_then(|it| it.local()).filter(|_| !other_local);
    let block = block.map(|sizes| [0, 1, 2].map(|axis| along(&sizes, axis)));
    let grid = size.zip(block).filter(|_| !other_global);
    Some(report::Launch {
        grid: grid.map(|(it, block)| [0, 1, 2].map(|axis| along(it.global(), axis) / block[axis])),
        block,
        registers: Some(build.registers?).filter(|_| !other_build),
        shared_memory_bytes: build.shared_bytes.filter(|_| !other_build),
    })
}

/// Whether a size limit left only a count, with no variant, queue or process. A budget's counts have all three.
#[inline]
fn is_past_limit(event: &Event) -> bool {
    event.flags().has(Flags::COUNT_ONLY) && !event.flags().has(Flags::SKIPPED)
}

#[inline]
fn work_size(event: &Event) -> Option<WorkSize> {
    if let Detail::Launch(size) = event.detail() { Some(size) } else { None }
}

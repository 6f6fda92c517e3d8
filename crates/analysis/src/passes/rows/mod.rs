//! Decides which row each event belongs in, however the rows are split.

pub(crate) mod labels;
mod repeats;
mod row;

pub(crate) use row::{Key, Row};

use super::Draft;
use crate::base::{NameMap, slot};
use crate::names;
use crate::outcome::Outcome;
use crate::report;
use crate::resolve::{self, ResolvedEvent, name_of};
use crate::rules::{
    counted_bytes, is_device_work, is_past_limit, row_name, subject_key, work_size,
};
use crate::sites::{Callers, LabelNumber, SiteNumber, StackTable};
use crate::warnings::Merged;
use kernelscope_trace::attributes::OTHER_KERNELS;
use kernelscope_trace::{Batch, Event, Kind, Name, QueueId, Record, WorkSize};
use repeats::Repeats;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A program can give each launch a size of its own. Past this many sizes for one build of a kernel,
/// further sizes share a row.
const MOST_SIZES: usize = 256;
/// Past this many rows in all, further sizes share a row, and so do further queues and threads.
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
    /// The thread that made the call.
    Thread,
    /// The site.
    Site,
    /// The framework's operator.
    Operator,
    /// The framework's module.
    Module,
}

/// A kernel's definition without its name: its program, options and resources.
type Build = Name;

/// Which of a key's events a row has. Builds and processes go by their positions.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
enum Part {
    /// The events that the split does not apply to.
    #[default]
    Whole,
    Variant(usize, Option<WorkSize>),
    OtherSizes(usize),
    Queue(usize, QueueId),
    Process(usize),
    Thread(usize, u32),
    Site(SiteNumber),
    Operator(LabelNumber),
    Module(LabelNumber),
    /// The events that were only counted, or are past the limit on rows.
    Remainder,
}

/// What a kind, device and name of one process stand for.
#[derive(Clone, Copy, Debug, Default)]
struct Subject {
    key: usize,
    build: usize,
    kept: Kept,
}

/// How much of a kernel's identity is kept. A cap in the recorder or in the report reduces this.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
enum Kept {
    #[default]
    All,
    NameOnly,
    Nothing,
}

/// What the commands that a budget skipped on one device are estimated to have taken.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SkippedTime {
    /// `None` if no row of the device is an estimate.
    pub(super) estimate_ns: Option<u64>,
    /// How much longer than usual the estimates allow the commands to have been.
    pub(super) slack_ns: u64,
}

#[derive(Debug, Default)]
struct Entry {
    row: Row,
    key: usize,
    part: Part,
    /// The build and the sizes of the row's first launch.
    variant: Option<(usize, Option<WorkSize>)>,
    /// Whether later launches differ from the first in their build, their global size and their local size.
    differs: [bool; 3],
}

impl Entry {
    #[inline(never)]
    fn compare_with_first(&mut self, build: usize, launch: &Event) {
        let (first_build, first_size) = *self.variant.get_or_insert((build, work_size(launch)));
        let sizes = [first_size, work_size(launch)];
        self.differs[0] |= first_build != build;
        let [a, b] = sizes.each_ref().map(|it| it.as_ref().map(WorkSize::global));
        self.differs[1] |= a != b;
        let [a, b] = sizes.map(|it| it.map(|size| size.local_key()));
        self.differs[2] |= a != b;
    }
}

#[derive(Debug, Default)]
pub(crate) struct Rows {
    by: By,
    stacks: Arc<StackTable>,
    /// For each process.
    subjects: Vec<NameMap<Subject>>,
    /// The timed events of all rows.
    durations: u64,
    merged: Merged,
    /// These two are by row.
    entries: Vec<Entry>,
    repeats: Vec<Repeats>,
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
    pub(crate) fn new(by: By, stacks: Arc<StackTable>) -> Self {
        Self { by, stacks, ..Self::default() }
    }

    /// Adds a process's events to their rows, and sets each event's `row`.
    pub(super) fn add(
        &mut self,
        process: u32,
        batch: &Batch,
        records: &[Record<'_>],
        events: &mut [ResolvedEvent],
    ) {
        let mut subjects = std::mem::take(slot(&mut self.subjects, process));
        for (event, &Record { event: stored, .. }) in events.iter_mut().zip(records) {
            if !event.is_in_window || event.is_refused() {
                continue;
            }
            let &mut ResolvedEvent { kind, device, .. } = event;
            let new_subject = || self.subject(batch, stored, kind, device);
            let subject = *subjects.get(stored.name(), subject_key(stored, kind), new_subject);
            let position = self.position(subject, stored, process as usize, &event.callers);
            event.row = Some(position as u32);
            self.durations += u64::from(matches!(event.outcome, Outcome::Timed(_)));
            if !self.repeats[position].take(event, self.durations) {
                self.add_to_row(position, subject.build, event, stored);
            }
        }
        self.subjects[process as usize] = subjects;
    }

    #[inline(never)]
    fn add_to_row(&mut self, position: usize, build: usize, event: &ResolvedEvent, stored: &Event) {
        let (entry, repeats) = (&mut self.entries[position], &mut self.repeats[position]);
        repeats.move_to(&mut entry.row);
        if let resolve::Subject::Launch { size, .. } = event.subject
            && !is_past_limit(stored)
            && repeats.size.replace(size) != Some(size)
        {
            entry.compare_with_first(build, stored);
        }
        entry.row.add(stored, &event.outcome, counted_bytes(stored, event.kind));
        entry.row.bound_memory(self.durations);
    }

    /// The position of an event's row.
    #[inline]
    fn position(
        &mut self,
        subject: Subject,
        event: &Event,
        process: usize,
        callers: &Callers,
    ) -> usize {
        let merged = &mut self.merged;
        match subject.kept {
            Kept::All => {}
            Kept::NameOnly => merged.variants = merged.variants.saturating_add(event.count()),
            Kept::Nothing => merged.names = merged.names.saturating_add(event.count()),
        }
        match self.by {
            By::Name => subject.key,
            _ => self.split(subject, event, process, callers),
        }
    }

    #[cold]
    fn subject(
        &mut self,
        batch: &Batch,
        event: &Event,
        kind: Kind,
        device: Option<u32>,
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
            self.add_row(key, Part::Whole);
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

    fn add_row(&mut self, key: usize, part: Part) -> usize {
        self.entries.push(Entry { key, part, ..Entry::default() });
        self.repeats.push(Repeats::default());
        self.entries.len() - 1
    }

    #[inline(never)]
    fn split(
        &mut self,
        Subject { key, build, kept }: Subject,
        event: &Event,
        process: usize,
        callers: &Callers,
    ) -> usize {
        let stack = || callers.stack.map(|number| self.stacks.stack(number));
        let wanted = match (self.by, event.queue()) {
            (By::Variant, _) if event.kind() != Some(Kind::Kernel) => Part::Whole,
            _ if is_past_limit(event) => Part::Remainder,
            (By::Variant, _) if kept != Kept::All => Part::Remainder,
            (By::Variant, _) => Part::Variant(build, work_size(event)),
            (By::Queue, Some(queue)) => Part::Queue(process, queue),
            (By::Process, _) => Part::Process(process),
            (By::Thread, _) if event.thread() != 0 => Part::Thread(process, event.thread()),
            (By::Site, _) => callers.site.map_or(Part::Whole, Part::Site),
            (By::Operator, _) => {
                stack().and_then(|it| it.operator).map_or(Part::Whole, Part::Operator)
            }
            (By::Module, _) => stack().and_then(|it| it.module).map_or(Part::Whole, Part::Module),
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
            Part::Queue(..) | Part::Thread(..) if is_full => Part::Remainder,
            Part::Site(_) | Part::Operator(_) | Part::Module(_)
                if self.entries.len() >= MOST_NAMES =>
            {
                Part::Remainder
            }
            _ => wanted,
        };
        self.parts.get(&(key, part)).copied().unwrap_or_else(|| {
            let position = self.add_row(key, part);
            self.parts.insert((key, part), position);
            position
        })
    }

    /// Gives the draft its operations, in the order of their rows.
    pub(crate) fn finish(mut self, draft: &mut Draft<'_>) {
        for (repeats, entry) in self.repeats.iter_mut().zip(&mut self.entries) {
            repeats.move_to(&mut entry.row);
        }
        let devices = draft.resolver.devices.labels();
        let identity = |process: usize| draft.resolver.processes[process].identity();
        let (keys, builds) = (in_order(self.keys), in_order(self.builds));
        let variant = |build: usize, size| report::Variant::of(&builds[build], size);
        let finish = |Entry { row, key, part, variant: first, differs, .. }| {
            let key: &Key = &keys[key];
            let (mut operation, exact) = row.finish(key.clone(), &devices);
            operation.mixes_variants = differs.contains(&true);
            operation.launch =
                first.and_then(|(build, size)| launch(&builds[build], size, differs));
            operation.remainder = matches!(part, Part::OtherSizes(_) | Part::Remainder);
            match part {
                Part::Whole | Part::Remainder => {}
                Part::Variant(build, size) => operation.variant = Some(variant(build, size)),
                Part::OtherSizes(build) => operation.variant = Some(variant(build, None)),
                Part::Process(process) => operation.process = identity(process),
                Part::Queue(process, queue) => {
                    operation.process = identity(process);
                    operation.queue = Some(queue.get());
                }
                Part::Thread(process, thread) => {
                    (operation.process, operation.thread) = (identity(process), Some(thread));
                }
                Part::Site(site) => operation.site = self.stacks.site(Some(site)).cloned(),
                Part::Operator(label) => {
                    operation.operator = self.stacks.label(Some(label)).map(Into::into)
                }
                Part::Module(label) => {
                    operation.module = self.stacks.label(Some(label)).map(Into::into)
                }
            }
            if let Some(skipped) = key.device.map(|device| &mut draft.skipped[device as usize]) {
                skipped.slack_ns = skipped.slack_ns.saturating_add(row.slack_ns(&operation));
                if operation.estimated && is_device_work(operation.kind, operation.on_device) {
                    let estimate_ns = skipped.estimate_ns.get_or_insert(0);
                    *estimate_ns = estimate_ns.saturating_add(row.skipped_ns(&operation));
                }
            }
            draft.report.percentiles_exact &= exact;
            operation
        };
        let mut operations: Vec<_> = self.entries.into_iter().map(finish).collect();
        names::shorten(&mut operations);
        (draft.report.operations, draft.anomalies.merged) = (operations, self.merged);
        labels::add(&mut draft.report, self.by);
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

//! Decides which row each event belongs in, however the rows are split.
//!
//! A report keeps its index, so that the HTML timeline puts each event in the row that counted the event.

use crate::base::{NameMap, slot};
use crate::rules::{is_past_limit, row_name, subject_key, work_size};
use crate::sites::{Callers, LabelNumber, SiteNumber, StackTable};
use kernelscope_trace::attributes::OTHER_KERNELS;
use kernelscope_trace::{CallRole, Event, Kind, Name, QueueId, Trace, WorkSize};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// A program can give each launch a size of its own. Past this many sizes for one build of a kernel,
/// further sizes share a row.
const MOST_SIZES: usize = 256;
/// Past this many rows in all, further sizes share a row, and so do further queues and threads.
const MOST_ROWS: usize = 4096;
/// The most kernel names, range names, builds and rows of variants, over all processes.
const MOST_NAMES: usize = 1 << 16;
/// Past this many hosts, the devices of one model share their rows. Each kernel would otherwise have hundreds.
const MOST_HOSTS: usize = 16;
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
    /// The process, by its rank.
    Rank,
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
pub(crate) type Build = Name;

/// Which of a key's events a row has. Builds and processes go by their positions.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub(crate) enum Part {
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
pub(crate) struct Subject {
    key: usize,
    pub(crate) build: usize,
    pub(crate) kept: Kept,
}

/// How much of a kernel's identity is kept. A cap in the recorder or in the report reduces this.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) enum Kept {
    #[default]
    All,
    NameOnly,
    Nothing,
}

/// What a row is of, before any split.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Key {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    pub(crate) device: Option<u32>,
    pub(crate) role: Option<CallRole>,
}

/// The rows of a report, numbered in the order of their first events.
#[derive(Clone, Debug, Default)]
pub struct RowIndex {
    pub(crate) by: By,
    stacks: Arc<StackTable>,
    /// In a large job, for each device the first of its model, which stands for all of that model in the keys.
    pub(crate) first_of_model: Option<Vec<u32>>,
    /// For each process.
    subjects: Vec<NameMap<Subject>>,
    /// For each row, its key's position and its part.
    pub(crate) rows: Vec<(usize, Part)>,
    pub(crate) keys: FxHashMap<Key, usize>,
    /// How many of the keys are of kernels, and of ranges.
    kernels: usize,
    ranges: usize,
    pub(crate) builds: FxHashMap<Build, usize>,
    parts: FxHashMap<(usize, Part), usize>,
    /// The rows with sizes of their own, by key and build.
    sizes: FxHashMap<(usize, usize), usize>,
    /// The names of the devices, and each row's position among the operations, once the report is sorted.
    pub(crate) devices: Vec<String>,
    pub(crate) operations: Vec<u32>,
}

fn position_in<T: Eq + std::hash::Hash>(all: &mut FxHashMap<T, usize>, item: T) -> usize {
    let next = all.len();
    *all.entry(item).or_insert(next)
}

impl RowIndex {
    pub(crate) fn new(by: By, stacks: Arc<StackTable>, traces: &[Trace]) -> Self {
        let recordings = || traces.iter().filter_map(Trace::recording);
        let is_large = FxHashSet::from_iter(recordings().map(|it| &it.host)).len() > MOST_HOSTS;
        // A device's busy time under a budget comes from its own rows, and counters are solved for each device.
        let needs_devices = matches!(by, By::Queue | By::Process | By::Rank | By::Thread)
            || recordings().any(|it| it.max_overhead_ppm.is_some())
            || traces.iter().any(|it| it.counters().unread_from_ns().is_some());
        let first_of_model = (is_large && !needs_devices).then(Vec::new);
        Self { by, stacks, first_of_model, ..Self::default() }
    }

    /// Takes note of the devices that are new in the list.
    #[inline]
    pub(crate) fn add_devices<T>(&mut self, devices: &[T], model: impl Fn(&T) -> &str) {
        let Some(firsts) = &mut self.first_of_model else { return };
        for new in &devices[firsts.len()..] {
            firsts
                .extend(devices.iter().position(|it| model(it) == model(new)).map(|at| at as u32));
        }
    }

    /// The number of an event's row, which may be new, and the event's subject. For a name that is new
    /// in the process, `define` gives the definition, and whether the recorder merged other names into it.
    #[inline(always)]
    pub(crate) fn find(
        &mut self,
        (process, device, kind): (u32, Option<u32>, Kind),
        event: &Event,
        callers: &Callers,
        define: impl FnOnce() -> (Name, bool),
    ) -> (usize, Subject) {
        let (id, key) = (event.name(), subject_key(event, kind));
        let subject = slot(&mut self.subjects, process).latest(id, key).copied();
        let subject = subject.unwrap_or_else(|| {
            let mut subjects = std::mem::take(&mut self.subjects[process as usize]);
            let subject = *subjects.get(id, key, || self.subject(define(), kind, device));
            self.subjects[process as usize] = subjects;
            subject
        });
        match self.by {
            By::Name => (subject.key, subject),
            _ => (self.split(subject, event, process as usize, callers), subject),
        }
    }

    #[cold]
    fn subject(
        &mut self,
        (mut build, is_merged): (Name, bool),
        kind: Kind,
        device: Option<u32>,
    ) -> Subject {
        build.options.take_if(|it| it.is_empty());
        let name = row_name(kind, &std::mem::take(&mut build.text)).into_owned();
        let kept = match is_merged {
            true if name == OTHER_KERNELS => Kept::Nothing,
            true => Kept::NameOnly,
            false => Kept::All,
        };
        let device =
            device.map(|own| self.first_of_model.as_ref().map_or(own, |all| all[own as usize]));
        let (key, has_own_name) = self.key(Key { kind, name, device, role: build.role });
        let has_room = self.builds.len() < MOST_NAMES || self.builds.contains_key(&build);
        let kept = match kept {
            _ if kind == Kind::Kernel && !has_own_name => Kept::Nothing,
            Kept::All if kind == Kind::Kernel && !has_room => Kept::NameOnly,
            kept => kept,
        };
        let build = if kept == Kept::All { build } else { Build::default() };
        if self.by == By::Name && key == self.rows.len() {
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
        self.rows.push((key, part));
        self.rows.len() - 1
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
            (By::Process | By::Rank, _) => Part::Process(process),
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
        let is_full = self.rows.len() >= MOST_ROWS;
        let part = match wanted {
            Part::Variant(..)
                if self.rows.len() >= MOST_NAMES && !self.sizes.contains_key(&(key, build)) =>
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
                if self.rows.len() >= MOST_NAMES =>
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
}

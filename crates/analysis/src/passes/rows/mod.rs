//! Adds each event to its row, and makes the report's operations from the rows.

pub(crate) mod labels;
mod repeats;
mod row;

pub(crate) use crate::row_index::{By, Key};
pub(crate) use row::Row;

use super::Draft;
use crate::base::slot;
use crate::names;
use crate::outcome::Outcome;
use crate::report;
use crate::resolve::{self, Devices, ResolvedEvent, name_of};
use crate::row_index::{Build, Kept, Part, RowIndex};
use crate::rules::{counted_bytes, is_device_work, is_past_limit, work_size};
use crate::warnings::Merged;
use kernelscope_trace::{Batch, Event, Record, WorkSize};
use repeats::Repeats;
use rustc_hash::FxHashMap;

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
    index: RowIndex,
    /// The timed events of all rows.
    durations: u64,
    merged: Merged,
    /// These two are by row.
    entries: Vec<Entry>,
    repeats: Vec<Repeats>,
}

fn in_order<T>(all: &FxHashMap<T, usize>) -> Vec<&T> {
    let mut all = Vec::from_iter(all);
    all.sort_unstable_by_key(|&(_, position)| position);
    all.into_iter().map(|(item, _)| item).collect()
}

impl Rows {
    pub(crate) fn new(index: RowIndex) -> Self {
        Self { index, ..Self::default() }
    }

    /// Adds a process's events to their rows, and sets each event's `row`.
    pub(super) fn add(
        &mut self,
        process: u32,
        (batch, devices): (&Batch, &Devices),
        records: &[Record<'_>],
        events: &mut [ResolvedEvent],
    ) {
        self.index.add_devices(&devices.list, |it| &it.device.name);
        for (event, &Record { event: stored, .. }) in events.iter_mut().zip(records) {
            if !event.is_in_window || event.is_refused() {
                continue;
            }
            let is_merged = || stored.name().is_some_and(|id| batch.dictionary.is_merged(id));
            let define = || (name_of(batch, stored.name()), is_merged());
            let owner = (process, event.device, event.kind);
            let (position, subject) = self.index.find(owner, stored, &event.callers, define);
            let Merged { variants, names } = &mut self.merged;
            match subject.kept {
                Kept::All => {}
                Kept::NameOnly => *variants = variants.saturating_add(stored.count()),
                Kept::Nothing => *names = names.saturating_add(stored.count()),
            }
            event.row = Some(position as u32);
            self.durations += u64::from(matches!(event.outcome, Outcome::Timed(_)));
            if !slot(&mut self.repeats, position as u32).take(event, self.durations) {
                self.add_to_row(position, subject.build, event, stored);
            }
        }
    }

    #[inline(never)]
    fn add_to_row(&mut self, position: usize, build: usize, event: &ResolvedEvent, stored: &Event) {
        let (entry, repeats) =
            (slot(&mut self.entries, position as u32), &mut self.repeats[position]);
        repeats.move_to(&mut entry.row);
        if let resolve::Subject::Launch { size, .. } = event.subject
            && !is_past_limit(stored)
            && repeats.size.replace(size) != Some(size)
        {
            entry.compare_with_first(build, stored);
        }
        entry.row.add(stored, &event.outcome, counted_bytes(stored, event.kind));
        entry.row.bound_memory_among(self.durations, self.index.rows.len());
    }

    /// Gives the draft its operations, in the order of their rows.
    pub(crate) fn finish(mut self, draft: &mut Draft<'_>) {
        for (repeats, entry) in self.repeats.iter_mut().zip(&mut self.entries) {
            repeats.move_to(&mut entry.row);
        }
        let (devices, stacks) = (draft.resolver.devices.labels(), &draft.resolver.stacks);
        let models = Vec::from_iter(draft.report.devices.iter().map(|it| it.model.clone()));
        let labels = if self.index.first_of_model.is_some() { &models } else { &devices };
        let identity = |process: usize| draft.resolver.processes[process].identity();
        let (keys, builds) = (in_order(&self.index.keys), in_order(&self.index.builds));
        let variant = |build: usize, size| report::Variant::of(builds[build], size);
        let finish =
            |(Entry { row, variant: first, differs }, &(key, part)): (Entry, &(usize, Part))| {
                let key = keys[key];
                let (mut operation, exact) = row.finish(key.clone(), labels);
                operation.mixes_variants = differs.contains(&true);
                operation.launch =
                    first.and_then(|(build, size)| launch(builds[build], size, differs));
                operation.remainder = matches!(part, Part::OtherSizes(_) | Part::Remainder);
                match part {
                    Part::Whole | Part::Remainder => {}
                    Part::Variant(build, size) => operation.variant = Some(variant(build, size)),
                    Part::OtherSizes(build) => operation.variant = Some(variant(build, None)),
                    Part::Process(process) => {
                        operation.process = identity(process);
                        operation.rank = draft
                            .resolver
                            .stated_rank(process as u32)
                            .filter(|_| self.index.by == By::Rank);
                    }
                    Part::Queue(process, queue) => {
                        operation.process = identity(process);
                        operation.queue = Some(queue.get());
                    }
                    Part::Thread(process, thread) => {
                        (operation.process, operation.thread) = (identity(process), Some(thread));
                    }
                    Part::Site(site) => operation.site = stacks.site(Some(site)).cloned(),
                    Part::Operator(label) => {
                        operation.operator = stacks.label(Some(label)).map(Into::into)
                    }
                    Part::Module(label) => {
                        operation.module = stacks.label(Some(label)).map(Into::into)
                    }
                }
                if let Some(skipped) = key.device.map(|device| &mut draft.skipped[device as usize])
                {
                    skipped.slack_ns = skipped.slack_ns.saturating_add(row.slack_ns(&operation));
                    if operation.estimated && is_device_work(operation.kind, operation.on_device) {
                        let estimate_ns = skipped.estimate_ns.get_or_insert(0);
                        *estimate_ns = estimate_ns.saturating_add(row.skipped_ns(&operation));
                    }
                }
                draft.report.percentiles_exact &= exact;
                operation
            };
        let mut operations: Vec<_> =
            self.entries.into_iter().zip(&self.index.rows).map(finish).collect();
        names::shorten(&mut operations);
        (draft.report.operations, draft.anomalies.merged) = (operations, self.merged);
        self.index.devices = devices;
        draft.report.row_index = self.index;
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

//! Adds up each site's launches, device time, waits and allocations.

mod cell;

use super::{Block, Draft, Pass};
use crate::base::slot;
use crate::report::{SiteWork, StackCoverage, StackGap, StackTime, Work};
use crate::resolve::Resolver;
use crate::sites::{Gap, SiteNumber, Stack, StackNumber, StackTable};
use cell::Cell;
use kernelscope_trace::{Error, Kind, StackMode, Trace};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Debug, Default)]
pub(super) struct Sites {
    cells: Vec<Cell>,
    positions: FxHashMap<(u32, Option<StackNumber>), u32>,
    /// For each row and for each stack, the position of the cell that it used last. Most stacks launch only one kernel,
    /// and most other kernels have only one stack.
    latest_of_row: Vec<u32>,
    latest_of_stack: Vec<u32>,
}

fn mode_of(trace: &Trace) -> StackMode {
    trace.recording().map_or(StackMode::None, |recording| recording.stacks)
}

impl Sites {
    /// `None` if no stacks were recorded.
    pub(super) fn new(traces: &[Trace], resolver: &Resolver) -> Option<Self> {
        let was_asked = traces.iter().any(|trace| mode_of(trace) != StackMode::None);
        (was_asked || !resolver.stacks.is_empty()).then(Self::default)
    }

    #[inline]
    fn cell(&mut self, row: u32, stack: Option<StackNumber>) -> &mut Cell {
        let is_right = |at: &&u32| {
            self.cells.get(**at as usize).is_some_and(|it| it.row == row && it.stack == stack)
        };
        let of_stack = || {
            self.latest_of_stack.get(stack.map_or(0, StackNumber::get) as usize).filter(is_right)
        };
        let known =
            self.latest_of_row.get(row as usize).filter(is_right).or_else(of_stack).copied();
        let position = known.unwrap_or_else(|| self.find(row, stack));
        &mut self.cells[position as usize]
    }

    #[inline(never)]
    fn find(&mut self, row: u32, stack: Option<StackNumber>) -> u32 {
        let position = *self.positions.entry((row, stack)).or_insert_with(|| {
            self.cells.push(Cell::new(row, stack));
            self.cells.len() as u32 - 1
        });
        *slot(&mut self.latest_of_row, row) = position;
        *slot(&mut self.latest_of_stack, stack.map_or(0, StackNumber::get)) = position;
        position
    }
}

impl Pass for Sites {
    fn read(&mut self, block: &Block<'_>) {
        for (event, record) in block.iter() {
            if let Some(row) = event.row {
                self.cell(row, event.callers.stack).add(event, record.event);
            }
        }
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        let table = Arc::clone(&draft.resolver.stacks);
        let mut totals = Totals::new(&table, draft.traces);
        self.cells.sort_unstable_by_key(|cell| (cell.row, cell.stack));
        for cells in self.cells.chunk_by_mut(|a, b| a.row == b.row) {
            let operation = &mut draft.report.operations[cells[0].row as usize];
            cell::spread_estimate(cells, operation);
            for cell in cells.iter().filter(|_| operation.kind != Kind::Range) {
                let work = cell.work(operation);
                if operation.is_device_work() {
                    let (stack, device_ns) = (cell.stack, work.device_ns.unwrap_or(0));
                    operation.stacks.push(StackTime { stack, count: cell.count(), device_ns });
                }
                totals.add(cell, &work);
            }
        }
        (draft.report.sites, draft.report.stacks) = totals.finish();
        Ok(())
    }
}

/// The cells' work, by site and by gap.
struct Totals<'a> {
    table: &'a StackTable,
    /// Why a call has no stack.
    absence: Gap,
    sites: BySite,
    gaps: BTreeMap<Gap, Work>,
}

impl<'a> Totals<'a> {
    fn new(table: &'a StackTable, traces: &[Trace]) -> Self {
        let is_bare =
            |it: &Trace| mode_of(it) == StackMode::None && it.stacks().indexes().len() == 0;
        let absence = match traces.iter().all(|trace| mode_of(trace) == StackMode::Python) {
            true => Gap::NotFromPython,
            false if traces.iter().any(is_bare) => Gap::NotRecorded,
            false => Gap::Missing,
        };
        Self { table, absence, sites: BySite::default(), gaps: BTreeMap::new() }
    }

    fn add(&mut self, cell: &Cell, work: &Work) {
        if *work == Work::default() {
            return;
        }
        let stack = cell.stack.map(|number| self.table.stack(number));
        self.sites.add(stack, work);
        let gap = match stack.map(|it| it.gap) {
            Some(Some(Gap::Missing)) if self.absence == Gap::NotFromPython => Some(self.absence),
            Some(gap) => gap,
            None => cell.has_own_calls().then_some(self.absence),
        };
        gap.into_iter().for_each(|gap| self.gaps.entry(gap).or_default().add(work));
    }

    fn finish(self) -> (Vec<SiteWork>, Option<StackCoverage>) {
        let (sites, without_site) = self.sites.finish(self.table);
        let mut gaps = Vec::from_iter(self.gaps.into_iter().map(|(gap, work)| {
            let (cause, message) = gap.words();
            StackGap { cause, message, hides_line: gap.hides_line(), work }
        }));
        gaps.sort_by_key(|gap| rank(&gap.work));
        (sites, Some(StackCoverage { without_site, gaps }))
    }
}

fn rank(work: &Work) -> impl Ord + use<> {
    Reverse((work.device_ns, work.launches, work.wait_ns, work.allocated_bytes))
}

/// Each site's forward work and backward work.
#[derive(Default)]
struct BySite(BTreeMap<Option<SiteNumber>, [Option<Work>; 2]>);

impl BySite {
    fn add(&mut self, stack: Option<&Stack>, work: &Work) {
        let directions = self.0.entry(stack.and_then(|it| it.site)).or_default();
        directions[usize::from(stack.is_some_and(|it| it.is_backward))]
            .get_or_insert_default()
            .add(work);
    }

    fn finish(self, table: &StackTable) -> (Vec<SiteWork>, Work) {
        let (mut sites, mut without_site) = (Vec::new(), Work::default());
        for (number, [forward, backward]) in self.0 {
            let mut all = forward.unwrap_or_default();
            backward.inspect(|work| all.add(work));
            match table.site(number).cloned() {
                Some(site) => {
                    let forward = backward.map(|_| forward.unwrap_or_default());
                    sites.push(SiteWork { site, all, forward, backward, source: None });
                }
                None => without_site = all,
            }
        }
        sites.sort_by(|a, b| (rank(&a.all), &a.site).cmp(&(rank(&b.all), &b.site)));
        (sites, without_site)
    }
}

/// The work of stacks by site, the most device time first, and the work that has no site.
pub(super) fn by_site<'a>(
    table: &StackTable,
    work: impl Iterator<Item = (Option<&'a Stack>, Work)>,
) -> (Vec<SiteWork>, Work) {
    let mut sites = BySite::default();
    work.filter(|it| it.1 != Work::default()).for_each(|(stack, work)| sites.add(stack, &work));
    sites.finish(table)
}

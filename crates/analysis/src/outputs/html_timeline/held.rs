//! The device memory that the program holds, over time. The track's highest point is the report's peak.

use super::is_count;
use super::scope::Scope;
use crate::base::{Reorder, WallNs};
use crate::outputs::timeline::{Entry, Source, Timeline};
use crate::resolve::{HeldMemory, MemoryChange};
use crate::rules::held_bytes;

/// Of the changes in each of this many parts of the time, the highest and the last are kept.
const CELLS: usize = 4096;

type Point = (i64, u64);

#[derive(Debug)]
pub(super) struct Held<'a> {
    scope: &'a Scope<'a>,
    /// Any of the traces, to place wall-clock times on the timeline.
    source: Option<Source>,
    /// An allocation counts from the end of its call, which can be after later calls began.
    changes: Reorder<MemoryChange>,
    held: HeldMemory,
    /// The level at which the window will next open, as far as changes have been seen.
    on_entry: Option<Point>,
    /// The highest and the last point of each cell that has any.
    cells: Vec<[Point; 2]>,
    /// From when allocations or releases were only counted.
    until_ns: Option<WallNs>,
    last_ns: Option<WallNs>,
}

impl<'a> Held<'a> {
    pub(super) fn new(scope: &'a Scope<'a>, timeline: &Timeline) -> Self {
        let (mut changes, held, on_entry, cells, until_ns): (Reorder<_>, _, _, _, _) =
            Default::default();
        // When the last process ends, the track just stops. Counts are stored under no real process.
        let processes = &timeline.resolver.processes;
        let is_real = |end: &MemoryChange| processes[end.process as usize].definition.is_some();
        let ends = || MemoryChange::ends(processes).filter(is_real);
        let last_ns = ends().map(|end| end.at_ns).max();
        ends().filter(|end| Some(end.at_ns) != last_ns).for_each(|end| changes.push(end));
        let source = timeline.sources().first().cloned();
        Self { scope, source, changes, held, on_entry, cells, until_ns, last_ns }
    }

    #[inline]
    pub(super) fn observe(&mut self, entry: &Entry<'_>) {
        let event = entry.resolved;
        if held_bytes(entry.event).is_none() || event.is_refused() || self.until_ns.is_some() {
            return;
        }
        self.until_ns = is_count(entry).then_some(event.at_ns);
        MemoryChange::of(event, entry.event).into_iter().for_each(|it| self.changes.push(it));
        let mut changes = std::mem::take(&mut self.changes);
        changes.release(event.at_ns, |ready| self.apply(ready));
        self.changes = changes;
    }

    fn apply(&mut self, changes: &[MemoryChange]) {
        for change in changes {
            let before = self.held.total();
            self.held.apply(change, |_, _| {});
            if let Some(ns) = self.place(change.at_ns).filter(|_| self.held.total() != before) {
                self.note(ns);
            }
        }
    }

    fn place(&self, time: WallNs) -> Option<i64> {
        self.source.as_ref().map(|source| source.place(time))
    }

    fn note(&mut self, ns: i64) {
        if let Some(point) = self.on_entry.take().filter(|it| it.0 <= ns) {
            self.keep(point);
        }
        let bytes = self.held.total();
        match self.scope.next_moment(ns) {
            Some(next_ns) if next_ns == ns => self.keep((ns, bytes)),
            next_ns => self.on_entry = next_ns.map(|ns| (ns, bytes)),
        }
    }

    fn keep(&mut self, point: Point) {
        let cell_ns = self.scope.cell_ns(CELLS);
        match self.cells.last_mut() {
            Some([highest, last]) if last.0 / cell_ns == point.0 / cell_ns => {
                (*highest, *last) = (if point.1 > highest.1 { point } else { *highest }, point);
            }
            _ => self.cells.push([point; 2]),
        }
    }

    /// The points, and the time from which the level is not known.
    pub(super) fn finish(mut self) -> (Vec<Point>, Option<i64>) {
        let watermark = self.until_ns.unwrap_or(WallNs::MAX);
        std::mem::take(&mut self.changes).release(watermark, |ready| self.apply(ready));
        let until_ns = self.until_ns.or(self.last_ns).and_then(|time| self.place(time));
        if let Some(point) = self.on_entry.filter(|it| until_ns.is_none_or(|ns| it.0 <= ns)) {
            self.keep(point);
        }
        let mut points = self.cells.into_flattened();
        points.dedup();
        (points, until_ns)
    }
}

//! The device memory that the program holds, over time. Its highest point is the report's peak.

use super::processes::Origin;
use super::scope::Scope;
use super::{Process, is_count};
use crate::Outcome;
use crate::rules::held_bytes;
use crate::timeline::Entry;
use kernelscope_trace::Kind;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Of the changes in each of this many parts of the time, the highest and the last are kept.
const CELLS: usize = 4096;

/// Changes at one moment apply in this order.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Change {
    /// The call's number among those seen, and the bytes that it adds.
    Call(u64, i128),
    ProcessEnds,
}

type Point = (i64, u64);

#[derive(Debug)]
pub(super) struct Held<'a> {
    scope: &'a Scope<'a>,
    /// An allocation counts from the end of its call, which can be after later calls began.
    waiting: BinaryHeap<Reverse<(i64, Change, Option<usize>)>>,
    calls: u64,
    by_process: FxHashMap<Option<usize>, i128>,
    total: i128,
    /// The level at which the window will next open, as far as changes have been seen.
    on_entry: Option<Point>,
    /// The highest and the last point of each cell that has any.
    cells: Vec<[Point; 2]>,
    /// From when allocations or releases were only counted.
    until_ns: Option<i64>,
    last_ns: Option<i64>,
}

impl<'a> Held<'a> {
    pub(super) fn new(scope: &'a Scope<'a>, processes: &[Process]) -> Self {
        // Nothing says when a process ended. It is taken to at its last event, so that what it never
        // released does not add to later ones' memory. For the last of all, the track just stops.
        let last_ns = processes.iter().map(|it| it.last_ns).max();
        let ends = processes.iter().enumerate().filter(|it| Some(it.1.last_ns) != last_ns);
        let waiting = ends.map(|(at, it)| Reverse((it.last_ns, Change::ProcessEnds, Some(at))));
        let (calls, by_process, total, on_entry, cells, until_ns) = Default::default();
        Self {
            scope,
            waiting: waiting.collect(),
            calls,
            by_process,
            total,
            on_entry,
            cells,
            until_ns,
            last_ns,
        }
    }

    #[inline]
    pub(super) fn observe(&mut self, entry: &Entry<'_>, origin: Origin) {
        let changes = matches!(entry.kind, Kind::Allocate | Kind::Free);
        if !changes || entry.outcome == Outcome::Refused || self.until_ns.is_some() {
            return;
        }
        let Some(bytes) = held_bytes(entry.event).map(i128::from) else { return };
        let begin_ns = origin.place(entry.event.host_begin_ns());
        self.apply_before(begin_ns);
        if is_count(entry) {
            self.until_ns = Some(begin_ns);
            return;
        }
        let (ns, bytes) = match entry.kind {
            Kind::Allocate => (origin.place(entry.event.host_last_ns()), bytes),
            _ => (begin_ns, -bytes),
        };
        self.calls += 1;
        self.waiting.push(Reverse((ns, Change::Call(self.calls, bytes), origin.process)));
    }

    fn apply_before(&mut self, until_ns: i64) {
        while let Some(&Reverse((ns, change, process))) = self.waiting.peek()
            && ns < until_ns
        {
            self.waiting.pop();
            let held = self.by_process.entry(process).or_default();
            let added = match change {
                // The child of a fork can release what its parent allocated.
                Change::Call(_, bytes) => bytes.max(-*held),
                Change::ProcessEnds => -*held,
            };
            *held += added;
            self.total += added;
            if added != 0 {
                self.note(ns);
            }
        }
    }

    fn note(&mut self, ns: i64) {
        if let Some(point) = self.on_entry.take().filter(|it| it.0 <= ns) {
            self.keep(point);
        }
        let bytes = u64::try_from(self.total).unwrap_or(u64::MAX);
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
        self.apply_before(self.until_ns.unwrap_or(i64::MAX));
        let until_ns = self.until_ns.or(self.last_ns);
        if let Some(point) = self.on_entry.filter(|it| until_ns.is_none_or(|ns| it.0 <= ns)) {
            self.keep(point);
        }
        let mut points = self.cells.into_flattened();
        points.dedup();
        (points, until_ns)
    }
}

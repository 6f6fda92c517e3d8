//! The threads and queues of an HTML timeline, which together keep a bounded number of marks.
//!
//! Every event is kept until there are too many. From then on time is cut into cells, and a lane's
//! events that are shorter than a cell and start in the same one become a block. Cells double as often
//! as they must. So a long event, or a short one that stands alone, keeps its own times.

use super::marks::{LAST_LEVEL, Mark};
use crate::DriverActivity;
use crate::outputs::timeline::Entry;
use rustc_hash::FxHashMap;

const MOST_MARKS: usize = 160_000;
/// Of each sort. Any further threads or queues share one more.
const MOST_LANES: usize = 512;

/// What a lane holds.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Sort {
    /// A thread's named ranges.
    Ranges,
    /// A thread's calls.
    Calls,
    /// A queue's commands.
    Queue,
    /// What was only counted, for a queue or for none.
    Counted,
}

/// What tells a lane from the others.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Key {
    sort: Sort,
    process: Option<usize>,
    number: Option<u32>,
    device: Option<String>,
    activity: Option<DriverActivity>,
}

/// A thread or a queue.
#[derive(Clone, Debug)]
pub struct Lane {
    /// What the lane holds.
    pub sort: Sort,
    /// The process's position in the HTML timeline.
    pub process: Option<usize>,
    /// The thread's id or the queue's number.
    pub number: Option<u32>,
    /// A queue's device, by its name in the report.
    pub device: Option<String>,
    /// What the driver does on it, if it is no thread or queue.
    pub activity: Option<DriverActivity>,
    /// Whether the lane is shared by the threads or queues past the limit.
    pub is_shared: bool,
    /// In order of their starts.
    pub marks: Vec<Mark>,
    /// The cell and the position of the last mark that could take in others.
    growing: Option<(i64, usize)>,
}

/// All lanes.
#[derive(Debug, Default)]
pub struct Lanes {
    list: Vec<Lane>,
    positions: FxHashMap<Key, u32>,
    /// For each sort, the number of lanes, and the shared lane.
    sorts: FxHashMap<Sort, (usize, Option<u32>)>,
    marks: usize,
    /// Cells are 2^level nanoseconds long. There are none until they are needed.
    level: Option<u32>,
}

impl Lanes {
    /// The lanes, to which marks refer by position.
    pub fn list(&self) -> &[Lane] {
        &self.list
    }

    /// The length of a cell, if any events were merged.
    pub fn grain_ns(&self) -> Option<u64> {
        self.level.map(|level| 1 << level)
    }

    /// Doubles the cells. Gives false if they can grow no more.
    pub fn coarsen(&mut self) -> bool {
        // No API call is much shorter than the first cell.
        let level = self.level.map_or(6, |level| level + 1);
        if level <= LAST_LEVEL {
            self.level = Some(level);
            self.finish();
        }
        level <= LAST_LEVEL
    }

    pub(super) fn find(&mut self, sort: Sort, process: Option<usize>, entry: &Entry<'_>) -> u32 {
        let activity = DriverActivity::of(entry.event).filter(|_| sort != Sort::Counted);
        let (number, device) = match sort {
            _ if activity.is_some() => (None, entry.device),
            Sort::Ranges | Sort::Calls => (entry.thread(), None),
            Sort::Queue | Sort::Counted => (entry.event.queue().map(|it| it.get()), entry.device),
        };
        self.position(Key { sort, process, number, device: device.map(String::from), activity })
    }

    fn position(&mut self, key: Key) -> u32 {
        if let Some(&position) = self.positions.get(&key) {
            return position;
        }
        let (next, (lanes, shared)) =
            (self.list.len() as u32, self.sorts.entry(key.sort).or_default());
        let is_shared = *lanes == MOST_LANES;
        let Key { sort, process, number, device, activity } = match *shared {
            Some(position) => return position,
            None if is_shared => {
                *shared = Some(next);
                Key { sort: key.sort, process: None, number: None, device: None, activity: None }
            }
            None => {
                *lanes += 1;
                self.positions.insert(key.clone(), next);
                key
            }
        };
        let (marks, growing) = Default::default();
        self.list.push(Lane { sort, process, number, device, activity, is_shared, marks, growing });
        next
    }

    #[inline]
    pub(super) fn add(&mut self, lane: u32, mark: Mark) {
        self.marks += usize::from(self.list[lane as usize].take(mark, self.level));
        if self.marks > MOST_MARKS {
            // Marks that came out of order may merge as they are. Some room must come of it, or
            // this would be done again at once.
            self.finish();
            while self.marks > MOST_MARKS / 8 * 7 && self.coarsen() {}
        }
    }

    /// Puts each lane in order, and merges all that share a cell.
    pub(super) fn finish(&mut self) {
        self.marks = 0;
        for lane in &mut self.list {
            let mut marks = std::mem::take(&mut lane.marks);
            // Of two ranges that start together, the outer comes first.
            marks.sort_by_key(|it| (it.start_ns, std::cmp::Reverse(it.end_ns)));
            lane.growing = None;
            for mark in marks {
                self.marks += usize::from(lane.take(mark, self.level));
            }
        }
    }
}

impl Lane {
    /// Gives whether the lane has one more mark for it.
    #[inline]
    fn take(&mut self, mark: Mark, level: Option<u32>) -> bool {
        let cell = level.and_then(|level| mark.cell(level));
        if let Some((_, position)) = self.growing.filter(|it| Some(it.0) == cell) {
            self.marks[position].absorb(&mark);
            return false;
        }
        self.growing = cell.map(|cell| (cell, self.marks.len())).or(self.growing);
        self.marks.push(mark);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Body, State};
    use super::*;

    fn event(start_ns: i64, ns: i64) -> Mark {
        let body = Body::Event { state: State::Timed, call: None, peer: None, bytes: None };
        Mark { start_ns, end_ns: start_ns + ns, subject: Some(ns as u32), body }
    }

    fn thread(lanes: &mut Lanes, number: u32) -> u32 {
        lanes.position(Key {
            sort: Sort::Calls,
            process: None,
            number: Some(number),
            device: None,
            activity: None,
        })
    }

    fn count_and_total(lanes: &Lanes) -> (u64, u64) {
        let sums = lanes.list().iter().flat_map(|lane| &lane.marks).map(|it| match it.body {
            Body::Event { .. } => (1, it.end_ns.abs_diff(it.start_ns)),
            Body::Block { count, total_ns, .. } => (count, total_ns),
        });
        sums.fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
    }

    #[test]
    fn blocks_lose_no_event_and_spare_the_long_and_the_lonely() {
        let mut lanes = Lanes::default();
        let lane = thread(&mut lanes, 1);
        let (long, lonely) = (event(5000, 40_000_000), event(9_000_000_000, 3));
        lanes.add(lane, long);
        lanes.add(lane, lonely);
        // Out of order, as the commands of an out-of-order queue are.
        (0..1_000_000).for_each(|at| lanes.add(lane, event((at ^ 0xfff) * 100, 10 + at % 2)));
        lanes.finish();
        let marks = &lanes.list()[0].marks;
        assert!(marks.len() <= MOST_MARKS && marks.len() > MOST_MARKS / 4, "{}", marks.len());
        assert!(marks.is_sorted_by_key(|it| it.start_ns));
        assert!(marks.contains(&long) && marks.contains(&lonely));
        assert_eq!(count_and_total(&lanes), (1_000_002, 10_500_000 + 40_000_003));
        let is_mixed = matches!(marks[0].body, Body::Block { mixed: true, longest_ns: 11, .. });
        assert!(is_mixed && marks[0].subject == Some(11), "{:?}", marks[0]);
    }

    #[test]
    fn lanes_and_marks_are_bounded_whatever_overlaps() {
        let mut lanes = Lanes::default();
        for at in 0..400_000 {
            let lane = thread(&mut lanes, at % 2000);
            lanes.add(lane, event(at.into(), 1 << 40));
        }
        lanes.finish();
        assert_eq!(lanes.list().len(), MOST_LANES + 1);
        assert!(lanes.list()[MOST_LANES].is_shared && lanes.marks <= MOST_MARKS);
        assert_eq!(count_and_total(&lanes), (400_000, 400_000 << 40));
    }
}

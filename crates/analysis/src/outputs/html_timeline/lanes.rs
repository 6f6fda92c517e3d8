//! The threads and queues of an HTML timeline, which together keep a bounded number of marks.
//!
//! Every event is kept until there are too many. From then on time is cut into cells, and a lane's
//! events that are shorter than a cell and start in the same one become a block. Cells double as often
//! as they must. So a long event, or a short one that stands alone, keeps its own times. So do the events that
//! are *kept*: those of a few steps, and each row's longest.

use super::marks::{LAST_LEVEL, Mark};
use crate::DriverActivity;
use crate::outputs::timeline::Entry;
use rustc_hash::FxHashMap;

/// Up to this many events, none is merged unless the page has no room. An event can have four marks: its call, its
/// command, the gap before the command, and a step.
const MOST_WHOLE_EVENTS: u64 = 1_250_000;
const MOST_WHOLE_MARKS: usize = 4 * MOST_WHOLE_EVENTS as usize;
/// The marks of a larger run, besides those that are kept.
const MOST_MARKS: usize = 400_000;
/// The marks of the steps that are kept whole.
pub(super) const MOST_KEPT: usize = 600_000;
/// This many rows, and as many causes of idle time, have their own times in mixed blocks.
pub(super) const LARGE_SUBJECTS: usize = 128;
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
    /// A device's idle time.
    Idle,
    /// The steps of the main loop.
    Steps,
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
    /// The marks' weight, and its limit.
    weight: usize,
    most_weight: usize,
    /// The times whose marks are kept, in order, and how many marks have been kept for that reason.
    whole_ns: Vec<(i64, i64)>,
    kept: usize,
    /// By row, whether the row is among the [largest](LARGE_SUBJECTS).
    large_rows: Vec<bool>,
    /// Cells are 2^level nanoseconds long. There are none until they are needed.
    level: Option<u32>,
}

impl Lanes {
    /// Lanes for about `events` events. `whole_ns` must not overlap.
    pub(super) fn new(events: u64, mut whole_ns: Vec<(i64, i64)>, large_rows: Vec<bool>) -> Self {
        whole_ns.sort_unstable();
        let most_weight = if events <= MOST_WHOLE_EVENTS { MOST_WHOLE_MARKS } else { MOST_MARKS };
        Self { most_weight, whole_ns, large_rows, ..Self::default() }
    }

    /// The lanes, to which marks refer by position.
    pub fn list(&self) -> &[Lane] {
        &self.list
    }

    /// The length of a cell, if any events were merged.
    pub fn grain_ns(&self) -> Option<u64> {
        self.level.map(|level| 1 << level)
    }

    /// Merges marks until at most `share` of those that can be merged are left. If none can, the marks that were kept are
    /// merged from then on. Gives false if nothing is left to do.
    pub fn shrink(&mut self, share: f64) -> bool {
        if self.level == Some(LAST_LEVEL) {
            let marks = self.list.iter_mut().flat_map(|lane| &mut lane.marks);
            let released =
                marks.map(|mark| std::mem::take(&mut mark.is_kept)).filter(|&it| it).count();
            self.finish();
            return released != 0;
        }
        let most = (self.weight as f64 * share) as usize;
        while self.coarsen() && self.weight > most {}
        true
    }

    /// Doubles the cells. Gives false if they can grow no more.
    fn coarsen(&mut self) -> bool {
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
            _ => (entry.event.queue().map(|it| it.get()), entry.device),
        };
        self.position(Key { sort, process, number, device: device.map(String::from), activity })
    }

    /// The lane of the steps, or of a device's idle time.
    pub(super) fn find_own(&mut self, sort: Sort, device: Option<String>) -> u32 {
        self.position(Key { sort, process: None, number: None, device, activity: None })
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

    /// Whether a mark at this time is in one of the steps that are kept whole.
    #[inline]
    pub(super) fn keeps(&self, (start_ns, end_ns): (i64, i64)) -> bool {
        let next = self.whole_ns.get(self.whole_ns.partition_point(|it| it.1 < start_ns));
        next.is_some_and(|it| it.0 <= end_ns) && self.kept < MOST_KEPT
    }

    #[inline]
    pub(super) fn add(&mut self, lane: u32, mark: Mark) {
        self.kept += usize::from(mark.is_kept);
        self.weight += self.list[lane as usize].take(mark, self.level, &self.large_rows);
        if self.weight > self.most_weight {
            // Marks that came out of order may merge as they are. Some room must come of it, or
            // this would be done again at once.
            self.finish();
            while self.weight > self.most_weight / 8 * 7 && self.coarsen() {}
            self.most_weight = self.most_weight.max(self.weight / 7 * 8);
        }
    }

    /// Puts each lane in order, and merges all that share a cell.
    pub(super) fn finish(&mut self) {
        self.weight = 0;
        for lane in &mut self.list {
            // Of two ranges that start together, the outer comes first.
            let key = |it: &Mark| (it.start_ns, std::cmp::Reverse(it.end_ns));
            if !lane.marks.is_sorted_by_key(key) {
                lane.marks.sort_by_key(key);
            }
            lane.growing = None;
            if self.level.is_none() {
                self.weight += lane.marks.iter().map(Mark::weight).sum::<usize>();
                continue;
            }
            for mark in std::mem::take(&mut lane.marks) {
                self.weight += lane.take(mark, self.level, &self.large_rows);
            }
        }
    }
}

impl Lane {
    /// Gives the weight that the lane has gained.
    #[inline]
    fn take(&mut self, mark: Mark, level: Option<u32>, large_rows: &[bool]) -> usize {
        let cell = level.and_then(|level| mark.cell(level));
        if let Some((_, position)) = self.growing.filter(|it| Some(it.0) == cell) {
            let block = &mut self.marks[position];
            let before = block.weight();
            block.absorb(&mark, |subject| match self.sort {
                Sort::Idle => (subject as usize) < LARGE_SUBJECTS,
                _ => large_rows.get(subject as usize) == Some(&true),
            });
            return block.weight() - before;
        }
        // A block must not reach over a mark that is kept.
        let (growing, weight) = (self.growing.filter(|_| !mark.is_kept), mark.weight());
        self.growing = cell.map(|cell| (cell, self.marks.len())).or(growing);
        self.marks.push(mark);
        weight
    }
}

#[cfg(test)]
mod tests {
    use super::super::Body;
    use super::*;

    fn event(start_ns: i64, ns: i64) -> Mark {
        Mark::plain((start_ns, start_ns + ns), Some(ns as u32), None)
    }

    fn for_a_large_run() -> Lanes {
        Lanes::new(u64::MAX, Vec::new(), vec![true; 11])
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
        let sums = lanes.list().iter().flat_map(|lane| &lane.marks).map(|it| match &it.body {
            Body::Event(_) => (1, it.end_ns.abs_diff(it.start_ns)),
            Body::Block(block) => (block.count, block.total_ns),
        });
        sums.fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
    }

    #[test]
    fn blocks_lose_no_event_and_spare_the_long_the_lonely_and_the_kept() {
        let mut lanes = for_a_large_run();
        let lane = thread(&mut lanes, 1);
        let kept = Mark { is_kept: true, ..event(70_050, 12) };
        let spared = [event(5000, 40_000_000), event(9_000_000_000, 3), kept];
        spared.iter().for_each(|mark| lanes.add(lane, mark.clone()));
        // Out of order, as the commands of an out-of-order queue are.
        (0..1_000_000).for_each(|at| lanes.add(lane, event((at ^ 0xfff) * 100, 10 + at % 2)));
        lanes.finish();
        let marks = &lanes.list()[0].marks;
        assert!(marks.len() <= MOST_MARKS && marks.len() > MOST_MARKS / 8, "{}", marks.len());
        assert!(marks.is_sorted_by_key(|it| it.start_ns));
        assert!(spared.iter().all(|it| marks.contains(it)));
        assert_eq!(count_and_total(&lanes), (1_000_003, 10_500_000 + 40_000_015));
        // Only the subject 10 is large.
        let Body::Block(first) = &marks[0].body else { panic!("{:?}", marks[0]) };
        assert!(
            first.is_mixed && first.longest_ns == 11 && marks[0].subject == Some(11),
            "{first:?}"
        );
        assert_eq!(first.parts, [(10, 10 * first.count.div_ceil(2))]);
    }

    #[test]
    fn lanes_and_marks_are_bounded_whatever_overlaps() {
        let mut lanes = for_a_large_run();
        for at in 0..500_000 {
            let lane = thread(&mut lanes, at % 2000);
            lanes.add(lane, event(at.into(), 1 << 40));
        }
        lanes.finish();
        assert_eq!(lanes.list().len(), MOST_LANES + 1);
        assert!(lanes.list()[MOST_LANES].is_shared && lanes.weight <= MOST_MARKS);
        assert_eq!(count_and_total(&lanes), (500_000, 500_000 << 40));
    }

    #[test]
    fn shrinking_merges_the_kept_marks_last() {
        let mut lanes = for_a_large_run();
        let lane = thread(&mut lanes, 1);
        (0..1000).for_each(|at| lanes.add(lane, Mark { is_kept: at < 100, ..event(at * 100, 10) }));
        let mut counts = Vec::new();
        while lanes.shrink(0.1) {
            counts.push(lanes.list()[0].marks.len());
        }
        assert!((102..=190).contains(&counts[0]) && counts.ends_with(&[101, 1]), "{counts:?}");
    }
}

//! Lays the lanes' marks out in strips, numbers them, and finds each mark's peer.

use kernelscope_analysis::html_timeline::{Lane, Mark, Sort};
use kernelscope_analysis::report::Report;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// If two commands overlap by more than this, the overlap is drawn, however large the clock's error is.
const MOST_SLACK_NS: u64 = 5000;
/// How many marks are looked at before a search, and behind a time for a block that holds the time.
const NEAR: usize = 8;

/// One row of a lane. Its marks have successive numbers, in the order of their starts.
pub(super) struct Strip {
    pub(super) lane: usize,
    pub(super) marks: Range<usize>,
}

pub(super) struct Layout<'a> {
    /// A mark's peer is in an earlier strip than the mark.
    pub(super) strips: Vec<Strip>,
    pub(super) marks: Vec<&'a Mark>,
    /// For a command, its call. For idle time or a step, the next command on the device.
    pub(super) peers: Vec<Option<u32>>,
}

/// Puts each mark in the first strip that is free at the mark's start, and gives the positions of each strip's marks.
fn stacked(lane: &Lane, report: &Report) -> Vec<Vec<u32>> {
    // Marks that overlap deeper than this are drawn over the last strip.
    let most_depth = match lane.sort {
        Sort::Ranges => 16,
        Sort::Queue => 12,
        Sort::Calls => 8,
        Sort::Counted => 5,
        Sort::Idle | Sort::Steps => 1,
    };
    // Aligning a device's clock can make commands seem to overlap, by up to the alignment error.
    let device = report.devices.iter().find(|it| Some(&it.name) == lane.device.as_ref());
    let error_ns = device.and_then(|it| it.clock_error_ns).filter(|_| lane.sort == Sort::Queue);
    let slack_ns = error_ns.unwrap_or(0).min(MOST_SLACK_NS);
    let mut strips = Vec::<(i64, Vec<u32>)>::new();
    for (position, mark) in (0..).zip(&lane.marks) {
        let free =
            strips.iter().position(|it| it.0 <= mark.start_ns.saturating_add_unsigned(slack_ns));
        let depth = free.unwrap_or(strips.len()).min(most_depth - 1);
        if depth == strips.len() {
            strips.push((i64::MIN, Vec::new()));
        }
        let (reach_ns, positions) = &mut strips[depth];
        *reach_ns = mark.end_ns.max(*reach_ns);
        positions.push(position);
    }
    strips.into_iter().map(|it| it.1).collect()
}

/// The position of the first of `sorted` that starts at `ns` or later. It is usually just after `hint`.
fn seek<T>(sorted: &[T], hint: usize, ns: i64, start_of: impl Fn(&T) -> i64) -> usize {
    let is_before = |it: &T| start_of(it) < ns;
    let near =
        sorted.get(hint..hint + NEAR).filter(|it| is_before(&it[0]) && !is_before(&it[NEAR - 1]));
    near.map_or_else(
        || sorted.partition_point(is_before),
        |near| hint + near.partition_point(is_before),
    )
}

impl<'a> Layout<'a> {
    pub(super) fn of(lanes: &'a [Lane], report: &Report) -> Self {
        let mut order = Vec::from_iter(0..lanes.len());
        order.sort_by_key(|&at| {
            [Sort::Queue, Sort::Idle, Sort::Steps].iter().position(|it| *it == lanes[at].sort)
        });
        let (mut strips, mut marks) = (Vec::new(), Vec::new());
        let mut numbers = Vec::from_iter(lanes.iter().map(|lane| vec![0; lane.marks.len()]));
        let mut commands = FxHashMap::<Option<&String>, Vec<(i64, u32)>>::default();
        for lane in order {
            for positions in stacked(&lanes[lane], report) {
                strips.push(Strip { lane, marks: marks.len()..marks.len() + positions.len() });
                for position in positions {
                    numbers[lane][position as usize] = marks.len() as u32;
                    marks.push(&lanes[lane].marks[position as usize]);
                }
            }
            if lanes[lane].sort == Sort::Queue && lanes[lane].activity.is_none() {
                let starts = lanes[lane].marks.iter().map(|it| it.start_ns);
                let own = commands.entry(lanes[lane].device.as_ref()).or_default();
                own.extend(starts.zip(numbers[lane].iter().copied()));
            }
        }
        commands.values_mut().for_each(|it| it.sort());

        let mut peers = Vec::with_capacity(marks.len());
        for strip in &strips {
            let (lane, mut hint) = (&lanes[strip.lane], 0);
            let device = match lane.sort {
                Sort::Idle => lane.device.as_ref(),
                Sort::Steps => report.steps.as_ref().and_then(|it| it.device.as_ref()),
                _ => None,
            };
            let commands = device.and_then(|it| commands.get(&Some(it)));
            peers.extend(marks[strip.marks.clone()].iter().map(|mark| {
                let event = mark.event()?;
                if let Some(commands) = commands {
                    hint = seek(commands, hint, mark.end_ns, |it| it.0);
                    return Some(commands.get(hint)?.1);
                }
                let (thread, lead) = event.caller?;
                let (calls, ns) =
                    (&lanes[usize::from(thread)].marks, mark.start_ns.wrapping_sub(lead.ns()));
                hint = seek(calls, hint, ns, |it| it.start_ns);
                let mut there = (hint..calls.len()).take_while(|&at| calls[at].start_ns == ns);
                let own =
                    there.find(|&at| calls[at].event().is_none_or(|it| it.call == event.call));
                let holds = |&at: &usize| calls[at].event().is_none() && calls[at].end_ns >= ns;
                let position = own.or_else(|| (0..hint).rev().take(NEAR).find(holds))?;
                Some(numbers[usize::from(thread)][position])
            }));
        }
        Self { strips, marks, peers }
    }
}

//! The lanes of the steps, and of each device's idle time.

use super::clocks::shifted;
use super::lanes::{Lanes, Sort};
use super::marks::Mark;
use crate::base::{WallNs, slot};
use crate::passes::idle::detail::{Blame, IdleObserver, IdleTotals, StepSpan, Stretch};
use crate::report::IdleCause;
use crate::sites::SiteNumber;
use rustc_hash::FxHashMap;

/// What some idle time went to.
#[derive(Clone, Debug)]
pub struct GapCause {
    /// The cause, or if the time is `pooled`, the largest of its causes.
    pub cause: IdleCause,
    /// The site of that cause.
    pub site: Option<SiteNumber>,
    /// For a stretch that is too short to have enough samples, what all such stretches before the same site went to.
    /// The largest part is first.
    pub pooled: Vec<(IdleCause, Option<SiteNumber>, u64)>,
}

/// Successive stretches that have one cause. They get the stack of the longest.
#[derive(Clone, Copy, Debug)]
struct Joined {
    stretch: Stretch,
    longest_ns: u64,
}

#[derive(Debug, Default)]
pub(super) struct Gaps {
    pub(super) lanes: Lanes,
    /// The number of the first step that has a mark.
    pub(super) first_step: Option<u64>,
    pub(super) causes: Vec<GapCause>,
    origin: WallNs,
    /// For each device, what is added to its host's times.
    shifts_ns: Vec<i64>,
    /// Only the steps within this time get marks. It is absent if the report has no steps.
    steps_ns: Option<(i64, i64)>,
    totals: IdleTotals,
    positions: FxHashMap<Blame, u32>,
    step_lane: Option<u32>,
    /// For each device, its lane and its latest stretches.
    devices: Vec<(Option<u32>, Option<Joined>)>,
}

/// Two wall-clock times on the timeline that begins at `origin`.
pub(super) fn placed(origin: WallNs, from: WallNs, to: WallNs) -> (i64, i64) {
    [from, to].map(|time| time.wrapping_sub(origin) as i64).into()
}

impl Gaps {
    /// `totals` are those of an earlier reading of the same traces.
    pub(super) fn new(
        lanes: Lanes,
        (origin, shifts_ns): (WallNs, Vec<i64>),
        steps_ns: Option<(i64, i64)>,
        totals: IdleTotals,
    ) -> Self {
        Self { lanes, origin, shifts_ns, steps_ns, totals, ..Self::default() }
    }

    fn add(&mut self, lane: u32, mut mark: Mark) {
        mark.is_kept = self.lanes.keeps((mark.start_ns, mark.end_ns));
        self.lanes.add(lane, mark);
    }

    fn add_stretch(&mut self, device: u32, Stretch { from, to, blame, stack, .. }: Stretch) {
        let name = || self.totals.devices.get(device as usize).cloned();
        let lane = *self.devices[device as usize]
            .0
            .get_or_insert_with(|| self.lanes.find_own(Sort::Idle, name()));
        let subject = *self.positions.entry(blame).or_insert_with(|| {
            let pooled = self.totals.pools.get(&blame).cloned().unwrap_or_default();
            let (cause, site) = match blame {
                Blame::Cause(cause, site) => (cause, site),
                Blame::Pool { .. } => {
                    pooled.first().map_or((IdleCause::Unknown, None), |it| (it.0, it.1))
                }
            };
            self.causes.push(GapCause { cause, site, pooled });
            self.causes.len() as u32 - 1
        });
        let shift_ns = self.shifts_ns.get(device as usize).copied().unwrap_or(0);
        self.add(
            lane,
            Mark::plain(shifted(placed(self.origin, from, to), shift_ns), Some(subject), stack),
        );
    }
}

impl IdleObserver for Gaps {
    fn step(&mut self, step: StepSpan) {
        let span_ns = placed(self.origin, step.from, step.to);
        if self.steps_ns.is_some_and(|(from_ns, to_ns)| span_ns.1 > from_ns && span_ns.0 < to_ns) {
            self.first_step.get_or_insert(step.number);
            let lane =
                *self.step_lane.get_or_insert_with(|| self.lanes.find_own(Sort::Steps, None));
            self.add(lane, Mark::plain(span_ns, None, None));
        }
    }

    fn stretch(&mut self, device: u32, next: Stretch) {
        let (latest, ns) = (&mut slot(&mut self.devices, device).1, next.to - next.from);
        match latest {
            Some(Joined { stretch, longest_ns })
                if (stretch.to, stretch.blame) == (next.from, next.blame) =>
            {
                stretch.to = next.to;
                if ns > *longest_ns && next.stack.is_some() {
                    (stretch.stack, *longest_ns) = (next.stack, ns);
                }
            }
            _ => {
                if let Some(ended) = latest.replace(Joined { stretch: next, longest_ns: ns }) {
                    self.add_stretch(device, ended.stretch);
                }
            }
        }
    }

    fn finish(&mut self, _: IdleTotals) {
        for device in 0..self.devices.len() {
            if let Some(last) = self.devices[device].1.take() {
                self.add_stretch(device as u32, last.stretch);
            }
        }
    }
}

//! What the pass sees on the way to its totals, for the HTML page: each step, each stretch of idle time, and the stacks.
//!
//! A plain report has no [`Detail`], and does none of this work.

use super::ledger::{Account, Ledger, Use};
use crate::base::{WallNs, apportion, slot};
use crate::report::{IdleCause, IdlePart};
use crate::sites::{SiteNumber, StackNumber};
use crate::window::Intervals;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};

/// One step of the main loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StepSpan {
    pub(crate) number: u64,
    pub(crate) from: WallNs,
    pub(crate) to: WallNs,
    pub(crate) is_steady: bool,
}

/// What some idle time is booked to.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) enum Blame {
    Cause(IdleCause, Option<SiteNumber>),
    /// The short stretches before the calls of `site`, which share their samples.
    Pool {
        site: Option<SiteNumber>,
        is_steady: bool,
    },
}

impl Blame {
    pub(super) fn of((used, site): Account, is_steady: bool) -> Self {
        used.cause().map_or(Self::Pool { site, is_steady }, |cause| Self::Cause(cause, site))
    }
}

/// A part of a gap that has one cause.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stretch {
    pub(crate) from: WallNs,
    pub(crate) to: WallNs,
    pub(crate) blame: Blame,
    /// The stack of the call or the sample that shows the cause.
    pub(crate) stack: Option<StackNumber>,
    pub(super) is_steady: bool,
}

/// The idle time of one cause and one stack.
#[derive(Clone, Copy, Debug)]
pub struct IdleStack {
    /// Why the device was idle.
    pub cause: IdleCause,
    /// The stack of the call or the sample that shows the cause.
    pub stack: Option<StackNumber>,
    /// All the time.
    pub ns: u64,
    /// The part of `ns` that is in the steady steps.
    pub steady_ns: u64,
}

/// The device time of each row and stack in the steady steps.
pub(crate) type SteadyWork = FxHashMap<(u32, Option<StackNumber>), u64>;

#[derive(Debug, Default)]
pub(crate) struct IdleTotals {
    /// The names of the devices, by the numbers that stretches are given with.
    pub(crate) devices: Vec<String>,
    /// These add up to the report's idle time, for each cause and site.
    pub(crate) stacks: Vec<IdleStack>,
    /// What each pool's time went to, the largest part first.
    pub(crate) pools: BTreeMap<Blame, Vec<(IdleCause, Option<SiteNumber>, u64)>>,
    pub(crate) steady_work: SteadyWork,
}

pub(crate) trait IdleObserver: Debug + Send {
    /// Each step, in order.
    fn step(&mut self, _step: StepSpan) {}

    /// Each stretch, in order for each device.
    fn stretch(&mut self, _device: u32, _stretch: Stretch) {}

    /// Called last, unless the report has no idle time.
    fn finish(&mut self, _totals: IdleTotals) {}
}

#[derive(Clone, Debug)]
pub(crate) struct SharedObserver(pub(crate) Arc<Mutex<dyn IdleObserver>>);

impl SharedObserver {
    pub(super) fn tell(&self, news: impl FnOnce(&mut dyn IdleObserver)) {
        news(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

/// How much each stack has of something, outside the steady steps and in them.
type Weights = BTreeMap<Option<StackNumber>, [f64; 2]>;

#[derive(Debug)]
pub(super) struct Detail {
    observer: SharedObserver,
    window: Option<Intervals>,
    /// The device whose gap is being explained.
    pub(super) device: u32,
    /// For each device, the stretches that a later call's command may still run in.
    open: Vec<VecDeque<Stretch>>,
    weights: FxHashMap<Blame, Weights>,
    /// The number of each pool's samples, by what they show.
    votes: BTreeMap<Blame, BTreeMap<(Blame, Option<StackNumber>), f64>>,
}

impl Detail {
    pub(super) fn new(observer: SharedObserver, window: Option<Intervals>) -> Self {
        let (device, open, weights, votes) = Default::default();
        Self { observer, window, device, open, weights, votes }
    }

    #[cold]
    pub(super) fn add(&mut self, stretch: Stretch) {
        let open = slot(&mut self.open, self.device);
        match &self.window {
            _ if stretch.from >= stretch.to => {}
            None => open.push_back(stretch),
            Some(window) => {
                open.extend(window.clip(stretch.from, stretch.to).map(|(from, to)| Stretch {
                    from,
                    to,
                    ..stretch
                }))
            }
        }
    }

    /// Counts a sample of a pool.
    pub(super) fn vote(&mut self, pool: Blame, sample: Blame, stack: Option<StackNumber>) {
        *self.votes.entry(pool).or_default().entry((sample, stack)).or_default() += 1.0;
    }

    /// Takes a command's time out of the device's stretches.
    #[cold]
    pub(super) fn fill(&mut self, start: WallNs, end: WallNs) {
        let open = slot(&mut self.open, self.device);
        let mut at = open.partition_point(|it| it.to <= start);
        while let Some(&stretch) = open.get(at).filter(|it| it.from < end) {
            open.remove(at);
            let rests = [Stretch { to: start, ..stretch }, Stretch { from: end, ..stretch }];
            for rest in rests.into_iter().filter(|it| it.from < it.to) {
                open.insert(at, rest);
                at += 1;
            }
        }
    }

    /// Turns to a device, and passes on its stretches that ended before the call that began at `now`.
    #[cold]
    pub(super) fn begin(&mut self, device: u32, now: WallNs) {
        self.device = device;
        while let Some(stretch) =
            slot(&mut self.open, device).front().copied().filter(|it| it.to <= now)
        {
            self.open[device as usize].pop_front();
            let weights = self.weights.entry(stretch.blame).or_default();
            weights.entry(stretch.stack).or_default()[usize::from(stretch.is_steady)] +=
                (stretch.to - stretch.from) as f64;
            self.observer.tell(|it| it.stretch(device, stretch));
        }
    }

    /// `causes` are the report's. Each is shared out among its stacks.
    pub(super) fn finish(
        mut self,
        ledger: &Ledger,
        causes: &[IdlePart],
        devices: Vec<String>,
        steady_work: SteadyWork,
    ) {
        (0..self.open.len() as u32).for_each(|device| self.begin(device, WallNs::MAX));
        let mut pools = BTreeMap::new();
        for (site, is_steady) in ledger.pools() {
            let pool = Blame::of((Use::Pooled, site), is_steady);
            let parts = ledger.pool(site, is_steady);
            let votes = self.votes.remove(&pool).unwrap_or_default();
            let each_ns =
                parts.iter().map(|it| it.2 as f64).sum::<f64>() / votes.values().sum::<f64>();
            for ((blame, stack), count) in votes {
                let weights = self.weights.entry(blame).or_default();
                weights.entry(stack).or_default()[usize::from(is_steady)] += count * each_ns;
            }
            pools.insert(pool, parts);
        }
        let stacks = causes.iter().flat_map(|part| {
            by_stack(part, self.weights.remove(&Blame::Cause(part.cause, part.site_number)))
        });
        let totals = IdleTotals { devices, stacks: stacks.collect(), pools, steady_work };
        self.observer.tell(|it| it.finish(totals));
    }
}

fn by_stack(part: &IdlePart, weights: Option<Weights>) -> Vec<IdleStack> {
    let weights = weights.unwrap_or_else(|| [(None, [1.0; 2])].into());
    let steady_ns = part.steady_ns.unwrap_or(0);
    let share = |ns, side: usize| {
        let of = |weight: &dyn Fn(&[f64; 2]) -> f64| {
            apportion(ns, &Vec::from_iter(weights.values().map(weight)))
        };
        // A gap at the edge of the steady steps can have been moved to the other side.
        of(&|it| it[side]).or_else(|| of(&|it| it[1 - side])).unwrap_or_default()
    };
    let times = share(part.ns.saturating_sub(steady_ns), 0).into_iter().zip(share(steady_ns, 1));
    let stacks = weights.keys().zip(times).map(|(&stack, (other_ns, steady_ns))| IdleStack {
        cause: part.cause,
        stack,
        ns: other_ns + steady_ns,
        steady_ns,
    });
    stacks.filter(|it| it.ns != 0).collect()
}

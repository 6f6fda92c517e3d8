//! Follows one device's queues through time, and adds up the delays that no known work explains.
//!
//! A queue's history is cut into legs, each of which ends where all earlier commands are known to have ended:
//! at the end of a timed command, or of a wait for the whole queue.

use super::Span;
use super::steps::{Act, Step};
use crate::base::WallNs;
use kernelscope_trace::QueueId;
use rustc_hash::FxHashMap;

/// The shortest delay that counts when the device's own times show it. Programs that share a GPU
/// take turns of about 2 ms.
const LEAST_ON_DEVICE_NS: u64 = 3_000_000;
/// The shortest that counts when only a host's wait shows it, which a busy machine can prolong.
const LEAST_ON_HOST_NS: u64 = 100_000_000;
/// The least that all delays must come to, in itself and as one part in so many of the legs' time.
const LEAST_IN_ALL: (u64, u64) = (20_000_000, 20);
/// They must also be this many times those that had no skipped command to blame.
const OVER_NOISE: u64 = 4;
/// The most gaps that wait for their time to pass. Any more are left out.
const MAX_GAPS: usize = 256;

type QueueKey = (u32, QueueId);

/// What some commands can account for.
#[derive(Clone, Copy, Debug, Default)]
struct Load {
    allowed_ns: u64,
    has_skipped: bool,
    is_excused: bool,
}

impl Load {
    fn and(self, other: Self) -> Self {
        Self {
            allowed_ns: self.allowed_ns.saturating_add(other.allowed_ns),
            has_skipped: self.has_skipped || other.has_skipped,
            is_excused: self.is_excused || other.is_excused,
        }
    }
}

#[derive(Debug, Default)]
struct Queue {
    /// When the last leg ended.
    settled: WallNs,
    /// When the first call of this leg began.
    began: Option<WallNs>,
    load: Load,
    /// Counts that grow until these times, and so may have commands in later legs too.
    counts: Vec<(WallNs, Load)>,
}

impl Queue {
    fn whole_load(&self) -> Load {
        self.counts.iter().fold(self.load, |load, count| load.and(count.1))
    }
}

#[derive(Debug)]
struct Leg {
    number: u64,
    span: Span,
    work_ns: u64,
}

/// A long stretch of a leg, in which no timed command of the queue ran.
#[derive(Debug)]
struct Gap {
    queue: QueueKey,
    leg: u64,
    span: Span,
    load: Load,
    /// The parts in which there was work to do for certain, since a driver may hold commands back
    /// until a flush: the next command was with the device, or the host was waiting.
    submitted: Span,
    awaited: Span,
}

#[derive(Debug, Default)]
pub(super) struct Sweep {
    queues: FxHashMap<QueueKey, Queue>,
    legs: Vec<Leg>,
    legs_kept: usize,
    legs_ended: u64,
    legs_ns: u64,
    gaps: Vec<Gap>,
    /// Several queues can be held up by the same work.
    counted_until: WallNs,
    delays_ns: u64,
    noise_ns: u64,
}

impl Sweep {
    /// Takes the next step, in the order of their calls.
    pub(super) fn take(&mut self, step: &Step) {
        let now = step.call.from;
        self.pass(now);
        let queue = self.queues.entry(step.queue).or_default();
        for (_, load) in queue.counts.extract_if(.., |count| count.0 <= now) {
            queue.load = queue.load.and(load);
        }
        let has_skipped = matches!(step.act, Act::Skip);
        let load = Load { allowed_ns: step.allowed_ns, has_skipped, is_excused: step.is_excused };
        match has_skipped {
            true => queue.counts.push((step.call.to, load)),
            false => queue.load = queue.load.and(load),
        }
        if step.allowed_ns != 0 {
            queue.began.get_or_insert(now);
        }
        match step.act {
            Act::Run { submitted, run } => self.end_leg(step, submitted, run),
            Act::Drain => self.end_leg(step, WallNs::MAX, Span { from: step.call.to, ..step.call }),
            Act::Skip | Act::Other => {}
        }
        for gap in self.gaps.iter_mut().filter(|gap| step.blocks && gap.queue == step.queue) {
            let awaited = gap.span.within(step.call);
            if awaited.ns() > gap.awaited.ns() {
                gap.awaited = awaited;
            }
        }
    }

    fn end_leg(&mut self, step: &Step, submitted: WallNs, run: Span) {
        let (queue, now) = (self.queues.entry(step.queue).or_default(), step.call.from);
        let load = queue.whole_load();
        let leg = Span { from: queue.began.unwrap_or(now).max(queue.settled), to: run.to };
        let span = Span { from: leg.from.max(now), to: run.from };
        queue.settled = queue.settled.max(run.to);
        (queue.began, queue.load) = ((!queue.counts.is_empty()).then_some(now), Load::default());

        self.legs_ended += 1;
        self.legs_ns = self.legs_ns.saturating_add(leg.ns());
        let (number, work_ns) = (self.legs_ended, load.allowed_ns.saturating_add(run.ns()));
        self.legs.push(Leg { number, span: leg, work_ns });
        let is_long = span.ns().saturating_sub(load.allowed_ns) >= LEAST_ON_DEVICE_NS;
        if is_long && !load.is_excused && self.gaps.len() < MAX_GAPS {
            let submitted = span.within(Span { from: submitted, to: WallNs::MAX });
            let awaited = Span::default();
            self.gaps.push(Gap { queue: step.queue, leg: number, span, load, submitted, awaited });
        }
    }

    /// Judges the gaps that no later call can have run in, and forgets the legs that none needs.
    fn pass(&mut self, now: WallNs) {
        let mut past: Vec<Gap> = self.gaps.extract_if(.., |gap| gap.span.to <= now).collect();
        past.sort_by_key(|gap| gap.span.from);
        past.iter().for_each(|gap| self.judge(gap));
        if self.legs.len() > 2 * self.legs_kept {
            let needed_from = self.gaps.iter().map(|gap| gap.span.from).fold(now, WallNs::min);
            self.legs.retain(|leg| leg.span.to > needed_from);
            self.legs_kept = self.legs.len();
        }
    }

    fn judge(&mut self, gap: &Gap) {
        let evidence = [(gap.submitted, LEAST_ON_DEVICE_NS), (gap.awaited, LEAST_ON_HOST_NS)];
        let delays = evidence.into_iter().filter_map(|(span, least_ns)| {
            let span = span.within(Span { from: self.counted_until, to: WallNs::MAX });
            let ns = span.ns().checked_sub(gap.load.allowed_ns).filter(|&ns| ns >= least_ns)?;
            ns.checked_sub(self.other_work_ns(gap, span)).filter(|&ns| ns >= least_ns)
        });
        if let Some(ns) = delays.max() {
            let sum = if gap.load.has_skipped { &mut self.delays_ns } else { &mut self.noise_ns };
            (*sum, self.counted_until) = (sum.saturating_add(ns), gap.span.to);
        }
    }

    /// The most of `span` that the device can have spent on work from outside the gap's own leg.
    fn other_work_ns(&self, gap: &Gap, span: Span) -> u64 {
        let ended = self.legs.iter().filter(|leg| leg.number != gap.leg);
        let open =
            self.queues.iter().filter(|(key, _)| **key != gap.queue).filter_map(|(_, it)| {
                let from = it.began?.max(it.settled);
                Some((Span { from, to: WallNs::MAX }, it.whole_load().allowed_ns))
            });
        let legs = ended.map(|leg| (leg.span, leg.work_ns)).chain(open);
        legs.map(|(leg, work_ns)| leg.within(span).ns().min(work_ns)).fold(0, u64::saturating_add)
    }

    /// What the delays come to beyond `slack_ns`, if that is too much to be noise.
    pub(super) fn unaccounted_ns(&mut self, slack_ns: u64) -> Option<u64> {
        self.pass(WallNs::MAX);
        let least_ns = (self.legs_ns / LEAST_IN_ALL.1).max(LEAST_IN_ALL.0);
        let least_ns = least_ns.max(self.noise_ns.saturating_mul(OVER_NOISE));
        self.delays_ns.checked_sub(slack_ns).filter(|&ns| ns >= least_ns)
    }
}

//! Compares the ranks of a distributed job: their computing, their communication, and who waits for whom.

mod judged;
mod matching;
mod numbering;
mod stalls;
mod straggler;
mod time;
mod totals;

use super::{Block, Draft, Pass, Scope};
use crate::base::{NameMap, Reorder, WallNs};
use crate::clock::starts_watermark;
use crate::outcome::Outcome;
use crate::report::Exposure;
use crate::resolve::{ResolvedEvent, Resolver};
use crate::rotation::is_rotated;
use crate::window::Intervals;
use judged::Judge;
use kernelscope_trace::api::table::collective_named;
use kernelscope_trace::{Collective, CollectiveKind, Error, Kind, NameId, Record};
use matching::{Arrival, Matcher};
use rustc_hash::FxHashSet;
use stalls::Unfinished;
use time::RankTime;

/// A window is of other work on a host whose clock is off by more than one part in this many of the window.
const WINDOW_PARTS: u64 = 20;

#[derive(Default)]
struct Process {
    /// By a kernel's name, what that name says of its communication.
    kinds: NameMap<Option<CollectiveKind>>,
    time: RankTime,
    has_launched: bool,
    has_communicated: bool,
    /// The size and the id of its largest communicator, and its rank in that communicator.
    largest: Option<(u64, u64, u64)>,
    /// Its oldest unfinished kernel that is no collective, and its latest call that has not returned.
    kernel: Option<Unfinished>,
    call: Option<Unfinished>,
    /// When one of its kernels was last found to be unfinished.
    checked_ns: WallNs,
}

pub(super) struct Ranks {
    processes: Vec<Process>,
    /// Threads store their events apart, and collectives that have no numbers are matched by the order of their calls.
    arrivals: Reorder<Arrival>,
    matcher: Matcher,
    rows: FxHashSet<u32>,
    window: Option<Intervals>,
    /// The main loop's process, and when the calls of its steady steps begin and end.
    steady: Option<(u32, (WallNs, WallNs))>,
}

impl Ranks {
    pub(super) fn new(resolver: &Resolver, scope: &Scope) -> Self {
        let steady = scope.main_loop.as_ref().and_then(|it| {
            let position = resolver
                .processes
                .iter()
                .position(|own| (own.trace, own.id) == (it.trace, it.process));
            Some((position? as u32, it.judged_calls))
        });
        let traces = resolver.processes.iter().map(|it| it.trace).collect();
        Self {
            processes: resolver.processes.iter().map(|_| Process::default()).collect(),
            arrivals: Reorder::default(),
            matcher: Matcher::new(Judge::new(
                traces,
                scope.window.as_ref().map(|it| it.calls.clone()),
                steady,
            )),
            rows: FxHashSet::default(),
            window: scope.window.as_ref().map(|it| it.time.clone()),
            steady,
        }
    }

    #[inline(always)]
    fn add_launch(&mut self, block: &Block<'_>, event: &ResolvedEvent, record: &Record<'_>) {
        let (process, name) = (&mut self.processes[event.process as usize], record.event.name());
        let kind = || collective_named(&block.batch.dictionary.text_of(name?)?);
        let named = *process.kinds.get(name, NameId::stored(name), kind);
        let stated = (!record.attributes.is_empty())
            .then(|| Collective::stated_in(record.attributes))
            .flatten();
        let collective = stated.or(named.map(Collective::of_kind));
        process.has_launched = true;
        if let Some(span) = event.ran_ns {
            process.time.add(span, collective.is_some());
        }
        if event.outcome == Outcome::Unfinished {
            let checked_ns =
                event.at_ns.plus(record.event.status().checked_after_ns().unwrap_or(0));
            process.checked_ns = process.checked_ns.max(checked_ns);
            if collective.is_none_or(|it| it.kind == CollectiveKind::SendReceive) {
                Unfinished::keep(&mut process.kernel, block, event, name, WallNs::lt);
                if let Some(kept) = process.kernel.as_mut().filter(|it| it.at_ns == event.at_ns) {
                    kept.communicates = collective.is_some();
                }
            }
        }
        collective.inspect(|&it| self.add_collective(event, it));
    }

    #[inline(never)]
    fn add_collective(&mut self, event: &ResolvedEvent, collective: Collective) {
        let process = &mut self.processes[event.process as usize];
        let Collective { ranks, communicator, member, .. } = collective;
        // Of equal communicators, every process then keeps the same one.
        process.largest =
            process.largest.max(ranks.zip(communicator).zip(member).map(|((a, b), c)| (a, b, c)));
        process.has_communicated = true;
        self.rows.extend(event.row);
        self.arrivals.push(Arrival::new(event, collective));
    }

    fn match_until(&mut self, watermark: WallNs) {
        self.arrivals.release(watermark, |ready| ready.iter().for_each(|it| self.matcher.add(it)));
    }
}

impl Pass for Ranks {
    fn read(&mut self, block: &Block<'_>) {
        let Some((first, _)) = block.iter().next() else { return };
        // A lone process that is no rank has nothing to be compared with.
        if self.processes.len() == 1 && block.resolver.stated_rank(0).is_none() {
            return;
        }
        for (event, record) in block.iter().filter(|it| !it.0.is_refused() && !it.0.is_only_counted)
        {
            if event.kind == Kind::Kernel && event.is_command {
                self.add_launch(block, event, record);
            } else if event.outcome == Outcome::Unfinished
                && !event.is_command
                && event.kind != Kind::Range
            {
                let call = &mut self.processes[event.process as usize].call;
                Unfinished::keep(call, block, event, record.event.call(), WallNs::gt);
            }
        }
        let time = &mut self.processes[first.process as usize].time;
        time.advance(
            starts_watermark(block.watermark),
            self.window.as_ref(),
            self.steady.map(|it| it.1),
        );
        self.match_until(block.watermark);
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        self.match_until(WallNs::MAX);
        self.rows.iter().for_each(|&row| draft.report.operations[row as usize].communicates = true);
        let (mut ranks, is_one_job) = numbering::ranks(&self.processes, draft.resolver);
        let has_communication = self.processes.iter().any(|it| it.has_communicated);
        let mut imported_steps =
            draft.traces.iter().filter_map(|it| it.ending().import.as_ref()?.steps);
        let has_same_steps =
            imported_steps.next().is_none_or(|first| imported_steps.all(|it| it == first));
        let can_match_by_order =
            is_one_job && has_same_steps && !draft.has_gaps && !draft.traces.iter().any(is_rotated);
        let matched = self.matcher.finish(ranks.len(), can_match_by_order, draft.clocks_hold());
        draft.report.clock_offsets_ns =
            self.matcher.judge.offsets_ns(is_one_job && draft.clocks_hold());
        let steady = self.steady.filter(|_| draft.report.steps.is_some());
        let most_skew_ns = self.window.as_ref().map_or(u64::MAX, |it| it.total_ns() / WINDOW_PARTS);
        for (position, rank) in ranks.iter_mut().enumerate() {
            let is_aligned =
                matched.skews_ns.get(&rank.position).is_none_or(|&ns| ns <= most_skew_ns);
            let is_timed = draft.clocks_hold() && !draft.has_gaps && is_aligned;
            let time = &mut self.processes[rank.position as usize].time;
            time.advance(WallNs::MAX, self.window.as_ref(), self.steady.map(|it| it.1));
            let lateness = matched.lateness.get(&rank.position);
            rank.compute_ns = is_timed.then_some(time.all.compute_ns);
            [rank.communication_ns, rank.exposed_communication_ns] =
                [time.all.communication_ns, time.all.exposed_ns]
                    .map(|ns| (is_timed && has_communication).then_some(ns));
            (rank.wait_ns, rank.late_ns) = lateness.map(|it| (it.wait_ns, it.late_ns)).unzip();
            rank.steady_late_ns = steady.and(lateness).map(|it| it.judged_late_ns);
            if is_timed && steady.is_none_or(|it| it.0 == rank.position) {
                let lateness = lateness.copied().unwrap_or_default();
                let (time, wait_ns) = if steady.is_some() {
                    (time.steady, lateness.judged_wait_ns)
                } else {
                    (time.all, lateness.wait_ns)
                };
                draft.report.exposure.get_or_insert(Exposure {
                    rank: position,
                    moving_ns: time.exposed_ns.saturating_sub(wait_ns),
                    spare_compute_ns: time.compute_ns - (time.communication_ns - time.exposed_ns),
                });
            }
        }
        if let Some((steps, (process, _))) = draft.report.steps.as_mut().zip(steady) {
            steps.rank = ranks.iter().find(|it| it.position == process).and_then(|it| it.rank);
        }
        for (&row, &ns) in &matched.row_waits_ns {
            draft.report.operations[row as usize].rank_wait_ns = Some(ns);
        }
        draft.report.straggler = straggler::find(&ranks, &matched.lateness);
        let waits_ns =
            matched.lateness.values().map(|it| it.judged_wait_ns).fold(0, u64::saturating_add);
        draft.report.mean_rank_wait_ns = waits_ns.checked_div(matched.lateness.len() as u64);
        draft.report.unmatched = match matched.lateness.is_empty() && has_communication && ranks.len() > 1 {
            true if !is_one_job => Some("These traces repeat a rank or did not run together, so no collectives were matched. Give one run's traces."),
            true if !has_same_steps => Some("These traces are of different steps, so no collectives were matched. Give each rank's trace of the same steps."),
            true if !can_match_by_order => Some("The traces lack some events, so collectives that have no numbers were not matched."),
            _ => matched.has_doubts.then_some("Some collectives have no numbers, and their order does not agree across the ranks. Those were not matched."),
        };
        let stalls = stalls::diagnose(&matched.stalls, &ranks, &self.processes, draft)?;
        draft.report.diagnoses.extend(stalls);
        (draft.report.ranks, draft.report.collectives) = (ranks, matched.collectives);
        Ok(())
    }
}

//! Finds a program's main loop from the sequence of its calls, before the trace is read whole.
//!
//! One command of the loop is its *marker*, and each occurrence of the marker starts a step. Only the middle, the start
//! and the end of a large trace are read.

mod levels;
mod marked;

use crate::base::{NameMap, WallNs};
use crate::resolve::recording::{has_lost_events, on_wall_clock};
use crate::rotation::whole_from_ns;
use crate::rules::is_device_work;
use kernelscope_trace::{
    Activity, Batch, Error, Event, Flags, Kind, NameId, ProcessId, State, Trace,
};
use levels::{Call, Token};
use rustc_hash::FxHashSet;

/// The events that are searched for a loop: at first, and if those have no loop or only a few of its steps.
const SAMPLE_EVENTS: [u64; 2] = [100_000, 1_500_000];
const AMPLE_STEPS: u64 = 20;
/// Fewer steps are ample if they make this many distinct calls.
const AMPLE_CALLS: usize = 5000;
/// Warm-up is judged from this many steps, and takes at most half of them.
const JUDGED_STEPS: usize = 64;
/// A warm-up step takes this many times as long as the median step, and at least this much longer.
const SLOW_FACTOR: f64 = 1.5;
const SLOW_NS: u64 = 200_000;

#[derive(Clone, Debug)]
pub(crate) struct MainLoop {
    pub(crate) trace: usize,
    pub(crate) process: Option<ProcessId>,
    /// `None` if the trace has marked the steps.
    marker: Option<Token>,
    has_names: bool,
    /// The numbers of the first and the last step that are judged. By default, those are the steady steps: after warm-up
    /// and before the last step, whose end is not known.
    pub(crate) judged: (u64, Option<u64>),
    /// When the first judged step's marker was called, and the marker after the last judged step.
    pub(crate) judged_calls: (WallNs, WallNs),
    /// When the first marker and the last marker were called.
    pub(crate) markers: (WallNs, WallNs),
    /// A time just after the last step's last call began.
    pub(crate) end_ns: WallNs,
}

/// One process's chunks.
struct Chunks<'a> {
    trace: &'a mut Trace,
    /// Each chunk's index and number of events, in the order of their first events.
    list: Vec<(usize, u64)>,
    batch: Batch,
    has_counts: bool,
    has_names: bool,
    /// By the name of a call, whether a compiler made the call.
    compilers: NameMap<bool>,
}

impl Chunks<'_> {
    /// Adds the calls of the chunk at `position` to `calls`.
    fn read(&mut self, position: usize, calls: &mut Vec<Call>) -> Result<(), Error> {
        self.trace.peek(self.list[position].0, &mut self.batch)?;
        let from_ns = whole_from_ns(self.trace);
        self.has_counts |= self.batch.events().iter().any(|it| it.flags().has(Flags::COUNT_ONLY));
        let Self { trace, batch, compilers, has_names, .. } = self;
        // A compiler that times its candidates for a kernel runs loops of its own.
        let is_compilers = |name: NameId| {
            let stack = batch
                .dictionary
                .stacks_of(name)
                .stack
                .and_then(|id| trace.stacks().find(batch.process, id));
            stack.is_some_and(|it| Activity::has_compiler(trace.stacks().frames_of(it)))
        };
        let all =
            batch.events().iter().filter(|it| it.host_begin_ns() >= from_ns).filter_map(call_of);
        let all = all.map(|call| Call { token: call.token.with_name(*has_names), ..call });
        calls.extend(all.filter(|Call { token: Token { call, .. }, .. }| {
            !*compilers.get(*call, NameId::stored(*call), || call.is_some_and(is_compilers))
        }));
        Ok(())
    }

    /// The calls of about `events` events around the middle one, in order, and whether those are all.
    fn middle(&mut self, events: u64) -> Result<(Vec<Call>, bool), Error> {
        let all: u64 = self.list.iter().map(|it| it.1).sum();
        let (wanted, mut before, mut calls) =
            (all.saturating_sub(events) / 2..(all + events) / 2, 0, Vec::new());
        for position in 0..self.list.len() {
            let after = before + self.list[position].1;
            if before < wanted.end && after > wanted.start {
                self.read(position, &mut calls)?;
            }
            before = after;
        }
        calls.sort_by_key(|call| call.at_ns);
        Ok((calls, all <= events))
    }

    /// Reads chunks from one end until `wanted` markers have been seen, and gives the calls that `keep` picks, in order.
    /// Chunks overlap in time, so every chunk that reaches into the time of those markers is read.
    fn near_end(
        &mut self,
        is_start: bool,
        (is_marker, wanted): (impl Fn(&Call) -> bool, usize),
        mut keep: impl FnMut(&Call) -> bool,
    ) -> Result<Vec<Call>, Error> {
        let extents = Vec::from_iter(self.trace.extents());
        let distance = |ns: u64| if is_start { ns } else { u64::MAX - ns };
        let nearest = |&(index, _): &(usize, u64)| {
            distance(extents[index].first_ns).min(distance(extents[index].last_ns))
        };
        let mut order = Vec::from_iter(self.list.iter().map(nearest).zip(0..));
        order.sort_unstable();
        let (mut kept, mut calls, mut markers) = (Vec::new(), Vec::new(), Vec::new());
        for (nearest, position) in order {
            if markers.get(wanted - 1).is_some_and(|&farthest| farthest < nearest) {
                break;
            }
            self.read(position, &mut calls)?;
            markers.extend(calls.iter().filter(|it| is_marker(it)).map(|it| distance(it.at_ns)));
            markers.sort_unstable();
            markers.dedup();
            kept.extend(calls.drain(..).filter(&mut keep));
        }
        kept.sort_by_key(|call| call.at_ns);
        Ok(kept)
    }
}

#[inline]
fn token_of(event: &Event) -> Token {
    Token { call: event.call(), name: event.name(), thread: event.thread() }
}

/// Only commands and waits make the sequence. A caching allocator calls the driver in some steps and not in others.
#[inline]
fn call_of(event: &Event) -> Option<Call> {
    let kind = event
        .kind()
        .filter(|_| event.call().is_some() && event.status().state() != Some(State::Refused))?;
    let is_work = is_device_work(kind, event.flags().has(Flags::COMMAND));
    let is_wait = kind == Kind::Wait || event.flags().has(Flags::BLOCKING);
    let (token, at_ns, is_kernel) = (token_of(event), event.host_begin_ns(), kind == Kind::Kernel);
    (is_work || is_wait).then_some(Call { token, at_ns, is_work, is_kernel, is_wait })
}

impl MainLoop {
    /// The main loop of the process that has the most events.
    pub(crate) fn find(traces: &mut [Trace]) -> Result<Option<Self>, Error> {
        let has_budget =
            |trace: &Trace| trace.recording().is_some_and(|it| it.max_overhead_ppm.is_some());
        if traces.iter().any(|trace| has_lost_events(trace) || has_budget(trace)) {
            return Ok(None);
        }
        let mut lists = std::collections::BTreeMap::<_, Vec<_>>::new();
        for (position, trace) in traces.iter().enumerate() {
            for (index, extent) in trace.extents().enumerate() {
                lists
                    .entry((position, extent.process))
                    .or_default()
                    .push((index, extent.events.into()));
            }
        }
        let busiest =
            lists.into_iter().rev().max_by_key(|(_, list)| list.iter().map(|it| it.1).sum::<u64>());
        let Some(((trace, process), list)) = busiest else { return Ok(None) };
        if traces[trace].ending().import.as_ref().is_some_and(|it| it.steps.is_some()) {
            return Self::marked(&mut traces[trace], trace, process);
        }
        let has_stacks = traces[trace].stacks().indexes().len() != 0;
        let mut chunks = Chunks {
            trace: &mut traces[trace],
            list,
            batch: Batch::default(),
            has_counts: false,
            has_names: true,
            compilers: NameMap::default(),
        };

        let mut level = None;
        for events in SAMPLE_EVENTS {
            let (calls, is_all) = chunks.middle(events)?;
            level = levels::main_level(&calls, has_stacks);
            if is_all
                || level
                    .as_ref()
                    .is_some_and(|it| it.steps >= AMPLE_STEPS || it.once.len() >= AMPLE_CALLS)
            {
                break;
            }
        }
        let Some(level) = level else { return Ok(None) };
        chunks.has_names = level.has_names;

        // Only a token's first call says anything about warm-up, so the start takes little memory however long it is.
        let (mut seen, starts) =
            (FxHashSet::default(), |call: &Call| call.is_work && level.once.contains(&call.token));
        let first = chunks.near_end(true, (starts, 1), starts)?.first().map(|call| call.token);
        let Some(marker) = first else { return Ok(None) };
        let is_marker = |call: &Call| call.token == marker;
        let start = chunks.near_end(true, (is_marker, JUDGED_STEPS + 1), |it| {
            seen.insert(it.token) || is_marker(it)
        })?;
        let end = chunks.near_end(false, (is_marker, 1), |call| level.all.contains(&call.token))?;
        let mut markers =
            Vec::from_iter(start.iter().filter(|it| is_marker(it)).map(|it| it.at_ns));
        markers.dedup();
        markers.truncate(JUDGED_STEPS + 1);
        let last_marker = end.iter().rfind(|it| is_marker(it));
        let (Some((last_marker, last)), 3.., false) =
            (last_marker.zip(end.last()), markers.len(), chunks.has_counts)
        else {
            return Ok(None);
        };

        let novelties = Vec::from_iter(start.iter().filter(|it| !is_marker(it)).map(|it| it.at_ns));
        let warm_up = warm_up_steps(&markers, &novelties);
        let wall = |ns| on_wall_clock(chunks.trace, ns);
        Ok(Some(Self {
            trace,
            process,
            marker: Some(marker),
            has_names: level.has_names,
            judged: (warm_up as u64 + 1, None),
            judged_calls: (wall(markers[warm_up]), wall(last_marker.at_ns)),
            markers: (wall(markers[0]), wall(last_marker.at_ns)),
            end_ns: wall(last.at_ns).plus(1),
        }))
    }

    /// The same loop, with these steps as its judged steps.
    pub(crate) fn judging(&self, first: u64, last: u64) -> Self {
        Self { judged: (first, Some(last)), ..self.clone() }
    }

    /// Whether an event of the loop's process is the marker. The nodes of a graph can repeat it within one call.
    #[inline]
    pub(crate) fn is_marker(&self, event: &Event) -> bool {
        match self.marker {
            Some(marker) => token_of(event).with_name(self.has_names) == marker,
            None => event.flags().has(Flags::BEGINS_STEP),
        }
    }
}

fn is_slow(step_ns: u64, median_ns: u64) -> bool {
    step_ns as f64 > SLOW_FACTOR * median_ns as f64 && step_ns - median_ns > SLOW_NS
}

/// The first step is warm-up, and so is each next step that is slow or makes a call for the first time.
fn warm_up_steps(markers: &[u64], novelties: &[u64]) -> usize {
    let mut lengths = Vec::from_iter(markers.windows(2).map(|pair| pair[1] - pair[0]));
    lengths.sort_unstable();
    let median = lengths[lengths.len() / 2];
    let is_cold = |step: &&[u64]| {
        is_slow(step[1] - step[0], median)
            || novelties.iter().any(|at_ns| (step[0]..step[1]).contains(at_ns))
    };
    let cold = 1 + markers.windows(2).skip(1).take_while(is_cold).count();
    // A program whose steps keep changing has no warm-up that could be told from the rest.
    if 2 * cold <= lengths.len() { cold } else { 1 }
}

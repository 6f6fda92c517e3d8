//! A run of any length as a timeline of bounded size, for the HTML page: lanes of events, each row's shape, and tracks.
//!
//! Times are a [`Timeline`]'s, with other hosts' clocks aligned. Memory grows with the report's rows, and with the events only up to a limit.

mod bandwidths;
mod clocks;
mod gaps;
mod held;
mod lanes;
mod launch;
mod marks;
mod profile;
mod scope;
mod subjects;
mod survey;
mod tracks;

pub use crate::passes::idle::detail::IdleStack;
pub use bandwidths::Bandwidth;
pub use clocks::RankClocks;
pub use gaps::GapCause;
pub use lanes::{Lane, Lanes, Sort};
pub use marks::{Block, Body, Event, Lead, Mark, State};
pub use profile::{Profile, Slice, ranked};
pub use subjects::{Other, Subjects};
pub use survey::StackTimes;
pub use tracks::Track;

use crate::Outcome;
use crate::base::WallNs;
use crate::outputs::summary::observe_idle;
use crate::outputs::timeline::{Entry, Shape, Timeline};
use crate::report::{Process, Report};
use crate::resolve::Resolver;
use crate::rules::returned_ns;
use crate::window::Window;
use bandwidths::Bandwidths;
use clocks::{Shifts, shifted};
use gaps::{Gaps, placed};
use held::Held;
use kernelscope_trace::{Error, Flags, Kind, Trace};
use launch::Launch;
use profile::Profiles;
use rustc_hash::{FxHashMap, FxHashSet};
use scope::Scope;
use survey::Survey;

/// The shapes whose places are remembered. A shape lasts only as long as its batch.
const MOST_SHAPES: usize = 1 << 13;

/// What the HTML page draws of some traces.
#[derive(Debug)]
pub struct HtmlTimeline {
    /// The first and the last moment of the run, or of its window.
    pub span_ns: (i64, i64),
    /// The span, stretched over the commands that were enqueued within it and ran outside it.
    pub reach_ns: (i64, i64),
    /// The longest stretches within the span that the window leaves out, in order.
    pub gaps_ns: Vec<(i64, i64)>,
    /// The processes, to which lanes refer by position.
    pub processes: Vec<Process>,
    /// The threads and queues, with their events.
    pub lanes: Lanes,
    /// What the marks show.
    pub subjects: Subjects,
    /// One for each of the report's operations, unless the operation has no durations or is among the smallest of very many.
    pub profiles: Vec<Option<Profile>>,
    /// By kind, then by size.
    pub bandwidths: Vec<Bandwidth>,
    /// Times, each with the bytes that the program held from then on.
    pub held: Vec<(i64, u64)>,
    /// When the bytes held stop being known: at the last event, or where allocations are only counted.
    pub held_until_ns: Option<i64>,
    /// Counters and sensors.
    pub tracks: Vec<Track>,
    /// What the marks of idle time show.
    pub causes: Vec<GapCause>,
    /// The number of the first step that has a mark.
    pub first_step: Option<u64>,
    /// The number of the steady step that is nearest to the median.
    pub typical_step: Option<u64>,
    /// For the flame graphs.
    pub stack_times: StackTimes,
    /// Whether the ranks are on one clock.
    pub rank_clocks: RankClocks,
    /// By the row of a range, the number of threads that have the range.
    pub range_threads: FxHashMap<u32, u32>,
}

/// Where the entries of one shape go.
#[derive(Clone, Copy)]
struct Place {
    subject: Option<u32>,
    call: Option<u16>,
    host_lane: Option<u32>,
    queue_lane: Option<u32>,
}

impl HtmlTimeline {
    /// Reads the traces again. `report` is of the same traces and window.
    pub fn new(
        traces: &mut [Trace],
        report: &Report,
        window: Option<&Window>,
    ) -> Result<Self, Error> {
        // What came before the window can still run, or hold memory, within the window.
        let mut timeline = Timeline::new(traces)?;
        let (processes, process_positions) = list_processes(&timeline.resolver);
        let scope = Scope::new(window, timeline.span_ns().1.max(0));
        let mut tracks = tracks::read(&timeline.clone().within(window.cloned()), traces, &scope)?;
        let origin = WallNs(timeline.origin_unix_ns().unwrap_or(0));
        let mut survey = Survey::read(traces, report, window)?;
        let mut lanes = empty_lanes(traces, report, &survey, origin);
        let mut subjects = Subjects::new(report.row_index.clone());
        let (mut profiles, mut bandwidths) =
            (Profiles::new(&report.operations), Bandwidths::default());
        let (mut held, mut launch) = (Held::new(&scope, &timeline), Launch::default());
        let (mut places, mut reach_ns) = (FxHashMap::<Shape, Place>::default(), scope.span_ns);
        let (mut shifts, mut ranges) = (Shifts::new(report), FxHashSet::default());
        let shifts_ns =
            Vec::from_iter(timeline.resolver.processes.iter().map(|it| shifts.of_trace(it.trace)));
        let earliest_ns = shifts.earliest_ns();

        while let Some(entry) = timeline.next(traces)? {
            let shape = entry.shape();
            let known = shape.and_then(|it| places.get(&it).copied());
            let (begin_ns, process) =
                (entry.begin_ns(), process_positions[entry.resolved.process as usize]);
            if !scope.is_past(begin_ns) {
                held.observe(&entry);
            } else if scope.is_past(begin_ns.saturating_add(earliest_ns).max(0)) {
                break;
            }
            let shift_ns = shifts_ns[entry.resolved.process as usize];
            let (call_ns, is_inside) = (on_host(&entry), scope.has_call(begin_ns));
            let run_ns =
                entry.times.filter(|_| entry.on_device()).map(|it| (it.start_ns, it.end_ns));
            let [call_ns, run_ns] = [call_ns, run_ns].map(|span| {
                span.map(|it| shifted(it, shift_ns)).filter(|&it| is_inside || scope.overlaps(it))
            });
            if !is_inside && call_ns.or(run_ns).is_none() {
                continue;
            }

            let mut place = known.unwrap_or_else(|| Place {
                subject: subjects.of(&entry),
                call: entry.call.and_then(|call| subjects.call(call.name)),
                host_lane: None,
                queue_lane: None,
            });
            let is_new = known.is_none()
                || call_ns.is_some() && place.host_lane.is_none()
                || run_ns.is_some() && place.queue_lane.is_none();
            if is_new {
                let mut lane = |sort| lanes.find(sort, process, &entry);
                place.host_lane = call_ns.map(|_| lane(host_sort(&entry))).or(place.host_lane);
                place.queue_lane = run_ns.map(|_| lane(Sort::Queue)).or(place.queue_lane);
                entry.device.inspect(|name| shifts.add_device(name, shift_ns));
                if places.len() >= MOST_SHAPES {
                    places.clear();
                }
                places.extend(shape.map(|shape| (shape, place)));
            }

            if entry.kind == Kind::Range && is_inside {
                ranges
                    .extend(place.subject.map(|row| (row, entry.resolved.process, entry.thread())));
            }
            if !entry.on_device() {
                launch.settle(&mut lanes);
            }
            let mut is_kept = [call_ns, run_ns].into_iter().flatten().any(|span| lanes.keeps(span));
            if let Some((times, ns)) = entry.times.zip(entry.duration_ns()).filter(|_| is_inside) {
                is_kept |= profiles.add(place.subject, times.start_ns, ns, entry.weight());
                bandwidths.add(&entry, ns);
            }
            let (callers, call) = (entry.callers(), place.host_lane.zip(call_ns));
            let mark = |span_ns, stack, caller| {
                let event = Event { call: place.call, stack, caller, ..Event::default() };
                Mark { is_kept, ..Mark::of(&entry, span_ns, place.subject, event) }
            };
            if let Some((lane, span_ns)) = call {
                let mark = mark(span_ns, callers.call_stack, None);
                match entry.on_device() && !is_count(&entry) {
                    true => launch.add((&mut lanes, &mut subjects), &entry, lane, mark),
                    false => lanes.add(lane, mark),
                }
            }
            if let Some((lane, span_ns)) = place.queue_lane.zip(run_ns) {
                let caller = call.map(|(lane, (start_ns, _))| {
                    (lane as u16, Lead::new(span_ns.0.wrapping_sub(start_ns)))
                });
                lanes.add(lane, mark(span_ns, callers.stack, caller));
            }
            for span_ns in [call_ns, run_ns].into_iter().flatten().filter(|_| is_inside) {
                reach_ns = (reach_ns.0.min(span_ns.0), reach_ns.1.max(span_ns.1));
            }
        }

        launch.settle(&mut lanes);
        let stack_times = survey.take_stack_times(report);
        let steps_ns = report.steps.as_ref().map(|_| scope.span_ns);
        let device_shifts_ns =
            survey.totals.devices.iter().map(|it| shifts.of_device(it)).collect();
        let mut gaps = Gaps::new(lanes, (origin, device_shifts_ns), steps_ns, survey.totals);
        if report.idle.is_some() {
            gaps = observe_idle(traces, window, report.row_index.by, gaps)?;
        }
        let Gaps { mut lanes, causes, first_step, .. } = gaps;
        lanes.finish();
        for track in &mut tracks {
            let shift_ns = shifts.of_device(&track.device);
            track.values.iter_mut().for_each(|it| (it.0, it.1) = shifted((it.0, it.1), shift_ns));
        }
        let mut range_threads = FxHashMap::default();
        ranges.into_iter().for_each(|(row, ..)| *range_threads.entry(row).or_default() += 1);
        // What was held when a discarded start ended is not known, and so no later level is.
        let (held, held_until_ns) =
            if report.discarded.is_some() { Default::default() } else { held.finish() };
        Ok(Self {
            span_ns: scope.span_ns,
            reach_ns,
            gaps_ns: scope.gaps_ns(),
            processes,
            lanes,
            subjects,
            profiles: profiles.list,
            bandwidths: bandwidths.finish(),
            held,
            held_until_ns,
            tracks,
            causes,
            first_step,
            typical_step: survey.typical.map(|it| it.number),
            stack_times,
            rank_clocks: shifts.of_ranks(report),
            range_threads,
        })
    }
}

/// Lanes that keep the typical step whole, and as many of the slow steps as are likely to fit.
fn empty_lanes(traces: &[Trace], report: &Report, survey: &Survey, origin: WallNs) -> Lanes {
    let stored: u64 = traces.iter().flat_map(Trace::extents).map(|it| u64::from(it.events)).sum();
    let events =
        report.operations.iter().map(|it| it.count).fold(0, u64::saturating_add).min(stored);
    // A launch has up to three marks, and a slow step may have more launches than the mean step.
    let step_marks = 4 * events / report.steps.as_ref().map_or(1, |it| it.count.max(1));
    let steps = survey.typical.into_iter().chain(survey.slow());
    let steps = steps.take((lanes::MOST_KEPT as u64 / step_marks.max(1)).max(1) as usize);
    let mut large_rows = vec![false; report.operations.len()];
    let largest = ranked(&report.operations).into_iter().take(lanes::LARGE_SUBJECTS);
    largest.for_each(|row| large_rows[row] = true);
    Lanes::new(events, steps.map(|it| placed(origin, it.from, it.to)).collect(), large_rows)
}

/// The processes whose definitions were recorded, by trace and then by their first events. Also gives
/// the position in that list of each of the resolver's processes.
fn list_processes(resolver: &Resolver) -> (Vec<Process>, Vec<Option<usize>>) {
    let mut sorted = Vec::from_iter(resolver.processes.iter().enumerate());
    sorted.sort_by_key(|(_, process)| (process.trace, process.first_ns, process.last_ns));
    let (mut list, mut positions) = (Vec::new(), vec![None; sorted.len()]);
    for (position, process) in sorted {
        positions[position] = process.definition.as_ref().map(|_| list.len());
        list.extend(process.identity());
    }
    (list, positions)
}

fn is_count(entry: &Entry<'_>) -> bool {
    entry.event.flags().has(Flags::COUNT_ONLY)
}

fn host_sort(entry: &Entry<'_>) -> Sort {
    match entry.kind {
        _ if is_count(entry) => Sort::Counted,
        Kind::Range => Sort::Ranges,
        _ => Sort::Calls,
    }
}

/// When the host was in an entry's call or range, or a count was open. A call that never
/// returned lasts until the recording ends.
fn on_host(entry: &Entry<'_>) -> Option<(i64, i64)> {
    let event = entry.event;
    if !entry.on_device() && matches!(entry.outcome, Outcome::Timed(_)) {
        return entry.times.map(|it| (it.start_ns, it.end_ns));
    }
    // A library session sees commands, and not the calls that enqueued them.
    if entry.on_device() && entry.call.is_none() && !is_count(entry) {
        return None;
    }
    let begin_ns = entry.begin_ns();
    let end_ns = returned_ns(event).map_or(entry.source.end_ns, |ns| entry.source.place_host(ns));
    Some((begin_ns, end_ns.max(begin_ns)))
}

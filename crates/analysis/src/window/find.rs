//! Searches traces for a launch, for a range's occurrences, and for what a size limit only counted.

use super::error::MOST_NAMES;
use super::{Error, Intervals, reach};
use crate::base::{HostNs, IntervalSet, IntervalStream, Ordered, Reorder, ToWallClock, WallNs};
use crate::resolve::recording::{has_lost_events, on_wall_clock, span_ns, to_wall_clock};
use crate::resolve::{calibrate, name_of};
use crate::rotation::{is_rotated, whole_from_ns};
use crate::rules::is_past_limit;
use crate::{Outcome, judge, names, row_name};
use kernelscope_trace::{Batch, Event, Flags, Kind, NameId, ProcessId, State, Trace};
use rustc_hash::FxHashMap;
use std::collections::{BTreeSet, BinaryHeap};

/// Tells the events of one kind and name, and notes some of that kind's other names.
struct Matcher<'a> {
    kind: Kind,
    name: &'a str,
    /// For the batch at hand.
    known: FxHashMap<Option<NameId>, bool>,
    others: BTreeSet<String>,
}

impl<'a> Matcher<'a> {
    fn new(kind: Kind, name: &'a str) -> Self {
        Self { kind, name, known: FxHashMap::default(), others: BTreeSet::new() }
    }

    fn among<'b>(&mut self, batch: &'b Batch) -> impl Iterator<Item = &'b Event> {
        self.known.clear();
        batch.events().iter().filter(move |event| {
            event.kind() == Some(self.kind)
                && event.status().state() != Some(State::Refused)
                && *self.known.entry(event.name()).or_insert_with(|| {
                    let name = name_of(batch, event.name());
                    let row = row_name(self.kind, &name.text);
                    let matches = row == self.name || names::is_known_as(&name, self.name);
                    let name = names::short(&name).unwrap_or_else(|| row.into_owned());
                    if !matches && self.others.len() <= MOST_NAMES {
                        self.others.insert(name);
                    }
                    matches
                })
        })
    }
}

/// Each batch's first wall-clock time, its trace, its position there and its process.
fn batches_in_order(traces: &[Trace]) -> Vec<(WallNs, usize, usize, Option<ProcessId>)> {
    let mut batches = Vec::new();
    for (trace, it) in traces.iter().enumerate() {
        let extents = it.extents().enumerate();
        batches.extend(extents.map(|(index, extent)| {
            (on_wall_clock(it, extent.first_ns), trace, index, extent.process)
        }));
    }
    batches.sort_unstable();
    batches
}

#[derive(Clone, Copy)]
struct Launch {
    at_ns: WallNs,
    trace: usize,
    process: Option<ProcessId>,
    event: Event,
}

impl Ordered for Launch {
    type Rank = ();

    fn time(&self) -> WallNs {
        self.at_ns
    }
}

/// The wall-clock times at which a kernel's launch was called, and by which it had ended.
pub(super) fn launch(
    traces: &mut [Trace],
    kernel: &str,
    number: u64,
) -> Result<(WallNs, WallNs), Error> {
    if traces.iter().any(has_lost_events) {
        return Err(Error::LaunchesLost);
    }
    if traces.iter().any(is_rotated) {
        return Err(Error::LaunchesDiscarded);
    }
    let unread = batches_in_order(traces);
    let (mut matcher, mut batch) = (Matcher::new(Kind::Kernel, kernel), Batch::default());
    let (mut waiting, mut ready) = (Reorder::default(), Vec::new());
    // The launches so far, and how many came before the first that has no record of its own.
    let (mut launches, mut known) = (0u64, None);
    for (position, &(_, trace, index, process)) in unread.iter().enumerate() {
        traces[trace].peek(index, &mut batch)?;
        // A damaged batch comes without even its process.
        if batch.process != process {
            return Err(Error::LaunchesLost);
        }
        for &event in matcher.among(&batch) {
            let at_ns = on_wall_clock(&traces[trace], event.host_begin_ns());
            waiting.push(Launch { at_ns, trace, process, event });
        }
        let watermark = unread.get(position + 1).map_or(WallNs::MAX, |next| next.0);
        waiting.release(watermark, |launches| ready.extend_from_slice(launches));
        for launch in ready.drain(..) {
            if launch.event.flags().has(Flags::COUNT_ONLY) {
                known.get_or_insert(launches);
            }
            launches = launches.saturating_add(launch.event.count());
            match known {
                _ if launches < number => {}
                None => return Ok((launch.at_ns, end_of(&mut traces[launch.trace], launch)?)),
                Some(known) => {
                    return Err(Error::LaunchOnlyCounted { kernel: kernel.into(), number, known });
                }
            }
        }
    }
    Err(match launches {
        0 => Error::NoKernel { name: kernel.into(), others: matcher.others },
        _ => Error::TooFewLaunches { kernel: kernel.into(), number, launches },
    })
}

fn end_of(trace: &mut Trace, Launch { process, event, .. }: Launch) -> Result<WallNs, Error> {
    let mut clock = calibrate(trace)?;
    let clock = event.device().and_then(|device| clock.get_mut(&(process, device)));
    let end_ns = match judge(&[event], clock, &Default::default()) {
        Outcome::Timed(timing) => timing.start_ns.saturating_add(timing.duration_ns),
        Outcome::Unfinished => span_ns(trace).1,
        _ => event.host_last_ns(),
    };
    Ok(on_wall_clock(trace, end_ns.max(event.host_end_ns().unwrap_or(0))))
}

#[derive(Default)]
pub(super) struct Ranges {
    pub(super) occurrences: u64,
    pub(super) unended: u64,
    /// As from [`counts_near`], since this search reads every batch anyway.
    pub(super) counts: Vec<(WallNs, WallNs)>,
}

/// Gives `visit` the time that the ranges with a name cover, or the one occurrence that `NAME#N` stands for.
pub(super) fn occurrences(
    traces: &mut [Trace],
    text: &str,
    mut visit: impl FnMut(&IntervalSet),
) -> Result<Ranges, Error> {
    let whole = ranges(traces, text, &mut visit, |_, _| ());
    let numbered = text
        .rsplit_once('#')
        .and_then(|(name, number)| Some((name, number.trim().parse::<usize>().ok()?)));
    let (Err(Error::NoRange { .. }), Some((name, number))) = (&whole, numbered) else {
        return whole;
    };
    let mut earliest = BinaryHeap::new();
    let found = ranges(
        traces,
        name,
        |_| (),
        |span, is_unended| {
            earliest.push((span, is_unended));
            if earliest.len() > number {
                earliest.pop();
            }
        },
    )?;
    match earliest.peek().filter(|_| earliest.len() == number) {
        Some(&(span, is_unended)) => {
            visit(&IntervalSet::new(vec![span]));
            Ok(Ranges { occurrences: 1, unended: is_unended.into(), ..found })
        }
        None => {
            Err(Error::NoOccurrence { name: name.into(), number, occurrences: found.occurrences })
        }
    }
}

/// Gives `visit` the time that the occurrences cover, a part at a time and in order. `each` gets every occurrence, and
/// whether its end is unknown.
fn ranges(
    traces: &mut [Trace],
    name: &str,
    mut visit: impl FnMut(&IntervalSet),
    mut each: impl FnMut((WallNs, WallNs), bool),
) -> Result<Ranges, Error> {
    let (mut matcher, mut batch) = (Matcher::new(Kind::Range, name), Batch::default());
    let (mut found, mut waiting) = (Ranges::default(), IntervalStream::default());
    let ends_ns = Vec::from_iter(traces.iter().map(|trace| HostNs(span_ns(trace).1)));
    for (first_ns, trace, index, _) in batches_in_order(traces) {
        if waiting.has_doubled() {
            visit(&waiting.take_until(first_ns));
        }
        let (end_ns, trace) = (ends_ns[trace], &mut traces[trace]);
        let shift = to_wall_clock(trace);
        trace.peek(index, &mut batch)?;
        found.counts.extend(counts(&batch, shift, end_ns));
        for event in matcher.among(&batch) {
            if event.flags().has(Flags::COUNT_ONLY) {
                return Err(Error::RangeOnlyCounted { name: name.into() });
            }
            let (state, (start, end)) = (event.status().state(), reach(event, shift, end_ns));
            if end.0.wrapping_sub(shift.0) < whole_from_ns(trace) {
                continue;
            }
            found.occurrences += 1;
            let is_unended = !matches!(state, Some(State::Done | State::Failed));
            found.unended += u64::from(is_unended);
            let is_open = state.is_some_and(State::is_open);
            // What began at the recording's last moment is within a range that was open then.
            let last = shift.convert(end_ns).plus(1);
            let end = if is_open { last } else { end };
            waiting.add(start, end);
            each((start, end), is_unended);
        }
    }
    visit(&waiting.take_until(WallNs::MAX));
    match found.occurrences {
        0 if traces.iter().any(is_rotated) => {
            Err(Error::RangeDiscarded { name: name.into(), others: matcher.others })
        }
        0 => Err(Error::NoRange { name: name.into(), others: matcher.others }),
        _ => Ok(found),
    }
}

/// The times that a size limit's counts span, in the batches that an edge of `calls` passes through.
pub(super) fn counts_near(
    traces: &mut [Trace],
    calls: &Intervals,
) -> Result<Vec<(WallNs, WallNs)>, Error> {
    let (mut found, mut batch) = (Vec::new(), Batch::default());
    for trace in traces {
        let wall = |host_ns| on_wall_clock(trace, host_ns);
        let extents = trace.extents().enumerate();
        let cut = Vec::from_iter(
            extents.filter(|(_, it)| calls.cuts(wall(it.first_ns), wall(it.last_ns))),
        );
        for (index, _) in cut {
            trace.peek(index, &mut batch)?;
            found.extend(counts(&batch, to_wall_clock(trace), HostNs(span_ns(trace).1)));
        }
    }
    Ok(found)
}

fn counts(
    batch: &Batch,
    shift: ToWallClock,
    end_ns: HostNs,
) -> impl Iterator<Item = (WallNs, WallNs)> {
    batch
        .events()
        .iter()
        .filter(|it| is_past_limit(it))
        .map(move |event| reach(event, shift, end_ns))
}

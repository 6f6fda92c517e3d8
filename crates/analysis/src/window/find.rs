//! Searches traces for a launch, for a range's occurrences, and for what a size limit only counted.

use super::error::MOST_NAMES;
use super::{Error, Intervals, Spans, extents, reach};
use crate::base::IntervalStream as Stream;
use crate::resolve::recording::{span_ns, to_wall_clock};
use crate::resolve::{calibrate, name_of};
use crate::rotation::{is_rotated, whole_from_ns};
use crate::{Outcome, judge, names, row_name};
use kernelscope_trace::{Batch, Event, Flags, Kind, NameId, ProcessId, State, Trace};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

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
fn batches_in_order(traces: &[Trace]) -> Vec<(u64, usize, usize, Option<ProcessId>)> {
    let mut batches = Vec::new();
    for (trace, it) in traces.iter().enumerate() {
        batches.extend(extents(it).map(|(index, it)| (it.first_ns, trace, index, it.process)));
    }
    batches.sort_unstable();
    batches
}

/// A record of a launch: its wall-clock time, its trace and its process.
type Launch = (u64, usize, Option<ProcessId>, Event);

/// The wall-clock times at which a kernel's launch was called, and by which it had ended.
pub(super) fn launch(traces: &mut [Trace], kernel: &str, number: u64) -> Result<(u64, u64), Error> {
    if traces.iter().any(|it| it.ending().dropped != 0 || it.condition().is_damaged()) {
        return Err(Error::LaunchesLost);
    }
    if traces.iter().any(is_rotated) {
        return Err(Error::LaunchesDiscarded);
    }
    let unread = batches_in_order(traces);
    let (mut matcher, mut batch) = (Matcher::new(Kind::Kernel, kernel), Batch::default());
    let (mut waiting, mut left_waiting) = (Vec::<Launch>::new(), 0);
    // The launches so far, and how many came before the first that has no record of its own.
    let (mut launches, mut known) = (0u64, None);
    for (position, &(_, trace, index, process)) in unread.iter().enumerate() {
        traces[trace].peek(index, &mut batch)?;
        // A damaged batch comes without even its process.
        if batch.process != process {
            return Err(Error::LaunchesLost);
        }
        let shift = to_wall_clock(&traces[trace]);
        waiting.extend(matcher.among(&batch).map(|&event| {
            (event.host_begin_ns().wrapping_add(shift), trace, batch.process, event)
        }));
        let unread_from_ns = unread.get(position + 1).map(|next| next.0);
        // Waiting for the list to double keeps a long backlog from being sorted again and again.
        if waiting.len() <= 2 * left_waiting && unread_from_ns.is_some() {
            continue;
        }
        if !waiting.is_sorted_by_key(|it| it.0) {
            waiting.sort_by_key(|it| it.0);
        }
        let ready = waiting.partition_point(|it| unread_from_ns.is_none_or(|ns| it.0 < ns));
        for launch in &waiting[..ready] {
            if launch.3.flags().has(Flags::COUNT_ONLY) {
                known.get_or_insert(launches);
            }
            launches = launches.saturating_add(launch.3.count());
            match known {
                _ if launches < number => {}
                None => return Ok((launch.0, end_of(&mut traces[launch.1], launch)?)),
                Some(known) => {
                    return Err(Error::LaunchOnlyCounted { kernel: kernel.into(), number, known });
                }
            }
        }
        waiting.drain(..ready);
        left_waiting = waiting.len();
    }
    Err(match launches {
        0 => Error::NoKernel { name: kernel.into(), others: matcher.others },
        _ => Error::TooFewLaunches { kernel: kernel.into(), number, launches },
    })
}

fn end_of(trace: &mut Trace, &(_, _, process, event): &Launch) -> Result<u64, Error> {
    let mut clock = calibrate(trace)?;
    let clock = event.device().and_then(|device| clock.get_mut(&(process, device)));
    let end_ns = match judge(&[event], clock, &Default::default()) {
        Outcome::Timed(timing) => timing.start_ns.saturating_add(timing.duration_ns),
        Outcome::Unfinished => span_ns(trace).1,
        _ => event.host_last_ns(),
    };
    Ok(end_ns.max(event.host_end_ns().unwrap_or(0)).wrapping_add(to_wall_clock(trace)))
}

#[derive(Default)]
pub(super) struct Ranges {
    pub(super) occurrences: u64,
    pub(super) unended: u64,
    /// As from [`counts_near`], since this search reads every batch anyway.
    pub(super) counts: Vec<(u64, u64)>,
}

/// Gives `visit` the time that the occurrences cover, a part at a time and in order.
pub(super) fn ranges(
    traces: &mut [Trace],
    name: &str,
    mut visit: impl FnMut(&Spans),
) -> Result<Ranges, Error> {
    let (mut matcher, mut batch) = (Matcher::new(Kind::Range, name), Batch::default());
    let (mut found, mut waiting, mut left_waiting) = (Ranges::default(), Stream::default(), 0);
    let ends_ns = Vec::from_iter(traces.iter().map(|trace| span_ns(trace).1));
    for (first_ns, trace, index, _) in batches_in_order(traces) {
        // Waiting for the list to double keeps a long backlog from being sorted again and again.
        if waiting.len() > 2 * left_waiting {
            visit(&waiting.take_until(first_ns));
            left_waiting = waiting.len();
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
            if end.wrapping_sub(shift) < whole_from_ns(trace) {
                continue;
            }
            found.occurrences += 1;
            found.unended += u64::from(!matches!(state, Some(State::Done | State::Failed)));
            let is_open = state.is_some_and(State::is_open);
            // What began at the recording's last moment is within a range that was open then.
            let last = end_ns.wrapping_add(shift).saturating_add(1);
            waiting.add(start, if is_open { last } else { end });
        }
    }
    visit(&waiting.take_until(u64::MAX));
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
) -> Result<Vec<(u64, u64)>, Error> {
    let (mut found, mut batch) = (Vec::new(), Batch::default());
    for trace in traces {
        let cut: Vec<_> =
            extents(trace).filter(|(_, it)| calls.cuts(it.first_ns, it.last_ns)).collect();
        for (index, _) in cut {
            trace.peek(index, &mut batch)?;
            found.extend(counts(&batch, to_wall_clock(trace), span_ns(trace).1));
        }
    }
    Ok(found)
}

fn counts(batch: &Batch, shift: u64, end_ns: u64) -> impl Iterator<Item = (u64, u64)> {
    let is_past_limit =
        |it: &&Event| it.flags().has(Flags::COUNT_ONLY) && !it.flags().has(Flags::SKIPPED);
    batch.events().iter().filter(is_past_limit).map(move |event| reach(event, shift, end_ns))
}

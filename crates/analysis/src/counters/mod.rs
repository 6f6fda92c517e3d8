//! Gives each kernel its hardware counters, from samples of the whole device. docs/counters.md has the method.

mod figures;
mod lane;
pub(crate) mod model;
pub(crate) mod sensors;

use crate::clock::TOLERANCE_NS;
use crate::explain::Fact;
use crate::summary::devices::Devices;
use crate::summary::stream::to_wall_clock;
use figures::Share;
use kernelscope_trace::{Error, Kind, SampleReader, Samples, Trace};
use lane::{Lane, Work};
use model::Counters;

/// One trace's samples.
#[derive(Debug)]
struct Feed {
    reader: SampleReader,
    host: String,
    to_wall_clock: u64,
    /// A table that has been read, while some of its commands may still come.
    waiting: Option<Samples>,
}

impl Feed {
    /// The wall-clock time at which its next table begins.
    fn next_ns(&self) -> Option<u64> {
        let waiting = self.waiting.as_ref().and_then(|it| it.rows().next()).map(|it| it.from_ns);
        Some(waiting.or(self.reader.unread_from_ns())?.wrapping_add(self.to_wall_clock))
    }
}

/// Takes commands roughly in order, and holds them only until the samples have caught up.
#[derive(Debug)]
pub(crate) struct Attribution {
    feeds: Vec<Feed>,
    /// One for each device.
    lanes: Vec<Lane>,
    /// One for each row.
    shares: Vec<Share>,
    failure: Option<Error>,
}

fn grown<T: Default>(list: &mut Vec<T>, at: usize) -> &mut T {
    if list.len() <= at {
        list.resize_with(at + 1, T::default);
    }
    &mut list[at]
}

impl Attribution {
    /// `None` if no trace has counters.
    pub(crate) fn new(traces: &[Trace]) -> Option<Self> {
        let feeds = traces.iter().map(|trace| Feed {
            reader: trace.counters(),
            host: trace.recording().map(|it| it.host.clone()).unwrap_or_default(),
            to_wall_clock: to_wall_clock(trace),
            waiting: None,
        });
        let feeds: Vec<_> = feeds.filter(|feed| feed.next_ns().is_some()).collect();
        let (lanes, shares, failure) = Default::default();
        (!feeds.is_empty()).then_some(Self { feeds, lanes, shares, failure })
    }

    /// Adds the wall-clock time in which a command ran, or may have. Only a timed kernel has a `row`.
    pub(crate) fn add(&mut self, device: usize, row: Option<usize>, (from_ns, to_ns): (u64, u64)) {
        let to_ns = to_ns.max(from_ns);
        if let Some(row) = row {
            grown(&mut self.shares, row).launch(device, (from_ns, to_ns));
        }
        grown(&mut self.lanes, device).add(Work { from_ns, to_ns, row, is_interrupted: false });
    }

    /// Adds a fact, if it is a command that does any work.
    #[inline]
    pub(crate) fn observe(&mut self, device: usize, fact: &Fact) {
        let row = fact.row.filter(|_| fact.kind == Kind::Kernel).map(|row| row as usize);
        match (fact.ran_ns, fact.outstanding_until_ns) {
            (Some(ran_ns), _) if fact.is_device_work() => self.add(device, row, ran_ns),
            (_, Some(until_ns)) => self.add(device, None, (fact.at_ns, until_ns)),
            _ => {}
        }
    }

    /// Promises that no command still to come has a call that begins before `time`.
    pub(crate) fn advance(&mut self, time: u64, devices: &Devices) {
        // An aligned start can lie before its call by as much as the checks let pass.
        let mut settled = time.saturating_sub(2 * TOLERANCE_NS as u64);
        loop {
            let next = self.feeds.iter_mut().filter_map(|feed| Some((feed.next_ns()?, feed)));
            let Some((from_ns, feed)) = next.min_by_key(|it| it.0) else { break };
            let table = match feed.waiting.take().map(Ok).or_else(|| feed.reader.next()) {
                Some(Ok(table)) => table,
                unreadable => {
                    self.failure = unreadable.and_then(Result::err);
                    continue;
                }
            };
            let to_ns =
                table.rows().next_back().map(|it| it.to_ns.wrapping_add(feed.to_wall_clock));
            if to_ns > Some(settled) && time != u64::MAX {
                (feed.waiting, settled) = (Some(table), settled.min(from_ns));
                break;
            }
            if let Some(device) = devices.find(&feed.host, &table.device) {
                grown(&mut self.lanes, device).share(&table, feed.to_wall_clock, &mut self.shares);
            }
        }
        self.lanes.iter_mut().for_each(|lane| lane.move_to(settled, settled));
    }

    /// Each row's figures. A row has none unless it is a kernel's, on a device that was sampled.
    ///
    /// `clock_error_ns` tells how far from the truth a device's commands may have been placed, if that is known.
    pub(crate) fn finish(
        mut self,
        devices: &Devices,
        clock_error_ns: impl Fn(usize) -> Option<u64>,
    ) -> Result<Vec<Option<Counters>>, Error> {
        self.advance(u64::MAX, devices);
        let figures = |share: &Share| {
            let device = share.device?;
            let clock = devices.list[device].device.abilities().clock;
            let exact = (clock == kernelscope_trace::TimeBase::Host).then_some(0);
            share.figures(&self.lanes[device].sampled, clock_error_ns(device).or(exact))
        };
        self.failure.take().map_or_else(|| Ok(self.shares.iter().map(figures).collect()), Err)
    }
}

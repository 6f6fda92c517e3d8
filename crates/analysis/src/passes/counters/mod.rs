//! Gives each kernel its hardware counters, from samples of the whole device. docs/counters.md has the method.

mod figures;
mod lane;

use super::{Block, Draft, Pass};
use crate::base::{WallNs, slot};
use crate::clock::starts_watermark;
use crate::report::Counters;
use crate::resolve::recording::to_wall_clock;
use crate::resolve::{Devices, ResolvedEvent, Resolver};
use figures::Share;
use kernelscope_trace::{Error, Kind, SampleReader, Samples, TimeBase, Trace};
use lane::{Lane, Work};

/// One trace's samples.
#[derive(Debug)]
struct SampleTables {
    reader: SampleReader,
    host: String,
    to_wall_clock: u64,
    /// A table that has been read, while some of its commands may still come.
    waiting: Option<Samples>,
}

impl SampleTables {
    /// The wall-clock time at which its next table begins.
    fn next_ns(&self) -> Option<u64> {
        let waiting = self.waiting.as_ref().and_then(|it| it.rows().next()).map(|it| it.from_ns);
        Some(waiting.or(self.reader.unread_from_ns())?.wrapping_add(self.to_wall_clock))
    }
}

/// Takes commands roughly in order, and holds them only until the samples have caught up.
#[derive(Debug)]
pub(crate) struct Attribution {
    feeds: Vec<SampleTables>,
    /// One for each device.
    lanes: Vec<Lane>,
    /// One for each row.
    shares: Vec<Share>,
    failure: Option<Error>,
}

impl Attribution {
    /// `None` if no trace has counters.
    pub(crate) fn new(traces: &[Trace]) -> Option<Self> {
        let feeds = traces.iter().map(|trace| SampleTables {
            reader: trace.counters(),
            host: trace.recording().map(|it| it.host.clone()).unwrap_or_default(),
            to_wall_clock: to_wall_clock(trace).0,
            waiting: None,
        });
        let feeds: Vec<_> = feeds.filter(|feed| feed.next_ns().is_some()).collect();
        let (lanes, shares, failure) = Default::default();
        (!feeds.is_empty()).then_some(Self { feeds, lanes, shares, failure })
    }

    /// Adds the time in which a command ran, or may have run. A timed kernel's samples go to its row.
    #[inline]
    pub(crate) fn add(&mut self, event: &ResolvedEvent) {
        let (row, (WallNs(from_ns), WallNs(to_ns))) = match event.outstanding_until_ns {
            // Commands are only counted past the size limit, where the samples stop too.
            _ if event.is_only_counted => return,
            Some(until) => (None, (event.at_ns, until)),
            None => {
                let Some(span) = event.busy_ns() else { return };
                (event.row.filter(|_| event.kind == Kind::Kernel), span)
            }
        };
        let (Some(device), to_ns) = (event.device, to_ns.max(from_ns)) else { return };
        if let Some(row) = row {
            slot(&mut self.shares, row).launch(device as usize, (from_ns, to_ns));
        }
        let row = row.map(|row| row as usize);
        slot(&mut self.lanes, device).add(Work { from_ns, to_ns, row, is_interrupted: false });
    }

    /// Promises that no command still to come has a call that begins before the watermark.
    pub(crate) fn share_samples(&mut self, watermark: WallNs, devices: &Devices) {
        let WallNs(mut settled) = starts_watermark(watermark);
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
            if to_ns > Some(settled) && watermark != WallNs::MAX {
                (feed.waiting, settled) = (Some(table), settled.min(from_ns));
                break;
            }
            if let Some(device) = devices.find(&feed.host, &table.device) {
                slot(&mut self.lanes, device as u32).share(
                    &table,
                    feed.to_wall_clock,
                    &mut self.shares,
                );
            }
        }
        self.lanes.iter_mut().for_each(|lane| lane.move_to(settled, settled));
    }

    /// Each row's figures. Only a kernel's row on a sampled device has any.
    pub(crate) fn figures(&mut self, resolver: &Resolver) -> Result<Vec<Option<Counters>>, Error> {
        self.share_samples(WallNs::MAX, &resolver.devices);
        let clock_errors_ns = resolver.devices.list.iter().enumerate().map(|(position, used)| {
            // Commands on the host's clock share that clock with the samples.
            let exact = (used.device.abilities().clock == TimeBase::Host).then_some(0);
            resolver.clock_error_ns(position).or(exact)
        });
        let clock_errors_ns = Vec::from_iter(clock_errors_ns);
        let figures = |share: &Share| {
            let device = share.device?;
            share.figures(&self.lanes[device].sampled, clock_errors_ns[device])
        };
        self.failure.take().map_or_else(|| Ok(self.shares.iter().map(figures).collect()), Err)
    }
}

impl Pass for Attribution {
    fn read(&mut self, block: &Block<'_>) {
        // A command outside the window has no row, but explains its share of the device's activity.
        block.iter().for_each(|(event, _)| self.add(event));
        self.share_samples(block.watermark, &block.resolver.devices);
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        let rows = draft.report.operations.iter_mut().zip(self.figures(draft.resolver)?);
        rows.for_each(|(operation, counters)| operation.counters = counters.map(Box::new));
        Ok(())
    }
}

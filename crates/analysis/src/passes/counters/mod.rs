//! Gives each kernel its hardware counters, from samples of the whole device. docs/counters.md has the method.

mod classes;
mod fit;
mod formulas;
mod groups;
mod kept;
mod lane;
mod occupancy;
mod share;
mod unknowns;
mod utilisation;

pub(crate) use occupancy::most_warps;

use super::{Block, Draft, Pass};
use crate::base::{WallNs, slot};
use crate::clock::starts_watermark;
use crate::report::Counters;
use crate::resolve::recording::to_wall_clock;
use crate::resolve::{Devices, ResolvedEvent, Resolver, name_of};
use crate::rules::work_size;
use crate::sites::StackTable;
use groups::Group;
use kernelscope_trace::{Error, Kind, SampleReader, Samples, TimeBase, Trace};
use lane::{Lane, Work};
use share::{Amounts, Share};
use std::collections::BTreeMap;

/// What a fit gives for each group of one device.
type Totals = BTreeMap<Group, Amounts>;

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
    /// When the calls of the steady steps begin and end.
    steady: Option<(WallNs, WallNs)>,
    failure: Option<Error>,
}

impl Attribution {
    /// `None` if no trace has counters.
    pub(crate) fn new(traces: &[Trace], steady: Option<(WallNs, WallNs)>) -> Option<Self> {
        let feeds = traces.iter().map(|trace| SampleTables {
            reader: trace.counters(),
            host: trace.recording().map(|it| it.host.clone()).unwrap_or_default(),
            to_wall_clock: to_wall_clock(trace).0,
            waiting: None,
        });
        let feeds: Vec<_> = feeds.filter(|feed| feed.next_ns().is_some()).collect();
        let (lanes, shares, failure) = Default::default();
        (!feeds.is_empty()).then_some(Self { feeds, lanes, shares, steady, failure })
    }

    /// Adds the time in which a command ran, or may have run. A timed kernel's samples go to its row.
    pub(crate) fn add(
        &mut self,
        event: &ResolvedEvent,
        stacks: &StackTable,
        most_warps: impl FnOnce() -> Option<u64>,
    ) {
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
        let (lane, ns) = (slot(&mut self.lanes, device), (to_ns - from_ns) as f64);
        let is_timed = event.outstanding_until_ns.is_none();
        let class = is_timed.then(|| lane.classes.add(event, ns, most_warps)).flatten();
        lane.add(Work {
            from_ns,
            to_ns,
            row: row.map(|row| row as usize),
            class,
            is_interrupted: false,
        });
        let Some(row) = row else { return };
        slot(&mut self.shares, row).launch(device as usize, (from_ns, to_ns));
        let stack = event.callers.stack.map(|it| stacks.stack(it));
        let groups = [
            Some(Group::Row(row)),
            stack.and_then(|it| Some(Group::Site { site: it.site?, is_backward: it.is_backward })),
            stack.and_then(|it| it.module.map(Group::Module)),
            self.steady
                .filter(|&(from, to)| (from..to).contains(&event.at_ns))
                .map(|_| Group::Steps),
        ];
        for group in groups.into_iter().flatten() {
            lane.groups.entry(group).or_default().add(class, ns, lane.commands);
        }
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
                let lane = slot(&mut self.lanes, device as u32);
                lane.warp_slots = occupancy::warp_slots(&devices.list[device].device.name);
                lane.devices = devices.list.len();
                lane.share(&table, feed.to_wall_clock, &mut self.shares);
            }
        }
        self.lanes.iter_mut().for_each(|lane| lane.move_to(settled, settled));
    }

    /// Each row's figures, and for each device the fit's totals. Only a kernel's row on a sampled device has any figures.
    fn solve(
        &mut self,
        resolver: &Resolver,
    ) -> Result<(Vec<Option<Counters>>, Vec<Totals>), Error> {
        self.share_samples(WallNs::MAX, &resolver.devices);
        self.failure.take().map_or(Ok(()), Err)?;
        let clock_errors_ns = resolver.devices.list.iter().enumerate().map(|(position, used)| {
            // Commands on the host's clock share that clock with the samples.
            let exact = (used.device.abilities().clock == TimeBase::Host).then_some(0);
            resolver.clock_error_ns(position).or(exact)
        });
        let clock_errors_ns = Vec::from_iter(clock_errors_ns);
        let totals = Vec::from_iter(
            self.lanes.iter().zip(&clock_errors_ns).map(|(lane, &ns)| lane.solve(ns)),
        );
        let figures = |(row, share): (u32, &Share)| {
            let device = share.device?;
            let amounts = totals[device].get(&Group::Row(row)).copied().unwrap_or_default();
            share.figures(&self.lanes[device].sampled, clock_errors_ns[device], &amounts)
        };
        Ok(((0..).zip(&self.shares).map(figures).collect(), totals))
    }

    /// Each row's figures.
    pub(crate) fn figures(&mut self, resolver: &Resolver) -> Result<Vec<Option<Counters>>, Error> {
        Ok(self.solve(resolver)?.0)
    }
}

impl Pass for Attribution {
    fn read(&mut self, block: &Block<'_>) {
        // A command outside the window has no row, but explains its share of the device's activity.
        for (event, record) in block.iter() {
            let most_warps =
                || most_warps(&name_of(block.batch, record.event.name()), work_size(record.event));
            self.add(event, &block.resolver.stacks, most_warps);
        }
        self.share_samples(block.watermark, &block.resolver.devices);
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        let (figures, totals) = self.solve(draft.resolver)?;
        let rows = draft.report.operations.iter_mut().zip(figures);
        rows.for_each(|(operation, counters)| operation.counters = counters.map(Box::new));
        draft.report.utilisation = utilisation::of(&self.lanes, &totals, &draft.report);
        let faulty = self.lanes.iter().zip(&draft.report.devices);
        let faulty = faulty.filter_map(|(lane, device)| {
            Some((device.name.clone(), lane.sampled.occupancy.faulty_share()?))
        });
        draft.anomalies.faulty_counters = faulty.collect();
        Ok(())
    }
}

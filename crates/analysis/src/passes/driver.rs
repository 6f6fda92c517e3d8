//! Reads the traces once, and gives the resolved events to the passes.
//!
//! One thread decodes and resolves the events, gives each its row, and runs the passes that read
//! records. A second thread sorts the events by their calls, and runs the other passes.

use super::rows::Rows;
use super::{Block, Pass, Passes, Scope, WindowEdges};
use crate::base::{HostNs, Ordered, Reorder, ToWallClock, WallNs, pipeline};
use crate::clock::starts_watermark;
use crate::outcome::Outcome;
use crate::resolve::{BLOCK_EVENTS, BatchReader, History, ResolvedEvent, Resolver, for_each_block};
use kernelscope_trace::{Batch, Error, Kind, Trace};

/// Waking the second thread costs as much as many events, so this many blocks are sent together.
const PARCEL_BLOCKS: usize = 32;
/// The fewest and the most parcels that may wait for the second thread.
const WAITING_PARCELS: (usize, usize) = (4, 16);

/// Blocks of events on their way to the second thread, each with the watermark after it.
#[derive(Default)]
struct Parcel {
    blocks: [(Vec<ResolvedEvent>, WallNs); PARCEL_BLOCKS],
    filled: usize,
}

impl Ordered for ResolvedEvent {
    type Rank = ();

    #[inline]
    fn time(&self) -> WallNs {
        self.at_ns
    }
}

/// Runs the passes. Gives whether some calls or commands were only counted.
pub(crate) fn run(
    traces: &mut [Trace],
    resolver: &mut Resolver,
    scope: &Scope,
    mut window: Option<&mut WindowEdges>,
    rows: &mut Rows,
    Passes { readers, observers }: &mut Passes,
) -> Result<bool, Error> {
    let history = History::new(scope.lacks_start);
    let mut calls =
        CallFeed { passes: observers, reorder: Reorder::default(), history, gathered: Vec::new() };
    // Ranks run in step, so the second thread can do nothing until it has a block of each.
    let waiting =
        (resolver.processes.len() / PARCEL_BLOCKS).clamp(WAITING_PARCELS.0, WAITING_PARCELS.1);
    let produce = |send: &mut dyn FnMut(&mut Parcel)| {
        let (mut reader, mut parcel) = (BatchReader::new(traces, resolver), Parcel::default());
        let (mut has_gaps, mut unusual) = (false, Vec::new());
        while let Some(next) = reader.read(traces)? {
            let (trace, batch) = (next.trace, &reader.batch);
            let Some(process) = resolver.begin_batch(trace, batch) else { continue };
            let mut watermarks = watermarks(batch, resolver.sources[trace].to_wall_clock, &reader);
            let main_loop = scope
                .main_loop
                .as_ref()
                .filter(|it| (it.trace, it.process) == (trace, batch.process));
            for_each_block(batch, |first, records| {
                let (events, watermark) = &mut parcel.blocks[parcel.filled];
                *watermark = watermarks.pop().unwrap_or_default();
                resolver.resolve(process, batch, first, records, events);
                if let Some(window) = &mut window {
                    window.select(records, events, resolver.source_of(process));
                }
                if let Some(main_loop) = main_loop {
                    let pairs = events.iter_mut().zip(records);
                    pairs.for_each(|(event, record)| {
                        event.is_marker = main_loop.is_marker(record.event)
                    });
                }
                rows.add(process, (batch, &resolver.devices), records, events);
                unusual.clear();
                unusual.extend((0..events.len()).filter(|&at| !is_usual(&events[at])));
                let (unusual, watermark) = (unusual.as_slice(), *watermark);
                let block = Block {
                    resolver,
                    trace,
                    batch,
                    begins_batch: first == 0,
                    records,
                    events,
                    unusual,
                    watermark,
                };
                readers.iter_mut().for_each(|pass| pass.read(&block));

                if !unusual.iter().all(|&at| is_observed(&events[at])) {
                    has_gaps |= keep_calls(events, scope);
                }
                Reorder::sort(events);
                parcel.filled += 1;
                if parcel.filled == PARCEL_BLOCKS {
                    send(&mut parcel);
                }
            });
        }
        parcel.blocks[parcel.filled] = (Vec::new(), WallNs::MAX);
        parcel.filled += 1;
        send(&mut parcel);
        Ok(has_gaps)
    };
    pipeline(waiting, produce, |parcel| calls.consume(parcel))
}

/// The watermark after each block of a batch, the last block's first.
fn watermarks(batch: &Batch, to_wall_clock: ToWallClock, reader: &BatchReader) -> Vec<WallNs> {
    let mut earliest = reader.watermark().unwrap_or(WallNs::MAX);
    let blocks = batch.events().chunks(BLOCK_EVENTS).rev().map(|block| {
        let begins = block.iter().map(|event| to_wall_clock.convert(HostNs(event.host_begin_ns())));
        let with_block = begins.fold(earliest, WallNs::min);
        std::mem::replace(&mut earliest, with_block)
    });
    blocks.collect()
}

/// Whether [`Passes::observers`] are certain to get the event as it is.
#[inline]
fn is_observed(event: &ResolvedEvent) -> bool {
    event.is_in_window && !event.is_only_counted && !event.is_refused()
}

#[inline]
fn is_usual(event: &ResolvedEvent) -> bool {
    let is_in_order = matches!(event.outcome, Outcome::Timed(timing) if !timing.out_of_order);
    event.kind == Kind::Kernel && is_in_order && is_observed(event)
}

/// Takes out of a block what [`Passes::observers`] do not get. Gives whether the block had
/// counts of calls or commands.
fn keep_calls(events: &mut Vec<ResolvedEvent>, scope: &Scope) -> bool {
    let (mut has_gaps, window) = (false, scope.window.as_ref());
    let is_left_out = |event: &mut ResolvedEvent| {
        if event.is_refused() {
            event.reduce_to_call();
            return event.is_only_counted || event.returned_ns.is_none();
        }
        let is_reached = window.is_none_or(|window| window.reaches(event));
        has_gaps |= is_reached && event.is_only_counted && event.kind != Kind::Range;
        event.is_only_counted || !is_reached
    };
    events.extract_if(.., is_left_out).for_each(drop);
    has_gaps
}

struct CallFeed<'a> {
    passes: &'a mut [Box<dyn Pass>],
    reorder: Reorder<ResolvedEvent>,
    history: History,
    /// Where threads or processes take turns, short runs of events are gathered into a block.
    gathered: Vec<ResolvedEvent>,
}

impl CallFeed<'_> {
    fn consume(&mut self, parcel: &mut Parcel) {
        let Self { passes, reorder, history, gathered } = self;
        let mut observe = |events: &mut [ResolvedEvent]| {
            for event in events.iter_mut() {
                event.prefetch_later();
                history.place(event);
            }
            passes.iter_mut().for_each(|pass| pass.observe(events));
        };
        let mut last_watermark = WallNs(0);
        for (events, watermark) in &mut parcel.blocks[..std::mem::take(&mut parcel.filled)] {
            reorder.exchange(events);
            reorder.release(*watermark, |ready| {
                let is_short = ready.len() < BLOCK_EVENTS / 4;
                if !gathered.is_empty() && (!is_short || gathered.len() >= BLOCK_EVENTS) {
                    observe(gathered);
                    gathered.clear();
                }
                if is_short { gathered.extend_from_slice(ready) } else { observe(ready) }
            });
            last_watermark = *watermark;
        }
        observe(gathered);
        gathered.clear();
        passes.iter_mut().for_each(|pass| pass.advance(starts_watermark(last_watermark)));
    }
}

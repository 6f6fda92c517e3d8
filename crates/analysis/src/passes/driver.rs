//! Reads the traces once, and gives the resolved events to the passes.
//!
//! One thread decodes and resolves the events, gives each its row, and runs the passes that read
//! records. A second thread sorts the events by their calls, and runs the other passes.

use super::rows::Rows;
use super::{Block, Pass, Passes, Scope, WindowEdges};
use crate::base::{HostNs, Ordered, Reorder, ToWallClock, WallNs, pipeline};
use crate::clock::starts_watermark;
use crate::resolve::{BatchReader, History, ResolvedEvent, Resolver};
use kernelscope_trace::{Batch, Error, Kind, Record, Trace};

const BLOCK_EVENTS: usize = 128;
/// Waking the second thread costs as much as many events, so blocks are sent together.
const PARCEL_EVENTS: usize = 4096;

/// Blocks of events on their way to the second thread.
#[derive(Default)]
struct Parcel {
    events: Vec<ResolvedEvent>,
    /// Where each block ends, and the watermark after it.
    blocks: Vec<(usize, WallNs)>,
}

impl Ordered for ResolvedEvent {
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
    let produce = |send: &mut dyn FnMut(&mut Parcel)| {
        let (mut reader, mut parcel) = (BatchReader::new(traces, resolver), Parcel::default());
        let mut has_gaps = false;
        while let Some(next) = reader.read(traces)? {
            let (trace, batch) = (next.trace, &reader.batch);
            let Some(process) = resolver.begin_batch(trace, batch) else { continue };
            let (mut unread, mut records) = (batch.records(), Vec::with_capacity(BLOCK_EVENTS));
            let watermarks = watermarks(batch, resolver.sources[trace].to_wall_clock, &reader);
            let blocks = batch.events().chunks(BLOCK_EVENTS).zip(watermarks.into_iter().rev());
            for (index, (stored, watermark)) in blocks.enumerate() {
                records.clear();
                records.extend(stored.iter().map(|it| unread.next().unwrap_or(Record::plain(it))));
                let (records, start) = (records.as_slice(), parcel.events.len());
                resolver.resolve(process, batch, index * BLOCK_EVENTS, records, &mut parcel.events);
                let events = &mut parcel.events[start..];
                if let Some(window) = &mut window {
                    window.select(records, events, resolver.source_of(process));
                }
                rows.add(process, batch, records, events);
                let begins_batch = index == 0;
                let block =
                    Block { resolver, trace, batch, begins_batch, records, events, watermark };
                readers.iter_mut().for_each(|pass| pass.read(&block));

                has_gaps |= keep_calls(&mut parcel.events, start, scope);
                parcel.blocks.push((parcel.events.len(), watermark));
                if parcel.events.len().max(parcel.blocks.len()) >= PARCEL_EVENTS {
                    send(&mut parcel);
                }
            }
        }
        parcel.blocks.push((parcel.events.len(), WallNs::MAX));
        send(&mut parcel);
        Ok(has_gaps)
    };
    pipeline(produce, |parcel| calls.consume(parcel))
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

/// Takes out of the block at `start` what [`Passes::observers`] do not get. Gives whether the block had
/// counts of calls or commands.
fn keep_calls(events: &mut Vec<ResolvedEvent>, start: usize, scope: &Scope) -> bool {
    let is_plain = |it: &ResolvedEvent| it.is_in_window && !it.is_only_counted && !it.is_refused();
    if events[start..].iter().all(is_plain) {
        return false;
    }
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
    events.extract_if(start.., is_left_out).for_each(drop);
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
            events.iter_mut().for_each(|event| history.place(event));
            passes.iter_mut().for_each(|pass| pass.observe(events));
        };
        let (mut start, mut last_watermark) = (0, WallNs(0));
        for (end, watermark) in parcel.blocks.drain(..) {
            reorder.pass_through(&mut parcel.events[start..end], watermark, |ready| {
                let is_short = ready.len() < BLOCK_EVENTS / 4;
                if !gathered.is_empty() && (!is_short || gathered.len() >= BLOCK_EVENTS) {
                    observe(gathered);
                    gathered.clear();
                }
                if is_short { gathered.extend_from_slice(ready) } else { observe(ready) }
            });
            (start, last_watermark) = (end, watermark);
        }
        observe(gathered);
        gathered.clear();
        parcel.events.clear();
        passes.iter_mut().for_each(|pass| pass.advance(starts_watermark(last_watermark)));
    }
}

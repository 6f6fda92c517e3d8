//! How much device memory each process holds over time, by the rules of the report's peak.

use super::{Origin, Timeline};
use crate::base::{Reorder, WallNs};
use crate::resolve::{BatchReader, HeldMemory, MemoryChange};
use crate::rotation::is_rotated;
use kernelscope_trace::{Error, Kind, Trace};

/// What one process holds on one device from a moment on.
#[derive(Clone, Copy, Debug)]
pub struct Level<'a> {
    /// The process.
    pub origin: Origin<'a>,
    /// The device's name in the report. Memory of a context with several devices has none.
    pub device: Option<&'a str>,
    /// The moment.
    pub from_ns: i64,
    /// What the process has allocated and not released.
    pub bytes: u64,
}

impl Timeline {
    /// Gives `visit` each new level in the order of time. A window begins with what was held before it.
    ///
    /// There are none if a trace has discarded its start.
    pub fn for_each_level<E: From<Error>>(
        &self,
        traces: &mut [Trace],
        mut visit: impl FnMut(Level<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        if traces.iter().any(is_rotated) {
            return Ok(());
        }
        let (from_ns, to_ns) =
            if self.window.is_some() { self.span_ns() } else { (i64::MIN, i64::MAX) };
        let level = |process: u32, device: Option<u32>, from_ns, bytes| {
            let process = &self.resolver.processes[process as usize];
            let device = device.map(|position| self.labels[position as usize].as_str());
            Level {
                origin: Origin::new(process, &self.sources[process.trace]),
                device,
                from_ns,
                bytes,
            }
        };
        let opening = |held: &HeldMemory| {
            let holders = held.by_holder().filter(|&(_, bytes)| bytes != 0);
            Vec::from_iter(
                holders.map(|((process, device), bytes)| level(process, device, from_ns, bytes)),
            )
        };
        let (mut held, mut levels, mut has_begun) = (HeldMemory::default(), Vec::new(), false);
        self.for_each_change(traces, |change| {
            let at_ns = self.sources[0].place(change.at_ns);
            if at_ns >= from_ns && !std::mem::replace(&mut has_begun, true) {
                levels = opening(&held);
            }
            held.apply(change, |device, bytes| {
                if (from_ns..=to_ns).contains(&at_ns) {
                    levels.push(level(change.process, device, at_ns, bytes));
                }
            });
            levels.drain(..).try_for_each(&mut visit)
        })
    }

    /// Gives `visit` every change to the held memory, in time order.
    fn for_each_change<E: From<Error>>(
        &self,
        traces: &mut [Trace],
        mut visit: impl FnMut(&MemoryChange) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut resolver, mut changes) = (self.resolver.clone(), Reorder::default());
        let (mut reader, mut ready) = (BatchReader::new(traces, &resolver), Vec::new());
        MemoryChange::ends(&resolver.processes).for_each(|end| changes.push(end));
        while let Some(next) = reader.read(traces)? {
            let batch = &reader.batch;
            let mut kinds = batch.events().iter().map(|event| event.kind());
            if kinds.any(|kind| matches!(kind, Some(Kind::Allocate | Kind::Free)))
                && let Some(process) = resolver.begin_batch(next.trace, batch)
            {
                let mut events = Vec::new();
                resolver.resolve(process, batch, 0, &Vec::from_iter(batch.records()), &mut events);
                let found = events.iter().zip(batch.events());
                found
                    .filter_map(|(event, stored)| MemoryChange::of(event, stored))
                    .for_each(|it| changes.push(it));
            }
            let watermark = reader.watermark().unwrap_or(WallNs::MAX);
            changes.release(watermark, |changes| ready.extend_from_slice(changes));
            ready.drain(..).try_for_each(|change| visit(&change))?;
        }
        Ok(())
    }
}

//! How long each device ran at least one command.

use super::{Draft, Pass};
use crate::base::{Busy, WallNs, slot};
use crate::resolve::{ResolvedEvent, Resolver};
use crate::window::{Intervals, Window};
use kernelscope_trace::Error;

#[derive(Debug)]
pub(crate) struct BusyTime {
    /// For each process, when its recording began and ended.
    recordings: Vec<(WallNs, WallNs)>,
    window: Option<Intervals>,
    /// `None` for a device on which no command was timed.
    devices: Vec<Option<Busy>>,
}

impl BusyTime {
    pub(crate) fn new(resolver: &Resolver, window: Option<&Window>) -> Self {
        let recordings = resolver.processes.iter().map(|it| resolver.sources[it.trace].span());
        let window = window.map(|window| window.time.clone());
        Self { recordings: recordings.collect(), window, devices: Vec::new() }
    }

    /// Adds the part of a process's command that lies within the recording and the window.
    #[inline(always)]
    pub(crate) fn add(&mut self, process: u32, device: u32, (start, end): (WallNs, WallNs)) {
        // A library session can be handed commands that ran before the session began.
        let (first, last) = self.recordings[process as usize];
        let (start, end) = (start.max(first).min(last), end.max(first).min(last));
        let busy = slot(&mut self.devices, device).get_or_insert_default();
        match &self.window {
            None => busy.add(start, end),
            Some(window) => window.clip(start, end).for_each(|(from, to)| busy.add(from, to)),
        }
    }

    /// The time of a device's timed commands.
    pub(crate) fn timed_ns(&mut self, device: u32) -> Option<u64> {
        slot(&mut self.devices, device).as_mut().map(Busy::total_ns)
    }
}

impl Pass for BusyTime {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        for event in events {
            if let (Some(device), Some(span)) = (event.device, event.busy_ns()) {
                self.add(event.process, device, span);
            }
        }
    }

    fn advance(&mut self, watermark: WallNs) {
        self.devices.iter_mut().flatten().for_each(|busy| busy.advance(watermark));
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        let wall_ns = draft.report.wall_ns.unwrap_or(u64::MAX);
        for ((position, device), skipped) in
            (0..).zip(&mut draft.report.devices).zip(&draft.skipped)
        {
            device.busy_ns = self.timed_ns(position);
            // Whether the skipped commands overlapped others is not known.
            if let Some(skipped_ns) = skipped.estimate_ns {
                device.busy_ns =
                    device.busy_ns.map(|ns| ns.saturating_add(skipped_ns).min(wall_ns));
                device.busy_estimated = true;
            }
        }
        Ok(())
    }
}

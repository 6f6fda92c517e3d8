//! An event that waits for its turn in a timeline, with all that its batch said about it.

use super::{Call, Entry, Source, Times};
use crate::base::{Ordered, WallNs};
use crate::resolve::access::Observed;
use crate::resolve::{ResolvedEvent, Resolver};
use crate::rules::returned_ns;
use kernelscope_trace::{Event, Name};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub(super) struct Item {
    pub(super) resolved: ResolvedEvent,
    pub(super) stored: Event,
    /// The event's own name, and its call's.
    pub(super) names: [Arc<Name>; 2],
    pub(super) attributes: Vec<u8>,
    /// The trace, the pid and the chunk, which order the events of one time.
    pub(super) place: (u32, Option<u32>, u32),
}

impl Ordered for Item {
    type Rank = u128;

    #[inline]
    fn time(&self) -> WallNs {
        self.resolved.at_ns
    }

    fn rank(&self) -> u128 {
        let (trace, pid, chunk) = self.place;
        let pid = pid.map_or(0, |pid| u128::from(pid) + 1);
        u128::from(trace) << 96 | pid << 32 | u128::from(chunk)
    }
}

impl Item {
    pub(super) fn blank() -> Self {
        let (stored, names, attributes, place) = Default::default();
        Self { resolved: ResolvedEvent::BLANK, stored, names, attributes, place }
    }

    #[inline]
    pub(super) fn observed(&self) -> Observed<'_> {
        Observed { resolved: &self.resolved, event: &self.stored, attributes: &self.attributes }
    }

    #[inline(always)]
    pub(super) fn entry<'a>(
        &'a self,
        resolver: &'a Resolver,
        sources: &'a [Source],
        labels: &'a [String],
    ) -> Entry<'a> {
        let Self { resolved, stored: event, names: [name, call], attributes, place } = self;
        let (_, pid, chunk) = *place;
        let process = &resolver.processes[resolved.process as usize];
        let source = &sources[process.trace];
        Entry {
            kind: resolved.kind,
            name,
            outcome: resolved.outcome,
            times: Times::of(resolved, event, source),
            call: event.call().map(|_| Call {
                name: &call.text,
                begin_ns: source.place(resolved.at_ns),
                end_ns: returned_ns(event).map(|ns| source.place_host(ns)),
            }),
            device: resolved.device.map(|position| labels[position as usize].as_str()),
            source,
            pid,
            access: None,
            event,
            stacks: &resolver.stacks,
            resolved,
            attributes,
            chunk,
            process,
        }
    }
}

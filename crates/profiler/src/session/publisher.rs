//! Sends a session's new events to the live metrics.

use super::State;
use super::align::Aligner;
use super::packed_spans::PackedSpans;
use crate::striped::lock;
use crate::telemetry::Hub;
use kernelscope_analysis::live::Origin;
use kernelscope_trace::{Dictionary, Event};
use std::sync::Arc;

/// How many events are unpacked and added at a time, under the meter's lock.
const STRIDE: usize = 4096;

/// The events added to a lane since it was last published.
#[derive(Debug, Default)]
pub(super) struct Unpublished {
    pub(super) packed_spans: PackedSpans,
    pub(super) full: Vec<Event>,
}

#[derive(Debug)]
pub(super) struct Publisher {
    pub(super) hub: Arc<Hub>,
    /// Whether the session keeps its events for a profile.
    pub(super) keeps: bool,
    dictionary: Dictionary,
    /// How many names and devices `dictionary` has.
    defined: [usize; 2],
}

impl Publisher {
    pub(super) fn new(hub: Arc<Hub>, keeps: bool) -> Self {
        Self { hub, keeps, dictionary: Dictionary::default(), defined: [0; 2] }
    }

    pub(super) fn publish(
        &mut self,
        state: &State,
        Unpublished { packed_spans, mut full }: Unpublished,
    ) {
        let mut packed_spans = packed_spans.events().peekable();
        if full.is_empty() && packed_spans.peek().is_none() {
            return;
        }
        let verdicts = state.verdicts_for(&full);
        state.define_after(&mut self.defined, &mut self.dictionary);
        verdicts.define_in(&mut self.dictionary);
        let recording = &state.recording;
        let origin = Origin {
            source: recording.id,
            dictionary: &self.dictionary,
            to_common_ns: recording.start_unix_ns.wrapping_sub(recording.start_ns),
        };
        let rejections = Aligner::default().place(&mut full, &verdicts);
        // Events that the session keeps are aligned again later, and their rejections are logged
        // then.
        if !self.keeps {
            state.log_objections(&rejections, &self.dictionary);
        }
        full.chunks(STRIDE).for_each(|events| lock(&self.hub.meter).add(origin, events));
        while packed_spans.peek().is_some() {
            full.clear();
            full.extend(packed_spans.by_ref().take(STRIDE));
            lock(&self.hub.meter).add(origin, &full);
        }
    }

    pub(super) fn retire(self, state: &State) {
        lock(&self.hub.meter).end(state.recording.id);
    }
}

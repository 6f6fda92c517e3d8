//! Draws each event: calls and ranges on their threads, commands on their queues, and flows between them.

use super::labels::{Labels, ShortNames};
use super::packets::{Packets, Span};
use super::proto::{Flow, append};
use super::tracks::{Tracks, is_on_queue};
use kernelscope_analysis::Outcome;
use kernelscope_analysis::timeline::Entry;
use kernelscope_trace::{Flags, NameId, ProcessId};
use std::io;

/// A call that is written once its last command is known. A graph's launch makes many, and must
/// carry the start of each one's flow.
#[derive(Clone, Copy, PartialEq)]
struct Launch {
    process: (usize, Option<ProcessId>),
    thread: Option<u32>,
    name: Option<NameId>,
    span: Span,
}

pub(super) struct Slices<'a> {
    pub(super) out: Packets,
    pub(super) tracks: Tracks,
    pub(super) labels: Labels,
    short_names: ShortNames<'a>,
    /// The latest call that made commands, with its track, and its label so far.
    launch: Option<(Launch, u64)>,
    launch_label: Vec<u8>,
    /// The slices since that call. A flow is lost if its end comes before its start, even at the same time.
    held: Packets,
    flows: u64,
}

impl<'a> Slices<'a> {
    pub(super) fn new(zero_ns: i64, tracks: Tracks, short_names: ShortNames<'a>) -> Self {
        let [mut out, held] = [zero_ns; 2].map(Packets::new);
        let labels = Labels::new(&mut out);
        Self {
            out,
            tracks,
            labels,
            short_names,
            launch: None,
            launch_label: Vec::new(),
            held,
            flows: 0,
        }
    }

    /// Writes what is held back.
    #[inline]
    pub(super) fn settle(&mut self) {
        if let Some((launch, track)) = self.launch.take() {
            self.out.slice(track, launch.span, &self.launch_label);
        }
        self.out.bytes.append(&mut self.held.bytes);
        // No label that is still to be written refers to a text now.
        if self.labels.texts.is_full() {
            self.labels = Labels::new(&mut self.out);
        }
    }

    #[inline]
    pub(super) fn add(&mut self, entry: &Entry<'_>) -> io::Result<()> {
        let is_count = entry.event.flags().has(Flags::COUNT_ONLY);
        let call = entry.call.filter(|_| !is_count);
        let call = call.map(|it| Span { start_ns: it.begin_ns, end_ns: it.end_ns });
        let ran = entry.times.map(|it| Span { start_ns: it.start_ns, end_ns: Some(it.end_ns) });
        let is_command = is_on_queue(entry);
        // A build can go on after its call has returned.
        let outlasts_call = call.and_then(|it| it.end_ns).is_some_and(|returned| match ran {
            Some(ran) => ran.end_ns > Some(returned),
            None => entry.outcome == Outcome::Unfinished,
        });
        let launch = call.filter(|_| is_command || outlasts_call).map(|span| Launch {
            process: entry.origin().key,
            thread: entry.thread(),
            name: entry.event.call(),
            span,
        });
        if launch.is_none() || launch != self.launch.map(|it| it.0) {
            self.settle();
        }
        self.labels.describe(&mut self.out, entry, &self.short_names)?;
        if let Some(launch) = launch {
            self.link(entry, launch);
        }

        let (out, label) = (&mut self.out, &self.labels.own);
        if is_command {
            let queue = self.tracks.queue(out, entry);
            match ran {
                Some(span) => self.held.slice(queue.place(out, span), span, label),
                None => self.held.instant(queue.untimed(out), entry.begin_ns(), label),
            }
            return Ok(());
        }
        let thread = self.tracks.thread(out, entry);
        let open = Span { start_ns: entry.begin_ns(), end_ns: None };
        let is_open = entry.outcome == Outcome::Unfinished && !is_count;
        match ran.or(is_open.then_some(open)).or(call) {
            Some(span) if outlasts_call => {
                self.held.slice(thread.place_beside(out, span), span, label)
            }
            Some(span) => self.held.slice(thread.place(out, span), span, label),
            None => self.held.instant(thread.track, entry.begin_ns(), label),
        }
        Ok(())
    }

    /// Joins the event that has just been described to the call that made it.
    #[inline]
    fn link(&mut self, entry: &Entry<'_>, launch: Launch) {
        if self.launch.is_none() {
            let track = self.tracks.thread(&mut self.out, entry).place(&mut self.out, launch.span);
            self.launch = Some((launch, track));
            self.launch_label.clear();
            self.launch_label.extend_from_slice(self.labels.call());
        }
        self.flows += 1;
        let id = Some(self.flows);
        append(&mut self.launch_label, &Flow { flow_ids: id, terminating_flow_ids: None });
        append(&mut self.labels.own, &Flow { flow_ids: None, terminating_flow_ids: id });
    }
}

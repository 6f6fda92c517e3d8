//! Draws each event: calls and ranges on their threads, commands on their queues, and flows between them.

use super::labels::{Labels, ShortNames};
use super::packets::{Packets, Span};
use super::proto::{Flow, append};
use super::tracks::{Tracks, is_on_queue};
use kernelscope_analysis::Outcome;
use kernelscope_analysis::timeline::{CallKey, Entry};
use kernelscope_trace::Flags;
use std::io;

pub(super) struct Slices<'a> {
    pub(super) out: Packets,
    pub(super) tracks: Tracks,
    pub(super) labels: Labels,
    short_names: ShortNames<'a>,
    /// The latest call that made commands, with its interval and its track. The call's slice carries the
    /// start of each command's flow, so the slice is written only after the call's last command.
    launch: Option<(CallKey, Span, u64)>,
    launch_label: Vec<u8>,
    /// The slices since that call. Perfetto drops a flow whose end is written before its start, even at equal times.
    held: Packets,
    flows: u64,
}

impl<'a> Slices<'a> {
    pub(super) fn new(zero_ns: i64, tracks: Tracks, short_names: ShortNames<'a>) -> Self {
        let [mut out, held] = [zero_ns; 2].map(Packets::new);
        let labels = Labels::new(&mut out);
        let (launch, launch_label, flows) = Default::default();
        Self { out, tracks, labels, short_names, launch, launch_label, held, flows }
    }

    /// Writes the latest call, and the slices that were held back for it.
    #[inline]
    pub(super) fn flush(&mut self) {
        if let Some((_, span, track)) = self.launch.take() {
            self.out.slice(track, span, &self.launch_label);
        }
        self.out.bytes.append(&mut self.held.bytes);
        // No unwritten label refers to an interned string now, so the tables can be reset.
        if self.labels.strings.is_full() {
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
        let launch = entry.call_key().zip(call).filter(|_| is_command || outlasts_call);
        if launch.is_none() || launch != self.launch.map(|(key, span, _)| (key, span)) {
            self.flush();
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
                self.held.slice(thread.place_overlapping(out, span), span, label)
            }
            Some(span) => self.held.slice(thread.place(out, span), span, label),
            None => self.held.instant(thread.track, entry.begin_ns(), label),
        }
        Ok(())
    }

    /// Adds a flow from a call to the event that has just been described.
    #[inline]
    fn link(&mut self, entry: &Entry<'_>, (key, span): (CallKey, Span)) {
        if self.launch.is_none() {
            let track = self.tracks.thread(&mut self.out, entry).place(&mut self.out, span);
            self.launch = Some((key, span, track));
            self.launch_label.clear();
            self.launch_label.extend_from_slice(self.labels.call());
        }
        self.flows += 1;
        let id = Some(self.flows);
        append(&mut self.launch_label, &Flow { flow_ids: id, terminating_flow_ids: None });
        append(&mut self.labels.own, &Flow { flow_ids: None, terminating_flow_ids: id });
    }
}

//! A timeline as a trace in Perfetto's own format.

mod labels;
mod lanes;
mod packets;
mod proto;
mod samples;
mod slices;
mod strings;
mod tracks;

use super::json::date;
use super::pipeline::{self, Deliver};
use super::{Input, Stopped};
use kernelscope_analysis::reader::Events;
use kernelscope_analysis::report::Report;
use kernelscope_analysis::timeline::Timeline;
use kernelscope_trace::Trace;
use kernelscope_trace::attributes::Value;
use packets::Packets;
use prost::Message;
use proto::TrackDescriptor;
use samples::Samples;
use slices::Slices;
use std::io::Write;
use strings::Strings;
use tracks::Tracks;

/// The category of kernelscope's own marks, which are not events of the program.
const OWN_CATEGORY: &str = "kernelscope";

/// Marks the start, from which Perfetto counts time, and puts the report's warnings at that mark.
fn annotate(out: &mut Packets, strings: &mut Strings, report: &Report, timeline: &Timeline) {
    let track = out.track(TrackDescriptor::named(OWN_CATEGORY, None, 0));
    let start_ns = timeline.span_ns().0;
    let mut note = |name: &str, arguments: &[(&str, Value<'_>)]| {
        let mut label = strings.label(out, OWN_CATEGORY, name);
        let arguments = arguments.iter().map(|(key, value)| strings.argument(out, key, value));
        label.debug_annotations.extend(arguments);
        out.instant(track, start_ns, &label.encode_to_vec());
    };
    let mut facts =
        vec![("complete", Value::Bool(report.complete)), ("dropped", report.dropped.into())];
    let time = date(timeline.origin_unix_ns().and_then(|it| it.checked_add_signed(start_ns)));
    facts.extend(time.as_deref().map(|time| ("time", time.into())));
    note(if report.window.is_some() { "window begins" } else { "recording begins" }, &facts);
    for warning in &report.warnings {
        note(&format!("warning: {}", warning.id), &[("message", warning.message.as_str().into())]);
    }
}

fn draw(
    report: &Report,
    Events { traces, timeline }: &mut Events,
    deliver: Deliver<'_, Vec<u8>>,
) -> Result<(), Stopped> {
    let zero_ns = timeline.unread_from_ns().unwrap_or(0).min(0);
    let names_hosts = timeline.sources().windows(2).any(|pair| pair[0].host != pair[1].host);
    let mut slices =
        Slices::new(zero_ns, Tracks::new(names_hosts, report), labels::short_names(report));
    annotate(&mut slices.out, &mut slices.labels.strings, report, timeline);
    while let Some(entry) = timeline.next(traces)? {
        slices.add(&entry)?;
        slices.out.deliver_if_full(deliver)?;
    }
    slices.flush();

    let Slices { out, tracks, labels, .. } = &mut slices;
    timeline.for_each_level(traces, |level| {
        let track = tracks.memory(out, &level);
        out.counter(track, level.from_ns, level.bytes as f64);
        out.deliver_if_full(deliver)
    })?;
    let has_range = report.window.as_ref().is_some_and(|it| it.range.is_some());
    let gap = if has_range { "not sampled, or outside the range" } else { "not sampled" };
    let sources: [fn(&Trace) -> _; 2] = [Trace::counters, Trace::readings];
    for (name, source) in ["counters", "sensors"].into_iter().zip(sources) {
        let mut samples = Samples::new(name);
        timeline.for_each_point(traces, source, |point| {
            samples.add(out, &point);
            out.deliver_if_full(deliver)
        })?;
        samples.mark_gaps(out, &mut labels.strings, gap, timeline.span_ns());
    }
    deliver(&mut out.bytes)
}

/// Writes the events, the memory in use, the devices' samples, and the report's warnings.
pub fn write_perfetto(out: &mut dyn Write, input: Input<'_>) -> Result<(), Stopped> {
    let report = input.reader.report()?;
    pipeline::write_blocks(out, input, |events, deliver| draw(report, events, deliver))
}

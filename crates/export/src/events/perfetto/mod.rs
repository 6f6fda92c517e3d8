//! A timeline as a trace in Perfetto's own format.

mod labels;
mod lanes;
mod packets;
mod proto;
mod samples;
mod slices;
mod texts;
mod tracks;

use super::json::date;
use super::relay::{self, Deliver};
use super::{Input, Stopped};
use kernelscope_analysis::report::Report;
use kernelscope_analysis::timeline::Timeline;
use kernelscope_trace::attributes::Value;
use kernelscope_trace::{SampleReader, Trace};
use packets::Packets;
use prost::Message;
use proto::TrackDescriptor;
use samples::Samples;
use slices::Slices;
use std::io::Write;
use texts::Texts;
use tracks::Tracks;

/// The category of what is said about the measurement, and is no event of the program's.
const OWN_CATEGORY: &str = "kernelscope";

type Sort = fn(&Trace) -> SampleReader;
const SORTS: [(&str, Sort); 2] = [("counters", Trace::counters), ("sensors", Trace::readings)];

/// Marks the start, from which the viewer then counts, and puts the report's warnings there.
fn annotate(out: &mut Packets, texts: &mut Texts, report: &Report, timeline: &Timeline) {
    let track = out.track(TrackDescriptor::named(OWN_CATEGORY, None, 0));
    let start_ns = timeline.span_ns().0;
    let mut note = |name: &str, arguments: &[(&str, Value<'_>)]| {
        let mut label = texts.label(out, OWN_CATEGORY, name);
        let arguments = arguments.iter().map(|(key, value)| texts.argument(out, key, value));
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
    Input { traces, timeline, .. }: &mut Input<'_>,
    deliver: Deliver<'_, Vec<u8>>,
) -> Result<(), Stopped> {
    let zero_ns = timeline.unread_from_ns().unwrap_or(0).min(0);
    let names_hosts = timeline.sources().windows(2).any(|pair| pair[0].host != pair[1].host);
    let mut slices = Slices::new(zero_ns, Tracks::new(names_hosts), labels::short_names(report));
    annotate(&mut slices.out, &mut slices.labels.texts, report, timeline);
    while let Some(entry) = timeline.next(traces)? {
        slices.add(&entry)?;
        slices.out.offer(deliver)?;
    }
    slices.settle();

    let Slices { out, tracks, labels, .. } = &mut slices;
    timeline.for_each_level(traces, |level| {
        let track = tracks.memory(out, &level);
        out.counter(track, level.from_ns, level.bytes as f64);
        out.offer(deliver)
    })?;
    let is_in_pieces = report.window.as_ref().is_some_and(|it| it.range.is_some());
    let gap = if is_in_pieces { "not sampled, or outside the range" } else { "not sampled" };
    for (name, sort) in SORTS {
        let mut samples = Samples::new(name);
        timeline.for_each_point(traces, sort, |point| {
            samples.add(out, &point);
            out.offer(deliver)
        })?;
        samples.mark_gaps(out, &mut labels.texts, gap, timeline.span_ns());
    }
    deliver(&mut out.bytes)
}

/// Writes the events, the memory in use, the devices' samples, and the warnings of `report`.
pub fn write_perfetto(
    out: &mut dyn Write,
    report: &Report,
    input: Input<'_>,
) -> Result<(), Stopped> {
    relay::bytes(out, input, |input, deliver| draw(report, input, deliver))
}

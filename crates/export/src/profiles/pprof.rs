//! A gzipped `Profile` message, with the names and field numbers of pprof's `profile.proto`.

use super::{NO_STACK, samples};
use crate::events::{Input, Stopped};
use crate::frames;
use flate2::Compression;
use flate2::write::GzEncoder;
use kernelscope_analysis::report::Report;
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::Write;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    r#type: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// The leaf first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    str: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_filenames: bool,
    #[prost(bool, tag = "9")]
    has_line_numbers: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

/// It has no `system_name`. pprof would strip the brackets from a name that equals it, even from `<module>`.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}

/// The one mapping. It tells pprof that every location has its symbols already.
const MAPPING: u64 = 1;

/// A profile, and the ids of what the profile already has.
#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: FxHashMap<String, i64>,
    functions: FxHashMap<(i64, i64), u64>,
    locations: FxHashMap<(u64, i64), u64>,
}

impl Builder {
    fn string(&mut self, text: &str) -> i64 {
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.profile.string_table.push(text.into());
            self.profile.string_table.len() as i64 - 1
        })
    }

    fn location(&mut self, function: &str, file: Option<&str>, line: Option<u32>) -> u64 {
        let (name, filename) = (self.string(function), self.string(file.unwrap_or_default()));
        let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
            let id = self.profile.function.len() as u64 + 1;
            self.profile.function.push(Function { id, name, filename });
            id
        });
        let line = line.map_or(0, i64::from);
        *self.locations.entry((function_id, line)).or_insert_with(|| {
            let (id, line) =
                (self.profile.location.len() as u64 + 1, vec![Line { function_id, line }]);
            self.profile.location.push(Location { id, mapping_id: MAPPING, line });
            id
        })
    }

    fn add_samples(&mut self, report: &Report) {
        let (table, mut known) = (&report.stack_table, FxHashMap::default());
        for (operation, part) in samples(report) {
            let stack = part.stack.map(|number| table.stack(number));
            let mut location_id = vec![self.location(operation.shown_name(), None, None)];
            for &number in stack.iter().flat_map(|stack| stack.frames.iter().rev()) {
                location_id.push(*known.entry(number).or_insert_with(|| {
                    let frame = table.frame(number);
                    let file = frame.file.as_deref().or(frame.library.as_deref());
                    self.location(&frames::function(frame), file, frame.line)
                }));
            }
            if stack.is_none() && !table.is_empty() {
                location_id.push(self.location(NO_STACK, None, None));
            }
            let labels = [
                ("kind", Some(operation.kind.name())),
                ("device", operation.device.as_deref()),
                ("operator", stack.and_then(|it| table.label(it.operator))),
                ("module", stack.and_then(|it| table.label(it.module))),
                ("backward", stack.filter(|it| it.is_backward).map(|_| "true")),
            ];
            let label = |(key, text): (&str, Option<&str>)| {
                Some(Label { str: self.string(text?), key: self.string(key) })
            };
            let label = labels.into_iter().filter_map(label).collect();
            let value = vec![signed(part.count), signed(part.device_ns)];
            self.profile.sample.push(Sample { location_id, value, label });
        }
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Writes the profile. A sample's values are its commands and their time on the device.
pub fn write_pprof(out: &mut dyn Write, input: Input<'_>) -> Result<(), Stopped> {
    let (report, mut builder) = (input.reader.report()?, Builder::default());
    // The format requires the first string to be empty.
    builder.string("");
    let sample_type = [["commands", "count"], ["device_time", "nanoseconds"]]
        .map(|names| names.map(|name| builder.string(name)))
        .map(|[r#type, unit]| ValueType { r#type, unit });
    builder.add_samples(report);
    let program =
        report.recordings.iter().find_map(|it| it.script.as_deref().or(it.program.as_deref()));
    let filename = builder.string(program.unwrap_or_default());
    let from_ns = report.window.as_ref().map_or(0, |window| window.from_ns);
    let start = input.events.timeline.origin_unix_ns().map(|ns| ns.saturating_add(from_ns));
    let profile = Profile {
        default_sample_type: sample_type[1].r#type,
        sample_type: sample_type.into(),
        mapping: vec![Mapping {
            id: MAPPING,
            filename,
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
        }],
        time_nanos: start.map_or(0, signed),
        duration_nanos: report.wall_ns.map_or(0, signed),
        ..builder.profile
    };
    let mut compressed = GzEncoder::new(out, Compression::default());
    compressed.write_all(&profile.encode_to_vec())?;
    compressed.finish()?;
    Ok(())
}

//! A recording as one JSON object: its identity, its statistics, and its events, one to a line.

use super::columns::{Cell, visit_callers, visit_collective, visit_ids, visit_memory};
use super::rows::{self, Dialect};
use super::stacks::{NewStacks, frame_rows, stack_rows};
use super::{Input, Stopped};
use crate::json::write_escaped;
use kernelscope_analysis::reader::Events;
use kernelscope_analysis::timeline::{Entry, Overview, Totals};
use kernelscope_trace::Trace;
use kernelscope_trace::attributes::Value;
use serde_json::{Value as Json, json};
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

/// The version of the JSON export's keys.
pub const FORMAT_VERSION: u32 = 1;

#[inline]
fn put_text(out: &mut Vec<u8>, text: &str) -> io::Result<()> {
    // A fold does not stop early, so the compiler can vectorise the check.
    let is_plain = |byte| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
    if !text.bytes().fold(true, |all, byte| all & is_plain(byte)) {
        return write_escaped(out, &serde_json::to_string(text)?);
    }
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
    Ok(())
}

#[inline(always)]
pub(super) fn put_value(out: &mut Vec<u8>, value: &Value<'_>) -> io::Result<()> {
    match value {
        Value::Unsigned(number) => serde_json::to_writer(out, number)?,
        Value::Signed(number) => serde_json::to_writer(out, number)?,
        Value::Float(number) => serde_json::to_writer(out, number)?,
        Value::Bool(truth) => serde_json::to_writer(out, truth)?,
        Value::List(list) => serde_json::to_writer(out, list)?,
        Value::Text(text) => put_text(out, text)?,
    }
    Ok(())
}

/// Ends an object whose members are each followed by a comma.
fn close(out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(b'}');
}

pub(super) fn put_metadata(out: &mut Vec<u8>, entry: &Entry<'_>) -> io::Result<()> {
    out.push(b'{');
    for (key, value) in entry.metadata() {
        put_text(out, key)?;
        out.push(b':');
        put_value(out, &value)?;
        out.push(b',');
    }
    close(out);
    Ok(())
}

struct Object;

impl Dialect for Object {
    const ROW_PREFIXES: [&[u8]; 2] = [b"\n{", b",\n{"];

    #[inline(always)]
    fn field(out: &mut Vec<u8>, entry: &Entry<'_>, key: &str, cell: Cell<'_>) -> io::Result<()> {
        out.push(b'"');
        out.extend_from_slice(key.as_bytes());
        out.extend_from_slice(b"\":");
        match cell {
            Cell::Absent => out.extend_from_slice(b"null"),
            Cell::Metadata => put_metadata(out, entry)?,
            Cell::Value(value) => put_value(out, &value)?,
        }
        out.push(b',');
        Ok(())
    }

    /// The frames are in lists of their own. A run without stacks has none of these keys.
    fn callers(out: &mut Vec<u8>, entry: &Entry<'_>, _: NewStacks) -> io::Result<()> {
        if entry.stacks.is_empty() {
            return Ok(());
        }
        write_escaped(out, &format!("\"site\":{},", serde_json::to_string(&entry.site())?))?;
        visit_callers(entry, |key, cell| Self::field(out, entry, key, cell))
    }

    #[inline]
    fn finish(out: &mut Vec<u8>, entry: &Entry<'_>, callers: &[u8]) -> io::Result<()> {
        visit_ids(entry, |key, cell| Self::field(out, entry, key, cell))?;
        out.extend_from_slice(callers);
        if let collective @ Some(_) = entry.collective() {
            visit_collective(collective, |key, cell| Self::field(out, entry, key, cell))?;
        }
        if let Some(raw) = entry.raw_times() {
            out.extend_from_slice(br#""raw_ns":"#);
            serde_json::to_writer(&mut *out, &[raw.queued, raw.submitted, raw.start, raw.end])?;
            out.push(b',');
        }
        match entry.access {
            Some(access) => {
                out.extend_from_slice(br#""memory":{"#);
                visit_memory(access, |key, cell| Self::field(out, entry, key, cell))?;
                close(out);
            }
            None => out.extend_from_slice(br#""memory":null"#),
        }
        close(out);
        Ok(())
    }
}

/// A wall-clock time as text, since a double cannot hold it in nanoseconds.
pub(super) fn date(unix_ns: Option<u64>) -> Option<String> {
    let time = UNIX_EPOCH.checked_add(Duration::from_nanos(unix_ns?))?;
    Some(humantime::format_rfc3339_nanos(time).to_string())
}

/// The keys of the report's rows that say how they are split.
const SPLIT_KEYS: [&str; 11] = [
    "label",
    "variant",
    "queue",
    "process",
    "rank",
    "thread",
    "site",
    "operator",
    "module",
    "remainder",
    "mixes_variants",
];

/// Rows with the report's keys, except for the keys in `without` and [`SPLIT_KEYS`].
fn summaries(totals: &[Totals], without: &[&str]) -> io::Result<Vec<Json>> {
    let row = |totals: &Totals| {
        let mut row = serde_json::to_value(&totals.row)?;
        row["coefficient_of_variation"] = totals.coefficient_of_variation().into();
        row["percentiles_exact"] = totals.exact.into();
        if let Some(members) = row.as_object_mut() {
            members.retain(|key, _| !without.iter().chain(&SPLIT_KEYS).any(|it| it == key));
        }
        Ok(row)
    };
    totals.iter().map(row).collect()
}

fn heading(overview: &Overview) -> io::Result<Vec<(&'static str, Json)>> {
    let Overview { report, origin_unix_ns, .. } = overview;
    let recordings = overview.recordings.iter().map(|(recording, source)| {
        json!({
            "id": recording.as_ref().map(|it| format!("{:016x}", it.id)),
            "name": recording.as_ref().map(|it| &it.name),
            "host": source.host,
            "rank": source.rank,
            "start_ns": source.start_ns,
            "end_ns": source.end_ns,
        })
    });
    let recordings: Vec<Json> = recordings.collect();
    let shared = |key: &str| {
        let first = recordings.first().map(|it| &it[key]);
        first.filter(|&first| recordings.iter().all(|it| it[key] == *first)).cloned().into()
    };
    let end_ns = overview.recordings.iter().map(|(_, source)| source.end_ns).max();
    let end = origin_unix_ns.zip(end_ns).and_then(|(origin, ns)| origin.checked_add_signed(ns));
    let devices = report.devices.iter().map(|device| {
        let used = overview.devices.get(&device.name).copied().unwrap_or_default();
        json!({
            "name": device.name,
            "id": overview.device_ids.get(&device.name),
            "api": Some(&device.api).filter(|api| !api.is_empty()),
            "vendor": device.vendor,
            "driver": device.driver,
            "busy_ns": used.busy_ns,
            "utilization_percent": used.utilization_percent,
            "busy_estimated": used.estimated,
            "sensors": device.sensors,
        })
    });
    let warnings = overview.warnings.iter().map(|(id, text)| json!({"id": id, "message": text}));
    let statistics = json!({
        "wall_ns": report.wall_ns,
        "event_count": overview.event_count,
        "busy_ns": overview.any_device.busy_ns,
        "utilization_percent": overview.any_device.utilization_percent,
        "busy_estimated": overview.any_device.estimated,
        "devices": devices.collect::<Vec<_>>(),
        "by_kind": summaries(&overview.by_kind, &["device", "name"])?,
        "by_name": summaries(&overview.by_name, &["device"])?,
    });
    let mut heading = vec![
        ("format_version", FORMAT_VERSION.into()),
        ("id", shared("id")),
        ("name", shared("name")),
        ("start_time", date(*origin_unix_ns).into()),
        ("end_time", date(end).into()),
        ("complete", report.complete.into()),
        ("dropped", report.dropped.into()),
        ("recordings", recordings.into()),
        ("warnings", warnings.collect()),
        ("statistics", statistics),
    ];
    if let Some(discarded) = &report.discarded {
        heading.push(("discarded", serde_json::to_value(discarded)?));
    }
    if let Some(window) = &report.window {
        heading.push(("window", serde_json::to_value(window)?));
    }
    Ok(heading)
}

fn write_readings(
    out: &mut dyn Write,
    Events { traces, timeline }: &Events,
) -> Result<(), Stopped> {
    out.write_all(br#""readings": ["#)?;
    let mut separator = "";
    timeline.for_each_point(traces, Trace::readings, |point| {
        let mut row = json!({"device": point.device, "time_ns": point.from_ns});
        point.names.iter().zip(point.values).for_each(|(name, &value)| row[name] = value.into());
        write_escaped(out, &format!("{}\n{row}", std::mem::replace(&mut separator, ",")))?;
        Ok::<_, Stopped>(())
    })?;
    Ok(out.write_all(b"],\n")?)
}

/// Writes a member that is a list, with one item to a line.
fn write_list(out: &mut dyn Write, key: &str, items: impl Iterator<Item = Json>) -> io::Result<()> {
    let (mut out, mut separator) = (io::BufWriter::new(out), "");
    write!(out, "\"{key}\": [")?;
    for item in items {
        write_escaped(&mut out, &format!("{}\n{item}", std::mem::replace(&mut separator, ",")))?;
    }
    out.write_all(b"],\n")?;
    out.flush()
}

/// Writes the recording's identity, statistics, sensor readings and stacks, and then the events.
pub fn write_json(out: &mut dyn Write, input: Input<'_>) -> Result<(), Stopped> {
    out.write_all(b"{\n")?;
    for (key, value) in heading(input.reader.overview()?)? {
        write_escaped(out, &format!("\"{key}\": {value:#},\n"))?;
    }
    write_readings(out, &input.events)?;
    let stacks = &input.reader.report()?.stack_table;
    if !stacks.is_empty() {
        write_list(out, "frames", frame_rows(stacks))?;
        write_list(out, "stacks", stack_rows(stacks))?;
    }
    out.write_all(br#""events": ["#)?;
    rows::write::<Object>(out, input)?;
    Ok(out.write_all(b"\n]\n}\n")?)
}

//! Gives an event's slices their names, categories and arguments.

use super::packets::Packets;
use super::proto::{DebugAnnotation, Label, append};
use super::strings::Strings;
use super::tracks::is_on_queue;
use crate::events::columns::{
    Cell, visit_collective, visit_context, visit_ids, visit_memory, visit_times,
};
use crate::events::shape_cache::ShapeCache;
use crate::frames;
use kernelscope_analysis::Outcome;
use kernelscope_analysis::report::Report;
use kernelscope_analysis::sites::{StackNumber, StackTable};
use kernelscope_analysis::timeline::Entry;
use kernelscope_trace::attributes::Value;
use kernelscope_trace::{Flags, Kind};
use prost::Message;
use rustc_hash::FxHashMap;
use std::io;

/// The category of API calls that are not themselves a row of the report.
const CALL: &str = "call";
/// The columns that a slice's track already shows.
const SHOWN_BY_TRACK: [&str; 4] = ["on_device", "host", "rank", "process"];

/// The report's short names of C++ kernels, by their full names.
pub(super) type ShortNames<'a> = FxHashMap<&'a str, &'a str>;

pub(super) fn short_names(report: &Report) -> ShortNames<'_> {
    let rows = report.operations.iter();
    rows.filter_map(|it| Some((it.name.as_str(), it.short_name.as_deref()?))).collect()
}

/// The encoded labels of the latest event.
pub(super) struct Labels {
    /// The label of the event's own slice.
    pub(super) own: Vec<u8>,
    pub(super) strings: Strings,
    /// For each shape, the constant part of the event's label, and the label of its call.
    cache: ShapeCache<{ 2 << 20 }>,
    /// The encoded arguments of each stack.
    stacks: FxHashMap<StackNumber, Vec<u8>>,
    varying: Label,
}

impl Labels {
    pub(super) fn new(out: &mut Packets) -> Self {
        let (own, cache, stacks, varying) = Default::default();
        Self { own, strings: Strings::new(out), cache, stacks, varying }
    }

    /// The label of the call that made the event.
    pub(super) fn call(&self) -> &[u8] {
        self.cache.parts()[1]
    }

    /// Makes the labels of `entry`.
    #[inline]
    pub(super) fn describe(
        &mut self,
        out: &mut Packets,
        entry: &Entry<'_>,
        short_names: &ShortNames<'_>,
    ) -> io::Result<()> {
        self.cache.select(entry, |bytes| {
            let mut describe = |stack: Option<StackNumber>,
                                strings: &mut Strings,
                                out: &mut Packets,
                                bytes: &mut Vec<u8>| {
                if let Some(stack) = stack {
                    let encode = || {
                        Label {
                            debug_annotations: strings.uncounted(|strings| {
                                stack_arguments(strings, out, entry.stacks, stack)
                            }),
                            ..Label::default()
                        }
                        .encode_to_vec()
                    };
                    bytes.extend_from_slice(self.stacks.entry(stack).or_insert_with(encode));
                }
            };
            append(bytes, &shape_label(&mut self.strings, out, entry, short_names)?);
            describe(entry.callers().stack, &mut self.strings, out, bytes);
            let call_start = bytes.len();
            if let Some(call) = entry.call {
                append(bytes, &self.strings.label(out, CALL, call.name));
                describe(entry.callers().call_stack, &mut self.strings, out, bytes);
            }
            Ok(call_start)
        })?;
        self.own.clear();
        self.own.extend_from_slice(self.cache.parts()[0]);

        let (strings, arguments) = (&mut self.strings, &mut self.varying.debug_annotations);
        arguments.clear();
        let mut add = |key: &str, cell: Cell<'_>| {
            if let Cell::Value(value) = cell {
                arguments.push(strings.argument(out, key, &value));
            }
            Ok(())
        };
        visit_times(entry, |key, cell| match key {
            "latency_ns" | "gb_per_s" => add(key, cell),
            _ => Ok(()),
        })?;
        visit_ids(entry, &mut add)?;
        visit_collective(entry.collective(), &mut add)?;
        entry.access.map(|access| visit_memory(access, &mut add)).transpose()?;
        if let Some(call) = entry.call.filter(|_| entry.event.flags().has(Flags::COUNT_ONLY)) {
            add("counted_over_ns", call.end_ns.map(|end| end.abs_diff(call.begin_ns)).into())?;
        }
        append(&mut self.own, &self.varying);
        Ok(())
    }
}

/// The arguments that say where a slice came from. The stack is one interned text, with the innermost frame first.
fn stack_arguments(
    strings: &mut Strings,
    out: &mut Packets,
    table: &StackTable,
    number: StackNumber,
) -> Vec<DebugAnnotation> {
    let (stack, frames) =
        (table.stack(number), Vec::from_iter(table.frames_of(number).rev().map(frames::described)));
    let text = |text: String| Value::Text(text.into());
    let values = [
        ("site", table.site(stack.site).map(|site| text(site.described()))),
        ("operator", table.label(stack.operator).map(Value::from)),
        ("module", table.label(stack.module).map(Value::from)),
        ("backward", stack.is_backward.then_some(Value::Bool(true))),
        ("stack", Some(text(frames.join("\n")))),
    ];
    values
        .into_iter()
        .filter_map(|(key, value)| Some(strings.argument(out, key, &value?)))
        .collect()
}

/// The part of an event's label that follows from its shape.
fn shape_label(
    strings: &mut Strings,
    out: &mut Packets,
    entry: &Entry<'_>,
    short_names: &ShortNames<'_>,
) -> io::Result<Label> {
    let (kind, whole, outcome) =
        (entry.kind.name(), entry.name.text.as_str(), entry.outcome_name());
    let short = short_names.get(whole).copied().filter(|_| entry.kind == Kind::Kernel);
    let name = short.unwrap_or(whole);
    // An event that was not timed gets a suffix, so that Perfetto does not add it to the name's durations.
    let mut label = match entry.outcome {
        Outcome::Timed(_) => strings.label(out, kind, name),
        Outcome::Refused => {
            let call = entry.call.map_or(name, |call| call.name);
            strings.label(out, CALL, &format!("{call} ({outcome})"))
        }
        _ => strings.label(out, kind, &format!("{name} ({outcome})")),
    };
    let arguments = &mut label.debug_annotations;
    if short.is_some() {
        arguments.push(strings.argument(out, "name", &whole.into()));
    }
    if entry.times.is_none() {
        arguments.push(strings.argument(out, "outcome", &outcome.into()));
    }
    let is_on_queue = is_on_queue(entry);
    let is_linked = entry.call.is_some() && !entry.event.flags().has(Flags::COUNT_ONLY);
    visit_context(entry, |key, cell| {
        match (key, cell) {
            (_, Cell::Absent) | ("weight" | "count", Cell::Value(Value::Unsigned(1))) => {}
            // A flow leads to the call, and so to its thread.
            ("call" | "thread", _) if is_on_queue && is_linked => {}
            ("device" | "queue", _) if is_on_queue => {}
            ("thread", _) if !is_on_queue => {}
            _ if SHOWN_BY_TRACK.contains(&key) => {}
            (_, Cell::Value(value)) => arguments.push(strings.argument(out, key, &value)),
            (_, Cell::Metadata) => {
                let notes = entry.metadata().map(|(key, value)| strings.argument(out, key, &value));
                let notes: Vec<_> = notes.collect();
                if !notes.is_empty() {
                    arguments.push(strings.group(out, key, notes));
                }
            }
        }
        Ok(())
    })?;
    Ok(label)
}

//! Gives an event's slices their names, categories and arguments.

use super::packets::Packets;
use super::proto::{Label, append};
use super::texts::Texts;
use super::tracks::is_on_queue;
use crate::events::columns::{Cell, visit_context, visit_ids, visit_memory, visit_times};
use kernelscope_analysis::Outcome;
use kernelscope_analysis::report::Report;
use kernelscope_analysis::timeline::{Entry, Shape};
use kernelscope_trace::attributes::Value;
use kernelscope_trace::{Flags, Kind};
use rustc_hash::FxHashMap;
use std::io;

/// The category of API calls that are not themselves a row of the report.
const CALL: &str = "call";
/// The columns that a slice's track already tells.
const TOLD_BY_TRACK: [&str; 4] = ["on_device", "host", "rank", "process"];
/// The most that is remembered of the shapes seen.
const REMEMBERED_BYTES: usize = 2 << 20;

/// The report's short names of C++ kernels, by their whole ones.
pub(super) type ShortNames<'a> = FxHashMap<&'a str, &'a str>;

pub(super) fn short_names(report: &Report) -> ShortNames<'_> {
    let rows = report.operations.iter();
    rows.filter_map(|it| Some((it.name.as_str(), it.short_name.as_deref()?))).collect()
}

/// The encoded labels of the latest event, and what it takes to make the next ones quickly.
pub(super) struct Labels {
    /// For the event's own slice.
    pub(super) own: Vec<u8>,
    pub(super) texts: Texts,
    /// Where a shape's own label begins in `remembered`, where its call's does, and where that ends.
    places: FxHashMap<Shape, [usize; 3]>,
    remembered: Vec<u8>,
    call: std::ops::Range<usize>,
    varying: Label,
}

impl Labels {
    pub(super) fn new(out: &mut Packets) -> Self {
        let (own, places, remembered, call, varying) = Default::default();
        Self { own, texts: Texts::new(out), places, remembered, call, varying }
    }

    /// For the call that made the event, if that has a slice of its own.
    pub(super) fn call(&self) -> &[u8] {
        &self.remembered[self.call.clone()]
    }

    /// Makes the labels of `entry`.
    #[inline]
    pub(super) fn describe(
        &mut self,
        out: &mut Packets,
        entry: &Entry<'_>,
        short_names: &ShortNames<'_>,
    ) -> io::Result<()> {
        let shape = entry.shape();
        let [start, middle, end] = match shape.and_then(|shape| self.places.get(&shape)) {
            Some(&place) => place,
            None => self.remember(out, entry, shape, short_names)?,
        };
        self.call = middle..end;
        self.own.clear();
        self.own.extend_from_slice(&self.remembered[start..middle]);

        let (texts, arguments) = (&mut self.texts, &mut self.varying.debug_annotations);
        arguments.clear();
        let mut add = |key: &str, cell: Cell<'_>| {
            if let Cell::Value(value) = cell {
                arguments.push(texts.argument(out, key, &value));
            }
            Ok(())
        };
        visit_times(entry, |key, cell| match key {
            "latency_ns" | "gb_per_s" => add(key, cell),
            _ => Ok(()),
        })?;
        visit_ids(entry, &mut add)?;
        entry.access.map(|access| visit_memory(access, &mut add)).transpose()?;
        if let Some(call) = entry.call.filter(|_| entry.event.flags().has(Flags::COUNT_ONLY)) {
            add("counted_over_ns", call.end_ns.map(|end| end.abs_diff(call.begin_ns)).into())?;
        }
        append(&mut self.own, &self.varying);
        Ok(())
    }

    fn remember(
        &mut self,
        out: &mut Packets,
        entry: &Entry<'_>,
        shape: Option<Shape>,
        short_names: &ShortNames<'_>,
    ) -> io::Result<[usize; 3]> {
        if self.remembered.len() > REMEMBERED_BYTES {
            self.places.clear();
            self.remembered.clear();
        }
        let start = self.remembered.len();
        append(&mut self.remembered, &steady_label(&mut self.texts, out, entry, short_names)?);
        let middle = self.remembered.len();
        if let Some(call) = entry.call {
            append(&mut self.remembered, &self.texts.label(out, CALL, call.name));
        }
        let place = [start, middle, self.remembered.len()];
        self.places.extend(shape.map(|shape| (shape, place)));
        Ok(place)
    }
}

/// The part of an event's label that follows from its shape.
fn steady_label(
    texts: &mut Texts,
    out: &mut Packets,
    entry: &Entry<'_>,
    short_names: &ShortNames<'_>,
) -> io::Result<Label> {
    let (kind, whole, outcome) =
        (entry.kind.name(), entry.name.text.as_str(), entry.outcome_name());
    let short = short_names.get(whole).copied().filter(|_| entry.kind == Kind::Kernel);
    let name = short.unwrap_or(whole);
    // Under the plain name, these would enter the viewer's statistics as durations.
    let mut label = match entry.outcome {
        Outcome::Timed(_) => texts.label(out, kind, name),
        Outcome::Refused => {
            let call = entry.call.map_or(name, |call| call.name);
            texts.label(out, CALL, &format!("{call} ({outcome})"))
        }
        _ => texts.label(out, kind, &format!("{name} ({outcome})")),
    };
    let arguments = &mut label.debug_annotations;
    if short.is_some() {
        arguments.push(texts.argument(out, "name", &whole.into()));
    }
    if entry.times.is_none() {
        arguments.push(texts.argument(out, "outcome", &outcome.into()));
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
            _ if TOLD_BY_TRACK.contains(&key) => {}
            (_, Cell::Value(value)) => arguments.push(texts.argument(out, key, &value)),
            (_, Cell::Metadata) => {
                let notes = entry.metadata().map(|(key, value)| texts.argument(out, key, &value));
                let notes: Vec<_> = notes.collect();
                if !notes.is_empty() {
                    arguments.push(texts.group(out, key, notes));
                }
            }
        }
        Ok(())
    })?;
    Ok(label)
}

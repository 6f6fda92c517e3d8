//! What stands beside a timeline's events: the recordings' identity and their statistics.

use super::{Source, Timeline};
use crate::outputs::summary::summarize_part;
use crate::passes::rows::{By, Key, Row};
use crate::passes::{BusyTime, Pass};
use crate::report::{Operation, Report};
use crate::rules::row_name;
use kernelscope_trace::{Error, Kind, Recording, Trace};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// How long a device was at work.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeviceUse {
    /// The union of the commands' intervals, as far as they lie within their recordings.
    pub busy_ns: Option<u64>,
    /// That share of the wall time, from 0 to 100.
    pub utilization_percent: Option<f64>,
    /// Whether these include an estimate for commands that sampling skipped.
    pub estimated: bool,
}

impl DeviceUse {
    fn new(timed_ns: Option<u64>, skipped_ns: Option<u64>, report: &Report) -> Self {
        let with_skipped = |ns: u64| ns.saturating_add(skipped_ns.unwrap_or(0));
        let busy_ns = timed_ns.map(|ns| with_skipped(ns).min(report.wall_ns.unwrap_or(u64::MAX)));
        let share = busy_ns.zip(report.timed_span_ns().filter(|&wall| wall != 0));
        let utilization_percent = share.map(|(busy, wall)| 100.0 * (busy as f64 / wall as f64));
        Self { busy_ns, utilization_percent, estimated: skipped_ns.is_some() }
    }
}

/// The statistics of one kind, or of one kind and name, over all devices.
#[derive(Clone, Debug)]
pub struct Totals {
    /// The figures. The name is empty for a whole kind.
    pub row: Operation,
    /// Whether the percentiles are exact.
    pub exact: bool,
}

impl Totals {
    /// The sample standard deviation over the mean.
    pub fn coefficient_of_variation(&self) -> Option<f64> {
        Some(self.row.stddev_ns? / self.row.mean_ns.filter(|&mean| mean > 0.0)?)
    }
}

/// Everything about some traces but their events.
#[derive(Clone, Debug)]
pub struct Overview {
    /// The start of the earliest recording, from which all times count.
    pub origin_unix_ns: Option<u64>,
    /// Each trace's identity, unless that is lost, and its span.
    pub recordings: Vec<(Option<Recording>, Source)>,
    /// What `kernelscope report` says.
    pub report: Report,
    /// The id and the message of each of the report's warnings.
    pub warnings: Vec<(String, String)>,
    /// The calls and commands that the statistics count.
    pub event_count: u64,
    /// The use of any device.
    pub any_device: DeviceUse,
    /// The use of each device, by its name in the report.
    pub devices: BTreeMap<String, DeviceUse>,
    /// The identity of each device that has one, by the same name.
    pub device_ids: BTreeMap<String, String>,
    /// In the order of the kinds.
    pub by_kind: Vec<Totals>,
    /// By kind, then by name.
    pub by_name: Vec<Totals>,
}

impl Overview {
    /// Reads `traces` to their ends. `start` is their timeline.
    pub fn new(traces: &mut [Trace], start: &Timeline) -> Result<Self, Error> {
        // A command from before a window can keep a device busy within it.
        let (window, mut timeline) = (start.window.as_ref(), start.clone().within(None));
        let report = summarize_part(traces, window, By::Name)?;
        let mut kinds = BTreeMap::<Kind, (Row, FxHashMap<String, Row>)>::new();
        // All devices together count as one more device.
        let (mut busy, any_device) =
            (BusyTime::new(&start.resolver, window), start.labels.len() as u32);
        let mut samples = 0;
        while let Some(entry) = timeline.next(traces)? {
            let event = entry.resolved;
            if !event.is_refused() && window.is_none_or(|window| window.calls.contains(event.at_ns))
            {
                samples += u64::from(entry.times.is_some());
                let (whole, names) = kinds.entry(entry.kind).or_default();
                let name = row_name(entry.kind, &entry.name.text);
                let named = match names.get_mut(&*name) {
                    Some(row) => row,
                    None => names.entry(name.into_owned()).or_default(),
                };
                for row in [whole, named] {
                    row.add(entry.event, &entry.outcome, entry.event.detail().bytes());
                    row.bound_memory(samples);
                }
            }
            if let Some((start, end)) = event.busy_ns() {
                // The exported times start no earlier than the call, and the busy time must agree with them.
                let span =
                    (start.max(event.at_ns), start.max(event.at_ns).plus(end.wrapping_sub(start)));
                for device in event.device.into_iter().chain([any_device]) {
                    busy.add(event.process, device, span);
                }
                busy.advance(event.at_ns);
            }
        }

        let finish = |kind, name, row: Row| {
            let (row, exact) = row.finish(Key { kind, name, device: None, role: None }, &[]);
            Totals { row, exact }
        };
        let (mut by_kind, mut by_name) = (Vec::new(), Vec::new());
        for (kind, (whole, names)) in kinds {
            by_kind.push(finish(kind, String::new(), whole));
            by_name.extend(names.into_iter().map(|(name, row)| finish(kind, name, row)));
        }
        by_name.sort_by(|a, b| (a.row.kind, &a.row.name).cmp(&(b.row.kind, &b.row.name)));
        for counted in report.operations.iter().filter(|it| it.counters.is_some()) {
            let key = (counted.kind, &counted.name);
            // A kernel that ran on several devices has no figures for them together.
            if let Ok(at) = by_name.binary_search_by(|it| (it.row.kind, &it.row.name).cmp(&key))
                && by_name[at].row.count == counted.count
            {
                by_name[at].row.counters.clone_from(&counted.counters);
            }
        }
        for faulted in &report.operations {
            let Some(ns) = faulted.page_fault_ns else { continue };
            let whole = by_kind.iter_mut().filter(|it| it.row.kind == faulted.kind);
            let named = by_name
                .iter_mut()
                .filter(|it| (it.row.kind, &it.row.name) == (faulted.kind, &faulted.name));
            for Totals { row, .. } in whole.chain(named) {
                row.page_fault_ns = Some(row.page_fault_ns.unwrap_or(0).saturating_add(ns));
            }
        }
        let (any_ns, mut all_skipped_ns) = (busy.timed_ns(any_device), None);
        let mut devices = BTreeMap::new();
        for (position, label) in (0..).zip(&start.labels) {
            let timed_ns = busy.timed_ns(position);
            let sampled = report.devices.iter().find(|it| it.busy_estimated && it.name == *label);
            let skipped_ns = sampled.and_then(|it| Some(it.busy_ns?.saturating_sub(timed_ns?)));
            all_skipped_ns =
                all_skipped_ns.into_iter().chain(skipped_ns).reduce(u64::saturating_add);
            devices.insert(label.clone(), DeviceUse::new(timed_ns, skipped_ns, &report));
        }
        let identities = traces.iter().map(|trace| trace.recording().cloned());
        Ok(Self {
            origin_unix_ns: start.origin_unix_ns,
            recordings: identities.zip(start.sources.iter().cloned()).collect(),
            event_count: by_kind.iter().map(|it| it.row.count).fold(0, u64::saturating_add),
            any_device: DeviceUse::new(any_ns, all_skipped_ns, &report),
            devices,
            device_ids: start.device_ids(),
            warnings: report.warnings.iter().map(|it| (it.id.into(), it.message.clone())).collect(),
            report,
            by_kind,
            by_name,
        })
    }
}

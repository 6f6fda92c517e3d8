//! Draws a device's hardware counters and sensors. They cover the whole device, so they belong to no process.

use super::packets::{Packets, Span};
use super::proto::{self, CounterDescriptor, TrackDescriptor};
use super::strings::Strings;
use kernelscope_analysis::timeline::Point;
use kernelscope_trace::attributes::Value;
use kernelscope_trace::{Counter, Reading, THROTTLE_REASONS};
use prost::Message;
use std::collections::BTreeMap;

/// Samples this close count as adjacent, because their times are rounded separately.
const ADJACENT_NS: i64 = 10_000;
/// A unit cannot be busy for longer than its sample lasts, apart from rounding.
const MAX_SHARE: f64 = 1.02;
const BYTES: &str = "bytes";

/// How a track's value follows from a column's.
#[derive(Clone, Copy)]
enum Scale {
    /// The stored value, times this factor.
    Level(f64),
    /// The stored value, times this factor, over the sample's length in nanoseconds.
    Rate(f64),
    /// The stored value, as a percentage of the sample's length.
    Share,
    /// One bit of the stored value.
    Bit(usize),
}

/// A track's name, its unit and its scale.
type Plot = (String, &'static str, Scale);

fn counter_plot(counter: Counter) -> Plot {
    let share = |name: &str| (name.into(), "%", Scale::Share);
    let rate = |name: &str, unit, factor| (name.into(), unit, Scale::Rate(factor));
    match counter {
        Counter::ActiveNs => share("multiprocessors active"),
        Counter::SwitchCycles => rate("context switching", "cycles/µs", 1e3),
        Counter::DramReadBytes => rate("DRAM read", "GB/s", 1.0),
        Counter::DramWriteBytes => rate("DRAM written", "GB/s", 1.0),
        Counter::DramBusyNs => share("DRAM busy"),
        Counter::Instructions => rate("warp instructions", "/ns", 1.0),
        Counter::IssueBusyNs => share("instruction issue busy"),
        Counter::LogicBusyNs => share("logic units busy"),
        Counter::MultiplyBusyNs => share("multipliers busy"),
        Counter::SpecialBusyNs => share("special-function units busy"),
        Counter::Fp64BusyNs => share("double-precision units busy"),
        Counter::TensorBusyNs => share("tensor units busy"),
        Counter::OccupiedNs => share("warp slots occupied"),
        Counter::L1Words => rate("through L1", "GB/s", 4.0),
        Counter::L1BusyNs => share("L1 busy"),
        Counter::L1RequestBusyNs => share("requests to L1 busy"),
        Counter::LocalReads => rate("local memory reads", "/ns", 1.0),
        Counter::L1ToL2Sectors => rate("between L1 and L2", "GB/s", 32.0),
        Counter::L2BusyNs => share("L2 busy"),
    }
}

fn reading_plots(reading: Reading) -> Vec<Plot> {
    let level = |name: &str, unit, factor| vec![(name.into(), unit, Scale::Level(factor))];
    let throttled = |(bit, reason)| (format!("throttled by {reason}"), "", Scale::Bit(bit));
    match reading {
        Reading::PowerMw => level("power", "W", 1e-3),
        Reading::EnergyMj => level("energy since the driver was loaded", "J", 1e-3),
        Reading::ClockMhz => level("clock", "MHz", 1.0),
        Reading::MaxClockMhz => level("clock limit", "MHz", 1.0),
        Reading::MemoryClockMhz => level("memory clock", "MHz", 1.0),
        Reading::TemperatureC => level("temperature", "°C", 1.0),
        Reading::MemoryUsedBytes => level("memory used by all processes", BYTES, 1.0),
        Reading::Throttling => THROTTLE_REASONS.iter().enumerate().map(throttled).collect(),
    }
}

/// A column that a later release added is drawn as it is stored.
fn plots(column: &str) -> Vec<Plot> {
    let counter = Counter::ALL.into_iter().find(|it| it.name() == column);
    let reading = Reading::ALL.into_iter().find(|it| it.name() == column);
    let known = counter.map(|it| vec![counter_plot(it)]).or(reading.map(reading_plots));
    known.unwrap_or_else(|| vec![(column.into(), "", Scale::Level(1.0))])
}

struct Device {
    track: u64,
    /// The tracks of each column.
    columns: BTreeMap<String, Vec<(u64, Scale)>>,
    /// For each set of counters that is sampled together, the intervals in which the set was sampled.
    passes: BTreeMap<Vec<String>, Vec<(i64, i64)>>,
}

/// The tracks of the counters, or of the sensors.
pub(super) struct Samples {
    title: &'static str,
    devices: BTreeMap<String, Device>,
}

/// The value under `key`. The key is copied only if it is new.
fn get_or_insert<'a, K: ToOwned<Owned: Ord> + Ord + ?Sized, V>(
    map: &'a mut BTreeMap<K::Owned, V>,
    key: &K,
    make: impl FnOnce() -> V,
) -> &'a mut V {
    if !map.contains_key(key) {
        map.insert(key.to_owned(), make());
    }
    map.get_mut(key).expect("the key has been inserted")
}

impl Samples {
    pub(super) fn new(title: &'static str) -> Self {
        Self { title, devices: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, out: &mut Packets, point: &Point<'_>) {
        let device = get_or_insert(&mut self.devices, point.device, || {
            let name = format!("{}: {}", point.device, self.title);
            let (columns, passes) = Default::default();
            Device { track: out.track(TrackDescriptor::named(name, None, 0)), columns, passes }
        });
        let length_ns = point.to_ns.saturating_sub(point.from_ns);
        let (mut values, mut is_plausible) = (Vec::new(), true);
        for (column, &stored) in point.names.iter().zip(point.values) {
            let (parent, rank) = (Some(device.track), device.columns.len() as i32 + 1);
            let declare = |(name, unit, scale): Plot| {
                let counter = Some(CounterDescriptor {
                    unit: (unit == BYTES).then_some(proto::UNIT_SIZE_BYTES),
                    unit_name: (unit != BYTES && !unit.is_empty()).then(|| unit.into()),
                });
                let named = TrackDescriptor::named(name, parent, rank);
                (out.track(TrackDescriptor { counter, ..named }), scale)
            };
            let make = || plots(column).into_iter().map(declare).collect();
            for &(track, scale) in get_or_insert(&mut device.columns, column.as_str(), make).iter()
            {
                let value = match scale {
                    Scale::Level(factor) => stored as f64 * factor,
                    Scale::Rate(_) | Scale::Share if length_ns <= 0 => continue,
                    Scale::Share => {
                        is_plausible &= stored as f64 <= MAX_SHARE * length_ns as f64;
                        100.0 * stored as f64 / length_ns as f64
                    }
                    Scale::Rate(factor) => stored as f64 * factor / length_ns as f64,
                    Scale::Bit(bit) => (stored >> bit & 1) as f64,
                };
                values.push((track, value));
            }
        }
        // An H100 sometimes reports a unit as over 100% busy. Such a sample is omitted, and so marked as a gap.
        if !is_plausible {
            return;
        }
        values.into_iter().for_each(|(track, value)| out.counter(track, point.from_ns, value));
        if length_ns > 0 {
            let covered = get_or_insert(&mut device.passes, point.names, Vec::new);
            match covered.last_mut() {
                Some(last) if last.1.abs_diff(point.from_ns) <= ADJACENT_NS as u64 => {
                    last.1 = point.to_ns
                }
                _ => covered.push((point.from_ns, point.to_ns)),
            }
        }
    }

    /// Marks the times of `span_ns` that no sample covers, because Perfetto extends each value until the next one.
    pub(super) fn mark_gaps(
        self,
        out: &mut Packets,
        strings: &mut Strings,
        name: &str,
        span_ns: (i64, i64),
    ) {
        for device in self.devices.into_values() {
            for (columns, mut covered) in device.passes {
                let track = out.track(TrackDescriptor::named(name, Some(device.track), 0));
                let names: Vec<_> =
                    columns.iter().flat_map(|it| plots(it)).map(|it| it.0).collect();
                let mut label = strings.label(out, super::OWN_CATEGORY, name);
                let counters = Value::Text(names.join(", ").into());
                label.debug_annotations.push(strings.argument(out, "counters", &counters));
                covered.sort_unstable();
                let (label, mut start_ns) = (label.encode_to_vec(), span_ns.0);
                for (from_ns, to_ns) in covered.into_iter().chain([(span_ns.1, span_ns.1)]) {
                    if from_ns.saturating_sub(start_ns) > ADJACENT_NS {
                        out.slice(track, Span { start_ns, end_ns: Some(from_ns) }, &label);
                    }
                    start_ns = start_ns.max(to_ns);
                }
            }
        }
    }
}

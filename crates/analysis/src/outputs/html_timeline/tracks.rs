//! Devices' counters and sensor readings over time, as tracks of bounded length.

use super::scope::Scope;
use crate::outputs::timeline::{Point, Timeline};
use kernelscope_trace::Counter::*;
use kernelscope_trace::Reading::*;
use kernelscope_trace::{Error, Trace};
use std::collections::{BTreeMap, BTreeSet};

/// The cells that the tracks of all devices share.
const MOST_CELLS: usize = 60_000;

/// A column, its track's title and unit, and the factor into that unit.
type Column = (&'static str, &'static str, &'static str, f64);

/// These are divided by a sample's length.
const COUNTERS: [Column; 9] = [
    (ActiveNs.name(), "Multiprocessors active", "%", 100.0),
    (OccupiedNs.name(), "Warp slots in use", "%", 100.0),
    (IssueBusyNs.name(), "Instruction issue", "%", 100.0),
    (Fp64BusyNs.name(), "Double precision", "%", 100.0),
    (TensorBusyNs.name(), "Tensor units", "%", 100.0),
    (L1BusyNs.name(), "L1 banks", "%", 100.0),
    (L2BusyNs.name(), "L2 lookups", "%", 100.0),
    (DramReadBytes.name(), "DRAM read", "GB/s", 1.0),
    (DramWriteBytes.name(), "DRAM write", "GB/s", 1.0),
];
const READINGS: [Column; 5] = [
    (PowerMw.name(), "Power", "W", 1e-3),
    (ClockMhz.name(), "Clock", "MHz", 1.0),
    (TemperatureC.name(), "Temperature", "°C", 1.0),
    (MemoryUsedBytes.name(), "Memory, all processes", "B", 1.0),
    (Throttling.name(), "Throttled", "%", 100.0),
];

/// One quantity of one device.
#[derive(Clone, Debug)]
pub struct Track {
    /// The device's name in the report.
    pub device: String,
    /// What is measured.
    pub title: &'static str,
    /// The unit of the values.
    pub unit: &'static str,
    /// Whether values were read at moments, and not counted over stretches.
    pub is_reading: bool,
    /// Whether any value is the mean of several samples.
    pub is_averaged: bool,
    /// From when to when, and the value. What was not sampled is left out.
    pub values: Vec<(i64, i64, f64)>,
}

/// The samples whose middles are in one part of the time.
#[derive(Clone, Copy, Debug)]
struct Cell {
    span_ns: (i64, i64),
    sum: f64,
    weight: f64,
    samples: u64,
}

pub(super) fn read(
    timeline: &Timeline,
    traces: &[Trace],
    scope: &Scope<'_>,
) -> Result<Vec<Track>, Error> {
    let mut devices = BTreeSet::new();
    for sort in [Trace::counters, Trace::readings] {
        timeline.for_each_point(traces, sort, |point| {
            devices.insert(point.device.to_owned());
            Ok::<_, Error>(())
        })?;
    }
    let cells = MOST_CELLS / (COUNTERS.len() + READINGS.len()) / devices.len().max(1);
    let cell_ns = scope.cell_ns(cells.max(1));

    let mut tracks = Vec::new();
    for (is_reading, columns) in [(false, &COUNTERS[..]), (true, &READINGS[..])] {
        let sort = if is_reading { Trace::readings } else { Trace::counters };
        let mut all = BTreeMap::<String, BTreeMap<usize, BTreeMap<i64, Cell>>>::new();
        timeline.for_each_point(traces, sort, |point| {
            let tracks = all.entry(point.device.into()).or_default();
            for (name, &value) in point.names.iter().zip(point.values) {
                let Some(at) = columns.iter().position(|it| it.0 == name) else { continue };
                // Each bit of the value is one reason for throttling.
                let value = if name == Throttling.name() { value.min(1) } else { value };
                add(tracks.entry(at).or_default(), &point, cell_ns, value, is_reading);
            }
            Ok::<_, Error>(())
        })?;
        for (device, of_device) in all {
            tracks.extend(of_device.into_iter().map(|(at, cells)| {
                let (_, title, unit, factor) = columns[at];
                let sampled = cells.values().filter(|it| it.weight > 0.0);
                let values =
                    sampled.map(|it| (it.span_ns.0, it.span_ns.1, factor * it.sum / it.weight));
                let is_averaged = cells.values().any(|it| it.samples > 1);
                let (device, values) = (device.clone(), values.collect());
                Track { device, title, unit, is_reading, is_averaged, values }
            }));
        }
    }
    Ok(tracks)
}

fn add(
    cells: &mut BTreeMap<i64, Cell>,
    point: &Point<'_>,
    cell_ns: i64,
    value: u64,
    is_reading: bool,
) {
    let span_ns = (point.from_ns, point.to_ns);
    let length_ns = span_ns.1.abs_diff(span_ns.0);
    // A long sample is one of an idle device. By its middle it keeps clear of the busy ones before it.
    let cell = cells.entry(span_ns.0.midpoint(span_ns.1).div_euclid(cell_ns));
    let cell = cell.or_insert(Cell { span_ns, sum: 0.0, weight: 0.0, samples: 0 });
    cell.span_ns = (cell.span_ns.0.min(span_ns.0), cell.span_ns.1.max(span_ns.1));
    cell.sum += value as f64;
    cell.weight += if is_reading { 1.0 } else { length_ns as f64 };
    cell.samples += 1;
}

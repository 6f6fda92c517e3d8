//! Sums up each device's readings of power, clocks, temperature, memory and throttling.

use super::model::Sensors;
use crate::summary::devices::Devices;
use crate::summary::stream::to_wall_clock;
use crate::window::Intervals;
use kernelscope_trace::Reading::{self, *};
use kernelscope_trace::{Error, THROTTLE_REASONS, Trace};

/// Between readings that are this many intervals apart, nothing is known.
const LONGEST_GAP: u64 = 10;

type Values = [Option<u64>; Reading::ALL.len()];

/// A reading's sum over time, that time, and its greatest value.
#[derive(Clone, Copy, Default)]
struct Level(f64, u64, Option<u64>);

impl Level {
    fn add(&mut self, value: Option<u64>, ns: u64) {
        if let Some(value) = value {
            *self = Self(self.0 + value as f64 * ns as f64, self.1 + ns, self.2.max(Some(value)));
        }
    }

    fn mean(self) -> Option<f64> {
        (self.1 != 0).then(|| self.0 / self.1 as f64)
    }
}

#[derive(Clone, Default)]
struct Track {
    last: Option<(u64, Values)>,
    read_ns: u64,
    levels: [Level; Reading::ALL.len()],
    energy_mj: Option<f64>,
    throttled_ns: u64,
    throttled_clock: Level,
    reasons: u64,
}

impl Track {
    /// A reading stands for the time since the one before it.
    fn add(&mut self, (time, values): (u64, Values), interval_ns: u64, scope: &Intervals) {
        // The ranks of one job each read the same device.
        if self.last.is_some_and(|last| last.0 >= time) {
            return;
        }
        let Some((since, earlier)) = self.last.replace((time, values)) else { return };
        let ns: u64 = scope.clip(since, time).map(|(from, to)| to - from).sum();
        if ns == 0 || time - since > interval_ns.saturating_mul(LONGEST_GAP) {
            return;
        }
        self.read_ns += ns;
        self.levels.iter_mut().zip(values).for_each(|(level, value)| level.add(value, ns));
        if let Some((now, then)) = values[EnergyMj as usize].zip(earlier[EnergyMj as usize]) {
            let share = ns as f64 / (time - since) as f64;
            *self.energy_mj.get_or_insert_default() += share * now.saturating_sub(then) as f64;
        }
        if let Some(reasons @ 1..) = values[Throttling as usize] {
            (self.reasons, self.throttled_ns) = (self.reasons | reasons, self.throttled_ns + ns);
            self.throttled_clock.add(values[ClockMhz as usize], ns);
        }
    }

    fn finish(self) -> Option<Sensors> {
        let level = |reading: Reading| self.levels[reading as usize];
        let reasons = (0..).zip(THROTTLE_REASONS).filter(|(bit, _)| self.reasons >> bit & 1 == 1);
        (self.read_ns != 0).then(|| Sensors {
            read_ns: self.read_ns,
            power_mean_w: level(PowerMw).mean().map(|mw| mw / 1e3),
            power_max_w: level(PowerMw).2.map(|mw| mw as f64 / 1e3),
            energy_j: self.energy_mj.map(|mj| mj / 1e3),
            clock_mean_mhz: level(ClockMhz).mean(),
            clock_limit_mhz: level(MaxClockMhz).2,
            memory_clock_mean_mhz: level(MemoryClockMhz).mean(),
            temperature_max_c: level(TemperatureC).2,
            memory_used_max_bytes: level(MemoryUsedBytes).2,
            throttled_ns: level(Throttling).2.map(|_| self.throttled_ns),
            throttled_clock_mean_mhz: self.throttled_clock.mean(),
            throttled_by: reasons.map(|it| it.1).collect(),
        })
    }
}

/// The figures of each of `devices`, within `scope`.
pub(crate) fn summarize(
    traces: &[Trace],
    devices: &Devices,
    scope: &Intervals,
) -> Result<Vec<Option<Sensors>>, Error> {
    let mut tracks = vec![Track::default(); devices.list.len()];
    let mut traces: Vec<_> = traces.iter().filter_map(|it| Some((it.recording()?, it))).collect();
    traces.sort_by_key(|it| it.0.start_unix_ns);
    for (recording, trace) in traces {
        for table in trace.readings() {
            let table = table?;
            let Some(device) = devices.find(&recording.host, &table.device) else { continue };
            let columns = Reading::ALL.map(|reading| table.column(reading.name()));
            for row in table.rows() {
                let time = row.from_ns.wrapping_add(to_wall_clock(trace));
                let values = columns.map(|column| column.map(|at| row.values[at]));
                tracks[device].add((time, values), table.interval_ns, scope);
            }
        }
    }
    Ok(tracks.into_iter().map(Track::finish).collect())
}

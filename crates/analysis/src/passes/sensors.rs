//! Sums up each device's readings of power, clocks, temperature, memory and throttling.

use super::{Draft, Pass};
use crate::base::WallNs;
use crate::report::Sensors;
use crate::resolve::recording::on_wall_clock;
use crate::window::Intervals;
use kernelscope_trace::Reading::{self, *};
use kernelscope_trace::{Error, THROTTLE_REASONS};

/// Between readings that are this many intervals apart, nothing is known.
const LONGEST_GAP: u64 = 10;

type Values = [Option<u64>; Reading::ALL.len()];

/// A reading's sum over time, and that time.
#[derive(Clone, Copy, Default)]
struct Level(f64, u64);

impl Level {
    fn add(&mut self, value: Option<f64>, ns: u64) {
        if let Some(value) = value {
            *self = Self(self.0 + value * ns as f64, self.1 + ns);
        }
    }

    fn mean(self) -> Option<f64> {
        (self.1 != 0).then(|| self.0 / self.1 as f64)
    }
}

#[derive(Clone, Default)]
struct Track {
    last_ns: Option<WallNs>,
    read_ns: u64,
    levels: [Level; Reading::ALL.len()],
    /// Of the readings that were taken within the scope. A later one may show what came after it.
    greatest: Values,
    max_clock_mhz: Option<u64>,
    /// When the energy counter was last seen to move, and to what.
    last_energy: Option<(WallNs, u64)>,
    /// From that counter. The driver's own figure lags a burst of work by up to a second.
    watts: Level,
    throttled_ns: u64,
    throttled_clock: Level,
    reasons: u64,
}

impl Track {
    /// A reading stands for the time since the one before it.
    fn add(&mut self, (time, values): (WallNs, Values), interval_ns: u64, scope: &Intervals) {
        // The ranks of one job each read the same device.
        if self.last_ns >= Some(time) {
            return;
        }
        let known_since = |since: WallNs| {
            let ns: u64 = scope.clip(since, time).map(|(from, to)| to - from).sum();
            (ns != 0 && time - since <= interval_ns.saturating_mul(LONGEST_GAP)).then_some(ns)
        };
        let value = |reading: Reading| values[reading as usize];
        if scope.contains(time) {
            self.greatest.iter_mut().zip(values).for_each(|(most, it)| *most = it.max(*most));
        }
        // The counter moves in steps, so an unchanged value only means that the driver has not updated it yet.
        if let Some(now) =
            value(EnergyMj).filter(|&mj| self.last_energy.is_none_or(|it| it.1 != mj))
            && let Some((since, then)) = self.last_energy.replace((time, now))
            && let Some(ns) = known_since(since)
        {
            let watts = now.checked_sub(then).map(|mj| mj as f64 * 1e6 / (time - since) as f64);
            self.watts.add(watts, ns);
        }
        let Some(ns) = self.last_ns.replace(time).and_then(known_since) else { return };
        self.read_ns += ns;
        for (level, value) in self.levels.iter_mut().zip(values) {
            level.add(value.map(|it| it as f64), ns);
        }
        self.max_clock_mhz = self.max_clock_mhz.max(value(MaxClockMhz));
        if let Some(reasons @ 1..) = value(Throttling) {
            (self.reasons, self.throttled_ns) = (self.reasons | reasons, self.throttled_ns + ns);
            self.throttled_clock.add(value(ClockMhz).map(|it| it as f64), ns);
        }
    }

    fn finish(self) -> Option<Sensors> {
        let mean = |reading: Reading| self.levels[reading as usize].mean();
        let greatest = |reading: Reading| self.greatest[reading as usize];
        let reasons = (0..).zip(THROTTLE_REASONS).filter(|(bit, _)| self.reasons >> bit & 1 == 1);
        (self.read_ns != 0).then(|| Sensors {
            read_ns: self.read_ns,
            power_mean_w: self.watts.mean().or(mean(PowerMw).map(|mw| mw / 1e3)),
            power_max_w: greatest(PowerMw).map(|mw| mw as f64 / 1e3),
            energy_j: self.watts.mean().map(|_| self.watts.0 / 1e9),
            clock_mean_mhz: mean(ClockMhz),
            max_clock_mhz: self.max_clock_mhz,
            memory_clock_mean_mhz: mean(MemoryClockMhz),
            temperature_max_c: greatest(TemperatureC),
            memory_used_max_bytes: greatest(MemoryUsedBytes),
            throttled_ns: mean(Throttling).map(|_| self.throttled_ns),
            throttled_clock_mean_mhz: self.throttled_clock.mean(),
            throttled_by: reasons.map(|it| it.1).collect(),
        })
    }
}

/// Reads the sensors' tables within this time. The pass needs no events.
pub(super) struct SensorReadings(pub(super) Intervals);

impl Pass for SensorReadings {
    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        let devices = &draft.resolver.devices;
        let mut tracks = vec![Track::default(); devices.list.len()];
        let mut traces =
            Vec::from_iter(draft.traces.iter().filter_map(|it| Some((it.recording()?, it))));
        traces.sort_by_key(|(recording, _)| recording.start_unix_ns);
        for (recording, trace) in traces {
            for table in trace.readings() {
                let table = table?;
                let Some(device) = devices.find(&recording.host, &table.device) else { continue };
                let columns = Reading::ALL.map(|reading| table.column(reading.name()));
                for row in table.rows() {
                    let time = on_wall_clock(trace, row.from_ns);
                    let values = columns.map(|column| column.map(|at| row.values[at]));
                    tracks[device].add((time, values), table.interval_ns, &self.0);
                }
            }
        }
        for (device, track) in draft.report.devices.iter_mut().zip(tracks) {
            device.sensors = track.finish();
        }
        Ok(())
    }
}
